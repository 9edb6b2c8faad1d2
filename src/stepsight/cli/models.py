"""Commands that train a model, score it and ask it for plans."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import stepsight
from stepsight.cli.options import (
    CorpusFolder,
    Horizons,
    Json,
    Logs,
    MergeSteps,
    ModelFolder,
    ProtocolName,
    Recipes,
    Samples,
)
from stepsight.cli.output import counted, plain, print_json, print_table, say
from stepsight.errors import StepsightError
from stepsight.types import Plan

_MOMENT = "A picture, a feature file, or FILE@TIME."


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
    only: Annotated[Literal["planning"] | None, typer.Option(help="Train just this part.")] = None,
    planner: Annotated[Literal["diffusion"] | None, typer.Option(help="How to plan.")] = None,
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
        "denoiser": denoiser,
        "mask": mask,
        "classifier": classifier,
        "inputs": inputs,
        "sampler": sampler,
        "samples": samples,
        "merge_steps": merge_steps,
    }
    model = stepsight.train(
        corpus, output, seed=seed, recipes=recipes or (), planning=planning, logs=logs
    )
    manifest = model.manifest
    if as_json:
        print_json({"model": str(output), "validation": manifest.validation})
        return
    names = manifest.vocabulary
    say(
        f"Saved {output}: {counted(len(names.tasks), 'task')}, {counted(len(names.steps), 'step')}."
    )
    if rates := manifest.validation["planning"].get("success_rate"):
        held = counted(manifest.validation["videos"], "validation video")
        figures = ", ".join(f"{rate:.1f}% at T={horizon}" for horizon, rate in rates.items())
        say(f"Right plans on {held}: {figures}.")


def evaluate(
    folders: Annotated[
        list[Path], typer.Argument(metavar="MODEL CORPUS", help="With --predictions, CORPUS alone.")
    ],
    horizons: Horizons = None,
    protocol: ProtocolName = None,
    samples: Samples = None,
    uncertainty: Annotated[
        bool,
        typer.Option("--uncertainty", help="Add NLL, KL divergence, mode precision and recall."),
    ] = False,
    predictions: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Score these plans for the exported windows."),
    ] = None,
    merge_steps: MergeSteps = None,
    as_json: Json = False,
) -> None:
    """Score a model, or another method's predictions, on a corpus's test videos."""
    if len(folders) != (1 if predictions else 2):
        raise StepsightError("give MODEL and CORPUS, or CORPUS and --predictions FILE")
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
    if as_json:
        print_json(report)
    else:
        print_report(report)


def print_report(report: dict[str, Any]) -> None:
    by_horizon = report["planning"]
    first = next(iter(by_horizon.values()))
    say(
        f"Planning: protocol {report['protocol']}, {counted(first['samples'], 'sample')} a window",
        style="bold",
    )
    rows = [["windows", *(f"{entry['windows']:,}" for entry in by_horizon.values())]]
    rows += [
        [name.replace("_", " "), *(_figure(entry, name) for entry in by_horizon.values())]
        for name in first["intervals"]
    ]
    print_table(["", *(f"T={horizon}" for horizon in by_horizon)], rows)
    say("In percent, with 95% intervals from resampling videos.", style="dim")


def _figure(entry: dict[str, Any], name: str) -> str:
    if name in ("nll", "kl_divergence"):
        return f"{entry[name]:.2f} nats"
    bounds = entry["intervals"][name]
    return f"{entry[name]:.1f}" + (" ({:.0f}-{:.0f})".format(*bounds) if bounds else "")


def plan(
    model: ModelFolder,
    start: Annotated[str, typer.Argument(metavar="START", help=_MOMENT)],
    goal: Annotated[str, typer.Argument(metavar="GOAL", help=_MOMENT)],
    horizon: Annotated[int | None, typer.Option(help="Steps in the plan.")] = None,
    top: Annotated[int, typer.Option(min=1, help="The most plans to show.")] = 5,
    samples: Samples = None,
    captions: Annotated[
        tuple[str, str] | None,
        typer.Option(
            metavar="START GOAL", help="For a model trained with text, if it has no pictures."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Plan the steps that lead from a start to a goal."""
    plans = stepsight.load(model).plan(
        start, goal, horizon, top, samples=samples, captions=captions
    )
    if as_json:
        print_json({"plans": list(map(asdict, plans))})
    else:
        print_plans(plans)


def print_plans(plans: Sequence[Plan]) -> None:
    for end, phrase in zip(("Start", "Goal"), plans[0].captions or ()):
        say(f"{end}: {phrase}", style="dim")
    for rank, one in enumerate(plans):
        share = f"{one.probability:.0%}" if one.probability >= 0.005 else "<1%"
        say(plain(f"{share:>4} ", "green" if rank == 0 else "dim"), plain(one.task, "bold"))
        for number, step in enumerate(one.steps, 1):
            say(f"      {number}. {step}")
