"""SRT and WebVTT subtitles."""

import html
import re
from pathlib import Path

from stepsight.errors import UnreadableFileError
from stepsight.files import read_text
from stepsight.formats.tables import require_readable_size, tidy
from stepsight.types import Segment

SUBTITLE_SUFFIXES = frozenset({".srt", ".vtt"})

_TAG = re.compile(r"</?[a-zA-Z\d][^<>]*>")
# Cue names and notes are not speech.
_NOT_CUES = re.compile(
    r"^(?:NOTE|STYLE|REGION)\b.*\n(?:.+\n)*|(?<=\n\n)(?!.*-->).+\n(?=.*-->)", re.M
)


def read_subtitles(path: Path) -> list[Segment]:
    """The cues in time order, each with its plain text as `step`."""
    import pysubs2

    require_readable_size(path)
    text = "\n".join(read_text(path).lstrip("\ufeff").splitlines()) + "\n"
    kind = "vtt" if text.lstrip().startswith("WEBVTT") else "srt"
    cues_only = _NOT_CUES.sub("", text) if kind == "vtt" else text
    try:
        events = pysubs2.SSAFile.from_string(cues_only, kind)
    except (pysubs2.Pysubs2Error, ValueError) as error:
        raise UnreadableFileError(path, f"not readable subtitles ({error})") from error
    cues = [
        Segment(words, event.start / 1000, event.end / 1000)
        for event in sorted(events)
        if (words := tidy(html.unescape(_TAG.sub("", event.plaintext))))
    ]
    if not cues:
        raise UnreadableFileError(path, "it has no subtitles in the SRT or WebVTT format")
    if wrong := next((cue for cue in cues if cue.end < cue.start), None):
        raise UnreadableFileError(path, f"the cue at {wrong.start:g} s ends before it starts")
    return cues
