"""The scoring pass over a corpus, cut into spans that workers can score apart."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stepsight.cluster import Job, Workers
from stepsight.corpus import Video
from stepsight.graph.matching import Matches, Scorer, block_size, joined, reblocked
from stepsight.types import Array

_BLOCKS_A_SPAN = 4


@dataclass(frozen=True)
class _Span:
    """Some of the segments of some videos."""

    videos: Sequence[Video]
    segments: slice


@dataclass(frozen=True)
class Scoring:
    """`segments_of` reads videos of the corpus at `address`. The rest is as for `match`."""

    address: str
    segments_of: Callable[[Sequence[Video]], Iterable[Array]]
    vectors: Array
    node_of: Array
    threshold: float

    def run(self, videos: Sequence[Video], starts: Array, workers: Workers) -> Matches:
        """Score `videos`, whose segments are numbered from `starts`."""
        count, size = int(starts[-1]), _BLOCKS_A_SPAN * block_size(len(self.vectors))
        spans = []
        for start in range(0, count, size):
            first = int(np.searchsorted(starts, start, "right")) - 1
            end = int(np.searchsorted(starts, start + size))
            skipped = start - int(starts[first])
            spans.append(_Span(videos[first:end], slice(skipped, skipped + size)))
        scored = workers.map(Job(self._score, corpus=self.address, heavy=True), spans, [])
        blocks = (block for _, blocks in scored for block in blocks)
        return joined(blocks, count, len(self.vectors), self.threshold)

    def _score(self, span: _Span) -> list[Matches]:
        rows = np.concatenate(list(self.segments_of(span.videos)))[span.segments]
        blocks = reblocked([rows], self._scorer.block)
        return [self._scorer.matches(block, self.threshold) for block in blocks]

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.vectors, self.node_of)
