"""Damaged files must give a result or a StepsightError, and nothing else."""

import contextlib
import io
import json
import random

import numpy as np
import pytest
from PIL import Image

from stepsight.errors import StepsightError
from stepsight.formats.annotations import LabelOptions, read_labels
from stepsight.formats.features import read_features
from stepsight.formats.procedures import read_procedures
from stepsight.formats.timelines import read_timelines
from stepsight.media.picture import read_picture
from stepsight.media.video import frames_at, frames_at_rate
from stepsight.recipes import TrainSettings, with_recipes
from tests import samples
from tests.making import write_video

SPLICES = [
    b'"',
    b",",
    b";",
    b"\n",
    b"\0",
    b"\xff",
    b"-",
    b"9" * 30,
    b"1e999",
    b"NaN",
    b"null",
    b"[]",
    b"{}",
    b"<",
    b"0",
]


def saved(save):
    buffer = io.BytesIO()
    save(buffer)
    return buffer.getvalue()


def labels(path):
    return read_labels(path, LabelOptions(fps=10))


SEEDS = {name: (text.encode(), labels) for name, text in samples.EXPORTS.items()} | {
    "stills.csv": (
        b"video,position,step,image,split\nv,1,a,a.jpg,train\nv,2,b,b.jpg,train\n",
        labels,
    ),
    "rows.json": (
        json.dumps([{"video": "v", "step": "a", "start": 1, "end": 2.5}]).encode(),
        labels,
    ),
    "timeline.json": (
        b'{"task": "t", "segments": [{"step": "a", "start": 1, "end": 2}]}',
        read_timelines,
    ),
    "steps.md": (
        b"# Tea\n1. boil\n2. steep (after 1)\n\n# Toast\n- slice\n  - thin\n- grill\n",
        read_procedures,
    ),
    "steps.yaml": (b"task: tea\nsteps: [boil, steep]\nbefore: [[0, 1]]\n", read_procedures),
    "steps.jsonl": (
        b'{"task": "tea", "steps": ["boil", "steep"], "before": [[0, 1]]}\n',
        read_procedures,
    ),
    "recipe.toml": (
        b'extends = ["pdpp"]\n[planning]\nsamples = 4\n',
        lambda path: with_recipes(TrainSettings(), [path]),
    ),
    "plain.npy": (saved(lambda file: np.save(file, np.ones((3, 2)))), read_features),
    "dict.npy": (saved(lambda file: np.save(file, {"features": np.ones((3, 2))})), read_features),
    "a.png": (saved(lambda file: Image.new("RGBA", (9, 9)).save(file, "PNG")), read_picture),
}


def mutated(data, chance):
    for _ in range(chance.randint(1, 3)):
        first = chance.randrange(len(data) + 1)
        end = first + chance.choice([0, 1, 1, 2, 5, 40])
        copied = data[chance.randrange(len(data) + 1) :][:12]
        data = (
            data[:first]
            + chance.choice([b"", copied, chance.randbytes(end - first), *SPLICES])
            + data[end:]
        )
    return data


def fuzz(path, data, read, rounds):
    """How many of the damaged files were refused."""
    chance, refused = random.Random(path.name), rounds
    path.write_bytes(data)
    assert read(path) is not None
    for _ in range(rounds):
        path.write_bytes(mutated(data, chance))
        with contextlib.suppress(StepsightError):
            read(path)
            refused -= 1
    return refused


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("rounds", [150, pytest.param(2000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", SEEDS)
def test_parsers(tmp_path, name, rounds):
    assert fuzz(tmp_path / name, *SEEDS[name], rounds) > 0


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_video_reading(tmp_path, name):
    data = write_video(tmp_path / name, [at / 2 for at in range(30)]).read_bytes()

    def read(path):
        return [*frames_at(path, [0, 12]), *zip(range(50), frames_at_rate(path, 1))]

    assert fuzz(tmp_path / name, data, read, 150) > 0
