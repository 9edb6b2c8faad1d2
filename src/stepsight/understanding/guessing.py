"""Labels for videos that have none, from a written procedure and whatever labels exist."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from stepsight.appearance import Appearance
from stepsight.appearance.statistics import Statistics, cross_validation, unit_rows
from stepsight.corpus import Corpus, Video
from stepsight.errors import StepsightError
from stepsight.order import TaskOrder
from stepsight.progress import track
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.types import EXTERNAL, Segment
from stepsight.understanding.reading import Reading
from stepsight.understanding.trained import TrainedReader
from stepsight.understanding.tuning import Tuning
from stepsight.understanding.written import WrittenReader

# Fine-grained steps are matched without much conviction, and a step with no example is lost.
_CONFIDENT = 0.3
_ROUNDS = 2


def guess_labels(
    corpus: Corpus,
    unlabelled: Sequence[Video],
    labelled: Sequence[Video],
    vocabulary: Vocabulary,
    orders: Sequence[TaskOrder],
) -> list[Video]:
    """The `unlabelled` videos that can be aligned, each with its confident steps as labels.

    After a first alignment each video is read again by a model of the other videos, which
    cannot repeat that video's own mistakes.
    """
    guessed = list(_first_alignment(corpus, unlabelled, labelled, vocabulary, orders))
    for _ in range(_ROUNDS if guessed else 0):
        # The folds hold out labelled videos only, so here the roles are swapped.
        swapped = [replace(video, guessed=not video.guessed) for video in (*labelled, *guessed)]
        again = {}
        for fold in cross_validation(corpus, swapped, vocabulary, unit_rows, 0)[1]:
            reader = _reader(corpus, vocabulary, fold.statistics, orders)
            for video in fold.held:
                seen = reader.see(unit_rows(corpus.features(video)))
                reading = reader.read_as(vocabulary.task_id(video.task), seen, whole=True)
                again[video.name] = _labelled(video, reading)
        guessed = [again.get(video.name) or video for video in guessed]
    return guessed


def _first_alignment(
    corpus: Corpus,
    unlabelled: Sequence[Video],
    labelled: Sequence[Video],
    vocabulary: Vocabulary,
    orders: Sequence[TaskOrder],
) -> Iterator[Video]:
    """By the labelled videos' look where they show the task, and otherwise by the text."""
    trained = written = None
    taught = sorted({vocabulary.task_id(video.task) for video in labelled})
    if labelled:
        sums = Statistics.of(corpus, labelled, vocabulary, unit_rows)
        trained = replace(_reader(corpus, vocabulary, sums, orders), allowed=taught)
    if len(taught) < len(vocabulary.tasks) and unlabelled:
        if corpus.space.encoder != EXTERNAL:
            from stepsight.encoders.pictures import encoder_for

            encoder = encoder_for(corpus.space, "the procedure")
            written = WrittenReader(encoder, vocabulary, orders, corpus.space.rate)
        elif not labelled:
            raise StepsightError(
                f"the corpus {corpus} has external features, which written steps cannot be "
                "matched with; label at least one video"
            )
    for video in track(unlabelled, "aligning", len(unlabelled), "video"):
        rows = corpus.features(video)
        reading = written.read(rows, whole=True)[0] if written else None
        if trained and (reading is None or vocabulary.task_id(reading.task) in taught):
            reading = trained.read(trained.see(unit_rows(rows)), whole=True)[0]
        if reading and (aligned := _labelled(video, reading)):
            yield aligned


def _reader(
    corpus: Corpus, vocabulary: Vocabulary, sums: Statistics, orders: Sequence[TaskOrder]
) -> TrainedReader:
    return TrainedReader(Appearance.fitted(vocabulary, sums), orders, Tuning(), corpus.space.rate)


def _labelled(video: Video, reading: Reading) -> Video | None:
    scale = reading.rate if video.kind == "stills" else 1  # a still's label counts rows
    steps = tuple(
        Segment(one.step, one.start * scale, one.end * scale)
        for one in reading.timeline().segments
        if one.confidence >= _CONFIDENT
    )
    return replace(video, task=reading.task, steps=steps, guessed=True) if steps else None
