"""The adapter of a corpus: trained on its graph, or taken from a file."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from stepsight.corpus import Corpus
from stepsight.errors import FeatureMismatchError, StepsightError
from stepsight.files import digest, existing
from stepsight.formats.paprika import read_adapter_checkpoint
from stepsight.graph.building import current_graph, require_graph
from stepsight.pretraining.adapter import (
    FILE_NAME,
    Adapter,
    DamagedAdapterError,
    StoredAdapter,
    load_adapter,
    store_adapter,
    stored_adapter,
)
from stepsight.pretraining.settings import AdapterShape, PretrainSettings
from stepsight.pretraining.training import adapter_identity, train_adapter
from stepsight.storage import Folder, store_at
from stepsight.training import processes
from stepsight.training.journal import Journal


def pretrain(
    corpus: Path | str,
    *,
    settings: PretrainSettings | Mapping[str, Any] | None = None,
    graph: Mapping[str, Any] | None = None,
    seed: int = 0,
    logs: Path | str | None = None,
) -> StoredAdapter:
    """Train the corpus's adapter on its graph, and store it. A killed run resumes when repeated.

    `graph` changes the stored graph's settings. A stale graph is built again first, and an
    adapter that is already current is returned as it is.
    """
    processes.join()
    if not isinstance(settings, PretrainSettings):
        settings = PretrainSettings().changed(settings or {})
    opened = Corpus.open(corpus)
    with processes.main_first():
        stored = require_graph(opened)
        wanted = stored.inputs.settings.changed(graph or {})
        wanted = wanted.changed({"hops": max(wanted.hops, settings.hops)})
        built = current_graph(opened, replace(stored.inputs, settings=wanted), stored)
    with suppress(DamagedAdapterError):
        earlier = stored_adapter(opened)
        if earlier and earlier.identity == adapter_identity(opened, built, settings, seed):
            return earlier
    journal = Journal(opened.path / ".resume-adapter", Path(logs) if logs else None)
    adapter = train_adapter(opened, built, settings, seed=seed, journal=journal)
    with processes.main_first():
        if processes.is_main():
            store_adapter(opened, adapter)
        journal.clear()
    return adapter


def import_adapter(corpus: Path | str, source: Path | str) -> StoredAdapter:
    """Give a corpus the adapter of another corpus, or of a checkpoint of Paprika's code."""
    opened, other, path = Corpus.open(corpus), store_at(source), Path(source)
    if not isinstance(other, Folder) or existing(path).is_dir():
        if not (file := other.fetch(FILE_NAME)).exists():
            raise StepsightError(f"{other} has no adapter; `stepsight pretrain` makes one")
        adapter = load_adapter(file, opened)
    elif path.suffix == ".safetensors":
        adapter = load_adapter(path, opened)
    else:
        weights = read_adapter_checkpoint(path)
        bottleneck, dimension = weights["0.weight"].shape
        if dimension != opened.space.dimension:
            raise FeatureMismatchError(
                f"{path} adapts rows {dimension} wide, but the corpus has {opened.space}"
            )
        shape = AdapterShape(dimension=dimension, bottleneck=bottleneck, whiten=False, skip=False)
        module = Adapter(shape).eval().requires_grad_(False)
        module.layers.load_state_dict(weights)
        adapter = StoredAdapter(module, identity=digest(path), summary={"imported": path.name})
    store_adapter(opened, adapter)
    return adapter
