"""Setting a reader's tuning on held-out videos, each read by a model that never saw it."""

import itertools
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stepsight.appearance import Appearance
from stepsight.appearance.statistics import Fold, View, row_spans
from stepsight.calibration import fit_choice, fit_odds, sigmoid
from stepsight.corpus import Corpus, Video
from stepsight.metrics.timelines import right_seconds
from stepsight.order.learning import learn_orders
from stepsight.progress import track
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.types import Array, Procedure
from stepsight.understanding.findings import missing_features
from stepsight.understanding.forecast import forecast_features
from stepsight.understanding.scoring import Tally, forecast_cuts, labels_in_seconds, mostly_right
from stepsight.understanding.trained import Seen, TrainedReader
from stepsight.understanding.tuning import Tuning

_SHARPNESS = (40.0, 20.0, 10.0, 5.0, 2.5, 1.25)
_BACKGROUND_BIAS = (0.0, 0.04, 0.08, 0.16)
# A few weights need no more held-out data than this.
_MOST_VIDEOS, _MOST_ROWS, _MOST_FORECASTS_A_VIDEO = 300, 60_000, 4
# With fewer real missing steps than this, steps are cut out of videos to learn from.
_ENOUGH_MISSING = 20
# Calling a known task unknown counts as this many mistakes of the other kind.
_WRONGLY_UNKNOWN = 3


@dataclass(frozen=True)
class Case:
    """A held-out video with its fold's reader."""

    reader: TrainedReader
    video: Video
    seen: Seen

    @property
    def task(self) -> int:
        return self.reader.appearance.vocabulary.task_id(self.video.task)

    @property
    def slots(self) -> tuple[int, ...]:
        return self.reader.appearance.vocabulary.slot_ids(self.video)


def held_out_cases(
    corpus: Corpus,
    folds: Sequence[Fold],
    vocabulary: Vocabulary,
    view: View,
    procedures: Sequence[Procedure],
) -> list[Case]:
    pairs = []
    for fold in folds:
        orders = learn_orders(vocabulary, fold.learnt, procedures)
        appearance = Appearance.fitted(vocabulary, fold.statistics)
        reader = TrainedReader(appearance, orders, Tuning(), corpus.space.rate)
        pairs += [(reader, video) for video in fold.held]
    random.Random(0).shuffle(pairs)
    before = itertools.accumulate((video.rows for _, video in pairs), initial=0)
    return [
        Case(reader, video, reader.see(view(corpus.features(video))))
        for (reader, video), rows in zip(pairs[:_MOST_VIDEOS], before)
        if rows < _MOST_ROWS
    ]


def calibrate(cases: Sequence[Case]) -> Tuning:
    """The tuning that serves `cases` best; each stage builds on those before it."""
    tuning = Tuning()
    stages = (_emissions, _task, _novelty, _clip, _forecast, _confidence, _missing)
    for stage in track(stages, "calibrating", len(stages), "stage"):
        tuning = tuning.changed(stage(with_tuning(cases, tuning), tuning))
    return tuning


def validation_figures(cases: Sequence[Case], tuning: Tuning) -> dict[str, Any]:
    tally = Tally()
    for case in track(with_tuning(cases, tuning), "validating", len(cases), "video"):
        tally.add(case.reader, case.video, case.seen)
    return tally.report() if cases else {}


def with_tuning(cases: Sequence[Case], tuning: Tuning) -> list[Case]:
    readers = {id(case.reader): replace(case.reader, tuning=tuning) for case in cases}
    return [replace(case, reader=readers[id(case.reader)]) for case in cases]


def frame_accuracy(cases: Sequence[Case], tuning: Tuning) -> float:
    """With the task given."""
    right = []
    for case in with_tuning(cases, tuning):
        timeline = case.reader.read_as(case.task, case.seen, whole=True).timeline()
        truth = labels_in_seconds(case.video, case.reader.rate)
        right.append(right_seconds(timeline.segments, truth, timeline.seconds))
    return float(np.concatenate(right).mean())


def _emissions(cases: Sequence[Case], tuning: Tuning) -> dict[str, Any]:
    """One at a time, by frame accuracy.

    Of near ties the first listed wins. That is the sharpest, which trusts the picture over the
    usual order: tidy validation videos do not show what a step out of place needs.
    """
    for name, values in (("sharpness", _SHARPNESS), ("background_bias", _BACKGROUND_BIAS)):
        trials = (tuning.changed({name: value}) for value in values)
        accuracy = np.array([frame_accuracy(cases, trial) for trial in trials])
        tuning = tuning.changed({name: values[int((accuracy >= accuracy.max() - 0.003).argmax())]})
    return tuning.model_dump()


