"""Label Studio's JSON, in and out. A range counts frames from 1, and includes its end."""

import json
import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from stepsight.errors import StepsightError
from stepsight.formats.annotations.common import LabelOptions, Span, chosen_layer, table_of
from stepsight.formats.step_table import StepTable, video_name
from stepsight.formats.tables import tidy
from stepsight.types import Timeline

_USUAL_FPS = 24


def is_label_studio(stored: Any) -> bool:
    """Its full export has "data"; the short one, JSON-MIN, has "annotation_id"."""
    first = stored[0] if isinstance(stored, list) and stored else None
    return isinstance(first, dict) and (
        isinstance(first.get("data"), dict) or "annotation_id" in first
    )


def read_label_studio(path: Path, stored: list[dict[str, Any]], options: LabelOptions) -> StepTable:
    """Timeline labels, and labels in seconds on a video's sound. The latest annotation counts."""
    layers: dict[str, list[Span]] = {}
    tasks = {}
    # JSON-MIN has an entry for each annotation, so a later one for a video replaces the earlier.
    by_video = {_video(task.get("data", task)): task for task in sorted(stored, key=_updated)}
    for video, task in by_video.items():
        data, place = task.get("data", task), f"task {task.get('id', video)}"
        tasks[video] = str(data.get("task") or "")
        for layer, region in _regions(task):
            texts = region.get("timelinelabels") or region.get("labels") or []
            if "ranges" in region:
                fps = options.fps or float(data.get("fps") or 0)
                if fps <= 0:
                    raise StepsightError(
                        f"{path}: its ranges count frames at the project's frameRate, which the "
                        f"export leaves out; give it with --fps ({_USUAL_FPS} unless it was set)"
                    )
                times = [((one["start"] - 1) / fps, one["end"] / fps) for one in region["ranges"]]
            else:
                times = [(region["start"], region["end"])] if "start" in region else []
            for text in texts:
                for start, end in times:
                    layers.setdefault(layer, []).append(Span(video, text, start, end, place))
    return table_of(path, layers[chosen_layer(path, layers, options.tier, "control")], tasks)


def _updated(record: dict[str, Any]) -> float:
    when = record.get("updated_at")
    return datetime.fromisoformat(when).timestamp() if when else 0.0


def _regions(task: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    if "data" not in task:
        lists = {name: value for name, value in task.items() if isinstance(value, list)}
        yield from (
            (name, one) for name, value in lists.items() for one in value if isinstance(one, dict)
        )
    elif kept := [one for one in task.get("annotations", []) if not one.get("was_cancelled")]:
        results = sorted(kept, key=_updated)[-1]["result"]
        yield from ((one["from_name"], one["value"]) for one in results if "value" in one)


def _video(data: dict[str, Any]) -> str:
    address = next(
        data[key] for key in ("video", "video_url", "url", "audio", "") if key == "" or key in data
    )
    path = unquote(address.partition("?d=")[2] or address.partition("?")[0])
    # An upload gets eight hexadecimal digits put before its name.
    return video_name(re.sub(r"(/upload/\d+/)[0-9a-f]{8}-", r"\1", path))


def write_label_studio(timelines: Mapping[Path, Timeline]) -> str:
    """Tasks to import, with each timeline as a prediction and each video as a local file."""
    return json.dumps([_task(video, timeline) for video, timeline in timelines.items()], indent=1)


def _task(video: Path, timeline: Timeline) -> dict[str, Any]:
    control = {"from_name": "steps", "to_name": "video", "type": "timelinelabels"}
    results = []
    for at, one in enumerate(timeline.segments):
        first = round(one.start * _USUAL_FPS) + 1
        ranges = [{"start": first, "end": max(round(one.end * _USUAL_FPS), first)}]
        value = {"ranges": ranges, "timelinelabels": [tidy(one.step)]}
        results.append({"id": f"step{at}", **control, "value": value, "score": one.confidence})
    address = f"/data/local-files/?d={quote(Path(video.parent.name, video.name).as_posix())}"
    return {
        "data": {"video": address, "fps": _USUAL_FPS, "task": timeline.task},
        "predictions": [{"model_version": "stepsight", "result": results}],
    }


def labelling_interface(timelines: Mapping[Path, Timeline]) -> str:
    """The project's configuration that goes with `write_label_studio`."""
    view = Element("View")
    labels = SubElement(view, "TimelineLabels", name="steps", toName="video")
    steps = (tidy(one.step) for timeline in timelines.values() for one in timeline.segments)
    for step in dict.fromkeys(steps):
        SubElement(labels, "Label", value=step)
    SubElement(view, "Video", name="video", value="$video", frameRate="$fps")
    ElementTree.indent(view)
    return ElementTree.tostring(view, "unicode")
