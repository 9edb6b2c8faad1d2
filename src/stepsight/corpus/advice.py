"""Which videos are most worth labelling next."""

from collections.abc import Sequence

import numpy as np

from stepsight.corpus.store import Corpus, Video
from stepsight.types import Array

_MOST_VIDEOS, _GLIMPSES = 400, 16


def worth_labelling(corpus: Corpus, count: int = 5) -> list[str]:
    """Unlabelled videos, best first: each brings the others nearest to some labelled video.

    So a video that many unlabelled ones resemble, and no labelled one does, comes first.
    """
    candidates = _spread(
        [v for v in corpus.videos.values() if not v.steps and "test" not in v.splits.values()]
    )
    if not candidates:
        return []
    labelled = _spread(
        [v for v in corpus.videos.values() if v.steps and "test" not in v.splits.values()]
    )
    looks = np.array([_look(corpus, video) for video in (*candidates, *labelled)])
    distances = 1 - looks[: len(candidates)] @ looks.T
    nearest = distances[:, len(candidates) :].min(1, initial=2)
    chosen: list[int] = []
    for _ in range(min(count, len(candidates))):
        gains = (nearest[:, None] - distances[:, : len(candidates)]).clip(0).sum(0)
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        nearest = np.minimum(nearest, distances[:, chosen[-1]])
    return [candidates[at].name for at in chosen]


def _spread(videos: Sequence[Video]) -> Sequence[Video]:
    return videos[:: 1 + len(videos) // _MOST_VIDEOS]


def _look(corpus: Corpus, video: Video) -> Array:
    mean: Array = corpus.features(video)[:: 1 + video.rows // _GLIMPSES].mean(0, dtype=np.float32)
    return mean / max(float(np.linalg.norm(mean)), 1e-12)
