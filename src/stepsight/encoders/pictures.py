"""A frozen picture-text encoder, such as SigLIP or CLIP."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image

from stepsight.device import device, precision
from stepsight.encoders.hub import locate
from stepsight.errors import StepsightError
from stepsight.progress import track
from stepsight.types import EXTERNAL, Array, FeatureSpace

_TEXT_BATCH = 32


class PictureEncoder:
    """Embeds pictures and texts as rows of unit length.

    The logit that a picture shows a text is `match_scale` times their product plus `match_bias`.
    """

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
        self.match_scale = float(self._model.logit_scale.detach().exp())
        bias = getattr(self._model, "logit_bias", None)
        self.match_bias = 0.0 if bias is None else float(bias.detach())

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
            yield _unit_rows(self._model.get_image_features, stacked).astype(np.float16)

    def embed_texts(self, texts: Sequence[str]) -> Array:
        """(texts, dimension) in float32."""
        vectors = np.empty((len(texts), self.dimension), np.float32)
        # SigLIP learnt from lower-case text padded to its full length, and reads the last token.
        padded = self._model.config.model_type.startswith("siglip")
        starts = range(0, len(texts), _TEXT_BATCH)
        for start in track(starts, "embedding steps", len(starts), "batch"):
            tokens = self._text_side(
                [text.lower() for text in texts[start : start + _TEXT_BATCH]],
                padding="max_length" if padded else True,
                truncation=True,
                max_length=self._model.config.text_config.max_position_embeddings,
                return_tensors="pt",
            )
            inputs = {"input_ids": tokens["input_ids"]} if padded else dict(tokens)
            vectors[start : start + _TEXT_BATCH] = _unit_rows(self._model.get_text_features, inputs)
        return vectors

    @cached_property
    def _text_side(self) -> Any:
        """The tokenizer, once the text tower is ready."""
        tokenizer = self.checkpoint.load("AutoTokenizer")
        for part, tower in self._model.named_children():
            if part.startswith("text"):
                tower.to(device())
                for name, module in tower.named_modules():
                    # The token table is most of the weights, and only a few rows of it are read.
                    if name.endswith("token_embedding"):
                        module.register_forward_hook(lambda _, __, rows: rows.to(self._dtype))
                    elif not any(module.children()):
                        module.to(self._dtype)
        return tokenizer


@torch.inference_mode()
def _unit_rows(tower: Any, inputs: dict[str, torch.Tensor]) -> Array:
    rows = tower(**{key: value.to(device()) for key, value in inputs.items()}).pooler_output
    return torch.nn.functional.normalize(rows.float()).cpu().numpy()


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
