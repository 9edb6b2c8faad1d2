"""The next step, from all that has been done so far."""

from collections.abc import Sequence

import numpy as np

from stepsight.calibration import softmax
from stepsight.types import Array, Guess
from stepsight.understanding.reading import Reading


def forecast_features(reading: Reading) -> Array:
    """(steps, 5), all logs: the task's probability; that of following the latest step; that of
    not being done already; of having no usual forerunner undone; and no usual successor done.
    """
    order, decoding = reading.order, reading.decoding
    done = decoding.visits.clip(0, 1)
    others = 1 - np.eye(order.size)
    # Steps that were passed over long ago are skipped, not pending.
    still_due = (2 * (order.precedes.T @ decoding.latest[:-1] + decoding.latest[-1])).clip(max=1)
    pending = (1 - done) * order.presence * still_due
    return np.column_stack(
        [
            np.full(order.size, np.log(max(reading.probability, 1e-6))),
            np.log(decoding.latest @ order.transitions[:, :-1]),
            np.log(1 - done * (1 - order.repeats)),
            pending @ (others * np.log(2 * (1 - order.precedes)).clip(max=0)),
            done @ (others * np.log(2 * order.precedes).clip(max=0)),
        ]
    )


def forecast(readings: Sequence[Reading]) -> list[Guess]:
    """Every step of the likely tasks, the likeliest next step first."""
    features = np.vstack([forecast_features(reading) for reading in readings])
    shares = softmax(features @ readings[0].tuning.forecast)
    named = [(reading.task, step) for reading in readings for step in reading.steps]
    return ranked_guesses(named, shares, known=readings[0].known)


def ranked_guesses(named: Sequence[tuple[str, str]], shares: Array, *, known: bool) -> list[Guess]:
    """Guesses from the share of each (task, step). A text that several tasks have counts once."""
    totals: dict[str, float] = {}
    tasks: dict[str, str] = {}
    for at in np.argsort(-shares, kind="stable"):
        task, step = named[at]
        totals[step] = totals.get(step, 0) + float(shares[at])
        tasks.setdefault(step, task)
    best_first = sorted(totals, key=totals.__getitem__, reverse=True)
    return [Guess(step, min(totals[step], 1.0), tasks[step], known) for step in best_first]
