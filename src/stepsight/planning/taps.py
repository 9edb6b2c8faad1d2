"""Convolutions over a few positions, as one matrix product for each tap.

Plans are 3 to 6 steps long, so many taps meet only padding. Activations are (length, batch,
channels) and each tap is a weight of its own: one that meets only padding costs no product and,
having no gradient, no optimiser step.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

# For each tap, the input position less the output position; and the change in length.
SAME = ((-1, 0, 1), 0)
POINTWISE = ((0,), 0)
SHORTEN = ((0, 1), -1)
LENGTHEN = ((0, -1), 1)

Kernel = tuple[tuple[int, ...], int]
# A tap's rows of the flattened input, and of the output.
_Reach = tuple[slice, slice]


class Conv(nn.Module):
    """Initialised as `nn.Conv1d` with `fan_in` inputs would be. It computes in its input's type."""

    def __init__(
        self, inputs: int, outputs: int, kernel: Kernel, fan_in: int = 0, *, bias: bool = True
    ) -> None:
        super().__init__()
        self.shifts, self.growth = kernel
        bound = 1 / math.sqrt(len(self.shifts) * (fan_in or inputs))
        self.taps = nn.ParameterList(
            torch.empty(outputs, inputs).uniform_(-bound, bound) for _ in self.shifts
        )
        self.bias = nn.Parameter(torch.empty(outputs).uniform_(-bound, bound)) if bias else None
        # The taps in the working precision. Whoever changes the weights must clear it.
        self.cast: dict[int, Tensor] = {}

    def forward(self, x: Tensor) -> Tensor:
        length, batch = len(x) + self.growth, x.shape[1]
        reaches: dict[int, _Reach] = {}
        for tap, shift in enumerate(self.shifts):
            first, end = max(-shift, 0), min(length, len(x) - shift)
            if first < end:
                reaches[tap] = (
                    slice((first + shift) * batch, (end + shift) * batch),
                    slice(first * batch, end * batch),
                )
                if tap not in self.cast:
                    self.cast[tap] = self.taps[tap].detach().to(x.dtype)
        plan = [(*reach, self.cast[tap]) for tap, reach in reaches.items()]
        taps = (self.taps[tap] for tap in reaches)
        y: Tensor = _Products.apply(x.flatten(0, 1), length * batch, plan, self.bias, *taps)  # type: ignore[no-untyped-call]
        return y.view(length, batch, -1)

    def at_ends(self, first: Tensor, last: Tensor, length: int) -> Tensor:
        """The output for an input that is zero between its first and last position."""
        ends = nn.functional.linear(torch.stack([first, last]), self.taps[self.shifts.index(0)])
        y = ends.new_zeros(length, *ends.shape[1:])
        y[0], y[-1] = ends
        if len(self.taps) == 3:
            y[1] += nn.functional.linear(first, self.taps[0])
            y[-2] += nn.functional.linear(last, self.taps[2])
        return y

    def zeroed(self) -> "Conv":
        for parameter in self.parameters():
            nn.init.zeros_(parameter)
        return self


class _Products(torch.autograd.Function):
    """Autograd would copy a whole activation for each slice; this accumulates in place."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        rows: int,
        plan: list[tuple[slice, slice, Tensor]],
        bias: Tensor | None,
        *taps: Tensor,
    ) -> Tensor:
        ctx.save_for_backward(x)
        ctx.plan = plan
        y = x.new_empty(rows, len(taps[0]))
        y.copy_(x.new_zeros(()) if bias is None else bias.to(x.dtype))
        for source, target, weight in plan:
            y[target].addmm_(x[source], weight.T)
        return y

    @staticmethod
    def backward(ctx: Any, *outputs: Tensor) -> tuple[Tensor | None, ...]:
        (x,), gradient = ctx.saved_tensors, outputs[0].contiguous()
        of_x = torch.zeros_like(x) if ctx.needs_input_grad[0] else None
        for source, target, weight in ctx.plan if of_x is not None else ():
            of_x[source].addmm_(gradient[target], weight)  # type: ignore[index]
        of_taps = (gradient[target].T @ x[source] for source, target, _ in ctx.plan)
        return of_x, None, None, gradient.sum(0) if ctx.needs_input_grad[3] else None, *of_taps
