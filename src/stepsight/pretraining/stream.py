"""Segments read from the store a pool at a time, so that a corpus need not fit in memory."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stepsight.corpus import Corpus, Video
from stepsight.graph.material import segments_of
from stepsight.graph.store import BuiltGraph
from stepsight.pretraining.settings import PretrainSettings
from stepsight.progress import track
from stepsight.types import Array


class Pool(NamedTuple):
    """Segments in memory: their `rows` (segments, dimension) and their `numbers` in the graph."""

    rows: Array
    numbers: Array


class SegmentStream:
    """The pool that each step of a run draws its batch from.

    Segments that fit in one pool are read once. Otherwise each pass shuffles the videos and cuts
    their segments into equal pools, which take turns of equal length. A step's pool depends on
    the seed alone, so a run can resume anywhere. `usable` marks the segments to train on.
    """

    def __init__(
        self,
        corpus: Corpus,
        videos: Sequence[Video],
        built: BuiltGraph,
        usable: Array,
        settings: PretrainSettings,
        seed: int,
    ) -> None:
        self._corpus, self._videos, self._usable, self._seed = corpus, videos, usable, seed
        self._starts = built.graph.segments.starts
        self._seconds = built.inputs.settings.segment_seconds
        self._counts = np.array([usable[a:b].sum() for a, b in pairwise(self._starts)])
        self.segments = int(self._counts.sum())
        self.steps = settings.schedule.length(self.segments)
        room = settings.pool_megabytes * 2**20 // (4 * corpus.space.dimension)
        self._pools = math.ceil(self.segments / room)
        passes = max(1, round(self.steps * settings.schedule.batch / self.segments))
        self._turns = passes * self._pools if self._pools > 1 else 1
        self._held: dict[int, Pool] = {}

    def pool_at(self, step: int) -> Pool:
        """The pool of a step, counted from 1."""
        turn = (step - 1) * self._turns // self.steps
        if turn not in self._held:
            self._held.clear()  # before reading, or memory would hold two
            self._held[turn] = self._read(*divmod(turn, self._pools))
        return self._held[turn]

    def _read(self, passes_done: int, place: int) -> Pool:
        order = np.random.default_rng([self._seed, passes_done]).permutation(len(self._videos))
        # Where each video's segments begin in this pass, and which of them fall in this pool.
        begins = np.empty_like(self._counts)
        begins[order] = self._counts[order].cumsum() - self._counts[order]
        first, end = (at * self.segments // self._pools for at in (place, place + 1))
        lows, highs = ((edge - begins).clip(0, self._counts) for edge in (first, end))
        chosen = np.flatnonzero(lows < highs).tolist()

        rows = np.empty((end - first, self._corpus.space.dimension), np.float32)
        numbers, filled = np.empty(len(rows), np.int64), 0
        parts = segments_of(self._corpus, [self._videos[at] for at in chosen], self._seconds)
        for at, part in track(zip(chosen, parts), "reading segments", len(chosen), "video"):
            start = self._starts[at]
            own = np.flatnonzero(self._usable[start : start + len(part)])[lows[at] : highs[at]]
            slots = slice(filled, filled + len(own))
            rows[slots], numbers[slots], filled = part[own], start + own, slots.stop
        return Pool(rows, numbers)
