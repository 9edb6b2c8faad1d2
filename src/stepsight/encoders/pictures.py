"""Any encoder by its name, giving rows of unit length for pictures, frames and texts."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL.Image import Image

from stepsight.device import precision
from stepsight.encoders.hub import Checkpoint, locate
from stepsight.encoders.interface import Encoder, plugged_in
from stepsight.encoders.siglip import Siglip, is_siglip
from stepsight.encoders.text_cache import cached_embeddings
from stepsight.encoders.threads import map_in_threads
from stepsight.errors import StepsightError
from stepsight.types import EXTERNAL, Array, FeatureSpace

_TEXT_BATCH = 32

Clip = list[Any]


@dataclass(frozen=True)
class PictureEncoder:
    name: str
    model: Encoder

    def space(self, rate: float) -> FeatureSpace:
        """The space of its rows when a video is sampled at `rate`."""
        return FeatureSpace(self.name, self.model.dimension, rate, str(self.model.revision))

    def embed(self, pictures: Iterable[Image]) -> Array:
        """(pictures, dimension) in float16. To a video model, a picture is a still clip."""
        held = (picture for picture in pictures for _ in range(self.model.frames))
        return np.stack(list(self.rows(held)))

    def rows(self, frames: Iterable[Image]) -> Iterator[Array]:
        """A row for each `model.frames` frames. A clip that repeats the last is not embedded."""
        row: Array | None = None
        batches = self._batches(self._clips(frames))
        for rows in map_in_threads(self._embed_new, batches, self.model.threads):
            for new in rows:
                row = row if new is None else new
                assert row is not None
                yield row

    def embed_texts(self, texts: Sequence[str]) -> Array:
        """(texts, dimension) in float32."""

        @torch.inference_mode()
        def embed(some: Sequence[str]) -> Array:
            return self._unit_rows(self.model.embed_texts(some), len(some))

        model = (self.name, self.model.revision, precision())
        return cached_embeddings(model, texts, embed, _TEXT_BATCH)

    def _clips(self, frames: Iterable[Image]) -> Iterator[Clip | None]:
        """Prepared clips, with None for a repeat. The last frame fills up a short last clip."""
        prepared, size, last = self._prepared(frames), self.model.frames, list[Any]()
        while clip := list(itertools.islice(prepared, size)):
            clip += clip[-1:] * (size - len(clip))
            yield None if last and all(a is b for a, b in zip(clip, last)) else clip
            last = clip

    def _prepared(self, frames: Iterable[Image]) -> Iterator[Any]:
        """Only two frames are ever held as they come. Equal ones give the very same object."""
        last, prepared = None, None
        for frame in frames:
            if frame is not last and frame != last:
                prepared = self.model.prepare(frame)
            last = frame
            yield prepared

    def _batches(self, clips: Iterator[Clip | None]) -> Iterator[list[Clip | None]]:
        while batch := list(itertools.islice(clips, self.model.batch)):
            yield batch

    def _embed_new(self, clips: Sequence[Clip | None]) -> list[Array | None]:
        new = [clip for clip in clips if clip]
        rows = iter(self._unit_rows(self.model.embed(new), len(new)) if new else ())
        return [next(rows).astype(np.float16) if clip else None for clip in clips]

    def _unit_rows(self, given: Array, count: int) -> Array:
        rows = np.asarray(given, np.float32)
        if rows.shape != (wanted := (count, self.model.dimension)):
            raise StepsightError(f"the encoder {self.name} gave {rows.shape} in place of {wanted}")
        if not np.isfinite(rows).all():
            raise StepsightError(f"the encoder {self.name} gave numbers that are not finite")
        unit: Array = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)
        return unit


def picture_encoder(name: str, revision: str | None = None) -> PictureEncoder:
    """The encoder of this plug-in, Hugging Face name or folder, loaded once a process."""
    if make := plugged_in(name):
        return _plug_in(name, make)
    if "/" not in name and not Path(name).is_dir():
        raise StepsightError(
            f"no encoder is named {name!r}: install or register its plug-in, or give a folder or "
            "a Hugging Face name such as OWNER/MODEL"
        )
    return _pretrained(locate(name, revision))


def encoder_for(space: FeatureSpace, newcomer: object) -> PictureEncoder:
    """The encoder that turns `newcomer`, a picture or video, into rows of `space`."""
    if space.encoder == EXTERNAL:
        raise StepsightError(
            f"cannot embed {newcomer}: the features here are external, so no encoder is known "
            f"for them; give feature rows {space.dimension} wide"
        )
    encoder = picture_encoder(space.encoder, space.revision)
    space.require(encoder.space(space.rate), holder="the stored data", newcomer=str(newcomer))
    return encoder


@cache
def _plug_in(name: str, make: Callable[[], Encoder]) -> PictureEncoder:
    model = make()
    if not (isinstance(model, Encoder) and {"dimension", "revision"} <= set(dir(model))):
        raise StepsightError(f"{name} is not a stepsight.Encoder with a dimension and a revision")
    return PictureEncoder(name, model)


@cache
def _pretrained(checkpoint: Checkpoint) -> PictureEncoder:
    if is_siglip(checkpoint):
        return PictureEncoder(checkpoint.name, Siglip(checkpoint))
    from stepsight.encoders.dual import DualEncoder

    return PictureEncoder(checkpoint.name, DualEncoder(checkpoint))
