"""The planners' accuracy, and their speed against the plain baseline in the same run."""

import os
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
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.recipes import TrainSettings, with_recipes
from stepsight.training.loop import Run, Trainer

# Tasks, steps and observation width with S3D features.
SIZES = {"NIV": (5, 48, 1536), "COIN": (180, 778, 1536)}


def plain_speed(tasks=5, steps=48, observation=1536):
    """Seconds a training step, and samples a second. The smallest size is the default."""
    device()  # the baseline gets the same memory allocator state
    plain = PlainPlanner(tasks, steps, observation)
    step, rate = seconds(plain.train_step), BATCH / seconds(plain.sample, 3)
    report("plain baseline", f"{step:.3f} s a step, {rate:.0f} samples a second")
    return step, rate


def cook_planning(scratch):
    corpus, (plain_step, plain_rate) = cook(scratch), plain_speed()
    rates = []
    for seed in range(3):
        words = ["--only", "planning", "--planner", "diffusion", "--horizon", 3, "--seed", seed]
        _, took, peak = command("train", corpus, "-o", scratch / "model", *words)
        entry = stepsight.evaluate(scratch / "model", corpus)["planning"]["3"]
        rates.append(entry["success_rate"])
        low, high = entry["intervals"]["success_rate"]
        report(
            f"seed {seed}: train",
            f"{took:.1f} s = {took / plain_step:.0f} plain steps, {peak:.2f} GB",
        )
        report(
            f"seed {seed}: {entry['windows']} windows, {entry['samples']} samples each",
            f"success {rates[-1]:.1f} ({low:.0f}-{high:.0f}), "
            f"accuracy {entry['mean_accuracy']:.1f}, IoU {entry['mean_iou']:.1f}",
        )
    report("mean success rate, centred, T=3", f"{np.mean(rates):.1f}")

    model = stepsight.load(scratch / "model")
    stepsight.export_windows(corpus, scratch / "windows.npz", 3)
    with np.load(scratch / "windows.npz") as windows:
        starts, goals = windows["train_start"], windows["train_goal"]
    drawn = (
        len(starts)
        * model.sample_count(None)
        / seconds(lambda: model.plan_many(starts, goals, 3), 3)
    )
    report("plan_many", f"{drawn:,.0f} samples a second = {drawn / plain_rate:.0f} times plain")
    report(
        "one plan, Python",
        f"{1000 * seconds(lambda: model.plan(starts[0], goals[0], 3), 21):.1f} ms",
    )
    np.save(scratch / "start.npy", starts[0])
    np.save(scratch / "goal.npy", goals[0])
    took = command("plan", scratch / "model", scratch / "start.npy", scratch / "goal.npy")[1]
    report("one plan, command line", f"{took:.1f} s")


def unet(scratch):
    for name, size in SIZES.items():
        plain_step, plain_rate = plain_speed(*size)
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
    corpus, model, total = scratch / "corpus", scratch / "model", 0
    for words in (
        ["import", "coin", root, corpus],
        [
            "train",
            corpus,
            "-o",
            model,
            "--only",
            "planning",
            "--planner",
            "diffusion",
            "--horizon",
            3,
        ],
        ["eval", model, corpus],
    ):
        output, took, peak = command(*words)
        total += took
        report(f"{words[0]} (simulated features)", f"{took:.0f} s, {peak:.2f} GB")
    entry = output["planning"]["3"]
    report("together", f"{total:.0f} s for {entry['windows']} test windows")
    report("success rate on simulated features", f"{entry['success_rate']:.1f}")
