"""Adding to a corpus: check all that can be checked, then store one video at a time."""

import dataclasses
import math
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from stepsight import limits
from stepsight.cluster import Workers, workers_at
from stepsight.corpus.added import Added
from stepsight.corpus.admission import require_labels_to_fit, shared_space, with_waiting_labels
from stepsight.corpus.catalogue import is_corpus, update
from stepsight.corpus.labels import put_labels
from stepsight.corpus.sources import Source, find_sources
from stepsight.corpus.store import Corpus
from stepsight.corpus.survey import survey
from stepsight.corpus.writing import store_videos
from stepsight.errors import StepsightError
from stepsight.formats.annotations import LabelOptions, read_labels
from stepsight.formats.step_table import StepTable
from stepsight.formats.tables import tidy
from stepsight.storage import store_at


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
    cluster: str | None = None,
) -> Added:
    """Add videos or feature files, or folders of them, and the labels in `steps`.

    `steps` is a table or an annotation tool's export, and replaces the labels of the videos that
    it names. `task` is their task; `fps` and `tier` are as in `LabelOptions`. `cluster`
    is the address of a Ray cluster to do the work on.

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
            LabelOptions(frames, tier, lambda name: _frame_rate(name, sources, corpus)),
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
    with workers_at(cluster) as workers:
        return ingest(corpus, sources, table, AddOptions(encoder, rate, seed, replace), workers)


def _frame_rate(name: str, sources: Sequence[Source], corpus: Path | str) -> float | None:
    """The frames a second of a video that is being added, or was added before."""
    from stepsight.media.video import frame_rate

    files = [
        source.paths[0] for source in sources if source.name == name and source.kind == "video"
    ]
    if is_corpus(corpus) and (stored := Corpus.open(corpus).videos.get(name)):
        files += [Path(file) for file in stored.sources if Path(file).exists()]
    return frame_rate(files[0]) if files else None


def ingest(
    place: Path | str,
    sources: Sequence[Source],
    table: StepTable,
    options: AddOptions,
    workers: Workers,
) -> Added:
    """Store `sources` and the labels of `table` in the corpus at `place`."""
    store = store_at(place)
    if store.folder.is_file() or store.fetch("model.json").exists():
        raise StepsightError(f"{store} is not a corpus, and cannot become one")
    if options.rate is not None and not 0 < options.rate <= limits.RATE_HZ:
        raise StepsightError(f"the rate must be above 0 and at most {limits.RATE_HZ} rows a second")
    corpus = Corpus.open(place) if is_corpus(place) or not sources else None
    result = Added()
    fresh = survey(sources, corpus, options.replace, workers, result)
    space = shared_space(fresh, corpus, options.encoder, options.rate)
    if space is None:
        return result
    if corpus and corpus.labels_without_video:
        table = with_waiting_labels(table, corpus)
    require_labels_to_fit(table, fresh, corpus, space)
    store_videos(str(store), corpus, fresh, space, table, options.replace, workers, result)

    def label(db: sqlite3.Connection) -> list[str]:
        put_labels(db, table.labels, options.seed)
        present = {name for (name,) in db.execute("SELECT name FROM videos")}
        return [name for name in table.labels if name not in present]

    if corpus or result.added:
        result.labels_without_video = update(place, label)
    return result
