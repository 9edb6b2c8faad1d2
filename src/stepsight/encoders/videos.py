"""Feature rows from a video or picture file."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from stepsight.encoders.pictures import encoder_for
from stepsight.media import PICTURE_SUFFIXES, ticks_before
from stepsight.media.picture import read_picture
from stepsight.media.video import declared_seconds, frames_at, frames_at_rate
from stepsight.progress import track
from stepsight.types import Array, FeatureSpace


def embed_file(path: Path, space: FeatureSpace, until: float | None = None) -> Array:
    """The rows of a picture or a video, in bounded memory. Nothing from `until` on is seen."""
    if path.suffix.lower() in PICTURE_SUFFIXES:
        return encoder_for(space, path).embed([read_picture(path)])
    seconds = declared_seconds(path) if until is None else until
    encoder = encoder_for(space, path)
    rate = space.rate * encoder.model.frames
    frames = frames_at_rate(path, rate, encoder.model.detail)
    rows = encoder.rows(itertools.islice(frames, ticks_before(until, rate)))
    expected = math.ceil((seconds or 0) * space.rate)
    return np.stack(list(track(rows, f"embedding {path.name}", expected, "row")))


def embed_rows(path: Path, space: FeatureSpace, rows: Sequence[int], slack: float) -> Array:
    """Some ascending rows of a video, as `embed_file` gives them. See `frames_at` for `slack`."""
    encoder = encoder_for(space, path)
    size, distinct = encoder.model.frames, sorted(set(rows))
    times = [(row + at / size) / space.rate for row in distinct for at in range(size)]
    frames = frames_at(path, times, slack + (size - 1) / size / space.rate, encoder.model.detail)
    return np.stack(list(encoder.rows(frames)))[[distinct.index(row) for row in rows]]
