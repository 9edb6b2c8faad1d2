"""The procedural knowledge graph, and the questions that it answers."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import networkx
import numpy as np
from scipy import sparse

from stepsight.errors import StepsightError
from stepsight.formats.tables import tidy
from stepsight.types import Array, Procedure


@dataclass(frozen=True)
class Sighting:
    """A video segment that matches a node; times are seconds."""

    video: str
    start: float
    end: float
    score: float


@dataclass(frozen=True)
class Neighbour:
    """The other end of an edge. `source` is "articles", "videos" or "both"."""

    node: int
    step: str
    weight: float
    source: str


@dataclass(frozen=True)
class SegmentIndex:
    """Where the segments lie. `starts` has each video's first segment, then the total."""

    videos: tuple[str, ...]
    starts: Array
    seconds: Array
    durations: Array

    def __len__(self) -> int:
        return int(self.starts[-1])

    def place(self, segment: int) -> tuple[str, float, float]:
        """Its video, start and end."""
        video = int(np.searchsorted(self.starts, segment, "right")) - 1
        start = float((segment - self.starts[video]) * self.seconds[video])
        end = float(min(start + self.seconds[video], self.durations[video]))
        return self.videos[video], round(start, 3), round(end, 3)

    def at(self, name: str, time: float) -> int:
        """The segment of a video that holds a time."""
        if name not in self.videos:
            raise StepsightError(f"the graph has no video {name!r}; test videos are left out of it")
        video = self.videos.index(name)
        if not 0 <= time <= self.durations[video]:
            raise StepsightError(f"{time:g} s is outside {name}, of {self.durations[video]:g} s")
        segment = self.starts[video] + int(time / self.seconds[video] + 1e-6)
        return int(min(segment, self.starts[video + 1] - 1))


@dataclass(frozen=True)
class Graph:
    """Steps are numbered through the procedures in order, and nodes by their first step.

    `written` and `seen` are the (nodes, nodes) edge weights from articles and from videos.
    `best_segments` and `best_scores` are (nodes, 3), padded with -1 and 0.
    """

    procedures: Sequence[Procedure]
    node_of: Array
    written: sparse.csr_array
    seen: sparse.csr_array
    segments: SegmentIndex
    best_segments: Array
    best_scores: Array

    @property
    def nodes(self) -> int:
        return len(self.best_segments)

    @cached_property
    def weights(self) -> sparse.csr_array:
        return self.written.maximum(self.seen).tocsr()

    @cached_property
    def steps(self) -> list[str]:
        return [step for procedure in self.procedures for step in procedure.steps]

    @cached_property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys(procedure.task for procedure in self.procedures))

    @cached_property
    def node_tasks(self) -> sparse.csr_array:
        """(nodes, tasks): whether an article of the task has a step of the node."""
        ids = {task: index for index, task in enumerate(self.tasks)}
        task_of = [ids[one.task] for one in self.procedures for _ in one.steps]
        entries = (np.ones(len(task_of), bool), (self.node_of, task_of))
        return sparse.csr_array(entries, (self.nodes, len(ids)))

    @cached_property
    def headlines(self) -> list[list[str]]:
        """The distinct texts of each node; the first is its name."""
        texts: list[dict[str, None]] = [{} for _ in range(self.nodes)]
        for step, node in zip(self.steps, self.node_of):
            texts[node][step] = None
        return list(map(list, texts))

    def find(self, step: str) -> int:
        """The node of a step's text, or the only one that contains those words."""
        wanted = _folded(step)
        known = {_folded(text): int(node) for text, node in zip(self.steps, self.node_of)}
        if wanted in known:
            return known[wanted]
        containing = [text for text in known if wanted in text]
        if len({known[text] for text in containing}) == 1:
            return known[containing[0]]
        near = sorted(containing, key=len)[:5] or difflib.get_close_matches(wanted, known)
        hint = f"; try {', '.join(map(repr, near))}" if near else ""
        raise StepsightError(
            f"{'several steps fit' if containing else 'no step is'} {step!r}{hint}"
        )

    def after(self, node: int) -> list[Neighbour]:
        """What follows a node, the heaviest edge first."""
        return self._neighbours(self.written[[node]], self.seen[[node]])

    def before(self, node: int) -> list[Neighbour]:
        """What leads to a node, the heaviest edge first."""
        return self._neighbours(self.written[:, [node]].T, self.seen[:, [node]].T)

    def tasks_of(self, node: int) -> list[str]:
        starts = self.node_tasks.indptr
        return [self.tasks[at] for at in self.node_tasks.indices[starts[node] : starts[node + 1]]]

    def sightings(self, node: int) -> list[Sighting]:
        """The segments that match a node best."""
        return [
            Sighting(*self.segments.place(segment), round(float(score), 4))
            for segment, score in zip(self.best_segments[node], self.best_scores[node])
            if segment >= 0
        ]

    def attributes(self, node: int) -> dict[str, Any]:
        return {
            "headlines": self.headlines[node],
            "tasks": self.tasks_of(node),
            "segments": [vars(sighting) for sighting in self.sightings(node)],
        }

    def to_networkx(self) -> "networkx.DiGraph[int]":
        """Nodes have `label` and their `attributes`; edges have `weight` and `source`."""
        graph = networkx.DiGraph()
        for node in range(self.nodes):
            graph.add_node(node, label=self.headlines[node][0], **self.attributes(node))
        written, seen = dict(self.written.todok().items()), dict(self.seen.todok().items())
        for pair in sorted(written.keys() | seen.keys()):
            weight, source = _edge(written.get(pair, 0), seen.get(pair, 0))
            graph.add_edge(*map(int, pair), weight=weight, source=source)
        return graph

    def _neighbours(self, written: sparse.sparray, seen: sparse.sparray) -> list[Neighbour]:
        from_articles, from_videos = written.toarray()[0], seen.toarray()[0]
        found = [
            Neighbour(node, self.headlines[node][0], *_edge(from_articles[node], from_videos[node]))
            for node in np.flatnonzero(from_articles + from_videos).tolist()
        ]
        return sorted(found, key=lambda neighbour: -neighbour.weight)


def _edge(written: float, seen: float) -> tuple[float, str]:
    source = "both" if written and seen else "articles" if written else "videos"
    return round(float(max(written, seen)), 4), source


def _folded(text: str) -> str:
    return tidy(text).casefold().rstrip(".")
