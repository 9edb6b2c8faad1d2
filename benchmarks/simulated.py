"""Simulated feature files: for speed, scale and plumbing only."""

import csv
import zlib

import numpy as np

from stepsight.formats.benchmarks import read_benchmark
from stepsight.types import Labels, Segment

FOLDERS = {"crosstask": "processed_data", "coin": "full_npy", "niv": "processed_data"}
STEPS = 8


def simulated_rows(labels, name, width, noise):
    """Each second is its task's look plus its step's, a look of the video's own, and noise."""

    def look(*key):
        return np.random.default_rng(zlib.crc32(repr(key).encode())).standard_normal(
            width, np.float32
        )

    seconds = int(max((label.end for label in labels.steps), default=20)) + 8
    chance = np.random.default_rng(zlib.crc32(name.encode()))
    rows = noise * chance.standard_normal((seconds, width), np.float32)
    rows += look(labels.task) + noise / 2 * look("video", name)
    for label in labels.steps:
        rows[int(label.start) : int(label.end) + 1] += look(labels.task, label.step)
    return rows


def write_features(name, root, *, width=512, noise=8.0, keep=lambda video: True):
    """Write the pickled dicts that the benchmark's release has, where it has them."""
    (folder := root / FOLDERS[name]).mkdir(exist_ok=True)
    for video in filter(keep, read_benchmark(name, root)):
        rows = simulated_rows(video.labels, video.name, width, noise)
        record = {"frames_features": rows, "num_steps": np.int64(len(video.labels.steps))}
        np.save(folder / f"{video.aliases[0]}.npy", record, allow_pickle=True)


def imagined_labels(task, step_seconds=15):
    """A take of the task of this number, with its steps in order."""
    steps = tuple(
        Segment(f"step {at} of {task}", at * step_seconds, (at + 1) * step_seconds)
        for at in range(STEPS)
    )
    return Labels(f"task {task}", steps, {})


def write_videos(folder, labelled, *, width, noise=2.0):
    """A feature file for each name in `labelled`, a mapping to labels."""
    folder.mkdir()
    for name, labels in labelled.items():
        np.save(folder / name, simulated_rows(labels, name, width, noise).astype(np.float16))


def write_table(path, labelled):
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["video", "task", "step", "start", "end"])
        for name, labels in labelled.items():
            table.writerows([name, labels.task, s.step, s.start, s.end] for s in labels.steps)
