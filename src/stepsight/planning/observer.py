"""Turning what is seen and said of a moment into the vector that the networks take."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from stepsight.device import device
from stepsight.planning.settings import PlanningSettings
from stepsight.protocols.windows import OBSERVATION_ROWS
from stepsight.types import Array
from stepsight.whitening import Whitener


class Observations(NamedTuple):
    """Feature rows (moments, 3, dimension) and, for models with text, caption vectors."""

    rows: Array
    text: Array | None = None

    def take(self, chosen: slice | Array) -> "Observations":
        return Observations(self.rows[chosen], None if self.text is None else self.text[chosen])

    def joined(self, other: "Observations") -> "Observations":
        texts = [text for text in (self.text, other.text) if text is not None]
        return Observations(
            np.concatenate([self.rows, other.rows]), np.concatenate(texts) if texts else None
        )


class Observer(nn.Module):
    """ "raw" concatenates the rows and the text, as the paper does. "whitened" averages the rows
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

    def fit(self, seen: Observations) -> None:
        for part, scale in self.scale.items():
            if isinstance(scale, Whitener):
                scale.fit(self._part(seen, part))

    def forward(self, seen: Observations) -> Tensor:
        """(moments, width)."""
        return torch.cat([self.scale[part](self._part(seen, part)) for part in self.parts], dim=1)

    def _part(self, seen: Observations, part: str) -> Tensor:
        if part == "text":
            return torch.as_tensor(seen.text, dtype=torch.float32, device=device())
        rows = torch.as_tensor(seen.rows, dtype=torch.float32, device=device())
        return rows.flatten(1) if self.raw else functional.normalize(rows, dim=2).mean(1)
