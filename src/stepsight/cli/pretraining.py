"""Commands that give a corpus its adapter."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from stepsight.cli.options import CorpusFolder, Json, Logs, Recipes
from stepsight.cli.output import counted, exit_if_skipped, print_json, say
from stepsight.storage import store_at


def graph_changes(recipes: Iterable[str]) -> dict[str, Any]:
    """The graph settings in which the recipes differ from the defaults."""
    from stepsight.recipes import TrainSettings, with_recipes

    return with_recipes(TrainSettings(), recipes).graph.model_dump(exclude_defaults=True)


def subtitles(
    corpus: CorpusFolder,
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="PATH...", help="Files named after their videos, or folders."),
    ],
    as_json: Json = False,
) -> None:
    """Store SRT or WebVTT subtitles, for the DS objective."""
    from stepsight.corpus.subtitles import add_subtitles

    result = add_subtitles(corpus, paths)
    if as_json:
        print_json(asdict(result))
    else:
        say(f"Stored the subtitles of {counted(len(result.added), 'video')}.")
    exit_if_skipped(result.skipped)


def pretrain(
    corpus: CorpusFolder,
    objectives: Annotated[
        list[str] | None,
        typer.Option(
            "--objective", metavar="NAME", help="vnm, vtm, tcl, nrl, vsm or ds; may be repeated."
        ),
    ] = None,
    hops: Annotated[int | None, typer.Option(help="How far NRL looks.")] = None,
    heads: Annotated[
        Literal["light", "paper"] | None, typer.Option(help="The heads that train the adapter.")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0)] = None,
    recipes: Recipes = None,
    source: Annotated[
        Path | None,
        typer.Option(
            "--from",
            metavar="CORPUS|FILE",
            help="Train nothing: take another corpus's adapter, or a Paprika checkpoint.",
        ),
    ] = None,
    logs: Logs = None,
    as_json: Json = False,
) -> None:
    """Train an adapter of the features on the graph's pseudo labels. It resumes when repeated."""
    from stepsight.pretraining import running
    from stepsight.recipes import TrainSettings, with_recipes

    if source:
        adapter = running.import_adapter(corpus, source)
        done = f"Stored the adapter of {store_at(source)} in {store_at(corpus)}."
    else:
        named = [name.strip() for given in objectives or () for name in given.split(",")]
        changes = {"objectives": named or None, "hops": hops, "heads": heads}
        settings = with_recipes(TrainSettings(), recipes or ())
        settings = settings.changed({"seed": seed, "pretraining": changes})
        adapter = running.pretrain(
            corpus,
            settings=settings.pretraining,
            graph=graph_changes(recipes or ()),
            seed=settings.seed,
            logs=logs,
        )
        segments = counted(adapter.summary["segments"], "segment")
        labels = ", ".join(adapter.summary["labels"])
        done = f"Stored an adapter in {store_at(corpus)}, trained on {segments}: {labels}."
    if as_json:
        print_json(adapter.summary | {"shape": adapter.shape.model_dump()})
    else:
        say(done)
