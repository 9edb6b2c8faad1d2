"""A graph on disk: one archive of plain arrays, with all that is needed to make it again."""

import json
import zipfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from stepsight.errors import StepsightError
from stepsight.files import replacing
from stepsight.graph.knowledge import Graph, SegmentIndex
from stepsight.graph.labels import PseudoLabels
from stepsight.graph.settings import GraphSettings
from stepsight.storage import store_at
from stepsight.types import Array, Procedure

FORMAT_VERSION = 1
FILE_NAME = "graph/graph.npz"


def graph_file(corpus: Path) -> Path:
    """Where to read a corpus's graph. The file does not exist if there is none."""
    return store_at(corpus).fetch(FILE_NAME)


@dataclass(frozen=True)
class GraphInputs:
    """All that a graph is made from beside the corpus.

    `supplied` may hold "vectors" to match with and "sentences" to merge by, a row for each step.
    """

    procedures: list[Procedure]
    settings: GraphSettings = field(default_factory=GraphSettings)
    supplied: dict[str, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class BuiltGraph:
    """A graph with its labels. `identity` is a hash of its inputs, videos and video labels.

    `labelled_from` has the fingerprints of the videos whose task names or step times were used.
    """

    inputs: GraphInputs
    labels: PseudoLabels
    identity: str
    labelled_from: list[str]
    derived: dict[str, Any]

    @property
    def graph(self) -> Graph:
        return self.labels.graph

    def summary(self) -> dict[str, Any]:
        graph = self.graph
        return {
            "steps": len(graph.node_of),
            "nodes": graph.nodes,
            "edges": int(graph.weights.nnz),
            "article_edges": int(graph.written.nnz),
            "video_edges": int(graph.seen.nnz),
            "tasks": len(graph.tasks),
            "videos": len(graph.segments.videos),
            "segments": len(graph.segments),
            "label_bytes": self.labels.stored_bytes,
            **self.derived,
        }


class DamagedGraphError(StepsightError):
    """The graph's file cannot be read."""


def save_graph(built: BuiltGraph, path: Path) -> None:
    graph, labels, index = built.graph, built.labels, built.graph.segments
    about = {
        "format_version": FORMAT_VERSION,
        "procedures": list(map(asdict, built.inputs.procedures)),
        "settings": built.inputs.settings.model_dump(),
        "identity": built.identity,
        "labelled_from": built.labelled_from,
        "derived": built.derived,
        "videos": index.videos,
        "video_tasks": labels.video_tasks,
    }
    groups: dict[str, dict[str, Array]] = {
        "about": {"json": np.frombuffer(json.dumps(about).encode(), np.uint8)},
        "supplied": built.inputs.supplied,
        "graph": {key: getattr(graph, key) for key in ("node_of", "best_segments", "best_scores")},
        "index": {key: getattr(index, key) for key in ("starts", "seconds", "durations")},
        "segments": {"triple_of": labels.triple_of, "steps": labels.steps},
        "ranked": labels.ranked,
    }
    for name, edges in (("written", graph.written), ("seen", graph.seen)):
        groups[name] = {"data": edges.data, "indices": edges.indices, "indptr": edges.indptr}
    arrays: dict[str, Any] = {
        f"{group}.{name}": array for group in groups for name, array in groups[group].items()
    }
    with replacing(path) as file:
        np.savez(file, **arrays)


def load_graph(path: Path) -> BuiltGraph:
    """The graph as it was stored, whether or not it is still current."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            groups: dict[str, dict[str, Array]] = {"supplied": {}}
            for key in archive:
                group, _, name = key.partition(".")
                groups.setdefault(group, {})[name] = archive[key]
        about = json.loads(groups["about"]["json"].tobytes())
        if about["format_version"] > FORMAT_VERSION:
            raise StepsightError(f"{path} has a newer format; upgrade stepsight")
        return _assembled(about, groups)
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise DamagedGraphError(
            f"{path} is damaged; `stepsight graph --procedures FILE` makes it again"
        ) from error


def _assembled(about: dict[str, Any], groups: dict[str, dict[str, Array]]) -> BuiltGraph:
    procedures = [
        Procedure(
            one["task"],
            tuple(one["steps"]),
            None if one["before"] is None else tuple(map(tuple, one["before"])),
        )
        for one in about["procedures"]
    ]
    shape = (len(groups["graph"]["best_segments"]),) * 2
    written, seen = (
        sparse.csr_array((edges["data"], edges["indices"], edges["indptr"]), shape)
        for edges in (groups["written"], groups["seen"])
    )
    index = SegmentIndex(tuple(about["videos"]), **groups["index"])
    graph = Graph(procedures, written=written, seen=seen, segments=index, **groups["graph"])
    return BuiltGraph(
        GraphInputs(procedures, GraphSettings(**about["settings"]), groups["supplied"]),
        PseudoLabels(
            graph, tuple(about["video_tasks"]), ranked=groups["ranked"], **groups["segments"]
        ),
        about["identity"],
        about["labelled_from"],
        about["derived"],
    )
