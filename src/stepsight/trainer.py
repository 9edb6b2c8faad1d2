"""From a corpus to a model: choose on validation videos, then learn from all training videos."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from stepsight import bundle
from stepsight.corpus import Corpus, Video
from stepsight.corpus.captions import Captions
from stepsight.errors import StepsightError
from stepsight.files import short_hash
from stepsight.fitting import Fitting
from stepsight.formats.procedures import read_procedures
from stepsight.manifest import Manifest
from stepsight.model import Model
from stepsight.order.learning import learn_orders, with_procedures
from stepsight.planning.settings import PlanningSettings
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.protocols.windows import DEFAULT_HORIZONS, PROTOCOLS
from stepsight.recipes import TrainSettings, with_recipes
from stepsight.training import processes
from stepsight.training.journal import Journal
from stepsight.types import Procedure
from stepsight.understanding.guessing import guess_labels

log = logging.getLogger(__name__)

_FOR_ANY_PLANNER = {"planner", "horizons", "protocol", "merge_steps"}


def train(
    corpus: Path | str,
    output: Path | str | None = None,
    *,
    seed: int | None = None,
    only: str | None = None,
    procedure: Path | str | None = None,
    head: str | None = None,
    recipes: Iterable[str | Path] = (),
    planning: Mapping[str, Any] | None = None,
    logs: Path | str | None = None,
) -> Model:
    """Train on a corpus's training videos, and save the model in `output` if it is given.

    `only` is "planning" or "understanding". With a `procedure` file, unlabelled videos are
    aligned to it and learnt from too. `head`, "mlp" or "transformer", adds Paprika's heads. The
    defaults are changed by `recipes` (names or TOML files) in turn, then by `planning`, such as
    {"mask": "soft"}; a setting of diffusion chooses that planner. A killed run with an `output`
    resumes when repeated. `logs` is a folder for TensorBoard.
    """
    processes.join()
    planning = {name: value for name, value in (planning or {}).items() if value is not None}
    of_diffusion = sorted(planning.keys() - _FOR_ANY_PLANNER)
    if of_diffusion and planning.setdefault("planner", "diffusion") != "diffusion":
        raise StepsightError(f"{of_diffusion[0]} is a setting of --planner diffusion only")
    first = ["unet"] if planning.get("denoiser") == "unet" else []
    changes = {"seed": seed, "only": only, "planning": planning, "heads": {"head": head}}
    changes["recogniser"] = head and "heads"
    settings = with_recipes(TrainSettings(), [*first, *recipes]).changed(changes)
    procedures = read_procedures(Path(procedure)) if procedure else []
    folder = Path(output) if output else None
    if folder:
        bundle.require_writable(folder)
    journal = Journal(folder and bundle.checkpoints_folder(folder), Path(logs) if logs else None)
    model = train_model(Corpus.open(corpus), settings, journal, procedures)
    with processes.main_first():
        if folder and processes.is_main():
            model.save(folder)
        journal.clear()
    return model


def train_model(
    corpus: Corpus, settings: TrainSettings, journal: Journal, procedures: Sequence[Procedure] = ()
) -> Model:
    """Train on the training side of the split that the settings' protocol uses."""
    protocol = PROTOCOLS[settings.planning.protocol]
    split = protocol.split(corpus)
    has_labels = any(video.splits for video in corpus.videos.values())
    pool = corpus.side("train", "val", split=split) if has_labels or not procedures else []
    videos = [video for video in pool if video.steps]
    merged = settings.planning.merge_steps
    vocabulary = Vocabulary(protocol.merges_texts if merged is None else merged).extended(videos)
    vocabulary, procedures = with_procedures(vocabulary, procedures)
    orders = learn_orders(vocabulary, videos, procedures)
    if procedures:
        unlabelled = [video for video in pool if not video.steps] + _without_a_side(corpus)
        videos += guess_labels(corpus, unlabelled, videos, vocabulary, orders)
    if not videos:
        lack = "that shows the procedure" if procedures else "with labelled steps"
        raise StepsightError(f"the corpus {corpus} has no training video {lack}")

    planning = settings.planning
    horizons = _horizons(planning, videos) if settings.diffuses else planning.horizons
    manifest = Manifest(
        features=corpus.space,
        settings=settings.changed({"planning": {"horizons": horizons or DEFAULT_HORIZONS}}),
        vocabulary=vocabulary,
        orders=orders,
        trained_on=sorted({video.fingerprint for video in videos}),
    )
    captions = _captions(corpus, manifest) if settings.diffuses and planning.uses_text else None
    work = short_hash((manifest, videos, captions and sorted(captions.phrases.items())))
    return Fitting(corpus, videos, procedures, captions, manifest, journal.of_work(work)).model()


def _without_a_side(corpus: Corpus) -> list[Video]:
    """Videos that no table has named, apart from copies of test videos."""
    tested = {
        video.fingerprint for video in corpus.videos.values() if "test" in video.splits.values()
    }
    return [
        video
        for video in corpus.videos.values()
        if not video.splits and video.fingerprint not in tested
    ]


def _captions(corpus: Corpus, manifest: Manifest) -> Captions:
    captions = Captions.of(corpus)
    if not captions.vectors:
        raise StepsightError(
            f"training on text needs captions: run `stepsight caption {corpus}` first"
        )
    manifest.text = captions.source
    manifest.text_dimension = len(next(iter(captions.vectors.values())))
    return captions


def _horizons(settings: PlanningSettings, videos: Sequence[Video]) -> Sequence[int]:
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
