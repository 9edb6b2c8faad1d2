import shutil

import numpy as np
import pytest

import stepsight
from stepsight import Corpus, limits
from stepsight.corpus.store import feature_file
from tests.making import WIDTH, contents, write_csv

HEADER = ["video", "step", "start", "end"]


def steps_of(corpus, name):
    return [label.step for label in Corpus.open(corpus).videos[name].steps]


def test_list_and_remove(run, own_corpus):
    assert run("list", own_corpus, "--json").json["videos"][0] | {"sources": 0} == {
        "video": "tea_0",
        "task": "tea",
        "seconds": 48,
        "steps": 6,
        "splits": {"default": "train"},
        "sources": 0,
    }
    before = contents(own_corpus)
    assert "nothing was removed" in run("remove", own_corpus, "tea_0", "absent").err
    assert contents(own_corpus) == before
    assert (
        run("remove", own_corpus, "tea_0").status
        == run("remove", own_corpus, "tea_1", "--labels").status
        == 0
    )
    assert "tea_0" not in run("list", own_corpus).out
    assert (steps_of(own_corpus, "tea_1"), len(contents(own_corpus))) == ([], len(before) - 1)
    assert run("verify", own_corpus).status == 0


def test_removing_a_copy_keeps_the_original(own_corpus, simulated, tmp_path):
    stepsight.add(
        own_corpus, [shutil.copy(simulated / "features/tea_0.npy", tmp_path / "copy.npy")]
    )
    stepsight.remove(own_corpus, ["copy"])
    assert stepsight.verify(own_corpus) == []


def test_new_labels_replace_the_old_and_keep_the_task_and_side(own_corpus, tmp_path):
    stepsight.add(own_corpus, steps=write_csv(tmp_path / "a.csv", [HEADER, ["tea_7", "sip", 1, 2]]))
    video = Corpus.open(own_corpus).videos["tea_7"]
    assert (steps_of(own_corpus, "tea_7"), video.task, video.splits) == (
        ["sip"],
        "tea",
        {"default": "test"},
    )


def test_rename_and_merge(run, own_corpus):
    assert "Renamed 8 labels" in run("rename", own_corpus, "Serve", "pour", "--task", "tea").out
    assert stepsight.rename_step(own_corpus, "sweeten", "STIR") == 8
    assert steps_of(own_corpus, "tea_0") == ["boil", "steep", "strain", "stir", "stir", "pour"]
    assert steps_of(own_corpus, "toast_0")[-1] == "serve"
    assert "did you mean 'boil'" in run("rename", own_corpus, "boi", "heat").err


def test_verify_finds_one_changed_bit_and_adding_again_repairs_it(run, own_corpus, simulated):
    file = feature_file(own_corpus, Corpus.open(own_corpus).videos["tea_3"].fingerprint)
    data = bytearray(file.read_bytes())
    data[-40] ^= 1
    file.write_bytes(data)
    status, _, err = run("verify", own_corpus)
    assert (status, "tea_3 have changed" in err) == (1, True)
    stepsight.add(own_corpus, [simulated / "features/tea_3.npy"], replace=True)
    assert stepsight.verify(own_corpus) == []


def test_info_points_out_what_will_hurt_training(run, own_corpus, corpus, simulated, tmp_path):
    assert run("info", corpus, "--json").json["warnings"] == []
    np.save(tmp_path / "new.npy", np.ones((9, WIDTH)))
    copy = shutil.copy(simulated / "features/tea_0.npy", tmp_path / "copy.npy")
    rows = [
        ["new", "sweeten.", 0, 1, "tea", "train"],
        ["copy", "boil", 0, 1, "tea", "test"],
        ["lost", "boil", 0, 1, "tea", "train"],
    ]
    stepsight.add(
        own_corpus,
        [tmp_path / "new.npy", copy],
        steps=write_csv(tmp_path / "a.csv", [[*HEADER, "task", "split"], *rows]),
    )
    found = [
        warning.rpartition(": ")[2]
        for warning in run("info", own_corpus, "--json").json["warnings"]
    ]
    assert found == ["'sweeten.'", "'sweeten' and 'sweeten.'", "lost", "copy and tea_0"]


@pytest.mark.parametrize(
    ("words", "limit"),
    [
        ("add CORPUS --steps huge.csv", f"{limits.TABLE_BYTES:,}"),
        ("add CORPUS a.npy --rate 1000", "at most 60"),
        ("train many -o m", "the number of steps in 'procedure' is 501, and the limit is 500"),
        ("train CORPUS -o m --horizon 13", "12"),
        ("train CORPUS -o m --samples 1000000", "100000"),
        ("plan MODEL a.npy a.npy --top 1000000", "the limit is 1,000"),
    ],
)
def test_input_past_a_limit_is_refused_by_name(
    run, corpus, model, tmp_path, monkeypatch, words, limit
):
    monkeypatch.chdir(tmp_path)
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(limits.TABLE_BYTES + 1)
    np.save("a.npy", np.ones((9, WIDTH)))
    stepsight.add(
        "many",
        ["a.npy"],
        steps=write_csv(tmp_path / "a.csv", [HEADER, *(["a", at, 0, 1] for at in range(501))]),
    )
    status, _, err = run(
        *({"MODEL": model, "CORPUS": corpus}.get(word, word) for word in words.split())
    )
    assert (status, limit in err) == (2, True)
