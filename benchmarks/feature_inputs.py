"""The inputs of `features`, at a usual size or a multiple of it. Each is made on first use.

Feature rows are simulated and videos are rendered. The encoders are the real ones.
"""

import itertools
import json
import random
import shutil
import tempfile
from pathlib import Path

import numpy as np

import stepsight
from benchmarks.simulated import imagined_labels, simulated_rows, write_table, write_videos
from stepsight.demo.render import render_take
from stepsight.demo.tasks import TASKS as DRAWN_TASKS
from stepsight.encoders import DEFAULT_ENCODER
from stepsight.media.video import frames_at
from stepsight.types import Labels, Segment

WIDTH, VIDEOS, TASKS, RECORDING_SECONDS, RENDERED_STEPS, PAIRS = 768, 24, 3, 600, 2, 1000
USUAL = (
    f"The usual size is {VIDEOS} simulated videos of two minutes in {TASKS} tasks, a simulated "
    f"recording of {RECORDING_SECONDS // 60} minutes, {PAIRS:,} pairs for `plan_many`, and a "
    f"rendered video of {RENDERED_STEPS} steps in {2 * RENDERED_STEPS} seconds."
)
_DRAWN_STEPS = [step for stage in DRAWN_TASKS[0].stages for step in stage]


def stored(name):
    """A property for the file or folder `name`, which the method writes if it is missing."""

    def decorate(write):
        def path_of(self):
            if not (path := self.folder / name).exists():
                write(self, path)
            return path

        return property(path_of)

    return decorate


class Inputs:
    def __init__(self, scratch, scale):
        self.folder, self.scale = Path(scratch) / f"{scale}x", scale
        self.folder.mkdir(exist_ok=True)
        self._labelled = {
            f"video_{at}": imagined_labels(at % (TASKS * scale)) for at in range(VIDEOS * scale)
        }

    def __getitem__(self, name):
        return getattr(self, name)

    @property
    def new(self):
        """A path that nothing has used."""
        return Path(tempfile.mkdtemp(dir=self.folder)) / "new"

    @property
    def copy(self):
        return shutil.copytree(self.corpus, self.new)

    @property
    def copy_with_graph(self):
        return shutil.copytree(self._corpus_with_graph, self.new)

    @property
    def copy_of_rendered(self):
        return shutil.copytree(self.rendered, self.new)

    @property
    def empty(self):
        return self.new.parent

    @property
    def loaded(self):
        return stepsight.load(self.model)

    @property
    def loaded_named(self):
        return stepsight.load(self.named_model)

    @property
    def most_of_it(self):
        """A time late in the recording."""
        return RECORDING_SECONDS * self.scale * 3 // 4

    @property
    def pairs(self):
        """Starts and goals, (2, pairs, rows, dimension)."""
        firsts = np.arange(PAIRS * self.scale)[:, None] % 60 + np.arange(3)
        return np.load(self.features / "video_0.npy")[np.stack([firsts, firsts + 42])]

    @stored("features")
    def features(self, path):
        write_videos(path, self._labelled, width=WIDTH)

    @stored("steps.csv")
    def table(self, path):
        write_table(path, self._labelled)

    @stored("correction.csv")
    def correction(self, path):
        write_table(path, {"video_0": imagined_labels(0, 14)})

    @stored("take.npy")
    def recording(self, path):
        labels = imagined_labels(0, RECORDING_SECONDS * self.scale // 8)
        np.save(path, simulated_rows(labels, path.stem, WIDTH, 2.0).astype(np.float16))

    @stored("articles.json")
    def articles(self, path):
        steps = {one.task: [label.step for label in one.steps] for one in self._labelled.values()}
        path.write_text(json.dumps(steps))

    @stored("coin")
    def coin(self, path):
        """The simulated videos' labels in the layout of COIN's release."""
        records = {
            name: {
                "class": labels.task,
                "recipe_type": 0,
                "subset": "training",
                "annotation": [
                    {"id": one.step, "label": one.step, "segment": [one.start, one.end]}
                    for one in labels.steps
                ],
            }
            for name, labels in self._labelled.items()
        }
        path.mkdir()
        (path / "COIN.json").write_text(json.dumps({"database": records}))

    @stored("corpus")
    def corpus(self, path):
        stepsight.add(path, [self.features, self.recording], steps=self.table)

    @stored("corpus with graph")
    def _corpus_with_graph(self, path):
        stepsight.build_graph(shutil.copytree(self.corpus, path), self.articles)

    @stored("model")
    def model(self, path):
        stepsight.train(self.corpus, path)

    @stored("named")
    def named(self, path):
        """The same rows said to be the default encoder's, so that pictures and phrases serve."""
        stepsight.add(path, [self.features], steps=self.table, encoder=DEFAULT_ENCODER)

    @stored("named model")
    def named_model(self, path):
        stepsight.train(self.named, path, only="planning")

    @stored("take.mp4")
    def video(self, path):
        steps = self._drawn_steps()
        render_take(path, steps, [2] * len(steps), random.Random(0))

    @stored("video_0.mp4")
    def _short_video(self, path):
        render_take(path, _DRAWN_STEPS[:1], [2], random.Random(1))

    @stored("picture.jpg")
    def picture(self, path):
        [frame] = frames_at(self.video, [1])
        frame.save(path)

    @stored("steps.txt")
    def procedure(self, path):
        path.write_text("\n".join(step.text for step in _DRAWN_STEPS))

    @stored("rendered")
    def rendered(self, path):
        steps = [Segment(s.text, 2 * at, 2 * at + 2) for at, s in enumerate(self._drawn_steps())]
        write_table(table := self.new.with_suffix(".csv"), {"take": Labels("tea", steps, {})})
        stepsight.add(path, [self.video, self._short_video], steps=table)

    def _drawn_steps(self):
        return list(itertools.islice(itertools.cycle(_DRAWN_STEPS), RENDERED_STEPS * self.scale))
