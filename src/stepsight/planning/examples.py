"""A corpus's windows as the planner sees them: as queries, and as tensors to train on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stepsight.corpus import Corpus, Video
from stepsight.corpus.captions import Captions
from stepsight.device import device
from stepsight.planning.diffusion import Batch
from stepsight.planning.observer import Observations, Observer
from stepsight.planning.settings import PlanningSettings
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.protocols.windows import End, LabelledSteps, Protocol
from stepsight.types import Array

# (seconds into the step, whether a single row stands for all three). Users point at a moment
# near a boundary, seldom at the boundary itself, and may give one picture.
_EXACT = (0.0, False)
_JITTERED = (_EXACT, _EXACT, (1, False), (1, True), (3, False), (3, True), (5, False), (8, False))
_USUAL_WIDTH = 768
_LABELS_AT_ONCE = 2048
_WHITENING_LABELS = 10_000


class Queries(NamedTuple):
    """Windows of one horizon: what is seen, and the true `task`, `steps` and `video` index."""

    start: Observations
    goal: Observations
    task: Array
    steps: Array
    video: Array


@dataclass(frozen=True)
class Examples:
    """The labelled steps of some videos, with the features and captions to observe them by."""

    corpus: Corpus
    labelled: LabelledSteps
    captions: Captions | None

    @classmethod
    def of(
        cls,
        corpus: Corpus,
        videos: Sequence[Video],
        vocabulary: Vocabulary,
        protocol: Protocol,
        captions: Captions | None = None,
    ) -> "Examples":
        return cls(
            corpus, LabelledSteps.of(videos, vocabulary, protocol, corpus.space.rate), captions
        )

    def observe(self, labels: Array, end: End, view: tuple[float, bool] = _EXACT) -> Observations:
        """What is seen at one end of each label, moved into the step by at most half its length."""
        seconds, single = view
        length = self.labelled.length[labels]
        shift = np.minimum(seconds * self.corpus.space.rate, length / 2).astype(np.int64)
        rows = self.labelled.rows(end)[labels] + (shift if end == "start" else -shift)[:, None]
        features = self.labelled.gather(self.corpus, labels, rows[:, [1, 1, 1]] if single else rows)
        frames = self.labelled.frames(labels, end) if self.captions else []
        return Observations(features, self.captions.vectors_at(frames) if self.captions else None)

    def queries(self, horizon: int, at_most: int | None = None) -> Queries:
        """Every window of a horizon, or `at_most` evenly spread ones."""
        windows = self.labelled.windows(horizon)
        if at_most and len(windows) > at_most:
            windows = windows[np.linspace(0, len(windows) - 1, at_most).astype(int)]
        first = windows[:, 0]
        return Queries(
            self.observe(first, "start"),
            self.observe(windows[:, -1], "goal"),
            self.labelled.task[first],
            self.labelled.step[windows],
            self.labelled.video[first],
        )


class TrainingSet:
    """Every view of every window's ends, encoded once and held as tensors."""

    def __init__(self, examples: Examples, observer: Observer, settings: PlanningSettings) -> None:
        """Fits `observer` to the examples, then encodes them with it."""
        self.settings = settings
        labelled = examples.labelled
        windows = [found for found in map(labelled.windows, settings.horizons) if len(found)]
        firsts = np.unique(np.concatenate([found[:, 0] for found in windows]))
        lasts = np.unique(np.concatenate([found[:, -1] for found in windows]))
        every = -(-len(firsts) // _WHITENING_LABELS)
        observer.fit(
            examples.observe(firsts[::every], "start"), examples.observe(lasts[::every], "goal")
        )
        self.starts = self._encode(examples, observer, firsts, "start")
        self.goals = self._encode(examples, observer, lasts, "goal")
        self.count = sum(map(len, windows))
        # For each horizon, a row a window: its start, its goal, its task, then its steps.
        self.windows = [
            torch.tensor(
                np.column_stack(
                    [
                        np.searchsorted(firsts, found[:, 0]),
                        np.searchsorted(lasts, found[:, -1]),
                        labelled.task[found[:, 0]],
                        labelled.step[found],
                    ]
                ),
                device=device(),
            )
            for found in windows
        ]

    def batch(self, step: int, size: int, *, noisy: bool = True) -> Batch:
        """Random windows of one horizon; the horizons take turns."""
        windows = self.windows[step % len(self.windows)]
        chosen = windows[torch.randint(len(windows), (size,), device=device())]
        views = torch.randint(self.starts.shape[1], (2, size), device=device())
        start = self.starts[chosen[:, 0], views[0]].float()
        goal = self.goals[chosen[:, 1], views[1]].float()
        if noisy and (self.settings.scene_noise or self.settings.frame_noise):
            # One vector added to both is another room; one of each is another moment.
            scene, *frames = torch.randn(3, *start.shape, device=device())
            # Wide features average noise away; this keeps its effect the same at any width.
            scale = (start.shape[1] / _USUAL_WIDTH) ** 0.5
            for end, frame in zip((start, goal), frames):
                end.add_(scene, alpha=scale * self.settings.scene_noise)
                end.add_(frame, alpha=scale * self.settings.frame_noise)
        return Batch(start, goal, chosen[:, 2], chosen[:, 3:])

    def _encode(self, examples: Examples, observer: Observer, labels: Array, end: End) -> Tensor:
        views = _JITTERED if self.settings.jitter else (_EXACT,)
        dtype = torch.float32 if observer.raw else torch.float16  # whitened values are small
        encoded = torch.empty(len(labels), len(views), observer.width, dtype=dtype, device=device())
        for first in range(0, len(labels), _LABELS_AT_ONCE):
            chosen = slice(first, first + _LABELS_AT_ONCE)
            for at, view in enumerate(views):
                encoded[chosen, at] = observer(examples.observe(labels[chosen], end, view), end)
        return encoded
