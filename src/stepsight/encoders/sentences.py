"""A frozen sentence encoder, such as DistilBERT or MPNet."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch

from stepsight.device import device, precision
from stepsight.encoders.hub import locate
from stepsight.progress import track
from stepsight.types import Array

_BATCH = 128
_MAX_TOKENS = 128


class SentenceEncoder:
    """Embeds a text as the mean of its token states, scaled to unit length."""

    def __init__(self, name: str, revision: str | None = None) -> None:
        self.checkpoint = locate(name, revision)
        self._model = self.checkpoint.load("AutoModel", dtype=precision()).to(device())
        self._tokenizer = self.checkpoint.load("AutoTokenizer")
        self.dimension: int = self._model.config.hidden_size

    @torch.inference_mode()
    def embed(self, texts: Sequence[str]) -> Array:
        """(texts, dimension) in float32."""
        vectors = np.empty((len(texts), self.dimension), np.float32)
        by_length = np.argsort([len(text) for text in texts], kind="stable")  # less padding
        starts = range(0, len(texts), _BATCH)
        for start in track(starts, "embedding text", len(starts), "batch"):
            chosen = by_length[start : start + _BATCH]
            tokens = self._tokenizer(
                [texts[index] for index in chosen],
                padding=True,
                truncation=True,
                max_length=_MAX_TOKENS,
                return_tensors="pt",
            ).to(device())
            states = self._model(tokens.input_ids, tokens.attention_mask).last_hidden_state
            summed = (states.float() * tokens.attention_mask[..., None]).sum(1)
            vectors[chosen] = torch.nn.functional.normalize(summed).cpu().numpy()
        return vectors


@cache
def sentence_encoder(name: str, revision: str | None = None) -> SentenceEncoder:
    """The encoder of this name or folder, loaded once a process."""
    return SentenceEncoder(name, revision)
