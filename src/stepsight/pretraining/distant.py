"""The DS baseline's labels: the steps whose text is nearest to what is said in a segment."""

from collections.abc import Iterator, Sequence

import numpy as np

from stepsight.corpus import Corpus, Video
from stepsight.corpus.subtitles import embedded_subtitles, has_subtitles, stored_subtitles
from stepsight.errors import FeatureMismatchError, StepsightError
from stepsight.graph.matching import match
from stepsight.graph.store import BuiltGraph
from stepsight.graph.vectors import sentence_vectors
from stepsight.protocols.segments import rows_per_segment, segment_means, span_rows
from stepsight.types import Array


def subtitle_steps(corpus: Corpus, videos: Sequence[Video], built: BuiltGraph) -> Array:
    """(segments, 3): the nearest steps by cosine, and -1 where nothing is said."""
    if not has_subtitles(corpus, videos):
        raise StepsightError(
            f"DS needs subtitles, and no training video of {corpus} has any; "
            "`stepsight subtitles` stores them"
        )
    steps = built.inputs.supplied.get("sentences")
    if steps is None:
        steps = sentence_vectors(built.graph.steps, built.inputs.settings.sentence_encoder)
    unit = steps / np.linalg.norm(steps, axis=1, keepdims=True).clip(1e-12)
    said = _said(corpus, videos, built, unit.shape[1])
    return match(said, len(built.graph.segments), unit, np.arange(len(unit)), np.inf).steps


def _said(
    corpus: Corpus, videos: Sequence[Video], built: BuiltGraph, width: int
) -> Iterator[Array]:
    """Each video's (segments, width): the mean embedding of the subtitles shown at its rows."""
    from stepsight.encoders.sentences import sentence_encoder

    settings, rate = built.inputs.settings, corpus.space.rate
    for video in videos:
        cues = [cue for cue in stored_subtitles(corpus, video) if cue.start * rate < video.rows]
        rows = None if cues else embedded_subtitles(corpus, video)
        if cues:
            encoder = sentence_encoder(settings.sentence_encoder)
            vectors = encoder.embed_afresh([cue.step for cue in cues])
            rows = np.zeros((video.rows, vectors.shape[1]), np.float32)
            for cue, vector in zip(cues, vectors):
                rows[slice(*span_rows(video, cue, rate))] += vector
        elif rows is None:
            rows = np.zeros((video.rows, width), np.float32)
        if rows.shape[1] != width:
            raise FeatureMismatchError(
                f"the subtitle embeddings of {video.name} are {rows.shape[1]} wide, "
                f"but the steps' are {width} wide"
            )
        yield segment_means(rows, rows_per_segment(settings.segment_seconds, rate, video))
