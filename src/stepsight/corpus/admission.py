"""Checks before anything is added: one feature space, and labels that fit their videos."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from stepsight.corpus.catalogue import transaction
from stepsight.corpus.store import Corpus, stored_labels
from stepsight.corpus.survey import Surveyed
from stepsight.encoders import DEFAULT_ENCODER
from stepsight.errors import FeatureMismatchError, StepsightError
from stepsight.formats.features import require_width
from stepsight.formats.step_table import StepTable
from stepsight.types import EXTERNAL, FeatureSpace


def shared_space(
    fresh: Sequence[Surveyed], corpus: Corpus | None, encoder: str | None, rate: float | None
) -> FeatureSpace | None:
    """The one space that the corpus and all the sources share; None if there is neither."""
    space, holder = (corpus.space, f"the corpus {corpus}") if corpus else (None, "")
    rate = rate or (space.rate if space else 1.0)
    if encoder and Path(encoder).is_dir():
        encoder = str(Path(encoder).resolve())

    def admit(other: FeatureSpace, newcomer: str) -> None:
        nonlocal space, holder
        if space is None:
            space, holder = other, newcomer
        space.require(other, holder=holder, newcomer=newcomer)

    if seen := next((one.source for one in fresh if one.source.kind != "features"), None):
        from stepsight.encoders.pictures import picture_encoder

        if space and space.encoder == EXTERNAL:
            raise FeatureMismatchError(
                f"{seen} needs an encoder, but {holder} has features of {space}"
            )
        name = encoder or (space.encoder if space else DEFAULT_ENCODER)
        revision = space.revision if space and space.encoder == name else None
        admit(picture_encoder(name, revision).space(rate), str(seen))
    shapes = [(one.source, one.shape) for one in fresh if one.shape]
    usual_width = int(np.bincount([shape[1] for _, shape in shapes]).argmax()) if shapes else 0
    for source, shape in sorted(shapes, key=lambda item: item[1][1] != usual_width):
        require_width(shape, space.dimension if space else usual_width, source, holder)
        admit(FeatureSpace(encoder or EXTERNAL, shape[1], rate), str(source))
    if space and not (seen or shapes):
        admit(FeatureSpace(encoder or space.encoder, space.dimension, rate), "this command")
    return space


def with_waiting_labels(table: StepTable, corpus: Corpus) -> StepTable:
    """`table` with the labels that were stored ahead of their videos, to be checked as well."""
    with transaction(corpus.path) as db:
        waiting = stored_labels(db, set(corpus.labels_without_video) - table.labels.keys())
    places = dict.fromkeys(waiting, f"the labels stored in {corpus}")
    return StepTable(waiting | table.labels, places | table.last_rows)


def require_labels_to_fit(
    table: StepTable, fresh: Sequence[Surveyed], corpus: Corpus | None, space: FeatureSpace
) -> None:
    """Refuse labels that end far past a stored video, or past a new one's declared end."""
    stored = corpus.videos.values() if corpus else []
    seconds = {video.name: video.rows / space.rate for video in stored if video.kind != "stills"}
    for one in fresh:
        seconds[one.source.name] = one.shape[0] / space.rate if one.shape else one.seconds or 0
    for name, length in seconds.items():
        if length and (problem := overrun(table, name, length, space)):
            raise StepsightError(problem)


def overrun(table: StepTable, name: str, seconds: float, space: FeatureSpace) -> str | None:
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
