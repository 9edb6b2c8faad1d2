"""A timeline from nothing: cut where the activity changes, and let a captioner name the parts."""

import heapq
from itertools import pairwise
from pathlib import Path

import numpy as np

from stepsight.appearance.statistics import unit_rows
from stepsight.encoders import DEFAULT_CAPTIONER
from stepsight.encoders.captions import captioner
from stepsight.encoders.phrases import verb_phrase
from stepsight.media.video import frames_at
from stepsight.progress import track
from stepsight.types import Array, Segment, Timeline

# Parts whose mean rows are nearer than this, squared, differ only by noise.
_LEAST_CHANGE = 0.02
_CAPTIONS_AT_ONCE = 16


def change_points(rows: Array, rate: float) -> list[int]:
    """The first row of each part, and last the row count: Ward's merging of neighbours in time."""
    unit = unit_rows(rows).numpy()
    sums = np.vstack([np.zeros(unit.shape[1]), unit.cumsum(0, dtype=float)])
    # A cut must explain this many rows' worth of variance; longer videos have longer steps.
    worth = unit.var(0).sum() * rate * np.clip(np.sqrt(len(rows) / rate) / 4, 1.5, 12)
    before, after = list(range(-1, len(rows))), list(range(1, len(rows) + 2))

    def gain(cut: int) -> float:
        left, right = cut - before[cut], after[cut] - cut
        change = np.square(
            (sums[cut] - sums[before[cut]]) / left - (sums[after[cut]] - sums[cut]) / right
        ).sum()
        return float(change * left * right / (left + right) * (change > _LEAST_CHANGE))

    gains = {cut: gain(cut) for cut in range(1, len(rows))}
    queue = sorted((value, cut) for cut, value in gains.items())
    while queue and queue[0][0] <= worth:
        value, cut = heapq.heappop(queue)
        if gains.get(cut) == value:
            del gains[cut]
            after[before[cut]], before[after[cut]] = after[cut], before[cut]
            for neighbour in {before[cut], after[cut]} & gains.keys():
                gains[neighbour] = gain(neighbour)
                heapq.heappush(queue, (gains[neighbour], neighbour))
    return [0, *sorted(gains), len(rows)]


def unaided_timeline(video: Path, rows: Array, rate: float, model: str | None = None) -> Timeline:
    """Each part is named from its most typical frame. Confidence is how alike its rows are."""
    unit, parts = unit_rows(rows).numpy(), list(pairwise(change_points(rows, rate)))
    typical = [
        first + int((unit[first:end] @ unit[first:end].mean(0)).argmax()) for first, end in parts
    ]
    describer, descriptions = captioner(model or DEFAULT_CAPTIONER), []
    firsts = range(0, len(parts), _CAPTIONS_AT_ONCE)
    for first in track(firsts, "naming parts", len(firsts), "batch"):
        times = [row / rate for row in typical[first : first + _CAPTIONS_AT_ONCE]]
        descriptions += describer.describe(list(frames_at(video, times)), seed=0)
    spread = max(float(unit.var(0).sum()), _LEAST_CHANGE)
    segments = [
        Segment(
            verb_phrase(text) or "unnamed",
            first / rate,
            end / rate,
            max(0.0, 1 - float(unit[first:end].var(0).sum()) / spread),
        )
        for text, (first, end) in zip(descriptions, parts)
    ]
    return Timeline(None, segments, len(rows) / rate)
