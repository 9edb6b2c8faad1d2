"""A timeline from nothing: cut where the activity changes, and let a captioner name the parts."""

from itertools import pairwise
from pathlib import Path

from stepsight.appearance.statistics import unit_rows
from stepsight.encoders import DEFAULT_CAPTIONER
from stepsight.encoders.captions import captioner
from stepsight.encoders.phrases import verb_phrase
from stepsight.media.video import frames_at
from stepsight.progress import track
from stepsight.types import Array, Segment, Timeline
from stepsight.understanding.changes import LEAST_CHANGE, change_points

_CAPTIONS_AT_ONCE = 16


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
    spread = max(float(unit.var(0).sum()), LEAST_CHANGE)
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
