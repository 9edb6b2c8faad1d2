"""The command that starts the web app."""

from pathlib import Path
from typing import Annotated

import typer

from stepsight.cli.output import say
from stepsight.errors import StepsightError
from stepsight.storage import Folder, store_at


def serve(
    corpus: Annotated[Path, typer.Argument(metavar="CORPUS", help="The corpus folder.")],
    model: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="The model; CORPUS/model by default.")
    ] = None,
    procedure: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Written steps, to read videos by and to train with."),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8765,
    host: Annotated[
        str, typer.Option(help="Any address but loopback needs a token.")
    ] = "127.0.0.1",
    token: Annotated[
        str | None,
        typer.Option(envvar="STEPSIGHT_TOKEN", help="Made up for you where one is needed."),
    ] = None,
) -> None:
    """See, correct and plan in a browser. An empty folder starts a new corpus."""
    if not isinstance(store := store_at(corpus), Folder):
        raise StepsightError(f"the web app needs a folder; copy {store} to one with `aws s3 sync`")

    from stepsight.web.guards import Access
    from stepsight.web.server import Server
    from stepsight.web.workspace import Workspace

    server = Server(Workspace(corpus, model, procedure), Access.at(host, token), port)
    say(f"Serving {corpus} at {server.link}")
    say("Press Ctrl+C to stop.", style="dim")
    server.run()
