"""What the readers of annotation tools share."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from stepsight.errors import StepsightError
from stepsight.formats.step_table import UNNAMED_TASK, StepTable
from stepsight.formats.tables import tidy
from stepsight.types import Labels, Segment


@dataclass(frozen=True)
class LabelOptions:
    """`fps` is the rate at which a tool counted frames, and `tier` the layer that holds the steps.

    `frame_rate_of` gives a video file's own rate, if the file is at hand.
    """

    fps: float | None = None
    tier: str | None = None
    frame_rate_of: Callable[[str], float | None] = lambda video: None


class Span(NamedTuple):
    """A labelled stretch in seconds. `place` says where it stands in its file."""

    video: str
    step: str
    start: float
    end: float
    place: str


def table_of(
    path: Path, spans: Iterable[Span], tasks: Mapping[str, str] | None = None
) -> StepTable:
    """The spans by video, in time order. One with no text is no step."""
    by_video = defaultdict(list)
    for span in spans:
        if not 0 <= span.start <= span.end < math.inf:
            raise StepsightError(
                f"{path}, {span.place}: a step cannot run from {span.start:g} s to {span.end:g} s"
            )
        if tidy(span.step):
            by_video[span.video].append(span)
    if not by_video:
        raise StepsightError(f"{path}: it has no labelled stretch of time")
    table = StepTable()
    for video, own in by_video.items():
        steps = {Segment(tidy(span.step), span.start, span.end): None for span in own}
        task = tidy((tasks or {}).get(video, "")) or UNNAMED_TASK
        table.labels[video] = Labels(
            task, tuple(sorted(steps, key=lambda one: (one.start, one.end)))
        )
        table.last_rows[video] = f"{path}, {max(own, key=lambda span: span.end).place}"
    return table


def chosen_layer(path: Path, layers: Collection[str], wanted: str | None, kind: str) -> str:
    """The one layer that holds the steps: as asked, the only one, or the one named so."""
    if wanted:
        fitting = [layer for layer in layers if layer == wanted]
    else:
        fitting = [
            layer for layer in layers if len(layers) == 1 or layer.casefold() in ("step", "steps")
        ]
    if len(fitting) == 1:
        return fitting[0]
    if not layers:
        raise StepsightError(f"{path}: it has no labelled stretch of time")
    raise StepsightError(
        f"{path}: say with --tier which {kind} holds the steps: {', '.join(layers)}"
    )
