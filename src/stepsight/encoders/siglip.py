"""SigLIP and SigLIP 2 at a fixed size. Each tower is loaded when it is first needed.

They are run by `towers`, since importing transformers takes longer than most commands' work.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image

from stepsight.device import device, uses_int8
from stepsight.encoders.hub import Checkpoint
from stepsight.encoders.interface import Encoder
from stepsight.encoders.threads import processor_threads
from stepsight.encoders.towers import PictureTower, TextTower, Weights
from stepsight.types import Array

# What a configuration means by leaving a value out.
_TOWER = {
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "patch_size": 16,
    "layer_norm_eps": 1e-6,
    "hidden_act": "gelu_pytorch_tanh",
}
_PIXELS = {"resample": 3, "rescale_factor": 1 / 255, "image_mean": 0.5, "image_std": 0.5}


def is_siglip(checkpoint: Checkpoint) -> bool:
    config = checkpoint.settings("config.json")
    towers = [_TOWER | config.get(f"{side}_config", {}) for side in ("vision", "text")]
    usual = all(tower["hidden_act"] == _TOWER["hidden_act"] for tower in towers)
    return config.get("model_type") == "siglip" and usual


class Siglip(Encoder):
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint, self.revision = checkpoint, checkpoint.revision
        self._pixels: dict[str, Any] = _PIXELS | checkpoint.picture_settings()
        with checkpoint.loading():
            self._size = self._pixels["size"]["width"], self._pixels["size"]["height"]
            self.dimension = self._weights("vision").config["hidden_size"]
            self.match_scale = float(checkpoint.tensor("logit_scale").exp())
            self.match_bias = float(checkpoint.tensor("logit_bias"))
        self.detail = 2 * max(self._size)
        self.batch, self.threads = (1, processor_threads()) if device().type == "cpu" else (128, 1)

    def prepare(self, picture: Image.Image) -> Array:
        _ = self._picture_tower  # loaded here, once, and not by each thread
        return np.asarray(picture.resize(self._size, self._pixels["resample"]))

    def embed(self, clips: Sequence[Sequence[Array]]) -> Array:
        levels = torch.from_numpy(np.stack([frame for (frame,) in clips])).to(device())
        factor, mean, spread = (
            torch.tensor(self._pixels[name], device=device())
            for name in ("rescale_factor", "image_mean", "image_std")
        )
        return self._picture_tower((levels * factor - mean) / spread).cpu().numpy()

    def embed_texts(self, texts: Sequence[str]) -> Array:
        # SigLIP learnt from lower-case text padded to its full length, and reads the last token.
        encoded = self._tokenizer.encode_batch([text.lower() for text in texts])
        return self._text_tower(torch.tensor([one.ids for one in encoded])).cpu().numpy()

    @cached_property
    def _picture_tower(self) -> PictureTower:
        int8 = uses_int8()
        with self._checkpoint.loading():
            return PictureTower(self._weights("vision"), int8=int8)

    @cached_property
    def _text_tower(self) -> TextTower:
        with self._checkpoint.loading():
            return TextTower(self._weights("text"))

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        length = len(self._text_tower.positions)
        with self._checkpoint.loading():
            tokenizer = Tokenizer.from_str(self._checkpoint.text("tokenizer.json"))
            padding = self._checkpoint.settings("tokenizer_config.json")["pad_token"]
            tokenizer.enable_padding(pad_id=tokenizer.token_to_id(padding), length=length)
            tokenizer.enable_truncation(length)
        return tokenizer

    def _weights(self, side: str) -> Weights:
        config = _TOWER | self._checkpoint.settings("config.json").get(f"{side}_config", {})
        return Weights(self._checkpoint.tensor, f"{side}_model", config)
