"""Rows under named columns, from CSV, TSV, workbooks and JSON."""

import csv
import difflib
import io
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from stepsight import limits
from stepsight.errors import StepsightError
from stepsight.files import existing, read_json, read_text
from stepsight.formats.times import decimal_mark_of, parse_time

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_HEADER_SEARCH_ROWS = 50
# A terminal's colour codes, and characters with no width.
UNSEEN = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f\u200b\ufeff\ud800-\udfff]")
# Text that a spreadsheet would run. Exports put an apostrophe before it, and reading takes it off.
FORMULA = re.compile(r"'*[=+\-@]")

# The usual names of each column, the likeliest first.
_NAMES = {
    "video": "video video_id video_name video_file file filename file_name recording clip path",
    "task": "task task_name recipe procedure",
    "step": "step step_name action label behavior description activity annotation",
    "start": "start start_time begin begin_time onset from",
    "end": "end end_time stop stop_time finish offset to",
    "split": "split subset set partition",
    "image": "image picture photo image_path",
    "position": "position order index",
    "time": "time timestamp second seconds",
    "caption": "caption text description",
    # BORIS
    "behavior": "behavior behaviour",
    "status": "status behavior_type",
    "media": "source media_file media_file_path",
    "media_length": "media_duration",
    "time_offset": "time_offset",
    "subject": "subject",
    "observation": "observation_id",
}

_Rows = Iterable[tuple[int, Sequence[object]]]


@dataclass(slots=True)
class Row:
    """One row of a table, which knows how to complain about itself."""

    table: "Table"
    number: int
    cells: Sequence[object]

    def error(self, cause: object) -> StepsightError:
        return StepsightError(f"{self.table.path}, row {self.number}: {cause}")

    def cell(self, column: str) -> object:
        try:
            cell = self.cells[self.table.columns[column]]
        except LookupError:
            return ""
        return "" if cell is None else cell

    def optional(self, column: str) -> str:
        """The cell as text with its spacing tidied; empty if the cell or column is missing."""
        cell = self.cell(column)
        return _cell_text(str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell))

    def text(self, column: str) -> str:
        if text := self.optional(column):
            return text
        raise self.error(f"the {column} is empty")

    def time(self, column: str) -> float:
        try:
            return parse_time(self.cell(column), self.table.decimal_mark)
        except ValueError as error:
            self.text(column)
            raise self.error(f"the {column} {error}") from error


@dataclass(frozen=True)
class Table:
    """The non-empty rows below a header. `columns` maps our names to cell indices."""

    path: Path
    columns: Mapping[str, int]
    delimiter: str
    body: list[tuple[int, Sequence[object]]]

    def __iter__(self) -> Iterator[Row]:
        return (Row(self, number, cells) for number, cells in self.body)

    @cached_property
    def decimal_mark(self) -> str | None:
        places = [self.columns[name] for name in ("start", "end", "time") if name in self.columns]
        times = [cells[at] for _, cells in self.body for at in places if at < len(cells)]
        return decimal_mark_of(times, self.delimiter)


def tidy(text: str) -> str:
    """Text without the differences that nobody can see."""
    return unicodedata.normalize("NFC", " ".join(UNSEEN.sub("", text).split()))


@lru_cache(maxsize=4096)  # most cells repeat one not far above
def _cell_text(cell: str) -> str:
    text = tidy(cell)
    return text.removeprefix("'") if FORMULA.match(text) else text


def named(text: str, names: Sequence[str], kind: str, *, whole: bool = False) -> str:
    """The name that `text` gives: in any case or, unless `whole`, by a part that only it has."""
    wanted = tidy(text).casefold()
    exact = [name for name in names if name.casefold() == wanted]
    partly = [] if whole else [name for name in names if wanted in name.casefold()]
    found = list(dict.fromkeys(exact or partly))
    if len(found) == 1:
        return found[0]
    if found:
        raise StepsightError(f"{text!r} could be the {kind} {found[0]!r} or {found[1]!r}")
    near = difflib.get_close_matches(wanted, set(names), 1)
    hint = f"; did you mean {near[0]!r}?" if near else ""
    raise StepsightError(f"no {kind} is named {text!r}{hint}")


def require_readable_size(path: Path) -> None:
    """Refuse a file of labels, steps or subtitles that is too large to read whole."""
    size = existing(path).stat().st_size
    limits.enforce(size, limits.TABLE_BYTES, f"the size of {path} in bytes")


def read_table(path: Path, *layouts: Sequence[str]) -> Table:
    """The table in `path`, whose header must have all the columns of one of the `layouts`."""
    require_readable_size(path)
    nearest: tuple[int, Sequence[object], list[str]] = (0, [], list(layouts[0]))
    for delimiter, rows in _readings(path):
        remaining = iter(rows)
        for _, header in itertools.islice(remaining, _HEADER_SEARCH_ROWS):
            columns = _columns(header)
            missing = [[name for name in layout if name not in columns] for layout in layouts]
            if not all(missing):
                return Table(path, columns, delimiter, _body(path, header, remaining))
            if len(columns) > nearest[0]:
                nearest = (len(columns), header, missing[0])
    found = f"; its columns are {', '.join(map(str, nearest[1]))}" if nearest[1] else ""
    raise StepsightError(f"{path}: no column for {', '.join(nearest[2])}{found}")


def _body(path: Path, header: Sequence[object], rows: _Rows) -> list[tuple[int, Sequence[object]]]:
    body = []
    for number, cells in rows:
        if len(cells) > len(header) and any(str(one).strip() for one in cells[len(header) :]):
            raise StepsightError(
                f"{path}, row {number}: more cells than the header has; "
                "put quotes around a cell that contains the separator"
            )
        if any(str(cell).strip() for cell in cells) and cells != header:
            body.append((number, cells))
    return body


def _columns(header: Sequence[object]) -> dict[str, int]:
    seconds = re.compile(r"[\W_]+(?:s|secs?|seconds)\W*$")
    found = [re.sub(r"[\W_]", "", seconds.sub("", str(cell).lower())) for cell in header]
    columns = {}
    for column, names in _NAMES.items():
        if name := next((n for n in names.replace("_", "").split() if n in found), None):
            columns[column] = found.index(name)
    return columns


def _readings(path: Path) -> Iterator[tuple[str, _Rows]]:
    """Each way to see the file as numbered rows: one for each sheet or delimiter."""
    if path.suffix.lower() in _WORKBOOKS:
        from python_calamine import CalamineError, CalamineWorkbook

        try:
            workbook = CalamineWorkbook.from_path(path)
            for name in workbook.sheet_names:
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
                yield "", enumerate(sheet.to_python(skip_empty_area=False), 1)
        except CalamineError as error:
            raise StepsightError(f"{path}: not a readable workbook ({error})") from error
    elif path.suffix.lower() == ".json":
        records = read_json(path)
        if not isinstance(records, list) or not all(isinstance(one, dict) for one in records):
            raise StepsightError(f"{path}: expected a list with one object for each row")
        keys = list(dict.fromkeys(key for record in records for key in record))
        yield "", enumerate([keys, *([record.get(key) for key in keys] for record in records)])
    else:
        text = read_text(path)
        for delimiter in ",;\t|":
            yield delimiter, _delimited(path, text, delimiter)


def _delimited(path: Path, text: str, delimiter: str) -> _Rows:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        yield from enumerate(reader, 1)
    except csv.Error as error:
        raise StepsightError(f"{path}, line {reader.line_num}: {error}") from error
