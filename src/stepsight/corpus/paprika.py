"""Importing Paprika's feature layout: a folder for each video, of (segments, 3, width) arrays."""

import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from stepsight.cluster import Job, Workers, workers_at
from stepsight.corpus.added import Added
from stepsight.corpus.ingest import AddOptions, ingest
from stepsight.corpus.sources import Source
from stepsight.corpus.store import Corpus, Video, array_name, put_array
from stepsight.errors import UnreadableFileError
from stepsight.formats.paprika import SUBTITLE_FILE, VIDEO_FILE, read_sub_clips, sub_clip_seconds
from stepsight.formats.step_table import StepTable
from stepsight.progress import track
from stepsight.types import Labels


def import_video_folders(
    corpus: Path,
    folders: Mapping[str, Path],
    labels: Mapping[str, Labels],
    encoder: str | None,
    cluster: str | None,
) -> Added:
    """Store each sub-clip as a row, so that three rows are one of the paper's segments."""
    result, skipped = Added(), list[str]()
    with workers_at(cluster) as workers:
        sources, spacing = _evenly_spaced(folders, workers, skipped)
        if spacing:
            table = StepTable({name: labels[name] for name in folders if name in labels})
            result = ingest(corpus, sources, table, AddOptions(encoder, 1 / spacing), workers)
        if stored := result.added + result.unchanged:
            files = {name: folders[name] / SUBTITLE_FILE for name in stored}
            _import_subtitles(Corpus.open(corpus), files, workers, skipped)
    result.skipped += skipped
    result.labels_without_video = [name for name in labels if name not in folders]
    return result


def _evenly_spaced(
    folders: Mapping[str, Path], workers: Workers, skipped: list[str]
) -> tuple[list[Source], float | None]:
    """The videos whose sub-clips last as long as the first one's, and how long that is."""
    listed = [
        Source(name, "features", (folder / VIDEO_FILE,), folded=True)
        for name, folder in folders.items()
    ]
    sources, spacing = [], None
    spacings = workers.map(Job(_spacing, lambda source: source.paths), listed, skipped)
    for source, own in track(spacings, "timing", len(listed), "video"):
        if math.isclose(own, spacing := spacing or own, rel_tol=0.01):
            sources.append(source)
        else:
            cause = f"its sub-clips last {own:g} s, and the others' {spacing:g} s"
            skipped.append(f"{folders[source.name]}: {cause}")
    return sources, spacing


def _spacing(source: Source) -> float:
    return sub_clip_seconds(source.paths[0].parent)


def _import_subtitles(
    corpus: Corpus, files: Mapping[str, Path], workers: Workers, skipped: list[str]
) -> None:
    held = corpus.store.versions("subtitles")
    wanted = [
        (corpus.videos[name], file)
        for name, file in files.items()
        if array_name("subtitles", corpus.videos[name].fingerprint) not in held and file.exists()
    ]
    job = Job(partial(_put_subtitles, str(corpus)), lambda item: [item[1]], str(corpus))
    for _ in track(workers.map(job, wanted, skipped), "subtitles", len(wanted), "video"):
        pass


def _put_subtitles(address: str, item: tuple[Video, Path]) -> None:
    video, file = item
    rows = read_sub_clips(file)
    if len(rows) != video.rows:
        raise UnreadableFileError(file, f"it has {len(rows)} sub-clips, and the video {video.rows}")
    put_array(address, array_name("subtitles", video.fingerprint), rows)
