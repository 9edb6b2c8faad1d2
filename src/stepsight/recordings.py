"""A whole recording as a user gives it: a video, a feature file, or an array of rows."""

import math
from os import PathLike
from pathlib import Path

import numpy as np

from stepsight.errors import StepsightError
from stepsight.files import existing
from stepsight.formats.features import FEATURE_SUFFIXES, as_rows, read_features, require_width
from stepsight.media import ticks_before
from stepsight.moments import Given
from stepsight.types import Array, FeatureSpace


def has_pixels(given: Given) -> bool:
    return isinstance(given, str | PathLike) and Path(given).suffix.lower() not in FEATURE_SUFFIXES


def read_recording(given: Given, space: FeatureSpace, until: float | None = None) -> Array:
    """(rows, dimension). With `until`, nothing shown from that second on is read."""
    if until is not None and not 0 <= until < math.inf:
        raise StepsightError(f"the time must be 0 or more seconds, not {until}")
    count = ticks_before(until, space.rate)
    origin = given if isinstance(given, str | PathLike) else "the recording"
    if not isinstance(given, str | PathLike):
        rows = as_rows(np.asarray(given), origin)
    elif has_pixels(given):
        from stepsight.encoders.videos import embed_file

        rows = embed_file(existing(Path(given)), space, until)
    else:
        rows = read_features(existing(Path(given)))
    require_width(rows.shape, space.dimension, origin, "the model")
    if count and count > len(rows) + 1 + space.rate:
        raise StepsightError(
            f"{origin}: {until:g} s is past its end at {len(rows) / space.rate:g} s"
        )
    return rows[:count]
