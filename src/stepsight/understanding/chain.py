"""A task as a hidden Markov model over a video's rows.

Each step is three phases in turn, which gives it a likely duration. Each step has a background
state of its own after it, so a pause does not forget where the task stands.
"""

import math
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
# No emission is further than this below its row's best, in logs. So a belief cannot underflow
# within this many rows, and need be rescaled no more often.
_EMISSION_RANGE, _ROWS_UNSCALED = 50, 8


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
        phase, resting = np.arange(working), working + np.arange(size + 1)
        step = phase // PHASES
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
        forward, log_scale = _propagate(self.first, emissions, self._moves(self.begins))
        return offset + log_scale + math.log(forward[-1] @ self._last(whole))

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
        steps = np.add.reduceat(posterior[:, : self.working], self.entries, axis=1)
        resting = posterior[:, self.working :]
        latest = resting[-1] + np.append(steps[-1], 0)
        return Decoding(np.column_stack([steps, resting.sum(1)]), visits, latest)

    def _emissions(self, scores: Array) -> tuple[Array, float]:
        peak = scores.max(1, keepdims=True)
        states = np.minimum(np.arange(len(self.within)), self.working)
        emissions = np.exp(np.maximum(scores - peak, -_EMISSION_RANGE), dtype=np.float64)
        return emissions.take(states, axis=1), float(peak.sum())

    def _moves(self, begins: Array) -> Array:
        moves = self.within.copy()
        moves[:, self.entries] += begins
        return moves

    def _last(self, whole: bool) -> Array:
        size = self.order.size
        stops = self.order.transitions[:, size] + 1e-3 if whole else np.ones(size + 1)
        by_phase = _STOPS_AT_THE_END if whole else _STOPS_MIDWAY
        return np.append(np.outer(stops[:size], by_phase), stops)

    def _smooth(self, emissions: Array, weights: Array, whole: bool) -> tuple[Array, Array]:
        """Each row's posterior over states, and how often each step is expected to be begun."""
        begins = self.begins * weights
        moves = self._moves(begins)
        forward, _ = _propagate(self.first, emissions.copy(), moves)
        backward, _ = _propagate(self._last(whole), emissions[::-1].copy(), moves.T)
        earlier, later = forward[:-1], backward[::-1]
        later /= later.sum(1, keepdims=True)
        joint = np.vstack([self.first, earlier @ moves])
        joint *= later
        totals = joint.sum(1, keepdims=True)
        joint /= totals
        begun = (earlier @ begins) * later[1:, self.entries] / totals[1:]
        return joint, begun.sum(0) + joint[0, self.entries]


def _propagate(belief: Array, emissions: Array, moves: Array) -> tuple[Array, float]:
    """Turn `emissions`, in place, into each row's filtered belief times some factor.

    Also gives the log of what the last row was divided by. A recording's time goes on this loop's
    calls, not on their arithmetic, so it makes two for a row.
    """
    log_scale = 0.0
    for at, row in enumerate(emissions):
        if not at % _ROWS_UNSCALED:
            scale = sum(belief.tolist())
            belief = belief / scale
            log_scale += math.log(scale)
        row *= belief
        belief = row.dot(moves)
    return emissions, log_scale
