"""The graph planner: the model of step order, and evidence for the first and the last step."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from stepsight.appearance import Appearance
from stepsight.appearance.statistics import GOAL, START, View
from stepsight.planning.constraints import Constraints
from stepsight.planning.observer import pooled
from stepsight.planning.prior import PlanPrior
from stepsight.planning.ranking import Ranked
from stepsight.planning.search import top_plans
from stepsight.protocols.windows import End
from stepsight.settings import Settings
from stepsight.types import Array

# Queries times pairs that are scored together, to stay within the processor's cache.
_SCORES_AT_ONCE = 400_000


class GraphTuning(Settings):
    """What cross-validation sets. The defaults stand where there are too few videos for it."""

    # Of the task's look, a step's boundary, its nearest third, and the other observation.
    weights: tuple[float, ...] = (0.2, 12.0, 4.0, -3.0)
    # The prior's share for whole windows, and the whitening's shrinkage.
    mix: float = 0.7
    shrinkage: float = 1.0
    # Observations further than this from every task are of no known one.
    most_novelty: float = 2.0


class Evidence:
    """Log evidence for each cell as a plan's first step, and as its last.

    What both observations share is the room, so each step is also marked down by how much the
    other observation looks like it. The evidence is linear in the `weights`.
    """

    def __init__(self, appearance: Appearance, weights: Sequence[float]) -> None:
        self.appearance = appearance
        self.task_weight, edge, third, other = weights
        anchors = appearance.directions.transpose(0, 1)
        self.of_start = torch.stack(
            [edge * anchors[START] + third * anchors[START + 1], other * anchors[GOAL]]
        )
        self.of_goal = torch.stack(
            [other * anchors[START], edge * anchors[GOAL] + third * anchors[GOAL - 1]]
        )

    def __call__(self, start: Tensor | None, goal: Tensor | None) -> Tensor:
        """(queries, 2, cells), from pooled rows (queries, dimension) of one end or both."""
        appearance, parts = self.appearance, []
        for rows, directions in ((start, self.of_start), (goal, self.of_goal)):
            if rows is not None:
                points = rows @ appearance.whiten
                parts.append(appearance.cosines(points, directions))
                task_scores = appearance.task_scores(points)[:, appearance.cell_task]
                parts[-1][:, 0] += self.task_weight * task_scores
        return sum(parts[1:], parts[0])


class GraphPlanner:
    def __init__(
        self, appearance: Appearance, prior: PlanPrior, tuning: GraphTuning, view: View
    ) -> None:
        self.appearance, self.prior, self.tuning, self.view = appearance, prior, tuning, view

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.appearance, self.tuning.weights)

    def observe(self, rows: Array, end: End) -> Tensor:
        """(queries, dimension) from stored rows (queries, 3, dimension)."""
        return pooled(self.view(rows), end)

    def fits_a_task(self, *ends: Tensor) -> Array:
        """(queries,): whether even the stranger of the observations lies near some task."""
        novelty = torch.stack([self.appearance.novelty(rows) for rows in ends]).amax(0)
        return (novelty <= self.tuning.most_novelty).numpy()

    def best(self, evidence: Tensor, horizon: int) -> Ranked:
        """The best plan of each query, exactly."""
        pairs, vocabulary = self.prior.pairs(horizon), self.prior.vocabulary
        share = torch.from_numpy(pairs.best / pairs.total).float()
        parts = [
            some.mul_(share).max(1, keepdim=True)
            for some in self.pair_posteriors(evidence, horizon)
        ]
        probability, chosen = (torch.cat(part).numpy() for part in zip(*parts))
        return Ranked(
            vocabulary.cell_task[pairs.first[chosen]],
            vocabulary.cell_step[pairs.plan[chosen]],
            probability.clip(max=1),
        )

    def top(self, evidence: Tensor, horizon: int, count: int) -> Ranked:
        """The `count` best plans of each query, exactly."""
        vocabulary, shape = self.prior.vocabulary, (len(evidence), count)
        ranked = Ranked(np.zeros(shape, int), np.zeros((*shape, horizon), int), np.zeros(shape))
        tasks = Constraints().by_task(vocabulary, horizon)
        for query, (first, last) in enumerate(evidence.numpy()):
            found = top_plans(self.prior, first, last, [horizon], count, tasks)
            for place, (probability, task, slots) in enumerate(found):
                ranked.task[query, place], ranked.probability[query, place] = task, probability
                ranked.steps[query, place] = vocabulary.slots[task, list(slots)]
        return ranked

    def pair_posteriors(self, evidence: Tensor, horizon: int) -> Iterator[Tensor]:
        """(some queries, pairs) at a time: the probability of each first and last cell."""
        pairs = self.prior.pairs(horizon)
        first, last = torch.from_numpy(pairs.first), torch.from_numpy(pairs.last)
        log_prior = torch.from_numpy(np.log(pairs.total)).float()
        for some in evidence.split(max(1, _SCORES_AT_ONCE // len(first))):
            scores = some[:, 0].index_select(1, first).add_(some[:, 1].index_select(1, last))
            # Far below the best, exp gives denormal numbers, which processors are slow at.
            scores.add_(log_prior).sub_(scores.amax(1, keepdim=True)).clamp_(min=-50)
            yield scores.softmax(1)

    def task_posterior(self, evidence: Tensor, horizon: int) -> Tensor:
        """(queries, tasks)."""
        vocabulary = self.prior.vocabulary
        task = torch.from_numpy(vocabulary.cell_task[self.prior.pairs(horizon).first])
        return torch.cat(
            [
                some.new_zeros(len(some), len(vocabulary.tasks)).index_add_(1, task, some)
                for some in self.pair_posteriors(evidence, horizon)
            ]
        )

    def samples(self, evidence: Tensor, horizon: int, count: int, seed: int) -> Iterator[Array]:
        """(some queries, count, T) step ids at a time, drawn exactly from the posterior."""
        pairs, vocabulary = self.prior.pairs(horizon), self.prior.vocabulary
        generator, chance = torch.Generator().manual_seed(seed), np.random.default_rng(seed)
        for posterior in self.pair_posteriors(evidence, horizon):
            drawn = torch.multinomial(posterior, count, True, generator=generator).numpy()
            tasks = vocabulary.cell_task[pairs.first[drawn]]
            plans = np.empty((*drawn.shape, horizon), np.int64)
            for task in np.unique(tasks).tolist():
                own, offset = drawn[tasks == task], vocabulary.first_cell[task]
                slots = self.prior.windows(task, horizon).draw(
                    pairs.first[own] - offset, pairs.last[own] - offset, chance
                )
                plans[tasks == task] = vocabulary.cell_step[slots + offset]
            yield plans
