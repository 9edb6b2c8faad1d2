"""Runs on a real Ray cluster of two nodes, against the same runs in one process."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest

import stepsight
from tests import servers
from tests.making import WIDTH, write_csv, write_video
from tests.servers import PATIENCE, download, upload, wait_until
from tests.test_faults import state
from tests.test_paprika_files import write_video_folder

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Ray clusters need Linux")

ROOT = Path(__file__).parents[1]
RAY_VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(),
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps Ray to loopback
    "OMP_NUM_THREADS": "1",
}


@pytest.fixture(autouse=True)
def ray_variables(monkeypatch):
    for name, value in RAY_VARIABLES.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("STEPSIGHT_DEVICE", raising=False)


class Nodes:
    def __init__(self, process, environment):
        self.process, self.environment = process, environment
        self.address = process.stdout.readline().strip()
        self.second = self.ask("add")

    def ask(self, request):
        print(request, file=self.process.stdin, flush=True)
        return self.process.stdout.readline().strip()

    def run(self, *words, on_cluster=True, flag=None, **options):
        """With a `flag` file, the second node is killed while it holds unreported work."""
        if flag and not self.second:
            self.second = self.ask("add")
        command = [sys.executable, "-m", "tests.ray_driver", str(flag), self.second if flag else ""]
        command += [*map(str, words), "--json", *["--cluster", self.address] * on_cluster]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, cwd=ROOT, env=self.environment, **pipes, **options) as run:
            try:
                if flag:
                    wait_until(flag.exists, run)
                    assert self.ask("kill") == self.second
                    self.second = None
                out, err = run.communicate(timeout=PATIENCE)
            finally:
                run.kill()
        assert "Traceback" not in err, err
        return run.returncode, json.loads(out) if out else err


@pytest.fixture(scope="module")
def nodes(s3_port, tmp_path_factory):
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "RAY_"))
    }
    environment |= RAY_VARIABLES | (servers.aws_variables(s3_port) if s3_port else {})
    environment["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    with (
        tempfile.TemporaryDirectory() as folder,  # pytest's is too long a path for a socket
        subprocess.Popen(
            [sys.executable, "-m", "tests.ray_nodes"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=ROOT,
            env=environment | {"RAY_TMPDIR": folder},
        ) as process,
    ):
        yield Nodes(process, environment | {"RAY_TMPDIR": folder})


@pytest.fixture(scope="module")
def filmed(tmp_path_factory, tiny_encoder):
    """The arguments that add six videos, a copy and two unusable ones."""
    folder = tmp_path_factory.mktemp("filmed")
    for at in range(6):
        write_video(folder / f"{at}.mp4", range(20 + at))
    shutil.copy(folder / "0.mp4", folder / "copy.mp4")
    (folder / "broken.mp4").write_bytes(b"not a video")
    whole = write_video(folder / "cut.mkv", range(200)).read_bytes()
    (folder / "cut.mkv").write_bytes(whole[: len(whole) // 2])
    rows = [[video, f"step {at}", 4 * at, 4 * at + 4] for video in range(3) for at in range(3)]
    table = write_csv(folder / "steps.csv", [["video", "step", "start", "end"], *rows])
    return [folder, "--steps", table, "--encoder", tiny_encoder]


def test_add_to_a_bucket_survives_a_lost_node(run, nodes, url, filmed, tmp_path):
    local = run("add", tmp_path / "local", *filmed, "--json")
    status, report = nodes.run("add", url, *filmed, flag=tmp_path / "flag")
    assert (status, report) == (local.status, json.loads(local.out))
    assert (status, len(report["added"]), len(report["skipped"])) == (1, 7, 2)
    assert state(download(url, tmp_path / "down")) == state(tmp_path / "local")


@pytest.mark.slow
def test_add_to_a_shared_folder_survives_a_lost_node(run, nodes, filmed, tmp_path):
    run("add", tmp_path / "local", *filmed)
    assert nodes.run("add", tmp_path / "shared", *filmed, flag=tmp_path / "flag")[0] == 1
    assert state(tmp_path / "shared") == state(tmp_path / "local")
    assert list((tmp_path / "shared").glob(".*")) == []
    assert len(nodes.run("add", tmp_path / "shared", *filmed)[1]["unchanged"]) == 7


@pytest.mark.slow
def test_caption_survives_a_lost_node(run, nodes, filmed, tmp_path):
    run("add", tmp_path / "local", *filmed)
    shutil.copytree(tmp_path / "local", tmp_path / "shared")
    local = nodes.run("caption", tmp_path / "local", on_cluster=False)
    assert local == (0, {"added": 6, "already_stored": 0, "skipped": []})
    assert nodes.run("caption", tmp_path / "shared", flag=tmp_path / "flag") == local
    assert state(tmp_path / "shared") == state(tmp_path / "local")


@pytest.mark.slow
def test_graph_of_a_bucket_survives_a_lost_node(run, nodes, url, tmp_path):
    chance = np.random.default_rng(0)
    (tmp_path / "rows").mkdir()
    for at, length in enumerate(chance.integers(1, 9000, 12)):  # spans begin inside videos
        np.save(tmp_path / f"rows/{at}.npy", chance.normal(size=(length, WIDTH)))
    stepsight.add(tmp_path / "local", tmp_path / "rows", rate=1 / 9.6)
    upload(tmp_path / "local", url)
    np.save(tmp_path / "vectors.npy", chance.normal(size=(40, WIDTH)))
    (tmp_path / "steps.json").write_text(json.dumps({"a": [f"step {at}" for at in range(40)]}))
    words = ["--procedures", tmp_path / "steps.json", "--vectors", tmp_path / "vectors.npy"]
    words += ["--merge-distance", 0]
    local = run("graph", tmp_path / "local", *words, "--json").json
    assert nodes.run("graph", url, *words, flag=tmp_path / "flag") == (0, local)
    assert state(download(url, tmp_path / "down")) == state(tmp_path / "local")


@pytest.mark.slow
def test_import_stores_rows_and_subtitles_as_a_local_run_does(run, nodes, tmp_path):
    for at in range(3):
        write_video_folder(tmp_path / f"ht/feats/{at}", np.full((2, 3, 8), at))
    np.save(tmp_path / "ht/feats/1/text_mpnet.npy", np.ones((2, 3, 4)))
    words = ["import", "howto100m", tmp_path / "ht"]
    local = run(*words, tmp_path / "local", "--json").json
    assert nodes.run(*words, tmp_path / "shared") == (0, local)
    assert state(tmp_path / "shared") == state(tmp_path / "local")


@pytest.mark.slow
def test_storage_that_only_the_driver_sees_is_refused(nodes, simulated, tmp_path):
    import fcntl

    shutil.copy(simulated / "features/tea_0.npy", tmp_path)
    folder = os.open(tmp_path, os.O_RDONLY)
    number = fcntl.fcntl(folder, fcntl.F_DUPFD, 900)
    private = f"/proc/self/fd/{number}"  # `tmp_path`, but only to a process that inherits it
    try:
        corpus = nodes.run("add", f"{private}/c", tmp_path / "tea_0.npy", pass_fds=[number])
        video = nodes.run("add", tmp_path / "c", f"{private}/tea_0.npy", pass_fds=[number])
    finally:
        os.close(folder)
        os.close(number)
    assert (corpus[0], f"cannot see the corpus {private}/c;" in corpus[1]) == (2, True), corpus
    assert (video[0], f"cannot see {private}/tea_0.npy;" in video[1]) == (2, True), video
    assert list((tmp_path / "c").iterdir()) == []


@pytest.mark.slow
def test_a_file_that_crashes_every_worker_ends_the_run_by_name(nodes):
    script = """
