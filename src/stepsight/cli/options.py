"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from stepsight import limits

CorpusFolder = Annotated[
    Path, typer.Argument(metavar="CORPUS", help="The corpus folder, or s3://BUCKET/PREFIX.")
]
Cluster = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Do the work on this Ray cluster: HOST:PORT, or auto."),
]
Json = Annotated[bool, typer.Option("--json", help="Write one JSON object to standard output.")]
Horizons = Annotated[
    list[int] | None,
    typer.Option("--horizon", min=2, max=limits.HORIZON, help="Steps in a plan; may be repeated."),
]
ProtocolName = Annotated[
    str | None, typer.Option("--protocol", help="How windows are cut: centred, pdpp or single.")
]
MergeSteps = Annotated[
    bool | None,
    typer.Option(
        "--merge-steps/--no-merge-steps",
        help="Count equal texts in different tasks as one step. The protocol's way by default.",
    ),
]
Samples = Annotated[int | None, typer.Option(help="Plans drawn for each query, to rank them by.")]
Recipes = Annotated[
    list[str] | None,
    typer.Option("--recipe", metavar="NAME|FILE", help="Named or TOML settings; may be repeated."),
]
Encoder = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="A Hugging Face picture-text encoder or its folder; for feature files, their source.",
    ),
]
Rate = Annotated[
    float | None, typer.Option(metavar="HZ", help="Feature rows a second; 1 for a new corpus.")
]
Logs = Annotated[Path | None, typer.Option(metavar="FOLDER", help="Write TensorBoard logs here.")]
