"""BORIS's exported events: aggregated, or with START and STOP on rows of their own."""

import re
from collections.abc import Iterator

from stepsight.formats.annotations.common import Span, table_of
from stepsight.formats.step_table import StepTable, video_name
from stepsight.formats.tables import Row, Table
from stepsight.formats.times import parse_time

BORIS_LAYOUTS = (("behavior", "media", "status", "time"), ("behavior", "media", "start", "end"))


def read_boris(table: Table) -> StepTable:
    """State events become steps; point events have no length, and are left out."""
    spans: list[Span] = []
    begun: dict[tuple[str, str, str], Row] = {}
    media: dict[str, str] = {}
    for row in table:
        status = row.optional("status").upper()
        if media.setdefault(row.optional("observation"), row.text("media")) != row.text("media"):
            raise row.error(
                "the observation runs over several files but does not list them; "
                "export aggregated events"
            )
        key = (row.optional("observation"), row.optional("subject"), row.text("behavior"))
        if status == "POINT":
            continue
        if "start" in table.columns and "end" in table.columns:
            spans += _in_files(row, row.time("start"), row.time("end"))
        elif status == "START":
            if key in begun:
                raise begun[key].error(f"{key[2]!r} has a START and no STOP before its next START")
            begun[key] = row
        elif status == "STOP" and key in begun:
            spans += _in_files(row, begun.pop(key).time("time"), row.time("time"))
        else:
            raise row.error(f"{key[2]!r} has a {status or 'row'} and no START")
    for key, row in begun.items():
        raise row.error(f"{key[2]!r} has a START and no STOP")
    return table_of(table.path, spans)


def _in_files(row: Row, start: float, end: float) -> Iterator[Span]:
    """An observation's clock runs on through its files, so an event is shared out among them."""
    first_player = re.sub(r"^player #\d+:", "", row.text("media").split("|")[0])
    files = [video_name(file.strip()) for file in first_player.split(";")]
    try:
        offset = float(row.optional("time_offset").replace(",", ".") or 0)
        lengths = [
            parse_time(text)
            for text in row.optional("media_length").split("|")[0].split(";")
            if len(files) > 1
        ]
    except ValueError as error:
        raise row.error(error) from error
    if len(files) > 1 and len(lengths) != len(files):
        raise row.error("it names several media files, but not the length of each")
    start, end = start - offset, end - offset
    for file, length in zip(files, [*lengths[:-1], float("inf")]):
        if start < length:
            yield Span(file, row.text("behavior"), start, min(end, length), f"row {row.number}")
            if end <= length:
                return
        start, end = max(start - length, 0), end - length
