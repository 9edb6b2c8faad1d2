"""Simulated feature files for a benchmark's real labels: for speed, scale and plumbing only."""

import zlib

import numpy as np

from stepsight.formats.benchmarks import read_benchmark

FOLDERS = {"crosstask": "processed_data", "coin": "full_npy", "niv": "processed_data"}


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
