"""Commands for the published benchmarks and tables."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import stepsight
from stepsight import limits
from stepsight.cli.corpus import report_added
from stepsight.cli.options import (
    Cluster,
    CorpusFolder,
    Encoder,
    Horizons,
    Json,
    Logs,
    MergeSteps,
    ProtocolName,
    Rate,
    Recipes,
)
from stepsight.cli.output import complain, print_json, say


def import_benchmark(
    benchmark: Literal["crosstask", "coin", "niv", "howto100m"],
    root: Annotated[Path, typer.Argument(help="The folder of its label files and split lists.")],
    corpus: CorpusFolder,
    features: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Its feature files, if not under ROOT.")
    ] = None,
    videos: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Its videos, to embed or to caption.")
    ] = None,
    encoder: Encoder = None,
    rate: Rate = None,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Import CrossTask, COIN, NIV or HowTo100M from its published files."""
    result = stepsight.import_benchmark(
        benchmark,
        root,
        corpus,
        features=features,
        videos=videos,
        encoder=encoder,
        rate=rate,
        cluster=cluster,
    )
    report_added(result, corpus, as_json)


def windows(
    corpus: CorpusFolder,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.npz")],
    horizon: Annotated[int, typer.Option(min=2, max=limits.HORIZON, help="Steps in a window.")] = 3,
    protocol: ProtocolName = None,
    merge_steps: MergeSteps = None,
    text: Annotated[bool, typer.Option("--text", help="Add the caption vectors.")] = False,
    as_json: Json = False,
) -> None:
    """Export a protocol's windows as arrays, to train and score a method of your own."""
    protocol = protocol or "centred"
    counts = stepsight.export_windows(
        corpus, output, horizon, protocol=protocol, merge_steps=merge_steps, text=text
    )
    if as_json:
        print_json({"protocol": protocol, "windows": counts})
    else:
        say(
            f"Wrote {counts['train']:,} training and "
            f"{counts['test']:,} test windows ({protocol}) to {output}."
        )


def reproduce(
    corpus: CorpusFolder,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER")] = Path("results"),
    tables: Annotated[
        list[str] | None,
        typer.Option(
            "--table", metavar="NAME", help="May be repeated; docs/benchmarks.md lists them."
        ),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="How many seeds to average over.")] = 3,
    horizons: Horizons = None,
    protocol: ProtocolName = None,
    recipes: Recipes = None,
    procedures: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Written procedures for the pre-training tables."),
    ] = None,
    pretrain_on: Annotated[
        Path | None, typer.Option(metavar="CORPUS", help="Pre-train on this other corpus.")
    ] = None,
    logs: Logs = None,
    as_json: Json = False,
) -> None:
    """Run the papers' experiments on a corpus and write their tables. It resumes when repeated."""
    result = stepsight.reproduce(
        corpus,
        output,
        tables=tables or (),
        seeds=seeds,
        horizons=horizons or (),
        protocol=protocol,
        recipes=recipes or (),
        procedures=procedures,
        pretrain_on=pretrain_on,
        logs=logs,
    )
    for name, reason in result.left_out.items():
        complain("note", f"left out the table {name}: {reason}")
    if as_json:
        print_json(result.as_json())
    else:
        say(result.markdown())
        say(f"Wrote Markdown, CSV, JSON and LaTeX to {output}.")
