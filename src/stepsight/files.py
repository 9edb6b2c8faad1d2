"""Reading text, and writing files that are whole or absent."""

import hashlib
import json
import logging
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from stepsight.errors import StepsightError, UnreadableFileError

log = logging.getLogger(__name__)


def url_parts(place: Path | str) -> tuple[str, tuple[str, ...]] | None:
    """The scheme and path of an address, even after `Path` has made one slash of its two."""
    text = Path(place).as_posix()
    found = re.match(r"([a-z][a-z0-9+.-]+):(?:/|$)|(s3):", text, re.IGNORECASE)
    return ((found[1] or found[2]).lower(), Path(text[found.end() :]).parts) if found else None


def on_disk(path: Path | str) -> Path:
    """`path`, which must not be an address: that would make a folder named after its scheme."""
    if url := url_parts(path):
        raise StepsightError(
            f"{url[0]}://{'/'.join(url[1])}: this must be on a disk that this machine sees"
        )
    return Path(path)


def cache_folder() -> Path:
    """Where stepsight keeps what it can fetch or work out again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "stepsight")


def existing(path: Path | str) -> Path:
    """`path`, which must exist."""
    if not on_disk(path).exists():
        raise StepsightError(f"{path}: no such file or folder")
    return Path(path)


def read_text(path: Path) -> str:
    """The text of a file in any common encoding."""
    from bs4.dammit import UnicodeDammit

    # Asked alone, charset-normalizer takes short UTF-8 with emoji for Cyrillic.
    decoded = UnicodeDammit(existing(path).read_bytes(), user_encodings=["utf-8"])
    if not (encoding := decoded.original_encoding or "utf-8").startswith("utf"):
        log.warning("%s was read as %s; if its letters are wrong, save it as UTF-8", path, encoding)
    return decoded.unicode_markup or ""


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
    on_disk(path).parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{short_hash(path.name)}"
    partial = path.with_name(f"{prefix}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):  # another writer finished first, and tidied up
            partial.replace(path)
        for abandoned in path.parent.glob(f"{prefix}.*.partial"):  # left by a killed writer
            abandoned.unlink(missing_ok=True)
    except OSError as error:
        if error.filename is None and error.errno:  # a full disk names no file by itself
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text, all or nothing."""
    with replacing(path) as file:
        file.write(text.encode())
