"""Short ranked lists, many at a time. An id of -1 pads a list."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from stepsight.types import Array

_PLACE_BITS, _SCORE_BITS = 12, 31
_ID_SHIFT = _PLACE_BITS + _SCORE_BITS
_RANK_MASK = 2**_ID_SHIFT - 1
MOST_IDS = 2 ** (64 - _ID_SHIFT) - 1


def id_type(count: int) -> type[np.signedinteger[Any]]:
    return np.int16 if count < 2**15 else np.int32


def incidence(ids: Array, count: int) -> sparse.csr_array:
    """(lists, count): which ids each padded list holds."""
    present = ids >= 0
    starts = np.concatenate([[0], present.sum(1).cumsum()])
    values = np.ones(starts[-1], bool)
    return sparse.csr_array((values, ids[present].astype(np.int32), starts), (len(ids), count))


@dataclass(frozen=True)
class Ranked:
    """(lists, length) ids and positive float32 scores, best first."""

    ids: Array
    scores: Array

    @classmethod
    def of_rows(cls, matrix: sparse.sparray, length: int) -> "Ranked":
        """Each row's largest entries, the lower column first among equals.

        An empty list is added at the end, for the id -1 to find.
        """
        entries = matrix.tocoo()
        values = entries.data.astype(np.float32)
        order = np.lexsort((entries.col, -values, entries.row))
        rows = entries.row[order]
        rank = np.arange(len(rows)) - np.searchsorted(rows, rows)
        order, at = order[rank < length], (rows[rank < length], rank[rank < length])
        ids = np.full((matrix.shape[0] + 1, length), -1, np.int32)
        scores = np.zeros(ids.shape, np.float32)
        ids[at], scores[at] = entries.col[order], values[order]
        return cls(ids, scores)

    def reached(self, sources: Array, length: int, gains: Array | None = None) -> "Ranked":
        """For each row of `sources`, the best `length` ids in those sources' lists.

        An id scores the most that any source gives it, times that source's gain. Among equals
        the earlier source wins. Each source need only offer its own best `length`.
        """
        ids = np.ascontiguousarray(self.ids[:, :length]).take(sources, 0).reshape(len(sources), -1)
        scores = np.ascontiguousarray(self.scores[:, :length]).take(sources, 0)
        if gains is not None:
            scores *= gains[..., None]
        scores = scores.reshape(ids.shape)
        # Id, falling score and place share one integer, so two plain sorts do all the work.
        keys = ids.astype(np.uint64)
        keys <<= _SCORE_BITS
        keys |= np.uint32(2**_SCORE_BITS - 1) - scores.view(np.uint32)
        keys <<= _PLACE_BITS
        keys |= np.arange(ids.shape[1], dtype=np.uint64)
        keys.sort(axis=1)
        repeated = (keys[:, 1:] ^ keys[:, :-1]) <= _RANK_MASK
        keys &= _RANK_MASK
        keys[:, 1:][repeated] = _RANK_MASK
        keys.sort(axis=1)
        found = keys[:, :length] != _RANK_MASK
        places = (keys[:, :length] & (2**_PLACE_BITS - 1)).astype(np.intp) * found
        places += np.arange(len(ids))[:, None] * ids.shape[1]
        return Ranked(np.where(found, ids.take(places), -1), scores.take(places) * found)
