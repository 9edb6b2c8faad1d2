"""Timing, peak memory, and the real data sets."""

import json
import os
import statistics
import subprocess
import sys
import tarfile
import time
from pathlib import Path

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


# A child's peak starts from its parent's size, so a small process stands in between.
_MEASURE = """
import resource, subprocess, sys
status = subprocess.call([sys.executable, *sys.argv[1:]], stderr=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
sys.exit(status)
"""


def process(*words):
    """Run `python WORDS`: its JSON output, its seconds and its peak gigabytes."""
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", _MEASURE, *map(str, words)], capture_output=True, check=True
    )
    unit = 1 if sys.platform == "darwin" else 1024
    return json.loads(done.stdout), time.perf_counter() - began, int(done.stderr) * unit / 1e9


def command(*words):
    """`process` for a whole stepsight command."""
    return process("-m", "stepsight", *words, "--json")


def report(name, value):
    print(f"{name:<58} {value}", flush=True)
