"""The planners' accuracy, and their speed against the plain baseline in the same run."""

import copy
import itertools
import os
from collections import defaultdict
from dataclasses import replace
from functools import cache
from unittest import mock

import numpy as np
import torch

import stepsight
from benchmarks.measuring import benchmark_root, command, cook, report, seconds
from benchmarks.plain import BATCH, PlainPlanner
from benchmarks.simulated import write_features
from stepsight.device import device, precision
from stepsight.planning.diffusion import Batch, DiffusionPlanner
from stepsight.planning.observer import Observations
from stepsight.planning.settings import PlanningSettings
from stepsight.protocols.folds import FOLDS, fold_numbers
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.recipes import TrainSettings, with_recipes
from stepsight.trainer import train_model
from stepsight.training.journal import Journal
from stepsight.training.loop import Run, Trainer

# Tasks, steps and observation width with S3D features.
SIZES = {"NIV": (5, 48, 1536), "COIN": (180, 778, 1536)}


@cache
def plain_speed(tasks=5, steps=48, observation=1536):
    """Seconds a training step, samples a second, and seconds for one plan."""
    device()  # the baseline gets the same memory allocator state
    plain = PlainPlanner(tasks, steps, observation)
    step, rate, one = (
        seconds(plain.train_step),
        BATCH / seconds(plain.sample, 3),
        seconds(lambda: plain.sample(1)),
    )
    report(
        "plain baseline",
        f"{step:.3f} s a step, {rate:.0f} samples a second, {1000 * one:.0f} ms a plan",
    )
    return step, rate, one


def train_seeds(corpus, model, words, horizons):
    """Train with three seeds, and report the means on test and on held-out training videos."""
    plain_step, runs = plain_speed()[0], []
    for seed in range(3):
        output, took, peak = command(
            "train", corpus, "-o", model, "--only", "planning", "--seed", seed, *words
        )
        report(
            f"train, seed {seed}",
            f"{took:.1f} s = {took / plain_step:.0f} plain steps, {peak:.2f} GB",
        )
        test = stepsight.evaluate(model, corpus, horizons=horizons, uncertainty=True)["planning"]
        runs.append((output["validation"], test))
    for horizon in map(str, horizons):
        entries = [test[horizon] for _, test in runs]
        report(
            f"T={horizon}: test windows, success by seed",
            f"{entries[0]['windows']}, {[round(e['success_rate'], 1) for e in entries]}",
        )
        report("  95% interval of the first", np.round(entries[0]["intervals"]["success_rate"]))
        for name in (*entries[0]["intervals"], "calibration_error"):
            report(f"  {name}", f"{np.mean([entry[name] for entry in entries]):.3f}")
        held = [validation["planning"] for validation, _ in runs]
        for name in () if "diffusion" in words else ("success_rate", "calibration_error"):
            report(f"  held-out {name}", f"{np.mean([one[name][horizon] for one in held]):.3f}")


def query_speed(corpus, model, scratch):
    """Queries a second through `plan_many` at T=3, after reporting the other interfaces."""
    (_, plain_rate, plain_one), loaded = plain_speed(), stepsight.load(model)
    stepsight.export_windows(corpus, scratch / "windows.npz", 3)
    with np.load(scratch / "windows.npz") as windows:
        starts, goals = (windows[name][:2000] for name in ("train_start", "train_goal"))
    rate = len(starts) / seconds(lambda: loaded.plan_many(starts, goals, 3), 3)
    report("plan_many", f"{rate:,.0f} queries a second = {rate / plain_rate:.0f} times plain")
    for horizon in (3, 6, 12, None) if not loaded.diffusion else (3,):
        pairs = itertools.cycle(zip(starts[::7], goals[::7]))
        one = seconds(lambda horizon=horizon, pairs=pairs: loaded.plan(*next(pairs), horizon), 41)
        report(
            f"one plan, Python, horizon {horizon}",
            f"{1000 * one:.1f} ms = {plain_one / one:.0f} times as fast as plain",
        )
    np.save(scratch / "start.npy", starts[0])
    np.save(scratch / "goal.npy", goals[0])
    took = command("plan", model, scratch / "start.npy", scratch / "goal.npy")[1]
    report("one plan, command line", f"{took:.1f} s")
    return rate


def cook_planning(scratch):
    corpus = cook(scratch)
    train_seeds(corpus, scratch / "model", [], [3, 4])
    query_speed(corpus, scratch / "model", scratch)


