"""Reading a corpus: a catalogue beside one immutable array file for each video."""

import json
import sqlite3
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from tokenize import TokenError
from typing import Any, Literal

import numpy as np

from stepsight.corpus.catalogue import FORMAT_VERSION, get_setting, transaction
from stepsight.errors import StepsightError
from stepsight.files import replacing
from stepsight.storage import Folder, Store, store_at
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
    """The state of a corpus at the moment it was opened.

    `path` is its folder or, if it is in a bucket, its mirror here. `str` gives its address.
    """

    path: Path
    space: FeatureSpace
    videos: dict[str, Video]
    labels_without_video: tuple[str, ...] = ()
    benchmark: str | None = None

    @classmethod
    def open(cls, path: Path | str) -> "Corpus":
        """Read the catalogue of a folder or of s3://BUCKET/PREFIX. Features stay where they are."""
        with transaction(path) as db:
            return cls.read(path, db)

    @classmethod
    def read(
        cls, path: Path | str, db: sqlite3.Connection, only: Collection[str] | None = None
    ) -> "Corpus":
        """The corpus as a transaction sees it, with all its videos or `only` some."""
        store = store_at(path)
        if (space := stored_space(db)) is None:
            raise StepsightError(f"the corpus {store} has no videos yet")
        labels, videos = stored_labels(db, only), {}
        for name, count, fingerprint, kind, sources in _rows_of(db, "videos", "name", only):
            known = labels.pop(name, None)
            labelled = (
                (known.task, _clamp(known, kind, count / space.rate), known.splits) if known else ()
            )
            videos[name] = Video(
                name, count, fingerprint, kind, tuple(json.loads(sources)), *labelled
            )
        return cls(store.folder, space, videos, tuple(labels), get_setting(db, "benchmark"))

    @cached_property
    def store(self) -> Store:
        return store_at(self.path)

    def __str__(self) -> str:
        return str(self.store)

    def features(self, video: Video) -> Array:
        """(rows, dimension), memory-mapped. Writing to it never reaches the file."""
        return self.rows_in(self.store.fetch(array_name("features", video.fingerprint)), video)

    def rows_in(self, file: Path, video: Video) -> Array:
        """`features`, from a copy of the video's file."""
        try:
            rows: Array = np.load(file, mmap_mode="c")
        except (OSError, ValueError, EOFError, SyntaxError, TokenError) as error:
            raise StepsightError(
                f"the corpus {self} is damaged: the features of {video.name} are "
                f"unreadable ({error}); add it again with --replace"
            ) from error
        return rows

    def side(self, *sides: str, split: str = DEFAULT_SPLIT) -> list[Video]:
        """The videos on the given sides ("train", "val", "test") of a named split."""
        names = sorted({name for video in self.videos.values() for name in video.splits})
        if not names:
            raise StepsightError(
                f"the corpus {self} has no labels; add some with `stepsight add --steps`"
            )
        if split not in names:
            raise StepsightError(
                f"the corpus {self} has no split {split!r}, only {', '.join(names)}"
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
            # The advice reads hundreds of videos, which is slow from a bucket.
            "label_next": worth_labelling(self) if isinstance(self.store, Folder) else [],
            "warnings": training_hazards(self),
            "labels_without_video": list(self.labels_without_video),
            "splits": {split: dict(sorted(sides.items())) for split, sides in splits.items()},
            "benchmark": self.benchmark,
            "features": asdict(self.space),
            "format_version": FORMAT_VERSION,
        }


def array_name(kind: Literal["features", "subtitles"], fingerprint: str) -> str:
    return f"{kind}/{fingerprint[:2]}/{fingerprint}.npy"


def feature_file(corpus: Path, fingerprint: str) -> Path:
    return store_at(corpus).fetch(array_name("features", fingerprint))


def put_array(corpus: str, name: str, rows: Array) -> None:
    with store_at(corpus).putting(name) as path, replacing(path) as file:
        np.save(file, rows)


def checksum(rows: Array) -> int:
    return zlib.crc32(rows.data, zlib.crc32(repr((rows.shape, rows.dtype.str)).encode()))


def stored_space(db: sqlite3.Connection) -> FeatureSpace | None:
    space = get_setting(db, "space")
    return FeatureSpace(**space) if space else None


def stored_labels(db: sqlite3.Connection, only: Collection[str] | None = None) -> dict[str, Labels]:
    """The labels of all videos, or of `only` these."""
    steps = defaultdict(list)
    for video, _, step, start, end in _rows_of(db, "steps", "video", only, then=", position"):
        steps[video].append(Segment(step, start, end))
    return {
        video: Labels(task, tuple(steps[video]), json.loads(splits))
        for video, task, splits in _rows_of(db, "labels", "video", only)
    }


def _rows_of(
    db: sqlite3.Connection, table: str, key: str, only: Collection[str] | None, then: str = ""
) -> sqlite3.Cursor:
    among = "" if only is None else f"WHERE {key} IN (SELECT value FROM json_each(?))"
    names = () if only is None else (json.dumps(list(only)),)
    return db.execute(f"SELECT * FROM {table} {among} ORDER BY {key}{then}", names)


def _clamp(labels: Labels, kind: Kind, seconds: float) -> tuple[Segment, ...]:
    if kind == "stills":
        return labels.steps
    return tuple(
        label if label.end <= seconds else Segment(label.step, min(label.start, seconds), seconds)
        for label in labels.steps
    )
