"""Confidence intervals that respect how alike the windows of one video are."""

import numpy as np

from stepsight.types import Array

RESAMPLES = 2000


def interval(scores: Array, video: Array) -> list[float] | None:
    """The 95% interval of the mean score, from resampling whole videos; None for one video."""
    _, video = np.unique(video, return_inverse=True)
    totals, counts = np.bincount(video, scores), np.bincount(video)
    if len(counts) < 2:
        return None
    chance = np.random.default_rng(0)
    drawn = chance.integers(len(counts), size=(RESAMPLES, len(counts)), dtype=np.int32)
    means = totals[drawn].sum(1) / counts[drawn].sum(1)
    return [float(bound) for bound in np.percentile(means, [2.5, 97.5])]


def summarise(scores: dict[str, Array], video: Array) -> dict[str, object]:
    """The mean of each score, and its interval under "intervals"."""
    means = {name: float(values.mean()) for name, values in scores.items()}
    return {
        **means,
        "intervals": {name: interval(values, video) for name, values in scores.items()},
    }
