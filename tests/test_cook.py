"""Real kitchen recordings, as stored features, end to end."""

import numpy as np
import pytest

import stepsight


@pytest.fixture(scope="module")
def cook(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cook") / "corpus"
    stepsight.add(folder, [data / "cook/features"], steps=data / "cook/steps.csv")
    return folder


@pytest.mark.slow
def test_diffusion_plans_cook_better_than_the_published_networks(cook):
    planning = {"planner": "diffusion", "horizons": [3]}
    models = [
        stepsight.train(cook, seed=seed, only="planning", planning=planning) for seed in range(3)
    ]
    reports = [stepsight.evaluate(model, cook)["planning"]["3"] for model in models]
    assert [report["windows"] for report in reports] == [286] * 3
    assert np.mean([report["success_rate"] for report in reports]) >= 13


@pytest.mark.parametrize(
    "planning", [{}, {"horizons": [3], "schedule": {"steps": 40, "epochs": 0}}]
)
@pytest.mark.usefixtures("two_threads")
def test_one_seed_gives_one_model_at_a_size_that_threads_share(cook, tmp_path, planning):
    for name in "ab":
        stepsight.train(cook, tmp_path / name, only="planning", planning=planning)
    assert (tmp_path / "a/model.json").read_text() == (tmp_path / "b/model.json").read_text()


def test_the_default_model_beats_the_baselines_on_cook(cook):
    model = stepsight.train(cook)
    report = stepsight.evaluate(model, cook)
    assert report["planning"]["3"]["success_rate"] > 12.6
    assert report["planning"]["4"]["success_rate"] > 9.2
    assert max(model.manifest.validation["planning"]["calibration_error"].values()) <= 0.05
    for name, baseline in {
        "frame_accuracy": 47.5,
        "step_recognition": 37.7,
        "step_forecasting": 21.6,
    }.items():
        assert report["understanding"][name] > baseline
    assert report["understanding"]["findings"]["missing"]["f1"] > 16
