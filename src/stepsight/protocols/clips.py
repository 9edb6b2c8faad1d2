"""The samples of task recognition, step recognition and step forecasting."""

from dataclasses import dataclass
from typing import Literal

from stepsight.corpus import Corpus, Video
from stepsight.protocols.segments import span_rows
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.types import DEFAULT_SPLIT, RECOGNITION_SPLIT

Problem = Literal["task_recognition", "step_recognition", "step_forecasting"]
PROBLEMS: tuple[Problem, ...] = ("task_recognition", "step_recognition", "step_forecasting")
MOST_SEGMENTS = 499

Span = tuple[int, int]


@dataclass(frozen=True)
class Clip:
    """The rows [first, end) of each segment that a head sees, and the class it should give."""

    problem: Problem
    spans: list[Span]
    answer: int


def recognition_split(corpus: Corpus) -> str:
    """COIN's official split or CrossTask's 80/20 if the corpus has it, or else its own."""
    named = any(RECOGNITION_SPLIT in video.splits for video in corpus.videos.values())
    return RECOGNITION_SPLIT if named else DEFAULT_SPLIT


def cut(first: int, end: int, size: int) -> list[Span]:
    """Rows [first, end) in segments of `size` rows, the last maybe shorter."""
    return [(start, min(start + size, end)) for start in range(first, end, size)]


def shortened(spans: list[Span], problem: Problem) -> list[Span]:
    """At most MOST_SEGMENTS: the latest for a forecast, and otherwise an even choice."""
    if len(spans) <= MOST_SEGMENTS or problem == "step_forecasting":
        return spans[-MOST_SEGMENTS:]
    return [spans[at * len(spans) // MOST_SEGMENTS] for at in range(MOST_SEGMENTS)]


def clips_of(
    video: Video, vocabulary: Vocabulary, rate: float, size: int, *, on_grid: bool
) -> list[Clip]:
    """A video's samples. No forecast sees a row of its target or after it.

    `on_grid` is the paper's way: whole segments of the video that overlap the step or, for a
    forecast, the earlier steps. Otherwise clips are what a user would hand to a model: the rows
    of the step, or all rows before it.
    """
    if not video.task:
        return []
    grid = cut(0, video.rows, size)
    found: list[tuple[Problem, list[Span], int]] = [
        ("task_recognition", grid, vocabulary.task_id(video.task))
    ]
    spans = [span_rows(video, label, rate) for label in video.steps]
    touched: set[int] = set()
    for (first, end), step in sorted(zip(spans, vocabulary.step_ids(video))):
        own = range(first // size, (end - 1) // size + 1)
        shown = [grid[at] for at in own] if on_grid else cut(first, end, size)
        found.append(("step_recognition", shown, step))
        if touched and first:
            history = [grid[at] for at in sorted(touched) if on_grid and grid[at][1] <= first]
            found.append(("step_forecasting", history or cut(0, first, size), step))
        touched.update(own)
    return [Clip(problem, shortened(seen, problem), answer) for problem, seen, answer in found]
