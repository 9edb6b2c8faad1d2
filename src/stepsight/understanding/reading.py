"""A recording read as one task, and the timeline that follows."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from stepsight.calibration import logit, sigmoid
from stepsight.order import TaskOrder
from stepsight.types import Array, Segment, Timeline
from stepsight.understanding.chain import Decoding
from stepsight.understanding.tuning import Tuning

# The most confidence that is given to anything in a video of no known task.
UNKNOWN_CONFIDENCE = 0.1


@dataclass(frozen=True)
class Reading:
    """A decoding of the rows as `task`, which they show with `probability`.

    `length` is the recording's, as a multiple of what is usual for the task.
    """

    task: str
    steps: tuple[str, ...]
    order: TaskOrder
    decoding: Decoding
    probability: float
    known: bool
    rate: float
    tuning: Tuning
    length: float = 1.0

    def runs(self) -> list[tuple[int, int, int]]:
        """The step, first row and end row of each stretch that is not background."""
        occupancy = self.decoding.occupancy
        best = occupancy.argmax(1)
        edges = [0, *(np.flatnonzero(np.diff(best)) + 1).tolist(), len(best)]
        runs: list[tuple[int, int, int]] = []
        for first, end in pairwise(edges):
            step = int(best[first])
            # A step that leads for a moment between two others, without conviction, is a blur.
            blur = end - first <= 2 * self.rate and occupancy[first:end, step].max() < 0.5
            if runs and (blur or runs[-1][0] == step):
                runs[-1] = (*runs[-1][:2], end)
            else:
                runs.append((step, first, end))
        return [run for run in runs if run[0] < self.order.size]

    def confidence_features(self, runs: list[tuple[int, int, int]]) -> Array:
        """(runs, 3): one, the logit of the run's mean posterior, and the log of the task's."""
        occupancy = self.decoding.occupancy
        means = np.array([occupancy[first:end, step].mean() for step, first, end in runs])
        ones = np.ones(len(runs))
        return np.column_stack([ones, logit(means), np.log(max(self.probability, 1e-3)) * ones])

    def timeline(self) -> Timeline:
        runs = self.runs()
        confidence = sigmoid(self.confidence_features(runs) @ self.tuning.confidence)
        confidence = np.minimum(confidence, self.probability if self.known else UNKNOWN_CONFIDENCE)
        segments = [
            Segment(self.steps[step], first / self.rate, end / self.rate, sure)
            for (step, first, end), sure in zip(runs, confidence.tolist())
        ]
        seconds = len(self.decoding.occupancy) / self.rate
        return Timeline(self.task, segments, seconds, self.probability, self.known)
