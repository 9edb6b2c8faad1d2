"""A store under a prefix of an S3 bucket, read through a mirror on this machine."""

import filecmp
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import boto3
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from filelock import FileLock

from stepsight.errors import StepsightError
from stepsight.files import replacing, write_text
from stepsight.storage.store import LostRaceError

_UNMET_CONDITION = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


@dataclass(frozen=True)
class Bucket:
    """Each mirrored file has its ETag beside it, which one instance checks once."""

    bucket: str
    prefix: str
    folder: Path
    _checked: set[str] = field(default_factory=set, compare=False, repr=False)

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.prefix}".rstrip("/")

    def fetch(self, name: str) -> Path:
        if name not in self._checked:
            with self._mirrored(name) as copy:
                self._refresh(name, copy)
            self._checked.add(name)
        return self.folder / name

    @contextmanager
    def borrowing(self, name: str) -> Iterator[Path]:
        with _scratch(name) as file:
            self._refresh(name, _Copy(file))
            yield file

    @contextmanager
    def putting(self, name: str) -> Iterator[Path]:
        with _scratch(name) as file:
            yield file
            with self._client() as client:
                client.upload_file(str(file), **self._object(name))
        self._checked.discard(name)

    @contextmanager
    def editing(self, name: str) -> Iterator[Path]:
        with _scratch(name) as file:
            before = file.with_suffix(".before")
            with self._mirrored(name) as copy:
                self._refresh(name, copy)
                if based_on := copy.etag:
                    shutil.copyfile(shutil.copyfile(copy.file, before), file)
            yield file
            if based_on and filecmp.cmp(before, file, shallow=False):
                return
            etag = self._put_over(name, file, based_on)
            with self._mirrored(name) as copy, file.open("rb") as edited:
                if copy.etag == based_on:  # else another process has mirrored a later one
                    copy.fill(edited, etag)

    def delete(self, name: str) -> None:
        with self._client() as client:
            client.delete_object(**self._object(name))
        with self._mirrored(name) as copy:
            copy.clear()

    def versions(self, folder: str) -> dict[str, str]:
        start = self._object(f"{folder}/")["Key"]
        with self._client() as client:
            pages = client.get_paginator("list_objects_v2").paginate(
                Bucket=self.bucket, Prefix=start
            )
            return {
                f"{folder}/{found['Key'].removeprefix(start)}": found["ETag"]
                for page in pages
                for found in page.get("Contents", ())
            }

    def _refresh(self, name: str, copy: "_Copy") -> None:
        unless_held = {"IfNoneMatch": etag} if (etag := copy.etag) else {}
        with self._client() as client:
            try:
                answer = client.get_object(**self._object(name), **unless_held)
            except ClientError as error:
                if _code(error) == "NoSuchKey":
                    copy.clear()
                elif _code(error) not in ("304", "NotModified"):
                    raise
            else:
                copy.fill(answer["Body"], answer["ETag"])

    def _put_over(self, name: str, file: Path, etag: str | None) -> str:
        """Store `file` if the object still has `etag`, or is still absent. Gives the new ETag."""
        condition = {"IfMatch": etag} if etag else {"IfNoneMatch": "*"}
        with self._client() as client, file.open("rb") as body:
            if not _honours_conditions(client, **self._object(".probe")):
                raise StepsightError(
                    f"cannot write {self}: its server ignores If-Match, "
                    "so writers could undo each other's work"
                )
            try:
                return str(client.put_object(**self._object(name), Body=body, **condition)["ETag"])
            except ClientError as error:
                if _code(error) in _UNMET_CONDITION:
                    raise LostRaceError(f"other writers keep changing {self}; try again") from error
                raise

    def _object(self, name: str) -> dict[str, str]:
        return {"Bucket": self.bucket, "Key": f"{self.prefix}/{name}".lstrip("/")}

    @contextmanager
    def _mirrored(self, name: str) -> Iterator["_Copy"]:
        """Processes take turns, so a slow download never replaces a newer one."""
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(file.parent / ".lock"):
            yield _Copy(file)

    @contextmanager
    def _client(self) -> Iterator[Any]:
        settings = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
        try:
            yield _client_for(os.getpid(), settings)
        except (BotoCoreError, ClientError, Boto3Error) as error:
            raise StepsightError(f"cannot use {self}: {error}") from error


@dataclass(frozen=True)
class _Copy:
    """A local copy of an object. Its ETag is written last, and so is never another version's."""

    file: Path

    @property
    def _tag(self) -> Path:
        return self.file.with_name(f".{self.file.name}.etag")

    @property
    def etag(self) -> str | None:
        return self._tag.read_text() if self._tag.exists() and self.file.exists() else None

    def fill(self, source: Any, etag: str) -> None:
        self._tag.unlink(missing_ok=True)
        with replacing(self.file) as target:
            shutil.copyfileobj(source, target)
        write_text(self._tag, etag)

    def clear(self) -> None:
        self._tag.unlink(missing_ok=True)
        self.file.unlink(missing_ok=True)


@contextmanager
def _scratch(name: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="stepsight-", ignore_cleanup_errors=True) as folder:
        yield Path(folder, Path(name).name)


@cache
def _client_for(process: int, settings: object) -> Any:
    """One for each process and set of AWS variables: connections do not survive a fork."""
    try:
        return boto3.Session().client("s3", config=Config(connect_timeout=10))
    except ValueError as error:  # an endpoint that is no URL
        raise StepsightError(f"cannot use S3: {error}") from error


@cache
def _honours_conditions(client: Any, **probe: str) -> bool:
    try:
        client.put_object(**probe, Body=b"", IfMatch=f'"{"0" * 32}"')
    except ClientError as error:
        if _code(error) in _UNMET_CONDITION:
            return True
        raise
    client.delete_object(**probe)
    return False


def _code(error: Any) -> str:
    return str(error.response.get("Error", {}).get("Code"))
