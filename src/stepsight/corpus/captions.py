"""Captions of frames: made by a vision-language model or imported, and stored with vectors."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from stepsight.cluster import Job, Workers
from stepsight.corpus.catalogue import committing, get_setting, put_setting, transaction, update
from stepsight.corpus.sources import Source
from stepsight.corpus.store import Corpus, Kind, Video
from stepsight.encoders import DEFAULT_CAPTIONER, DEFAULT_PHRASE_ENCODER
from stepsight.encoders.hub import locate
from stepsight.encoders.phrases import verb_phrase
from stepsight.errors import StepsightError, UnreadableFileError
from stepsight.formats.step_table import video_name
from stepsight.formats.tables import read_table
from stepsight.progress import bar
from stepsight.types import Array

if TYPE_CHECKING:
    from PIL.Image import Image

Frame = tuple[str, int]  # a video's name and a row
_Batch = list[tuple[Video, list[int]]]  # videos, each with some ascending rows

IMPORTED = "imported"
_BATCH = 32
# An imported caption serves an observation up to this many seconds away.
_NEAR_SECONDS = 2.0


@dataclass(frozen=True)
class TextSource:
    """The models behind a corpus's captions, which new pictures must go through as well."""

    captioner: str
    captioner_revision: str | None
    phrase_encoder: str
    phrase_encoder_revision: str | None
    seed: int

    def __str__(self) -> str:
        return f"{self.captioner} (prompt seed {self.seed}, embedded by {self.phrase_encoder})"

    def describe(self, pictures: Sequence["Image"]) -> list[str]:
        from stepsight.encoders.captions import captioner

        if self.captioner == IMPORTED:
            raise StepsightError("the captions were imported, so give a caption with each picture")
        return captioner(self.captioner, self.captioner_revision).describe(pictures, self.seed)

    def embed(self, phrases: Sequence[str]) -> Array:
        from stepsight.encoders.sentences import sentence_encoder

        encoder = sentence_encoder(self.phrase_encoder, self.phrase_encoder_revision)
        return encoder.embed(phrases).astype(np.float16)


@dataclass
class Captions:
    """A corpus's verb phrases by frame, and their vectors.

    With `supersedes`, the stored captions go once the first new ones are ready, and not before.
    """

    corpus: Corpus
    source: TextSource | None
    phrases: dict[Frame, str]
    vectors: dict[str, Array]
    supersedes: bool = False

    @classmethod
    def of(cls, corpus: Corpus) -> "Captions":
        with transaction(corpus.path) as db:
            source = get_setting(db, "text")
            phrases = db.execute("SELECT video, row, phrase FROM captions").fetchall()
            vectors = db.execute("SELECT phrase, vector FROM phrases").fetchall()
        return cls(
            corpus,
            TextSource(**source) if source else None,
            {(video, row): phrase for video, row, phrase in phrases},
            {phrase: np.frombuffer(vector, "<f2") for phrase, vector in vectors},
        )

    def phrase_near(self, frame: Frame) -> str | None:
        """The phrase of this frame, or of the nearest captioned one within two seconds."""
        name, row = frame
        still = self.corpus.videos[name].kind == "stills"
        reach = 0 if still else round(_NEAR_SECONDS * self.corpus.space.rate)
        for offset in sorted(range(-reach, reach + 1), key=abs):
            if (name, row + offset) in self.phrases:
                return self.phrases[name, row + offset]
        return None

    def vectors_at(self, frames: Sequence[Frame]) -> Array:
        """(frames, width). Raises StepsightError if any frame lacks a caption."""
        phrases = [self.phrase_near(frame) for frame in frames]
        if missing := [frame for frame, phrase in zip(frames, phrases) if phrase is None]:
            name, row = missing[0]
            raise StepsightError(
                f"{len(set(missing))} observations have no caption, such as {name} at "
                f"{row / self.corpus.space.rate:g} s; run `stepsight caption {self.corpus}` "
                "with the same protocol and horizons"
            )
        return np.array([self.vectors[str(phrase)] for phrase in phrases], np.float32)


@dataclass
class Captioned:
    """What a captioning run did. `skipped` has a message for each video that it could not read."""

    added: int
    already_stored: int
    skipped: list[str]


def text_source(
    stored: TextSource | None, captioner: str | None, phrase_encoder: str | None, seed: int | None
) -> TextSource:
    """The source that these options ask for. Those left as None follow the `stored` one."""
    base = stored or TextSource(DEFAULT_CAPTIONER, None, DEFAULT_PHRASE_ENCODER, None, 0)

    def pinned(name: str | None, held: str, revision: str | None) -> tuple[str, str | None]:
        name = name or held
        if name == IMPORTED or (name == held and revision):
            return name, revision if name == held else None
        checkpoint = locate(name)
        return checkpoint.name, checkpoint.revision

    return TextSource(
        *pinned(captioner, base.captioner, base.captioner_revision),
        *pinned(phrase_encoder, base.phrase_encoder, base.phrase_encoder_revision),
        base.seed if seed is None else seed,
    )


