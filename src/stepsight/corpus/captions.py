"""Captions of frames: made by a vision-language model or imported, and stored with vectors."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from stepsight.corpus.catalogue import get_setting, put_setting, transaction
from stepsight.corpus.store import Corpus, Video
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
                f"{row / self.corpus.space.rate:g} s; run `stepsight caption {self.corpus.path}` "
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


def caption_frames(captions: Captions, frames: Collection[Frame], source: TextSource) -> Captioned:
    """Caption the frames that have no caption yet, storing each batch as it is done."""
    corpus = captions.corpus
    wanted = defaultdict(list)
    for name, row in sorted(set(frames) - captions.phrases.keys()):
        wanted[name].append(row)
    total = sum(map(len, wanted.values()))
    result = Captioned(0, len(frames) - total, [])
    if wanted and not any(corpus.videos[name].sources for name in wanted):
        raise StepsightError(
            f"the corpus {corpus.path} has features but no video files to caption; "
            "give their folder with --videos, or import captions with --table"
        )

    def pictures() -> Iterator[tuple[Frame, "Image"]]:
        for name, rows in wanted.items():
            try:
                shown = pictures_of(corpus, corpus.videos[name], rows)
                yield from zip(((name, row) for row in rows), shown)
            except StepsightError as error:
                result.skipped.append(str(error))

    pending = pictures()
    with bar("captioning", total, "frame") as progress:
        while batch := dict(itertools.islice(pending, _BATCH)):
            _store(captions, source, dict(zip(batch, source.describe(list(batch.values())))))
            result.added += len(batch)
            progress.update(len(batch))
    return result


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
    if descriptions:
        _store(captions, source, descriptions)
    return Captioned(len(descriptions), 0, list(unknown.values()))


def pictures_of(corpus: Corpus, video: Video, rows: Sequence[int]) -> Iterator["Image"]:
    """The pictures behind some ascending rows of a stored video."""
    from stepsight.corpus.sources import Source
    from stepsight.media.picture import read_picture
    from stepsight.media.video import frames_at

    files = tuple(map(Path, video.sources))
    if not files or not all(file.exists() for file in files):
        raise UnreadableFileError(
            files[0] if files else video.name, "its video file is not at hand"
        )
    if (
        video.kind != "features"
        and Source("", video.kind, files).fingerprint() != video.fingerprint
    ):
        raise UnreadableFileError(files[0], "it has changed since it was added")
    if video.kind == "stills":
        return (read_picture(files[row]) for row in rows)
    return frames_at(files[0], [row / corpus.space.rate for row in rows], slack=_NEAR_SECONDS)


def _store(captions: Captions, source: TextSource, descriptions: dict[Frame, str]) -> None:
    phrases = {frame: verb_phrase(text) for frame, text in descriptions.items()}
    new = sorted(set(phrases.values()) - captions.vectors.keys())
    vectors = dict(zip(new, source.embed(new))) if new else {}
    with transaction(captions.corpus.path, write=True) as db:
        if captions.supersedes:
            db.execute("DELETE FROM captions")
            db.execute("DELETE FROM phrases")
        elif get_setting(db, "text") not in (None, asdict(source)):
            raise StepsightError(f"another run is captioning {captions.corpus.path} differently")
        put_setting(db, "text", asdict(source))
        db.executemany(
            "REPLACE INTO phrases VALUES (?, ?)",
            [(phrase, vector.astype("<f2").tobytes()) for phrase, vector in vectors.items()],
        )
        db.executemany(
            "REPLACE INTO captions VALUES (?, ?, ?, ?)",
            [(*frame, descriptions[frame], phrase) for frame, phrase in phrases.items()],
        )
    captions.supersedes = False
    captions.vectors.update(vectors)
    captions.phrases.update(phrases)
