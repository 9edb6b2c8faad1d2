"""CVAT's XML: tracks from "CVAT for video", and tags from "CVAT for images".

Frame numbers in an export are the video's own: the task's frame step is already in them.
"""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from stepsight import limits
from stepsight.errors import StepsightError
from stepsight.formats.annotations.common import LabelOptions, Span, table_of
from stepsight.formats.step_table import StepTable, video_name


def read_cvat(path: Path, options: LabelOptions) -> StepTable:
    """A step is a run of frames in which a track is inside the picture, or that share a tag."""
    document = _document(path)
    tasks = document.findall("meta/project/tasks/task")
    if len(tasks) > 1:
        raise StepsightError(
            f"{path}: a project's export runs its videos' frames together; export each task"
        )
    names = (document.findtext(place) for place in ("meta//source", "meta//task/name"))
    video = video_name(next((name for name in names if name), path.name.partition(".")[0]))
    stride = re.search(r"step\s*=\s*(\d+)", document.findtext("meta//frame_filter") or "")
    step = int(stride[1]) if stride else 1

    frames: dict[tuple[str, str], set[int]] = defaultdict(set)
    for track in document.findall("track"):
        inside = (int(shape.attrib["frame"]) for shape in track if shape.get("outside") == "0")
        for frame in inside:
            frames[track.attrib["label"], f"track {track.get('id')}"].add(frame)
    for image in document.findall("image"):
        number = re.fullmatch(r"frame_(\d+)(\.\w+)?", image.get("name", ""))
        for tag in image.findall("tag"):
            frame = int(number[1] if number else image.attrib["id"])
            frames[tag.attrib["label"], "its tags"].add(frame)
    if not frames:
        raise StepsightError(
            f'{path}: it has no tracks or tags. "CVAT for video" drops tags; '
            'export those as "CVAT for images"'
        )
    fps = options.fps or options.frame_rate_of(video)
    if not fps:
        raise StepsightError(f"{path} counts frames: add the video {video} with it, or give --fps")
    spans = [
        Span(video, label, first / fps, end / fps, place)
        for (label, place), shown in frames.items()
        for first, end in _runs(sorted(shown), step)
    ]
    return table_of(path, spans)


def _document(path: Path) -> Element:
    if path.suffix.lower() != ".zip":
        return ElementTree.parse(path).getroot()
    with zipfile.ZipFile(path) as archive:
        size = archive.getinfo("annotations.xml").file_size
        limits.enforce(size, limits.TABLE_BYTES, f"the unpacked size of {path} in bytes")
        return ElementTree.fromstring(archive.read("annotations.xml"))


def _runs(frames: list[int], step: int) -> Iterator[tuple[int, int]]:
    first = frames[0]
    for frame, following in zip(frames, [*frames[1:], None]):
        if following is None or following - frame > step:
            yield first, frame + step
            first = following or 0
