"""A frozen picture-text encoder, such as SigLIP or CLIP."""

import itertools
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np
import torch
from PIL import Image

from stepsight.device import device, precision
from stepsight.encoders.hub import locate
from stepsight.errors import StepsightError
from stepsight.types import EXTERNAL, Array, FeatureSpace


class PictureEncoder:
    """Embeds pictures as rows of unit length."""

    def __init__(self, name: str, revision: str | None = None) -> None:
        self.checkpoint = locate(name, revision)
        self._model = self.checkpoint.load("AutoModel")
        if not hasattr(self._model, "get_image_features"):
            raise StepsightError(f"{name} is not a picture-text encoder such as SigLIP or CLIP")
        self._processor = self.checkpoint.load("AutoImageProcessor")
        self._dtype = precision()
        # The text side is most of the weights; it stays on disk, memory-mapped, until needed.
        for part, module in self._model.named_children():
            if not part.startswith("text"):
                module.to(device(), self._dtype)
        config = self._model.config
        self.dimension: int = getattr(config, "projection_dim", config.vision_config.hidden_size)

    def space(self, rate: float) -> FeatureSpace:
        """The space of its rows when a video is sampled at `rate`."""
        return FeatureSpace(self.checkpoint.name, self.dimension, rate, self.checkpoint.revision)

    def embed(self, pictures: Iterable[Image.Image]) -> Array:
        """(pictures, dimension) in float16."""
        return np.concatenate(list(self.batches(pictures)))

    def batches(self, pictures: Iterable[Image.Image]) -> Iterator[Array]:
        """`embed`, a batch at a time. Only one picture is ever held at full size."""
        inputs = (self._processor(images=picture, return_tensors="pt") for picture in pictures)
        size = 16 if device().type == "cpu" else 128
        while batch := list(itertools.islice(inputs, size)):
            stacked = {key: torch.cat([one[key] for one in batch]) for key in batch[0]}
            stacked["pixel_values"] = stacked["pixel_values"].to(self._dtype)
            yield _unit_rows(self._model.get_image_features, stacked)


@torch.inference_mode()
def _unit_rows(tower: Any, inputs: dict[str, torch.Tensor]) -> Array:
    rows = tower(**{key: value.to(device()) for key, value in inputs.items()}).pooler_output
    return torch.nn.functional.normalize(rows.float()).half().cpu().numpy()


@cache
def picture_encoder(name: str, revision: str | None = None) -> PictureEncoder:
    """The encoder of this name or folder, loaded once a process."""
    return PictureEncoder(name, revision)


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
