"""What is said in a corpus's videos: subtitle text, or its imported embeddings."""

import hashlib
import sqlite3
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from stepsight.corpus.added import Added
from stepsight.corpus.catalogue import committing, transaction, update
from stepsight.corpus.sources import find_files
from stepsight.corpus.store import Corpus, Video, array_name
from stepsight.errors import StepsightError, UnreadableFileError
from stepsight.files import existing
from stepsight.formats.subtitles import SUBTITLE_SUFFIXES, read_subtitles
from stepsight.formats.tables import tidy
from stepsight.progress import track
from stepsight.types import Array, Segment


def add_subtitles(corpus: Path | str, paths: Iterable[Path | str]) -> Added:
    """Store SRT or WebVTT files, or folders of them, named as VIDEO.srt or VIDEO.en.vtt.

    A file replaces its video's earlier subtitles. Unreadable files are skipped and reported.
    """
    opened, files = Corpus.open(corpus), []
    for path in map(existing, paths):
        found = list(find_files(path, SUBTITLE_SUFFIXES)) if path.is_dir() else [path]
        if not found:
            raise StepsightError(f"{path}: no .srt or .vtt files in this folder")
        files += found
    result, taken = Added(), dict[str, Path]()

    def commit(videos: list[tuple[str, list[Segment]]]) -> None:
        update(corpus, lambda db: _put_cues(db, videos))

    with committing(commit) as enter:
        for file in track(dict.fromkeys(files), "storing subtitles", len(files), "file"):
            try:
                names = map(tidy, (file.stem, Path(file.stem).stem))
                name = next((name for name in names if name in opened.videos), None)
                if name is None:
                    raise UnreadableFileError(file, "the corpus has no video of this name")
                if name in taken:
                    raise UnreadableFileError(file, f"{taken[name]} is for the same video")
                cues = read_subtitles(file)
            except UnreadableFileError as error:
                result.skipped.append(str(error))
            else:
                enter((name, cues))
                taken[name] = file
    result.added = list(taken)
    return result


def _put_cues(db: sqlite3.Connection, videos: Iterable[tuple[str, list[Segment]]]) -> None:
    for name, cues in videos:
        db.execute("DELETE FROM subtitles WHERE video = ?", (name,))
        db.executemany(
            "INSERT INTO subtitles VALUES (?, ?, ?, ?, ?)",
            [(name, at, cue.step, cue.start, cue.end) for at, cue in enumerate(cues)],
        )


def stored_subtitles(corpus: Corpus, video: Video) -> list[Segment]:
    """A video's cues in time order, each with its text as `step`."""
    query = "SELECT text, start, end FROM subtitles WHERE video = ? ORDER BY position"
    with transaction(corpus.path) as db:
        return [Segment(*cue) for cue in db.execute(query, (video.name,))]


def has_subtitles(corpus: Corpus, videos: Iterable[Video]) -> bool:
    """Whether any of the videos has subtitles, as text or as embeddings."""
    with transaction(corpus.path) as db:
        spoken = {name for (name,) in db.execute("SELECT DISTINCT video FROM subtitles")}
    embedded = corpus.store.versions("subtitles")
    return any(
        one.name in spoken or array_name("subtitles", one.fingerprint) in embedded for one in videos
    )


def embedded_subtitles(corpus: Corpus, video: Video) -> Array | None:
    """(rows, width), if the video was imported with them."""
    file = corpus.store.fetch(array_name("subtitles", video.fingerprint))
    return np.load(file, mmap_mode="r") if file.exists() else None


def subtitles_identity(corpus: Corpus) -> str:
    """A hash that changes whenever any subtitles do."""
    hashed = hashlib.sha256()
    with transaction(corpus.path) as db:
        for cue in db.execute("SELECT * FROM subtitles ORDER BY video, position"):
            hashed.update(repr(cue).encode())
    for name, version in sorted(corpus.store.versions("subtitles").items()):
        hashed.update(f"{Path(name).name} {version}".encode())
    return hashed.hexdigest()
