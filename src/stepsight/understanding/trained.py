"""Reading recordings with a trained appearance and order."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from stepsight.appearance import Appearance
from stepsight.appearance.statistics import PHASES
from stepsight.calibration import softmax
from stepsight.order import TaskOrder
from stepsight.types import Array, Guess
from stepsight.understanding.chain import StepChain
from stepsight.understanding.forecast import ranked_guesses
from stepsight.understanding.reading import Reading
from stepsight.understanding.tuning import Tuning

T = TypeVar("T")

# How many of the tasks that look right overall are followed through the video.
_CANDIDATES = 4
# Forecasts sum over the tasks that are at least this likely.
_WORTH_DECODING = 0.03


@dataclass(frozen=True)
class Seen:
    """A recording's unit rows, and the same as one appearance whitens them."""

    rows: Tensor
    points: Tensor
    _answers: dict[Hashable, tuple[object, Any]] = field(default_factory=dict, repr=False)

    def remembered(self, question: Hashable, answer: Callable[[], T], given: object = None) -> T:
        """The last answer, if it was for the same `given`. Calibration asks each many times."""
        if question not in self._answers or self._answers[question][0] != given:
            self._answers[question] = given, answer()
        found: T = self._answers[question][1]
        return found

    @cached_property
    def mean(self) -> Tensor:
        return self.points.mean(0, keepdim=True)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: slice | Array) -> "Seen":
        return Seen(self.rows[chosen], self.points[chosen])


