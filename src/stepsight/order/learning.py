"""Step orders from labelled videos and written procedures."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from stepsight.corpus import Video
from stepsight.errors import StepsightError
from stepsight.order.task_order import TaskOrder
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.types import Procedure, Segment


def learn_orders(
    vocabulary: Vocabulary, videos: Sequence[Video], procedures: Sequence[Procedure] = ()
) -> list[TaskOrder]:
    """One order for each task. A procedure sets the rules of the task that it is named after."""
    sequences = defaultdict(list)
    for video in videos:
        if video.guessed:  # the order was what guided the guess
            continue
        sequences[video.task].append(vocabulary.slot_ids(video))
    written = {procedure.task: procedure for procedure in procedures}
    orders = []
    for task, name in enumerate(vocabulary.tasks):
        order = TaskOrder(len(vocabulary.members[task]), tuple(sequences[name]))
        orders.append(
            order.following(written[name], vocabulary.texts(task)) if name in written else order
        )
    return orders


def matched_procedures(
    procedures: Sequence[Procedure], vocabulary: Vocabulary
) -> dict[int, Procedure]:
    """The procedure that describes each task: one of its name, or else with most of its steps."""
    matched = {}
    for task, name in enumerate(vocabulary.tasks):
        known = {text.casefold() for text in vocabulary.texts(task)}
        named = [one for one in procedures if one.task.casefold() == name.casefold()]
        shared = [({step.casefold() for step in one.steps}, one) for one in named or procedures]
        steps, best = max(shared, key=lambda pair: len(pair[0] & known), default=(set(), None))
        mostly = 2 * len(steps & known) >= min(len(steps), len(known))
        if best and steps & known and (named or mostly):
            matched[task] = best
    return matched


def with_procedures(
    vocabulary: Vocabulary, procedures: Sequence[Procedure]
) -> tuple[Vocabulary, list[Procedure]]:
    """The vocabulary with the written tasks and steps added, and the procedures in its spelling."""
    tasks = {one: task for task, one in matched_procedures(procedures, vocabulary).items()}
    spelt: dict[str, Procedure] = {}
    for one in procedures:
        known = vocabulary.texts(tasks[one]) if one in tasks else ()
        spelling = {text.casefold(): text for text in (*reversed(one.steps), *known)}
        name = vocabulary.tasks[tasks[one]] if one in tasks else one.task
        if name in spelt:
            raise StepsightError(
                f"two procedures describe the task {name!r}; keep one, or rename the other"
            )
        spelt[name] = replace(
            one, task=name, steps=tuple(spelling[step.casefold()] for step in one.steps)
        )
    outlines = [
        Video("", 0, "", "features", (), one.task, tuple(Segment(step, 0, 0) for step in one.steps))
        for one in spelt.values()
    ]
    return vocabulary.extended(outlines), list(spelt.values())
