"""Commands that train a model, score it and ask it for plans."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import stepsight
from stepsight.cli.options import (
    CorpusFolder,
    Encoder,
    Horizons,
    Json,
    Logs,
    MergeSteps,
    ProtocolName,
    Recipes,
    Samples,
)
from stepsight.cli.output import counted, percent, plain, print_json, print_table, say
from stepsight.cli.timelines import UNKNOWN
from stepsight.errors import StepsightError
from stepsight.types import Plan

_MOMENT = "A picture, a feature file, FILE@TIME, or text:WORDS."


def train(
    corpus: CorpusFolder,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="The model folder.")
    ],
    seed: Annotated[
        int | None, typer.Option(help="One seed gives one result; 0 by default.")
    ] = None,
    horizons: Horizons = None,
    protocol: ProtocolName = None,
    only: Annotated[
        Literal["planning", "understanding"] | None, typer.Option(help="Train just this part.")
    ] = None,
    procedure: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Written steps, to learn from unlabelled videos too."),
    ] = None,
    head: Annotated[
        Literal["mlp", "transformer"] | None,
        typer.Option(help="Recognise and forecast with Paprika's heads."),
    ] = None,
    planner: Annotated[
        Literal["auto", "graph", "diffusion"] | None,
        typer.Option(help="auto, unless an option of diffusion below is given."),
    ] = None,
    denoiser: Annotated[
        Literal["compact", "unet"] | None, typer.Option(help="The tuned network, or the paper's.")
    ] = None,
    mask: Annotated[
        Literal["hard", "soft", "none"] | None, typer.Option(help="How the task limits the steps.")
    ] = None,
    classifier: Annotated[
        Literal["discriminant", "mlp", "transformer"] | None, typer.Option(help="Names the task.")
    ] = None,
    inputs: Annotated[
        Literal["visual", "text", "both"] | None, typer.Option(help="Text needs `caption` first.")
    ] = None,
    sampler: Annotated[
        Literal["ddim", "ancestral"] | None, typer.Option(help="10 noise levels, or all of them.")
    ] = None,
    samples: Samples = None,
    merge_steps: MergeSteps = None,
    recipes: Recipes = None,
    logs: Logs = None,
    as_json: Json = False,
) -> None:
    """Train a model on a corpus's training videos. A killed run resumes when repeated."""
    planning = {
        "horizons": horizons or None,
        "protocol": protocol,
        "planner": planner,
        "denoiser": denoiser,
        "mask": mask,
        "classifier": classifier,
        "inputs": inputs,
        "sampler": sampler,
        "samples": samples,
        "merge_steps": merge_steps,
    }
    model = stepsight.train(
        corpus,
        output,
        seed=seed,
        only=only,
        procedure=procedure,
        head=head,
        recipes=recipes or (),
        planning=planning,
        logs=logs,
    )
    manifest = model.manifest
    if as_json:
        print_json({"model": str(output), "validation": manifest.validation})
        return
    names = manifest.vocabulary
    tasks, steps = counted(len(names.tasks), "task"), counted(len(names.steps), "step")
    say(f"Saved {output}: {tasks}, {steps}.")
    _print_validation(manifest.validation)


def _print_validation(validation: dict[str, Any]) -> None:
    if guessed := validation["guessed_videos"]:
        say(f"Aligned {counted(guessed, 'unlabelled video')} to the procedure.")
    planning = validation.get("diffusion") or validation.get("planning", {})
    if rates := planning.get("success_rate"):
        figures = ", ".join(f"{rate:.0f}% at T={horizon}" for horizon, rate in rates.items())
        held = counted(planning["videos"], "held-out training video")
        unguided = ", before guidance" if validation.keys() >= {"diffusion", "planning"} else ""
        say(f"Right plans on {held}{unguided}: {figures}.")
    if reading := validation.get("understanding"):
        say(
            f"Timelines of {counted(reading['videos'], 'held-out training video')}: "
            f"{reading['task_recognition']:.0f}% of tasks and "
            f"{reading['frame_accuracy']:.0f}% of seconds right."
        )


