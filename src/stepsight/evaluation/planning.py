"""Scoring a model's plans on a corpus's test windows."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from stepsight.corpus import Corpus, Video
from stepsight.corpus.captions import Captions
from stepsight.errors import FeatureMismatchError, StepsightError
from stepsight.metrics.distributions import PAPER_SAMPLES, References
from stepsight.metrics.intervals import summarise
from stepsight.metrics.plans import calibration_error, plan_scores
from stepsight.model import Model
from stepsight.planning.examples import Examples, Queries
from stepsight.planning.planner import Planner, served
from stepsight.protocols.windows import Protocol
from stepsight.types import Array

_TOP = 5


def evaluate_planning(
    model: Model,
    corpus: Corpus,
    videos: Sequence[Video],
    protocol: Protocol,
    horizons: Sequence[int] = (),
    samples: int | None = None,
    *,
    uncertainty: bool = False,
) -> dict[str, dict[str, Any]]:
    """The figures of each horizon that has windows among `videos`, by horizon."""
    manifest, planner = model.manifest, model.planner
    asked = [served(horizon, planner.horizons)[0] for horizon in horizons]
    captions = Captions.of(corpus) if manifest.text else None
    if captions and captions.source and captions.source != manifest.text:
        raise FeatureMismatchError(
            f"the corpus has captions of {captions.source}, but the model of {manifest.text}"
        )
    # Steps that the model never saw get ids of their own, and so count as wrong.
    vocabulary = manifest.vocabulary.extended(videos)
    examples = Examples.of(corpus, videos, vocabulary, protocol, captions)
    count = planner.sample_count(samples)
    report = {}
    for horizon in asked or manifest.settings.planning.horizons:
        if not len(examples.labelled.windows(horizon)):
            if horizons:
                raise StepsightError(f"no test video has {horizon} labelled steps")
            continue
        queries, scored = examples.queries(horizon), protocol.scored(horizon)
        top = _TOP if uncertainty else 1
        best, _ = planner.rank(queries.start, queries.goal, horizon, top, count)
        scores = plan_scores(best.steps[:, 0, :scored], queries.steps[:, :scored])
        scores["task_accuracy"] = 100.0 * (best.task[:, 0] == queries.task)
        if uncertainty:
            right = (best.steps[..., :scored] == queries.steps[:, None, :scored]).all(2)
            scores["top5_success_rate"] = 100.0 * (right & (best.probability > 0)).any(1)
            scores |= _distribution_scores(planner, queries, len(vocabulary.steps))
        whole = (best.steps[:, 0] == queries.steps).all(1)
        report[str(horizon)] = describe(scores, queries.video, protocol) | {
            "samples": count if planner.diffusion else None,
            "calibration_error": calibration_error(best.probability[:, 0], whole),
        }
    return report


def describe(scores: dict[str, Array], video: Array, protocol: Protocol) -> dict[str, Any]:
    """One horizon's entry in a report."""
    counts = {"windows": len(video), "videos": len(np.unique(video))}
    return {"protocol": protocol.name, **counts, **summarise(scores, video)}


def _distribution_scores(
    planner: Planner, queries: Queries, vocabulary_size: int
) -> dict[str, Array]:
    references = References(queries.steps, vocabulary_size)
    parts, done = defaultdict(list), 0
    horizon = queries.steps.shape[1]
    for drawn in planner.samples(queries.start, queries.goal, horizon, PAPER_SAMPLES):
        for name, values in references.scores(slice(done, done + len(drawn)), drawn).items():
            parts[name].append(values)
        done += len(drawn)
    return {name: np.concatenate(values) for name, values in parts.items()}
