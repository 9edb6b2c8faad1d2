"""Finding and loading a pretrained model by its Hugging Face name or its folder."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stepsight.errors import StepsightError

# Weights come as safetensors only: other formats can run code when loaded.
_WANTED = ["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja"]


@dataclass(frozen=True)
class Checkpoint:
    """A model on disk. `revision` identifies its weights."""

    name: str
    folder: Path
    revision: str

    def load(self, auto_class: str, **options: Any) -> Any:
        """Load one part, such as "AutoModel" or "AutoTokenizer", without remote code."""
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        if auto_class.startswith("AutoModel"):
            options["use_safetensors"] = True
        try:
            loader = getattr(transformers, auto_class)
            return loader.from_pretrained(self.folder, trust_remote_code=False, **options)
        except Exception as error:  # transformers has no error type of its own
            cause = str(error).strip().splitlines()[0]
            raise StepsightError(f"cannot load the model {self.name}: {cause}") from error


def locate(name: str, revision: str | None = None) -> Checkpoint:
    """The model of this name or folder. The network is used only if it is not on disk yet."""
    if Path(name).is_dir():
        folder = Path(name).resolve()
        return Checkpoint(str(folder), folder, _folder_revision(folder))

    from huggingface_hub import snapshot_download

    def snapshot(*, offline: bool) -> Checkpoint:
        folder = Path(
            snapshot_download(
                name,
                revision=revision,
                allow_patterns=_WANTED,
                ignore_patterns=["*/*"],
                local_files_only=offline,
            )
        )
        return Checkpoint(name, folder, folder.name)

    with suppress(OSError, ValueError):
        cached = snapshot(offline=True)
        if any(cached.folder.glob("*.safetensors")):
            return cached
    try:
        return snapshot(offline=False)
    except Exception as error:  # the hub's and its HTTP client's errors share no base
        raise StepsightError(
            f"cannot download the model {name}: {str(error).strip().splitlines()[0]}\n"
            "Its first use needs the network. Check the name, or give a folder that holds it."
        ) from error


def _folder_revision(folder: Path) -> str:
    """A hash of samples from all through the weights; hashing gigabytes would delay each plan."""
    sampled = hashlib.sha256()
    for path in sorted(folder.glob("*.safetensors")):
        size = path.stat().st_size
        with path.open("rb") as file:
            for offset in range(0, size, max(size // 1024, 4096)):
                file.seek(offset)
                sampled.update(file.read(4096))
    return sampled.hexdigest()[:40]
