"""Commands that build the knowledge graph and ask it."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from stepsight.cli import pretraining
from stepsight.cli.options import Cluster, CorpusFolder, Json, Recipes
from stepsight.cli.output import counted, print_json, print_table, say, some_of
from stepsight.errors import StepsightError
from stepsight.formats.times import format_time, parse_time

_MEANINGS = {
    "vnm": "matched steps",
    "vtm-articles": "tasks, by the articles",
    "vtm-videos": "tasks, by the videos",
    "tcl-articles": "those articles' steps",
    "tcl-videos": "steps seen in those tasks",
    "vsm": "matched steps, unmerged",
}


def graph(
    corpus: CorpusFolder,
    procedures: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Written procedures; the stored graph's by default."),
    ] = None,
    vectors: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A row for each step, in the corpus's feature space."),
    ] = None,
    sentences: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A sentence embedding for each step, to merge them by."),
    ] = None,
    match_by: Annotated[
        Literal["auto", "text", "examples"] | None,
        typer.Option(help="The encoder's text side, or labelled examples."),
    ] = None,
    merge_distance: Annotated[
        float | None, typer.Option(help="Steps closer than this become one node; 0 for none.")
    ] = None,
    match_threshold: Annotated[
        float | None, typer.Option(help="The score of a match; derived by default.")
    ] = None,
    edge_threshold: Annotated[
        float | None, typer.Option(help="The evidence for a video edge; derived by default.")
    ] = None,
    hops: Annotated[int | None, typer.Option(help="How far the NRL labels look.")] = None,
    recipes: Recipes = None,
    exports: Annotated[
        list[Path] | None,
        typer.Option("--export", "-o", metavar="FILE", help="Write .graphml or .dot."),
    ] = None,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Build a graph of steps from written procedures and the corpus's training videos."""
    from stepsight.formats.graph_export import export_graph, require_graph_suffix
    from stepsight.graph.building import build_graph

    for path in exports or ():
        require_graph_suffix(path)
    options = {
        "vectors": match_by,
        "merge_distance": merge_distance,
        "match_threshold": match_threshold,
        "edge_threshold": edge_threshold,
        "hops": hops,
    }
    settings = pretraining.graph_changes(recipes or ())
    settings |= {name: value for name, value in options.items() if value is not None}
    built = build_graph(
        corpus, procedures, vectors=vectors, sentences=sentences, settings=settings, cluster=cluster
    )
    for path in exports or ():
        export_graph(built.graph.to_networkx(), path)
    summary = built.summary()
    if as_json:
        print_json(summary)
        return
    say(
        f"{counted(summary['steps'], 'step')} make {counted(summary['nodes'], 'node')} and "
        f"{counted(summary['edges'], 'edge')}: {summary['article_edges']:,} written, "
        f"{summary['video_edges']:,} seen in {counted(summary['videos'], 'video')}."
    )
    say(f"{summary['matched_segments']:,} of {summary['segments']:,} segments match a step.")


def neighbours(
    corpus: CorpusFolder,
    step: Annotated[str, typer.Argument(help="A step's text, or words that only it has.")],
    top: Annotated[int, typer.Option(min=1, help="How many steps to list each way.")] = 10,
    as_json: Json = False,
) -> None:
    """Ask the graph what comes before and after a step, and which tasks use it."""
    from stepsight.graph.building import build_graph

    known = build_graph(corpus).graph
    node = known.find(step)
    ways = {"before": known.before(node)[:top], "after": known.after(node)[:top]}
    if as_json:
        listed = {way: list(map(asdict, found)) for way, found in ways.items()}
        print_json({"node": node, **known.attributes(node), **listed})
        return
    say(" / ".join(known.headlines[node]), style="bold")
    say(f"Tasks: {some_of(known.tasks_of(node))}")
    if seen := [f"{one.video}@{format_time(one.start)}" for one in known.sightings(node)]:
        say(f"Best seen at: {', '.join(seen)}")
    rows = [(way, one.step, f"{one.weight:.2f}", one.source) for way in ways for one in ways[way]]
    print_table(("", "step", "weight", "source"), rows)


def labels(
    corpus: CorpusFolder,
    video: Annotated[str, typer.Argument(help="The name of a training video.")],
    at: Annotated[str, typer.Option(metavar="TIME", help="A moment of it, as 75 or 1:15.")] = "0",
    as_json: Json = False,
) -> None:
    """Print the pseudo labels of one segment in words."""
    from stepsight.graph.building import build_graph

    try:
        time = parse_time(at)
    except ValueError as error:
        raise StepsightError(f"--at: {error}") from error
    built = build_graph(corpus)
    words = built.labels.in_words(built.graph.segments.at(video, time))
    if as_json:
        print_json(words)
        return
    say(f"{video}, {format_time(words['start'])} to {format_time(words['end'])}", style="bold")
    rows = [(name, _meaning(name), some_of(texts, 5)) for name, texts in words["labels"].items()]
    print_table((), rows)


def _meaning(label: str) -> str:
    if label in _MEANINGS:
        return _MEANINGS[label]
    _, way, hop = label.split("-")
    return f"{counted(int(hop), 'step')} {'later' if way == 'out' else 'earlier'}"
