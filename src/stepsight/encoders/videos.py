"""Feature rows from a video or picture file."""

import itertools
from pathlib import Path

import numpy as np

from stepsight.encoders.pictures import encoder_for
from stepsight.media import PICTURE_SUFFIXES
from stepsight.media.picture import read_picture
from stepsight.media.video import declared_seconds, frames_at_rate
from stepsight.progress import bar
from stepsight.types import Array, FeatureSpace


def embed_file(path: Path, space: FeatureSpace, count: int | None = None) -> Array:
    """The rows of a picture, or of a video up to `count` rows, in bounded memory."""
    if path.suffix.lower() in PICTURE_SUFFIXES:
        return encoder_for(space, path).embed([read_picture(path)])
    expected = count or round((declared_seconds(path) or 0) * space.rate)
    encoder, batches = encoder_for(space, path), []
    with bar(f"embedding {path.name}", expected or None, "frame") as progress:
        for batch in encoder.batches(itertools.islice(frames_at_rate(path, space.rate), count)):
            batches.append(batch)
            progress.update(len(batch))
    return np.concatenate(batches)
