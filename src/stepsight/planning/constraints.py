"""What a user requires of a plan, by name, and what that means within each task."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from stepsight import limits
from stepsight.errors import StepsightError
from stepsight.formats.tables import named
from stepsight.protocols.vocabulary import Vocabulary


class Limits(NamedTuple):
    """A task's own steps that a plan must, and must not, contain."""

    required: tuple[int, ...] = ()
    banned: tuple[int, ...] = ()


@dataclass(frozen=True)
class Constraints:
    """Steps that are `done` show which task it is, and are not planned again."""

    task: str | None = None
    done: Sequence[str] = ()
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()

    @classmethod
    def of(cls, task: str | None, *steps: Sequence[str]) -> "Constraints":
        """From a caller's arguments, where a lone text stands for a list of one."""
        return cls(task, *([given] if isinstance(given, str) else given for given in steps))

    def __bool__(self) -> bool:
        return bool(self.task or self.done or self.include or self.exclude)

    def __str__(self) -> str:
        parts = [f"the task is {self.task!r}"] if self.task else []
        for steps, words in (
            (self.done, "is done"),
            (self.include, "must appear"),
            (self.exclude, "must not appear"),
        ):
            parts += [f"{step!r} {words}" for step in steps]
        return ", ".join(parts)

    def by_task(self, vocabulary: Vocabulary, horizon: int) -> dict[int, Limits]:
        """The tasks that can satisfy these in `horizon` steps. If none can, the error says why."""
        if not self:
            return dict.fromkeys(range(len(vocabulary.tasks)), Limits())
        done, include, exclude = (
            list(dict.fromkeys(named(step, vocabulary.steps, "step") for step in steps))
            for steps in (self.done, self.include, self.exclude)
        )
        limits.enforce(len(include), limits.REQUIRED_STEPS, "the number of steps that must appear")
        for others, words in ((exclude, "must not appear"), (done, "is already done")):
            if both := [step for step in include if step in others]:
                raise StepsightError(f"{both[0]!r} must appear, but it also {words}")
        if len(include) > horizon:
            raise StepsightError(
                f"{len(include)} steps must appear, but the plan has only {horizon}"
            )

        tasks = list(range(len(vocabulary.tasks)))
        reason = ""
        if self.task:
            tasks = [vocabulary.task_id(named(self.task, vocabulary.tasks, "task"))]
            reason = f"the task is {vocabulary.tasks[tasks[0]]!r}"
        for step in [*done, *include]:
            tasks = [task for task in tasks if step in vocabulary.texts(task)]
            if not tasks:
                raise StepsightError(f"{reason}, and {step!r} belongs to another task")
            reason = reason or f"{step!r} is part of the task"

        def slots(task: int, steps: Iterable[str]) -> tuple[int, ...]:
            texts = vocabulary.texts(task)
            return tuple(texts.index(step) for step in dict.fromkeys(steps) if step in texts)

        return {
            task: Limits(slots(task, include), slots(task, [*done, *exclude])) for task in tasks
        }
