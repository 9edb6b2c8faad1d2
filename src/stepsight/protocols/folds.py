"""Validation videos, taken from the training split."""

from collections import defaultdict
from collections.abc import Sequence

from stepsight.corpus import Video
from stepsight.corpus.labels import shuffled_key

FOLDS = 5


def fold_numbers(videos: Sequence[Video], seed: int, folds: int = FOLDS) -> list[int]:
    """A fold for each video, dealt out within each task. Copies of a recording share a fold.

    The only video of a task gets -1: held out, it would leave nothing to learn that task from.
    """
    by_task: dict[str | None, dict[str, None]] = defaultdict(dict)
    for video in sorted(videos, key=lambda video: shuffled_key(video.name, seed)):
        by_task[video.task][video.fingerprint] = None
    dealt: dict[str, int] = {}
    for recordings in by_task.values():
        if len(recordings) > 1:
            for recording in recordings:
                dealt.setdefault(recording, len(dealt) % folds)
    return [dealt.get(video.fingerprint, -1) for video in videos]


def hold_out(videos: Sequence[Video], split: str, seed: int) -> tuple[list[Video], list[Video]]:
    """(to learn from, to validate on): the videos marked "val" if any are, or else a fifth."""
    held = [video.splits.get(split) == "val" for video in videos]
    if all(held) or not any(held):
        held = [fold == 0 for fold in fold_numbers(videos, seed)]
    return (
        [video for video, out in zip(videos, held) if not out],
        [video for video, out in zip(videos, held) if out],
    )
