"""Step tables: which step happens when in which video, or is shown by which picture."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path, PureWindowsPath

from stepsight.errors import StepsightError
from stepsight.formats.features import FEATURE_SUFFIXES
from stepsight.formats.tables import Row, Table, tidy
from stepsight.media import VIDEO_SUFFIXES
from stepsight.types import DEFAULT_SPLIT, Labels, Segment

UNNAMED_TASK = "procedure"
STEP_LAYOUTS = (("video", "step", "start", "end"), ("video", "step", "image"))

_SIDES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class StepTable:
    """Labels by video name.

    `last_rows` says where each video's latest time stands, for messages. `pictures` lists, for
    a table of stills, each set's pictures in order; picture i spans the seconds i to i + 1.
    `columnwise` lists feature files that come with the labels, stored as (dimension, rows).
    """

    labels: dict[str, Labels] = field(default_factory=dict)
    last_rows: dict[str, str] = field(default_factory=dict)
    pictures: dict[str, list[Path]] = field(default_factory=dict)
    columnwise: list[Path] = field(default_factory=list)


@lru_cache(maxsize=1024)
def video_name(text: str) -> str:
    """A video's name from a cell that may give its folder and extension too."""
    path = PureWindowsPath(tidy(text))  # reads both kinds of slash
    return path.stem if path.suffix.lower() in VIDEO_SUFFIXES | FEATURE_SUFFIXES else path.name


def step_table_of(table: Table) -> StepTable:
    """Read `video, step, start, end` (or `image` for the times), with optional `task, split`."""
    path = table.path
    by_video: dict[str, list[Row]] = defaultdict(list)
    for row in table:
        by_video[video_name(row.text("video"))].append(row)
    if not by_video:
        raise StepsightError(f"{path}: it has a header but no rows")

    result = StepTable()
    names_tasks = any(row.optional("task") for row in table)
    for name, rows in by_video.items():
        _refuse_namesakes(rows)
        if "start" in table.columns and "end" in table.columns:
            timed = [(_segment(row), row.number) for row in rows]
            last = max(timed, key=lambda pair: pair[0].end)[1]
            result.last_rows[name] = f"{path}, row {last}"
            steps = sorted({segment: None for segment, _ in timed}, key=lambda s: (s.start, s.end))
        else:
            if "position" in table.columns:
                rows.sort(key=lambda row: row.time("position"))
            result.pictures[name] = [path.parent / str(row.cell("image")).strip() for row in rows]
            steps = [Segment(row.text("step"), at, at + 1) for at, row in enumerate(rows)]
        task = _only_value(rows, "task")
        if names_tasks and not task:
            raise rows[0].error(f"the video {name} has no task, though others have")
        side = _side(rows)
        splits = {DEFAULT_SPLIT: side} if side else {}
        result.labels[name] = Labels(task or UNNAMED_TASK, tuple(steps), splits)
    return result


def _segment(row: Row) -> Segment:
    start, end = row.time("start"), row.time("end")
    if end < start:
        raise row.error(f"the end ({end:g} s) is before the start ({start:g} s)")
    return Segment(row.text("step"), start, end)


def _refuse_namesakes(rows: list[Row]) -> None:
    paths = {row.text("video"): row for row in rows}
    folders = {PureWindowsPath(text).parent: row for text, row in paths.items()}
    folders.pop(PureWindowsPath(), None)
    if len(folders) > 1:
        first, second, *_ = folders.values()
        raise second.error(
            f"{second.text('video')} and {first.text('video')} have one name; rename one of them"
        )


def _only_value(rows: list[Row], column: str) -> str:
    """The value that all of a video's rows share; blank cells, as under a merged one, agree."""
    value = ""
    for row in rows:
        cell = row.optional(column)
        if value and cell and cell.casefold() != value.casefold():
            raise row.error(f"the {column} is {cell!r}, but {value!r} earlier for the same video")
        value = value or cell
    return value


def _side(rows: list[Row]) -> str | None:
    text = _only_value(rows, "split").lower()
    if text and text not in _SIDES:
        raise rows[0].error(f"the split is {text!r}; use train, val or test")
    return _SIDES.get(text)
