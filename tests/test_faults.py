"""Each writing command is killed, interrupted, or runs out of disk, and is then run again."""

import json
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import stepsight
from stepsight import Corpus
from stepsight.bundle import is_model
from stepsight.corpus.catalogue import is_corpus
from stepsight.graph.store import graph_file, load_graph
from stepsight.pretraining.adapter import stored_adapter
from tests.making import STEPS, write_csv, write_video

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it forks after importing torch")

COMMANDS = ("add", "caption", "graph", "pretrain", "train")


@pytest.fixture(scope="module")
def forked():
    with subprocess.Popen(
        [sys.executable, "-m", "tests.disturbing"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd=Path(__file__).parents[1],
    ) as server:

        def ask(words, **disturbance):
            print(
                json.dumps({"words": list(map(str, words)), **disturbance}),
                file=server.stdin,
                flush=True,
            )
            return json.loads(server.stdout.readline())

        yield ask


@pytest.fixture(scope="module")
def scenes(tmp_path_factory, corpus, model, tiny_encoder, quick_recipe):
    """For each command: the folder that it starts from, and its words for a copy of that folder."""
    root = tmp_path_factory.mktemp("faults")
    (videos := root / "videos").mkdir()
    for at in range(6):
        write_video(videos / f"{at}.mp4", range(20 + at))
    rows = [[video, f"step {at}", 4 * at, 4 * at + 4] for video in range(6) for at in range(5)]
    table = write_csv(root / "steps.csv", [["video", "step", "start", "end"], *rows])
    (procedures := root / "steps.json").write_text(json.dumps(STEPS))
    (short := root / "short.toml").write_text(
        "[pretraining.schedule]\nsteps = 60\nepochs = 0\nbatch = 32"
    )
    (root / "add").mkdir()
    stepsight.add(root / "caption/c", [videos], steps=table, encoder=str(tiny_encoder))
    for name in ("graph", "pretrain", "train"):
        shutil.copytree(corpus, root / name / "c")
    shutil.copytree(model, root / "train/m")
    graph = ["--procedures", procedures, "--merge-distance", 0]
    frozen = ["--model", tiny_encoder, "--phrase-encoder", tiny_encoder]
    with pytest.raises(SystemExit, match="0"):
        stepsight.cli.main(["graph", str(root / "pretrain/c"), *map(str, graph)])
    words = {
        "add": lambda at: ["add", at / "c", videos, "--steps", table, "--encoder", tiny_encoder],
        "caption": lambda at: ["caption", at / "c", *frozen],
        "graph": lambda at: ["graph", at / "c", *graph],
        "pretrain": lambda at: ["pretrain", at / "c", "--recipe", short],
        "train": lambda at: [
            "train",
            at / "c",
            "-o",
            at / "m",
            "--only",
            "planning",
            "--recipe",
            quick_recipe,
        ],
    }
    return {name: (root / name, words[name]) for name in COMMANDS}


def state(folder):
    """All that is stored under a folder, apart from hidden leftovers of a disturbed run."""
    stored = {}
    for path in folder.rglob("*"):
        name = path.relative_to(folder)
        if path.name == "corpus.sqlite":
            with closing(sqlite3.connect(path)) as db:
                stored[name] = sorted(db.iterdump())
        elif path.is_file() and not any(part.startswith(".") for part in name.parts):
            stored[name] = path.read_bytes()
    return stored


def assert_whole(folder):
    if is_corpus(folder / "c"):
        assert stepsight.verify(folder / "c") == []
        stored_adapter(Corpus.open(folder / "c"))
        if graph_file(folder / "c").exists():
            load_graph(graph_file(folder / "c"))
    if (folder / "m").exists():
        assert is_model(folder / "m")
        stepsight.load(folder / "m")


def disturb(forked, scene, tmp_path, disturbances):
    """The exit status and messages of each disturbed run. A rerun must end as if undisturbed."""
    start, words = scene
    folder, outcomes = tmp_path / "work", []
    shutil.copytree(start, folder)
    status, seconds, messages = forked(words(folder))
    assert status == 0, messages
    expected = state(folder)
    for disturbance in disturbances(seconds):
        shutil.rmtree(folder)
        shutil.copytree(start, folder)
        status, _, messages = forked(words(folder), **disturbance)
        outcomes.append((status, messages))
        assert_whole(folder)
        status, _, messages = forked(words(folder))
        assert status == 0, messages
        found = state(folder)
        assert [name for name in {*found, *expected} if found.get(name) != expected.get(name)] == []
    return outcomes


@pytest.mark.parametrize("moments", [3, pytest.param(20, marks=pytest.mark.slow)])
@pytest.mark.parametrize("command", COMMANDS)
def test_killed_at_seeded_moments(forked, scenes, tmp_path, command, moments):
    def kills(seconds):
        chance = random.Random(command)
        return [
            {"signal": signal.SIGKILL, "after": seconds * (at + chance.random()) / moments}
            for at in range(moments)
        ]

    assert -signal.SIGKILL in [
        status for status, _ in disturb(forked, scenes[command], tmp_path, kills)
    ]


@pytest.mark.parametrize("command", COMMANDS)
def test_stopped_by_ctrl_c(forked, scenes, tmp_path, command):
    def interrupts(seconds):
        return [{"signal": signal.SIGINT, "after": seconds * share} for share in (0.3, 0.7)]

    outcomes = disturb(forked, scenes[command], tmp_path, interrupts)
    assert {status for status, _ in outcomes} <= {0, 130}, outcomes


@pytest.mark.parametrize("command", COMMANDS)
def test_out_of_disk_space(forked, scenes, tmp_path, command):
    def limits(seconds):
        return [{"file_limit": size} for size in (1000, 20_000)]

    (status, messages), (later_status, _) = disturb(forked, scenes[command], tmp_path, limits)
    assert (status, later_status in (0, 2)) == (2, True), messages
    assert "error: " in messages
    assert "Traceback" not in messages


def test_a_reader_beside_a_writer_always_sees_a_whole_corpus(own_corpus, simulated, tmp_path):
    tables = [
        write_csv(
            tmp_path / f"{count}.csv",
            [
                ["video", "step", "start", "end"],
                *([f"tea_{take}", "a", at, at + 1] for take in range(8) for at in range(count)),
            ],
        )
        for count in (1, 9)
    ]
    script = "import sys, stepsight\n"
    script += "for at in range(60): stepsight.add(sys.argv[1], steps=sys.argv[2 + at % 2])"
    seen = set()
    with subprocess.Popen([sys.executable, "-c", script, own_corpus, *tables]) as writer:
        while writer.poll() is None:
            seen.add(Corpus.open(own_corpus).summary()["labelled_steps"])
    assert writer.returncode == 0
    assert {96 + 8, 96 + 72} & seen
    assert seen <= {144, 96 + 8, 96 + 72}
