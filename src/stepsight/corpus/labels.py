"""Storing labels: one spelling for each text, and a side of the split for each video."""

import hashlib
import json
import sqlite3
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from stepsight.corpus.store import stored_labels
from stepsight.formats.step_table import UNNAMED_TASK
from stepsight.types import DEFAULT_SPLIT, Labels, Segment

TEST_SHARE = 0.25


def put_labels(db: sqlite3.Connection, labels: Mapping[str, Labels], seed: int) -> None:
    """Replace the named videos' labels. A video keeps its task and side unless given others."""
    stored = stored_labels(db)
    spellings: dict[str, str] = {}
    task_spellings: dict[str, str] = {}
    kept = {name: known for name, known in stored.items() if name not in labels}
    for name, known in (kept | dict(labels)).items():
        task = stored[name].task if known.task == UNNAMED_TASK and name in stored else known.task
        task = task_spellings.setdefault(task.casefold(), task)
        steps = tuple(
            Segment(spellings.setdefault(one.step.casefold(), one.step), one.start, one.end)
            for one in known.steps
        )
        earlier = stored[name].splits if name in stored else {}
        kept[name] = Labels(task, steps, earlier | known.splits)

    fingerprints = dict(db.execute("SELECT name, fingerprint FROM videos"))
    for name, known in _with_sides(kept, fingerprints, seed).items():
        if known != stored.get(name):
            db.execute(
                "REPLACE INTO labels VALUES (?, ?, ?)", (name, known.task, json.dumps(known.splits))
            )
            db.execute("DELETE FROM steps WHERE video = ?", (name,))
            db.executemany(
                "INSERT INTO steps VALUES (?, ?, ?, ?, ?)",
                [(name, at, one.step, one.start, one.end) for at, one in enumerate(known.steps)],
            )


def shuffled_key(name: str, seed: int) -> bytes:
    """Sorting names by this shuffles them, whatever other names are there."""
    return hashlib.sha256(f"{seed}:{name}".encode()).digest()


def _with_sides(
    labels: dict[str, Labels], fingerprints: Mapping[str, str], seed: int
) -> dict[str, Labels]:
    """Give stored videos with no split a side, so that a quarter of each task is for testing."""
    by_task = defaultdict(list)
    for name in sorted(labels.keys() & fingerprints, key=lambda name: shuffled_key(name, seed)):
        by_task[labels[name].task].append(name)
    # Copies of one recording share a side.
    sides = {
        fingerprints[name]: known.splits[DEFAULT_SPLIT]
        for name, known in labels.items()
        if name in fingerprints and DEFAULT_SPLIT in known.splits
    }
    result = dict(labels)
    for names in by_task.values():
        recordings = {fingerprints[name] for name in names}
        wanted = int(TEST_SHARE * (len(recordings) + 1))
        wanted -= sum(sides.get(recording) == "test" for recording in recordings)
        for name in names:
            if labels[name].splits:
                continue
            if fingerprints[name] not in sides:
                sides[fingerprints[name]] = "test" if wanted > 0 else "train"
                wanted -= 1
            result[name] = replace(labels[name], splits={DEFAULT_SPLIT: sides[fingerprints[name]]})
    return result
