"""Saving one video's corrected labels, unless someone else has changed them meanwhile."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path

from stepsight.corpus.catalogue import update
from stepsight.corpus.labels import put_labels
from stepsight.corpus.store import Corpus, Video
from stepsight.errors import StepsightError
from stepsight.files import short_hash
from stepsight.formats.tables import tidy
from stepsight.types import Labels, Segment


class StaleLabelsError(StepsightError):
    """The labels that a correction started from are no longer the stored ones."""


def revision(video: Video) -> str:
    """A mark that changes whenever the video or its labels do."""
    return short_hash((video.fingerprint, video.task, video.steps))


def save_labels(
    folder: Path, name: str, task: str, steps: Sequence[Segment], *, based_on: str
) -> None:
    """Replace a video's labels, given in seconds, if their `revision` is still `based_on`."""
    if not tidy(task):
        raise StepsightError("the task needs a name")

    def save(db: sqlite3.Connection) -> None:
        corpus = Corpus.read(folder, db, [name])
        if name not in corpus.videos:
            raise StepsightError(f"the corpus has no video {name!r}")
        video, rate = corpus.videos[name], corpus.space.rate
        if revision(video) != based_on:
            raise StaleLabelsError(f"the labels of {name} were changed elsewhere since you began")
        unit = rate if video.kind == "stills" else 1.0  # a still's label counts rows
        ordered = sorted(steps, key=lambda one: (one.start, one.end))
        checked = tuple(_checked(one, video.rows / rate, unit) for one in ordered)
        put_labels(db, {name: Labels(tidy(task), checked)}, seed=0)

    update(folder, save)


def _checked(label: Segment, seconds: float, unit: float) -> Segment:
    if not (step := tidy(label.step)):
        raise StepsightError(f"the step at {label.start:g} s needs a name")
    if not 0 <= label.start <= label.end:
        raise StepsightError(f"{step!r} cannot run from {label.start:g} s to {label.end:g} s")
    if label.end > seconds + 1e-3:
        raise StepsightError(f"{step!r} ends at {label.end:g} s, in a video of {seconds:g} s")
    return Segment(step, label.start * unit, label.end * unit)
