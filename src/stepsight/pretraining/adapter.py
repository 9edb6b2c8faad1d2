"""The adapter, and its place in a corpus."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from stepsight.corpus import Corpus
from stepsight.device import device
from stepsight.errors import StepsightError
from stepsight.files import replacing
from stepsight.pretraining.settings import AdapterShape
from stepsight.types import FeatureSpace
from stepsight.whitening import Whitener

FORMAT_VERSION = 1
FILE_NAME = "adapter.safetensors"


class Adapter(nn.Module):
    """A bottleneck MLP from feature rows (..., dimension) to rows of the same width."""

    def __init__(self, shape: AdapterShape) -> None:
        super().__init__()
        self.shape = shape
        self.whitener = Whitener(shape.dimension) if shape.whiten else nn.Identity()
        last = nn.Linear(shape.bottleneck, shape.dimension)
        self.layers = nn.Sequential(nn.Linear(shape.dimension, shape.bottleneck), nn.ReLU(), last)
        if shape.skip:  # start from the features as they are
            nn.init.zeros_(last.weight)
            nn.init.zeros_(last.bias)

    def refine(self, whitened: Tensor) -> Tensor:
        """The part that is learnt."""
        change: Tensor = self.layers(whitened)
        return whitened + change if self.shape.skip else change

    def forward(self, rows: Tensor) -> Tensor:
        return self.refine(self.whitener(rows))


@dataclass(frozen=True)
class StoredAdapter:
    """`trained_on` has the fingerprints of the videos seen, `labelled_from` those whose labels
    were used. `identity` is a hash of all that made it.
    """

    module: Adapter
    trained_on: frozenset[str] = frozenset()
    labelled_from: frozenset[str] = frozenset()
    identity: str = ""
    summary: dict[str, Any] = field(default_factory=dict)

    @property
    def shape(self) -> AdapterShape:
        return self.module.shape

    def save(self, path: Path, space: FeatureSpace) -> None:
        about = {
            "format_version": FORMAT_VERSION,
            "features": asdict(space),
            "shape": self.shape.model_dump(),
            "trained_on": sorted(self.trained_on),
            "labelled_from": sorted(self.labelled_from),
            "identity": self.identity,
            "summary": self.summary,
        }
        weights = {name: one.cpu().contiguous() for name, one in self.module.state_dict().items()}
        with replacing(path) as file:
            file.write(safetensors.torch.save(weights, {"adapter": json.dumps(about)}))


def stored_adapter(corpus: Corpus) -> StoredAdapter | None:
    """The adapter that `pretrain` left in the corpus, frozen; None if there is none."""
    path = corpus.store.fetch(FILE_NAME)
    return load_adapter(path, corpus) if path.exists() else None


def store_adapter(corpus: Corpus, adapter: StoredAdapter) -> None:
    with corpus.store.putting(FILE_NAME) as file:
        adapter.save(file, corpus.space)


def load_adapter(path: Path, corpus: Corpus) -> StoredAdapter:
    """The adapter in a file, which must have been made for features like the corpus's."""
    try:
        with safe_open(path, "pt") as file:
            about = json.loads(file.metadata()["adapter"])
        if about["format_version"] > FORMAT_VERSION:
            raise StepsightError(f"{path} has a newer format; upgrade stepsight")
        made_for = FeatureSpace(**about["features"])
        corpus.space.require(made_for, holder=f"the corpus {corpus}", newcomer=str(path))
        with torch.random.fork_rng(devices=[]):
            module = Adapter(AdapterShape(**about["shape"]))
        module.load_state_dict(safetensors.torch.load(path.read_bytes()))
        return StoredAdapter(
            module.to(device()).eval().requires_grad_(False),
            frozenset(about["trained_on"]),
            frozenset(about["labelled_from"]),
            about["identity"],
            about["summary"],
        )
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise DamagedAdapterError(
            f"{path} is not a readable adapter; `stepsight pretrain` makes a new one"
        ) from error


class DamagedAdapterError(StepsightError):
    """The adapter's file cannot be read."""
