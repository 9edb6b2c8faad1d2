"""Segments: back-to-back stretches of a video, each the mean of its rows."""

import math

import numpy as np

from stepsight.corpus import Video
from stepsight.types import Array, Segment


def rows_per_segment(seconds: float, rate: float, video: Video | None = None) -> int:
    """The nearest whole number of rows. Each picture of a set of stills stands alone."""
    return 1 if video and video.kind == "stills" else max(1, round(seconds * rate))


def segment_means(rows: Array, size: int) -> Array:
    """(segments, dimension) in float32. A short tail is a segment of its own."""
    whole = len(rows) // size
    means = np.empty((math.ceil(len(rows) / size), rows.shape[1]), np.float32)
    body = np.asarray(rows[: whole * size]).reshape(whole, size, rows.shape[1])
    body.mean(1, dtype=np.float32, out=means[:whole])
    if whole < len(means):
        means[whole] = rows[whole * size :].mean(0, dtype=np.float32)
    return means


def span_rows(video: Video, span: Segment, rate: float) -> tuple[int, int]:
    """The rows [first, end) that a span of seconds touches; there is at least one."""
    rate = 1.0 if video.kind == "stills" else rate  # their labels count pictures
    first = min(int(span.start * rate + 1e-6), video.rows - 1)
    return first, min(max(math.ceil(span.end * rate - 1e-6), first + 1), video.rows)
