"""Reading text, and writing files that are whole or absent."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from stepsight.errors import StepsightError, UnreadableFileError


def existing(path: Path | str) -> Path:
    """`path`, which must exist."""
    if not Path(path).exists():
        raise StepsightError(f"{path}: no such file or folder")
    return Path(path)


def read_text(path: Path) -> str:
    """The text of a file in any common encoding."""
    import charset_normalizer

    text = charset_normalizer.from_path(existing(path)).best()
    if text is None:
        raise UnreadableFileError(path, "not a text file")
    return str(text)


def read_json(path: Path) -> Any:
    """The value in a JSON file."""
    try:
        return json.loads(existing(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise UnreadableFileError(path, f"not valid JSON ({error})") from error


def digest(path: Path) -> str:
    """The SHA-256 of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def short_hash(value: object) -> str:
    """A file name that changes whenever the value's `repr` does."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text, all or nothing."""
    with replacing(path) as file:
        file.write(text.encode())
