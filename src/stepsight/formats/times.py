"""Times as people and spreadsheets write them."""

import datetime
import math
import re

_PLAIN = re.compile(r"\d{1,9}(?:\.\d*)?", re.A)
_NUMBER = re.compile(r"(\d+(?:[.,]\d*)?|[.,]\d+)(e[+-]?\d+)?\s*(?:s|secs?|seconds?)?", re.I | re.A)
_CLOCK = re.compile(r"(?:(\d{1,6}):(?=[0-5]?\d:))?(\d{1,6}):([0-5]?\d(?:[.,]\d+)?)", re.A)
_GROUPED = re.compile(
    r"[1-9]\d{0,2}(?:([.,' \xa0\u202f])\d{3})(?:\1\d{3})*(?:(?!\1)([.,])\d+)?", re.A
)


def parse_time(value: object, decimal_mark: str | None = ".") -> float:
    """Seconds from 75.5, "75,5", "1:15.5", "00:01:15,500" or a spreadsheet's time cell.

    `decimal_mark` settles "1,234" and "1.234"; None refuses them. Raises ValueError.
    """
    if isinstance(value, str) and decimal_mark == "." and _PLAIN.fullmatch(value):
        return float(value)
    if isinstance(value, datetime.time):
        return value.hour * 3600 + value.minute * 60 + value.second + value.microsecond / 1e6
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if isinstance(value, int | float):
        decimal_mark = "."
    text = str(value).strip()
    if clock := _CLOCK.fullmatch(text):
        hours, minutes, seconds = clock.groups("0")
        return int(hours) * 3600 + int(minutes) * 60 + float(seconds.replace(",", "."))
    if grouped := _GROUPED.fullmatch(text):
        mark = grouped[1]
        could_be_decimal = mark in ".," and text.count(mark) == 1 and not grouped[2]
        if could_be_decimal and decimal_mark is None:
            raise ValueError(f"{text!r} is ambiguous: write times without thousands separators")
        if not could_be_decimal or mark != decimal_mark:
            text = text.replace(mark, "")
    number = _NUMBER.fullmatch(text)
    if number and math.isfinite(time := float(number[1].replace(",", ".") + (number[2] or ""))):
        return time
    raise ValueError(f"{text!r} is not a time; write seconds (75.5) or 1:15.5")


def decimal_mark_of(cells: list[object], delimiter: str) -> str | None:
    """The decimal mark that a table's time cells use, or None if they do not show it."""
    texts = {cell.strip() for cell in cells if isinstance(cell, str)}
    plain = re.compile(r"([.,])(?:\d{1,2}|\d{4,})$")
    marks = {found[1] for text in texts if (found := plain.search(text))}
    if len(marks) == 1:
        return marks.pop()
    if marks or any("," in text and ":" not in text for text in texts):
        # Tables have semicolons between their cells because the comma is the decimal mark.
        return "," if delimiter == ";" and not marks else None
    return "."


def format_time(seconds: float) -> str:
    """1:15, or 1:01:15 from an hour on."""
    minutes, second = divmod(round(seconds), 60)
    hour, minute = divmod(minutes, 60)
    return f"{hour}:{minute:02}:{second:02}" if hour else f"{minute}:{second:02}"