def evaluate(
    folders: Annotated[
        list[Path], typer.Argument(metavar="MODEL CORPUS", help="With --predictions, CORPUS alone.")
    ],
    horizons: Horizons = None,
    protocol: ProtocolName = None,
    samples: Samples = None,
    uncertainty: Annotated[
        bool,
        typer.Option("--uncertainty", help="Add top-5 success and the distribution metrics."),
    ] = False,
    predictions: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Score these plans for the exported windows."),
    ] = None,
    merge_steps: MergeSteps = None,
    page: Annotated[
        Path | None,
        typer.Option("--report", metavar="FILE.html", help="Also write a page of the results."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Score a model, or another method's predictions, on a corpus's test videos."""
    if len(folders) != (1 if predictions else 2):
        raise StepsightError("give MODEL and CORPUS, or CORPUS and --predictions FILE")
    if page:
        from stepsight.evaluation.html_report import require_html, write_report

        require_html(page)
        if predictions:
            raise StepsightError("--report needs a model, and does not go with --predictions")
    if predictions:
        report = stepsight.score_predictions(
            predictions,
            folders[0],
            horizons=horizons or (),
            protocol=protocol or "centred",
            merge_steps=merge_steps,
        )
    elif merge_steps is not None:
        raise StepsightError("--merge-steps goes with --predictions; a model keeps its own steps")
    else:
        report = stepsight.evaluate(
            folders[0],
            folders[1],
            horizons=horizons or (),
            protocol=protocol,
            samples=samples,
            uncertainty=uncertainty,
        )
    if page:
        write_report(page, folders[0], folders[1], report)
    if as_json:
        print_json(report)
    else:
        print_report(report)


def print_report(report: dict[str, Any]) -> None:
    if by_horizon := report["planning"]:
        first = next(iter(by_horizon.values()))
        samples = first["samples"]
        search = f"{counted(samples, 'sample')} a window" if samples else "exact search"
        say(f"Planning: protocol {report['protocol']}, {search}", style="bold")
        rows = [["windows", *(f"{entry['windows']:,}" for entry in by_horizon.values())]]
        rows += [
            [name.replace("_", " "), *(_figure(entry, name) for entry in by_horizon.values())]
            for name in first["intervals"]
        ]
        print_table(["", *(f"T={horizon}" for horizon in by_horizon)], rows)
    if reading := report["understanding"]:
        say(f"Understanding: {counted(reading['videos'], 'video')}", style="bold")
        rows = [[name.replace("_", " "), _figure(reading, name)] for name in reading["intervals"]]
        overlaps = _listed(reading[f"f1_at_{at}"] for at in (10, 25, 50))
        rows.append(["segment F1 at 10, 25, 50", overlaps])
        rows += [
            [f"{kind.replace('_', ' ')}: precision, recall, F1", _listed(rates.values())]
            for kind, rates in reading["findings"].items()
        ]
        print_table((), rows)
    say("In percent, with 95% intervals from resampling videos.", style="dim")


def _listed(figures: Iterable[float | None]) -> str:
    return ", ".join("-" if figure is None else f"{figure:.1f}" for figure in figures)


def _figure(entry: dict[str, Any], name: str) -> str:
    if name in ("nll", "kl_divergence"):
        return f"{entry[name]:.2f} nats"
    bounds = entry["intervals"][name]
    spread = " ({:.0f}-{:.0f})".format(*bounds) if bounds and bounds[0] < bounds[1] else ""
    return f"{entry[name]:.1f}{spread}"


def plan(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A folder, hf://OWNER/NAME, or written steps.")
    ],
    start: Annotated[str, typer.Argument(metavar="START", help=_MOMENT)],
    goal: Annotated[str, typer.Argument(metavar="GOAL", help=_MOMENT)],
    horizon: Annotated[
        int | None, typer.Option(help="Steps in the plan; inferred if left out.")
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="The most plans to show.")] = 5,
    task: Annotated[str | None, typer.Option(metavar="NAME", help="The task, if known.")] = None,
    done: Annotated[
        list[str] | None, typer.Option(metavar="STEP", help="A step already done.")
    ] = None,
    include: Annotated[
        list[str] | None, typer.Option(metavar="STEP", help="A step that must appear.")
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="STEP", help="A step that must not appear.")
    ] = None,
    samples: Samples = None,
    captions: Annotated[
        tuple[str, str] | None,
        typer.Option(
            metavar="START GOAL", help="For a model trained with text, if it has no pictures."
        ),
    ] = None,
    encoder: Encoder = None,
    as_json: Json = False,
) -> None:
    """Plan the steps that lead from a start to a goal."""
    limits: dict[str, Any] = {
        "task": task,
        "done": done or (),
        "include": include or (),
        "exclude": exclude or (),
    }
    if model.is_file():
        plans = stepsight.Guide(model, encoder).plan(start, goal, horizon, top, **limits)
    else:
        plans = stepsight.load(model).plan(
            start, goal, horizon, top, samples=samples, captions=captions, **limits
        )
    if as_json:
        print_json({"plans": list(map(asdict, plans)), "known_task": plans[0].known_task})
    else:
        print_plans(plans)


def print_plans(plans: Sequence[Plan]) -> None:
    if not plans[0].known_task:
        say(UNKNOWN, style="yellow")
    for end, phrase in zip(("Start", "Goal"), plans[0].captions or ()):
        say(f"{end}: {phrase}", style="dim")
    for rank, one in enumerate(plans):
        say(
            plain(f"{percent(one.probability):>4} ", "green" if rank == 0 else "dim"),
            plain(one.task, "bold"),
        )
        for number, step in enumerate(one.steps, 1):
            say(f"      {number}. {step}")
