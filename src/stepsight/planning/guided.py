"""Diffusion that gains from the graph planner's calibrated tasks and its judgement of plans."""

import numpy as np
from torch import Tensor

from stepsight.planning.diffusion import DiffusionPlanner
from stepsight.planning.graph import GraphPlanner
from stepsight.planning.observer import Observations
from stepsight.planning.ranking import Ranked, rank_by_share
from stepsight.types import Array

# Samples come in this many lots, each under one task.
_LOTS = 4
_RERANKED = 16


def guided_samples(
    diffusion: DiffusionPlanner,
    tasks: Tensor,
    start: Observations,
    goal: Observations,
    horizon: int,
    count: int,
    seed: int,
) -> tuple[Array, Array]:
    """Tasks (Q, count) drawn from their posterior `tasks`, and plans (Q, count, T) under them.

    The draw is stratified: lot i takes the task at quantile (i + 1/2) / lots, likeliest first.
    """
    shares, order = tasks.sort(descending=True)
    lots, parts = min(_LOTS, count), []
    for lot in range(lots):
        place = (shares.cumsum(1) < (lot + 0.5) / lots).sum(1, keepdim=True)
        task = order.gather(1, place)[:, 0].numpy()
        drawn = diffusion.samples(
            start, goal, horizon, (count + lot) // lots, seed + lot, tasks=task
        )
        parts.append(tuple(map(np.concatenate, zip(*drawn))))
    task, plans = (np.concatenate(part, axis=1) for part in zip(*parts))
    return task, plans


def rerank(graph: GraphPlanner, evidence: Tensor, task: Array, plans: Array, top: int) -> Ranked:
    """The commonest samples, by the geometric mean of their share and their graph probability."""
    ranked = rank_by_share(task, plans, max(top, _RERANKED))
    vocabulary, horizon = graph.prior.vocabulary, plans.shape[2]
    pairs, ends = graph.prior.pairs(horizon), evidence.double().numpy()
    log_total = np.array(
        [
            np.logaddexp.reduce(first[pairs.first] + last[pairs.last] + np.log(pairs.total))
            for first, last in ends
        ]
    )
    scores = np.zeros(ranked.probability.shape)
    for own in np.unique(ranked.task).tolist():
        query, place = np.nonzero(ranked.task == own)
        matches = ranked.steps[query, place][..., None] == np.array(vocabulary.members[own])
        slots = matches.argmax(2)
        cells = slots + vocabulary.first_cell[own]
        seen = ends[query, 0, cells[:, 0]] + ends[query, 1, cells[:, -1]] - log_total[query]
        within_task = matches.any(2).all(1)  # without the hard mask a sample may stray
        scores[query, place] = (
            graph.prior.windows(own, horizon).weights(slots) * np.exp(seen) * within_task
        )
    blended = np.sqrt(ranked.probability * (scores + 1e-9))
    rows, best = np.arange(len(task))[:, None], np.argsort(-blended, axis=1, kind="stable")[:, :top]
    return Ranked(
        ranked.task[rows, best], ranked.steps[rows, best], blended[rows, best].clip(max=1)
    )