def cook_diffusion(scratch):
    corpus = cook(scratch)
    train_seeds(corpus, scratch / "model", ["--planner", "diffusion", "--horizon", 3], [3])
    drawn = query_speed(corpus, scratch / "model", scratch) * PlanningSettings().samples
    report(
        "sampling", f"{drawn:,.0f} samples a second = {drawn / plain_speed()[1]:.0f} times plain"
    )


def cook_cross_validation(scratch):
    """Each planner trained on four fifths of the training videos and scored on the rest."""
    corpus = stepsight.Corpus.open(cook(scratch))
    videos, right = corpus.side("train"), defaultdict(list)
    folds = fold_numbers(videos, 0)
    for fold in range(FOLDS):
        sides = {
            v.name: replace(v, splits={"default": "test" if f == fold else "train"})
            for v, f in zip(videos, folds)
        }
        part, models = replace(corpus, videos=sides), {}
        for name in ("auto", "graph", "diffusion"):
            changes = {"only": "planning", "planning": {"planner": name, "horizons": [3]}}
            models[name] = train_model(part, TrainSettings().changed(changes), Journal())
        models["unguided diffusion"] = unguided = copy.copy(models["diffusion"])
        unguided.planner = replace(unguided.planner, graph=None)
        for name, model in models.items():
            entry = stepsight.evaluate(model, part, horizons=[3])["planning"]["3"]
            right[name].append((entry["success_rate"], entry["windows"]))
    for name, pairs in right.items():
        rates, windows = zip(*pairs)
        report(f"{name}: success at T=3", f"{np.average(rates, weights=windows):.1f}")


def unet(scratch):
    for name, size in SIZES.items():
        plain_step, plain_rate, _ = plain_speed(*size)
        for dtype in dict.fromkeys([str(precision()).removeprefix("torch."), "float32"]):
            with mock.patch.dict(os.environ, STEPSIGHT_PRECISION=dtype):
                step, rate = tuned_unet_speed(*size)
            report(
                f"{name} size, {dtype}: training",
                f"{step:.3f} s a step = {plain_step / step:.1f} times plain",
            )
            report(
                f"{name} size, {dtype}: sampling",
                f"{rate:.0f} a second = {rate / plain_rate:.1f} times plain",
            )


def tuned_unet_speed(tasks, steps, observation):
    """The paper's recipe, gradient clipping and weight averaging included, on random data."""
    changes = {"horizons": [3], "inputs": "visual", "sampler": "ddim", "classifier": "discriminant"}
    changes["schedule"] = {"average_from": 0}
    settings = with_recipes(TrainSettings(), ["masked-diffusion"]).planning.changed(changes)
    members = tuple(tuple(range(task, steps, tasks)) for task in range(tasks))
    vocabulary = Vocabulary(
        True, tuple(map(str, range(tasks))), tuple(map(str, range(steps))), members
    )
    planner = DiffusionPlanner(settings, vocabulary, observation // 3, 0)
    task = torch.randint(tasks, (BATCH,))
    batch = Batch(*torch.randn(2, BATCH, observation), task, task[:, None].repeat(1, 3))
    trainer = Trainer(planner.denoiser, settings.schedule, Run(1000))

    def ten_steps():
        for _ in range(10):
            trainer.step(lambda step: planner.loss(batch))

    seen = Observations(torch.randn(8 * BATCH, 3, observation // 3).numpy())
    return seconds(ten_steps, 3) / 10, 8 * BATCH / seconds(
        lambda: planner.rank(seen, seen, 3, 1, 1, 0), 2
    )


def coin_planning(scratch):
    """COIN's real labels with simulated features: speed and scale, never accuracy."""
    root = benchmark_root("coin", scratch)
    write_features("coin", root)
    corpus, model = scratch / "corpus", scratch / "model"
    report("import", "{1:.0f} s, {2:.2f} GB".format(*command("import", "coin", root, corpus)))
    for planner in ("diffusion", "graph", "auto"):
        words = ["--only", "planning", "--planner", planner, "--horizon", 3]
        report(
            f"{planner}: train",
            "{1:.0f} s, {2:.2f} GB".format(*command("train", corpus, "-o", model, *words)),
        )
        output, took, peak = command("eval", model, corpus)
        entry = output["planning"]["3"]
        report(f"{planner}: eval of {entry['windows']} windows", f"{took:.0f} s, {peak:.2f} GB")
        report(f"{planner}: success rate on simulated features", f"{entry['success_rate']:.1f}")
    query_speed(corpus, model, scratch)
