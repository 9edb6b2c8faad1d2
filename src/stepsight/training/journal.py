"""What a training run leaves on disk as it goes: checkpoints to resume from, and logs."""

import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from stepsight.extras import needing
from stepsight.files import replacing


@dataclass(frozen=True)
class Journal:
    """Where the stages of one run keep their state. With no folders it keeps nothing.

    `checkpoints` must be particular to the run's data and settings: what is there is resumed.
    """

    checkpoints: Path | None = None
    logs: Path | None = None
    name: str = ""
    checkpoint_seconds: float = 60.0

    def stage(self, name: str) -> "Journal":
        return replace(self, name=f"{self.name} {name}".strip())

    def save(self, tensors: dict[str, Tensor], state: dict[str, Any]) -> None:
        if self.checkpoints:
            with replacing(self.checkpoints / f"{self.name}.safetensors") as file:
                file.write(safetensors.torch.save(tensors, {"state": json.dumps(state)}))

    def load(self) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
        """The last saved state of this stage; None if there is none that can be read."""
        if not self.checkpoints:
            return None
        path = self.checkpoints / f"{self.name}.safetensors"
        try:
            with safe_open(path, "pt") as file:
                state = json.loads(file.metadata()["state"])
            return safetensors.torch.load(path.read_bytes()), state
        except (OSError, SafetensorError):
            return None

    def clear(self) -> None:
        if self.checkpoints:
            shutil.rmtree(self.checkpoints, ignore_errors=True)

    def writer(self) -> Any:
        """A TensorBoard writer for this stage, or None if no logs were asked for."""
        if not self.logs:
            return None
        with needing("tensorboard", "writing training logs"):
            from torch.utils.tensorboard import SummaryWriter
        return SummaryWriter(str(self.logs / self.name.replace(" ", "-")))
