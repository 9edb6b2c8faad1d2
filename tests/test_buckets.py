"""A corpus in a bucket of a real S3 server."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import stepsight
from stepsight import Corpus, StepsightError
from stepsight.corpus.catalogue import get_setting, put_setting, transaction, update
from stepsight.corpus.store import array_name
from stepsight.storage import bucket
from tests import servers
from tests.making import STEPS, WIDTH, write_csv
from tests.servers import download, upload
from tests.test_faults import state


def test_commands_store_and_answer_as_in_a_folder(run, url, simulated, tmp_path, monkeypatch):
    (work := tmp_path / "work").mkdir()
    monkeypatch.chdir(work)
    (procedures := tmp_path / "steps.json").write_text(json.dumps(STEPS))
    (short := tmp_path / "short.toml").write_text("[pretraining.schedule]\nsteps = 3\nepochs = 0")
    (cues := tmp_path / "tea_1.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nboil it\n")
    commands = [
        ["add", simulated / "features", "--steps", simulated / "steps.csv", "--json"],
        ["subtitles", cues],
        ["rename", "stir", "whisk"],
        ["remove", "tea_0"],
        ["graph", "--procedures", procedures, "--merge-distance", 0, "--json"],
        ["neighbours", "boil", "--json"],
        ["pretrain", "--recipe", short, "--json"],
        ["list", "--json"],
        ["info", "--json"],
        ["verify", "--json"],
    ]
    for name, *words in commands:
        here, there = run(name, tmp_path / "local", *words), run(name, url, *words)
        assert (here.status, there.status) == (0, 0), there.err
        assert here.out == there.out or "--json" not in words
    assert state(download(url, tmp_path / "down")) == state(tmp_path / "local")
    assert list(work.iterdir()) == []

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another machine"))
    assert run("train", url, "-o", "model", "--only", "understanding").status == 0
    figures = run("eval", "model", url, "--json").json
    assert figures == run("eval", "model", tmp_path / "down", "--json").json
    assert run("pretrain", tmp_path / "local", "--from", url).status == 0


def test_rows_are_fetched_when_needed_and_never_served_stale(url, corpus, tmp_path):
    opened = Corpus.open(upload(corpus, url))
    assert str(opened) == str(Corpus.open(Path(url))) == str(Corpus.open(opened.path)) == url
    opened.summary()
    assert stepsight.verify(url) == []
    assert list(opened.path.rglob("*.npy")) == []
    video = opened.videos["tea_0"]
    assert opened.features(video).shape == (48, WIDTH)
    assert len(list(opened.path.rglob("*.npy"))) == 1

    (file := tmp_path / "other" / array_name("features", video.fingerprint)).parent.mkdir(
        parents=True
    )
    np.save(file, np.ones((48, WIDTH)))
    upload(tmp_path / "other", url)
    assert Corpus.open(url).features(video).min() == 1
    assert "tea_0 have changed" in stepsight.verify(url)[0]


@pytest.mark.parametrize("made", [False, True])
def test_a_write_that_loses_a_race_is_done_again_on_top_of_the_winner(url, corpus, made):
    if made:
        upload(corpus, url)
    seen = []

    def change(db):
        seen.append(get_setting(db, "theirs"))
        if len(seen) == 1:
            update(url, lambda other: put_setting(other, "theirs", 1))
        put_setting(db, "ours", 2)

    update(url, change)
    with transaction(url) as db:
        assert (seen, get_setting(db, "theirs"), get_setting(db, "ours")) == ([None, 1], 1, 2)


def test_writers_on_three_machines_lose_nothing(url, simulated, tmp_path, monkeypatch):
    files = sorted((simulated / "features").iterdir())
    script = "import sys, stepsight\nfor file in sys.argv[2:]: stepsight.add(sys.argv[1], file)"
    writers = []
    for third in range(3):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / f"cache {third}"))
        writers.append(subprocess.Popen([sys.executable, "-c", script, url, *files[third::3]]))
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert list(Corpus.open(url).videos) == [file.stem for file in files]
    assert stepsight.verify(url) == []


def test_a_writer_killed_in_a_transaction_changes_and_blocks_nothing(url, corpus, tmp_path):
    script = "import os, sys\nfrom stepsight.corpus.catalogue import update\n"
    script += "update(sys.argv[1], lambda db: (db.execute('DELETE FROM videos'), os._exit(9)))"
    assert subprocess.run([sys.executable, "-c", script, upload(corpus, url)]).returncode == 9
    table = write_csv(tmp_path / "a.csv", [["video", "step", "start", "end"], ["tea_0", "a", 0, 1]])
    stepsight.add(url, steps=table)
    videos = Corpus.open(url).videos
    assert (len(videos), len(videos["tea_0"].steps)) == (24, 1)


def test_a_server_that_ignores_conditions_is_refused(url, corpus, monkeypatch):
    def drop_condition(params, **_):
        params.pop("IfMatch", None)

    client = servers.s3_client()
    client.meta.events.register("provide-client-params.s3.PutObject", drop_condition)
    monkeypatch.setattr(bucket, "_client_for", lambda *_: client)
    with pytest.raises(StepsightError, match="ignores If-Match"):
        stepsight.remove(upload(corpus, url), ["tea_0"])
    assert "tea_0" in Corpus.open(url).videos


def test_a_wrong_bucket_key_or_server_is_named(run, url, simulated, monkeypatch):
    assert f"{url} is not a corpus" in run("info", url).err
    assert "needs a folder" in run("serve", url).err
    assert "NoSuchBucket" in run("add", "s3://absent/c", simulated / "features").err
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert "SignatureDoesNotMatch" in run("list", url).err
    servers.use_aws(monkeypatch, *servers.free_ports(1))
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    status, _, err = run("list", url)
    assert (status, f"cannot use {url}: Could not connect" in err) == (2, True)


@pytest.mark.parametrize("place", ["gs://bucket/c", "s4://bucket/c", "s3://", "s3://bucket/../c"])
def test_a_mistyped_address_makes_no_folder(run, simulated, tmp_path, monkeypatch, place):
    monkeypatch.chdir(tmp_path)
    status, _, err = run("add", place, simulated / "features")
    assert (status, "s3://BUCKET/PREFIX" in err, list(tmp_path.iterdir())) == (2, True, [])


def test_only_a_corpus_can_be_in_a_bucket(run, corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for words in (["add", "c", "s3://b/a.mp4"], ["windows", corpus, "-o", "s3://b/w.npz"]):
        assert "must be on a disk" in run(*words).err
    assert list(tmp_path.iterdir()) == []


def test_a_missing_extra_is_named(run, monkeypatch):
    monkeypatch.delitem(sys.modules, "stepsight.storage.bucket")
    monkeypatch.setitem(sys.modules, "boto3", None)
    assert "stepsight[s3]" in run("list", "s3://bucket/c").err
