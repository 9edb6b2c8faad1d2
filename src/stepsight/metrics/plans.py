"""Scores of one predicted plan for each window. Plans are (windows, T) arrays of step ids."""

import numpy as np

from stepsight.types import Array

_BINS = 10


def plan_scores(predicted: Array, truth: Array) -> dict[str, Array]:
    """Success, accuracy by position, and the IoU of the two sets of steps, for each window."""
    right = predicted == truth
    in_both = (_first_uses(predicted) & (predicted[:, :, None] == truth[:, None]).any(2)).sum(1)
    in_either = _first_uses(predicted).sum(1) + _first_uses(truth).sum(1) - in_both
    return {
        "success_rate": 100.0 * right.all(1),
        "mean_accuracy": 100.0 * right.mean(1),
        "mean_iou": 100.0 * in_both / in_either,
    }


def plan_keys(plans: Array) -> Array:
    """A 64-bit hash of each plan, (..., T) -> (...), so that plans compare as single numbers."""
    factors = np.random.default_rng(0).integers(2**63, size=plans.shape[-1], dtype=np.uint64)
    keys: Array = plans.astype(np.uint64) @ (2 * factors + 1)
    return keys


def _first_uses(plans: Array) -> Array:
    """Whether each position holds a step that no earlier position does."""
    repeats: Array = np.tril(plans[:, :, None] == plans[:, None], -1).any(2)
    return ~repeats


def bin_numbers(probability: Array) -> Array:
    """Which of ten bins of equal width each probability is in."""
    numbers: Array = np.minimum(probability * _BINS, _BINS - 1).astype(int)
    return numbers


def calibration_error(probability: Array, right: Array) -> float:
    """The expected calibration error, from 0 to 1."""
    gaps = np.bincount(bin_numbers(probability), probability - right)
    return float(np.abs(gaps).sum() / len(probability))
