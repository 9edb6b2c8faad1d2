"""Writing timelines to files: text formats, a still and a clip for each step, and a how-to."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from urllib.parse import quote

from stepsight.errors import StepsightError
from stepsight.files import replacing, write_text
from stepsight.formats.annotations.elan import write_elan
from stepsight.formats.annotations.label_studio import labelling_interface, write_label_studio
from stepsight.formats.timelines import FOR_MANY_VIDEOS, FOR_ONE_VIDEO, how_to
from stepsight.progress import track
from stepsight.recordings import has_pixels
from stepsight.types import Timeline

_SUFFIXES = (*FOR_ONE_VIDEO, *FOR_MANY_VIDEOS, ".md", ".eaf")
_LABEL_STUDIO = ".labelstudio.json"
_NAME = "{name}"


def require_exportable(output: Path, videos: int) -> None:
    """Refuse an output file before any video is read."""
    if output.suffix.lower() not in _SUFFIXES:
        raise StepsightError(
            f"{output}: the extension chooses the format; use {', '.join(_SUFFIXES)}"
        )
    if videos > 1 and _NAME not in str(output) and output.suffix.lower() not in FOR_MANY_VIDEOS:
        raise StepsightError(f"{output} can hold one video; put {_NAME} in it for a file each")


def export(timelines: Mapping[Path, Timeline], output: str | PathLike[str]) -> list[Path]:
    """Write the timelines of some video files in the format of `output`'s extension.

    "{name}" in `output` stands for each video's name. Markdown gets a folder of stills beside it,
    and NAME.labelstudio.json its project's configuration as NAME.labelstudio.xml.
    """
    output = Path(output)
    require_exportable(output, len(timelines))
    targets: dict[Path, dict[Path, Timeline]] = {}
    for video, timeline in timelines.items():
        target = Path(str(output).replace(_NAME, Path(video).stem))
        targets.setdefault(target, {})[Path(video)] = timeline
    for target, own in targets.items():
        write_text(target, _text(target, output.suffix.lower(), own))
    return list(targets)


def _text(target: Path, suffix: str, timelines: Mapping[Path, Timeline]) -> str:
    """The text of `target`, after writing the files that go beside it."""
    if target.name.lower().endswith(_LABEL_STUDIO):
        write_text(target.with_suffix(".xml"), labelling_interface(timelines))
        return write_label_studio(timelines)
    if suffix in FOR_MANY_VIDEOS:
        return FOR_MANY_VIDEOS[suffix]({video.stem: one for video, one in timelines.items()})
    video, timeline = next(iter(timelines.items()))
    if suffix in FOR_ONE_VIDEO:
        return FOR_ONE_VIDEO[suffix](timeline)
    if suffix == ".eaf":
        return write_elan(video, timeline)
    folder = target.with_name(f"{target.stem}-stills")
    stills = write_stills(video, timeline, folder) if has_pixels(video) else []
    return how_to(timeline, video.stem, [quote(f"{folder.name}/{path.name}") for path in stills])


def write_stills(video: Path, timeline: Timeline, folder: Path) -> list[Path]:
    """A JPEG from the middle of each step."""
    from stepsight.media.video import frames_at

    paths = _paths(video, timeline, folder, ".jpg")
    middles = [(one.start + one.end) / 2 for one in timeline.segments]
    for path, picture in zip(paths, frames_at(video, middles)):
        with replacing(path) as file:
            picture.save(file, "JPEG", quality=90)
    return paths


def write_clips(video: Path, timeline: Timeline, folder: Path) -> list[Path]:
    """An MP4 of each step."""
    from stepsight.media.clips import write_clip

    paths = _paths(video, timeline, folder, ".mp4")
    for path, segment in track(zip(paths, timeline.segments), "cutting clips", len(paths), "clip"):
        write_clip(video, segment.start, segment.end, path)
    return paths


def _paths(video: Path, timeline: Timeline, folder: Path, suffix: str) -> list[Path]:
    """Only letters and digits of a step's text reach a file's name."""
    if not has_pixels(video):
        raise StepsightError(f"{video}: a feature file has no pictures to cut out")
    words = ["-".join(re.findall(r"\w+", one.step.lower()))[:48] for one in timeline.segments]
    return [folder / f"{video.stem}-{at:02}-{text}{suffix}" for at, text in enumerate(words, 1)]
