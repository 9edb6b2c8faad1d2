"""How long and how fast a network is trained."""

import math
from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from stepsight.settings import Settings


class Schedule(Settings):
    """Adam with a linear warm-up, then a cosine decay or halving at the given steps.

    A run lasts `steps` steps, or `epochs` passes over the examples if that is longer.
    """

    steps: PositiveInt = 1000
    epochs: NonNegativeFloat = 0
    batch: PositiveInt = 256
    rate: PositiveFloat = 1e-3
    warmup: NonNegativeInt = 0
    decay: Literal["cosine", "halve"] = "cosine"
    halve_at: tuple[PositiveInt, ...] = ()
    weight_decay: NonNegativeFloat = 0
    coupled_weight_decay: bool = False
    clip: NonNegativeFloat = Field(
        default=1.0, description="the largest gradient norm; 0 for no limit"
    )
    average: float = Field(
        default=0, ge=0, lt=1, description="the decay of the weight average; 0 for none"
    )
    average_every: PositiveInt = 10
    average_from: NonNegativeInt = 400
    checks: PositiveInt = Field(default=10, description="how many times a run is validated")
    patience: NonNegativeInt = Field(
        default=0, description="stop after this many checks with no gain"
    )

    def length(self, examples: int) -> int:
        """The number of steps in a run on so many examples."""
        return max(self.steps, math.ceil(self.epochs * examples / self.batch))

    def rate_at(self, step: int, length: int) -> float:
        """The learning rate of a step, counted from 1."""
        if step < self.warmup:
            return self.rate * step / self.warmup
        if self.decay == "halve":
            return self.rate * 0.5 ** sum(step >= milestone for milestone in self.halve_at)
        done = (step - self.warmup) / (length - self.warmup + 1)
        return self.rate * (1 + math.cos(math.pi * done)) / 2
