"""Storing labels: one spelling for each text, and a side of the split for each video."""

import hashlib
import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache

from stepsight.corpus.store import stored_labels
from stepsight.formats.step_table import UNNAMED_TASK
from stepsight.types import DEFAULT_SPLIT, Labels

TEST_SHARE = 0.25


def put_labels(db: sqlite3.Connection, labels: Mapping[str, Labels], seed: int) -> None:
    """Replace the named videos' labels. A video keeps its task and side unless given others."""
    stored, replaced = stored_labels(db, labels), (json.dumps(list(labels)),)
    others = "WHERE video NOT IN (SELECT value FROM json_each(?))"
    spell_task = _speller(db.execute(f"SELECT DISTINCT task FROM labels {others}", replaced))
    spell_step = _speller(db.execute(f"SELECT DISTINCT step FROM steps {others}", replaced))
    for name, given in labels.items():
        earlier = stored.get(name)
        task = spell_task(earlier.task if earlier and given.task == UNNAMED_TASK else given.task)
        splits = (earlier.splits if earlier else {}) | given.splits
        if not earlier or (earlier.task, earlier.splits) != (task, splits):
            db.execute("REPLACE INTO labels VALUES (?, ?, ?)", (name, task, json.dumps(splits)))
        steps = [(spell_step(one.step), one.start, one.end) for one in given.steps]
        if not earlier or steps != [(one.step, one.start, one.end) for one in earlier.steps]:
            db.execute("DELETE FROM steps WHERE video = ?", (name,))
            db.executemany(
                "INSERT INTO steps VALUES (?, ?, ?, ?, ?)",
                [(name, at, *step) for at, step in enumerate(steps)],
            )
    _give_sides(db, seed)


def _speller(known: sqlite3.Cursor) -> Callable[[str], str]:
    """Spells a text as it was first seen, whatever its case."""
    spellings = {text.casefold(): text for (text,) in reversed(known.fetchall())}
    return cache(lambda text: spellings.setdefault(text.casefold(), text))


def shuffled_key(name: str, seed: int) -> bytes:
    """Sorting names by this shuffles them, whatever other names are there."""
    return hashlib.sha256(f"{seed}:{name}".encode()).digest()


def _give_sides(db: sqlite3.Connection, seed: int) -> None:
    """Give stored videos with no split a side, so that a quarter of each task is for testing."""
    labelled = "FROM labels JOIN videos ON name = video"
    if not db.execute(f"SELECT 1 {labelled} WHERE splits = '{{}}'").fetchone():
        return
    by_task: dict[str, dict[str, str]] = defaultdict(dict)
    sides, unsplit = {}, set()  # copies of one recording share a side
    for name, task, splits, fingerprint in db.execute(
        f"SELECT video, task, splits, fingerprint {labelled} ORDER BY video"
    ):
        by_task[task][name] = fingerprint
        if not (own := json.loads(splits)):
            unsplit.add(name)
        elif DEFAULT_SPLIT in own:
            sides[fingerprint] = own[DEFAULT_SPLIT]
    for fingerprints in by_task.values():
        recordings = set(fingerprints.values())
        wanted = int(TEST_SHARE * (len(recordings) + 1))
        wanted -= sum(sides.get(recording) == "test" for recording in recordings)
        for name in sorted(unsplit & fingerprints.keys(), key=lambda one: shuffled_key(one, seed)):
            if fingerprints[name] not in sides:
                sides[fingerprints[name]] = "test" if wanted > 0 else "train"
                wanted -= 1
            splits = json.dumps({DEFAULT_SPLIT: sides[fingerprints[name]]})
            db.execute("UPDATE labels SET splits = ? WHERE video = ?", (splits, name))
