"""Sums over labelled videos. They add up, so every cross-validation fold costs one pass in all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from stepsight.corpus import Corpus, Video
from stepsight.device import device
from stepsight.progress import track
from stepsight.protocols.folds import fold_numbers
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.types import Array

# A step is seen at five anchors: its start, its three thirds, and its end.
START, GOAL, ANCHORS = 0, 4, 5
PHASES = slice(1, 4)
# The weight of a row fades over so many seconds from a boundary: into the step, and out of it.
_INWARDS, _OUTWARDS = 6.0, 3.0
# A generous bound on the squared distance that another room puts between unit rows.
_ANOTHER_ROOM = 0.6

# Stored rows (..., dimension) -> the unit rows that appearance is modelled on.
View = Callable[[Array], Tensor]


def unit_rows(rows: Array) -> Tensor:
    """The plain view."""
    return functional.normalize(torch.from_numpy(np.array(rows, np.float32)), dim=-1)


def view_through(adapter: nn.Module | None) -> View:
    """The plain view, or that of rows which an adapter has refined."""
    if adapter is None:
        return unit_rows

    @torch.no_grad()
    def view(rows: Array) -> Tensor:
        refined = adapter(torch.from_numpy(np.array(rows, np.float32)).to(device()))
        return functional.normalize(refined.cpu(), dim=-1)

    return view


@dataclass
class Statistics:
    """Rows have their video's mean taken off, which removes most of the look of the room."""

    anchors: Tensor  # (cells, ANCHORS, dimension): summed over labels
    labels: Tensor  # (cells, 3): count, and the sums of log rows and of its square
    background: Tensor  # (tasks, dimension): summed over videos
    gaps: Tensor  # (tasks, 3): labels, gaps after them, rows in those gaps
    scatter: Tensor  # (dimension, dimension)
    video_means: Tensor  # (videos, dimension)
    video_facts: Tensor  # (videos, 2): task and rows

    @classmethod
    def of(
        cls, corpus: Corpus, videos: Sequence[Video], vocabulary: Vocabulary, view: View
    ) -> "Statistics":
        cells, tasks = len(vocabulary.cell_task), len(vocabulary.tasks)
        width = corpus.space.dimension
        shapes = (cells, ANCHORS, width), (cells, 3), (tasks, width), (tasks, 3), (width, width)
        sums = cls(*map(torch.zeros, (*shapes, (len(videos), width), (len(videos), 2))))
        for at, video in enumerate(track(videos, "learning looks", len(videos), "video")):
            sums._add(at, video, view(corpus.features(video)), vocabulary, corpus.space.rate)
        return sums

    def likely_novelty(self) -> float:
        """How far a known task's rows may lie from its steps, if no video can be held out."""
        return float((self.scatter.trace() / self.video_facts[:, 1].sum() + _ANOTHER_ROOM).sqrt())

    def __add__(self, other: "Statistics") -> "Statistics":
        pairs = [(f.name, getattr(self, f.name), getattr(other, f.name)) for f in fields(self)]
        return Statistics(
            *(torch.cat([a, b]) if name.startswith("video") else a + b for name, a, b in pairs)
        )

    def _add(
        self, at: int, video: Video, rows: Tensor, vocabulary: Vocabulary, rate: float
    ) -> None:
        task = vocabulary.task_id(video.task)
        self.video_means[at] = rows.mean(0)
        self.video_facts[at] = torch.tensor([task, len(rows)])
        rows -= self.video_means[at]
        self.scatter.addmm_(rows.T, rows)
        spans = row_spans(video, rate)
        cells = torch.tensor(vocabulary.slot_ids(video)) + vocabulary.cells(task).start
        self.anchors.index_add_(0, cells, _anchor_weights(spans, len(rows), rate) @ rows)
        lengths = torch.from_numpy(np.log(spans[:, 1] - spans[:, 0])).float()
        self.labels.index_add_(0, cells, lengths[:, None] ** torch.arange(3))

        idle = np.ones(len(rows), bool)
        for first, last in spans:
            idle[first:last] = False
        if idle.any() and not video.guessed:  # between guesses lie doubts, not background
            self.background[task] += rows[idle].mean(0) * min(1.0, idle.sum() / rate / 10)
        gaps = idle[0] + (idle[1:] & ~idle[:-1]).sum()
        self.gaps[task] += torch.tensor([len(spans) + 1, gaps, idle.sum()])


def row_spans(video: Video, rate: float) -> Array:
    """(labels, 2): each label's first row and the row after its last. None is empty."""
    seconds = np.array([(label.start, label.end) for label in video.steps]).reshape(-1, 2)
    rows = seconds * (1 if video.kind == "stills" else rate)
    spans: Array = np.ceil(rows - 1e-6).astype(np.int64)
    spans[:, 0] = spans[:, 0].clip(0, video.rows - 1)
    spans[:, 1] = spans[:, 1].clip(spans[:, 0] + 1, video.rows)
    return spans


def _anchor_weights(spans: Array, count: int, rate: float) -> Tensor:
    """(labels, ANCHORS, rows), each summing to 1."""
    first, last = spans.T[:, :, None].astype(np.float32)
    length, row = last - first, np.arange(count, dtype=np.float32)
    # Labels of long steps are loose, so rows just outside them still tell; of short ones, not.
    outwards = np.minimum(_OUTWARDS * rate, length / 10)

    def edge(depth: Array) -> Array:
        weights = np.exp(-np.abs(depth) / np.where(depth < 0, outwards, _INWARDS * rate))
        return np.where((depth < length) & (weights > 1e-3), weights, 0)

    thirds = [
        (row + 1 > first + at * length / 3) & (row < first + (at + 1) * length / 3)
        for at in range(3)
    ]
    weights = np.stack([edge(row - first), *thirds, edge(last - 1 - row)], axis=1, dtype=np.float32)
    return torch.from_numpy(weights / weights.sum(2, keepdims=True))


@dataclass(frozen=True)
class Fold:
    """Videos to validate on, and all the others with their sums."""

    held: list[Video]
    learnt: list[Video]
    statistics: Statistics


def cross_validation(
    corpus: Corpus, videos: Sequence[Video], vocabulary: Vocabulary, view: View, seed: int
) -> tuple[Statistics, list[Fold]]:
    """The sums of all videos, and five folds. Videos with guessed labels are never held out."""
    labelled = [video for video in videos if not video.guessed]
    numbers = dict(zip((video.name for video in labelled), fold_numbers(labelled, seed)))
    groups = {
        number: [video for video in videos if numbers.get(video.name, -1) == number]
        for number in sorted({-1, *numbers.values()})
    }
    sums = {
        number: Statistics.of(corpus, group, vocabulary, view) for number, group in groups.items()
    }

    def without(held: int) -> Statistics:
        return sum((part for number, part in sums.items() if number not in (held, -1)), sums[-1])

    folds = [
        Fold(group, [v for v in videos if numbers.get(v.name, -1) != number], without(number))
        for number, group in groups.items()
        if number >= 0
    ]
    return without(-1), folds
