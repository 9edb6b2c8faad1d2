"""Experiments that are run once: each result is kept under a hash of its data and settings."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stepsight.files import read_json, short_hash, write_text
from stepsight.progress import announce
from stepsight.training.journal import Journal


@dataclass(frozen=True)
class Runs:
    folder: Path
    logs: Path | None = None

    def result(self, name: str, identity: object, run: Callable[[Journal], Any]) -> Any:
        """What `run` returned for this `identity`, now or before. A killed run resumes."""
        key = short_hash(identity)
        file = self.folder / f"{key}.json"
        if not file.exists():
            announce(f"running {name}")
            logs = self.logs / f"{name.replace('/', '-')} {key[:6]}" if self.logs else None
            journal = Journal(self.folder / key, logs)
            write_text(file, json.dumps({"name": name, "result": run(journal)}, indent=1))
            journal.clear()
        return read_json(file)["result"]
