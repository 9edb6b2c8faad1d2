"""Adding to a corpus: check all that can be checked, then store one video at a time."""

import dataclasses
import json
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from stepsight import limits
from stepsight.corpus.catalogue import is_corpus, put_setting, transaction
from stepsight.corpus.labels import put_labels
from stepsight.corpus.sources import Source, find_sources
from stepsight.corpus.store import Corpus, checksum, feature_file, stored_labels, stored_space
from stepsight.encoders import DEFAULT_ENCODER
from stepsight.errors import FeatureMismatchError, StepsightError, UnreadableFileError
from stepsight.files import replacing
from stepsight.formats.annotations import LabelOptions, read_labels
from stepsight.formats.features import require_width
from stepsight.formats.step_table import StepTable
from stepsight.formats.tables import tidy
from stepsight.progress import track
from stepsight.types import EXTERNAL, FeatureSpace

_COMMIT_SECONDS = 1.0


@dataclass
class Added:
    """What a call to `add` did. `skipped` has a message for each file that could not be used."""

    added: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    labels_without_video: list[str] = field(default_factory=list)

    @contextmanager
    def skipping(self) -> Iterator[None]:
        """Note an unreadable file and go on."""
        try:
            yield
        except UnreadableFileError as error:
            self.skipped.append(str(error))


@dataclass(frozen=True)
class AddOptions:
    """`encoder` and `rate` default to the corpus's own, or to SigLIP 2 at one row a second.

    `seed` splits videos that are given no split. `replace` lets a changed file take the place
    of the stored video of its name.
    """

    encoder: str | None = None
    rate: float | None = None
    seed: int = 0
    replace: bool = False


def add(
    corpus: Path | str,
    paths: Iterable[Path | str] | Path | str = (),
    *,
    steps: Path | str | None = None,
    encoder: str | None = None,
    rate: float | None = None,
    seed: int = 0,
    replace: bool = False,
    task: str | None = None,
    fps: float | None = None,
    tier: str | None = None,
) -> Added:
    """Add videos or feature files, or folders of them, and the labels in `steps`.

    `steps` is a table or an annotation tool's export, and replaces the labels of the videos that
    it names. `task` is their task; `fps` and `tier` are as in `LabelOptions`.

    Unreadable files are skipped and reported. Other bad input raises StepsightError before
    anything is written. A repeated or interrupted call does only the work that is left.
    """
    given = [paths] if isinstance(paths, str | Path) else paths
    sources, table = find_sources(map(Path, given)), StepTable()
    if fps is not None and not 0 < fps < math.inf:
        raise StepsightError("the frames a second must be above 0")
    if steps:
        # In the action-segmentation layout, frames are feature rows.
        frames = fps or (rate if (Path(steps) / "groundTruth").is_dir() else None)
        table = read_labels(
            Path(steps),
            LabelOptions(frames, tier, lambda name: _frame_rate(name, sources, Path(corpus))),
        )
    for name, labels in table.labels.items() if task else ():
        table.labels[name] = dataclasses.replace(labels, task=tidy(str(task)))
    if table.columnwise and not any(source.kind == "video" for source in sources):
        own = {path.resolve() for path in table.columnwise}
        sources = [source for source in sources if source.paths[0].resolve() not in own]
        sources += [
            dataclasses.replace(Source.of(path), columnwise=True) for path in table.columnwise
        ]
        rate = rate or fps
    sources += [Source(name, "stills", tuple(files)) for name, files in table.pictures.items()]
    if not sources and not table.labels:
        raise StepsightError("nothing to add: give videos, feature files or a step table")
    return ingest(Path(corpus), sources, table, AddOptions(encoder, rate, seed, replace))


def _frame_rate(name: str, sources: Sequence[Source], folder: Path) -> float | None:
    """The frames a second of a video that is being added, or was added before."""
    from stepsight.media.video import frame_rate

    files = [
        source.paths[0] for source in sources if source.name == name and source.kind == "video"
    ]
    if is_corpus(folder) and (stored := Corpus.open(folder).videos.get(name)):
        files += [Path(file) for file in stored.sources if Path(file).exists()]
    return frame_rate(files[0]) if files else None


