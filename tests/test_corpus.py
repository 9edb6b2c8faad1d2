import os
import shutil
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing

import numpy as np
import pytest

import stepsight
from stepsight import Corpus
from stepsight.corpus.sources import Source
from tests.making import WIDTH, contents, write_csv, write_video

HEADER = ["video", "step", "start", "end"]
SECONDS = [at / 5 for at in range(20)]


def test_info_counts_what_was_added(run, corpus):
    info = run("info", corpus, "--json").json
    assert [info[key] for key in ("videos", "tasks", "labelled_steps", "seconds")] == [
        24,
        3,
        144,
        24 * 48,
    ]
    assert info["splits"] == {"default": {"test": 6, "train": 18}}
    assert "external (24 wide, 1 rows a second)" in run("info", corpus).out


def test_features_are_stored_as_they_are(corpus, simulated):
    opened = Corpus.open(corpus)
    stored = opened.features(opened.videos["tea_0"])
    np.testing.assert_array_equal(stored, np.load(simulated / "features/tea_0.npy"), strict=True)


def test_adding_twice_changes_nothing(own_corpus, simulated):
    before = contents(own_corpus)
    result = stepsight.add(own_corpus, [simulated / "features"], steps=simulated / "steps.csv")
    assert (len(result.added), len(result.unchanged)) == (0, 24)
    assert contents(own_corpus) == before


def test_without_a_split_column_each_task_is_split_by_seed(simulated, tmp_path):
    table = tmp_path / "steps.csv"
    table.write_text(
        "\n".join(line.rpartition(",")[0] for line in (simulated / "steps.csv").read_text().split())
    )

    def tested(name, seed):
        stepsight.add(tmp_path / name, [simulated / "features"], steps=table, seed=seed)
        return {video.name: video.task for video in Corpus.open(tmp_path / name).side("test")}

    first = tested("a", 0)
    assert Counter(first.values()) == {"tea": 2, "tyre": 2, "toast": 2}
    assert tested("b", 0) == first != tested("c", 1)
    assert tested("a", 1) == first  # a video never changes sides by itself


def test_labels_may_come_before_or_after_their_videos(own_corpus, tmp_path):
    np.save(tmp_path / "late.npy", np.ones((10, WIDTH)))
    table = write_csv(tmp_path / "a.csv", [HEADER, ["late", "Boil ", 0, 11.5]])
    assert stepsight.add(own_corpus, steps=table).labels_without_video == ["late"]
    stepsight.add(own_corpus, [tmp_path / "late.npy"])
    late = Corpus.open(own_corpus).videos["late"]
    assert [(label.step, label.end) for label in late.steps] == [("boil", 10)]
    assert late.splits == {"default": "train"}


def test_videos_are_embedded_and_a_broken_one_is_skipped(run, tmp_path, tiny_encoder):
    (folder := tmp_path / "videos").mkdir()
    write_video(folder / "-crème @1.MP4", SECONDS, format="mp4")
    (folder / "broken.mp4").write_bytes(b"not a video")
    (folder / "empty.mov").touch()
    (folder / "._hidden.mp4").touch()
    status, _, err = run("add", tmp_path / "c", folder, "--encoder", tiny_encoder, "--rate", 2)
    assert status == 1
    assert "broken.mp4" in err and "empty.mov" in err and "hidden" not in err
    opened = Corpus.open(tmp_path / "c")
    rows = opened.features(opened.videos["-crème @1"])
    assert rows.shape == (8, 32)
    np.testing.assert_allclose(np.linalg.norm(rows.astype(float), axis=1), 1, atol=0.01)


