"""Commands that list, tidy and verify a corpus."""

from typing import Annotated

import typer

import stepsight
from stepsight.cli.options import CorpusFolder, Json
from stepsight.cli.output import complain, counted, print_json, print_table, say
from stepsight.formats.times import format_time
from stepsight.storage import store_at
from stepsight.types import DEFAULT_SPLIT


def list_videos(corpus: CorpusFolder, as_json: Json = False) -> None:
    """List a corpus's videos."""
    opened = stepsight.Corpus.open(corpus)
    rate, videos = opened.space.rate, opened.videos.values()
    if as_json:
        records = [
            {
                "video": v.name,
                "task": v.task,
                "seconds": v.rows / rate,
                "steps": len(v.steps),
                "splits": v.splits,
                "sources": v.sources,
            }
            for v in videos
        ]
        print_json({"videos": records})
    else:
        rows = [
            (
                v.name,
                v.task or "",
                format_time(v.rows / rate),
                len(v.steps),
                v.splits.get(DEFAULT_SPLIT, ""),
            )
            for v in videos
        ]
        print_table(("video", "task", "length", "steps", "split"), rows)


def remove(
    corpus: CorpusFolder,
    videos: Annotated[
        list[str], typer.Argument(metavar="VIDEO...", help="Names, as `list` shows them.")
    ],
    labels_only: Annotated[
        bool, typer.Option("--labels", help="Keep the videos, and remove their steps.")
    ] = False,
) -> None:
    """Remove videos from a corpus. Their source files are not touched."""
    stepsight.remove(corpus, videos, labels_only=labels_only)
    say(f"Removed {'the steps of ' * labels_only}{counted(len(set(videos)), 'video')}.")


def rename(
    corpus: CorpusFolder,
    old: Annotated[str, typer.Argument(metavar="STEP")],
    new: Annotated[str, typer.Argument(metavar="NEW")],
    task: Annotated[str | None, typer.Option(metavar="NAME", help="Only within this task.")] = None,
) -> None:
    """Rename a step, or merge it into another by giving that one's name."""
    say(f"Renamed {counted(stepsight.rename_step(corpus, old, new, task=task), 'label')}.")


def verify(corpus: CorpusFolder, as_json: Json = False) -> None:
    """Read all of a corpus and report any damage, with status 1."""
    problems = stepsight.verify(corpus)
    if as_json:
        print_json({"problems": problems})
    elif not problems:
        say(f"{store_at(corpus)} is whole.")
    for problem in problems:
        complain("damaged", problem)
    if problems:
        raise typer.Exit(1)
