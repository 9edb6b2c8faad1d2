"""The web app's latency with 10,000 simulated videos and a graph of 30,000 nodes."""

import json
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import stepsight
from benchmarks.measuring import Served, report
from benchmarks.simulated import imagined_labels, write_table, write_videos
from stepsight.graph.building import build_graph

VIDEOS, TASKS, WIDTH = 10_000, 100, 512
NODES, CLIENTS, REQUESTS = 30_000, 8, 300


def add_simulated(scratch, numbers):
    labelled = {f"video_{number:05}": imagined_labels(number % TASKS) for number in numbers}
    write_videos(scratch / "features", labelled, width=WIDTH)
    write_table(scratch / "steps.csv", labelled)
    stepsight.add(scratch / "corpus", [scratch / "features"], steps=scratch / "steps.csv")
    shutil.rmtree(scratch / "features")


def prepare(scratch):
    """The model and the graph come from the first tenth; a request's cost is the same for it."""
    add_simulated(scratch, range(VIDEOS // 10))
    stepsight.train(scratch / "corpus", scratch / "corpus" / "model")
    written = {
        f"article {at}": [f"do {step} of {at}" for step in range(10)] for at in range(NODES // 10)
    }
    (scratch / "articles.json").write_text(json.dumps(written))
    np.save(
        scratch / "vectors.npy",
        np.random.default_rng(1).standard_normal((NODES, WIDTH), np.float32),
    )
    build_graph(
        scratch / "corpus",
        scratch / "articles.json",
        vectors=scratch / "vectors.npy",
        settings={"merge_distance": 0},
    )
    add_simulated(scratch, range(VIDEOS // 10, VIDEOS))


def measure(name, client, paths, clients=1):
    def timed(path):
        began = time.perf_counter()
        failed = client.get(path).is_error
        return 1000 * (time.perf_counter() - began), failed

    with ThreadPoolExecutor(clients) as pool:
        times, failed = np.array(list(pool.map(timed, paths))).T
    figures = "median {:.0f} ms, p95 {:.0f} ms, slowest {:.0f} ms".format(
        *np.percentile(times, [50, 95, 100])
    )
    report(name, f"{figures}, {failed.sum():.0f} errors in {len(times)}")


def measure_saving(client):
    video = client.get("/videos/video_00000").json()
    labels = [{"step": "step 0 of 0", "start": 0, "end": random.uniform(1, 20)}]
    body = {"revision": video["revision"], "task": video["task"], "labels": labels}
    answer = client.put("/videos/video_00000/labels", json=body).raise_for_status()
    report("saving one video's labels", f"{answer.elapsed.total_seconds():.2f} s")


def measure_requests(client):
    chance = random.Random(0)
    # No video is asked for twice, so every timeline is read by the model, not remembered.
    unread = (f"/videos/video_{at:05}" for at in chance.sample(range(VIDEOS), VIDEOS))

    def lists():
        return [f"/videos?offset={chance.randrange(VIDEOS - 24)}" for _ in range(REQUESTS)]

    def timelines():
        return [next(unread) for _ in range(REQUESTS)]

    measure("a page of the list", client, lists())
    measure("a timeline", client, timelines())
    measure("a forecast", client, [f"{path}/forecast?at=60" for path in timelines()])
    mixed = [path for pair in zip(lists(), timelines()) for path in pair]
    measure(f"lists and timelines, {CLIENTS} clients at once", client, mixed, CLIENTS)
    graph = [
        f"/graph/knowledge{path}"
        for at in chance.sample(range(NODES), REQUESTS // 3)
        for path in (f"?words={at // 10}", f"/task?name=article {at // 10}", f"/steps/{at}")
    ]
    measure(f"search, task and step in a graph of {NODES:,} nodes", client, graph)
    measure_saving(client)

    client.post("/training").raise_for_status()
    while client.get("/jobs").json()[0]["stage"] in ("waiting for its turn", "starting"):
        time.sleep(0.1)
    measure("a page of the list, during training", client, lists())
    measure("a timeline, during training", client, timelines())
    report("the training job after those requests", client.get("/jobs").json()[0]["state"])


def web(scratch):
    prepare(scratch)
    with Served(scratch / "corpus") as client:
        client.get("/corpus")
        measure_requests(client)
