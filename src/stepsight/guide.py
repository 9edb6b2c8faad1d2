"""A written procedure in place of a trained model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np

from stepsight.encoders import DEFAULT_ENCODER
from stepsight.errors import FeatureMismatchError
from stepsight.files import existing
from stepsight.formats.procedures import read_procedures
from stepsight.moments import Given, read_moment, split_time
from stepsight.order.learning import learn_orders, with_procedures
from stepsight.planning.constraints import Constraints
from stepsight.planning.planner import searched_plans
from stepsight.planning.prior import PlanPrior
from stepsight.planning.wording import word_evidence, words_in
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.protocols.windows import PROTOCOLS, End
from stepsight.recordings import has_pixels, read_recording
from stepsight.types import Array, FeatureSpace, Finding, Guess, Plan, Timeline
from stepsight.understanding.findings import findings_in, findings_of, task_of
from stepsight.understanding.forecast import forecast
from stepsight.understanding.reading import Reading
from stepsight.understanding.written import WrittenReader

# The share of the prior for whole runs of steps.
_AS_WRITTEN = 0.9
# Below this, a step's logit says only that the picture does not show it.
_LEAST_EVIDENCE = -15.0


class Guide:
    """Answers as `Model` does, with no training, from a file of one or many procedures.

    Feature rows carry no mark of their origin, so they are taken only if `encoder` names it.
    """

    def __init__(self, procedure: str | PathLike[str], encoder: str | None = None) -> None:
        written = {one.task: one for one in read_procedures(Path(procedure))}
        unmerged = Vocabulary(merged=False)
        self.vocabulary, procedures = with_procedures(unmerged, list(written.values()))
        self.orders = learn_orders(self.vocabulary, [], procedures)
        self.encoder = encoder

    def steps(self, video: Given) -> Timeline:
        """The task that fits best, and when its steps happen. One that never does is left out."""
        return self._read(video).timeline()

    def next(self, video: Given, at: float | None = None) -> list[Guess]:
        """The steps that may follow the video's end, or the second `at`, best first."""
        self._admit(video)
        return forecast(self._reader.read(read_recording(video, self._space, at), whole=False))

    def check(self, video: Given | Timeline) -> list[Finding]:
        """Steps that are missing or out of order in a recording, or in a timeline taken as true."""
        return self.review(video)[1]

    def review(self, video: Given | Timeline) -> tuple[Timeline, list[Finding]]:
        """`steps` and `check` from one reading."""
        if not isinstance(video, Timeline):
            reading = self._read(video)
            return reading.timeline(), findings_in(reading)
        names = self.vocabulary
        task = task_of(video, names)
        findings = findings_of(video, names.texts(task), self.orders[task])
        return replace(video, task=names.tasks[task]), findings

    def plan(
        self,
        start: Given,
        goal: Given,
        horizon: int | None = None,
        top: int = 5,
        *,
        task: str | None = None,
        done: Sequence[str] = (),
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
    ) -> list[Plan]:
        """See `Model.plan`."""
        first, first_fits = self._evidence(start, "start")
        last, last_fits = self._evidence(goal, "goal")
        prior = PlanPrior(self.vocabulary, self.orders, _AS_WRITTEN)
        constraints = Constraints.of(task, done, include, exclude)
        plans = searched_plans(prior, np.stack([first, last]), horizon, top, constraints)
        return [replace(plan, known_task=first_fits and last_fits) for plan in plans]

    def _evidence(self, given: Given, end: End) -> tuple[Array, bool]:
        """(cells,) in logs, and whether any written step fits."""
        names = self.vocabulary
        if words := words_in(given):
            return word_evidence(words, names.steps)[names.cell_step], True
        self._admit(split_time(str(given))[0] if isinstance(given, str | PathLike) else given)
        into_the_step = PROTOCOLS["pdpp"]
        rows = read_moment(given, end, self._space, into_the_step).rows
        logits = np.full(len(names.cell_step), -np.inf)
        tasks = self._reader.candidates(rows)
        for task in tasks:
            logits[names.cells(task)] = self._reader.logits(rows, names.texts(task)).mean(0)
        fits = self._reader.fits(rows, [text for task in tasks for text in names.texts(task)])
        return np.maximum(logits - logits.max(), _LEAST_EVIDENCE), fits

    def _read(self, video: Given) -> Reading:
        self._admit(video)
        return self._reader.read(read_recording(video, self._space), whole=True)[0]

    def _admit(self, given: Given) -> None:
        if not (self.encoder or has_pixels(given)):
            raise FeatureMismatchError(
                "written steps are matched through an encoder's text side; give a video, or name "
                "the encoder that made these features with --encoder"
            )

    @cached_property
    def _reader(self) -> WrittenReader:
        from stepsight.encoders.pictures import picture_encoder

        encoder = picture_encoder(self.encoder or DEFAULT_ENCODER, None)
        return WrittenReader(encoder, self.vocabulary, self.orders, 1.0)

    @property
    def _space(self) -> FeatureSpace:
        return self._reader.encoder.space(self._reader.rate)


def describe(
    video: str | PathLike[str], *, encoder: str | None = None, captioner: str | None = None
) -> Timeline:
    """A video's timeline with no model and no procedure: its parts, named by a captioner."""
    from stepsight.encoders.pictures import picture_encoder
    from stepsight.understanding.unaided import unaided_timeline

    if not has_pixels(existing(Path(video))):
        raise FeatureMismatchError(f"{video}: features have no pictures to describe; give a model")
    space = picture_encoder(encoder or DEFAULT_ENCODER, None).space(1.0)
    return unaided_timeline(Path(video), read_recording(video, space), space.rate, captioner)
