"""Timing, peak memory, and the real data sets."""

import json
import os
import signal
import statistics
import subprocess
import sys
import tarfile
import time
from pathlib import Path
from subprocess import PIPE
from typing import NamedTuple

import numpy as np

import stepsight


def data():
    if not os.environ.get("STEPSIGHT_DATA"):
        sys.exit(
            "Set STEPSIGHT_DATA to the folder of real data sets; docs/results.md describes it."
        )
    return Path(os.environ["STEPSIGHT_DATA"])


def cook(scratch):
    stepsight.add(scratch / "cook", [data() / "cook/features"], steps=data() / "cook/steps.csv")
    return scratch / "cook"


def benchmark_root(name, scratch):
    with tarfile.open(data() / "benchmark_labels.tar.gz") as archive:
        archive.extractall(scratch, filter="data")
    return scratch / name


def seconds(work, repeats=5):
    """The median time of `work()`, after one call to warm up."""
    work()
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


class Cost(NamedTuple):
    seconds: float
    gigabytes: float
    processor_seconds: float | None = None


def gigabytes(ru_maxrss):
    return ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


# A child's peak starts from its parent's size, so a small process stands in between.
# It outlasts an interrupt, which is how a server is stopped.
_MEASURE = """
import resource, signal, subprocess, sys
signal.signal(signal.SIGINT, lambda *_: None)
status = subprocess.call([sys.executable, *sys.argv[1:]])
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print("", used.ru_maxrss, used.ru_utime + used.ru_stime, file=sys.stderr)
sys.exit(status)
"""


def _measuring(words):
    return [sys.executable, "-c", _MEASURE, *map(str, words)]


def _cost(took, complaints):
    *_, peak, processor_seconds = complaints.split()
    return Cost(took, gigabytes(int(peak)), float(processor_seconds))


def measured(*words):
    """Run `python WORDS`: its output and its cost."""
    began = time.perf_counter()
    done = subprocess.run(_measuring(words), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"python {' '.join(map(str, words))} failed:\n{done.stderr[-2000:]}")
    return done.stdout, _cost(time.perf_counter() - began, done.stderr)


def process(*words):
    """Run `python WORDS`: its JSON output, its seconds and its peak gigabytes."""
    output, cost = measured(*words)
    return json.loads(output), cost.seconds, cost.gigabytes


class Served:
    """A client of the real `serve` command, on loopback. Afterwards `gigabytes` is its peak."""

    def __init__(self, *words):
        self._words = _measuring(["-m", "stepsight", "serve", *words, "--port", 0])

    def __enter__(self):
        import httpx

        self._server = subprocess.Popen(
            self._words, stdout=PIPE, stderr=PIPE, text=True, start_new_session=True
        )
        if not (announcement := self._server.stdout.readline()):
            raise RuntimeError(f"serve failed:\n{self._server.communicate()[1]}")
        url = f"{announcement.split()[-1]}/api"
        self._client = httpx.Client(base_url=url, timeout=600, trust_env=False)
        return self._client

    def __exit__(self, *_):
        self._client.close()
        os.killpg(self._server.pid, signal.SIGINT)
        self.gigabytes = _cost(0, self._server.communicate()[1]).gigabytes


def command(*words):
    """`process` for a whole stepsight command."""
    return process("-m", "stepsight", *words, "--json")


def agreement(rows, others):
    """The mean and the least cosine between two embeddings of the same pictures."""
    rows, others = (np.asarray(one, np.float64) for one in (rows, others))
    cosines = np.vecdot(rows, others) / np.sqrt(np.vecdot(rows, rows) * np.vecdot(others, others))
    return f"cosine {cosines.mean():.4f}, from {cosines.min():.4f}"


def report(name, value):
    print(f"{name:<58} {value}", flush=True)
