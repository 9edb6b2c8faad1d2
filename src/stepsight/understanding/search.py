"""The moments in a corpus that match a phrase, a picture or a step."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from stepsight.appearance.statistics import PHASES, View
from stepsight.corpus import Corpus, Video
from stepsight.progress import track
from stepsight.types import Array
from stepsight.understanding.trained import TrainedReader

# Rows from which a video's task is judged before it is read in full.
_GLIMPSES = 32
# Videos read beyond the number of matches asked for, since some will lack the step.
_SPARE_VIDEOS = 3


@dataclass(frozen=True)
class Match:
    """A stretch of a video. `score` is a cosine or, for a step, the timeline's confidence."""

    video: str
    start: float
    end: float
    score: float


def nearest_moments(corpus: Corpus, query: Array, top: int) -> list[Match]:
    """The `top` stretches whose rows lie nearest to `query`, no two of them overlapping."""
    direction = torch.tensor(query / np.linalg.norm(query), dtype=torch.float32)
    videos = list(corpus.videos.values())
    scored = (
        (_cosines(corpus, video, direction), video)
        for video in track(videos, "searching", len(videos), "video")
    )
    # Each video's peak is a match, so the best matches all lie in the videos with the best peaks.
    best = heapq.nlargest(top, scored, key=lambda pair: pair[0].max())
    rate = corpus.space.rate
    matches = [match for scores, video in best for match in _peaks(video, scores, rate, top)]
    return heapq.nlargest(top, matches, key=lambda match: match.score)


def step_moments(
    corpus: Corpus, reader: TrainedReader, view: View, step: str, top: int
) -> list[Match]:
    """Where `step` happens: the videos that look likeliest are read in full."""
    appearance, names = reader.appearance, reader.appearance.vocabulary
    cells = [cell for cell, own in enumerate(names.cell_step) if names.steps[own] == step]
    directions = appearance.whiten @ appearance.directions[cells, PHASES].mean(1).T
    videos, means, peaks = list(corpus.videos.values()), [], []
    for video in track(videos, "searching", len(videos), "video"):
        rows = view(corpus.features(video)[:: 1 + video.rows // _GLIMPSES])
        means.append(rows.mean(0))
        peaks.append(float(((rows - means[-1]) @ directions).max()))
    looks = appearance.task_scores(reader.see(torch.stack(means)).points)
    of_its_task = looks[:, names.cell_task[cells].tolist()].amax(1).numpy()

    matches = []
    for at in np.lexsort(np.array([peaks, of_its_task]))[::-1][: top + _SPARE_VIDEOS]:
        video = videos[at]
        timeline = reader.read(reader.see(view(corpus.features(video))), whole=True)[0].timeline()
        matches += [
            Match(video.name, one.start, one.end, one.confidence)
            for one in timeline.segments
            if one.step == step
        ]
    return heapq.nlargest(top, matches, key=lambda match: match.score)


def _cosines(corpus: Corpus, video: Video, direction: Tensor) -> Array:
    rows = torch.from_numpy(corpus.features(video))
    if video.kind != "features":  # the encoder's own rows have unit length, and need no copy
        return torch.mv(rows, direction.to(rows.dtype)).float().numpy()
    rows = rows.float()
    lengths = torch.linalg.vector_norm(rows, dim=1).clamp(min=1e-12)
    cosines: Array = (torch.mv(rows, direction) / lengths).numpy()
    return cosines


def _peaks(video: Video, scores: Array, rate: float, count: int) -> Iterator[Match]:
    """Each peak spreads for as long as scores stay nearer to it than to the video's median."""
    left, usual = scores.copy(), float(np.median(scores))
    for _ in range(count):
        peak = int(left.argmax())
        if not np.isfinite(left[peak]):
            return
        low = np.flatnonzero(left < min((left[peak] + usual) / 2, left[peak]))
        at = np.searchsorted(low, peak)
        first, end = int(low[at - 1]) + 1 if at else 0, int(low[at]) if at < len(low) else len(left)
        yield Match(video.name, first / rate, end / rate, float(left[peak]))
        left[max(first - round(2 * rate), 0) : end + round(2 * rate)] = -np.inf
