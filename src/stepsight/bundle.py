"""A model folder: one JSON manifest, and the safetensors file that it names."""

import hashlib
import json
from pathlib import Path
from typing import Any

from filelock import FileLock

from stepsight import limits
from stepsight.errors import StepsightError, UnreadableFileError
from stepsight.files import read_json, replacing, write_text

FORMAT_VERSION = 1
MANIFEST = "model.json"


def is_model(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def require_writable(folder: Path) -> None:
    """Refuse, before any work is done, a place where a model would not go or would do harm."""
    if is_model(folder):
        if "weights" not in _parsed(folder):
            raise StepsightError(f"{folder / MANIFEST} is another program's; choose another folder")
        return
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise StepsightError(f"{nearest} is a file, and a model is a folder")
    if (folder / "corpus.sqlite").exists():
        raise StepsightError(f"{folder} is a corpus; give the model a folder of its own")


def write_bundle(folder: Path, manifest: dict[str, Any], weights: bytes) -> None:
    """Store a model. The manifest is replaced last, so an earlier model stays whole until then."""
    require_writable(folder)
    folder.mkdir(parents=True, exist_ok=True)
    name = _weights_name(weights)
    with FileLock(folder / ".lock"):
        with replacing(folder / name) as file:
            file.write(weights)
        manifest = {"format_version": FORMAT_VERSION, "weights": name} | manifest
        write_text(folder / MANIFEST, json.dumps(manifest, indent=1, ensure_ascii=False))
        for earlier in folder.glob(f"weights-{'[0-9a-f]' * 16}.safetensors"):
            if earlier.name != name:
                earlier.unlink()


def read_manifest(folder: Path) -> dict[str, Any]:
    if not is_model(folder):
        raise StepsightError(f"{folder} is not a model; `stepsight train` makes one")
    manifest = _parsed(folder)
    version = manifest.get("format_version")
    if not isinstance(version, int):
        raise damaged(folder, f"{MANIFEST} is unreadable")
    if version > FORMAT_VERSION:
        raise StepsightError(
            f"the model {folder} has format {version}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade stepsight"
        )
    return manifest


def summary(folder: Path) -> dict[str, Any]:
    """What `stepsight info` reports of a model, without loading its networks."""
    manifest = read_manifest(folder)
    try:
        settings = manifest["settings"]
        planner = None if settings["only"] == "understanding" else settings["planning"]["planner"]
        sampled = planner == "diffusion"
        horizons = (
            settings["planning"]["horizons"] if sampled else list(range(2, limits.HORIZON + 1))
        )
        return {
            "tasks": len(manifest["vocabulary"]["tasks"]),
            "steps": len(manifest["vocabulary"]["steps"]),
            "planner": planner,
            "horizons": horizons if planner else [],
            "timelines": manifest["reader"] is not None,
            "adapter_used_by": manifest["adapted"],
            "protocol": manifest["settings"]["planning"]["protocol"],
            "training_videos": len(manifest["trained_on"]),
            **{
                key: manifest[key]
                for key in ("features", "validation", "settings", "format_version")
            },
        }
    except (KeyError, TypeError) as error:
        raise damaged(folder, f"{MANIFEST} lacks {error}") from error


def read_weights(folder: Path, manifest: dict[str, Any]) -> bytes:
    path = folder / Path(manifest["weights"]).name
    if not path.is_file():
        raise damaged(folder, f"{path.name} is missing")
    weights = path.read_bytes()
    if _weights_name(weights) != path.name:
        raise damaged(folder, f"{path.name} does not match its checksum")
    return weights


def damaged(folder: Path, cause: object) -> StepsightError:
    return StepsightError(f"the model {folder} is damaged: {cause}")


def _parsed(folder: Path) -> dict[str, Any]:
    """The manifest's fields; a damaged one has a name for its weights and nothing else."""
    try:
        manifest = read_json(folder / MANIFEST)
    except UnreadableFileError:
        return {"weights": ""}
    return manifest if isinstance(manifest, dict) else {}


def _weights_name(weights: bytes) -> str:
    return f"weights-{hashlib.sha256(weights).hexdigest()[:16]}.safetensors"
