"""Making probabilities mean what they say."""

import torch
from torch import Tensor
from torch.nn import functional


def fit_sharpness(logits: Tensor, truth: Tensor) -> float:
    """The factor on held-out `logits` that makes the truth likeliest: an inverse temperature.

    One example in a hundred is taken to be of another class, so that a validation set with no
    mistake in it does not ask for certainty.
    """
    factors = torch.logspace(-3, 1, 81, device=logits.device)
    losses = [functional.cross_entropy(f * logits, truth, label_smoothing=0.01) for f in factors]
    return float(factors[torch.stack(losses).argmin()])
