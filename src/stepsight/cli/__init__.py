"""The command line: a thin front on the library. Heavy imports wait inside the commands."""

import io
import logging
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from stepsight.cli import corpus, demo, graph, models, pretraining, reading, research, serve, upkeep
from stepsight.cli.device import with_device_option
from stepsight.cli.output import complain
from stepsight.errors import StepsightError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


_PANELS: dict[str, dict[str, Callable[..., None]]] = {
    "Videos": {"add": corpus.add, "info": corpus.info, "caption": corpus.caption},
    "Models": {"train": models.train, "eval": models.evaluate, "plan": models.plan},
    "Reading": {
        "steps": reading.steps,
        "next": reading.next_step,
        "check": reading.check,
        "search": reading.search,
    },
    "Knowledge graph": {
        "graph": graph.graph,
        "neighbours": graph.neighbours,
        "labels": graph.labels,
        "subtitles": pretraining.subtitles,
        "pretrain": pretraining.pretrain,
    },
    "Research": {
        "import": research.import_benchmark,
        "windows": research.windows,
        "reproduce": research.reproduce,
    },
    "Upkeep": {
        "list": upkeep.list_videos,
        "remove": upkeep.remove,
        "rename": upkeep.rename,
        "verify": upkeep.verify,
    },
    "First look": {"demo": demo.demo, "serve": serve.serve},
}
_WITHOUT_DEVICE = {"info", "subtitles", "windows", *_PANELS["Upkeep"]}

for panel, commands in _PANELS.items():
    for name, command in commands.items():
        register = app.command(name, rich_help_panel=panel)
        register(command if name in _WITHOUT_DEVICE else with_device_option(command))


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"stepsight {version('stepsight')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Read how-to videos as procedures."""


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A user's mistake ends in a message and status 2, never in a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may lack a step's letters
        sys.stdout.reconfigure(errors="replace")
    logging.basicConfig(format="note: %(message)s")
    try:
        app(arguments, prog_name="stepsight")
    except StepsightError as error:
        complain("error", error)
        sys.exit(2)
    except OSError as error:
        complain("error", f"{error.filename}: {error.strerror}" if error.filename else error)
        sys.exit(2)
