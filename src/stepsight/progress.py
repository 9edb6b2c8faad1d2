"""Progress bars on standard error, shown only for work that takes a while."""

import sys
from collections.abc import Iterable, Iterator
from typing import NoReturn, TypeVar

from tqdm import tqdm

from stepsight.training.processes import is_main

T = TypeVar("T")


def bar(description: str, total: int | None, unit: str = "it") -> "tqdm[NoReturn]":
    """A bar to `update`. In a log file it writes a line every ten seconds at most."""
    interval = 0.2 if sys.stderr.isatty() else 10.0
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        leave=False,
        delay=1,
        mininterval=interval,
        disable=not is_main(),
    )


def track(items: Iterable[T], description: str, total: int, unit: str = "it") -> Iterator[T]:
    """Yield `items` under a bar."""
    with bar(description, total, unit) as progress:
        for item in items:
            yield item
            progress.update()


def announce(message: str) -> None:
    """A line that stays, for work that comes in long parts."""
    tqdm.write(message, file=sys.stderr)
