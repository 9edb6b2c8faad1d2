"""Task classifiers: logits over tasks from a start and a goal observation."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from stepsight.whitening import whitening_matrix


class Discriminant(nn.Module):
    """A linear discriminant on the mean of the two observations, fitted in closed form.

    With dozens of videos a network learns their rooms by heart; this discounts every direction
    in which videos of one task differ.
    """

    _SHRINKAGE = 1.0

    def __init__(self, width: int, tasks: int) -> None:
        super().__init__()
        self.linear = nn.Linear(width, tasks).requires_grad_(False)

    def fit(self, start: Tensor, goal: Tensor, task: Tensor) -> None:
        rows = (start + goal) / 2
        counts = torch.bincount(task, minlength=self.linear.out_features)
        means = torch.zeros_like(self.linear.weight).index_add_(0, task, rows)
        means /= counts.clamp(min=1)[:, None]
        rows -= means[task]
        matrix = whitening_matrix(rows.T @ rows / len(rows), self._SHRINKAGE)
        centres = means @ matrix
        self.linear.weight.copy_(centres @ matrix.T)
        self.linear.bias.copy_(-centres.square().sum(1) / 2)

    def forward(self, start: Tensor, goal: Tensor) -> Tensor:
        logits: Tensor = self.linear((start + goal) / 2)
        return logits


class Perceptron(nn.Module):
    """PDPP's MLP: each observation through D/3, 4D and D/3, then their mean."""

    def __init__(self, width: int, tasks: int) -> None:
        super().__init__()
        narrow = max(width // 3, 1)
        self.each = nn.Sequential(
            nn.Linear(width, narrow),
            nn.Linear(narrow, 4 * width),
            nn.ReLU(),
            nn.Linear(4 * width, narrow),
            nn.ReLU(),
        )
        self.out = nn.Linear(narrow, tasks)

    def forward(self, start: Tensor, goal: Tensor) -> Tensor:
        logits: Tensor = self.out(self.each(torch.stack([start, goal])).mean(0))
        return logits


class VisionTransformer(nn.Module):
    """A small ViT whose picture has the start and the goal as its channels (supplement A.1).

    Observations of any width are padded and cut into 12 patches. Neighbouring features have no
    relation to each other, unlike pixels, so each patch has a projection of its own.
    """

    _PATCHES, _WIDTH, _HEADS, _LAYERS = 12, 128, 4, 2

    def __init__(self, width: int, tasks: int) -> None:
        super().__init__()
        self.patch = math.ceil(width / self._PATCHES)
        self.embed = nn.Parameter(
            torch.randn(self._PATCHES, 2 * self.patch, self._WIDTH) / math.sqrt(2 * self.patch) / 4
        )
        # The first position is the class token.
        self.positions = nn.Parameter(0.02 * torch.randn(self._PATCHES + 1, self._WIDTH))
        self.layers = nn.Sequential(*(self._layer() for _ in range(self._LAYERS)))
        self.out = nn.Sequential(nn.LayerNorm(self._WIDTH), nn.Linear(self._WIDTH, tasks))

    def _layer(self) -> nn.Module:
        return nn.TransformerEncoderLayer(
            self._WIDTH,
            self._HEADS,
            2 * self._WIDTH,
            0.0,
            "gelu",
            batch_first=True,
            norm_first=True,
        )

    def forward(self, start: Tensor, goal: Tensor) -> Tensor:
        padding = self._PATCHES * self.patch - start.shape[1]
        picture = functional.pad(torch.stack([start, goal], dim=2), (0, 0, 0, padding))
        tokens = torch.einsum(
            "bpi,pio->bpo", picture.view(len(start), self._PATCHES, -1), self.embed
        )
        tokens = functional.pad(tokens, (0, 0, 1, 0)) + self.positions
        logits: Tensor = self.out(self.layers(tokens)[:, 0])
        return logits


CLASSIFIERS: dict[str, type[Discriminant | Perceptron | VisionTransformer]] = {
    "discriminant": Discriminant,
    "mlp": Perceptron,
    "transformer": VisionTransformer,
}
