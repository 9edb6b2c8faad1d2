"""Plans in order of their probability."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from stepsight.metrics.plans import plan_keys
from stepsight.types import Array


class Ranked(NamedTuple):
    """The best plans of Q queries: `task` (Q, top), `steps` (Q, top, T), `probability` (Q, top).

    A query with fewer distinct plans is filled up with entries of probability 0.
    """

    task: Array
    steps: Array
    probability: Array

    @classmethod
    def joined(cls, parts: Iterable["Ranked"]) -> "Ranked":
        return cls(*map(np.concatenate, zip(*parts)))


def rank_by_share(task: Array, samples: Array, top: int) -> Ranked:
    """Rank the distinct plans among `samples`, (Q, S, T), by their share. `task` is (Q, S)."""
    queries, count = task.shape
    keys = plan_keys(np.concatenate([task[..., None], samples], axis=2))
    order = np.argsort(keys, axis=1, kind="stable")
    keys = np.take_along_axis(keys, order, axis=1)
    begins = np.ones_like(keys, bool)
    begins[:, 1:] = keys[:, 1:] != keys[:, :-1]
    places = np.flatnonzero(begins)
    votes: Array = np.zeros(keys.size, np.int64)
    votes[places] = np.diff(places, append=keys.size)
    votes = votes.reshape(keys.shape)
    best = np.argsort(order - votes * count, axis=1)[:, :top]  # ties go to the first drawn
    rows = np.arange(queries)[:, None]
    drawn = order[rows, best]
    return Ranked(task[rows, drawn], samples[rows, drawn], votes[rows, best] / count)
