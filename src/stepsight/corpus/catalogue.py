"""The SQLite catalogue of a corpus: its schema, its version and its transactions."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from stepsight.errors import StepsightError

FORMAT_VERSION = 1
FILE_NAME = "corpus.sqlite"

_SCHEMA = (
    "CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    """CREATE TABLE videos (name TEXT PRIMARY KEY, rows INTEGER NOT NULL,
        fingerprint TEXT NOT NULL, kind TEXT NOT NULL, sources TEXT NOT NULL)""",
    "CREATE TABLE checksums (fingerprint TEXT PRIMARY KEY, checksum INTEGER NOT NULL)",
    "CREATE TABLE labels (video TEXT PRIMARY KEY, task TEXT NOT NULL, splits TEXT NOT NULL)",
    """CREATE TABLE steps (video TEXT, position INTEGER, step TEXT NOT NULL, start REAL NOT NULL,
        end REAL NOT NULL, PRIMARY KEY (video, position)) WITHOUT ROWID""",
    """CREATE TABLE captions (video TEXT, row INTEGER, description TEXT NOT NULL,
        phrase TEXT NOT NULL, PRIMARY KEY (video, row)) WITHOUT ROWID""",
    "CREATE TABLE phrases (phrase TEXT PRIMARY KEY, vector BLOB NOT NULL)",
    """CREATE TABLE subtitles (video TEXT, position INTEGER, text TEXT NOT NULL,
        start REAL NOT NULL, end REAL NOT NULL, PRIMARY KEY (video, position)) WITHOUT ROWID""",
)
_WAIT_SECONDS = 600


def is_corpus(folder: Path) -> bool:
    """Whether a first write to `folder` has been completed."""
    file = folder / FILE_NAME
    if file.with_name(f"{FILE_NAME}-journal").exists():
        # If its writer was killed, reading undoes the write, which may have been the first.
        with suppress(sqlite3.Error), closing(sqlite3.connect(file, _WAIT_SECONDS)) as db:
            db.execute("SELECT * FROM sqlite_master")
    return file.is_file() and file.stat().st_size > 0


@contextmanager
def transaction(folder: Path, *, write: bool = False) -> Iterator[sqlite3.Connection]:
    """A consistent view of the catalogue. Writes take turns, and land whole or not at all."""
    if write:
        folder.mkdir(parents=True, exist_ok=True)
    elif not is_corpus(folder):
        raise StepsightError(f"{folder} is not a corpus; `stepsight add` makes one")
    try:
        with closing(
            sqlite3.connect(folder / FILE_NAME, _WAIT_SECONDS, isolation_level=None)
        ) as db:
            db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            _prepare(folder, db, write)
            yield db
            db.execute("COMMIT")
    except sqlite3.OperationalError as error:
        raise StepsightError(f"cannot use the corpus {folder}: {error}") from error
    except sqlite3.DatabaseError as error:
        raise StepsightError(f"the corpus {folder} is damaged: {error}") from error


def get_setting(db: sqlite3.Connection, key: str) -> Any:
    """A stored JSON value, or None."""
    row = db.execute("SELECT value FROM settings WHERE key = ?", (key,)).fetchone()
    return json.loads(row[0]) if row else None


def put_setting(db: sqlite3.Connection, key: str, value: Any) -> None:
    db.execute("REPLACE INTO settings VALUES (?, ?)", (key, json.dumps(value)))


def _prepare(folder: Path, db: sqlite3.Connection, write: bool) -> None:
    version = db.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise StepsightError(
            f"the corpus {folder} has format {version}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade stepsight"
        )
    if version == 0 and write:
        for statement in _SCHEMA:
            db.execute(statement)
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
