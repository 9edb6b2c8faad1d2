"""What a denoiser is told about its queries, and what it must offer."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor


class Conditions(NamedTuple):
    """The projected part of the plan matrix, for Q queries.

    A plan has K columns: all steps, or the slots of the task's own steps when `steps` is given.
    """

    start: Tensor  # (Q, width)
    goal: Tensor  # (Q, width)
    task: Tensor  # (Q,)
    mask: Tensor  # (Q, K): 1, 0, or a soft weight for each column
    steps: Tensor | None  # (Q, K): the step in each column
    horizon: int


# (noisy plans (Q, samples, T, K), levels (Q,) or (1,), or None for no time embedding) -> clean
BoundDenoiser = Callable[[Tensor, Tensor | None], Tensor]
