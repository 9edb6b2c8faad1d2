"""The files of Paprika's released code: features, step vectors, task lists and checkpoints."""

import csv
import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from stepsight.errors import StepsightError, UnreadableFileError
from stepsight.files import existing
from stepsight.formats.features import as_rows, read_array
from stepsight.types import Array

if TYPE_CHECKING:
    from torch import Tensor

VIDEO_FILE, SUBTITLE_FILE = "video.npy", "text_mpnet.npy"
SUB_CLIP_SECONDS = 3.2
_ADAPTER_KEYS = ("0.weight", "0.bias", "2.weight", "2.bias")
_STORAGES = {"FloatStorage": "<f4", "HalfStorage": "<f2", "DoubleStorage": "<f8"}


def video_folders(root: Path) -> dict[str, Path]:
    """By video name, the folders in `root` or root/feats that hold a video.npy."""
    files = [*root.glob(f"*/{VIDEO_FILE}"), *root.glob(f"feats/*/{VIDEO_FILE}")]
    return {file.parent.name: file.parent for file in sorted(files)}


def read_sub_clips(path: Path) -> Array:
    """A row for each sub-clip, in time order, from (segments, sub-clips, width)."""
    array = read_array(path)
    if array.ndim != 3 or not array.size:
        raise UnreadableFileError(
            path, f"its shape is {array.shape}, not (segments, sub-clips, width)"
        )
    return as_rows(array.reshape(-1, array.shape[2]), path)


def sub_clip_seconds(folder: Path) -> float:
    """The spacing of a video's sub-clips, which must be even and start at 0."""
    path = folder / "segment_time.npy"
    times = as_rows(read_array(path), path).ravel() if path.exists() else np.empty(0)
    if len(times) < 2:
        return SUB_CLIP_SECONDS
    gap = float(times[-1] - times[0]) / (len(times) - 1)
    if gap <= 0 or np.abs(times - gap * np.arange(len(times))).max() > gap / 2:
        raise UnreadableFileError(path, "its sub-clips do not run back to back from 0 s")
    return round(gap, 3)


def read_video_tasks(root: Path) -> dict[str, str]:
    """HowTo100M's task name for each video; empty if its two lists are not in `root`."""
    videos, tasks = root / "HowTo100M_v1.csv", root / "task_ids.csv"
    if not (videos.exists() and tasks.exists()):
        return {}
    try:
        lines = tasks.read_text("utf-8-sig").splitlines()
        names = dict(line.split("\t", 1) for line in lines if line.strip())
        with videos.open(newline="", encoding="utf-8-sig") as file:
            return {row["video_id"]: names[row["task_id"]].strip() for row in csv.DictReader(file)}
    except (KeyError, ValueError, csv.Error) as error:
        raise StepsightError(
            f"{videos} and {tasks.name} are not HowTo100M's published lists ({error!r})"
        ) from error


def read_step_vectors(path: Path) -> Array:
    """(steps, width) in float32, from any feature file or a pickled array."""
    return np.array(as_rows(read_array(existing(path)), path), np.float32)


def read_adapter_checkpoint(path: Path) -> dict[str, "Tensor"]:
    """The two layers' weights in a PyTorch checkpoint. Nothing that the file names is called.

    Only those four tensors are read; the heads and the optimiser's gigabytes stay on disk.
    """
    import torch

    try:
        with zipfile.ZipFile(path) as archive:
            folder = archive.namelist()[0].partition("/")[0]
            with archive.open(f"{folder}/data.pkl") as file:
                saved = _CheckpointUnpickler(file).load()
            state = saved.get("state_dict", saved)
            stored = {key.removeprefix("module."): value for key, value in state.items()}
            weights = {}
            for key in _ADAPTER_KEYS:
                (_, kind, name, *_), offset, shape, strides = stored[f"adapter.{key}"].arguments[:4]
                values = np.frombuffer(archive.read(f"{folder}/data/{name}"), _STORAGES[kind])
                flat = torch.tensor(values, dtype=torch.float32)
                weights[key] = flat.as_strided(shape, strides, offset)
    except Exception as error:  # pickle raises almost any
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UnreadableFileError(path, f"not a Paprika adapter checkpoint ({cause})") from error
    shapes = [tuple(weights[key].shape) for key in _ADAPTER_KEYS]
    first = shapes[0]
    if len(first) != 2 or shapes != [first, first[:1], first[::-1], first[1:]]:
        raise UnreadableFileError(path, f"its adapter's layers do not fit together: {shapes}")
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise UnreadableFileError(path, "its adapter has weights that are not finite")
    return weights


class _Inert:
    """Stands in for a tensor or a settings object, and only remembers what it was given."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: object) -> None:
        pass


class _CheckpointUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if module == "torch" and name.endswith("Storage"):
            return name
        if module.partition(".")[0] in ("torch", "argparse", "numpy", "_codecs", "pathlib"):
            return _Inert
        raise pickle.UnpicklingError(f"it names {module}.{name}; only weights are read")

    def persistent_load(self, identifier: Any) -> Any:
        return identifier
