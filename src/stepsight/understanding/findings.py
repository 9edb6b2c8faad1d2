"""Steps that are missing or out of order."""

from collections.abc import Sequence

import numpy as np

from stepsight.calibration import logit, sigmoid
from stepsight.errors import StepsightError
from stepsight.order import TaskOrder
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.types import Array, Finding, Segment, Timeline
from stepsight.understanding.reading import Reading

# An order finding is asserted from this probability on.
_OUT_OF_ORDER_FROM = 0.4


def missing_features(reading: Reading) -> Array:
    """(steps, 4): one, the logits of never having been begun and of being skipped often, and the
    log of the recording's relative length, since one that skips steps runs short.
    """
    unseen, ones = 1 - reading.decoding.visits.clip(0, 1), np.ones(reading.order.size)
    length = np.log(np.clip(reading.length, 0.5, 1.5))
    return np.column_stack([ones, logit(unseen), logit(1 - reading.order.presence), length * ones])


def findings_in(reading: Reading) -> list[Finding]:
    """What can be asserted of a reading, in time order. Of an unknown task, nothing can."""
    if not reading.known:
        return []
    timeline, tuning = reading.timeline(), reading.tuning
    absent = sigmoid(missing_features(reading) @ tuning.missing) * reading.probability
    # A step that the timeline shows with confidence is never also called missing.
    for segment in timeline.segments:
        if segment.confidence >= 0.5:
            absent[reading.steps.index(segment.step)] = 0
    absent[absent < tuning.missing_from] = 0
    seen = [one for one in timeline.segments if not absent[reading.steps.index(one.step)]]
    return _findings(seen, absent, reading.steps, reading.order)


def findings_of(timeline: Timeline, steps: Sequence[str], order: TaskOrder) -> list[Finding]:
    """The findings in a timeline that is taken as true, such as one that a person corrected."""
    spelling = {step.casefold(): step for step in steps}
    seen = [
        Segment(spelling[one.step.casefold()], one.start, one.end)
        for one in sorted(timeline.segments, key=lambda one: one.start)
        if one.step.casefold() in spelling
    ]
    done = {segment.step for segment in seen}
    return _findings(seen, np.array([step not in done for step in steps], float), steps, order)


def task_of(timeline: Timeline, vocabulary: Vocabulary, allowed: Sequence[int] = ()) -> int:
    """The task that a timeline names, or else the one that has most of its steps."""
    done = {segment.step.casefold() for segment in timeline.segments}

    def agreement(task: int) -> tuple[bool, int]:
        shared = len(done & {text.casefold() for text in vocabulary.texts(task)})
        return bool(shared) and vocabulary.tasks[task] == timeline.task, shared

    task = max(allowed or range(len(vocabulary.tasks)), key=agreement)
    if not agreement(task)[1]:
        raise StepsightError("none of the timeline's steps belongs to a known task")
    return task


def _findings(
    seen: Sequence[Segment], absent: Array, steps: Sequence[str], order: TaskOrder
) -> list[Finding]:
    firsts: dict[int, Segment] = {}
    for segment in seen:
        step = steps.index(segment.step)
        # A doubtful glimpse is not the first time if a sure one follows.
        if step not in firsts or firsts[step].confidence < min(0.5, segment.confidence):
            firsts[step] = segment
    firsts = dict(sorted(firsts.items(), key=lambda item: item[1].start))
    missing = [
        _missing(step, float(absent[step]), firsts, steps, order)
        for step in np.flatnonzero(absent * order.expected).tolist()
    ]
    return sorted([*missing, *_out_of_order(firsts, order)], key=lambda finding: finding.time)


def _missing(
    step: int,
    probability: float,
    firsts: dict[int, Segment],
    steps: Sequence[str],
    order: TaskOrder,
) -> Finding:
    """It was due at the place among the steps done that agrees best with the usual order."""
    agreement = np.cumsum([0, *(order.precedes[other, step] - 0.5 for other in firsts)])
    if not (place := int(agreement.argmax())):
        return Finding("missing", steps[step], probability, 0.0, "due at the beginning")
    previous = list(firsts.values())[place - 1]
    detail = f"due after {previous.step!r}"
    return Finding("missing", steps[step], probability, previous.end, detail)


def _out_of_order(firsts: dict[int, Segment], order: TaskOrder) -> list[Finding]:
    """Blame the step that breaks most rules, set it aside, and repeat until none is broken."""
    done, segments = list(firsts), list(firsts.values())
    sure = np.array([segment.confidence for segment in segments])
    strength = np.ones_like(order.precedes) if order.listed else order.precedes
    # broken[i, j]: the i-th step done came before the j-th, which must precede it.
    broken = np.triu((order.rules * strength)[np.ix_(done, done)].T, 1) * np.outer(sure, sure)
    findings = []
    while broken.any():
        early, late = broken.sum(1), broken.sum(0)
        at = int((early + late + 1e-6 * early).argmax())
        too_early = early[at] >= late[at]
        against = broken[at] if too_early else broken[:, at]
        other, segment = segments[int(against.argmax())].step, segments[at]
        if (probability := float(against.max())) >= _OUT_OF_ORDER_FROM:
            detail = f"done {'before' if too_early else 'after'} {other!r}"
            findings.append(
                Finding("out_of_order", segment.step, probability, segment.start, detail)
            )
        broken[at], broken[:, at] = 0, 0
    return findings
