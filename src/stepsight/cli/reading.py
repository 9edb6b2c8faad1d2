"""Commands that read whole recordings."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

import stepsight
from stepsight.cli.options import CorpusFolder, Encoder, Json
from stepsight.cli.output import exit_if_skipped, print_json, print_table, say
from stepsight.cli.timelines import print_findings, print_guesses, print_timeline
from stepsight.errors import StepsightError, UnreadableFileError
from stepsight.files import existing
from stepsight.formats.times import format_time, parse_time
from stepsight.media import PICTURE_SUFFIXES
from stepsight.types import Guess, Timeline

if TYPE_CHECKING:
    from stepsight.guide import Guide
    from stepsight.model import Model

T = TypeVar("T")

Videos = Annotated[list[Path], typer.Argument(metavar="VIDEO...", help="Videos or feature files.")]
ModelOption = Annotated[
    Path | None, typer.Option("--model", metavar="MODEL", help="A trained model.")
]
ProcedureOption = Annotated[
    Path | None,
    typer.Option(
        "--procedure", metavar="FILE", help="Written steps: alone, or as the model's rules."
    ),
]

FINDINGS_STATUS = 3


def steps(
    videos: Videos,
    model: ModelOption = None,
    procedure: ProcedureOption = None,
    outputs: Annotated[
        list[Path] | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write .vtt, .srt, .txt (YouTube), .ffmeta, .csv, .json, .md, .eaf or "
            ".labelstudio.json; may be repeated.",
        ),
    ] = None,
    stills: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Save a picture of each step.")
    ] = None,
    clips: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Save a clip of each step.")
    ] = None,
    encoder: Encoder = None,
    as_json: Json = False,
) -> None:
    """Find the task and the timeline of its steps: by a model, by a procedure, or unaided."""
    from stepsight import exporting
    from stepsight.formats import timelines as forms

    for output in outputs or []:
        exporting.require_exportable(output, len(videos))
    read: Callable[[Path], Timeline]
    if model or procedure:
        reader, options = _reader(model, procedure, encoder)
        read = partial(reader.steps, **options)
    else:
        read = partial(stepsight.describe, encoder=encoder)
    skipped: list[str] = []
    found = dict(_each(videos, read, skipped))
    for output in outputs or []:
        exporting.export(found, output)
    for video, timeline in found.items():
        for folder, write in ((stills, exporting.write_stills), (clips, exporting.write_clips)):
            if folder:
                write(video, timeline, folder)
        if not as_json:
            print_timeline(video.stem, timeline)
    if as_json:
        records = [forms.as_json({video.stem: one}) for video, one in found.items()]
        _print_records(records, len(videos))
    exit_if_skipped(skipped)


def next_step(
    videos: Videos,
    model: ModelOption = None,
    procedure: ProcedureOption = None,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="See nothing from this time on.")
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="The most steps to show.")] = 5,
    encoder: Encoder = None,
    as_json: Json = False,
) -> None:
    """Forecast the next step from all that has been done so far."""
    try:
        until = None if at is None else parse_time(at)
    except ValueError as error:
        raise StepsightError(f"--at: {error}") from error
    reader, options = _reader(model, procedure, encoder)
    skipped: list[str] = []
    records = []
    for video, every in _each(videos, lambda video: reader.next(video, until, **options), skipped):
        guesses = every[:top]
        ranked = [
            {"step": one.step, "probability": one.probability, "task": one.task} for one in guesses
        ]
        records.append(_heading(video.stem, guesses[0]) | {"next": ranked})
        if not as_json:
            print_guesses(video.stem, guesses)
    if as_json:
        _print_records(records, len(videos))
    exit_if_skipped(skipped)


def check(
    videos: Annotated[
        list[Path],
        typer.Argument(metavar="VIDEO...", help="Videos, feature files, or corrected timelines."),
    ],
    model: ModelOption = None,
    procedure: ProcedureOption = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit with status 3 on a finding or an unknown task.")
    ] = False,
    encoder: Encoder = None,
    as_json: Json = False,
) -> None:
    """Find steps that are missing or out of order."""
    from stepsight.formats.annotations import LABEL_SUFFIXES
    from stepsight.formats.timelines import read_timelines

    reader, options = _reader(model, procedure, encoder)

    def review(path: Path) -> dict[str, Any]:
        given = read_timelines(path) if path.suffix.lower() in LABEL_SUFFIXES else {path.stem: path}
        return {name: reader.review(one, **options) for name, one in given.items()}

    skipped: list[str] = []
    records = []
    for _, reviews in _each(videos, review, skipped):
        for name, (timeline, findings) in reviews.items():
            records.append(_heading(name, timeline) | {"findings": list(map(asdict, findings))})
            if not as_json:
                print_findings(name, timeline, findings)
    if as_json:
        _print_records(records, max(len(videos), len(records)))
    exit_if_skipped(skipped)
    if strict and any(record["findings"] or not record["known_task"] for record in records):
        raise typer.Exit(FINDINGS_STATUS)


def search(
    corpus: CorpusFolder,
    query: Annotated[str | None, typer.Argument(metavar="[PHRASE|PICTURE]")] = None,
    like: Annotated[
        str | None, typer.Option(metavar="FILE[@TIME]", help="A moment to match.")
    ] = None,
    step: Annotated[
        str | None, typer.Option(metavar="TEXT", help="A step that the model knows.")
    ] = None,
    model: ModelOption = None,
    top: Annotated[int, typer.Option(min=1, help="The most moments to show.")] = 10,
    as_json: Json = False,
) -> None:
    """Find the moments in a corpus that match a phrase, a picture or a step."""
    if query and not like and Path(query).suffix.lower() in PICTURE_SUFFIXES:
        query, like = None, query
    matches = stepsight.search(corpus, query, like=like, step=step, model=model, top=top)
    if as_json:
        print_json({"matches": list(map(asdict, matches))})
    elif matches:
        rows = [
            (one.video, format_time(one.start), format_time(one.end), f"{one.score:.2f}")
            for one in matches
        ]
        print_table(("video", "from", "to", "score"), rows)
    else:
        say("Nothing matches.")


def _reader(
    model: Path | None, procedure: Path | None, encoder: str | None
) -> tuple["Model | Guide", dict[str, Any]]:
    """What answers, and the options that its methods need."""
    if model:
        loaded = stepsight.load(model)
        if encoder and encoder != loaded.manifest.features.encoder:
            raise StepsightError(
                f"the model has features of {loaded.manifest.features}, not of {encoder}"
            )
        return loaded, {"procedure": procedure}
    if procedure:
        return stepsight.Guide(procedure, encoder), {}
    raise StepsightError("give a --model, a --procedure, or both")


def _each(
    videos: Sequence[Path], answer: Callable[[Path], T], skipped: list[str]
) -> Iterator[tuple[Path, T]]:
    """Each video with its answer. Among several, an unreadable one is noted and passed over."""
    names: dict[str, Path] = {}
    for video in map(existing, videos):
        if names.setdefault(video.stem, video) != video:
            raise StepsightError(
                f"{names[video.stem]} and {video} have one name; give them one at a time"
            )
    for video in names.values():
        try:
            yield video, answer(video)
        except UnreadableFileError as error:
            if len(videos) == 1:
                raise
            skipped.append(str(error))


def _heading(name: str, answer: Guess | Timeline) -> dict[str, Any]:
    return {"video": name, "task": answer.task, "known_task": answer.known_task}


def _print_records(records: list[dict[str, Any]], asked: int) -> None:
    print_json(records[0] if asked == 1 else {"videos": records})
