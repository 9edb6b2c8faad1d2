"""Importing a benchmark: its labels, and whichever of its feature or video files are at hand."""

import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from stepsight.cluster import workers_at
from stepsight.corpus.added import Added
from stepsight.corpus.catalogue import put_setting, update
from stepsight.corpus.ingest import AddOptions, ingest
from stepsight.corpus.paprika import import_video_folders
from stepsight.corpus.sources import Source, find_files
from stepsight.corpus.store import Corpus
from stepsight.errors import StepsightError
from stepsight.files import existing
from stepsight.formats.benchmarks import read_benchmark
from stepsight.formats.features import FEATURE_SUFFIXES
from stepsight.formats.paprika import read_video_tasks, video_folders
from stepsight.formats.step_table import StepTable
from stepsight.media import VIDEO_SUFFIXES
from stepsight.types import DEFAULT_SPLIT, Labels

# Where the published releases keep their features, in order of preference.
_FEATURE_FOLDERS = ("processed_data", "full_npy", "crosstask_features", "features")


def import_benchmark(
    name: str,
    root: Path | str,
    corpus: Path | str,
    *,
    features: Path | str | None = None,
    videos: Path | str | None = None,
    encoder: str | None = None,
    rate: float | None = None,
    cluster: str | None = None,
) -> Added:
    """Import "crosstask", "coin", "niv" or "howto100m" from the label files under `root`.

    Features come from `features`, or from the release's usual folder, as one file for each video
    or in Paprika's layout, which states its own rate. Video files, from
    `videos` or root/videos, are embedded if there are no features and else kept for captions.
    The result's `labels_without_video` names the listed videos that have no file. `cluster` is
    the address of a Ray cluster to do the work on.
    """
    root, corpus = Path(root), Path(corpus)
    if name == "howto100m":
        folders, labels = _howto100m(existing(root), existing(features or root))
        return _named(corpus, name, import_video_folders(corpus, folders, labels, encoder, cluster))
    listed = read_benchmark(name, root)
    usual = next((root / sub for sub in _FEATURE_FOLDERS if (root / sub).is_dir()), None)
    if nested := video_folders(Path(features or usual or root)):
        folders = {one.name: path for one in listed if (path := _first(one.aliases, nested))}
        if not folders:
            raise StepsightError(
                f"{features or root}: no folder here is named after a {name} video"
            )
        labels = {video.name: video.labels for video in listed}
        return _named(corpus, name, import_video_folders(corpus, folders, labels, encoder, cluster))
    feature_files = _by_stem(Path(features) if features else usual, FEATURE_SUFFIXES)
    beside = root / "videos" if (root / "videos").is_dir() else None
    video_files = _by_stem(Path(videos) if videos else beside, VIDEO_SUFFIXES)

    sources = []
    for video in listed:
        pixels = _first(video.aliases, video_files)
        if path := _first(video.aliases, feature_files) if feature_files else pixels:
            sources.append(replace(Source.of(path, video.name), pixels=pixels))
    if not sources:
        raise StepsightError(
            f"{root}: none of the {len(listed)} listed videos has a feature or video file, such "
            f"as {listed[0].aliases[0]}.npy; give their folder with --features or --videos"
        )
    table = StepTable({video.name: video.labels for video in listed})
    with workers_at(cluster) as workers:
        added = ingest(corpus, sources, table, AddOptions(encoder, rate), workers)
    return _named(corpus, name, added)


def _howto100m(root: Path, features: Path) -> tuple[dict[str, Path], dict[str, Labels]]:
    """Its videos serve for pre-training alone, so none is set aside for testing."""
    if not (folders := video_folders(features)):
        raise StepsightError(f"{features}: no feats/VIDEO/video.npy or VIDEO/video.npy here")
    labels = {
        video: Labels(task, (), {DEFAULT_SPLIT: "train"})
        for video, task in read_video_tasks(root).items()
        if video in folders
    }
    return folders, labels


def _named(corpus: Path, name: str, result: Added) -> Added:
    if result.added or result.unchanged:
        update(corpus, lambda db: put_setting(db, "benchmark", name))
    return result


def attach_videos(corpus: Corpus, folder: Path) -> Corpus:
    """Record where the video files of a corpus's features are, matching them by name."""
    files = _by_stem(folder, VIDEO_SUFFIXES)

    def aliases(name: str) -> list[str]:
        """CrossTask's names begin with a task id that its video files lack."""
        return [name, name.partition("_")[2]] if corpus.benchmark == "crosstask" else [name]

    found = [
        (json.dumps([str(path.resolve())]), video.name)
        for video in corpus.videos.values()
        if video.kind != "stills" and (path := _first(aliases(video.name), files))
    ]
    if not found:
        raise StepsightError(f"{folder}: no video file here is named after a video of the corpus")
    query = "UPDATE videos SET sources = ? WHERE name = ?"
    update(corpus.path, lambda db: db.executemany(query, found))
    return Corpus.open(corpus.path)


def _by_stem(folder: Path | None, suffixes: frozenset[str]) -> dict[str, Path]:
    return {path.stem: path for path in find_files(existing(folder), suffixes)} if folder else {}


def _first(aliases: Iterable[str], files: dict[str, Path]) -> Path | None:
    return next((files[alias] for alias in aliases if alias in files), None)
