"""The exact top plans, summed over tasks and, if need be, over lengths.

A plan outside the seen windows has only its chain's weight, so it can be among the k best only
if it is among the chain's k best. Those and the seen windows are therefore all the candidates.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from stepsight.planning.constraints import Limits
from stepsight.planning.prior import PlanPrior, WindowPrior
from stepsight.types import Array

# Tasks whose evidence is this far below the best, in logs, change no probability that is shown.
_NEGLIGIBLE = 25.0


class Found(NamedTuple):
    probability: float
    task: int
    slots: tuple[int, ...]


class Lattice:
    """One task's plans of one length, weighted by evidence for the first and the last step.

    A state is a step together with the set of required steps met so far: (sets, K).
    """

    def __init__(self, prior: WindowPrior, first: Array, last: Array, limits: Limits) -> None:
        self.prior, self.first, self.last, self.limits = prior, first, last, limits
        self.allowed = np.ones(len(first))
        self.allowed[list(limits.banned)] = 0
        self.moves = prior.moves * self.allowed
        self.sets = 2 ** len(limits.required)

    def mass(self) -> float:
        """The weight of all its plans."""
        if not any(self.limits):
            return float(self.first @ self.prior.totals @ self.last)
        reached = self._beginning()
        for _ in range(self.prior.horizon - 1):
            reached = reached @ self.moves
            for step, without, with_it in self._meetings():
                reached[with_it, step] += reached[without, step]
                reached[without, step] = 0
        seen = self.prior.seen
        return float(reached[-1] @ self.last + self.prior.bonus @ self._evidence(seen))

    def best(self, count: int) -> tuple[Array, Array]:
        """The weights and the steps of up to `count` best plans."""
        seen = self.prior.seen
        weights = self.prior.seen_weights * self._evidence(seen)
        candidates = {
            *map(tuple, seen[np.argsort(-weights)[:count]].tolist()),
            *self._best_chains(count),
        }
        plans = np.array(sorted(candidates), np.int64).reshape(-1, self.prior.horizon)
        weights = self.prior.weights(plans) * self._evidence(plans)
        best = np.argsort(-weights, kind="stable")[: min(count, np.count_nonzero(weights))]
        return weights[best], plans[best]

    def _evidence(self, plans: Array) -> Array:
        weights: Array = (
            self.first[plans[:, 0]] * self.last[plans[:, -1]] * self.allowed[plans].prod(1)
        )
        for step in self.limits.required:
            weights = weights * (plans == step).any(1)
        return weights

    def _meetings(self) -> list[tuple[int, Array, Array]]:
        """For each required step, the sets without it, and the same sets with it."""
        sets = np.arange(self.sets)
        return [
            (step, sets[sets >> bit & 1 == 0], sets[sets >> bit & 1 == 1])
            for bit, step in enumerate(self.limits.required)
        ]

    def _beginning(self) -> Array:
        reached = np.zeros((self.sets, len(self.first)))
        met = np.zeros(len(self.first), int)
        met[list(self.limits.required)] = 2 ** np.arange(len(self.limits.required))
        reached[met, np.arange(len(met))] = self.prior.start * self.first * self.allowed
        return reached

    def _best_chains(self, count: int) -> list[tuple[int, ...]]:
        """Viterbi with the `count` best paths kept at each state."""
        size = len(self.first)
        weights = self._beginning()[..., None]  # (sets, K, kept)
        origins = []  # for each position, the flat index of each path's previous entry
        for _ in range(self.prior.horizon - 1):
            entries = size * weights.shape[2]
            onward = weights[:, None] * self.moves.T[None, :, :, None]
            onward = onward.reshape(self.sets, size, entries)
            origin = np.argsort(-onward, axis=2)[..., :count]
            weights = np.take_along_axis(onward, origin, 2)
            origin += entries * np.arange(self.sets)[:, None, None]
            for step, without, with_it in self._meetings():
                both = np.hstack([weights[with_it, step], weights[without, step]])
                kept = np.argsort(-both, axis=1)[:, : weights.shape[2]]
                sources = np.hstack([origin[with_it, step], origin[without, step]])
                origin[with_it, step] = np.take_along_axis(sources, kept, 1)
                weights[with_it, step] = np.take_along_axis(both, kept, 1)
                weights[without, step] = 0
            origins.append(origin)
        final = (weights[-1] * self.last[:, None]).ravel()
        entry = np.argsort(-final)[: min(count, np.count_nonzero(final))]
        entry += (self.sets - 1) * len(final)
        steps = []
        for origin in reversed(origins):
            steps.append(entry // origin.shape[2] % size)
            entry = origin.ravel()[entry]
        return list(map(tuple, np.column_stack([entry % size, *steps[::-1]]).tolist()))


def top_plans(
    prior: PlanPrior,
    first: Array,
    last: Array,
    horizons: Sequence[int],
    count: int,
    tasks: Mapping[int, Limits],
) -> list[Found]:
    """The `count` likeliest plans given the log evidence for each cell as first and as last.

    Probabilities are conditional on the limits. The list is empty if nothing satisfies them.
    """
    edges = prior.vocabulary.first_cell[:-1]
    first_peaks, last_peaks = np.maximum.reduceat(first, edges), np.maximum.reduceat(last, edges)
    peaks = (first_peaks + last_peaks).tolist()
    lattices, top = [], None
    for task in sorted(tasks, key=lambda task: -peaks[task]):
        top = peaks[task] if top is None else top
        if peaks[task] < top - _NEGLIGIBLE:
            break
        cells = prior.vocabulary.cells(task)
        ends = (
            np.exp(first[cells] - first_peaks[task] + peaks[task] - top, dtype=float),
            np.exp(last[cells] - last_peaks[task], dtype=float),
        )
        for horizon in horizons:
            lattice = Lattice(prior.windows(task, horizon), *ends, tasks[task])
            lattices.append((lattice.mass(), task, lattice))
        if not any(mass for mass, _, _ in lattices):
            top = None  # the limits rule this task out, so the next is the best so far
    total = sum(mass for mass, _, _ in lattices)

    found: list[Found] = []
    for mass, task, lattice in sorted(lattices, key=lambda entry: -entry[0]):
        if not mass or (len(found) == count and mass / total <= found[-1].probability):
            break
        weights, plans = lattice.best(count)
        found += [
            Found(min(w / total, 1.0), task, tuple(plan))
            for w, plan in zip(weights.tolist(), plans.tolist())
        ]
        found = sorted(found, reverse=True)[:count]
    return found