import os, pathlib, sys
from stepsight.cluster import Job, workers_at
with workers_at(sys.argv[1]) as workers:
    list(workers.map(Job(lambda _: os._exit(3), lambda name: [pathlib.Path(name)]), ["tests"], []))
"""
    command = [sys.executable, "-c", script, nodes.address]
    done = subprocess.run(
        command, cwd=ROOT, env=nodes.environment, capture_output=True, text=True, timeout=PATIENCE
    )
    assert "StepsightError: workers failed 4 times at or soon after tests;" in done.stderr


@pytest.mark.parametrize(
    ("resources", "heavy", "pool"),
    [
        ([{"CPU": 16}, {"CPU": 8}, {}], False, (24, {"num_cpus": 1})),
        ([{"CPU": 16}, {"CPU": 8}, {}], True, (6, {"num_cpus": 4})),
        ([{"CPU": 2}, {"CPU": 12, "GPU": 4}], True, (4, {"num_cpus": 3, "num_gpus": 1})),
    ],
)
def test_workers_ask_for_a_gpu_or_a_share_of_the_cores(monkeypatch, resources, heavy, pool):
    from stepsight.cluster import ray_data

    listed = [{"Alive": True, "Resources": one} for one in resources]
    listed.append({"Alive": False, "Resources": {"CPU": 64, "GPU": 8}})
    monkeypatch.setattr(ray_data.ray, "nodes", lambda: listed)
    assert ray_data._pool(heavy) == pool


def test_a_wrong_address_or_a_missing_extra_is_explained(run, simulated, tmp_path, monkeypatch):
    words = ["add", tmp_path / "c", simulated / "features", "--cluster"]
    closed = f"127.0.0.1:{servers.free_ports(1)[0]}"
    assert f"cannot join the Ray cluster at {closed}" in run(*words, closed).err
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as dashboard:
        threading.Thread(target=dashboard.handle_request, daemon=True).start()
        assert "not a head's" in run(*words, f"127.0.0.1:{dashboard.server_port}").err
    assert "takes HOST:PORT" in run(*words, f"ray://{closed}").err
    monkeypatch.delitem(sys.modules, "stepsight.cluster.ray_data")
    monkeypatch.setitem(sys.modules, "ray", None)
    assert "stepsight[ray]" in run(*words, closed).err
    assert list(tmp_path.iterdir()) == []
