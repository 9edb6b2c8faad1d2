"""The numbering of tasks and steps."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stepsight import limits
from stepsight.corpus import Video
from stepsight.types import Array


@dataclass(frozen=True)
class Vocabulary:
    """Task names, step texts, and for each task the ids of the steps seen with it.

    With `merged`, equal texts in different tasks are one step (CrossTask's 105); without, each
    task has its own (CrossTask's 133).
    """

    merged: bool
    tasks: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()
    members: tuple[tuple[int, ...], ...] = ()

    def extended(self, videos: Iterable[Video]) -> "Vocabulary":
        """This vocabulary with the videos' other tasks and steps added; no id changes."""
        members = {task: list(ids) for task, ids in zip(self.tasks, self.members)}
        steps, ids = list(self.steps), dict(self._step_ids)
        for video in sorted((v for v in videos if v.task), key=lambda v: (v.task, v.name)):
            task = str(video.task)
            own = members.setdefault(task, [])
            for label in video.steps:
                step = ids.setdefault(self._key(task, label.step), len(steps))
                if step == len(steps):
                    steps.append(label.step)
                if step not in own:
                    own.append(step)
        limits.enforce(len(steps), limits.STEP_CLASSES, "the number of distinct steps")
        for task, own in members.items():
            limits.enforce(len(own), limits.STEPS_IN_A_TASK, f"the number of steps in {task!r}")
        return Vocabulary(
            self.merged, tuple(members), tuple(steps), tuple(map(tuple, members.values()))
        )

    def task_id(self, task: str | None) -> int:
        return self._task_ids[task]

    def step_ids(self, video: Video) -> list[int]:
        """The ids of a video's labelled steps, in order."""
        return [self._step_ids[self._key(video.task, label.step)] for label in video.steps]

    def slot_ids(self, video: Video) -> tuple[int, ...]:
        """The places of a video's labelled steps among its task's own steps."""
        return tuple(map(self.members[self.task_id(video.task)].index, self.step_ids(video)))

    def texts(self, task: int) -> tuple[str, ...]:
        """The texts of a task's own steps."""
        return tuple(self.steps[step] for step in self.members[task])

    def cells(self, task: int) -> slice:
        """A task's run of cells. A cell is a task with one of its steps; they go task by task."""
        return slice(int(self.first_cell[task]), int(self.first_cell[task + 1]))

    @cached_property
    def first_cell(self) -> Array:
        return np.cumsum([0, *map(len, self.members)])

    @cached_property
    def cell_task(self) -> Array:
        return np.repeat(np.arange(len(self.tasks)), list(map(len, self.members)))

    @cached_property
    def cell_step(self) -> Array:
        return np.array([step for ids in self.members for step in ids], np.int64)

    @cached_property
    def slots(self) -> Array:
        """(tasks, most steps in a task): each task's step ids, padded with -1."""
        slots = np.full((len(self.tasks), max([1, *map(len, self.members)])), -1)
        for task, ids in enumerate(self.members):
            slots[task, : len(ids)] = ids
        return slots

    @cached_property
    def membership(self) -> Array:
        """(tasks, steps): whether the step was seen with the task."""
        membership = np.zeros((len(self.tasks), len(self.steps)), bool)
        for task, ids in enumerate(self.members):
            membership[task, list(ids)] = True
        return membership

    def _key(self, task: str | None, text: str) -> tuple[str | None, str]:
        return (None if self.merged else task, text)

    @cached_property
    def _task_ids(self) -> dict[str | None, int]:
        return {task: index for index, task in enumerate(self.tasks)}

    @cached_property
    def _step_ids(self) -> dict[tuple[str | None, str], int]:
        return {
            self._key(task, self.steps[step]): step
            for task, ids in zip(self.tasks, self.members)
            for step in ids
        }
