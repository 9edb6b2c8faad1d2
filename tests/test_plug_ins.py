"""Users' own encoders, with a video model whose rows can be worked out by hand."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import stepsight
from stepsight import Corpus, StepsightError
from stepsight.encoders.pictures import picture_encoder
from stepsight.moments import read_moment
from stepsight.protocols.windows import PROTOCOLS
from stepsight.recordings import read_recording
from tests.making import frame_number, write_csv, write_video


class FrameNumbers(stepsight.Encoder):
    """A row is 1, then the numbers of its clip's frames."""

    dimension, revision, frames, batch = 3, "1", 2, 2

    def __init__(self):
        self.embedded = 0

    def prepare(self, picture):
        return [frame_number(picture)]

    def embed(self, clips):
        self.embedded += len(clips)
        return np.array([[1, *first, *second] for first, second in clips])


def numbers(rows):
    return np.rint(rows[:, 1:].astype(float) / rows[:, :1]).tolist()


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "take.mp4", [at / 10 for at in range(25)])


@pytest.fixture
def space():
    stepsight.register_encoder("numbers", FrameNumbers)
    return picture_encoder("numbers").space(1.0)


def test_a_video_model_gets_the_frames_of_each_row(space, video, tmp_path):
    stepsight.add(tmp_path / "corpus", video, encoder="numbers")
    corpus = Corpus.open(tmp_path / "corpus")
    assert corpus.space == space
    assert numbers(corpus.features(corpus.videos["take"])) == [[0, 5], [10, 15], [20, 20]]


def test_a_moment_has_the_rows_that_add_would_store(space, video):
    seen = read_moment(f"{video}@0", "start", space, PROTOCOLS["centred"])
    assert numbers(seen.rows) == [[0, 5], [0, 5], [10, 15]]


def test_a_forecast_sees_nothing_after_its_time_even_within_a_clip(space, video):
    assert numbers(read_recording(video, space, until=1.2)) == [[0, 5], [10, 10]]


def test_a_picture_that_stands_still_is_embedded_once(space, tmp_path):
    model = picture_encoder("numbers").model
    before, slides = model.embedded, write_video(tmp_path / "slides.mkv", [0, 40, 80])
    assert numbers(read_recording(slides, space)) == [[0, 0]] * 40 + [[1, 1]] * 40 + [[2, 2]]
    assert model.embedded - before == 3


def test_words_need_a_text_side(space, video, tmp_path):
    stepsight.add(tmp_path / "corpus", video, encoder="numbers")
    with pytest.raises(StepsightError, match="no text side"):
        stepsight.search(tmp_path / "corpus", "a red corner")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"dimension": 4}, r"gave \(2, 3\) in place of \(2, 4\)"),
        ({"embed": lambda _, clips: np.full((len(clips), 3), np.nan)}, "not finite"),
    ],
)
def test_bad_rows_are_never_stored(video, tmp_path, changes, cause):
    stepsight.register_encoder("faulty", type("Faulty", (FrameNumbers,), changes))
    with pytest.raises(StepsightError, match=cause):
        stepsight.add(tmp_path / "corpus", video, encoder="faulty")
    assert not list(tmp_path.rglob("*.npy"))


def test_rows_of_another_revision_are_refused(space, video, tmp_path):
    stepsight.add(tmp_path / "corpus", video, encoder="numbers")
    stepsight.register_encoder("numbers", type("Retrained", (FrameNumbers,), {"revision": "2"}))
    with pytest.raises(StepsightError, match=r"numbers@2.*numbers@1"):
        stepsight.add(tmp_path / "corpus", write_video(tmp_path / "other.mp4", [0]))


def test_two_encoders_with_one_revision_are_still_two(space, video, tmp_path):
    stepsight.add(tmp_path / "corpus", video, encoder="numbers")
    stepsight.register_encoder("rival", FrameNumbers)
    with pytest.raises(StepsightError, match="has features of rival"):
        stepsight.add(tmp_path / "corpus", write_video(tmp_path / "b.mp4", [0]), encoder="rival")


@pytest.mark.parametrize("name", ["s3d", "tests.test_plug_ins:FrameNumbers"])
def test_a_name_imports_nothing_by_itself(video, tmp_path, name):
    with pytest.raises(StepsightError, match="no encoder is named"):
        stepsight.add(tmp_path / "corpus", video, encoder=name)


def test_the_commands_find_an_installed_encoder(video, tmp_path):
    record = tmp_path / "numbers-1.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: numbers\nVersion: 1\n")
    (record / "entry_points.txt").write_text(
        "[stepsight.encoders]\ninstalled = tests.test_plug_ins:FrameNumbers\n"
    )
    rows = [["video", "step", "start", "end"], ["take", "a", 0, 1], ["take", "b", 1, 3]]
    paths = os.pathsep.join(map(str, [tmp_path, Path(__file__).parents[1]]))

    def command(*words):
        return subprocess.check_output(
            [sys.executable, "-m", "stepsight", *words, "--json"],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": paths},
        )

    table = write_csv(tmp_path / "steps.csv", rows)
    command("add", "corpus", video, "--steps", table, "--encoder", "installed")
    stepsight.train(tmp_path / "corpus", tmp_path / "model", only="planning")
    answer = command("plan", "model", f"{video}@0", f"{video}@2", "--horizon", "2")
    assert json.loads(answer)["plans"][0]["steps"] == ["a", "b"]
