"""Pseudo labels. Most depend only on the ordered nodes that a segment matches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from stepsight.graph.knowledge import Graph
from stepsight.graph.ranking import Ranked, id_type, incidence
from stepsight.progress import track
from stepsight.types import Array

if TYPE_CHECKING:
    from stepsight.graph.matching import Matches

BEAM = 20
_VIDEO_TASKS, _TASK_NODES, _FIRST_HOP, _LATER_HOPS = 3, 10, 5, 3
_BLOCK = 2048


def nrl_names(hops: int) -> list[str]:
    return [f"nrl-{way}-{hop}" for way in ("out", "in") for hop in range(1, hops + 1)]


@dataclass(frozen=True)
class PseudoLabels:
    """`ranked` has padded id lists by label, one for each distinct triple of matched nodes.

    `triple_of` and `steps` (the VSM label) have a row for each segment. The labels from articles
    have no fixed length, and are read off the graph when they are needed.
    """

    graph: Graph
    video_tasks: tuple[str, ...]
    triple_of: Array
    steps: Array
    ranked: dict[str, Array]

    @property
    def stored_bytes(self) -> int:
        return sum(array.nbytes for array in (self.triple_of, self.steps, *self.ranked.values()))

    @property
    def names(self) -> list[str]:
        first = ["vnm", "vtm-articles", "vtm-videos", "tcl-articles", "tcl-videos"]
        return [*first, *(name for name in self.ranked if name not in first), "vsm"]

    def classes(self, name: str) -> Sequence[str]:
        """What the ids of a label stand for."""
        graph = self.graph
        named = {"vtm-articles": graph.tasks, "vtm-videos": self.video_tasks, "vsm": graph.steps}
        return named[name] if name in named else [texts[0] for texts in graph.headlines]

    def targets(self, name: str, segments: Array) -> sparse.csr_array:
        """(segments, classes): the positives of a label."""
        if name == "vsm":
            return incidence(self.steps[segments], len(self.graph.node_of))
        if name == "vtm-articles":
            return self.targets("vnm", segments) @ self.graph.node_tasks
        if name == "tcl-articles":
            return (self.targets("vtm-articles", segments) @ self.graph.node_tasks.T).tocsr()
        count = len(self.video_tasks) if name == "vtm-videos" else self.graph.nodes
        return incidence(self.ranked[name][self.triple_of[segments]], count)

    def in_words(self, segment: int) -> dict[str, Any]:
        """A segment's place and each of its labels as text, best first where they are ranked."""
        labels = {}
        for name in self.names:
            ids = self.targets(name, np.array([segment])).indices
            classes = self.classes(name)
            labels[name] = [classes[at] for at in (sorted(ids) if "articles" in name else ids)]
        video, start, end = self.graph.segments.place(segment)
        return {"video": video, "start": start, "end": end, "labels": labels}


def pseudo_labels(
    graph: Graph, matches: "Matches", video_tasks: Sequence[str | None], *, matched: int, hops: int
) -> PseudoLabels:
    """The labels from each segment's first `matched` nodes. `video_tasks` is by video."""
    nodes = matches.nodes[:, :matched]
    keys = np.ravel_multi_index(tuple(nodes.T.astype(np.int64) + 1), (graph.nodes + 1,) * matched)
    _, firsts, triple_of = np.unique(keys, return_index=True, return_inverse=True)
    triples = nodes[firsts]

    names = tuple(sorted({task for task in video_tasks if task}))
    counts = _task_counts(graph, nodes, video_tasks, names)
    tasks_of, nodes_of = Ranked.of_rows(counts, _VIDEO_TASKS), Ranked.of_rows(counts.T, _TASK_NODES)
    edges = {
        "out": Ranked.of_rows(graph.weights, BEAM),
        "in": Ranked.of_rows(graph.weights.T, BEAM),
    }

    lengths = {"vtm-videos": _VIDEO_TASKS, "tcl-videos": _TASK_NODES}
    lengths |= {
        name: _FIRST_HOP if name.endswith("-1") else _LATER_HOPS for name in nrl_names(hops)
    }
    kind = id_type(max(graph.nodes, len(names)))
    ranked = {name: np.empty((len(triples), length), kind) for name, length in lengths.items()}
    starts = range(0, len(triples), _BLOCK)
    for start in track(starts, "labelling", len(starts), "block"):
        at = slice(start, start + _BLOCK)
        ranked["vtm-videos"][at] = tasks = tasks_of.reached(triples[at], _VIDEO_TASKS).ids
        ranked["tcl-videos"][at] = nodes_of.reached(tasks, _TASK_NODES).ids
        for way, neighbours in edges.items():
            sources, gains = triples[at], None
            for hop in range(1, hops + 1):
                name = f"nrl-{way}-{hop}"
                beam = neighbours.reached(sources, BEAM if hop < hops else lengths[name], gains)
                ranked[name][at] = beam.ids[:, : lengths[name]]
                sources, gains = beam.ids, beam.scores
    ranked = {"vnm": triples, **ranked}
    return PseudoLabels(graph, names, triple_of.astype(np.int32), matches.steps, ranked)


def _task_counts(
    graph: Graph, nodes: Array, video_tasks: Sequence[str | None], names: Sequence[str]
) -> sparse.csr_array:
    """(nodes, tasks): how many segments of each task's videos match each node."""
    ids: dict[str | None, int] = {name: index for index, name in enumerate(names)}
    by_video = np.array([ids.get(task, -1) for task in video_tasks], np.int32)
    task_of = incidence(np.repeat(by_video, np.diff(graph.segments.starts))[:, None], len(names))
    return incidence(nodes, graph.nodes).T.astype(np.int32) @ task_of.astype(np.int32)
