"""Scoring the heads that recognise tasks and steps and forecast steps."""

from collections.abc import Sequence
from typing import Any

from torch import nn

from stepsight.corpus import Corpus, Video
from stepsight.metrics.intervals import interval
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.understanding.heads import ClipSet, Recognisers


def evaluate_heads(
    recognisers: Recognisers,
    corpus: Corpus,
    videos: Sequence[Video],
    vocabulary: Vocabulary,
    adapter: nn.Module | None = None,
) -> dict[str, Any]:
    """Top-1 accuracy in percent of each problem that has samples, with "intervals" and "samples".

    Tasks and steps that the heads never saw count as wrong.
    """
    clips = ClipSet.of(corpus, videos, vocabulary.extended(videos), recognisers.settings)
    return score_clips(recognisers, clips.through(adapter))


def score_clips(recognisers: Recognisers, adapted: ClipSet) -> dict[str, Any]:
    """`evaluate_heads` on clips that are already cut and adapted."""
    clips = adapted.through(recognisers.projection)
    report: dict[str, Any] = {}
    intervals, counts = {}, {}
    for problem, samples in clips.samples.items():
        hits = recognisers.hits(problem, clips)
        report[problem] = float(hits.mean())
        intervals[problem], counts[problem] = interval(hits, samples.video), len(hits)
    return report | {"intervals": intervals, "samples": counts}
