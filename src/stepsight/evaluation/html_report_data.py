"""What the HTML report shows beyond the figures of `eval`: where a model goes wrong."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from stepsight.corpus import Corpus, Video
from stepsight.corpus.captions import Captions
from stepsight.metrics.plans import bin_numbers
from stepsight.metrics.timelines import right_seconds
from stepsight.model import Model
from stepsight.planning.examples import Examples
from stepsight.progress import track
from stepsight.protocols.windows import Protocol
from stepsight.types import Segment, Timeline
from stepsight.understanding.scoring import labels_in_seconds, mostly_right


@dataclass(frozen=True)
class ReadVideo:
    """`right` counts the seconds, of `scored`, at which the timeline agrees with the labels."""

    name: str
    task: str
    labels: Sequence[Segment]
    predicted: Timeline
    right: int
    scored: int


@dataclass(frozen=True)
class PlannedWindow:
    """`right` is success as the protocol scores it, which may leave out the last step."""

    video: str
    task: str
    truth: list[str]
    plan: list[str]
    probability: float
    right: bool


@dataclass(frozen=True)
class TaskRow:
    """Figures are percentages, or None where nothing was scored."""

    task: str
    videos: int
    task_recognition: float | None
    frame_accuracy: float | None
    windows: int
    success_rate: float | None


@dataclass(frozen=True)
class Bin:
    """Of `count` answers with the mean probability `stated`, the share `right` were right."""

    stated: float
    right: float
    count: int


@dataclass(frozen=True)
class Cases:
    """Every test video as it was read, and every window of one horizon as it was planned."""

    videos: list[ReadVideo] = field(default_factory=list)
    windows: list[PlannedWindow] = field(default_factory=list)

    def by_task(self) -> list[TaskRow]:
        groups: dict[str, Cases] = defaultdict(Cases)
        for video in self.videos:
            groups[video.task].videos.append(video)
        for window in self.windows:
            groups[window.task].windows.append(window)
        return [groups[task]._row(task) for task in sorted(groups)]

    def confused_seconds(self) -> Counter[tuple[str, str, str | None]]:
        """Whole seconds by task, labelled step, and the wrong step (or None) read there."""
        confused: Counter[tuple[str, str, str | None]] = Counter()
        for video in self.videos:
            ours = video.predicted.segments
            wrong = ~right_seconds(ours, video.labels, video.scored)
            for second in np.flatnonzero(wrong).tolist():
                if labelled := _step_at(video.labels, second):
                    confused[video.task, labelled, _step_at(ours, second)] += 1
        return confused

    def confused_tasks(self) -> Counter[tuple[str, str | None]]:
        pairs = ((video.task, video.predicted.task) for video in self.videos)
        return Counter(pair for pair in pairs if pair[0] != pair[1])

    def confused_plan_steps(self) -> Counter[tuple[str, str, str]]:
        return Counter(
            (window.task, true, planned)
            for window in self.windows
            for true, planned in zip(window.truth, window.plan)
            if true != planned
        )

    def calibration(self) -> dict[str, list[Bin]]:
        answers = {
            "Plans": [(one.probability, one.plan == one.truth) for one in self.windows],
            "Timeline segments": [
                (segment.confidence, mostly_right(segment, video.labels))
                for video in self.videos
                if video.labels
                for segment in video.predicted.segments
            ],
        }
        return {name: binned(pairs) for name, pairs in answers.items() if pairs}

    def worst_videos(self, count: int) -> list[ReadVideo]:
        flawed = [video for video in self.videos if video.right < video.scored]
        return sorted(flawed, key=lambda video: video.right / video.scored)[:count]

    def worst_windows(self, count: int) -> list[PlannedWindow]:
        """The wrong plans that the model was surest of."""
        wrong = [window for window in self.windows if not window.right]
        return sorted(wrong, key=lambda window: -window.probability)[:count]

    def _row(self, task: str) -> TaskRow:
        videos, windows = self.videos, self.windows
        return TaskRow(
            task,
            len({video.name for video in videos} | {window.video for window in windows}),
            _percent(sum(video.predicted.task == task for video in videos), len(videos)),
            _percent(sum(one.right for one in videos), sum(one.scored for one in videos)),
            len(windows),
            _percent(sum(window.right for window in windows), len(windows)),
        )


def read_videos(model: Model, corpus: Corpus, videos: Sequence[Video]) -> list[ReadVideo]:
    read = []
    for video in track(videos, "finding the worst cases", len(videos), "video"):
        ours = model.reader.read(model.see(corpus.features(video)), whole=True)[0].timeline()
        labels = labels_in_seconds(video, corpus.space.rate)
        right = right_seconds(ours.segments, labels, ours.seconds if labels else 0)
        read.append(
            ReadVideo(video.name, str(video.task), labels, ours, int(right.sum()), len(right))
        )
    return read


def plan_windows(
    model: Model,
    corpus: Corpus,
    videos: Sequence[Video],
    protocol: Protocol,
    horizon: int,
    samples: int | None,
) -> list[PlannedWindow]:
    names, planner = model.manifest.vocabulary.extended(videos), model.planner
    captions = Captions.of(corpus) if model.manifest.text else None
    examples = Examples.of(corpus, videos, names, protocol, captions)
    queries, scored = examples.queries(horizon), protocol.scored(horizon)
    best, _ = planner.rank(queries.start, queries.goal, horizon, 1, planner.sample_count(samples))
    return [
        PlannedWindow(
            examples.labelled.videos[video].name,
            names.tasks[task],
            [names.steps[step] for step in truth],
            [names.steps[step] for step in plan],
            float(probability),
            bool((plan == truth)[:scored].all()),
        )
        for video, task, truth, plan, probability in zip(
            queries.video, queries.task, queries.steps, best.steps[:, 0], best.probability[:, 0]
        )
    ]


def binned(answers: Sequence[tuple[float, bool]]) -> list[Bin]:
    """The bins of equal width that hold any answer, as for the calibration error."""
    stated, right = np.array(answers).T
    place = bin_numbers(stated)
    return [
        Bin(float(stated[own].mean()), float(right[own].mean()), int(own.sum()))
        for own in (place == at for at in np.unique(place))
    ]


def _step_at(segments: Sequence[Segment], second: float) -> str | None:
    return next((one.step for one in segments if one.start <= second < one.end), None)


def _percent(part: int, whole: int) -> float | None:
    return 100 * part / whole if whole else None
