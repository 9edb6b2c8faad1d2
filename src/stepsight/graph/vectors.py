"""The vectors that steps are merged by and matched with."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from stepsight.corpus import Corpus, Video
from stepsight.errors import FeatureMismatchError, StepsightError
from stepsight.protocols.segments import span_rows
from stepsight.types import Array, Procedure
from stepsight.whitening import whitening_matrix

log = logging.getLogger(__name__)

# A text that the encoder itself gives less chance than this is no match, whatever its rank.
_LEAST_PROBABILITY = 1e-3
_ROWS_AN_EXAMPLE = 16
_SHRINKAGE = 1.0
_OWN_LOOK = 0.6
_MATCHES_A_SEGMENT = 1.5


@dataclass(frozen=True)
class StepVectors:
    """A centred segment scores its product with a step's vector. Up to `floor` is no match."""

    vectors: Array
    centre: Array | None = None
    floor: float = 0.0

    def centred(self, segments: Array) -> Array:
        """One video's segments, ready to be scored."""
        return segments if self.centre is None else _without_own_look(segments) - self.centre

    def derived_threshold(self, sample: Array) -> float:
        """The score that about one and a half steps pass in each segment, or fewer of few steps."""
        scores = (sample @ self.vectors.T).ravel()
        wanted = len(sample) * min(_MATCHES_A_SEGMENT, len(self.vectors) / 6)
        scores = scores[scores > 0]
        if not len(scores):
            return math.inf
        cut = max(len(scores) - math.ceil(wanted) - 1, 0)
        return max(float(np.partition(scores, cut)[cut]), self.floor)


def _without_own_look(rows: Array) -> Array:
    """A video's mean holds its room as well as its task, so only a part of it is taken out."""
    plain: Array = rows - _OWN_LOOK * rows.mean(0)
    return plain


def sentence_vectors(texts: Sequence[str], encoder: str) -> Array:
    """(texts, width): what the texts mean, to a sentence encoder."""
    from stepsight.encoders.sentences import sentence_encoder

    return sentence_encoder(encoder).embed(texts)


def from_text(corpus: Corpus, texts: Sequence[str]) -> StepVectors:
    """From the text side of the corpus's own encoder."""
    from stepsight.encoders.pictures import encoder_for

    encoder = encoder_for(corpus.space, "the steps' text")
    floor = (math.log(_LEAST_PROBABILITY) - encoder.model.match_bias) / encoder.model.match_scale
    return StepVectors(encoder.embed_texts(texts), None, floor)


def from_array(corpus: Corpus, vectors: Array) -> StepVectors:
    """Supplied vectors, which must be as wide as the corpus's rows."""
    if vectors.shape[1] != corpus.space.dimension:
        raise _other_space(corpus, f"they are {vectors.shape[1]} wide")
    return StepVectors(vectors)


def refuse_sentences(corpus: Corpus, vectors: Array, sentences: Array | None) -> None:
    """Catch the likeliest slip that widths cannot: MPNet's vectors are 768 wide, like many."""
    if sentences is not None and sentences.shape == vectors.shape:
        alike = torch.cosine_similarity(torch.tensor(vectors), torch.tensor(sentences))
        if alike.mean() > 0.9:
            raise _other_space(corpus, "they are the steps' sentence embeddings")


def _other_space(corpus: Corpus, sign: str) -> FeatureMismatchError:
    return FeatureMismatchError(
        f"the step vectors are from another space than the corpus's {corpus.space}: {sign}"
    )


def from_examples(
    corpus: Corpus, procedures: Sequence[Procedure], videos: Sequence[Video]
) -> StepVectors:
    """Discriminant directions from labelled spans; a step with no example gets zeros.

    A written step takes the examples of its text in its own task, or failing that in any task.
    """
    means, centre, scatter = _example_statistics(corpus, videos)
    by_text = defaultdict(list)
    for (_, text), mean in means.items():
        by_text[text].append(mean)
    keys = [(one.task.casefold(), step.casefold()) for one in procedures for step in one.steps]
    known = sum(text in by_text for _, text in keys)
    if not known:
        raise StepsightError(
            f"no step can be matched: the features of {corpus} have no text side, and no "
            "training video is labelled with the text of a written step; label some, or supply "
            "step vectors with --vectors"
        )
    if known < len(keys):
        log.warning("%d of %d steps have no labelled example", len(keys) - known, len(keys))
    anywhere = {text: np.mean(found, axis=0) for text, found in by_text.items()}
    looks = np.stack([means[key] if key in means else anywhere.get(key[1], centre) for key in keys])
    whitening = whitening_matrix(torch.from_numpy(scatter), _SHRINKAGE)
    directions = torch.nn.functional.normalize(torch.from_numpy(looks - centre) @ whitening)
    return StepVectors((directions @ whitening.T).numpy(), centre)


def _example_statistics(
    corpus: Corpus, videos: Sequence[Video]
) -> tuple[dict[tuple[str, str], Array], Array, Array]:
    """The mean row of each (task, step), their centre, and the covariance within a step."""
    width = corpus.space.dimension
    sums: dict[tuple[str, str], Array] = defaultdict(lambda: np.zeros(width))
    counts: dict[tuple[str, str], int] = defaultdict(int)
    moments = np.zeros((width, width))
    for video in (video for video in videos if video.steps):
        rows, parts = _without_own_look(np.asarray(corpus.features(video), np.float32)), []
        for label in video.steps:
            first, end = span_rows(video, label, corpus.space.rate)
            stride = math.ceil((end - first) / _ROWS_AN_EXAMPLE)
            parts.append(np.asarray(rows[first:end:stride], np.float64))
            key = (str(video.task).casefold(), label.step.casefold())
            sums[key] += parts[-1].sum(0)
            counts[key] += len(parts[-1])
        stacked = np.concatenate(parts)
        moments += stacked.T @ stacked
    if not sums:
        return {}, np.zeros(width, np.float32), moments
    totals, sizes = np.stack(list(sums.values())), np.array(list(counts.values()))
    means = totals / sizes[:, None]
    within = (moments - means.T @ totals) / sizes.sum()
    # Lone examples do not vary at all.
    within[np.diag_indices(width)] += 1e-3 * means.var(0).mean()
    return dict(zip(sums, means.astype(np.float32))), means.mean(0).astype(np.float32), within
