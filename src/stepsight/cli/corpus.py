"""Commands that fill a corpus or describe one."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import stepsight
from stepsight.cli.options import Cluster, CorpusFolder, Encoder, Horizons, Json, ProtocolName, Rate
from stepsight.cli.output import (
    complain,
    counted,
    exit_if_skipped,
    print_json,
    print_table,
    say,
    some_of,
)
from stepsight.formats.times import format_time
from stepsight.storage import store_at

if TYPE_CHECKING:
    from stepsight.corpus.added import Added


def add(
    corpus: CorpusFolder,
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PATH]...", help="Videos or feature files, or folders of them."),
    ] = None,
    steps: Annotated[
        Path | None,
        typer.Option(metavar="TABLE", help="A table of steps, or an annotation tool's export."),
    ] = None,
    rate: Rate = None,
    encoder: Encoder = None,
    task: Annotated[
        str | None, typer.Option(metavar="NAME", help="The task of the labelled videos.")
    ] = None,
    fps: Annotated[float | None, typer.Option(help="For labels that count frames.")] = None,
    tier: Annotated[
        str | None, typer.Option(metavar="NAME", help="The tier or attribute that holds the steps.")
    ] = None,
    seed: Annotated[int, typer.Option(help="For splitting videos that are given no split.")] = 0,
    replace: Annotated[
        bool, typer.Option("--replace", help="Let a changed file replace the video of its name.")
    ] = False,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Add videos, feature files and step labels to a corpus, making it if need be."""
    result = stepsight.add(
        corpus,
        paths or [],
        steps=steps,
        encoder=encoder,
        rate=rate,
        seed=seed,
        replace=replace,
        task=task,
        fps=fps,
        tier=tier,
        cluster=cluster,
    )
    report_added(result, corpus, as_json)


def report_added(result: "Added", corpus: Path, as_json: bool) -> None:
    if as_json:
        print_json(asdict(result))
    else:
        kept = f"; {len(result.unchanged):,} already there" if result.unchanged else ""
        say(f"Added {counted(len(result.added), 'video')} to {store_at(corpus)}{kept}.")
    if absent := result.labels_without_video:
        complain("note", f"no file for {counted(len(absent), 'labelled video')}: {some_of(absent)}")
    exit_if_skipped(result.skipped)


def info(
    folder: Annotated[Path, typer.Argument(metavar="CORPUS|MODEL")], as_json: Json = False
) -> None:
    """Describe a corpus or a model."""
    from stepsight import bundle
    from stepsight.types import FeatureSpace

    summary = (
        bundle.summary(folder)
        if bundle.is_model(folder)
        else stepsight.Corpus.open(folder).summary()
    )
    if as_json:
        print_json(summary)
        return
    summary["features"] = FeatureSpace(**summary["features"])
    if "seconds" in summary:
        summary["length"] = format_time(summary.pop("seconds"))
    summary.pop("settings", None)
    for warning in summary.pop("warnings", []):
        complain("note", warning)
    print_table(
        (),
        [
            (key.replace("_", " "), _words(value))
            for key, value in summary.items()
            if value or value == 0
        ],
    )


def _words(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(
            f"{key.replace('_', ' ')} "
            + (f"({_words(inner)})" if isinstance(inner, dict) else _words(inner))
            for key, inner in value.items()
            if key != "intervals" and inner is not None
        )
    if isinstance(value, list):
        return some_of(list(map(_words, value)), most=12)
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def caption(
    corpus: CorpusFolder,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="A vision-language model; SmolVLM at first.")
    ] = None,
    phrase_encoder: Annotated[
        str | None, typer.Option(metavar="NAME", help="Embeds the phrases; DistilBERT at first.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Chooses each frame's prompt.")] = None,
    protocol: ProtocolName = None,
    horizons: Horizons = None,
    videos: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="The video files of a corpus of features.")
    ] = None,
    table: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Import a table of video, time, caption.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Discard the stored captions.")
    ] = False,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Describe the action in each frame that serves as a start or a goal."""
    result = stepsight.caption(
        corpus,
        model=model,
        phrase_encoder=phrase_encoder,
        seed=seed,
        protocol=protocol or "centred",
        horizons=horizons or (),
        videos=videos,
        table=table,
        replace=replace,
        cluster=cluster,
    )
    if as_json:
        print_json(asdict(result))
    else:
        say(f"Stored {counted(result.added, 'caption')}; {result.already_stored:,} already there.")
    exit_if_skipped(result.skipped)
