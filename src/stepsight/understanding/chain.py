"""A task as a hidden Markov model over a video's rows.

Each step is three phases in turn, which gives it a likely duration. Each step has a background
state of its own after it, so a pause does not forget where the task stands.
"""

from dataclasses import dataclass

import numpy as np

from stepsight.order import TaskOrder
from stepsight.types import Array

PHASES = 3
# Passes that hold each step to its usual number of visits, which a Markov chain cannot count.
_COUNTING_PASSES = 2
# Where a recording that is cut short tends to stop: people ask what is next as a step ends.
_STOPS_MIDWAY = (0.3, 0.5, 1.0)
_STOPS_AT_THE_END = (0.05, 0.2, 1.0)


@dataclass(frozen=True)
class Decoding:
    """What the rows say of a task with K steps."""

    occupancy: Array  # (rows, K + 1): the probability of each step, and last of background
    visits: Array  # (K,): how many times each step is expected to have been begun
    latest: Array  # (K + 1,): the step that was done last; index K is none yet


class StepChain:
    """`durations` and `pause` are in rows. `gap` is the chance of a pause after a step."""

    def __init__(self, order: TaskOrder, durations: Array, gap: float, pause: float) -> None:
        self.order, size = order, order.size
        self.working = working = size * PHASES
        self.entries = entries = np.arange(size) * PHASES
        phase, step, resting = (
            np.arange(working),
            np.arange(working) // PHASES,
            working + np.arange(size + 1),
        )
        follows = order.transitions[:, :size] / order.transitions[:, :size].sum(1, keepdims=True)
        leaves = np.minimum(PHASES / durations, 0.9)[step]
        # A step of one or two rows has no room for three phases.
        early = np.clip(1.35 - 0.4 * durations, 0.01, 0.9)[step]
        ends = leaves * np.where(phase % PHASES == PHASES - 1, 1, early)

        self.within = np.zeros((working + size + 1,) * 2)
        self.within[phase, phase] = 1 - leaves
        self.within[phase, phase + 1] = leaves - ends
        self.within[phase, working + step] = ends * gap
        self.within[resting, resting] = 1 - 1 / max(pause, 1.5)
        # (states, K): the moves that begin a step.
        self.begins = np.vstack(
            [(ends * (1 - gap))[:, None] * follows[step], follows / max(pause, 1.5)]
        )
        self.first = np.zeros(len(self.within))
        self.first[entries], self.first[-1] = (1 - gap) * follows[size], gap

    def log_likelihood(self, scores: Array, *, whole: bool) -> float:
        """Of `scores`, (rows, 3K + 1): the log emission of each phase, and last of background."""
        emissions, offset = self._emissions(scores)
        forward, scales = self._forward(emissions, self._moves(np.ones(self.order.size)))
        return offset + float(np.log(scales).sum() + np.log(forward[-1] @ self._last(whole)))

    def decode(self, scores: Array, *, whole: bool) -> Decoding:
        """The posterior given `scores`. `whole` says that the recording runs to the task's end."""
        emissions, _ = self._emissions(scores)
        order, weights = self.order, np.ones(self.order.size)
        usual = 1 / (1 - order.repeats)
        posterior, visits = self._smooth(emissions, weights, whole)
        for _ in range(_COUNTING_PASSES):
            if (visits < usual + 0.1).all():
                break
            weights = weights * np.minimum(usual / visits.clip(1e-9), 1) ** 3
            posterior, visits = self._smooth(emissions, weights, whole)
        steps = posterior[:, : self.working].reshape(len(scores), -1, PHASES).sum(2)
        resting = posterior[:, self.working :]
        return Decoding(
            np.column_stack([steps, resting.sum(1)]), visits, resting[-1] + np.append(steps[-1], 0)
        )

    def _emissions(self, scores: Array) -> tuple[Array, float]:
        peak = scores.max(1, keepdims=True)
        states = np.minimum(np.arange(len(self.within)), self.working)
        return np.exp(np.maximum(scores - peak, -50), dtype=np.float64)[:, states], float(
            peak.sum()
        )

    def _moves(self, weights: Array) -> Array:
        moves = self.within.copy()
        moves[:, self.entries] += self.begins * weights
        return moves

    def _last(self, whole: bool) -> Array:
        size = self.order.size
        stops = self.order.transitions[:, size] + 1e-3 if whole else np.ones(size + 1)
        return np.append(
            np.outer(stops[:size], _STOPS_AT_THE_END if whole else _STOPS_MIDWAY), stops
        )

    def _forward(self, emissions: Array, moves: Array) -> tuple[Array, Array]:
        forward, scales, belief = np.empty_like(emissions), np.empty(len(emissions)), self.first
        for at, (row, emitted) in enumerate(zip(forward, emissions)):
            scales[at] = scale = belief.dot(emitted)
            np.multiply(belief, emitted, out=row)
            row /= scale
            belief = row.dot(moves)
        return forward, scales

    def _smooth(self, emissions: Array, weights: Array, whole: bool) -> tuple[Array, Array]:
        moves, last = self._moves(weights), self._last(whole)
        forward, scales = self._forward(emissions, moves)
        ahead = emissions / scales[:, None]
        backward, belief = np.empty_like(forward), last / (forward[-1] @ last)
        for row, scaled in zip(backward[::-1], ahead[::-1]):
            row[:] = belief
            scaled *= belief
            belief = moves.dot(scaled)
        posterior = forward * backward
        begun = (forward[:-1] @ (self.begins * weights)) * ahead[1:, self.entries]
        return posterior, begun.sum(0) + posterior[0, self.entries]
