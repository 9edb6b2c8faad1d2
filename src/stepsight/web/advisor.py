"""The model, or failing that the written procedure, asked about a corpus's stored videos."""

import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from stepsight.corpus import Corpus, Video
from stepsight.errors import StepsightError
from stepsight.guide import Guide
from stepsight.model import Model
from stepsight.types import EXTERNAL, Array, FeatureSpace, Finding, Guess, Plan, Segment, Timeline

Review = tuple[Timeline, list[Finding]]

# An encoder loads on first use, and its tokenizer serves one thread at a time.
ENCODER = threading.Lock()

_KEPT_REVIEWS = 20_000
_NOTHING = "there is no model yet; label a few videos and train, or serve with --procedure FILE"
_EXTERNAL = "written steps cannot be matched with external features; label a few videos and train"


class Advisor:
    """Lives as long as its model does, and so may remember its answers."""

    def __init__(self, model: Model | None, procedure: Path | None, space: FeatureSpace) -> None:
        self.model, self.procedure, self._space = model, procedure, space
        self.guide = Guide(procedure, space.encoder) if procedure else None
        self._reader = model if model and model.manifest.reader else None
        self._reviews: dict[str, tuple[str, Review]] = {}
        # Readings are short, and finish sooner one after another than interleaved.
        self._turn = threading.Lock() if self._reader else ENCODER

    def remembered(self, video: Video) -> Review | None:
        held = self._reviews.get(video.fingerprint)
        return held[1] if held else None

    def review(self, corpus: Corpus, video: Video) -> Review:
        if found := self.remembered(video):
            return found
        with self._turn:
            if self._reader:
                found = self._reader.review(corpus.features(video), procedure=self.procedure)
            else:
                found = self._written().review(_each_second(corpus, video))
            if len(self._reviews) >= _KEPT_REVIEWS:
                del self._reviews[next(iter(self._reviews))]
            self._reviews[video.fingerprint] = video.name, found
        return found

    def check(self, labelled: Timeline) -> list[Finding]:
        """The findings in labels. Labels of a task that is not known have none."""
        with suppress(StepsightError):
            if self._reader:
                read, findings = self._reader.review(labelled, procedure=self.procedure)
            elif self.guide:
                read, findings = self.guide.review(labelled)
            else:
                return []
            return findings if read.task == labelled.task else []
        return []

    def next(self, corpus: Corpus, video: Video, at: float) -> list[Guess]:
        with self._turn:
            if self._reader:
                return self._reader.next(corpus.features(video), at, procedure=self.procedure)
            return self._written().next(_each_second(corpus, video), at)

    def plan(
        self, start: str, goal: str, horizon: int | None, top: int, **rules: Any
    ) -> list[Plan]:
        with ENCODER:
            return (self.model or self._written()).plan(start, goal, horizon, top, **rules)

    def surest(self, task: str, step: str, count: int) -> list[tuple[str, Segment]]:
        """Where the videos read so far show a step best, for a step that nobody has labelled."""
        found = [
            (name, segment)
            for name, (timeline, _) in list(self._reviews.values())
            if timeline.task == task
            for segment in timeline.segments
            if segment.step == step
        ]
        return sorted(found, key=lambda pair: -pair[1].confidence)[:count]

    def _written(self) -> Guide:
        if not self.guide:
            raise StepsightError("the model can only plan" if self.model else _NOTHING)
        if self._space.encoder == EXTERNAL:
            raise StepsightError(_EXTERNAL)
        return self.guide


def _each_second(corpus: Corpus, video: Video) -> Array:
    """A `Guide` reads one row a second, whatever the corpus's rate."""
    chosen = np.arange(0, video.rows - 1e-6, corpus.space.rate).astype(int)
    return np.take(corpus.features(video), chosen, axis=0)
