"""Timelines, forecasts and findings for a person to read."""

import shutil
from collections.abc import Sequence

from rich.text import Text

from stepsight.cli.output import percent, plain, print_table, say
from stepsight.formats.times import format_time
from stepsight.types import Finding, Guess, Timeline

_COLOURS = ("cyan", "green", "yellow", "magenta", "blue", "red")
# Neighbouring steps differ in shade too, for terminals and readers without colour.
_SHADES = "█▒"
UNKNOWN = "This seems to show none of the known tasks; what follows is only a best guess."


def print_timeline(name: str, timeline: Timeline) -> None:
    _heading(name, timeline.task, timeline.known_task, timeline.task_probability)
    if not timeline.segments:
        say("No step was found.")
        return
    marks = [
        plain(_SHADES[at % 2], _COLOURS[at % len(_COLOURS)]) for at in range(len(timeline.segments))
    ]
    width = min(shutil.get_terminal_size().columns, 100) - 16
    bar = Text()
    for column in range(width):
        time = (column + 0.5) * timeline.seconds / width
        inside = (
            mark for mark, one in zip(marks, timeline.segments) if one.start <= time < one.end
        )
        bar.append(next(inside, plain("·", "dim")))
    say("0:00", bar, format_time(timeline.seconds))
    print_table(
        ("", "from", "to", "step", "sure"),
        [
            (mark, format_time(one.start), format_time(one.end), one.step, percent(one.confidence))
            for mark, one in zip(marks, timeline.segments)
        ],
    )


def print_guesses(name: str, guesses: Sequence[Guess]) -> None:
    _heading(name, guesses[0].task, guesses[0].known_task)
    for guess in guesses:
        other = f" ({guess.task})" if guess.task != guesses[0].task else ""
        say(f"{percent(guess.probability):>4}  {guess.step}{other}")


def print_findings(name: str, timeline: Timeline, findings: Sequence[Finding]) -> None:
    if not timeline.known_task:
        say(
            plain(name, "bold"),
            plain("seems to show none of the known tasks, so it was not checked.", "yellow"),
        )
        return
    _heading(name, timeline.task, True, timeline.task_probability)
    if not findings:
        say("No step is missing or out of order.", style="green")
        return
    print_table(
        ("at", "finding", "step", "why", "sure"),
        [
            (
                format_time(one.time),
                plain(one.kind.replace("_", " "), "yellow"),
                one.step,
                one.detail,
                percent(one.probability),
            )
            for one in findings
        ],
    )


def _heading(name: str, task: str | None, known: bool, probability: float = 1.0) -> None:
    doubt = f" ({percent(probability)} sure)" if probability < 0.95 else ""
    say(f"{name}: {task}{doubt}" if task else name, style="bold")
    if not known:
        say(UNKNOWN, style="yellow")