def test_an_interrupted_add_does_only_the_work_that_is_left(tmp_path, tiny_encoder, monkeypatch):
    paths = [write_video(tmp_path / f"{at}.mp4", SECONDS[: 10 + at]) for at in range(4)]
    embedded, rows = [], Source.rows

    def interrupted_at_the_third(source, space):
        embedded.append(source.name)
        if len(embedded) == 3:
            raise KeyboardInterrupt
        return rows(source, space)

    monkeypatch.setattr(Source, "rows", interrupted_at_the_third)
    with pytest.raises(KeyboardInterrupt):
        stepsight.add(tmp_path / "c", paths, encoder=str(tiny_encoder))
    stepsight.add(tmp_path / "c", paths)
    assert embedded == ["0", "1", "2", "2", "3"]
    assert len(Corpus.open(tmp_path / "c").videos) == 4


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["good.npy", "absent.npy"], "absent.npy: no such file"),
        (["good.npy", "--steps", "short.csv"], "no column for end"),
        (["good.npy", "--steps", "frames.csv"], "frames.csv, row 2: the step ends at 300 s"),
        (["good.npy", "wide.npy"], "wide.npy: its rows are 32 wide"),
        (["turned.npy"], "looks transposed"),
        (["good.npy", "--encoder", "s3d"], "has features of s3d"),
        (["good.npy", "--rate", "2"], "2 rows a second"),
        (["good.npy", "--rate", "0"], "the rate must be"),
        (["good.npy", "other/good.npy"], "have one name"),
        (["tea_0.npy"], "differs from the stored video"),
        (["clip.mp4"], "needs an encoder"),
        ([], "nothing to add"),
    ],
)
def test_bad_input_exits_2_and_changes_nothing(
    run, own_corpus, tmp_path, monkeypatch, words, cause
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other").mkdir()
    shapes = {"good": (10, WIDTH), "other/good": (11, WIDTH), "tea_0": (48, WIDTH)}
    for name, shape in (shapes | {"wide": (10, 32), "turned": (WIDTH, 10)}).items():
        np.save(f"{name}.npy", np.ones(shape))
    write_csv(tmp_path / "short.csv", [HEADER[:3], ["good", "a", 0]])
    write_csv(tmp_path / "frames.csv", [HEADER, ["good", "a", 0, 300]])
    write_video(tmp_path / "clip.mp4", SECONDS)
    before = contents(own_corpus)
    status, out, err = run("add", own_corpus, *words)
    assert (status, out) == (2, "")
    assert cause in err
    assert contents(own_corpus) == before


def test_replace_stores_a_changed_file(own_corpus, tmp_path):
    np.save(tmp_path / "tea_0.npy", np.ones((48, WIDTH)))
    stepsight.add(own_corpus, [tmp_path / "tea_0.npy"], replace=True)
    opened = Corpus.open(own_corpus)
    assert opened.features(opened.videos["tea_0"]).min() == 1
    assert len(opened.videos["tea_0"].steps) == 6
    assert len(list(own_corpus.rglob("*.npy"))) == 24


def test_replace_keeps_rows_that_another_video_takes_over(own_corpus, simulated, tmp_path):
    swapped = [
        shutil.copy(simulated / f"features/tea_{at}.npy", tmp_path / f"tea_{1 - at}.npy")
        for at in (0, 1)
    ]
    assert stepsight.add(own_corpus, swapped, replace=True).added == ["tea_1", "tea_0"]
    assert stepsight.verify(own_corpus) == []


def test_a_moved_or_copied_video_is_not_embedded_again(tmp_path, tiny_encoder, monkeypatch):
    video = write_video(tmp_path / "a.mp4", SECONDS)
    stepsight.add(tmp_path / "c", video, encoder=str(tiny_encoder))
    (folder := tmp_path / "moved").mkdir()
    shutil.copy(video.rename(folder / "a.mp4"), folder / "b.mp4")
    monkeypatch.delattr(Source, "rows")
    assert stepsight.add(tmp_path / "c", folder).added == ["a", "b"]
    assert Corpus.open(tmp_path / "c").videos["a"].sources == (str(folder / "a.mp4"),)
    assert stepsight.verify(tmp_path / "c") == []


def test_a_first_download_without_a_network_is_explained(tmp_path):
    write_video(tmp_path / "a.mp4", SECONDS)
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    command = [sys.executable, "-m", "stepsight", "add", tmp_path / "c", tmp_path / "a.mp4"]
    done = subprocess.run(command, env=offline, capture_output=True, text=True)
    assert done.returncode == 2
    assert "cannot download the model google/siglip2" in done.stderr
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "c").exists()


def test_two_writers_at_once_both_succeed(simulated, tmp_path):
    files = sorted((simulated / "features").iterdir())
    command = [
        sys.executable,
        "-m",
        "stepsight",
        "add",
        tmp_path / "c",
        "--steps",
        simulated / "steps.csv",
    ]
    writers = [subprocess.Popen([*command, *files[half::2]]) for half in (0, 1)]
    assert [writer.wait() for writer in writers] == [0, 0]
    assert Corpus.open(tmp_path / "c").summary()["labelled_steps"] == 144


def test_a_newer_or_damaged_corpus_says_which(run, own_corpus, tmp_path):
    shutil.rmtree(own_corpus / "features")
    assert "is damaged: the features of" in run("train", own_corpus, "-o", tmp_path / "m").err
    with closing(sqlite3.connect(own_corpus / "corpus.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    assert "has format 99" in run("info", own_corpus).err
    (own_corpus / "corpus.sqlite").write_bytes(b"rubbish" * 100)
    assert "is damaged" in run("info", own_corpus).err
    assert "is not a corpus" in run("info", tmp_path).err
