"""The noise process of diffusion, and the samplers that reverse it."""

import math
from collections.abc import Callable
from functools import cache
from itertools import pairwise

import torch
from torch import Tensor

# (noisy plans, noise level) -> the estimate of the clean plans
Denoise = Callable[[Tensor, int], Tensor]


@cache
def signal_levels(levels: int) -> tuple[float, ...]:
    """The share of signal variance left at each level: the cosine schedule of Nichol & Dhariwal."""

    def curve(level: int) -> float:
        return math.cos((level / levels + 0.008) / 1.008 * math.pi / 2) ** 2

    left, shares = 1.0, []
    for level in range(levels):
        left *= 1 - min(1 - curve(level + 1) / curve(level), 0.999)
        shares.append(left)
    return tuple(shares)


def add_noise(clean: Tensor, noise: Tensor, signal: Tensor) -> Tensor:
    """A draw from q(x_n | x_0), where `signal` is the level's share."""
    return signal.sqrt() * clean + (1 - signal).sqrt() * noise


def sample_ddim(denoise: Denoise, draw: Callable[[], Tensor], levels: int, steps: int) -> Tensor:
    """Song et al. with eta 0, over `steps` evenly spaced levels from the noisiest down."""
    signal = signal_levels(levels)
    visited = sorted({round(levels * (step + 1) / steps) - 1 for step in range(steps)} - {-1})[::-1]
    noisy = draw()
    for level, lower in pairwise(visited):
        clean = denoise(noisy, level)
        kept = math.sqrt((1 - signal[lower]) / (1 - signal[level]))
        noisy.mul_(kept).add_(
            clean, alpha=math.sqrt(signal[lower]) - kept * math.sqrt(signal[level])
        )
    return denoise(noisy, visited[-1])


def sample_ancestral(denoise: Denoise, draw: Callable[[], Tensor], levels: int) -> Tensor:
    """Algorithm 2 of Fang et al.: a draw from q(x_{n-1} | x_n, x_0) at every level."""
    signal = signal_levels(levels)
    noisy = draw()
    for level in range(levels - 1, 0, -1):
        now, lower = signal[level], signal[level - 1]
        beta = 1 - now / lower
        clean = denoise(noisy, level)
        noisy.mul_(math.sqrt(1 - beta) * (1 - lower) / (1 - now))
        noisy.add_(clean, alpha=math.sqrt(lower) * beta / (1 - now))
        noisy.add_(draw(), alpha=math.sqrt(beta * (1 - lower) / (1 - now)))
    return denoise(noisy, 0)


def level_embedding(level: Tensor, width: int) -> Tensor:
    """(..., width): sines and cosines of a noise level."""
    half = width // 2
    frequencies = torch.exp(
        torch.arange(half, device=level.device) * -(math.log(10_000) / (half - 1))
    )
    angles = level[..., None].float() * frequencies
    return torch.cat([angles.sin(), angles.cos()], dim=-1)
