"""The graph of a corpus folder: made when it is missing or stale, and otherwise read."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from stepsight.corpus import Corpus
from stepsight.errors import StepsightError
from stepsight.formats.paprika import read_step_vectors
from stepsight.formats.procedures import ProcedureFile, read_procedure_file
from stepsight.graph.material import graph_videos, identity_of
from stepsight.graph.settings import GraphSettings
from stepsight.graph.store import (
    FILE_NAME,
    BuiltGraph,
    DamagedGraphError,
    GraphInputs,
    graph_file,
    load_graph,
    save_graph,
)
from stepsight.types import Array

log = logging.getLogger(__name__)


def build_graph(
    corpus: Path | str,
    procedures: Path | str | None = None,
    *,
    vectors: Path | str | None = None,
    sentences: Path | str | None = None,
    settings: GraphSettings | Mapping[str, Any] | None = None,
    cluster: str | None = None,
) -> BuiltGraph:
    """The corpus's graph for these procedures and settings, built and stored if need be.

    Without `procedures` the stored graph's are used, and so are its settings, but for those
    given as a mapping. `vectors` and `sentences` are files with a row for each written step:
    to match it with segments, and to merge it with other steps. `cluster` is the address of a Ray
    cluster to score the segments on.
    """
    opened = Corpus.open(corpus)
    stored, skipped = None, {}
    if procedures is None:
        stored = require_graph(opened)
        inputs = stored.inputs
        read = ProcedureFile(inputs.procedures, [True] * len(stored.graph.steps))
    else:
        read = read_procedure_file(procedures)
        inputs = GraphInputs(read.procedures)
        skipped = {"empty_steps": read.empty_steps, "empty_procedures": read.empty_procedures}
        with suppress(DamagedGraphError, FileNotFoundError):
            stored = load_graph(graph_file(opened.path))
    if not isinstance(settings, GraphSettings):
        settings = inputs.settings.changed(settings or {})
    files = {"vectors": vectors, "sentences": sentences}
    supplied = {name: _rows_for(Path(file), read) for name, file in files.items() if file}
    inputs = GraphInputs(inputs.procedures, settings, inputs.supplied | supplied)
    built = current_graph(opened, inputs, stored, cluster)
    return replace(built, derived=built.derived | skipped)


def require_graph(corpus: Corpus) -> BuiltGraph:
    """The stored graph, current or not."""
    if not (file := graph_file(corpus.path)).exists():
        raise StepsightError(
            f"the corpus {corpus} has no graph; make one with "
            f"`stepsight graph {corpus} --procedures FILE`"
        )
    return load_graph(file)


def current_graph(
    corpus: Corpus, inputs: GraphInputs, stored: BuiltGraph | None, cluster: str | None = None
) -> BuiltGraph:
    """`stored` if it was made from these inputs and the corpus as it is now; else a new one."""
    if stored:
        if stored.identity == identity_of(corpus, graph_videos(corpus, inputs.settings), inputs):
            return stored
        log.warning("the stored graph is of other videos, steps or settings; building it again")
    from stepsight.graph.construction import construct  # asking a stored graph needs no torch

    built = construct(corpus, inputs, cluster)
    with corpus.store.putting(FILE_NAME) as file:
        save_graph(built, file)
    return built


def _rows_for(path: Path, read: ProcedureFile) -> Array:
    """A file's rows, without those of the steps that were skipped as empty."""
    rows, steps = read_step_vectors(path), sum(read.kept)
    if len(rows) == len(read.kept):
        rows = rows[np.array(read.kept)]
    if len(rows) != steps:
        raise StepsightError(
            f"{path} has {len(rows):,} rows, but there are {steps:,} written steps"
        )
    return rows
