"""From a corpus to a model: choose on validation videos, then learn from all training videos."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from stepsight import bundle
from stepsight.corpus import Corpus, Video
from stepsight.corpus.captions import Captions
from stepsight.errors import StepsightError
from stepsight.files import short_hash
from stepsight.model import Manifest, Model
from stepsight.planning.examples import Examples
from stepsight.planning.settings import PlanningSettings
from stepsight.planning.training import train_diffusion
from stepsight.protocols.folds import hold_out
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.protocols.windows import DEFAULT_HORIZONS, PROTOCOLS
from stepsight.recipes import TrainSettings, with_recipes
from stepsight.training.journal import Journal

log = logging.getLogger(__name__)


def train(
    corpus: Path | str,
    output: Path | str | None = None,
    *,
    seed: int | None = None,
    recipes: Iterable[str | Path] = (),
    planning: Mapping[str, Any] | None = None,
    logs: Path | str | None = None,
) -> Model:
    """Train on a corpus's training videos, and save the model in `output` if it is given.

    The defaults are changed by `recipes` (names or TOML files) in turn, then by `planning`, such
    as {"horizons": [3], "mask": "soft"}. A killed run with an `output` resumes when repeated.
    `logs` is a folder for TensorBoard.
    """
    planning, recipes = dict(planning or {}), list(recipes)
    if planning.get("denoiser") == "unet":
        recipes.insert(0, "unet")
    settings = with_recipes(TrainSettings(), recipes).changed({"seed": seed, "planning": planning})
    folder = Path(output) if output else None
    if folder:
        bundle.require_writable(folder)
    journal = Journal(folder / ".resume" if folder else None, Path(logs) if logs else None)
    model = train_model(Corpus.open(corpus), settings, journal)
    if folder:
        model.save(folder)
    journal.clear()
    return model


def train_model(corpus: Corpus, settings: TrainSettings, journal: Journal) -> Model:
    """Train on the training side of the split that the settings' protocol uses."""
    protocol = PROTOCOLS[settings.planning.protocol]
    split = protocol.split(corpus)
    videos = [video for video in corpus.side("train", "val", split=split) if video.steps]
    if not videos:
        raise StepsightError(f"the corpus {corpus.path} has no training video with labelled steps")
    merged = settings.planning.merge_steps
    vocabulary = Vocabulary(protocol.merges_texts if merged is None else merged).extended(videos)
    horizons = _horizons(settings.planning, videos)
    settings = settings.changed({"planning": {"horizons": horizons}})
    manifest = Manifest(
        features=corpus.space,
        settings=settings,
        vocabulary=vocabulary,
        trained_on=sorted({video.fingerprint for video in videos}),
    )
    captions = Captions.of(corpus) if settings.planning.uses_text else None
    if captions:
        if not captions.vectors:
            raise StepsightError(
                f"training on text needs captions: run `stepsight caption {corpus.path}` first"
            )
        manifest.text = captions.source
        manifest.text_dimension = len(next(iter(captions.vectors.values())))
    if journal.checkpoints:
        # A checkpoint of other data or settings must never be resumed.
        work = short_hash((manifest, videos, captions and sorted(captions.phrases.items())))
        journal = replace(journal, checkpoints=journal.checkpoints / work)

    def examples(chosen: Sequence[Video]) -> Examples:
        return Examples.of(corpus, chosen, vocabulary, protocol, captions)

    learnt, held = hold_out(videos, split, settings.seed)
    if not all(len(examples(learnt).labelled.windows(horizon)) for horizon in horizons):
        learnt, held = videos, []
    model = Model(manifest)
    choices = train_diffusion(
        model.planner,
        examples(learnt),
        examples(held) if held else None,
        seed=settings.seed,
        journal=journal,
    )
    manifest.validation = {"videos": len(held), "planning": choices.figures}
    manifest.curves = {name: run.curve for name, run in choices.runs.items()}
    if held and settings.planning.refit:
        model = Model(manifest)
        train_diffusion(
            model.planner,
            examples(videos),
            None,
            seed=settings.seed,
            journal=journal.stage("final"),
            repeat=choices,
        )
    return model


def _horizons(settings: PlanningSettings, videos: Sequence[Video]) -> list[int]:
    """The horizons asked for, or the default ones that some training video is long enough for."""
    longest = max(len(video.steps) for video in videos)
    wanted = sorted(set(settings.horizons or DEFAULT_HORIZONS))
    possible = [h for h in wanted if h <= longest or not PROTOCOLS[settings.protocol].centred]
    if possible != wanted:
        problem = f"no training video has more than {longest} labelled steps"
        if settings.horizons or not possible:
            raise StepsightError(
                f"cannot train for a horizon of {wanted[len(possible)]}: {problem}"
            )
        log.warning("%s, so the model plans no more than that", problem)
    return possible
