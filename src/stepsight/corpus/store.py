"""Reading a corpus: a catalogue beside one immutable array file for each video."""

import json
import sqlite3
import zlib
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path
from tokenize import TokenError
from typing import Any, Literal

import numpy as np

from stepsight.corpus.catalogue import FORMAT_VERSION, get_setting, transaction
from stepsight.errors import StepsightError
from stepsight.types import DEFAULT_SPLIT, Array, FeatureSpace, Labels, Segment

Kind = Literal["video", "features", "stills"]


@dataclass(frozen=True)
class Video:
    """One recording, or one ordered set of still pictures with a row each.

    `fingerprint` is the hash of what was added. `sources` are the files that hold its pixels.
    `guessed` marks labels that a model made during training; they are never stored.
    """

    name: str
    rows: int
    fingerprint: str
    kind: Kind
    sources: tuple[str, ...] = ()
    task: str | None = None
    steps: tuple[Segment, ...] = ()
    splits: dict[str, str] = field(default_factory=dict)
    guessed: bool = False


@dataclass(frozen=True)
class Corpus:
    """The state of a corpus folder at the moment it was opened."""

    path: Path
    space: FeatureSpace
    videos: dict[str, Video]
    labels_without_video: tuple[str, ...] = ()
    benchmark: str | None = None

    @classmethod
    def open(cls, path: Path | str) -> "Corpus":
        """Read the catalogue. Features stay on disk."""
        with transaction(Path(path)) as db:
            space = stored_space(db)
            labels = stored_labels(db)
            benchmark = get_setting(db, "benchmark")
            rows = db.execute("SELECT * FROM videos ORDER BY name").fetchall()
        if space is None:
            raise StepsightError(f"the corpus {path} has no videos yet")
        videos = {}
        for name, count, fingerprint, kind, sources in rows:
            known = labels.pop(name, None)
            labelled = (
                (known.task, _clamp(known, kind, count / space.rate), known.splits) if known else ()
            )
            videos[name] = Video(
                name, count, fingerprint, kind, tuple(json.loads(sources)), *labelled
            )
        return cls(Path(path), space, videos, tuple(labels), benchmark)

    def features(self, video: Video) -> Array:
        """(rows, dimension), memory-mapped. Writing to it never reaches the file."""
        file = feature_file(self.path, video.fingerprint)
        try:
            rows: Array = np.load(file, mmap_mode="c")
        except (OSError, ValueError, EOFError, SyntaxError, TokenError) as error:
            raise StepsightError(
                f"the corpus {self.path} is damaged: the features of {video.name} are "
                f"unreadable ({error}); add it again with --replace"
            ) from error
        return rows

    def side(self, *sides: str, split: str = DEFAULT_SPLIT) -> list[Video]:
        """The videos on the given sides ("train", "val", "test") of a named split."""
        names = sorted({name for video in self.videos.values() for name in video.splits})
        if not names:
            raise StepsightError(
                f"the corpus {self.path} has no labels; add some with `stepsight add --steps`"
            )
        if split not in names:
            raise StepsightError(
                f"the corpus {self.path} has no split {split!r}, only {', '.join(names)}"
            )
        return [video for video in self.videos.values() if video.splits.get(split) in sides]

    def summary(self) -> dict[str, Any]:
        """What `stepsight info` reports."""
        from stepsight.corpus.advice import training_hazards, worth_labelling

        videos = self.videos.values()
        splits: dict[str, Counter[str]] = defaultdict(Counter)
        for video in videos:
            for split, side in video.splits.items():
                splits[split][side] += 1
        return {
            "videos": len(videos),
            "tasks": len({video.task for video in videos if video.task}),
            "labelled_steps": sum(len(video.steps) for video in videos),
            "seconds": round(sum(video.rows for video in videos) / self.space.rate),
            "distinct_steps": len({(v.task, label.step) for v in videos for label in v.steps}),
            "unlabelled_videos": sum(not video.steps for video in videos),
            "label_next": worth_labelling(self),
            "warnings": training_hazards(self),
            "labels_without_video": list(self.labels_without_video),
            "splits": {split: dict(sorted(sides.items())) for split, sides in splits.items()},
            "benchmark": self.benchmark,
            "features": asdict(self.space),
            "format_version": FORMAT_VERSION,
        }


def feature_file(folder: Path, fingerprint: str) -> Path:
    return folder / "features" / fingerprint[:2] / f"{fingerprint}.npy"


def checksum(rows: Array) -> int:
    return zlib.crc32(rows.data, zlib.crc32(repr((rows.shape, rows.dtype.str)).encode()))


def stored_space(db: sqlite3.Connection) -> FeatureSpace | None:
    space = get_setting(db, "space")
    return FeatureSpace(**space) if space else None


def stored_labels(db: sqlite3.Connection) -> dict[str, Labels]:
    steps = defaultdict(list)
    for video, *segment in db.execute(
        "SELECT video, step, start, end FROM steps ORDER BY video, position"
    ):
        steps[video].append(Segment(*segment))
    return {
        video: Labels(task, tuple(steps[video]), json.loads(splits))
        for video, task, splits in db.execute("SELECT * FROM labels ORDER BY video")
    }


def _clamp(labels: Labels, kind: Kind, seconds: float) -> tuple[Segment, ...]:
    if kind == "stills":
        return labels.steps
    return tuple(
        label if label.end <= seconds else Segment(label.step, min(label.start, seconds), seconds)
        for label in labels.steps
    )
