"""Keeping this machine's paths out of a manifest, which may be published.

A frozen model that was given as a folder is named `./FOLDER` there, which is never looked up on
the hub. Its whole path is kept apart, and put back when the manifest is read.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

_FIELDS = (
    "features.encoder",
    "text.captioner",
    "text.phrase_encoder",
    "settings.graph.sentence_encoder",
)


def take_out(manifest: dict[str, Any]) -> dict[str, str]:
    """Shorten the paths in `manifest`, and return the whole ones by field."""
    paths = {}
    for field, table, key in _places(manifest):
        if Path(table[key]).is_absolute():
            paths[field], table[key] = table[key], _shortened(table[key])
    return paths


def put_back(manifest: dict[str, Any], paths: Mapping[str, Any]) -> None:
    """Undo `take_out`, but for paths that are left from another model."""
    for field, table, key in _places(manifest):
        if isinstance(path := paths.get(field), str) and table[key] == _shortened(path):
            table[key] = path


def _shortened(path: str) -> str:
    return f"./{Path(path).name}"


def _places(manifest: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any], str]]:
    for field in _FIELDS:
        *parents, key = field.split(".")
        table: Any = manifest
        for parent in parents:
            table = table.get(parent) if isinstance(table, dict) else None
        if isinstance(table, dict) and isinstance(table.get(key), str):
            yield field, table, key
