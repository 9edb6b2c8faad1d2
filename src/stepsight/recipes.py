"""The settings of a whole training run, and the recipes that name them."""

import tomllib
from collections.abc import Iterable
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from stepsight.errors import StepsightError
from stepsight.files import read_text
from stepsight.graph.settings import GraphSettings
from stepsight.planning.settings import PlanningSettings
from stepsight.pretraining.settings import PretrainSettings
from stepsight.settings import Settings
from stepsight.understanding.head_settings import HeadSettings


class TrainSettings(Settings):
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    only: Literal["planning", "understanding"] | None = None
    # With "heads", Paprika's heads recognise and forecast in place of the timeline's model.
    recogniser: Literal["timeline", "heads"] = "timeline"
    planning: PlanningSettings = PlanningSettings()
    heads: HeadSettings = HeadSettings()
    graph: GraphSettings = GraphSettings()
    pretraining: PretrainSettings = PretrainSettings()

    @property
    def diffuses(self) -> bool:
        return self.only != "understanding" and self.planning.planner == "diffusion"

    @property
    def has_heads(self) -> bool:
        return self.only != "planning" and self.recogniser == "heads"


def named_recipes() -> dict[str, dict[str, Any]]:
    return tomllib.loads(resources.files("stepsight").joinpath("recipes.toml").read_text("utf-8"))


def with_recipes(
    settings: TrainSettings, recipes: Iterable[str | Path], _within: tuple[str, ...] = ()
) -> TrainSettings:
    """`settings` with each recipe, a name or a TOML file, applied in turn."""
    for recipe in map(str, recipes):
        if recipe in _within:
            raise StepsightError(f"the recipe {recipe} extends itself")
        changes = _read(recipe)
        bases = changes.pop("extends", [])
        bases = bases if isinstance(bases, list) else [bases]
        settings = with_recipes(settings, bases, (*_within, recipe))
        settings = settings.changed(changes, f"the recipe {recipe}")
    return settings


def _read(recipe: str) -> dict[str, Any]:
    named = named_recipes()
    if recipe in named:
        return named[recipe]
    if not Path(recipe).is_file():
        raise StepsightError(f"{recipe} is neither a file nor one of {', '.join(named)}")
    try:
        return tomllib.loads(read_text(Path(recipe)))
    except tomllib.TOMLDecodeError as error:
        raise StepsightError(f"{recipe}: not valid TOML ({error})") from error
