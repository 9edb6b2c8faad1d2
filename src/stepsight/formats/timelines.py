"""Timelines out, for players, editors and spreadsheets, and corrected ones back in."""

import csv
import html
import io
import json
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from stepsight.errors import UnreadableFileError
from stepsight.files import read_json
from stepsight.formats.annotations import read_labels
from stepsight.formats.step_table import UNNAMED_TASK
from stepsight.formats.tables import FORMULA, tidy
from stepsight.formats.times import format_time
from stepsight.types import Segment, Timeline

# YouTube ignores a chapter list in which any chapter is shorter than this many seconds.
_SHORTEST_CHAPTER = 10
# YouTube refuses them in a description.
_NO_ANGLE_BRACKETS = str.maketrans("<>", "\u2039\u203a")


def webvtt(timeline: Timeline) -> str:
    cues = [
        f"{_span(one, '.')}\n{html.escape(tidy(one.step), quote=False)}\n"
        for one in timeline.segments
    ]
    return "\n".join(["WEBVTT\n", *cues])


def srt(timeline: Timeline) -> str:
    """SubRip has no escapes, so a zero-width space breaks up what players would read as markup."""

    def inert(text: str) -> str:
        return re.sub(r"(<|\{|\\|--(?=>))", "\\1\u200b", tidy(text))

    return "\n".join(
        f"{at}\n{_span(one, ',')}\n{inert(one.step)}\n"
        for at, one in enumerate(timeline.segments, 1)
    )


def youtube_chapters(timeline: Timeline) -> str:
    """From 0:00, as YouTube requires. A step too short for a chapter shares a neighbour's."""
    chapters: list[tuple[int, list[str]]] = []
    for segment in timeline.segments:
        start = round(segment.start)
        if not chapters and start >= _SHORTEST_CHAPTER:
            chapters.append((0, ["Introduction"]))
        room = min(start - chapters[-1][0], timeline.seconds - start) if chapters else math.inf
        if room >= _SHORTEST_CHAPTER:
            chapters.append((start if chapters else 0, []))
        chapters[-1][1].append(tidy(segment.step).translate(_NO_ANGLE_BRACKETS))
    return "".join(f"{format_time(start)} {'; '.join(steps)}\n" for start, steps in chapters)


def ffmetadata(timeline: Timeline) -> str:
    lines = [";FFMETADATA1"]
    for one in timeline.segments:
        title = re.sub(r"[=;#\\]", r"\\\g<0>", tidy(one.step))
        lines += [
            "[CHAPTER]",
            "TIMEBASE=1/1000",
            f"START={round(one.start * 1000)}",
            f"END={round(one.end * 1000)}",
            f"title={title}",
        ]
    return "\n".join([*lines, ""])


def step_table(timelines: Mapping[str, Timeline]) -> str:
    """What `add --steps` reads. An apostrophe keeps a spreadsheet from running a text."""

    def inert(text: str) -> str:
        return f"'{text}" if FORMULA.match(text) else text

    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["video", "task", "step", "start", "end", "confidence"])
    for name, timeline in timelines.items():
        for one in timeline.segments:
            texts = map(inert, (name, timeline.task or UNNAMED_TASK, one.step))
            numbers = (round(value, 3) for value in (one.start, one.end, one.confidence))
            writer.writerow([*texts, *numbers])
    return "\ufeff" + text.getvalue()  # without the mark, Excel misreads accents


def as_json(timelines: Mapping[str, Timeline]) -> dict[str, Any]:
    """One video's timeline, or several under "videos"."""
    records = [{"video": name, **asdict(timeline)} for name, timeline in timelines.items()]
    return records[0] if len(records) == 1 else {"videos": records}


def how_to(timeline: Timeline, title: str, pictures: list[str]) -> str:
    """Markdown. `pictures` has a relative address for each segment, or none at all."""

    def inert(text: str) -> str:
        return re.sub(r"[\\`*_{}\[\]<>#|~!&$]", r"\\\g<0>", tidy(text))

    lines = [f"# {inert(timeline.task or title)}", ""]
    for at, one in enumerate(timeline.segments):
        lines += [
            f"## {at + 1}. {inert(one.step)}",
            "",
            f"{format_time(one.start)} to {format_time(one.end)}",
            "",
        ]
        lines += [f"![{inert(one.step)}]({pictures[at]})", ""] if pictures else []
    return "\n".join(lines)


FOR_ONE_VIDEO: dict[str, Callable[[Timeline], str]] = {
    ".vtt": webvtt,
    ".srt": srt,
    ".txt": youtube_chapters,
    ".ffmeta": ffmetadata,
    ".ffmetadata": ffmetadata,
}
FOR_MANY_VIDEOS: dict[str, Callable[[Mapping[str, Timeline]], str]] = {
    ".csv": step_table,
    ".json": lambda timelines: json.dumps(as_json(timelines), indent=2),
}


def read_timelines(path: Path) -> dict[str, Timeline]:
    """By video, from any file of labels or from the JSON that `steps` writes."""
    stored = read_json(path) if path.suffix.lower() == ".json" else None
    if isinstance(stored, dict) and "metadata" not in stored:  # which a VIA project has
        try:
            records = stored.get("videos", [stored])
            return {one.get("video", path.stem): _from_json(one) for one in records}
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise UnreadableFileError(path, f"not a timeline ({error!r})") from error
    return {
        name: Timeline(labels.task, list(labels.steps), max(label.end for label in labels.steps))
        for name, labels in read_labels(path).labels.items()
    }


def _from_json(record: dict[str, Any]) -> Timeline:
    segments = [
        Segment(tidy(one["step"]), float(one["start"]), float(one["end"]))
        for one in record["segments"]
    ]
    if wrong := [one for one in segments if not 0 <= one.start <= one.end]:
        raise ValueError(f"{wrong[0].step!r} ends before it starts")
    return Timeline(record.get("task"), segments, max((one.end for one in segments), default=0))


def _span(segment: Segment, decimal_mark: str) -> str:
    def stamp(seconds: float) -> str:
        whole, milliseconds = divmod(round(seconds * 1000), 1000)
        clock = f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}"
        return f"{clock}{decimal_mark}{milliseconds:03}"

    return f"{stamp(segment.start)} --> {stamp(segment.end)}"
