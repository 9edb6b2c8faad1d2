"""What a store of files can do, and the plain folder that is the usual one."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from stepsight.errors import StepsightError


class LostRaceError(StepsightError):
    """Another writer changed a file during an edit, so the edit was not stored."""


class Store(Protocol):
    """Files by their relative names. `str` gives the address that opens it on any machine."""

    @property
    def folder(self) -> Path:
        """A folder on this machine: the store itself, or its mirror."""

    def fetch(self, name: str) -> Path:
        """A local path to read the file at. It does not exist if the file does not."""

    def borrowing(self, name: str) -> AbstractContextManager[Path]:
        """Like `fetch`, but read from the store itself and leaving no copy."""

    def putting(self, name: str) -> AbstractContextManager[Path]:
        """A path to write a whole new file at."""

    def editing(self, name: str) -> AbstractContextManager[Path]:
        """A path to change or make the file at. May end in LostRaceError."""

    def delete(self, name: str) -> None:
        """Remove the file, if it is there."""

    def versions(self, folder: str) -> dict[str, str]:
        """The name of each file under `folder`, with a mark that changes whenever it does."""


@dataclass(frozen=True)
class Folder:
    """A store on a local or shared disk, where writers work in place."""

    folder: Path

    def __str__(self) -> str:
        return str(self.folder)

    def fetch(self, name: str) -> Path:
        return self.folder / name

    @contextmanager
    def borrowing(self, name: str) -> Iterator[Path]:
        yield self.folder / name

    @contextmanager
    def putting(self, name: str) -> Iterator[Path]:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        yield self.folder / name

    editing = putting

    def delete(self, name: str) -> None:
        (self.folder / name).unlink(missing_ok=True)

    def versions(self, folder: str) -> dict[str, str]:
        return {
            file.relative_to(self.folder).as_posix(): str(file.stat().st_mtime_ns)
            for file in (self.folder / folder).rglob("[!.]*")
            if file.is_file()
        }
