"""The videos and segments that a graph is made from, and the hash that tells a stale one."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from stepsight.corpus import Corpus, Video
from stepsight.errors import StepsightError
from stepsight.files import short_hash
from stepsight.graph.settings import GraphSettings
from stepsight.graph.store import FORMAT_VERSION, GraphInputs
from stepsight.protocols.folds import hold_out
from stepsight.protocols.segments import rows_per_segment, segment_means
from stepsight.types import Array


def graph_videos(corpus: Corpus, settings: GraphSettings) -> list[Video]:
    """One copy of each recording that no split tests on, with the labels that may be used."""
    everything = corpus.videos.values()
    tested = {video.fingerprint for video in everything if "test" in video.splits.values()}
    spared: set[str] = set()
    if settings.spare_validation:
        for split in {split for video in everything for split in video.splits}:
            labelled = [video for video in corpus.side("train", "val", split=split) if video.steps]
            spared |= {video.fingerprint for video in hold_out(labelled, split, 0)[1]}
    chosen: dict[str, Video] = {}
    for video in sorted(everything, key=lambda video: not video.steps):
        if video.fingerprint not in tested:
            bare = replace(video, task=None, steps=())
            chosen.setdefault(video.fingerprint, bare if video.fingerprint in spared else video)
    if not chosen:
        raise StepsightError(f"every video of {corpus} is a test video; add some to learn from")
    return sorted(chosen.values(), key=lambda video: video.name)


def identity_of(corpus: Corpus, videos: Sequence[Video], inputs: GraphInputs) -> str:
    """A hash of everything that the graph depends on."""
    supplied = {
        name: hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()
        for name, array in sorted(inputs.supplied.items())
    }
    seen = [(video.name, video.fingerprint, video.task, video.steps) for video in videos]
    return short_hash(
        (FORMAT_VERSION, corpus.space, inputs.procedures, inputs.settings, supplied, seen)
    )


def segments_of(corpus: Corpus, videos: Sequence[Video], seconds: float) -> Iterator[Array]:
    """Each video's (segments, dimension)."""
    for video in videos:
        size = rows_per_segment(seconds, corpus.space.rate, video)
        yield segment_means(corpus.features(video), size)
