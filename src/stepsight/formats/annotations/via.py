"""The VGG Image Annotator's video tool (VIA 3): its CSV exports and its project file."""

import csv
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from stepsight.files import read_text
from stepsight.formats.annotations.common import LabelOptions, Span, chosen_layer, table_of
from stepsight.formats.step_table import StepTable, video_name

_HEADER = "# CSV_HEADER = "
_UNSET = "_DEFAULT"

# An entry's id, its file, its times, and its attributes' values by id.
_Entry = tuple[str, str, list[float], dict[str, Any]]


def is_via_csv(path: Path) -> bool:
    with path.open("rb") as file:
        return _HEADER.encode() in file.read(2**18)


def read_via_csv(path: Path, options: LabelOptions) -> StepTable:
    """The header is in a comment, and cells hold JSON."""
    attributes, header, lines = {}, [], []
    for line in read_text(path).splitlines():
        if line.startswith(_HEADER):
            header = line.removeprefix(_HEADER).split(",")
        elif line.startswith("# ATTRIBUTE"):
            attributes = json.JSONDecoder().raw_decode(line.partition("= ")[2])[0]
        elif line.strip(", ") and not line.lstrip('"').startswith("#"):
            lines.append(line)
    entries = []
    for row in csv.DictReader(lines, header):
        if "temporal_coordinates" in row:
            times = json.loads(row["temporal_coordinates"])
        else:
            times = [float(row["temporal_segment_start"]), float(row["temporal_segment_end"])]
        file, values = json.loads(row["file_list"])[0], json.loads(row["metadata"])
        entries.append((row["metadata_id"], file, times, values))
    return _table(path, entries, attributes, options)


def read_via_project(path: Path, project: dict[str, Any], options: LabelOptions) -> StepTable:
    def file_of(view: str) -> str:
        return str(project["file"][str(project["view"][view]["fid_list"][0])]["fname"])

    entries = [
        (name, file_of(str(one["vid"])), one["z"], one["av"])
        for name, one in project["metadata"].items()
    ]
    return _table(path, entries, project["attribute"], options)


def _table(
    path: Path, entries: Iterable[_Entry], attributes: dict[str, Any], options: LabelOptions
) -> StepTable:
    layers: dict[str, list[Span]] = {}
    for name, file, times, values in entries:
        for key, value in values.items() if len(times) == 2 else ():
            attribute = attributes.get(key, key)
            if isinstance(attribute, dict):  # a choice is stored as its option's id
                value = attribute.get("options", {}).get(value, value)
                attribute = attribute["aname"]
            if value != _UNSET:
                span = Span(video_name(file), str(value), times[0], times[1], f"entry {name}")
                layers.setdefault(attribute, []).append(span)
    return table_of(path, layers[chosen_layer(path, layers, options.tier, "attribute")])
