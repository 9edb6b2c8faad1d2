"""The model card: a README.md that the Hugging Face hub can show and index."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from stepsight.bundle.hub import REPOSITORY
from stepsight.files import short_hash
from stepsight.types import EXTERNAL, FeatureSpace

_SIGNATURE = "\n<!-- stepsight rewrites this card with the model, unless it has been edited: "
_READING_FIGURES = {
    "task_recognition": "Tasks named rightly",
    "frame_accuracy": "Seconds labelled rightly",
    "step_recognition": "Steps recognised",
    "step_forecasting": "Next step right",
}


def card_of(manifest: Mapping[str, Any], summary: Mapping[str, Any]) -> str:
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("stepsight.bundle", ""),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["literal"] = _literal
    space, names = FeatureSpace(**manifest["features"]), manifest["vocabulary"]
    text = templates.get_template("card.md.jinja").render(
        summary,
        space=space,
        external=space.encoder == EXTERNAL,
        base_model=space.encoder if REPOSITORY.fullmatch(space.encoder) else None,
        figures=list(_figures(manifest["validation"])),
        steps_by_task={
            task: [names["steps"][step] for step in members]
            for task, members in zip(names["tasks"], names["members"])
        },
    )
    return _signed(text)


def may_replace(path: Path) -> bool:
    """Whether nothing is there but a card exactly as it was written."""
    if not path.is_file():
        return not path.exists()
    found = path.read_text("utf-8", errors="replace")
    return found == _signed(found.rpartition(_SIGNATURE)[0])


def _signed(text: str) -> str:
    return f"{text}{_SIGNATURE}{short_hash(text.encode())} -->\n"


def _literal(value: object) -> str:
    """For an indented code block, where all is text up to the end of the line."""
    return "".join(letter if letter.isprintable() else " " for letter in str(value))


def _figures(validation: Mapping[str, Any]) -> Iterator[tuple[str, float, int]]:
    """What was measured, its percentage, and on how many videos."""
    for part, planner in (("planning", "graph planner"), ("diffusion", "unguided diffusion")):
        for horizon, rate in validation.get(part, {}).get("success_rate", {}).items():
            yield f"Plans of {horizon} steps right, {planner}", rate, validation[part]["videos"]
    reading = validation.get("understanding", {})
    for name, words in _READING_FIGURES.items():
        if reading.get(name) is not None:
            yield words, reading[name], reading["videos"]
