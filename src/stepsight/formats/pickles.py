"""Pickles of numpy data, read without running their code."""

import pickle
from typing import IO, Any

import numpy as np


def _latin1(text: str, encoding: str) -> bytes:
    """How pickle protocol 2 spells bytes."""
    return text.encode("latin1")


# numpy 1 and 2 keep these in differently named private modules; pickling shows where they are.
_ARRAY = np.empty(0).__reduce__()[0]
_SCALAR = np.float32(0).__reduce__()[0]
_BUFFER = np.empty(0).__reduce_ex__(5)[0]
_ADMITTED: dict[tuple[str, str], Any] = {
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
    ("_codecs", "encode"): _latin1,
    **{(f"numpy.{core}.multiarray", "_reconstruct"): _ARRAY for core in ("core", "_core")},
    **{(f"numpy.{core}.multiarray", "scalar"): _SCALAR for core in ("core", "_core")},
    **{(f"numpy.{core}.numeric", "_frombuffer"): _BUFFER for core in ("core", "_core")},
}


def _never_called(*arguments: object) -> None:
    raise pickle.UnpicklingError("it calls numpy.ndarray, which numpy's own pickles never do")


def _empty_array(*arguments: object) -> Any:
    return np.empty(0, np.int8)


class _NumpyUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = _ADMITTED.get((module, name))
        if found is None:
            raise pickle.UnpicklingError(f"it names {module}.{name}; only numpy data is read")
        # Called directly, ndarray would lay objects over raw bytes of the file's choosing.
        return {np.ndarray: _never_called, _ARRAY: _empty_array}.get(found, found)


def load_numpy_pickle(file: IO[bytes]) -> Any:
    """Containers, numbers, text and numpy arrays. Anything else raises UnpicklingError."""
    return _NumpyUnpickler(file).load()
