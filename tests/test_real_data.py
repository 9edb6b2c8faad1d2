"""Real recordings and real models, end to end."""

import csv

import numpy as np
import pytest

import stepsight
from stepsight import Corpus
from tests.making import QUICK, write_csv


@pytest.fixture(scope="module")
def cook(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cook") / "corpus"
    stepsight.add(folder, [data / "cook/features"], steps=data / "cook/steps.csv")
    return folder


@pytest.fixture(scope="module")
def handwash(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("handwash")
    stepsight.add(folder / "corpus", [data / "handwash/videos"], steps=data / "handwash/steps.csv")
    stepsight.train(folder / "corpus", folder / "model")
    return folder


def test_cook_is_planned_better_than_by_the_published_networks(cook):
    models = [stepsight.train(cook, seed=seed, planning={"horizons": [3]}) for seed in range(3)]
    reports = [stepsight.evaluate(model, cook)["planning"]["3"] for model in models]
    assert [report["windows"] for report in reports] == [286] * 3
    assert np.mean([report["success_rate"] for report in reports]) >= 13


@pytest.mark.parametrize(
    ("name", "start", "goal", "first", "horizon"),
    [("wash_003", 2, 56, 0, 3), ("wash_003", 60, 124, 3, 3), ("wash_009", 36, 142, 1, 4)],
)
def test_handwash_is_planned_from_its_video_files(
    run, data, handwash, name, start, goal, first, horizon
):
    file = data / f"handwash/videos/{name}.mp4"
    plans = run(
        "plan",
        handwash / "model",
        f"{file}@{start}",
        f"{file}@{goal}",
        "--horizon",
        horizon,
        "--json",
    ).json["plans"]
    labels = Corpus.open(handwash / "corpus").videos[name].steps[first : first + horizon]
    assert plans[0]["steps"] == [label.step for label in labels]


def test_stills_are_captioned_and_a_text_model_captions_new_pictures(run, data, tmp_path):
    with (data / "stills/stills.csv").open(encoding="utf-8") as file:
        header, *rows = list(csv.reader(file))[:13]
    rows = [[*row[:4], data / "stills" / row[4], "train"] for row in rows]
    corpus = tmp_path / "corpus"
    assert run("add", corpus, "--steps", write_csv(tmp_path / "a.csv", [header, *rows])).status == 0
    assert run("caption", corpus, "--json").json["added"] == 8
    stepsight.train(corpus, tmp_path / "model", planning=QUICK | {"inputs": "both"})
    best = run("plan", tmp_path / "model", rows[0][4], rows[2][4], "--horizon", 3, "--json").json[
        "plans"
    ][0]
    assert best["steps"] == [row[3] for row in rows[:3]]
    assert all(phrase.split()[0].endswith("ing") for phrase in best["captions"])
    assert (
        f"Start: {best['captions'][0]}"
        in run("plan", tmp_path / "model", rows[0][4], rows[2][4]).out
    )


@pytest.mark.slow
def test_the_demo_ends_in_the_right_plan(run, tmp_path):
    status, out, _ = run("demo", tmp_path / "demo")
    assert status == 0
    assert "rendered" in out
    done = out.split("between two moments:\n")[1].splitlines()[0].split("; ")
    printed = out.split("$ stepsight plan")[1]
    assert f"1. {done[0]}" in printed
    assert f"4. {done[3]}" in printed