def _task(cases: Sequence[Case], tuning: Tuning) -> dict[str, Any]:
    choices = []
    for case in cases:
        for share in (1.0, 0.5, 0.2):
            seen = case.seen if share == 1 else case.seen[: max(1, round(share * len(case.seen)))]
            tasks, features = case.reader.task_features(seen, whole=share == 1)
            if case.task in tasks:
                choices.append((features, tasks.index(case.task)))
    return {"task": fit_choice(choices, tuning.task)}


def _novelty(cases: Sequence[Case], tuning: Tuning) -> dict[str, Any]:
    """A video read as its own task shows what fits; read as another task, what does not."""

    def fit(case: Case, task: int) -> float:
        occupancy = case.reader.read_as(task, case.seen, whole=True).decoding.occupancy
        return case.reader.fit(case.reader.cosines(case.seen, task), occupancy)

    own, others = np.array([fit(case, case.task) for case in cases]), []
    for case in cases:
        tasks, features = case.reader.task_features(case.seen, whole=True)
        rivals = [tasks[at] for at in np.argsort(-features @ tuning.task) if tasks[at] != case.task]
        others += [fit(case, task) for task in rivals[:1]]
    # With few videos the worst so far says little of the worst to come.
    margin = 1 + 4 / len(cases)
    least = min(np.quantile(own, 0.02) / margin, np.median(own) / 2)
    if others:
        both = np.sort([*own, *others])
        cuts = (both[1:] + both[:-1])[:, None] / 2
        mistakes = _WRONGLY_UNKNOWN * (own < cuts).mean(1) + (others >= cuts).mean(1)
        least = min(cuts[mistakes.argmin(), 0], np.quantile(own, 0.05))
    novelty = max(case.reader.novelty(case.seen) for case in cases)
    return {"least_fit": float(least), "most_novelty": novelty * (0.7 + margin / 2)}


def _clip(cases: Sequence[Case], tuning: Tuning) -> dict[str, Any]:
    choices = [
        (
            case.reader.clip_features(case.seen[first:end]),
            case.reader.appearance.vocabulary.cells(case.task).start + slot,
        )
        for case in cases
        for slot, (first, end) in zip(case.slots, row_spans(case.video, case.reader.rate))
    ]
    return {"clip": fit_choice(choices, tuning.clip)}


def _forecast(cases: Sequence[Case], tuning: Tuning) -> dict[str, Any]:
    choices = []
    for case in cases:
        cuts = list(forecast_cuts(case.video, case.reader.rate))
        count = min(len(cuts), _MOST_FORECASTS_A_VIDEO)
        for at, rows in random.Random(case.video.name).sample(cuts, count):
            readings = case.reader.read(case.seen[:rows], whole=False)
            named = [(reading.task, step) for reading in readings for step in reading.steps]
            if (truth := (str(case.video.task), case.video.steps[at].step)) in named:
                features = np.vstack(list(map(forecast_features, readings)))
                choices.append((features, named.index(truth)))
    return {"forecast": fit_choice(choices, tuning.forecast)}


def _confidence(cases: Sequence[Case], tuning: Tuning) -> dict[str, Any]:
    features: list[Array] = []
    outcomes = []
    for case in cases:
        reading = case.reader.read(case.seen, whole=True)[0]
        truth = labels_in_seconds(case.video, case.reader.rate)
        features += list(reading.confidence_features(reading.runs()))
        outcomes += [mostly_right(segment, truth) for segment in reading.timeline().segments]
    return {"confidence": fit_odds(features, outcomes, tuning.confidence)}


def _missing(cases: Sequence[Case], tuning: Tuning) -> dict[str, Any]:
    features: list[Array] = []
    outcomes: list[bool] = []

    def learn(case: Case, seen: Seen, done: set[int]) -> None:
        reading = case.reader.read_as(case.task, seen, whole=True)
        expected = np.flatnonzero(reading.order.expected)
        features.extend(missing_features(reading)[expected])
        outcomes.extend(step not in done for step in expected)

    for case in cases:
        learn(case, case.seen, set(case.slots))
    for case in cases if sum(outcomes) < _ENOUGH_MISSING else ():
        for cut in random.Random(case.video.name).sample(case.slots, min(2, len(case.slots))):
            kept = np.ones(len(case.seen), bool)
            for slot, (first, end) in zip(case.slots, row_spans(case.video, case.reader.rate)):
                kept[first:end] &= slot != cut
            if kept.any():
                learn(case, case.seen[kept], set(case.slots) - {cut})
    if not features:
        return {}
    weights = fit_odds(features, outcomes, tuning.missing)
    # With calibrated probabilities, F1 is highest when asserting from half its own best value.
    shares = np.sort(sigmoid(np.array(features) @ weights))[::-1]
    best = (2 * shares.cumsum() / (np.arange(1, len(shares) + 1) + shares.sum())).max()
    return {"missing": weights, "missing_from": float(np.clip(best / 2, 0.2, 0.5))}