def ingest(folder: Path, sources: Sequence[Source], table: StepTable, options: AddOptions) -> Added:
    """Store `sources` and the labels of `table` in the corpus at `folder`."""
    if folder.is_file() or (folder / "model.json").exists():
        raise StepsightError(f"{folder} is not a corpus, and cannot become one")
    if options.rate is not None and not 0 < options.rate <= limits.RATE_HZ:
        raise StepsightError(f"the rate must be above 0 and at most {limits.RATE_HZ} rows a second")
    corpus = Corpus.open(folder) if is_corpus(folder) or not sources else None
    result = Added()
    fresh = _not_yet_stored(sources, corpus, options, result)
    shapes, seconds = _inspect(fresh, result)
    fresh = {source: mark for source, mark in fresh.items() if source.name in seconds}
    space = _space_for(list(fresh), shapes, corpus, options)
    if space is None:
        return result

    stored = corpus.videos.values() if corpus else []
    seconds |= {source.name: shape[0] / space.rate for source, shape in shapes.items()}
    seconds = {v.name: v.rows / space.rate for v in stored if v.kind != "stills"} | seconds
    if corpus and corpus.labels_without_video:
        table = _with_waiting_labels(table, corpus)
    for name, length in seconds.items():
        if length and (problem := _overrun(table, name, length, space)):
            raise StepsightError(problem)

    _store(folder, fresh, space, table, options, result)
    if is_corpus(folder):
        with transaction(folder, write=True) as db:
            put_labels(db, table.labels, options.seed)
            present = {name for (name,) in db.execute("SELECT name FROM videos")}
        result.labels_without_video = [name for name in table.labels if name not in present]
    return result


def _with_waiting_labels(table: StepTable, corpus: Corpus) -> StepTable:
    """`table` with the labels that were stored ahead of their videos, to be checked as well."""
    with transaction(corpus.path) as db:
        stored = stored_labels(db)
    waiting = {
        name: stored[name] for name in corpus.labels_without_video if name not in table.labels
    }
    places = dict.fromkeys(waiting, f"the labels stored in {corpus.path}")
    return StepTable(waiting | table.labels, places | table.last_rows)


def _not_yet_stored(
    sources: Sequence[Source], corpus: Corpus | None, options: AddOptions, result: Added
) -> dict[Source, str]:
    """The sources that bring something new, with their fingerprints."""
    seen: dict[str, tuple[Source, str]] = {}
    fresh = {}
    for source in track(sources, "reading", len(sources), "file"):
        with result.skipping():
            try:
                fingerprint = source.fingerprint()
            except OSError as error:
                raise UnreadableFileError(error.filename, error.strerror) from error
            first, first_fingerprint = seen.setdefault(source.name, (source, fingerprint))
            if first_fingerprint != fingerprint:
                raise StepsightError(f"{first} and {source} differ but have one name; rename one")
            if first is not source:
                continue
            stored = corpus.videos.get(source.name) if corpus else None
            if stored is None or options.replace:
                fresh[source] = fingerprint
            elif stored.fingerprint != fingerprint:
                raise StepsightError(
                    f"{source} differs from the stored video {source.name}; "
                    "rename it, or pass --replace to store it in that one's place"
                )
            elif source.pixel_files() not in ([], list(stored.sources)):
                fresh[source] = fingerprint  # it has moved; its stored rows are reused
            else:
                result.unchanged.append(source.name)
    return fresh


def _inspect(
    sources: dict[Source, str], result: Added
) -> tuple[dict[Source, tuple[int, ...]], dict[str, float]]:
    """The shape of each feature file, and each readable source's declared seconds, or 0."""
    shapes, seconds = {}, {}
    for source in track(sources, "checking", len(sources), "file"):
        with result.skipping():
            length = None
            if source.kind == "features":
                shapes[source] = source.stored_rows().shape
            elif source.kind == "video":
                from stepsight.media.video import declared_seconds

                length = declared_seconds(source.paths[0])
            seconds[source.name] = length or 0.0
    return shapes, seconds


