"""The heads that are trained with the adapter and then thrown away, and their losses."""

import itertools
import math

import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

# By how much a label's class count is divided for each hidden layer.
_PAPER_LAYERS = {"vtm": (2,), "ds": (6, 4, 2), "vsm": (6, 4, 2)}
LIGHT_WIDTH = 128


def _positives(targets: sparse.csr_array, like: Tensor) -> tuple[Tensor, Tensor]:
    rows, classes = (torch.from_numpy(part).long().to(like.device) for part in targets.nonzero())
    return rows, classes


class PaperHead(nn.Module):
    """An MLP that widens to the classes, under binary cross-entropy averaged over them all."""

    def __init__(self, label: str, dimension: int, classes: int) -> None:
        super().__init__()
        divisors = _PAPER_LAYERS.get(label.partition("-")[0], (4, 2))
        widths = [dimension, *(max(1, classes // divisor) for divisor in divisors), classes]
        layers = [(nn.Linear(*pair), nn.ReLU()) for pair in itertools.pairwise(widths)]
        self.layers = nn.Sequential(*list(itertools.chain(*layers))[:-1])

    def forward(self, features: Tensor, targets: sparse.csr_array) -> Tensor:
        logits = self.layers(features).float()
        total = functional.softplus(logits).sum() - logits[_positives(targets, logits)].sum()
        loss: Tensor = total / logits.numel()
        return loss


class LightHead(nn.Module):
    """One vector a class, under binary cross-entropy divided by the usual number of positives.

    Of many classes, each batch scores its positives and a random `negatives` of the rest, weighted
    up so that the loss is unbiased.
    """

    def __init__(self, classes: int, positives: float, negatives: int) -> None:
        super().__init__()
        self.positives, self.negatives = max(positives, 1.0), min(negatives or classes, classes)
        self.weight = nn.Parameter(torch.randn(classes, LIGHT_WIDTH) / LIGHT_WIDTH)
        share = min(self.positives / classes, 0.5)
        self.bias = nn.Parameter(torch.full((classes,), math.log(share / (1 - share))))

    def forward(self, features: Tensor, targets: sparse.csr_array) -> Tensor:
        count = len(self.bias)
        rows, classes = _positives(targets, features)
        if self.negatives == count:
            logits = functional.linear(features, self.weight, self.bias).float()
            total = functional.softplus(logits).sum() - logits[rows, classes].sum()
            return total / (len(features) * self.positives)
        drawn = torch.randperm(count, device=features.device)[: self.negatives]
        # One look-up, because each makes a gradient as large as the whole table.
        used = torch.cat([drawn, classes])
        parts = [self.negatives, len(classes)]
        drawn_weight, own_weight = self.weight.index_select(0, used).split(parts)
        drawn_bias, own_bias = self.bias.index_select(0, used).split(parts)
        own = (features.float().index_select(0, rows) * own_weight).sum(1) + own_bias
        others = functional.softplus(functional.linear(features, drawn_weight, drawn_bias).float())
        not_negative = functional.softplus(own)[torch.isin(classes, drawn)]
        negative = (others.sum() - not_negative.sum()) * count / self.negatives
        return (functional.softplus(-own).sum() + negative) / (len(features) * self.positives)
