"""A start or a goal as a user gives it: a picture, a feature file, FILE@TIME, or an array."""

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from stepsight.errors import StepsightError
from stepsight.files import existing
from stepsight.formats.features import FEATURE_SUFFIXES, as_rows, read_features, require_width
from stepsight.formats.times import parse_time
from stepsight.media import PICTURE_SUFFIXES, VIDEO_SUFFIXES
from stepsight.protocols.windows import OBSERVATION_ROWS, End, Protocol
from stepsight.types import Array, FeatureSpace

if TYPE_CHECKING:
    from PIL.Image import Image

Given: TypeAlias = str | PathLike[str] | Array


@dataclass(frozen=True)
class Moment:
    """Three feature rows, and a way to read the picture behind the middle one if there is one."""

    rows: Array
    picture: Callable[[], "Image"] | None = None


def read_moment(given: Given, end: End, space: FeatureSpace, protocol: Protocol) -> Moment:
    """The observation in `given`. Of many rows, a start is the first three, a goal the last."""
    if not isinstance(given, str | PathLike):
        return Moment(observation_rows(np.atleast_2d(given)[None], end, space)[0])
    path, time = split_time(str(given))
    suffix = path.suffix.lower()
    wanted = None if time is None else protocol.rows(np.array([time]), space.rate, end)[0]
    if suffix in FEATURE_SUFFIXES:
        rows = read_features(path)
        require_width(rows.shape, space.dimension, path, "the model")
        if time is not None and wanted is not None:
            if time > (len(rows) + 1) / space.rate:
                raise StepsightError(
                    f"{path}: {time:g} s is past its end at {len(rows) / space.rate:g} s"
                )
            rows = rows[np.clip(wanted, 0, len(rows) - 1)]
        return Moment(observation_rows(rows[None], end, space)[0])

    from stepsight.encoders.videos import embed_file, embed_rows
    from stepsight.media.picture import read_picture
    from stepsight.media.video import frames_at

    if suffix in PICTURE_SUFFIXES:
        if time is not None:
            raise StepsightError(f"{path} is a picture, which has no time")
        rows = embed_file(path, space)
        return Moment(observation_rows(rows[None], end, space)[0], lambda: read_picture(path))
    if wanted is None:
        raise StepsightError(f"{path} is not a picture; for a video give the time, as {path}@1:15")
    places, slack = wanted.clip(0).tolist(), OBSERVATION_ROWS / space.rate
    rows = embed_rows(path, space, places, slack)
    middle = [places[len(places) // 2] / space.rate]
    return Moment(
        observation_rows(rows[None], end, space)[0], lambda: next(frames_at(path, middle, slack))
    )


def observation_rows(many: Array, end: End, space: FeatureSpace) -> Array:
    """(pairs, 3, dimension) in float32, from (pairs, rows, dimension) or (pairs, dimension)."""
    many = many[:, None] if many.ndim == 2 else many
    origin = f"the {end}"
    if many.ndim != 3 or many.shape[1] == 0:
        raise StepsightError(f"{origin} has the shape {many.shape}, not (pairs, rows, dimension)")
    require_width(many.shape, space.dimension, origin, "the model")
    count = many.shape[1]
    if count != OBSERVATION_ROWS:
        first = 0 if end == "start" else count - OBSERVATION_ROWS
        many = many[:, np.clip(first + np.arange(OBSERVATION_ROWS), 0, count - 1)]
    rows = as_rows(many.reshape(-1, space.dimension), origin)
    return np.require(rows.reshape(many.shape), np.float32, ["WRITEABLE"])


def split_time(text: str) -> tuple[Path, float | None]:
    """The file and the seconds in FILE@TIME. A file whose own name has an @ is taken whole."""
    name, at, time = text.rpartition("@")
    if not at or Path(text).exists():
        return existing(text), None
    names_a_file = Path(text).suffix.lower() in FEATURE_SUFFIXES | PICTURE_SUFFIXES | VIDEO_SUFFIXES
    path = existing(text if names_a_file else name)
    try:
        return path, parse_time(time)
    except ValueError as error:
        raise StepsightError(f"{text}: {error}") from error
