"""A reader's figures on labelled videos, for cross-validation and for the test report alike."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from stepsight.appearance.statistics import row_spans
from stepsight.corpus import Video
from stepsight.metrics.intervals import summarise
from stepsight.metrics.plans import calibration_error
from stepsight.metrics.timelines import (
    OVERLAPS,
    edit_score,
    matched_segments,
    precision_recall,
    right_seconds,
)
from stepsight.types import Segment, Timeline
from stepsight.understanding.findings import findings_in, findings_of
from stepsight.understanding.forecast import forecast
from stepsight.understanding.reading import Reading
from stepsight.understanding.trained import Seen, TrainedReader

_COUNTED = ("right", "asserted", "true")


def forecast_cuts(video: Video, rate: float) -> Iterator[tuple[int, int]]:
    """For each label but the first, its index and the rows that a forecast of it may see.

    They end at the earlier of the previous step's end and its own start.
    """
    spans = row_spans(video, rate)
    for at in range(1, len(spans)):
        if rows := int(min(spans[at - 1, 1], spans[at, 0])):
            yield at, rows


def labels_in_seconds(video: Video, rate: float) -> Sequence[Segment]:
    """A still's label counts rows, where a timeline counts seconds."""
    if video.kind != "stills":
        return video.steps
    return [Segment(label.step, label.start / rate, label.end / rate) for label in video.steps]


def mostly_right(segment: Segment, truth: Sequence[Segment]) -> bool:
    """Whether labels of its step cover half of a segment, which is what confidence estimates."""
    covered = sum(
        max(min(one.end, segment.end) - max(one.start, segment.start), 0)
        for one in truth
        if one.step == segment.step
    )
    return 2 * covered >= segment.end - segment.start


class Tally:
    """Figures summed over videos."""

    def __init__(self) -> None:
        self.scores: dict[str, list[tuple[int, float]]] = defaultdict(list)
        self.counts: Counter[tuple[str, str]] = Counter()
        self.confidences: list[tuple[float, bool]] = []
        self.videos = 0

    def add(self, reader: TrainedReader, video: Video, seen: Seen) -> None:
        self.videos += 1
        reading = reader.read(seen, whole=True)[0]
        self._note("task_recognition", [reading.task == video.task])
        self._note("known_task", [reading.known])
        if not video.steps:
            return
        self._add_timeline(reading, labels_in_seconds(video, reader.rate))
        self._add_findings(reader, reading, video)
        for label, (first, end) in zip(video.steps, row_spans(video, reader.rate)):
            guess = reader.recognize(seen[first:end])[0]
            self._note("step_recognition", [guess.step == label.step])
        for at, rows in forecast_cuts(video, reader.rate):
            guess = forecast(reader.read(seen[:rows], whole=False))[0]
            self._note("step_forecasting", [guess.step == video.steps[at].step])

    def report(self) -> dict[str, Any]:
        report: dict[str, Any] = {"videos": self.videos, "intervals": {}}
        for name, pairs in self.scores.items():
            video, values = np.array(pairs).T
            summary: dict[str, Any] = summarise({name: values}, video)
            report[name] = summary[name]
            report["intervals"] |= summary["intervals"]

        def rates(name: str) -> dict[str, float | None]:
            counts = (self.counts[name, part] for part in _COUNTED)
            return precision_recall(*counts)

        report |= {f"f1_at_{overlap}": rates(str(overlap))["f1"] for overlap in OVERLAPS}
        report["findings"] = {kind: rates(kind) for kind in ("missing", "out_of_order")}
        if self.confidences:
            report["calibration_error"] = calibration_error(*np.array(self.confidences).T)
        return report

    def _add_timeline(self, reading: Reading, truth: Sequence[Segment]) -> None:
        timeline = reading.timeline()
        ours = timeline.segments
        self._note("frame_accuracy", right_seconds(ours, truth, timeline.seconds).tolist())
        self._note("edit_score", [edit_score(ours, truth) / 100])
        self.confidences += [(one.confidence, mostly_right(one, truth)) for one in ours]
        for overlap in OVERLAPS:
            self._count(str(overlap), matched_segments(ours, truth, overlap), len(ours), len(truth))

    def _add_findings(self, reader: TrainedReader, reading: Reading, video: Video) -> None:
        """The true findings are those that the same rules find in the labels."""
        vocabulary, true = reader.appearance.vocabulary, []
        if video.task in vocabulary.tasks:
            task = vocabulary.task_id(video.task)
            steps = vocabulary.texts(task)
            known = [label for label in video.steps if label.step in steps]
            true = findings_of(Timeline(video.task, known, 0), steps, reader.orders[task])
        asserted = findings_in(reading)
        for kind in ("missing", "out_of_order"):
            ours = {one.step for one in asserted if one.kind == kind}
            theirs = {one.step for one in true if one.kind == kind}
            self._count(kind, len(ours & theirs), len(ours), len(theirs))

    def _note(self, name: str, values: Sequence[float]) -> None:
        for value in values:
            self.scores[name].append((self.videos, 100.0 * value))

    def _count(self, name: str, *counts: int) -> None:
        for part, count in zip(_COUNTED, counts, strict=True):
            self.counts[name, part] += count
