"""Rescaling features so that no direction dominates, as the look of a room otherwise does."""

import torch
from torch import Tensor, nn


def whitening_matrix(covariance: Tensor, shrinkage: float) -> Tensor:
    """W such that x @ W has unit variance under `covariance` plus a multiple of the identity.

    The multiple is `shrinkage` times the mean variance. It keeps directions that few videos
    have shown from being blown up.
    """
    shrunk = covariance.cpu().double().clone()  # Apple's GPUs have no float64
    shrunk.diagonal().add_(shrinkage * shrunk.diagonal().mean() + 1e-9)
    identity = torch.eye(len(shrunk), dtype=shrunk.dtype)
    root = torch.linalg.cholesky(shrunk)
    matrix: Tensor = torch.linalg.solve_triangular(root, identity, upper=False).T
    return matrix.float().to(covariance.device)


class Whitener(nn.Module):
    """Centres and partly decorrelates rows, leaving them with a mean variance of 1."""

    mean: Tensor
    matrix: Tensor

    def __init__(self, dimension: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(dimension))
        self.register_buffer("matrix", torch.eye(dimension))

    def fit(self, rows: Tensor, shrinkage: float = 3.0) -> None:
        self.mean.copy_(rows.mean(0))
        centred = rows - self.mean
        covariance = centred.T @ centred / len(rows)
        matrix = whitening_matrix(covariance, shrinkage)
        variance = ((covariance @ matrix) * matrix).sum() / len(matrix)
        self.matrix.copy_(matrix / variance.clamp(min=1e-6).sqrt())

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.mean) @ self.matrix