def caption_frames(
    captions: Captions, frames: Collection[Frame], source: TextSource, workers: Workers
) -> Captioned:
    """Caption the frames that have no caption yet, storing the batches as they are done."""
    corpus, wanted = captions.corpus, sorted(set(frames) - captions.phrases.keys())
    result = Captioned(0, len(frames) - len(wanted), [])
    if wanted and not any(corpus.videos[name].sources for name, _ in wanted):
        raise StepsightError(
            f"the corpus {corpus} has features but no video files to caption; "
            "give their folder with --videos, or import captions with --table"
        )
    batches = [_by_video(corpus, wanted[at : at + _BATCH]) for at in range(0, len(wanted), _BATCH)]
    job = Job(partial(_describe, source, corpus.space.rate), _files, heavy=True)
    with bar("captioning", len(wanted), "frame") as progress, _storing(captions, source) as store:
        for _, (descriptions, unread) in workers.map(job, batches, result.skipped):
            store(descriptions)
            result.added += len(descriptions)
            result.skipped += unread
            progress.update(len(descriptions))
    result.skipped = list(dict.fromkeys(result.skipped))
    return result


def _by_video(corpus: Corpus, frames: Sequence[Frame]) -> _Batch:
    rows = defaultdict(list)
    for name, row in frames:
        rows[name].append(row)
    return [(corpus.videos[name], rows[name]) for name in rows]


def _files(batch: _Batch) -> list[Path]:
    return [Path(file) for video, _ in batch for file in video.sources]


def _describe(source: TextSource, rate: float, batch: _Batch) -> tuple[dict[Frame, str], list[str]]:
    """A sentence for each frame, and a message for each video that could not be read."""
    pictures, unread = {}, []
    for video, rows in batch:
        try:
            for row, picture in zip(rows, _pictures_of(video, rows, rate)):
                pictures[video.name, row] = picture
        except StepsightError as error:
            unread.append(str(error))
    return dict(zip(pictures, source.describe(list(pictures.values())) if pictures else ())), unread


def import_captions(captions: Captions, path: Path, source: TextSource) -> Captioned:
    """Store the captions in a table of `video, time, caption`. For stills, time counts from 0."""
    corpus = captions.corpus
    descriptions, unknown = {}, {}
    for row in read_table(path, ("video", "time", "caption")):
        name = video_name(row.text("video"))
        if (video := corpus.videos.get(name)) is None:
            unknown[name] = str(row.error(f"the corpus has no video {name}"))
            continue
        rate = 1 if video.kind == "stills" else corpus.space.rate
        at = round(row.time("time") * rate)
        if at > video.rows + _NEAR_SECONDS * rate:
            raise row.error(f"{row.time('time'):g} s is past the end of {name}")
        descriptions[name, min(at, video.rows - 1)] = row.text("caption")
    with _storing(captions, source) as store:
        store(descriptions)
    return Captioned(len(descriptions), 0, list(unknown.values()))


def _pictures_of(video: Video, rows: Sequence[int], rate: float) -> Iterator["Image"]:
    """The pictures behind some ascending rows of a stored video."""
    from stepsight.media.picture import read_picture
    from stepsight.media.video import frames_at

    files = tuple(map(Path, video.sources))
    if not files or not all(file.exists() for file in files):
        raise UnreadableFileError(
            files[0] if files else video.name, "its video file is not at hand"
        )
    stamps = tuple((stat.st_mtime_ns, stat.st_size) for stat in map(Path.stat, files))
    if video.kind != "features" and _fingerprint(video.kind, files, stamps) != video.fingerprint:
        raise UnreadableFileError(files[0], "it has changed since it was added")
    if video.kind == "stills":
        return (read_picture(files[row]) for row in rows)
    return frames_at(files[0], [row / rate for row in rows], slack=_NEAR_SECONDS)


@lru_cache(maxsize=1)
def _fingerprint(kind: Kind, files: tuple[Path, ...], stamps: object) -> str:
    """A video that spans several batches is hashed once, unless its `stamps` change."""
    return Source("", kind, files).fingerprint()


@contextmanager
def _storing(
    captions: Captions, source: TextSource
) -> Iterator[Callable[[dict[Frame, str]], None]]:
    """Takes batches of descriptions, embeds their phrases, and stores both."""

    def commit(batches: list["_Described"]) -> None:
        update(captions.corpus.path, lambda db: _put(db, captions, source, batches))
        captions.supersedes = False

    def store(descriptions: dict[Frame, str]) -> None:
        if not descriptions:
            return
        phrases = {frame: verb_phrase(text) for frame, text in descriptions.items()}
        new = sorted({phrase for phrase in phrases.values() if phrase not in captions.vectors})
        vectors = dict(zip(new, source.embed(new))) if new else {}
        enter(_Described(descriptions, phrases, vectors))
        captions.vectors.update(vectors)
        captions.phrases.update(phrases)

    with committing(commit) as enter:
        yield store


@dataclass(frozen=True)
class _Described:
    descriptions: dict[Frame, str]
    phrases: dict[Frame, str]
    new_vectors: dict[str, Array]


def _put(
    db: sqlite3.Connection, captions: Captions, source: TextSource, batches: list[_Described]
) -> None:
    if captions.supersedes:
        db.execute("DELETE FROM captions")
        db.execute("DELETE FROM phrases")
    elif get_setting(db, "text") not in (None, asdict(source)):
        raise StepsightError(f"another run is captioning {captions.corpus} differently")
    put_setting(db, "text", asdict(source))
    for batch in batches:
        db.executemany(
            "REPLACE INTO phrases VALUES (?, ?)",
            [(phrase, row.astype("<f2").tobytes()) for phrase, row in batch.new_vectors.items()],
        )
        db.executemany(
            "REPLACE INTO captions VALUES (?, ?, ?, ?)",
            [(*at, batch.descriptions[at], phrase) for at, phrase in batch.phrases.items()],
        )
