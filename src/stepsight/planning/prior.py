"""The probability of a plan before anything is seen: whole windows mixed with step transitions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stepsight.order import TaskOrder
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.types import Array

_BACKWARDS = 0.2


@dataclass(frozen=True)
class WindowPrior:
    """The weights of one task's plans of one length, over the task's own K steps.

    A plan weighs `start[first] * moves[a, b] * ...` and, if it is among the order's whole
    windows, `seen`, its bonus more.
    """

    start: Array  # (K,)
    moves: Array  # (K, K)
    seen: Array  # (n, T)
    bonus: Array  # (n,)

    @classmethod
    def of(cls, order: TaskOrder, horizon: int, mix: float, padded: bool) -> "WindowPrior":
        """`mix` is the share of the weight that goes to whole windows."""
        windows = order.windows(horizon, padded=padded)
        counts = np.array(list(windows.values()), float)
        # The root hedges: how often a task was filmed says only so much of how often it is asked.
        weight = np.sqrt(counts.sum() + 0.05)
        start = order.counts.sum(0) / max(len(order.counts), 1) + 0.05
        # The chain cannot know what it has done, so it goes against the usual order only about as
        # often as steps are repeated. Other orders are among the whole windows.
        rank = order.precedes.sum(0).argsort(kind="stable").argsort()
        onward = np.where(rank[:, None] < rank, 1, np.minimum(order.repeats + _BACKWARDS, 1))
        moves = order.transitions[:-1, :-1] * onward
        chains = start @ np.linalg.matrix_power(moves, horizon - 1).sum(1)
        start *= weight * (1 - mix) / chains
        seen = np.array(list(windows), np.int64).reshape(-1, horizon)
        return cls(start, moves, seen, weight * mix * counts / max(counts.sum(), 1e-9))

    @property
    def horizon(self) -> int:
        return int(self.seen.shape[1])

    def chained(self, plans: Array) -> Array:
        weights: Array = self.start[plans[:, 0]] * self.moves[plans[:, :-1], plans[:, 1:]].prod(1)
        return weights

    def weights(self, plans: Array) -> Array:
        """(plans,) for (plans, T)."""
        bonuses = [self._bonuses.get(tuple(plan), 0.0) for plan in plans.tolist()]
        weights: Array = self.chained(plans) + bonuses
        return weights

    @cached_property
    def seen_weights(self) -> Array:
        weights: Array = self.chained(self.seen) + self.bonus
        return weights

    @cached_property
    def totals(self) -> Array:
        """(K, K): the weight of all plans from each first to each last step."""
        totals: Array = self.start[:, None] * np.linalg.matrix_power(self.moves, self.horizon - 1)
        np.add.at(totals, (self.seen[:, 0], self.seen[:, -1]), self.bonus)
        return totals

    def best(self) -> tuple[Array, Array]:
        """The weight (K, K) and the steps (K, K, T) of the best plan between each two steps."""
        size = len(self.start)
        steps, weights = np.arange(size), np.diag(self.start)
        plans = np.broadcast_to(steps[:, None, None], (size, size, 1))
        for _ in range(self.horizon - 1):
            via = np.array([(row[:, None] * self.moves).argmax(0) for row in weights])
            weights = weights[steps[:, None], via] * self.moves[via, steps]
            last = np.broadcast_to(steps[:, None], (size, size, 1))
            plans = np.concatenate([plans[steps[:, None], via], last], axis=2)
        for plan, weight in zip(self.seen.tolist(), self.seen_weights.tolist()):
            if weight > weights[plan[0], plan[-1]]:
                weights[plan[0], plan[-1]], plans[plan[0], plan[-1]] = weight, plan
        return weights, plans

    def draw(self, first: Array, last: Array, chance: np.random.Generator) -> Array:
        """(n, T): plans drawn between the given first and last steps."""
        plans = np.column_stack([first] * (self.horizon - 1) + [last])
        for at in range(1, self.horizon - 1):
            reach = np.linalg.matrix_power(self.moves, self.horizon - 1 - at)
            shares = (self.moves[plans[:, at - 1]] * reach.T[last]).cumsum(1)
            plans[:, at] = (shares < chance.random((len(plans), 1)) * shares[:, -1:]).sum(1)
        # Lay the seen windows' bonuses end to end, grouped by their two ends, and throw a dart.
        size = len(self.start)
        keys = self.seen[:, 0] * size + self.seen[:, -1]
        order = np.argsort(keys)
        edges = np.append(0, self.bonus[order].cumsum())
        low, high = (
            edges[np.searchsorted(keys[order], first * size + last, side)]
            for side in ("left", "right")
        )
        dart = low + chance.random(len(plans)) * self.totals[first, last]
        hit = dart < high
        plans[hit] = self.seen[order[np.searchsorted(edges, dart[hit], "right") - 1]]
        return plans

    @cached_property
    def _bonuses(self) -> dict[tuple[int, ...], float]:
        return dict(zip(map(tuple, self.seen.tolist()), self.bonus.tolist()))


class Pairs(NamedTuple):
    """Every pair of a first and a last cell within one task: never the square of all steps."""

    first: Array
    last: Array
    total: Array
    best: Array
    plan: Array  # (pairs, T) cells


class PlanPrior:
    """The window priors of all tasks, each worked out when it is first needed."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        orders: Sequence[TaskOrder],
        mix: float,
        *,
        padded: bool = False,
    ) -> None:
        self.vocabulary, self.orders, self.mix, self.padded = vocabulary, orders, mix, padded
        self._windows: dict[tuple[int, int], WindowPrior] = {}
        self._pairs: dict[int, Pairs] = {}

    def windows(self, task: int, horizon: int) -> WindowPrior:
        if (task, horizon) not in self._windows:
            self._windows[task, horizon] = WindowPrior.of(
                self.orders[task], horizon, self.mix, self.padded
            )
        return self._windows[task, horizon]

    def pairs(self, horizon: int) -> Pairs:
        if horizon not in self._pairs:
            parts = []
            for task, offset in enumerate(self.vocabulary.first_cell[:-1]):
                prior = self.windows(task, horizon)
                weights, plans = prior.best()
                first, last = np.indices(weights.shape).reshape(2, -1) + offset
                cells = plans.reshape(-1, horizon) + offset
                parts.append((first, last, prior.totals.ravel(), weights.ravel(), cells))
            self._pairs[horizon] = Pairs(*map(np.concatenate, zip(*parts)))
        return self._pairs[horizon]
