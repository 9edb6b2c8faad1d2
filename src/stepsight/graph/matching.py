"""Scoring every segment against every step in one pass that keeps only the best scores."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from stepsight.device import device
from stepsight.errors import StepsightError
from stepsight.graph.ranking import id_type
from stepsight.progress import bar
from stepsight.types import Array

TOP = 3
_GROUP = 32
_BLOCK_SCORES = 2**24
_MOST_MATCHES_A_SEGMENT = 100
_MATCHES_ALWAYS_ALLOWED = 10**7


@dataclass(frozen=True)
class Matches:
    """Each segment's best steps and nodes, (segments, 3), and all its scores above a threshold.

    Only positive scores count; the id -1 pads.
    """

    steps: Array
    step_scores: Array
    nodes: Array
    node_scores: Array
    above: sparse.csr_array


def reblocked(parts: Iterable[Array], size: int) -> Iterator[Array]:
    """The rows of `parts` in blocks of `size`, the last maybe smaller."""
    waiting: list[Array] = []
    count = 0
    for part in parts:
        waiting.append(part)
        count += len(part)
        if count >= size:
            rows, whole = np.concatenate(waiting), count - count % size
            yield from np.split(rows[:whole], whole // size)
            waiting, count = [rows[whole:]], count - whole
    if count:
        yield np.concatenate(waiting)


def match(
    segments: Iterable[Array], count: int, vectors: Array, node_of: Array, threshold: float
) -> Matches:
    """Score `count` segments, given in parts, by their dot products with the steps' `vectors`."""
    scorer = Scorer(vectors, node_of)
    blocks = (scorer.matches(block, threshold) for block in reblocked(segments, scorer.block))
    return joined(blocks, count, len(vectors), threshold)


def joined(blocks: Iterable[Matches], count: int, step_count: int, threshold: float) -> Matches:
    """The matches of `count` segments, from those of their blocks."""
    steps, nodes = (np.empty((count, TOP), id_type(step_count)) for _ in range(2))
    step_scores, node_scores = (np.empty((count, TOP), np.float32) for _ in range(2))
    above: list[sparse.csr_array] = []
    done = stored = 0
    with bar("matching", count, "segment") as progress:
        for block in blocks:
            at, done = slice(done, done + len(block.steps)), done + len(block.steps)
            steps[at], step_scores[at] = block.steps, block.step_scores
            nodes[at], node_scores[at] = block.nodes, block.node_scores
            above.append(block.above)
            stored += block.above.nnz
            if stored > _MOST_MATCHES_A_SEGMENT * done + _MATCHES_ALWAYS_ALLOWED:
                raise StepsightError(
                    f"a match threshold of {threshold:g} lets each segment match about "
                    f"{stored // done:,} steps; raise it, or leave it to be derived"
                )
            progress.update(len(block.steps))
    return Matches(steps, step_scores, nodes, node_scores, sparse.vstack(above, format="csr"))


def block_size(step_count: int) -> int:
    """How many segments are scored at once."""
    return min(2048, max(512, _BLOCK_SCORES // _padded(step_count)))


def _padded(step_count: int) -> int:
    return _GROUP * max(TOP, math.ceil(step_count / _GROUP))


class Scorer:
    """Columns hold each node's first step, then the other steps, then zeros as padding.

    Scores are viewed as (segments, _GROUP, groups). The best few scores lie in the groups with the
    best peaks, and finding peaks is many times faster than a top-k of all columns.
    """

    def __init__(self, vectors: Array, node_of: Array) -> None:
        _, firsts = np.unique(node_of, return_index=True)
        others = np.setdiff1d(np.arange(len(vectors)), firsts)
        width = _padded(len(vectors))
        self.step_at = np.pad(np.concatenate([firsts, others]), (0, width - len(vectors)))
        self.node_at = node_of[self.step_at]
        self.nodes, self.steps = len(firsts), len(vectors)
        self.owners = torch.from_numpy(node_of[others]).long().to(device())
        self.columns = torch.tensor(vectors[self.step_at], dtype=torch.float32, device=device())
        self.columns[len(vectors) :] = 0
        self.block = block_size(len(vectors))
        self.buffer = torch.empty(self.block, width, device=device())

    def matches(self, block: Array, threshold: float) -> Matches:
        scores = self._scores(block)
        peaks = scores.amax(1)
        steps = _best(scores, peaks, self.step_at)
        above = _above(scores, peaks, threshold, self.step_at, self.steps)
        if self._merge_into_nodes(scores):
            peaks = scores.amax(1)
        return Matches(*steps, *_best(scores, peaks, self.node_at), above)

    def _scores(self, block: Array) -> Tensor:
        rows = torch.from_numpy(block).to(device(), torch.float32)
        product = torch.mm(rows, self.columns.T, out=self.buffer[: len(rows)])
        return product.view(len(rows), _GROUP, -1)

    def _merge_into_nodes(self, scores: Tensor) -> bool:
        """Leave each node's best score in its first column. False if there is nothing to merge."""
        flat = scores.flatten(1)
        others = flat[:, self.nodes : self.steps]
        flat.scatter_reduce_(1, self.owners.expand(len(flat), -1), others.clone(), "amax")
        others.zero_()
        return self.nodes < self.steps


def _best(scores: Tensor, peaks: Tensor, id_at: Array) -> tuple[Array, Array]:
    groups = peaks.topk(TOP).indices
    values, at = scores.gather(2, groups[:, None].expand(-1, _GROUP, -1)).flatten(1).topk(TOP)
    columns = at // TOP * peaks.shape[1] + groups.gather(1, at % TOP)
    best = values.cpu().numpy()
    return np.where(best > 0, id_at[columns.cpu().numpy()], -1), best.clip(0)


def _above(
    scores: Tensor, peaks: Tensor, threshold: float, step_at: Array, steps: int
) -> sparse.csr_array:
    rows, groups = (peaks > threshold).nonzero(as_tuple=True)
    candidates = scores[rows, :, groups]
    which, member = (candidates > threshold).nonzero(as_tuple=True)
    columns = (member * peaks.shape[1] + groups[which]).cpu().numpy()
    places = (rows[which].int().cpu().numpy(), step_at[columns].astype(np.int32))
    return sparse.csr_array((candidates[which, member].cpu().numpy(), places), (len(scores), steps))
