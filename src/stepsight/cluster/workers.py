"""A job, and the one worker that every run has: this process."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from stepsight.errors import UnreadableFileError

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Job(Generic[Item, Result]):
    """`work` for each item. It must pickle, and be safe to repeat: a lost worker's is done again.

    Every worker must see an item's `files`, and the `corpus` if one is used. A `heavy` job runs a
    model, so it gets a GPU or several cores, and its items are handed out singly.
    """

    work: Callable[[Item], Result]
    files: Callable[[Item], Iterable[Path]] = lambda _: ()
    corpus: str | None = None
    heavy: bool = False


@dataclass(frozen=True)
class Skipped:
    """Stands for the result of an item whose file cannot be used."""

    message: str


def attempt(work: Callable[[Item], Result], item: Item) -> Result | Skipped:
    try:
        return work(item)
    except UnreadableFileError as error:
        return Skipped(str(error))


class Workers:
    """Does jobs in this process."""

    def map(
        self, job: Job[Item, Result], items: Sequence[Item], skipped: list[str]
    ) -> Iterator[tuple[Item, Result]]:
        """Each item with its result, in order. Unreadable files are reported in `skipped`."""
        for item, outcome in zip(items, self._outcomes(job, items), strict=True):
            if isinstance(outcome, Skipped):
                skipped.append(outcome.message)
            else:
                yield item, outcome

    def _outcomes(self, job: Job[Item, Any], items: Sequence[Item]) -> Iterator[Any]:
        return (attempt(job.work, item) for item in items)
