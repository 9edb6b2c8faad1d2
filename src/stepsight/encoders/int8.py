"""A frozen linear layer that multiplies in 8 bits, with no calibration data.

A few channels of a transformer are far larger than the rest, and one scale for a whole row
leaves the rest no bits. A Hadamard rotation of inputs and weights alike spreads those channels
out and changes no product (as in QuaRot, Ashkboos et al., 2024).
"""

import math
from functools import cache

import torch
from torch import Tensor, nn

from stepsight.device import has_vnni

# Wider blocks spread outliers a little better, and cost more to rotate.
_BLOCK = 64
# One short of the most, since a scale in bfloat16 may be rounded down.
_LEVELS = 126
# Without VNNI, two products are first summed in 16 bits, which larger weights would overflow.
_NARROW_LEVELS = 64
_SAME_SIZE = {torch.bfloat16: torch.int16, torch.float32: torch.int32}


class Int8Linear(nn.Module):
    """Each token has a scale of its own, so its result does not depend on its batch."""

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        super().__init__()
        rotation = _hadamard(math.gcd(weight.shape[1], _BLOCK))
        # Entries of 1 and -1 are exact in any precision, so the weights carry the whole factor.
        rotated = _rotated(weight.float(), rotation / len(rotation))
        levels, scales = _quantised(rotated, _LEVELS if has_vnni() else _NARROW_LEVELS)
        self.rotation, self.scales = rotation.to(dtype), scales.flatten()
        self.packed = torch.ops.onednn.qlinear_prepack(levels, None)
        self.zeros = torch.zeros(len(weight), dtype=torch.int64)
        self.offsets = (self.zeros if bias is None else bias.detach()).to(dtype)

    def forward(self, tokens: Tensor) -> Tensor:
        levels, scales = _quantised(_rotated(tokens, self.rotation), _LEVELS)
        # oneDNN is fast only on unsigned inputs; flipping the top bit adds 128.
        unsigned = levels.view(torch.uint8).bitwise_xor_(128)
        weights = self.packed, self.scales, self.zeros, None
        products: Tensor = torch.ops.onednn.qlinear_pointwise(
            unsigned, 1.0, 128, *weights, 1.0, 0, tokens.dtype, "none", [], ""
        )
        return torch.addcmul(self.offsets, products, scales, out=products)


def _rotated(rows: Tensor, rotation: Tensor) -> Tensor:
    return (rows.reshape(-1, len(rotation)) @ rotation).view(rows.shape)


def _quantised(rows: Tensor, levels: int) -> tuple[Tensor, Tensor]:
    """Signed bytes, and each row's scale. It overwrites `rows`."""
    # Positive floats sort as their bits do, and the largest integer is found much faster.
    peaks = rows.abs().view(_SAME_SIZE[rows.dtype]).amax(-1, keepdim=True).view(rows.dtype)
    scales = peaks.clamp_(min=1e-20).div_(levels)
    return rows.div_(scales).round_().to(torch.int8), scales


@cache
def _hadamard(size: int) -> Tensor:
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), _hadamard(size // 2))
