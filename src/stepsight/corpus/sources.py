"""The files that a video's rows come from."""

import hashlib
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stepsight.corpus.store import Kind
from stepsight.errors import StepsightError, UnreadableFileError
from stepsight.files import digest, existing
from stepsight.formats.features import FEATURE_SUFFIXES, as_rows, read_array
from stepsight.formats.paprika import read_sub_clips
from stepsight.formats.tables import tidy
from stepsight.media import VIDEO_SUFFIXES
from stepsight.types import Array, FeatureSpace


@dataclass(frozen=True)
class Source:
    """A video file, a feature file, or an ordered set of pictures.

    `pixels` is the video that a feature file was made from, if it is at hand for captions.
    A `columnwise` feature file is stored as (dimension, rows), and a `folded` one as
    (segments, sub-clips, dimension).
    """

    name: str
    kind: Kind
    paths: tuple[Path, ...]
    pixels: Path | None = None
    columnwise: bool = False
    folded: bool = False

    @classmethod
    def of(cls, path: Path, name: str | None = None) -> "Source":
        kind: Kind = "features" if path.suffix.lower() in FEATURE_SUFFIXES else "video"
        return cls(name or tidy(path.stem), kind, (path,))

    def __str__(self) -> str:
        return str(self.paths[0])

    def fingerprint(self) -> str:
        """A hash of its files. A folded file has that of a plain file of the same rows."""
        try:
            digests = [_npy_digest(self.stored_rows())] if self.folded else map(digest, self.paths)
            return hashlib.sha256("".join(digests).encode()).hexdigest()[:32]
        except OSError as error:
            raise UnreadableFileError(error.filename, error.strerror) from error

    def pixel_files(self) -> list[str]:
        paths = self.paths if self.kind != "features" else [self.pixels] if self.pixels else []
        return [str(path.resolve()) for path in paths]

    def stored_rows(self) -> Array:
        """(rows, dimension) of a feature file."""
        if self.folded:
            return read_sub_clips(self.paths[0])
        array = read_array(self.paths[0])
        return as_rows(array.T if self.columnwise else array, self)

    def rows(self, space: FeatureSpace) -> Array:
        """(rows, dimension): read from a feature file, or embedded by the encoder of `space`."""
        if self.kind == "features":
            return self.stored_rows()

        from stepsight.encoders.pictures import encoder_for
        from stepsight.encoders.videos import embed_file
        from stepsight.media.picture import read_picture

        if self.kind == "stills":
            return encoder_for(space, self).embed(map(read_picture, self.paths))
        return embed_file(self.paths[0], space)


def _npy_digest(rows: Array) -> str:
    np.save(file := io.BytesIO(), rows)
    return hashlib.sha256(file.getbuffer()).hexdigest()


def find_files(folder: Path, suffixes: frozenset[str]) -> Iterator[Path]:
    """The files of these kinds under `folder`, leaving out hidden ones and stored corpora."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name == "__MACOSX":
            continue
        if path.is_dir():
            links_back = path.is_symlink() and folder.resolve().is_relative_to(path.resolve())
            if not (links_back or any((path / own).exists() for own in _OWN_FOLDERS)):
                yield from find_files(path, suffixes)
        elif path.suffix.lower() in suffixes:
            yield path


_OWN_FOLDERS = ("corpus.sqlite", "model.json")


def find_sources(paths: Iterable[Path]) -> list[Source]:
    """The videos and feature files at or under `paths`."""
    sources: list[Source] = []
    for path in map(existing, paths):
        found = (
            list(find_files(path, VIDEO_SUFFIXES | FEATURE_SUFFIXES)) if path.is_dir() else [path]
        )
        if not found:
            raise StepsightError(f"{path}: no videos or feature files in this folder")
        sources += map(Source.of, found)
    return sources
