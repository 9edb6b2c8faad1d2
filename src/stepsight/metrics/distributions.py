"""How well many sampled plans match the plans that people followed (Zhao et al., 2022)."""

import numpy as np
from scipy.special import log_softmax

from stepsight.metrics.plans import plan_keys
from stepsight.types import Array

PAPER_SAMPLES = 1500
# The published measure turns step frequencies into distributions by a softmax at this scale.
_SCALE = 10.0


class References:
    """A window's references: all windows with its first and last step, duplicates kept."""

    def __init__(self, truth: Array, vocabulary_size: int) -> None:
        self.size = vocabulary_size
        _, self.group = np.unique(truth[:, [0, -1]], axis=0, return_inverse=True)
        self.group_sizes = np.bincount(self.group)
        self.modes, self.mode_counts = np.unique(
            plan_keys(np.column_stack([self.group, truth])), return_counts=True
        )
        self.counts = _step_counts(truth, self.group, len(self.group_sizes), self.size)

    def scores(self, windows: slice, samples: Array) -> dict[str, Array]:
        """NLL, KL divergence, mode precision and mode recall of (windows, samples, T) plans."""
        count, drawn, horizon = samples.shape
        group = self.group[windows]
        groups = np.broadcast_to(group[:, None, None], (count, drawn, 1))
        keys = plan_keys(np.concatenate([groups, samples], axis=2))
        mode = np.searchsorted(self.modes, keys).clip(max=len(self.modes) - 1)
        hit = self.modes[mode] == keys
        pairs = np.unique(hit.nonzero()[0] * len(self.modes) + mode[hit])
        window, found = np.divmod(pairs, len(self.modes))
        recalled = np.bincount(window, self.mode_counts[found], minlength=count)

        owners = np.repeat(np.arange(count), drawn)
        sampled = _step_counts(samples.reshape(-1, horizon), owners, count, self.size) / drawn
        followed = self.counts[group] / self.group_sizes[group, None, None]
        log_p = log_softmax(_SCALE * followed, axis=2)
        log_q = log_softmax(_SCALE * sampled, axis=2)
        return {
            "nll": -(np.exp(log_p) * log_q).sum(2).mean(1),
            "kl_divergence": (np.exp(log_p) * (log_p - log_q)).sum(2).mean(1),
            "mode_precision": 100.0 * hit.mean(1),
            "mode_recall": 100.0 * recalled / self.group_sizes[group],
        }


def _step_counts(plans: Array, owner: Array, owners: int, size: int) -> Array:
    """(owners, T, size): how often each step stands at each position among an owner's plans."""
    horizon = plans.shape[1]
    cells = (owner[:, None] * horizon + np.arange(horizon)) * size + plans
    counts = np.bincount(cells.ravel(), minlength=owners * horizon * size)
    return counts.reshape(owners, horizon, size)
