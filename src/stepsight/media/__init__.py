"""Frames by timestamp from videos and pictures."""

import math

PICTURE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
)
VIDEO_SUFFIXES = frozenset(
    {".3gp", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts"}
    | {".mxf", ".ogv", ".ts", ".webm", ".wmv"}
)


def ticks_before(until: float | None, rate: float) -> int | None:
    """How many of the times 0, 1/rate, 2/rate, ... come before `until`; at least one."""
    return None if until is None else max(1, math.ceil(until * rate - 1e-6))
