"""A frozen sentence encoder, such as DistilBERT or MPNet."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch

from stepsight.device import device, precision
from stepsight.encoders.hub import locate
from stepsight.encoders.text_cache import cached_embeddings
from stepsight.types import Array

_BATCH = 128
_KEPT_AT_ONCE = 1024
_MAX_TOKENS = 128


class SentenceEncoder:
    """Embeds a text as the mean of its token states, scaled to unit length."""

    def __init__(self, name: str, revision: str | None = None) -> None:
        self._checkpoint = locate(name, revision)

    def embed(self, texts: Sequence[str]) -> Array:
        """(texts, dimension) in float32. The model is loaded only for texts that are new."""
        model = ("sentences", self._checkpoint.revision, precision())
        return cached_embeddings(model, texts, self.embed_afresh, _KEPT_AT_ONCE)

    @torch.inference_mode()
    def embed_afresh(self, texts: Sequence[str]) -> Array:
        """`embed` for texts that are too many to keep, such as subtitles."""
        ids = self._tokenizer(list(texts), truncation=True, max_length=_MAX_TOKENS).input_ids
        # Texts of one length go together: padding wastes work, and changes the rounding.
        by_length = defaultdict(list)
        for at, tokens in enumerate(ids):
            by_length[len(tokens)].append(at)
        vectors = np.empty((len(texts), self._model.config.hidden_size), np.float32)
        for group in by_length.values():
            for start in range(0, len(group), _BATCH):
                chosen = group[start : start + _BATCH]
                tokens = torch.tensor([ids[at] for at in chosen], device=device())
                summed = self._model(tokens).last_hidden_state.float().sum(1)
                vectors[chosen] = torch.nn.functional.normalize(summed).cpu().numpy()
        return vectors

    @cached_property
    def _model(self) -> Any:
        return self._checkpoint.load("AutoModel", dtype=precision()).to(device())

    @cached_property
    def _tokenizer(self) -> Any:
        return self._checkpoint.load("AutoTokenizer")


@cache
def sentence_encoder(name: str, revision: str | None = None) -> SentenceEncoder:
    """The encoder of this name or folder, loaded once a process."""
    return SentenceEncoder(name, revision)
