"""Finding and loading a pretrained model by its Hugging Face name or its folder."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stepsight.errors import StepsightError
from stepsight.files import existing, read_json

if TYPE_CHECKING:
    from torch import Tensor

# Weights come as safetensors only: other formats can run code when loaded.
_WANTED = ["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja"]


@dataclass(frozen=True)
class Checkpoint:
    """A model on disk. `revision` identifies its weights."""

    name: str
    folder: Path
    revision: str

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Name the model in any error, since its libraries have no error type of their own."""
        try:
            yield
        except Exception as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else _first_line(error)
            raise StepsightError(f"cannot load the model {self.name}: {cause}") from error

    def load(self, auto_class: str, **options: Any) -> Any:
        """Load one part, such as "AutoModel" or "AutoTokenizer", without remote code."""
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        if auto_class.startswith("AutoModel"):
            options["use_safetensors"] = True
        with self.loading():
            loader = getattr(transformers, auto_class)
            return loader.from_pretrained(self.folder, trust_remote_code=False, **options)

    def settings(self, file: str) -> dict[str, Any]:
        with self.loading():
            return dict(read_json(self.folder / file))

    def picture_settings(self) -> dict[str, Any]:
        """How pictures are scaled. A processor saved whole keeps them inside its own file."""
        if (self.folder / "preprocessor_config.json").exists():
            return self.settings("preprocessor_config.json")
        return dict(self.settings("processor_config.json").get("image_processor", {}))

    def text(self, file: str) -> str:
        return existing(self.folder / file).read_text("utf-8")

    def tensor(self, name: str) -> "Tensor":
        """A stored weight, memory-mapped."""
        tensor: Tensor = self._files[name].get_tensor(name)
        return tensor

    @cached_property
    def _files(self) -> dict[str, Any]:
        from safetensors import safe_open

        files = [safe_open(path, "pt") for path in sorted(self.folder.glob("*.safetensors"))]
        if not files:
            raise StepsightError("it has no weights in safetensors format")
        return {name: file for file in files for name in file.keys()}  # noqa: SIM118


def locate(name: str, revision: str | None = None) -> Checkpoint:
    """The model of this name or folder. The network is used only if it is not on disk yet."""
    if Path(name).is_dir():
        return _in_folder(Path(name).resolve())
    if name.startswith(".") or Path(name).is_absolute():
        raise StepsightError(f"cannot load the model {name}: there is no such folder")
    return _on_hub(name, revision)


@cache
def _on_hub(name: str, revision: str | None) -> Checkpoint:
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
            f"cannot download the model {name}: {_first_line(error)}\n"
            "Its first use needs the network. Check the name, or give a folder that holds it."
        ) from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


@cache
def _in_folder(folder: Path) -> Checkpoint:
    """Its revision is a hash of samples of the weights; hashing gigabytes would delay each plan."""
    sampled = hashlib.sha256()
    for path in sorted(folder.glob("*.safetensors")):
        size = path.stat().st_size
        with path.open("rb") as file:
            for offset in range(0, size, max(size // 1024, 4096)):
                file.seek(offset)
                sampled.update(file.read(4096))
    return Checkpoint(str(folder), folder, sampled.hexdigest()[:40])
