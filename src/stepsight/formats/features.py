"""Feature files: one row of numbers for each moment of a video."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from stepsight.errors import StepsightError, UnreadableFileError
from stepsight.formats.pickles import load_numpy_pickle
from stepsight.types import Array

FEATURE_SUFFIXES = frozenset({".npy", ".npz", ".safetensors", ".pt", ".pth"})
_USUAL_KEYS = ("frames_features", "features", "feats", "embeddings")


def read_features(path: Path) -> Array:
    """(rows, dimension), in float16 if stored so and otherwise in float32."""
    return as_rows(read_array(path), path)


def read_array(path: Path) -> Array:
    """The one array of features in a file, of any shape."""
    try:
        stored = _load(path)
    except Exception as error:  # each library has its own, and pickle raises almost any
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise UnreadableFileError(path, f"not a readable feature file ({cause})") from error
    if isinstance(stored, Mapping):
        keys = [key for key in _USUAL_KEYS if key in stored] or [
            key for key, value in stored.items() if getattr(value, "ndim", 0) >= 2
        ]
        if not keys or (len(keys) > 1 and keys[0] not in _USUAL_KEYS):
            held = ", ".join(map(str, stored))
            raise UnreadableFileError(path, f"it holds {held}; name the rows 'features'")
        stored = stored[keys[0]]
    if hasattr(stored, "detach"):
        stored = stored.detach()
        stored = (stored if str(stored.dtype) == "torch.float16" else stored.float()).numpy()
    if not isinstance(stored, np.ndarray):
        raise UnreadableFileError(path, f"it holds a {type(stored).__name__}, not an array")
    return stored


def as_rows(array: Array, origin: object) -> Array:
    """`array` as finite float rows; a lone vector is one row."""
    if array.dtype.kind not in "fiu":
        raise UnreadableFileError(origin, f"it holds {array.dtype} values, not numbers")
    if array.ndim not in (1, 2) or array.size == 0:
        raise UnreadableFileError(origin, f"its shape is {array.shape}, not (rows, dimension)")
    half = array.dtype.kind == "f" and array.dtype.itemsize == 2
    with np.errstate(over="ignore"):
        rows = np.ascontiguousarray(np.atleast_2d(array), np.float16 if half else np.float32)
    if not (finite := np.isfinite(rows).all(axis=1)).all():
        raise UnreadableFileError(origin, f"row {finite.argmin()} has a value that is not finite")
    return rows


def require_width(shape: tuple[int, ...], width: int, origin: object, holder: str) -> None:
    """Refuse rows of another width than `holder` has."""
    if shape[-1] != width:
        hint = "; it looks transposed" if len(shape) > 1 and shape[-2] == width else ""
        raise StepsightError(
            f"{origin}: its rows are {shape[-1]} wide, but {holder} has rows {width} wide{hint}"
        )


def _load(path: Path) -> Any:
    suffix = path.suffix.lower()
    if suffix == ".safetensors":
        from safetensors.torch import load_file  # numpy has no bfloat16

        return load_file(path)
    if suffix in (".pt", ".pth"):
        import torch

        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise ValueError("it is damaged, or holds more than tensors") from error
    if suffix == ".npz":
        with np.load(path, allow_pickle=False) as archive:
            return dict(archive)
    with path.open("rb") as file:
        return _load_npy(path, file)


def _load_npy(path: Path, file: IO[bytes]) -> Any:
    """A plain array, a dict saved by `np.save`, or a bare pickle under this extension."""
    if file.read(6) != npy.MAGIC_PREFIX:
        file.seek(0)
        return load_numpy_pickle(file)
    major_version = file.read(2)[0]
    header = npy.read_array_header_1_0 if major_version == 1 else npy.read_array_header_2_0
    if not header(file)[2].hasobject:
        return np.load(path, mmap_mode="r")
    stored = load_numpy_pickle(file)
    return stored.item() if stored.shape == () else stored
