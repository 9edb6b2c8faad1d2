"""Advice on a corpus: which videos to label next, and what will hurt training."""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from stepsight.corpus.store import Corpus, Video
from stepsight.types import Array

_MOST_VIDEOS, _GLIMPSES = 400, 16
_ALIKE = 0.9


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


def training_hazards(corpus: Corpus) -> list[str]:
    """What in the labels will hurt training, each with a few examples."""
    videos = corpus.videos.values()
    taught = [video for video in videos if "test" not in video.splits.values()]
    uses = Counter((video.task, label.step) for video in taught for label in video.steps)
    by_task: dict[str | None, dict[str, None]] = defaultdict(dict)
    sides: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for video in videos:
        by_task[video.task].update(dict.fromkeys(label.step for label in video.steps))
        for split, side in video.splits.items():
            sides[video.fingerprint, split][side] = video.name
    hazards = {
        "steps with a single training example": [
            repr(step) for (_, step), count in uses.items() if count == 1
        ],
        "step names that nearly agree; `stepsight rename` merges them": [
            f"{a!r} and {b!r}"
            for steps in by_task.values()
            for a, b in _near_duplicates(list(steps))
        ],
        "labels without a video": list(corpus.labels_without_video),
        "one recording on two sides of a split": [
            " and ".join(names.values()) for names in sides.values() if len(names) > 1
        ],
    }
    return [
        f"{what} ({len(found):,}): {', '.join(found[:3])}{', ...' * (len(found) > 3)}"
        for what, found in hazards.items()
        if found
    ]


def _near_duplicates(steps: list[str]) -> Iterator[tuple[str, str]]:
    """Names that differ by little but articles and punctuation, and not by a number."""
    plain = {
        step: " ".join(
            word for word in re.findall(r"\w+", step.casefold()) if word not in ("a", "an", "the")
        )
        for step in steps
    }
    # A slip leaves the beginning or the end of a name intact, so twins sort side by side.
    orders = (
        sorted(steps, key=plain.__getitem__),
        sorted(steps, key=lambda step: plain[step][::-1]),
    )
    for a, b in sorted({(min(pair), max(pair)) for order in orders for pair in pairwise(order)}):
        matcher = difflib.SequenceMatcher(None, plain[a], plain[b])
        same_numbers = re.findall(r"\d+", a) == re.findall(r"\d+", b)
        if same_numbers and matcher.quick_ratio() >= _ALIKE and matcher.ratio() >= _ALIKE:
            yield a, b
