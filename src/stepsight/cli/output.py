"""Printing. Users' text is shown as it is, never read as markup or terminal codes.

Of several processes only the main one writes to standard output; each reports its own errors.
"""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from stepsight.training.processes import is_main

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(value: object, style: str = "") -> Text:
    return Text(_CONTROL.sub("?", str(value)), style)


def say(*parts: object, style: str = "") -> None:
    """One line on standard output."""
    texts = (part if isinstance(part, Text) else plain(part, style) for part in parts)
    _standard_output().print(*texts, soft_wrap=True)


def complain(kind: str, message: object) -> None:
    """One line on standard error."""
    label = plain(f"{kind}:", "bold red" if kind == "error" else "bold yellow")
    Console(stderr=True, highlight=False).print(label, plain(message), soft_wrap=True)


def print_json(value: Any) -> None:
    if is_main():
        print(json.dumps(value, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A table; with an empty header, just aligned columns."""
    table = Table(
        box=box.SIMPLE_HEAD if header else None,
        show_header=bool(header),
        show_edge=False,
        pad_edge=False,
    )
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    _standard_output().print(table)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.005 else "<1%"


def some_of(names: Sequence[str], most: int = 8) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def exit_if_skipped(messages: Sequence[str]) -> None:
    """Name each file that had to be skipped, and end with status 1 if there was one."""
    for message in messages:
        complain("skipped", message)
    if messages:
        raise typer.Exit(1)


def _standard_output() -> Console:
    return Console(highlight=False, quiet=not is_main())