@dataclass(frozen=True)
class TrainedReader:
    """`allowed` limits it to some of the tasks."""

    appearance: Appearance
    orders: Sequence[TaskOrder]
    tuning: Tuning
    rate: float
    allowed: Sequence[int] = ()
    _chains: dict[int, StepChain] = field(default_factory=dict, init=False, repr=False)

    def see(self, rows: Tensor) -> Seen:
        return Seen(rows, rows @ self.appearance.whiten)

    def read(self, seen: Seen, *, whole: bool) -> list[Reading]:
        """The likeliest reading and, of a recording that is not `whole`, the other likely ones."""
        tasks, features = self.task_features(seen, whole=whole)
        shares = softmax(features @ self.tuning.task)
        likely = [at for at in np.argsort(-shares) if shares[at] >= _WORTH_DECODING]
        return [
            self.read_as(tasks[at], seen, float(shares[at]), whole=whole)
            for at in likely[: 1 if whole else None]
        ]

    def read_as(self, task: int, seen: Seen, probability: float = 1.0, *, whole: bool) -> Reading:
        cosines, vocabulary = self.cosines(seen, task), self.appearance.vocabulary
        decoding = self._follow(StepChain.decode, task, seen, whole=whole)
        # A few rows say little of fit, and their mean lies further out than a whole video's.
        long_enough = whole or len(seen) > self.appearance.usual_rows[task] / 2
        fits = not long_enough or self.fit(cosines, decoding.occupancy) >= self.tuning.least_fit
        known = fits and self.novelty(seen) <= self.tuning.most_novelty
        return Reading(
            vocabulary.tasks[task],
            vocabulary.texts(task),
            self.orders[task],
            decoding,
            probability,
            known,
            self.rate,
            self.tuning,
            len(seen) / float(self.appearance.usual_rows[task]),
        )

    def task_features(self, seen: Seen, *, whole: bool) -> tuple[list[int], Array]:
        """The candidate tasks, and for each how it looks overall and how well its steps follow."""
        looks = self.appearance.task_scores(seen.mean)[0].numpy()
        ranked = sorted(self.allowed or range(len(looks)), key=lambda task: -looks[task])
        tasks = ranked[:_CANDIDATES]
        if len(tasks) == 1:
            return tasks, np.zeros((1, 2))
        follows = np.array(
            [self._follow(StepChain.log_likelihood, task, seen, whole=whole) for task in tasks]
        )
        # Neighbouring rows repeat each other, so evidence grows more slowly than their number.
        follows *= (float(self.appearance.usual_rows.mean()) / len(seen)) ** 0.5
        return tasks, np.column_stack([looks[tasks], follows - follows.max()])

    def cosines(self, seen: Seen, task: int) -> Array:
        """(rows, 3K + 1): each row's angle to each phase of the task's steps, and to background."""
        return seen.remembered(("cosines", task), lambda: self._cosines(seen, task))

    def _cosines(self, seen: Seen, task: int) -> Array:
        appearance, centre = self.appearance, self.appearance.centres[task]
        # A whole video's mean is its room. A short one's is mostly the step in hand.
        share = len(seen) / float(appearance.usual_rows[task])
        room = min(1.0, 1.35 * share / (share + 0.35)) * (seen.mean - centre)
        phases = appearance.directions[appearance.vocabulary.cells(task), PHASES].flatten(0, 1)
        directions = torch.cat([phases, appearance.background[task, None]])
        offsets = seen.points - (centre + room)
        lengths = torch.linalg.vector_norm(offsets, dim=1, keepdim=True).clamp(min=1e-12)
        cosines: Array = (offsets @ directions.T / lengths).numpy()
        return cosines

    def _follow(self, method: Callable[..., T], task: int, seen: Seen, *, whole: bool) -> T:
        """What a method of the task's chain makes of the rows."""
        sharpness, bias = self.tuning.sharpness, self.tuning.background_bias

        def answer() -> T:
            scores = self.cosines(seen, task) * sharpness
            scores[:, -1] += sharpness * bias
            return method(self._chain(task), scores, whole=whole)

        return seen.remembered((method, task, whole), answer, (self.orders[task], sharpness, bias))

    def _chain(self, task: int) -> StepChain:
        if task not in self._chains:
            appearance = self.appearance
            durations = appearance.durations[appearance.vocabulary.cells(task), 0].exp().numpy()
            self._chains[task] = StepChain(
                self.orders[task], durations, *appearance.pauses[task].tolist()
            )
        return self._chains[task]

    @staticmethod
    def fit(cosines: Array, occupancy: Array) -> float:
        """The mean angle of the rows to the steps that they were decoded as."""
        steps = occupancy[:, :-1]
        angles = cosines[:, :-1].reshape(*steps.shape, -1).mean(2)
        return float((steps * angles).sum() / max(steps.sum(), 0.2 * len(steps)))

    def novelty(self, seen: Seen) -> float:
        """How far the nearer half of the rows lies from any step."""
        some = seen.rows[:: 1 + len(seen) // 256]
        return seen.remembered("novelty", lambda: float(self.appearance.novelty(some).median()))

    def clip_features(self, seen: Seen) -> Array:
        """(cells, 4): the task's look, the step's, and logs for its duration and frequency."""
        appearance, mean = self.appearance, seen.mean
        steps = appearance.cosines(mean, appearance.directions[:, PHASES].mean(1)[None])[0, 0]
        centre, spread = appearance.durations.T
        density = torch.exp(-(((np.log(len(seen)) - centre) / spread) ** 2) / 2) / spread
        # A clip may be any part of its step, and a lone picture says nothing of length.
        length = (density * (len(seen) > 3) + 0.05).log()
        frequency = np.concatenate([order.presence / (1 - order.repeats) for order in self.orders])
        tasks = appearance.task_scores(mean)[0, appearance.cell_task]
        return np.column_stack([tasks, steps, length, np.log(frequency)])

    def recognize(self, seen: Seen) -> list[Guess]:
        """Every step, the likeliest for a clip of one step first."""
        vocabulary = self.appearance.vocabulary
        named = [
            (vocabulary.tasks[task], vocabulary.steps[step])
            for task, step in zip(vocabulary.cell_task, vocabulary.cell_step)
        ]
        shares = softmax(self.clip_features(seen) @ self.tuning.clip)
        known = self.novelty(seen) <= 1.1 * self.tuning.most_novelty
        return ranked_guesses(named, shares, known=known)
