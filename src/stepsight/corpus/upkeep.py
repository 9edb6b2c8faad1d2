"""Removing videos, renaming steps, and verifying a corpus."""

from collections.abc import Iterable
from pathlib import Path

from stepsight.corpus.catalogue import transaction
from stepsight.corpus.store import Corpus, checksum, feature_file
from stepsight.errors import StepsightError
from stepsight.formats.tables import named, tidy
from stepsight.progress import track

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
    if unknown := [
        name for name in names if name not in {*opened.videos, *opened.labels_without_video}
    ]:
        raise StepsightError(
            f"the corpus {corpus} has no video {unknown[0]!r}; nothing was removed"
        )
    with transaction(opened.path, write=True) as db:
        for table in ["steps"] if labels_only else _BY_VIDEO:
            db.executemany(
                f"DELETE FROM {table} WHERE {_BY_VIDEO[table]} = ?", [(name,) for name in names]
            )
        in_use = {fingerprint for (fingerprint,) in db.execute("SELECT fingerprint FROM videos")}
    for fingerprint in {
        opened.videos[name].fingerprint for name in names if name in opened.videos
    } - in_use:
        feature_file(opened.path, fingerprint).unlink(missing_ok=True)


def rename_step(corpus: Path | str, old: str, new: str, *, task: str | None = None) -> int:
    """Rename a step in every task, or in one, and return how many labels changed.

    Renaming a step to the name of another merges the two.
    """
    folder = Corpus.open(corpus).path
    if not tidy(new):
        raise StepsightError("the new name is empty")
    with transaction(folder, write=True) as db:
        pairs = db.execute(
            "SELECT DISTINCT task, step FROM steps JOIN labels USING (video)"
        ).fetchall()
        task = named(task, [own for own, _ in pairs], "task") if task else None
        old = named(old, [step for own, step in pairs if task in (None, own)], "step", whole=True)
        spellings = {step.casefold(): step for _, step in pairs if step != old}
        return db.execute(
            "UPDATE steps SET step = ?1 WHERE step = ?2 AND "
            "(?3 IS NULL OR video IN (SELECT video FROM labels WHERE task = ?3))",
            (spellings.get(tidy(new).casefold(), tidy(new)), old, task),
        ).rowcount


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
        try:
            found = checksum(opened.features(video))
        except StepsightError as error:
            problems.append(str(error))
            continue
        if found != checksums.get(video.fingerprint):
            problems.append(
                f"the features of {video.name} have changed; add it again with --replace"
            )
    return problems
