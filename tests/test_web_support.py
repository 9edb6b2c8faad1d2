"""Servers, inputs and waits for the tests of the web app, which load this as a plugin."""

import threading
import time
from contextlib import ExitStack

import httpx
import numpy as np
import pytest
from PIL import Image
from scipy import sparse

import stepsight
from stepsight.graph.knowledge import Graph, SegmentIndex
from stepsight.types import Procedure
from stepsight.web.guards import Access
from stepsight.web.server import Server
from stepsight.web.workspace import Workspace
from tests.making import STEPS, simulated_rows, write_csv, write_video

PATIENCE = 180
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def serve():
    """Start real servers on loopback. Each call gives a client of one."""
    with ExitStack() as stack:

        def start(corpus, model=None, procedure=None, token=None):
            workspace = Workspace(corpus, model, procedure)
            server = Server(workspace, Access(token=token))
            (thread := threading.Thread(target=server.run)).start()
            stack.callback(thread.join)
            stack.callback(setattr, server.uvicorn, "should_exit", True)
            client = httpx.Client(base_url=server.url, timeout=PATIENCE, trust_env=False)
            client.workspace = workspace
            return stack.enter_context(client)

        yield start


@pytest.fixture(scope="session")
def filmed(tiny_encoder, tmp_path_factory):
    """A corpus with pixels, and its model inside: clips that fade from dark to light."""
    folder = tmp_path_factory.mktemp("filmed")
    for at in range(4):
        write_video(folder / f"fade_{at}.mp4", np.arange(0, 12, 0.5), size=(64 + 16 * at, 48))
    write_video(folder / "old #1?.avi", np.arange(0, 12, 0.5), codec="mpeg4")
    Image.new("RGB", (64, 48), "black").save(folder / "dark.png")
    rows = [
        [f"fade_{take}", "fade", step, 4 * at, 4 * at + 4]
        for take in range(4)
        for at, step in enumerate(("dark", "grey", "light"))
    ]
    table = write_csv(folder / "steps.csv", [["video", "task", "step", "start", "end"], *rows])
    stepsight.add(folder / "corpus", [folder], steps=table, encoder=str(tiny_encoder))
    stepsight.train(folder / "corpus", folder / "corpus" / "model")
    return folder / "corpus"


def add_take(corpus, name, steps=STEPS["tea"]):
    """An unlabelled, simulated video of making tea."""
    np.save(file := corpus.parent / f"{name}.npy", simulated_rows("tea", steps, 99))
    stepsight.add(corpus, [file])


def finished(client, started):
    """The job that a response started, once it has ended."""
    assert started.status_code == 202, started.text
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        job = client.get("/api/jobs").json()[started.json()["id"]]
        if job["state"] not in ("waiting", "running"):
            return job
        time.sleep(0.05)
    raise TimeoutError(job)


def large_graph(nodes=30_000):
    """Tasks of ten steps in a chain. Each task's last step also leads to the graph's first."""
    procedures = [
        Procedure(f"task {first // 10}", tuple(f"step {first + at} of many" for at in range(10)))
        for first in range(0, nodes, 10)
    ]
    sources = np.arange(nodes)
    targets = np.where(sources % 10 == 9, 0, sources + 1)
    written = sparse.csr_array((np.ones(nodes), (sources, targets)), (nodes, nodes))
    index = SegmentIndex(("tea_0",), np.array([0, 6]), np.array([8.0]), np.array([48.0]))
    best = np.tile([1, -1, -1], (nodes, 1))
    return Graph(procedures, sources, written, 0 * written, index, best, best.clip(0))
