"""Making probabilities mean what they say."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from stepsight.types import Array


def fit_sharpness(logits: Tensor, truth: Tensor) -> float:
    """The factor on held-out `logits` that makes the truth likeliest: an inverse temperature.

    One example in a hundred is taken to be of another class, so that a validation set with no
    mistake in it does not ask for certainty.
    """
    factors = torch.logspace(-3, 1, 81)
    losses = [functional.cross_entropy(f * logits, truth, label_smoothing=0.01) for f in factors]
    return float(factors[torch.stack(losses).argmin()])


def fit_weights(loss: Callable[[Tensor], Tensor], usual: Sequence[float]) -> tuple[float, ...]:
    """The few weights that minimise `loss`, a summed negative log-likelihood of held-out data.

    A prior holds them near their `usual` values, which so stand when there is little data.
    """
    # torch has this optimiser too, but its first use imports a compiler, for over a second.
    from scipy.optimize import minimize

    centre = torch.tensor(usual)
    spread = centre.abs().clamp(min=0.2)

    @torch.enable_grad()
    def objective(point: Array) -> tuple[float, Array]:
        offsets = torch.tensor(point, dtype=centre.dtype, requires_grad=True)
        value = loss(centre + spread * offsets) + offsets.square().sum()
        return value.item(), torch.autograd.grad(value, offsets)[0].double().numpy()

    options = {"maxiter": 30, "ftol": 1e-6}
    best = minimize(objective, np.zeros(len(usual)), method="L-BFGS-B", jac=True, options=options)
    return tuple((centre + spread * torch.tensor(best.x, dtype=centre.dtype)).tolist())


def fit_choice(cases: Sequence[tuple[Array, int]], usual: Sequence[float]) -> tuple[float, ...]:
    """Weights for a softmax over candidates. A case is (candidates, features) and the right one."""
    if not cases:
        return tuple(usual)
    features = pad_sequence([torch.tensor(found).float() for found, _ in cases], batch_first=True)
    counts = torch.tensor([len(found) for found, _ in cases])
    absent = torch.arange(features.shape[1]) >= counts[:, None]
    truth = torch.tensor([right for _, right in cases])

    def loss(weights: Tensor) -> Tensor:
        logits = (features @ weights).masked_fill(absent, -torch.inf)
        right = logits.softmax(1)[torch.arange(len(truth)), truth]
        return -(0.99 * right + 0.01 / counts).log().sum()  # a wrong label costs only so much

    return fit_weights(loss, usual)


def fit_odds(
    features: Sequence[Array], outcomes: Sequence[bool], usual: Sequence[float]
) -> tuple[float, ...]:
    """Weights for a logistic regression: `fit_choice` between no and yes."""
    return fit_choice(
        [(np.stack([0 * row, row]), int(yes)) for row, yes in zip(features, outcomes)], usual
    )


def softmax(logits: Array) -> Array:
    shares: Array = np.exp(logits - logits.max())
    return shares / float(shares.sum())


def sigmoid(logits: Array) -> Array:
    shares: Array = (1 + np.tanh(logits / 2)) / 2
    return shares


def logit(shares: Array, margin: float = 1e-3) -> Array:
    shares = np.clip(shares, margin, 1 - margin)
    odds: Array = np.log(shares / (1 - shares))
    return odds
