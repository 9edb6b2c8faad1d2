"""Any other picture-text model that transformers can load, such as CLIP."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from stepsight.device import device, precision
from stepsight.encoders.hub import Checkpoint
from stepsight.encoders.interface import Encoder
from stepsight.errors import StepsightError
from stepsight.types import Array


class DualEncoder(Encoder):
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint, self.revision = checkpoint, checkpoint.revision
        model = checkpoint.load("AutoModel", dtype=torch.float32)
        if not (hasattr(model, "get_image_features") and hasattr(model, "logit_scale")):
            raise StepsightError(
                f"{checkpoint.name} is not a picture-text encoder such as SigLIP or CLIP"
            )
        self._processor = checkpoint.load("AutoImageProcessor")
        config = model.config
        self.dimension = getattr(config, "projection_dim", config.vision_config.hidden_size)
        self.match_scale = float(model.logit_scale.detach().exp())
        bias = getattr(model, "logit_bias", None)
        self.match_bias = 0.0 if bias is None else float(bias.detach())
        self.batch = 16 if device().type == "cpu" else 128
        self._model = model.to(device(), precision())

    def prepare(self, picture: Image.Image) -> Any:
        return self._processor(images=picture, return_tensors="pt").to(self._model.dtype)

    def embed(self, clips: Sequence[Sequence[Any]]) -> Array:
        inputs = {key: torch.cat([frame[key] for (frame,) in clips]) for key in clips[0][0]}
        return _pooled(self._model.get_image_features, inputs)

    def embed_texts(self, texts: Sequence[str]) -> Array:
        config = self._model.config
        reads_padding = config.model_type.startswith("siglip")
        tokens = self._tokenizer(
            [text.lower() for text in texts],
            padding="max_length" if reads_padding else True,
            truncation=True,
            max_length=config.text_config.max_position_embeddings,
            return_tensors="pt",
        )
        inputs = {"input_ids": tokens["input_ids"]} if reads_padding else tokens
        return _pooled(self._model.get_text_features, inputs)

    @cached_property
    def _tokenizer(self) -> Any:
        return self._checkpoint.load("AutoTokenizer")


def _pooled(tower: Any, inputs: Mapping[str, Tensor]) -> Array:
    rows: Tensor = tower(**{key: one.to(device()) for key, one in inputs.items()}).pooler_output
    return rows.float().cpu().numpy()
