"""Importing Paprika's feature layout: a folder for each video, of (segments, 3, width) arrays."""

import math
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from stepsight.corpus.ingest import Added, AddOptions, ingest
from stepsight.corpus.sources import Source
from stepsight.corpus.store import Corpus
from stepsight.corpus.subtitles import embedded_subtitles, put_embedded_subtitles
from stepsight.errors import UnreadableFileError
from stepsight.formats.paprika import SUBTITLE_FILE, VIDEO_FILE, read_sub_clips, sub_clip_seconds
from stepsight.formats.step_table import StepTable
from stepsight.progress import track
from stepsight.types import Labels

# Each batch opens the whole catalogue, and takes its own size again in scratch space.
_BATCH = 20_000


def import_video_folders(
    corpus: Path, folders: Mapping[str, Path], labels: Mapping[str, Labels], encoder: str | None
) -> Added:
    """Store each sub-clip as a row, so that three rows are one of the paper's segments."""
    result, names = Added(), list(folders)
    spacing: float | None = None
    for start in range(0, len(names), _BATCH):
        batch, sources = names[start : start + _BATCH], []
        with tempfile.TemporaryDirectory() as scratch:
            for number, name in enumerate(track(batch, "unfolding", len(batch), "video")):
                with result.skipping():
                    rows = read_sub_clips(folders[name] / VIDEO_FILE)
                    own = sub_clip_seconds(folders[name])
                    if not math.isclose(own, spacing := spacing or own, rel_tol=0.01):
                        cause = f"its sub-clips last {own:g} s, and the others' {spacing:g} s"
                        raise UnreadableFileError(folders[name], cause)
                    np.save(file := Path(scratch, f"{number} {folders[name].name}.npy"), rows)
                    sources.append(Source(name, "features", (file,)))
            if sources and spacing:
                table = StepTable({name: labels[name] for name in batch if name in labels})
                done = ingest(corpus, sources, table, AddOptions(encoder, 1 / spacing))
                result.added += done.added
                result.unchanged += done.unchanged
                result.skipped += done.skipped
    if stored := result.added + result.unchanged:
        _import_subtitles(Corpus.open(corpus), {name: folders[name] for name in stored}, result)
    result.labels_without_video = [name for name in labels if name not in folders]
    return result


def _import_subtitles(corpus: Corpus, folders: Mapping[str, Path], result: Added) -> None:
    for name, folder in track(folders.items(), "subtitles", len(folders), "video"):
        video, file = corpus.videos[name], folder / SUBTITLE_FILE
        if file.exists() and embedded_subtitles(corpus, video) is None:
            with result.skipping():
                rows = read_sub_clips(file)
                if len(rows) != video.rows:
                    cause = f"it has {len(rows)} sub-clips, and the video {video.rows}"
                    raise UnreadableFileError(file, cause)
                put_embedded_subtitles(corpus, video, rows)