def _space_for(
    sources: list[Source],
    shapes: dict[Source, tuple[int, ...]],
    corpus: Corpus | None,
    options: AddOptions,
) -> FeatureSpace | None:
    """The one space that the corpus and all the sources share; None if there is neither."""
    space, holder = (corpus.space, f"the corpus {corpus.path}") if corpus else (None, "")
    rate = options.rate or (space.rate if space else 1.0)
    encoder = options.encoder
    if encoder and Path(encoder).is_dir():
        encoder = str(Path(encoder).resolve())

    def admit(other: FeatureSpace, newcomer: str) -> None:
        nonlocal space, holder
        if space is None:
            space, holder = other, newcomer
        space.require(other, holder=holder, newcomer=newcomer)

    if seen := next((source for source in sources if source.kind != "features"), None):
        from stepsight.encoders.pictures import picture_encoder

        if space and space.encoder == EXTERNAL:
            raise FeatureMismatchError(
                f"{seen} needs an encoder, but {holder} has features of {space}"
            )
        name = encoder or (space.encoder if space else DEFAULT_ENCODER)
        revision = space.revision if space and space.encoder == name else None
        admit(picture_encoder(name, revision).space(rate), str(seen))
    widths = [shape[1] for shape in shapes.values()]
    usual_width = int(np.bincount(widths).argmax()) if widths else 0
    for source, shape in sorted(shapes.items(), key=lambda item: item[1][1] != usual_width):
        require_width(shape, space.dimension if space else usual_width, source, holder)
        admit(FeatureSpace(encoder or EXTERNAL, shape[1], rate), str(source))
    if space and not sources:
        admit(FeatureSpace(encoder or space.encoder, space.dimension, rate), "this command")
    return space


def _overrun(table: StepTable, name: str, seconds: float, space: FeatureSpace) -> str | None:
    """A message if a video's labels end far past the video. A little past is clamped."""
    if name not in table.last_rows:
        return None
    end = max((label.end for label in table.labels[name].steps), default=0)
    if end <= seconds * 1.05 + 5 + 1 / space.rate:
        return None
    return (
        f"{table.last_rows[name]}: the step ends at {end:g} s, but {name} "
        f"is {seconds:.0f} s long. Times are seconds, not frames or milliseconds, and feature "
        f"files have {space.rate:g} rows a second unless --rate says otherwise"
    )


def _store(
    folder: Path,
    sources: dict[Source, str],
    space: FeatureSpace,
    table: StepTable,
    options: AddOptions,
    result: Added,
) -> None:
    """Write each source's rows, and enter them in the catalogue about once a second."""
    waiting: list[tuple[str, int, str, str, str]] = []
    checksums: dict[str, int] = {}

    def commit() -> None:
        with transaction(folder, write=True) as db:
            if held := stored_space(db):  # another process may have made the corpus meanwhile
                held.require(space, holder=f"the corpus {folder}", newcomer="this command")
            else:
                put_setting(db, "space", asdict(space))
            db.executemany(
                "DELETE FROM captions WHERE video = ?1 AND video IN "
                "(SELECT name FROM videos WHERE name = ?1 AND fingerprint != ?2)",
                [(entry[0], entry[2]) for entry in waiting],
            )
            db.executemany("REPLACE INTO videos VALUES (?, ?, ?, ?, ?)", waiting)
            db.executemany("REPLACE INTO checksums VALUES (?, ?)", checksums.items())
        result.added += [entry[0] for entry in waiting]
        waiting.clear()
        checksums.clear()

    # Rows left by a run that never made the catalogue may be another encoder's.
    committed, may_reuse = 0.0, is_corpus(folder) and not options.replace
    for source, fingerprint in track(sources.items(), "adding", len(sources), "video"):
        with result.skipping():
            file = feature_file(folder, fingerprint)
            reuse = may_reuse and file.exists()
            rows = np.load(file, mmap_mode="r") if reuse else source.rows(space)
            seconds = len(rows) / space.rate
            if source.kind == "video" and (problem := _overrun(table, source.name, seconds, space)):
                raise UnreadableFileError(source, problem)
            if not reuse:
                with replacing(file) as target:
                    np.save(target, rows)
            checksums[fingerprint] = checksum(rows)
            pixels = json.dumps(source.pixel_files())
            waiting.append((source.name, len(rows), fingerprint, source.kind, pixels))
        if waiting and time.monotonic() - committed > _COMMIT_SECONDS:
            commit()
            committed = time.monotonic()
    if waiting:
        commit()
