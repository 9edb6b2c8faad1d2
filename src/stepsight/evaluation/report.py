"""The report of `stepsight eval`."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from stepsight.corpus import Corpus, Video
from stepsight.errors import StepsightError
from stepsight.evaluation.planning import evaluate_planning
from stepsight.evaluation.recognition import evaluate_heads
from stepsight.model import Model, load
from stepsight.progress import track
from stepsight.protocols.windows import protocol_named
from stepsight.understanding.scoring import Tally

log = logging.getLogger(__name__)


def evaluate(
    model: Model | Path | str,
    corpus: Corpus | Path | str,
    *,
    horizons: Sequence[int] = (),
    protocol: str | None = None,
    samples: int | None = None,
    uncertainty: bool = False,
) -> dict[str, Any]:
    """Score a model on a corpus's test videos: {"planning": {"3": {"success_rate": ...}}}.

    `horizons`, `protocol` and `samples` default to the model's. `uncertainty` adds top-5 success
    and the distribution metrics. Test videos that the model was trained on are left out.
    """
    model = model if isinstance(model, Model) else load(model)
    corpus = corpus if isinstance(corpus, Corpus) else Corpus.open(corpus)
    manifest = model.manifest
    manifest.features.require(corpus.space, holder="the model", newcomer=f"the corpus {corpus}")
    cut = protocol_named(protocol or manifest.settings.planning.protocol)
    videos, left_out = _unseen_test_videos(model, corpus, cut.split(corpus))
    report: dict[str, Any] = {"protocol": cut.name, "planning": {}, "understanding": {}}
    if manifest.settings.only != "understanding":
        report["planning"] = evaluate_planning(
            model, corpus, videos, cut, horizons, samples, uncertainty=uncertainty
        )
    if manifest.reader:
        report["understanding"] = evaluate_understanding(model, corpus, videos)
    elif not report["planning"]:
        raise StepsightError(
            f"no test video has {manifest.settings.planning.horizons[0]} labelled steps"
        )
    return report | {"left_out": left_out}


def evaluate_understanding(model: Model, corpus: Corpus, videos: Sequence[Video]) -> dict[str, Any]:
    """Timelines, findings, and the three recognition problems."""
    tally, reader = Tally(), model.reader
    for video in track(videos, "reading videos", len(videos), "video"):
        tally.add(reader, video, model.see(corpus.features(video)))
    report = tally.report()
    if model.heads:
        heads = evaluate_heads(
            model.heads, corpus, videos, model.manifest.vocabulary, model.adapter_for("heads")
        )
        report |= heads | {"intervals": report["intervals"] | heads["intervals"]}
    return report


def _unseen_test_videos(model: Model, corpus: Corpus, split: str) -> tuple[list[Video], list[str]]:
    """The test videos that the model was not trained on, and the names of the others."""
    seen = set(model.manifest.trained_on)
    videos = corpus.side("test", split=split)
    left_out = [video.name for video in videos if video.fingerprint in seen]
    if len(left_out) == len(videos):
        raise StepsightError(
            f"the corpus {corpus} has no test video that the model was not trained on"
        )
    if left_out:
        log.warning(
            "left out %d test videos that the model was trained on, such as %s",
            len(left_out),
            left_out[0],
        )
    return [video for video in videos if video.fingerprint not in seen], left_out
