"""The SQLite catalogue of a corpus: its schema, its version and its transactions."""

import json
import random
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar

from stepsight.errors import StepsightError
from stepsight.storage import LostRaceError, store_at

T = TypeVar("T")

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
_COMMIT_SECONDS = 1.0


def is_corpus(corpus: Path | str) -> bool:
    """Whether a first write to `corpus` has been completed."""
    return _is_written(store_at(corpus).fetch(FILE_NAME))


def _is_written(file: Path) -> bool:
    if file.with_name(f"{FILE_NAME}-journal").exists():
        # If its writer was killed, reading undoes the write, which may have been the first.
        with suppress(sqlite3.Error), closing(sqlite3.connect(file, _WAIT_SECONDS)) as db:
            db.execute("SELECT * FROM sqlite_master")
    return file.is_file() and file.stat().st_size > 0


@contextmanager
def transaction(corpus: Path | str, *, write: bool = False) -> Iterator[sqlite3.Connection]:
    """A consistent view of the catalogue. A write lands whole or not at all.

    In a folder, writes take turns. In a bucket one may lose a race, which `update` handles.
    """
    store = store_at(corpus)
    with store.editing(FILE_NAME) if write else nullcontext(store.fetch(FILE_NAME)) as file:
        if not (write or _is_written(file)):
            raise StepsightError(f"{store} is not a corpus; `stepsight add` makes one")
        try:
            with closing(sqlite3.connect(file, _WAIT_SECONDS, isolation_level=None)) as db:
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                _prepare(store, db, write)
                yield db
                db.execute("COMMIT")
        except sqlite3.OperationalError as error:
            raise StepsightError(f"cannot use the corpus {store}: {error}") from error
        except sqlite3.DatabaseError as error:
            raise StepsightError(f"the corpus {store} is damaged: {error}") from error


def update(corpus: Path | str, change: Callable[[sqlite3.Connection], T]) -> T:
    """Apply `change` to the catalogue; again to the new one, if another writer came between."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        began = time.monotonic()
        try:
            with transaction(corpus, write=True) as db:
                return change(db)
        except LostRaceError:
            if time.monotonic() > deadline:
                raise
            time.sleep(random.SystemRandom().uniform(0, 2) * (time.monotonic() - began))


@contextmanager
def committing(commit: Callable[[list[T]], None]) -> Iterator[Callable[[T], None]]:
    """Gather entries, and `commit` them in batches and at the end, even of a failed run.

    Slower commits, as of a large catalogue in a bucket, are rarer: a tenth of the time at most.
    """
    waiting: list[T] = []
    due = 0.0

    def flush() -> None:
        nonlocal waiting, due
        batch, waiting, began = waiting, [], time.monotonic()
        commit(batch)
        due = time.monotonic() + max(_COMMIT_SECONDS, 9 * (time.monotonic() - began))

    def enter(entry: T) -> None:
        waiting.append(entry)
        if time.monotonic() >= due:
            flush()

    try:
        yield enter
    finally:
        if waiting:
            flush()


def get_setting(db: sqlite3.Connection, key: str) -> Any:
    """A stored JSON value, or None."""
    row = db.execute("SELECT value FROM settings WHERE key = ?", (key,)).fetchone()
    return json.loads(row[0]) if row else None


def put_setting(db: sqlite3.Connection, key: str, value: Any) -> None:
    db.execute("REPLACE INTO settings VALUES (?, ?)", (key, json.dumps(value)))


def _prepare(corpus: object, db: sqlite3.Connection, write: bool) -> None:
    version = db.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise StepsightError(
            f"the corpus {corpus} has format {version}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade stepsight"
        )
    if version == 0 and write:
        for statement in _SCHEMA:
            db.execute(statement)
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
