"""Removing videos, renaming steps, and verifying a corpus."""

import sqlite3
from collections.abc import Iterable
from pathlib import Path

from stepsight.corpus.catalogue import transaction, update
from stepsight.corpus.store import Corpus, array_name, checksum
from stepsight.errors import StepsightError
from stepsight.formats.tables import named, tidy
from stepsight.progress import track
from stepsight.storage import store_at

_BY_VIDEO = {
    "videos": "name",
    "labels": "video",
    "steps": "video",
    "captions": "video",
    "subtitles": "video",
}


def remove(corpus: Path | str, videos: Iterable[str], *, labels_only: bool = False) -> None:
    """Take videos, or only their labelled steps, out of a corpus. Their source files stay."""
    opened, names = Corpus.open(corpus), [videos] if isinstance(videos, str) else list(videos)
    known = {*opened.videos, *opened.labels_without_video}
    if unknown := [name for name in names if name not in known]:
        raise StepsightError(
            f"the corpus {opened} has no video {unknown[0]!r}; nothing was removed"
        )

    def delete(db: sqlite3.Connection) -> None:
        for table in ["steps"] if labels_only else _BY_VIDEO:
            db.executemany(
                f"DELETE FROM {table} WHERE {_BY_VIDEO[table]} = ?", [(name,) for name in names]
            )

    update(corpus, delete)
    discard_unused(
        corpus, {opened.videos[name].fingerprint for name in names if name in opened.videos}
    )


def discard_unused(corpus: Path | str, fingerprints: set[str]) -> None:
    """Delete the files of those of these recordings that no video has any more."""
    with transaction(corpus) as db:
        in_use = {fingerprint for (fingerprint,) in db.execute("SELECT fingerprint FROM videos")}
    store = store_at(corpus)
    for fingerprint in fingerprints - in_use:
        store.delete(array_name("features", fingerprint))
        store.delete(array_name("subtitles", fingerprint))


def rename_step(corpus: Path | str, old: str, new: str, *, task: str | None = None) -> int:
    """Rename a step in every task, or in one, and return how many labels changed.

    Renaming a step to the name of another merges the two.
    """
    folder = Corpus.open(corpus).path
    if not tidy(new):
        raise StepsightError("the new name is empty")

    def rename(db: sqlite3.Connection) -> int:
        pairs = db.execute(
            "SELECT DISTINCT task, step FROM steps JOIN labels USING (video)"
        ).fetchall()
        within = named(task, [own for own, _ in pairs], "task") if task else None
        steps = [step for own, step in pairs if within in (None, own)]
        renamed = named(old, steps, "step", whole=True)
        spellings = {step.casefold(): step for _, step in pairs if step != renamed}
        return db.execute(
            "UPDATE steps SET step = ?1 WHERE step = ?2 AND "
            "(?3 IS NULL OR video IN (SELECT video FROM labels WHERE task = ?3))",
            (spellings.get(tidy(new).casefold(), tidy(new)), renamed, within),
        ).rowcount

    return update(folder, rename)


def verify(corpus: Path | str) -> list[str]:
    """Read everything that is stored, and return a message for each piece that is damaged."""
    opened = Corpus.open(corpus)
    with transaction(opened.path) as db:
        problems = [
            f"the catalogue: {text}"
            for (text,) in db.execute("PRAGMA integrity_check")
            if text != "ok"
        ]
        checksums = dict(db.execute("SELECT fingerprint, checksum FROM checksums"))
    for video in track(opened.videos.values(), "verifying", len(opened.videos), "video"):
        with opened.store.borrowing(array_name("features", video.fingerprint)) as file:
            try:
                found = checksum(opened.rows_in(file, video))
            except StepsightError as error:
                problems.append(str(error))
                continue
        if found != checksums.get(video.fingerprint):
            problems.append(
                f"the features of {video.name} have changed; add it again with --replace"
            )
    return problems
