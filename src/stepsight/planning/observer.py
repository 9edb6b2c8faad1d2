"""Turning what is seen and said of a moment into the vector that the networks take."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from stepsight.device import device
from stepsight.planning.settings import PlanningSettings
from stepsight.protocols.windows import OBSERVATION_ROWS, End
from stepsight.types import Array
from stepsight.whitening import Whitener


class Observations(NamedTuple):
    """Feature rows (moments, 3, dimension) and, for models with text, caption vectors."""

    rows: Array
    text: Array | None = None

    def take(self, chosen: slice | Array) -> "Observations":
        return Observations(self.rows[chosen], None if self.text is None else self.text[chosen])


class Observer(nn.Module):
    """The setting "raw" concatenates rows and text, as the paper does. "whitened" averages the rows
    at unit length, so that one row serves as well as three, and whitens them and the text.
    """

    def __init__(self, settings: PlanningSettings, dimension: int, text_dimension: int) -> None:
        super().__init__()
        self.raw = settings.observation == "raw"
        widths = {
            "visual": dimension * (OBSERVATION_ROWS if self.raw else 1),
            "text": text_dimension,
        }
        self.parts = [part for part in widths if settings.inputs in (part, "both")]
        self.width = sum(widths[part] for part in self.parts)
        self.scale = nn.ModuleDict(
            {part: nn.Identity() if self.raw else Whitener(widths[part]) for part in self.parts}
        )

    def fit(self, start: Observations, goal: Observations) -> None:
        for part, scale in self.scale.items():
            if isinstance(scale, Whitener):
                scale.fit(
                    torch.cat([self._part(start, "start", part), self._part(goal, "goal", part)])
                )

    def forward(self, seen: Observations, end: End) -> Tensor:
        """(moments, width)."""
        return torch.cat([self.scale[part](self._part(seen, end, part)) for part in self.parts], 1)

    def _part(self, seen: Observations, end: End, part: str) -> Tensor:
        if part == "text":
            return torch.as_tensor(seen.text, dtype=torch.float32, device=device())
        rows = torch.as_tensor(seen.rows, dtype=torch.float32, device=device())
        return rows.flatten(1) if self.raw else pooled(rows, end)


def pooled(rows: Tensor, end: End) -> Tensor:
    """The weighted mean of (moments, 3, dimension) rows, each at unit length.

    At a cut the outer rows may show the neighbouring step, so the innermost outweighs them both.
    """
    weights = rows.new_tensor([0.2, 0.2, 0.6] if end == "start" else [0.6, 0.2, 0.2])
    scaled = weights / torch.linalg.vector_norm(rows, dim=2).clamp(min=1e-12)
    return torch.bmm(scaled[:, None], rows)[:, 0]
