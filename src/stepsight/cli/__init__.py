"""The command line: a thin front on the library. Heavy imports wait inside the commands."""

import io
import logging
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from stepsight.cli import corpus, demo, graph, models, reading, research, serve, upkeep
from stepsight.cli.output import complain
from stepsight.errors import StepsightError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _register(panel: str, commands: dict[str, Callable[..., None]]) -> None:
    for name, command in commands.items():
        app.command(name, rich_help_panel=panel)(command)


_register("Videos", {"add": corpus.add, "info": corpus.info, "caption": corpus.caption})
_register("Models", {"train": models.train, "eval": models.evaluate, "plan": models.plan})
_register(
    "Reading",
    {
        "steps": reading.steps,
        "next": reading.next_step,
        "check": reading.check,
        "search": reading.search,
    },
)
graph.register(app)
_register(
    "Research",
    {
        "import": research.import_benchmark,
        "windows": research.windows,
        "reproduce": research.reproduce,
    },
)
_register(
    "Upkeep",
    {
        "list": upkeep.list_videos,
        "remove": upkeep.remove,
        "rename": upkeep.rename,
        "verify": upkeep.verify,
    },
)
_register("First look", {"demo": demo.demo, "serve": serve.serve})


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
