"""Steps that say the same thing become one node."""

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from stepsight.progress import track
from stepsight.types import Array

_BLOCK_SCORES = 2**23


def cluster(vectors: Array, distance: float) -> Array:
    """Each step's node under single linkage at a cosine `distance`, numbered by first step.

    The nodes are the connected components of the pairs that are closer than `distance`, so no
    table of all distances is needed.
    """
    count = len(vectors)
    unit = torch.nn.functional.normalize(torch.tensor(vectors, dtype=torch.float32))
    component = np.arange(count)
    size = max(1, _BLOCK_SCORES // count)
    starts = range(0, count if distance > 0 else 0, size)
    for start in track(starts, "merging steps", len(starts), "block"):
        close = (unit[start : start + size] @ unit[start:].T).numpy() > 1 - distance
        first, second = np.divmod(np.flatnonzero(close), count - start)
        pairs = (component[first + start], component[second + start])
        joined = sparse.coo_array((np.ones(len(first), bool), pairs), shape=(count, count))
        component = connected_components(joined, directed=False)[1][component]
    _, first_steps, inverse = np.unique(component, return_index=True, return_inverse=True)
    nodes: Array = first_steps.argsort().argsort()[inverse]
    return nodes
