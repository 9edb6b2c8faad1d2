"""Storing videos: a worker writes each one's rows, and only then does the catalogue name them."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial

from stepsight.cluster import Job, Workers
from stepsight.corpus.added import Added
from stepsight.corpus.admission import overrun
from stepsight.corpus.catalogue import committing, put_setting, update
from stepsight.corpus.store import Corpus, array_name, checksum, put_array, stored_space
from stepsight.corpus.survey import Surveyed
from stepsight.corpus.upkeep import discard_unused
from stepsight.formats.step_table import StepTable
from stepsight.progress import track
from stepsight.types import FeatureSpace


@dataclass(frozen=True)
class _Rows:
    """A file of rows in the store. The checksum is None if the catalogue has it already."""

    count: int
    checksum: int | None = None


_Entry = tuple[Surveyed, _Rows]


def store_videos(
    address: str,
    corpus: Corpus | None,
    fresh: Sequence[Surveyed],
    space: FeatureSpace,
    table: StepTable,
    replace: bool,
    workers: Workers,
    result: Added,
) -> None:
    """Store `fresh` at `address`, where `corpus` is what was there, and note each in `result`."""
    before = corpus.videos if corpus else {}
    held = {} if replace else {video.fingerprint: _Rows(video.rows) for video in before.values()}
    unused = {before[one.source.name].fingerprint for one in fresh if one.source.name in before}

    def commit(entries: list[_Entry]) -> None:
        update(address, lambda db: _enter(db, address, space, entries))
        result.added += [one.source.name for one, _ in entries]

    with committing(commit) as enter:
        written = _written(address, fresh, space, held, workers, result.skipped)
        for one, rows in track(written, "adding", len(fresh), "video"):
            problem = overrun(table, one.source.name, rows.count / space.rate, space)
            if problem and one.source.kind == "video":
                result.skipped.append(f"{one.source}: {problem}")
                unused.add(one.fingerprint)
            else:
                enter((one, rows))
    if unused and (corpus or result.added):
        discard_unused(address, unused)


def _written(
    address: str,
    fresh: Sequence[Surveyed],
    space: FeatureSpace,
    held: dict[str, _Rows],
    workers: Workers,
    skipped: list[str],
) -> Iterator[_Entry]:
    """Each source once its rows are in the store. Moved files and copies are not embedded again."""
    copies = defaultdict(list)
    for one in fresh:
        if one.fingerprint in held:
            yield one, held[one.fingerprint]
        else:
            copies[one.fingerprint].append(one)
    firsts = [same[0] for same in copies.values()]
    embeds = any(one.source.kind != "features" for one in firsts)
    job = Job(
        partial(_write_rows, address, space), lambda one: one.source.paths, address, heavy=embeds
    )
    for first, rows in workers.map(job, firsts, skipped):
        yield from ((one, rows) for one in copies.pop(first.fingerprint))
    for first, *others in copies.values():
        skipped += [f"{one.source}: it is a copy of the unusable {first.source}" for one in others]


def _write_rows(address: str, space: FeatureSpace, one: Surveyed) -> _Rows:
    rows = one.source.rows(space)
    put_array(address, array_name("features", one.fingerprint), rows)
    return _Rows(len(rows), checksum(rows))


def _enter(
    db: sqlite3.Connection, address: str, space: FeatureSpace, entries: Sequence[_Entry]
) -> None:
    if held := stored_space(db):  # another process may have made the corpus meanwhile
        held.require(space, holder=f"the corpus {address}", newcomer="this command")
    else:
        put_setting(db, "space", asdict(space))
    for one, rows in entries:
        name, fingerprint = one.source.name, one.fingerprint
        db.execute(
            "DELETE FROM captions WHERE video = ?1 AND video IN "
            "(SELECT name FROM videos WHERE name = ?1 AND fingerprint != ?2)",
            (name, fingerprint),
        )
        db.execute(
            "REPLACE INTO videos VALUES (?, ?, ?, ?, ?)",
            (name, rows.count, fingerprint, one.source.kind, json.dumps(one.pixel_files)),
        )
        if rows.checksum is not None:
            db.execute("REPLACE INTO checksums VALUES (?, ?)", (fingerprint, rows.checksum))
