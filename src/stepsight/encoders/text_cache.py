"""Text embeddings kept from one run to the next, so that a text waits for its model only once."""

import hashlib
import logging
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager

import numpy as np

from stepsight.files import cache_folder, short_hash
from stepsight.progress import bar
from stepsight.types import Array

log = logging.getLogger(__name__)


def cached_embeddings(
    model: object, texts: Sequence[str], embed: Callable[[Sequence[str]], Array], lot: int
) -> Array:
    """`embed(texts)` in float32. New texts go `lot` at a time, and a killed run keeps its lots.

    `model` is all else that the vectors depend on. Only a hash of each text is stored.
    """
    keys = {text: hashlib.sha256(text.encode(errors="replace")).digest() for text in texts}
    vectors: dict[str, Array] = {}
    with _store(model) as db:
        for text, key in keys.items():
            if found := db.execute("SELECT vector FROM texts WHERE key = ?", (key,)).fetchone():
                vectors[text] = np.frombuffer(found[0], "<f4")
    new = sorted(keys.keys() - vectors.keys(), key=lambda text: (len(text), text))
    with bar("embedding text", len(new), "text") as progress:
        for start in range(0, len(new), lot):
            some = new[start : start + lot]
            vectors.update(zip(some, embed(some).astype("<f4")))
            with _store(model) as db:
                entries = [(keys[text], vectors[text].tobytes()) for text in some]
                db.executemany("REPLACE INTO texts VALUES (?, ?)", entries)
            progress.update(len(some))
    return np.array([vectors[text] for text in texts])


@contextmanager
def _store(model: object) -> Iterator[sqlite3.Connection]:
    """The model's file. A cache that cannot be used costs time and nothing else."""
    file = cache_folder() / "texts" / f"{short_hash(model)}.sqlite"
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        db = _opened(str(file))
    except (OSError, sqlite3.Error) as error:
        log.info("not keeping text embeddings in %s: %s", file, error)
        db = _opened(":memory:")
    try:
        with closing(db), db:
            yield db
    except sqlite3.Error as error:
        log.info("not keeping text embeddings in %s: %s", file, error)


def _opened(file: str) -> sqlite3.Connection:
    db = sqlite3.connect(file)
    db.execute("CREATE TABLE IF NOT EXISTS texts (key BLOB PRIMARY KEY, vector BLOB NOT NULL)")
    return db
