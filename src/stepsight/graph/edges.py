"""The graph's edges: from the written order of steps, and from neighbouring video segments."""

import math
from collections.abc import Sequence

import networkx
import numpy as np
from scipy import sparse

from stepsight.graph.matching import Matches
from stepsight.types import Array, Procedure

# The paper's match threshold. Scores are rescaled to it, so its logarithms work for any encoder.
MATCH_LEVEL = 10.0
_PAPER_EDGE_THRESHOLD, _PAPER_SEGMENTS = 1000.0, 3_741_608
_LEAST_EDGE_THRESHOLD = 3 * MATCH_LEVEL**2


def derived_edge_threshold(segments: int) -> float:
    """The paper's at its corpus size, growing as chance coincidences do, with the square root."""
    return max(_LEAST_EDGE_THRESHOLD, _PAPER_EDGE_THRESHOLD * math.sqrt(segments / _PAPER_SEGMENTS))


def article_edges(procedures: Sequence[Procedure]) -> sparse.coo_array:
    """(steps, steps): 1 from each step to the next, or to those that directly depend on it."""
    pairs: list[tuple[int, int]] = []
    count = 0
    for procedure in procedures:
        if procedure.before is None:
            own = [(at, at + 1) for at in range(len(procedure.steps) - 1)]
        else:
            own = list(networkx.transitive_reduction(networkx.DiGraph(procedure.before)).edges)
        pairs += [(count + earlier, count + later) for earlier, later in own]
        count += len(procedure.steps)
    places = tuple(np.array(pairs, np.int64).reshape(-1, 2).T)
    return sparse.coo_array((np.ones(len(pairs), np.float32), places), (count, count))


def edge_matches(matches: Matches, rule: str, threshold: float) -> sparse.csr_array:
    """(segments, steps): the scores that count towards edges, with the threshold at 10."""
    chosen = matches.above
    if rule != "above":
        kept = matches.step_scores > (threshold if rule == "top-above" else 0)
        places = (kept.nonzero()[0], matches.steps[kept])
        chosen = sparse.csr_array((matches.step_scores[kept], places), chosen.shape)
    return chosen.astype(np.float64) * (MATCH_LEVEL / threshold)


def video_edges(matched: sparse.csr_array, starts: Array, threshold: float) -> sparse.coo_array:
    """(steps, steps): weights up to 1 between steps matched in neighbouring segments.

    `starts` has each video's first segment, and then the number of segments.
    """
    later = np.delete(np.arange(starts[-1]), starts[:-1])
    sums = (matched[later - 1].T @ matched[later]).tocoo()
    kept = (sums.data > threshold) & (sums.row != sums.col)
    logs = np.log(sums.data[kept])
    weights = (logs / logs.max() if len(logs) else logs).astype(np.float32)
    return sparse.coo_array((weights, (sums.row[kept], sums.col[kept])), sums.shape)


def between_nodes(edges: sparse.coo_array, node_of: Array) -> sparse.csr_array:
    """(nodes, nodes): the heaviest edge between any steps of two nodes."""
    count = int(node_of.max()) + 1
    keys = node_of[edges.row].astype(np.int64) * count + node_of[edges.col]
    pairs, pair_of = np.unique(keys, return_inverse=True)
    weights = np.zeros(len(pairs), np.float32)
    np.maximum.at(weights, pair_of, edges.data)
    return sparse.csr_array((weights, np.divmod(pairs, count)), (count, count))
