"""Where the activity in a recording changes."""

import heapq

import numpy as np

from stepsight.appearance.statistics import unit_rows
from stepsight.types import Array

# Parts whose mean rows are nearer than this, squared, differ only by noise.
LEAST_CHANGE = 0.02


def change_points(rows: Array, rate: float, fineness: float = 1.0) -> list[int]:
    """The first row of each part, and last the row count: Ward's merging of neighbours in time."""
    unit = unit_rows(rows).numpy()
    sums = np.vstack([np.zeros(unit.shape[1]), unit.cumsum(0, dtype=float)])
    # A cut must explain this many rows' worth of variance; longer videos have longer steps.
    worth = unit.var(0).sum() * rate * np.clip(np.sqrt(len(rows) / rate) / 4, 1.5, 12) / fineness
    before, after = list(range(-1, len(rows))), list(range(1, len(rows) + 2))

    def gain(cut: int) -> float:
        left, right = cut - before[cut], after[cut] - cut
        earlier, later = sums[cut] - sums[before[cut]], sums[after[cut]] - sums[cut]
        change = np.square(earlier / left - later / right).sum()
        return float(change * left * right / (left + right) * (change > LEAST_CHANGE / fineness))

    gains = {cut: gain(cut) for cut in range(1, len(rows))}
    queue = sorted((value, cut) for cut, value in gains.items())
    while queue and queue[0][0] <= worth:
        value, cut = heapq.heappop(queue)
        if gains.get(cut) == value:
            del gains[cut]
            after[before[cut]], before[after[cut]] = after[cut], before[cut]
            for neighbour in {before[cut], after[cut]} & gains.keys():
                gains[neighbour] = gain(neighbour)
                heapq.heappush(queue, (gains[neighbour], neighbour))
    return [0, *sorted(gains), len(rows)]
