"""Captioning the frames that a protocol's windows observe."""

from collections.abc import Sequence
from pathlib import Path

from stepsight.cluster import workers_at
from stepsight.corpus import Corpus
from stepsight.corpus.captions import (
    IMPORTED,
    Captioned,
    Captions,
    Frame,
    caption_frames,
    import_captions,
    text_source,
)
from stepsight.corpus.importing import attach_videos
from stepsight.errors import StepsightError
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.protocols.windows import DEFAULT_HORIZONS, LabelledSteps, Protocol, protocol_named


def caption(
    corpus: Path | str,
    *,
    model: str | None = None,
    phrase_encoder: str | None = None,
    seed: int | None = None,
    protocol: str = "centred",
    horizons: Sequence[int] = (),
    videos: Path | str | None = None,
    table: Path | str | None = None,
    replace: bool = False,
    cluster: str | None = None,
) -> Captioned:
    """Store a verb phrase and its vector for each frame that serves as a start or a goal.

    `model` (SmolVLM), `phrase_encoder` (DistilBERT) and the prompts' `seed` default to those of
    the stored captions, and may differ from them only with `replace`. `videos` is the folder of
    a feature corpus's video files. `table` imports captions in place of making them. `cluster`
    is the address of a Ray cluster to make them on.
    """
    opened, cut = Corpus.open(corpus), protocol_named(protocol)
    if videos:
        opened = attach_videos(opened, Path(videos))
    captions = Captions(opened, None, {}, {}) if replace else Captions.of(opened)
    stored = captions.source
    source = text_source(
        stored, model or (IMPORTED if table and not stored else None), phrase_encoder, seed
    )
    if stored and source != stored:
        raise StepsightError(
            f"the corpus {opened} has captions of {stored}, not of {source}; "
            "pass --replace to start afresh"
        )
    captions.supersedes = replace
    if table:
        return import_captions(captions, Path(table), source)
    frames = observed_frames(opened, cut, horizons or DEFAULT_HORIZONS)
    if not frames:
        raise StepsightError(f"the corpus {opened} has no window of labelled steps to caption")
    with workers_at(cluster) as workers:
        return caption_frames(captions, frames, source, workers)


def observed_frames(corpus: Corpus, protocol: Protocol, horizons: Sequence[int]) -> set[Frame]:
    """The video and row of every frame that serves as a start or a goal."""
    videos = list(corpus.videos.values())
    vocabulary = Vocabulary(protocol.merges_texts).extended(videos)
    labelled = LabelledSteps.of(videos, vocabulary, protocol, corpus.space.rate)
    frames: set[Frame] = set()
    for windows in map(labelled.windows, horizons):
        frames.update(labelled.frames(windows[:, 0], "start"))
        frames.update(labelled.frames(windows[:, -1], "goal"))
    return frames
