"""What a training run leaves on disk as it goes: checkpoints to resume from, and logs."""

import json
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from stepsight.extras import needing
from stepsight.files import on_disk, replacing
from stepsight.training import processes


@dataclass(frozen=True)
class Journal:
    """Where the stages of one run keep their state. With no folders it keeps nothing.

    What is in `checkpoints` is resumed, so `of_work` makes it particular to data and settings.
    Of several processes, only the main one needs to see the folders.
    """

    checkpoints: Path | None = None
    logs: Path | None = None
    name: str = ""
    checkpoint_seconds: float = 60.0

    def stage(self, name: str) -> "Journal":
        return replace(self, name=f"{self.name} {name}".strip())

    def of_work(self, identity: str) -> "Journal":
        """For the data and settings with this hash, which every process must have."""
        processes.require_same(identity)
        return replace(self, checkpoints=self.checkpoints and self.checkpoints / identity)

    def save(self, tensors: dict[str, Tensor], state: dict[str, Any]) -> None:
        if self.checkpoints:
            with replacing(self.checkpoints / f"{self.name}.safetensors") as file:
                file.write(safetensors.torch.save(tensors, {"state": json.dumps(state)}))

    def load(self) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
        """The last saved state of this stage; None if there is none that can be read."""
        if not self.checkpoints:
            return None
        path = self.checkpoints / f"{self.name}.safetensors"
        data, state = b"", None
        if processes.is_main():
            with suppress(OSError, SafetensorError), safe_open(path, "pt") as file:
                data, state = path.read_bytes(), json.loads(file.metadata()["state"])
        if (state := processes.agreed(state)) is None:
            return None
        return safetensors.torch.load(processes.main_bytes(data)), state

    def clear(self) -> None:
        if self.checkpoints and processes.is_main():
            shutil.rmtree(self.checkpoints, ignore_errors=True)

    def writer(self) -> Any:
        """A TensorBoard writer for this stage, or None if no logs were asked for."""
        if not (self.logs and processes.is_main()):
            return None
        with needing("tensorboard", "writing training logs"):
            from torch.utils.tensorboard import SummaryWriter
        return SummaryWriter(str(on_disk(self.logs) / self.name.replace(" ", "-")))
