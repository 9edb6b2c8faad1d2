"""A model folder, laid out as a Hugging Face repository: a manifest, its weights and a card.

Wherever a model is read, a repository's name may stand for the folder.
"""

import copy
import hashlib
import json
import logging
import re
from pathlib import Path
from typing import Any

from filelock import FileLock

from stepsight import limits
from stepsight.bundle import card, hub, local_paths
from stepsight.errors import StepsightError, UnreadableFileError
from stepsight.files import on_disk, read_json, replacing, write_text

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
MANIFEST = "model.json"
_CARD = "README.md"
_WEIGHTS = re.compile(r"weights-[0-9a-f]{16}\.safetensors")
_LFS_POINTER = b"version https://git-lfs."
# For all that is of this machine only. `hf upload` passes over nothing else but `.git`.
_PRIVATE = Path(".cache/huggingface/stepsight")
_LOCAL_PATHS = _PRIVATE / "paths.json"


def is_model(model: Path | str) -> bool:
    """A repository counts by its name alone."""
    return hub.is_named(Path(model)) or Path(model, MANIFEST).is_file()


def checkpoints_folder(folder: Path) -> Path:
    """Where unfinished training of the model in `folder` is kept."""
    return folder / _PRIVATE / "resume"


def require_writable(folder: Path) -> None:
    """Refuse, before any work is done, a place where a model would not go or would do harm."""
    if hub.is_named(folder):
        raise StepsightError(
            f"{hub.spelt(folder)} can only be read; save to a folder, and send it with `hf upload`"
        )
    if is_model(on_disk(folder)):
        if "weights" not in _parsed(folder / MANIFEST):
            raise StepsightError(f"{folder / MANIFEST} is another program's; choose another folder")
        return
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise StepsightError(f"{nearest} is a file, and a model is a folder")
    if (folder / "corpus.sqlite").exists():
        raise StepsightError(f"{folder} is a corpus; give the model a folder of its own")


def write_bundle(folder: Path, manifest: dict[str, Any], weights: bytes) -> None:
    """Store a model. An earlier one stays whole until its manifest is replaced."""
    require_writable(folder)
    name, private = _weights_name(weights), folder / _PRIVATE
    manifest = {"format_version": FORMAT_VERSION, "weights": name} | copy.deepcopy(manifest)

    def store(file: str, data: bytes) -> None:
        with replacing(private / "unfinished") as staged:  # a killed save leaves nothing to upload
            staged.write(data)
        (private / "unfinished").replace(folder / file)

    private.mkdir(parents=True, exist_ok=True)
    with FileLock(private / "lock"):
        write_text(private / ".gitignore", "*\n")
        store(name, weights)
        if paths := local_paths.take_out(manifest):
            write_text(folder / _LOCAL_PATHS, json.dumps(paths))
        store(MANIFEST, json.dumps(manifest, indent=1, ensure_ascii=False).encode())
        for earlier in folder.iterdir():
            if _WEIGHTS.fullmatch(earlier.name) and earlier.name != name:
                earlier.unlink()
        if card.may_replace(folder / _CARD):
            store(_CARD, card.card_of(manifest, _summary_of(manifest)).encode())
        else:
            log.warning("%s is yours, so it was kept; delete it for a new card", folder / _CARD)


def read_manifest(model: Path | str) -> dict[str, Any]:
    model = Path(model)
    if not is_model(model):
        advice = "`stepsight train` makes one"
        if hub.REPOSITORY.fullmatch(model.as_posix()) and not model.exists():
            advice += f", and a Hugging Face repository is written hf://{model.as_posix()}"
        raise StepsightError(f"{on_disk(model)} is not a model; {advice}")
    manifest = _parsed(_file(model, MANIFEST))
    version = manifest.get("format_version")
    if not isinstance(version, int):
        raise damaged(model, f"{MANIFEST} is unreadable")
    if version > FORMAT_VERSION:
        raise StepsightError(
            f"the model {hub.spelt(model)} has format {version}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade stepsight"
        )
    if (model / _LOCAL_PATHS).is_file():
        local_paths.put_back(manifest, _parsed(model / _LOCAL_PATHS))
    return manifest


def summary(model: Path | str) -> dict[str, Any]:
    """What `stepsight info` reports of a model, without loading or downloading its weights."""
    try:
        return _summary_of(read_manifest(model))
    except (KeyError, TypeError) as error:
        raise damaged(Path(model), f"{MANIFEST} lacks {error}") from error


def read_weights(model: Path, manifest: dict[str, Any]) -> bytes:
    if not _WEIGHTS.fullmatch(name := str(manifest.get("weights"))):
        raise damaged(model, f"{MANIFEST} names no weights")
    if not (path := _file(model, name)).is_file():
        raise damaged(model, f"{name} is missing")
    weights = path.read_bytes()
    if weights.startswith(_LFS_POINTER):
        raise StepsightError(
            f"{path} is a Git LFS pointer, not the weights; run `git lfs pull` in the clone"
        )
    if _weights_name(weights) != name:
        raise damaged(model, f"{name} does not match its checksum")
    return weights


def damaged(model: Path, cause: object) -> StepsightError:
    return StepsightError(f"the model {hub.spelt(model)} is damaged: {cause}")


def _summary_of(manifest: dict[str, Any]) -> dict[str, Any]:
    planning = manifest["settings"]["planning"]
    planner = None if manifest["settings"]["only"] == "understanding" else planning["planner"]
    horizons = planning["horizons"] if planner == "diffusion" else range(2, limits.HORIZON + 1)
    return {
        "tasks": len(manifest["vocabulary"]["tasks"]),
        "steps": len(manifest["vocabulary"]["steps"]),
        "planner": planner,
        "horizons": list(horizons) if planner else [],
        "timelines": manifest["reader"] is not None,
        "adapter_used_by": manifest["adapted"],
        "protocol": planning["protocol"],
        "training_videos": len(manifest["trained_on"]),
        **{key: manifest[key] for key in ("features", "validation", "settings", "format_version")},
    }


def _file(model: Path, name: str) -> Path:
    if hub.is_named(model):
        return hub.fetch(model, name, beside=hub.fetch(model, MANIFEST))
    return model / name


def _parsed(path: Path) -> dict[str, Any]:
    """A JSON file's fields. A damaged one has a name for weights, as only a model's would."""
    try:
        fields = read_json(path)
    except UnreadableFileError:
        return {"weights": ""}
    return fields if isinstance(fields, dict) else {}


def _weights_name(weights: bytes) -> str:
    return f"weights-{hashlib.sha256(weights).hexdigest()[:16]}.safetensors"
