import pickle

import numpy as np
import pytest
import safetensors.torch
import torch

from stepsight.errors import UnreadableFileError
from stepsight.formats.features import read_features

ROWS = np.arange(12, dtype=np.float32).reshape(4, 3)
RECORD = {
    "frames_features": ROWS,
    "steps_features": np.ones((2, 3)),
    "num_steps": np.int64(2),
    "name": "a",
}


def as_numpy_1(path):
    path.write_bytes(pickle.dumps(RECORD, 2).replace(b"numpy._core", b"numpy.core"))


WRITERS = {
    "plain.npy": lambda path: np.save(path, ROWS),
    "double.npy": lambda path: np.save(path, np.asfortranarray(ROWS.astype(">f8"))),
    "dict.npy": lambda path: np.save(path, RECORD, allow_pickle=True),
    "bare.npy": lambda path: path.write_bytes(pickle.dumps(RECORD, 5)),
    "old.npy": as_numpy_1,
    "a.npz": lambda path: np.savez(path, x=ROWS, times=np.arange(4)),
    "a.safetensors": lambda path: safetensors.torch.save_file(
        {"x": torch.tensor(ROWS).bfloat16()}, path
    ),
    "a.pt": lambda path: torch.save(torch.tensor(ROWS), path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_kind_of_file_gives_the_same_rows(tmp_path, name):
    WRITERS[name](tmp_path / name)
    np.testing.assert_array_equal(read_features(tmp_path / name), ROWS, strict=True)


class Trap:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return open, (str(self.marker), "w")


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.pt"])
def test_code_in_a_file_is_refused_unrun(tmp_path, name):
    save = {
        "a.npy": np.save,
        "a.npz": np.savez,
        "a.pt": lambda path, value: torch.save(value, path),
    }
    save[name](tmp_path / name, RECORD | {"name": Trap(tmp_path / "ran")})
    with pytest.raises(UnreadableFileError, match=name):
        read_features(tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((0, 3)), "shape"),
        (np.zeros((2, 2, 2)), "shape"),
        (np.array([[1, 2], [np.nan, 3]]), "row 1 .* not finite"),
        (np.array([["a"]]), "not numbers"),
    ],
)
def test_unusable_arrays_are_named(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(UnreadableFileError, match=rf"a\.npy.*{cause}"):
        read_features(tmp_path / "a.npy")


def test_two_candidate_arrays_are_not_guessed_between(tmp_path):
    np.savez(tmp_path / "a.npz", rgb=ROWS, flow=ROWS)
    with pytest.raises(UnreadableFileError, match="rgb, flow"):
        read_features(tmp_path / "a.npz")
