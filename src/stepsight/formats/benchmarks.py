"""The label files and split lists of CrossTask, COIN and NIV.

Steps keep their files' order, zero-length ones included, because published windows do.
"""

import csv
import io
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from stepsight.errors import StepsightError
from stepsight.files import existing, read_json
from stepsight.types import DEFAULT_SPLIT, RECOGNITION_SPLIT, SINGLE_SPLIT, Labels, Segment


@dataclass(frozen=True)
class BenchmarkVideo:
    """A video's labels, and the names that its files go by, the most specific first."""

    name: str
    aliases: tuple[str, ...]
    labels: Labels


@dataclass(frozen=True)
class CrossTaskTask:
    name: str
    steps: tuple[str, ...]

    def step_numbered(self, number: str) -> str:
        return self.steps[int(number) - 1]


def read_benchmark(name: str, root: Path) -> list[BenchmarkVideo]:
    """The videos that a benchmark's label files under `root` describe."""
    if name not in BENCHMARKS:
        raise StepsightError(f"no benchmark is named {name!r}; choose from {', '.join(BENCHMARKS)}")
    try:
        return list(BENCHMARKS[name](existing(root)))
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        raise StepsightError(
            f"{root}: these are not {name}'s published label files ({error!r})"
        ) from error


def read_crosstask_tasks(text: str) -> dict[str, CrossTaskTask]:
    """By id, from blocks of five lines: id, name, address, step count, steps."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    return {
        lines[at]: CrossTaskTask(lines[at + 1], tuple(map(str.strip, lines[at + 4].split(","))))
        for at in range(0, len(lines), 5)
    }


def _crosstask(root: Path) -> Iterator[BenchmarkVideo]:
    release = root / "crosstask_release" if (root / "crosstask_release").is_dir() else root
    tasks = read_crosstask_tasks(_text(release / "tasks_primary.txt"))
    if (release / "tasks_related.txt").exists():
        tasks |= read_crosstask_tasks(_text(release / "tasks_related.txt"))
    listed = [(task, video) for task, video, *_ in _rows(release / "videos.csv")]
    held_out = {(task, video) for task, video, *_ in _rows(release / "videos_val.csv")}
    published = {
        (str(entry["task"]), entry["vid"]): side
        for side in ("train", "test")
        for entry in read_json(root / f"{side}_list.json")
    }
    recognition = _eighty_twenty(listed)
    for key in listed:
        task, video = key
        annotation = release / "annotations" / f"{task}_{video}.csv"
        splits = {RECOGNITION_SPLIT: recognition[key]}
        steps: tuple[Segment, ...] = ()
        if key in published:
            splits[DEFAULT_SPLIT] = published[key]
        if key in published or annotation.exists():
            splits[SINGLE_SPLIT] = "test" if key in held_out else "train"
            steps = _steps(annotation, tasks[task].step_numbered)
        name = f"{task}_{video}"
        yield BenchmarkVideo(name, (name, video), Labels(tasks[task].name, steps, splits))


def _eighty_twenty(listed: list[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """Paprika's split, seeded: four fifths of each task's videos, rounded down, for training."""
    by_task = defaultdict(list)
    for task, video in sorted(listed):
        by_task[task].append((task, video))
    sides: dict[tuple[str, str], str] = {}
    for task, keys in by_task.items():
        random.Random(task).shuffle(keys)
        sides |= {
            key: "train" if at < 4 * len(keys) // 5 else "test" for at, key in enumerate(keys)
        }
    return sides


def _coin(root: Path) -> Iterator[BenchmarkVideo]:
    records: dict[str, Any] = {}
    official = root / "COIN.json"
    if official.exists():
        records = read_json(official)["database"]
    published: dict[str, str] = {}
    for side, file in (("train", "coin_train_70.json"), ("test", "coin_test_30.json")):
        if (root / file).exists() or not official.exists():
            for entry in read_json(root / file):
                records |= entry
                published |= dict.fromkeys(entry, side)

    classes = {(s["id"], s["label"]) for record in records.values() for s in record["annotation"]}
    uses = Counter(" ".join(label.casefold().split()) for _, label in classes)

    def text(step: dict[str, Any]) -> str:
        """COIN's classes are its ids, so a text that several ids share gets the id added."""
        label = " ".join(step["label"].split())
        return label if uses[label.casefold()] == 1 else f"{label} [{step['id']}]"

    for video, record in records.items():
        subset = {"training": "train", "testing": "test"}[record["subset"]]
        splits = {RECOGNITION_SPLIT: subset}
        if video in published or not published:
            splits[DEFAULT_SPLIT] = published.get(video, subset)
        steps = tuple(
            Segment(text(step), *map(float, step["segment"])) for step in record["annotation"]
        )
        aliases = (f"{record['class']}_{record['recipe_type']}_{video}", video)
        yield BenchmarkVideo(video, aliases, Labels(record["class"], steps, splits))


def _niv(root: Path) -> Iterator[BenchmarkVideo]:
    index = read_json(root / "niv_action_idx.json")
    tasks = {entry["task_id"]: name for name, entry in index.items()}
    for side, file in (("train", "train70.json"), ("test", "test30.json")):
        for entry in read_json(root / file):
            name = PurePosixPath(entry["feature"]).stem  # the lists name their author's folders
            steps = _steps(root / "csvs" / f"{name}.csv", str.lower)
            labels = Labels(tasks[entry["task_id"]], steps, {DEFAULT_SPLIT: side})
            yield BenchmarkVideo(name, (name,), labels)


def _text(path: Path) -> str:
    return existing(path).read_text(encoding="utf-8-sig")


def _rows(path: Path) -> list[list[str]]:
    return [row for row in csv.reader(io.StringIO(_text(path))) if row]


def _steps(path: Path, text_of: Callable[[str], str]) -> tuple[Segment, ...]:
    try:
        return tuple(Segment(text_of(s), float(start), float(end)) for s, start, end in _rows(path))
    except (ValueError, IndexError) as error:
        raise StepsightError(f"{path}: expected rows of step, start, end ({error})") from error


BENCHMARKS = {"crosstask": _crosstask, "coin": _coin, "niv": _niv}
