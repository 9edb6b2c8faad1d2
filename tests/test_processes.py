"""Training on two real processes, over loopback, against one."""

import json
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest
import torch

import stepsight
from stepsight.errors import StepsightError
from stepsight.training import processes
from tests import launched
from tests.making import STEPS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it names Linux's loopback")

EXACT = {"STEPSIGHT_PRECISION": "float32", "STEPSIGHT_DEVICE": "cpu"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def python(words, **variables):
    return subprocess.run(
        [sys.executable, "-m", *map(str, words)],
        env=os.environ | EXACT | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"} | variables,
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
        timeout=900,
    )


def pair(first, second=None):
    """Two processes with a launcher's variables, but no launcher to kill one that hangs."""
    common = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    common |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}

    def one(rank, words):
        return python(words, RANK=rank, LOCAL_RANK=rank, **common)

    with ThreadPoolExecutor(2) as threads:
        return list(threads.map(one, "01", [first, second or first]))


def graphed_copy(corpus, folder):
    (folder / "tasks.json").write_text(json.dumps(STEPS))
    copy = shutil.copytree(corpus, folder / "corpus")
    settings = {"segment_seconds": 4, "merge_distance": 0}
    stepsight.build_graph(copy, folder / "tasks.json", settings=settings)
    return copy


@pytest.fixture(scope="module")
def alone(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    with mock.patch.dict(os.environ, EXACT):
        found = launched.networks(graphed_copy(corpus, folder), folder)
        return found | {"line": launched.troubled_line(folder)}


@pytest.fixture(scope="module")
def together(corpus, tmp_path_factory):
    """A launch in which the second process fails at step 23, and the launch that resumes it."""
    folder = tmp_path_factory.mktemp("together")
    words = ["tests.launched", graphed_copy(corpus, folder), folder]
    failed = pair([*words, 23])
    for outcome in pair(words):
        assert outcome.returncode == 0, outcome.stderr
    return folder, failed, [torch.load(folder / f"{rank}.pt") for rank in (0, 1)]


@pytest.mark.parametrize("network", ["light", "paper", "unet"])
def test_two_processes_share_each_batch_and_end_as_one_does(alone, together, network):
    one, (first, second) = alone[network], (found[network] for found in together[2])
    assert (one["sizes"], first["sizes"], second["sizes"]) == ([7], [3], [4])
    assert first["losses"] == pytest.approx(one["losses"], rel=1e-4)
    # A step moves a weight by 1e-3. Adam magnifies rounding in the few gradients near zero.
    for name, weights in one["weights"].items():
        assert (first["weights"][name] - weights.cpu()).abs().mean() < 1e-5, name
    torch.testing.assert_close(first["weights"], second["weights"], rtol=0, atol=0)


def test_the_stored_model_is_the_one_that_was_trained(together):
    stored = stepsight.load(together[0] / "model").diffusion.state_dict()
    torch.testing.assert_close(stored, together[2][0]["unet"]["weights"], check_device=False)


def test_an_error_in_one_process_ends_the_other(together):
    main, second = together[1]
    assert "no room for the batch" in second.stderr
    assert main.returncode == 1
    assert "another process has stopped" in main.stderr


def test_both_roll_back_resume_and_stop_early_as_one_does(alone, together):
    assert alone["line"]["course"] == [1, 30, 50]
    for found in together[2]:
        assert (found["line"]["began"], found["line"]["course"]) == (23, [1, 30, 50])
        torch.testing.assert_close(found["line"]["weights"], alone["line"]["weights"])


def test_only_the_main_process_keeps_checkpoints_and_logs(together):
    assert {path.name for path in together[0].glob("* ?")} == {"checkpoints 0", "logs 0"}


def test_a_batch_is_cut_without_gap_or_overlap(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "3")
    assert processes.count() == 1  # a scheduler's variable, with no launcher
    monkeypatch.setenv("LOCAL_RANK", "0")
    parts = []
    for rank in "012":
        monkeypatch.setenv("RANK", rank)
        parts.append("abcdefgh"[processes.share(8)])
    assert parts == ["ab", "cde", "fgh"]
    with pytest.raises(StepsightError, match="too small to share among 3"):
        processes.share(2)


def test_one_process_imports_neither_accelerate_nor_the_hub(corpus, quick_recipe, tmp_path):
    words = ["train", corpus, "-o", tmp_path, "--only", "planning", "--recipe", quick_recipe]
    outcome = python(["stepsight", *words, "--horizon", 3], PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("| ")[2].strip() for line in outcome.stderr.splitlines()}
    assert outcome.returncode == 0
    assert imported & {"torch", "accelerate", "huggingface_hub"} == {"torch"}


def test_accelerate_launches_pretrain_which_answers_once(corpus, tmp_path):
    (recipe := tmp_path / "r.toml").write_text("pretraining.schedule = { steps = 10, epochs = 0 }")
    launcher = ["accelerate.commands.launch", "--multi_gpu", "--num_processes", 2]
    launcher += ["--main_process_port", free_port()]
    words = ["pretrain", graphed_copy(corpus, tmp_path), "--hops", 3, "--recipe", recipe, "--json"]
    outcome = python([*launcher, "-m", "stepsight", *words], HF_HOME=str(tmp_path / "home"))
    assert outcome.returncode == 0, outcome.stderr
    assert json.loads(outcome.stdout)["steps"] == 10
    assert outcome.stderr.count("building it again") == 1


@pytest.mark.slow
def test_torchrun_launches_train_with_every_part(corpus, quick_recipe, tmp_path):
    launcher = ["torch.distributed.run", "--nproc-per-node", 2, "--master-port", free_port()]
    words = ["train", corpus, "-o", tmp_path / "m", "--head", "mlp", "--recipe", quick_recipe]
    outcome = python([*launcher, "-m", "stepsight", *words])
    assert outcome.returncode == 0, outcome.stderr
    assert outcome.stdout.count("Saved") == 1
    assert stepsight.load(tmp_path / "m").manifest.validation["heads"]["step_recognition"] > 90


@pytest.mark.slow
def test_processes_with_different_settings_are_refused(corpus, quick_recipe, tmp_path):
    words = ["stepsight", "train", corpus, "-o", tmp_path / "m", "--recipe", quick_recipe]
    main, second = pair(words, [*words, "--seed", 1])
    assert (main.returncode, second.returncode) == (2, 2)
    assert "other data or settings" in second.stderr
    assert not (tmp_path / "m/model.json").exists()
