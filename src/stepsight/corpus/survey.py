"""A first look at the files to be added: which are new, and how long and wide they are."""

from collections.abc import Sequence
from dataclasses import dataclass

from stepsight.cluster import Job, Workers
from stepsight.corpus.added import Added
from stepsight.corpus.sources import Source
from stepsight.corpus.store import Corpus
from stepsight.errors import StepsightError
from stepsight.progress import track


@dataclass(frozen=True)
class Surveyed:
    """A feature file has a `shape`, and a video file may declare its `seconds`."""

    source: Source
    fingerprint: str
    pixel_files: list[str]
    shape: tuple[int, ...] | None = None
    seconds: float | None = None


def survey(
    sources: Sequence[Source], corpus: Corpus | None, replace: bool, workers: Workers, result: Added
) -> list[Surveyed]:
    """The sources that bring something new. The others are noted in `result`."""
    stored = corpus.videos if corpus and not replace else {}
    items = [(one, stored[one.name].fingerprint if one.name in stored else None) for one in sources]
    looked_at = workers.map(Job(_look, lambda item: item[0].paths), items, result.skipped)
    firsts: dict[str, Surveyed] = {}
    fresh = []
    for (source, known), found in track(looked_at, "reading", len(items), "file"):
        first = firsts.setdefault(source.name, found)
        if first.fingerprint != found.fingerprint:
            raise StepsightError(
                f"{first.source} and {source} differ but have one name; rename one"
            )
        if first is not found:
            continue
        if known not in (None, found.fingerprint):
            raise StepsightError(
                f"{source} differs from the stored video {source.name}; "
                "rename it, or pass --replace to store it in that one's place"
            )
        if known and found.pixel_files in ([], list(stored[source.name].sources)):
            result.unchanged.append(source.name)
        else:  # new, or moved
            fresh.append(found)
    return fresh


def _look(item: tuple[Source, str | None]) -> Surveyed:
    """Hash a source, and open it unless it has the fingerprint that is stored for its name."""
    source, known = item
    fingerprint, shape, seconds = source.fingerprint(), None, None
    if fingerprint != known and source.kind == "features":
        shape = source.stored_rows().shape
    elif fingerprint != known and source.kind == "video":
        from stepsight.media.video import declared_seconds

        seconds = declared_seconds(source.paths[0])
    return Surveyed(source, fingerprint, source.pixel_files(), shape, seconds)
