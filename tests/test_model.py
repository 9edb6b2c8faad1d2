import json

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import stepsight
from stepsight import Corpus, StepsightError
from tests.making import QUICK, STEPS, WIDTH, contents, simulated_rows, write_csv

TYRE = simulated_rows("tyre", STEPS["tyre"], seed=99)


@pytest.fixture(params=["model", "diffusion_model"])
def either_model(request):
    return request.getfixturevalue(request.param)


def test_plans_are_ranked_and_named(either_model):
    plans = stepsight.load(either_model).plan(TYRE[7:10], TYRE[39:42], horizon=4, samples=400)
    assert (plans[0].task, plans[0].steps) == ("tyre", ["lift", "swap", "lower", "tighten"])
    assert plans[1].steps == ["lift", "lower", "swap", "tighten"]  # a third of the training takes
    assert [plan.probability for plan in plans[:2]] == pytest.approx([2 / 3, 1 / 3], abs=0.2)


def test_every_form_of_observation_serves(either_model, tmp_path):
    for name, rows in (("a@b", TYRE), ("start", TYRE[:3]), ("goal", TYRE[21])):
        np.save(tmp_path / f"{name}.npy", rows)
    loaded, whole = stepsight.load(either_model), tmp_path / "a@b.npy"
    for start, goal in [
        (TYRE[2], TYRE[21:22]),
        (TYRE[:24], TYRE[:24]),
        (f"{whole}@0", f"{whole}@0:24"),
        (f"{whole}@3", f"{whole}@20.5"),
        (whole, tmp_path / "goal.npy"),
    ]:
        assert loaded.plan(start, goal, horizon=3)[0].steps == ["loosen", "lift", "swap"]


def test_plan_many_equals_plan_whatever_else_is_in_the_batch(diffusion_model, monkeypatch):
    monkeypatch.setenv("STEPSIGHT_PRECISION", "float32")
    loaded = stepsight.load(diffusion_model)
    starts, goals = TYRE[:24].reshape(8, 3, WIDTH), TYRE[24:].reshape(8, 3, WIDTH)
    singly = [loaded.plan(start, goal, 4)[0] for start, goal in zip(starts, goals)]
    assert (
        loaded.plan_many(starts, goals, 4)
        == loaded.plan_many(list(starts), list(goals), 4)
        == singly
    )


def test_one_seed_gives_one_model(corpus, tmp_path):
    def weights(name, seed):
        stepsight.train(corpus, tmp_path / name, seed=seed, planning=QUICK | {"horizons": [3]})
        return next((tmp_path / name).glob("*.safetensors")).read_bytes()

    assert weights("a", 1) == weights("b", 1) != weights("c", 2)


def test_test_videos_never_reach_training(corpus, own_corpus, tmp_path, quick_recipe):
    opened = Corpus.open(own_corpus)
    for video in opened.side("test"):
        np.save(tmp_path / f"{video.name}.npy", np.ones((48, WIDTH)))
    labels = [[video.name, "other", "new", 0, 9] for video in opened.side("test")]
    table = write_csv(tmp_path / "a.csv", [["video", "task", "step", "start", "end"], *labels])
    stepsight.add(own_corpus, tmp_path.glob("*.npy"), steps=table, replace=True)
    for name, source in (("a", corpus), ("b", own_corpus)):
        stepsight.train(source, tmp_path / name, recipes=[quick_recipe])
    assert (tmp_path / "a/model.json").read_text() == (tmp_path / "b/model.json").read_text()


def test_eval_reports_every_horizon_with_intervals(run, model, corpus):
    planning = run("eval", model, corpus, "--json").json["planning"]
    assert {horizon: entry["windows"] for horizon, entry in planning.items()} == {
        "3": 24,
        "4": 18,
        "5": 12,
        "6": 6,
    }
    entry = planning["3"]
    low, high = entry["intervals"]["success_rate"]
    assert 80 <= entry["success_rate"] <= entry["mean_accuracy"]
    assert low <= entry["success_rate"] <= high
    assert "protocol centred" in run("eval", model, corpus).out


def test_eval_leaves_out_videos_that_the_model_was_trained_on(
    model, own_corpus, simulated, tmp_path
):
    (tmp_path / "copy.npy").write_bytes((simulated / "features/tea_0.npy").read_bytes())
    rows = [["copy", "tea", step, at, at + 1, "test"] for at, step in enumerate(STEPS["tea"])]
    table = write_csv(
        tmp_path / "a.csv", [["video", "task", "step", "start", "end", "split"], *rows]
    )
    stepsight.add(own_corpus, [tmp_path / "copy.npy"], steps=table)
    report = stepsight.evaluate(model, own_corpus, horizons=[3])
    assert (report["left_out"], report["planning"]["3"]["windows"]) == (["copy"], 24)


@pytest.mark.parametrize(
    "changes",
    [
        {"guided": True},
        {"mask": "soft"},
        {"mask": "none", "classifier": "mlp"},
        {"classifier": "transformer", "sampler": "ancestral", "levels": 20},
        {"process": "deterministic"},
        {"denoiser": "unet", "unet_width": 32, "mask": "soft", "observation": "raw"},
        {"denoiser": "unet", "unet_width": 32, "protocol": "pdpp"},
    ],
    ids=str,
)
def test_each_variant_learns_and_survives_saving(corpus, tmp_path, changes):
    schedule = QUICK["schedule"] | {"rate": 3e-3, "warmup": 10, "steps": 300}
    quick = {
        "horizons": [3],
        "refit": False,
        "samples": 8,
        "schedule": schedule | ({} if "denoiser" in changes else {"rate": 1e-2}),
        "classifier_schedule": schedule,
    }
    trained = stepsight.train(corpus, tmp_path / "m", only="planning", planning=quick | changes)
    report = stepsight.evaluate(trained, corpus)
    assert report["planning"]["3"]["mean_accuracy"] > 55  # guessing within the task gives 17
    assert stepsight.evaluate(tmp_path / "m", corpus) == report


def test_the_command_line_trains_plans_and_logs(run, corpus, simulated, tmp_path, quick_recipe):
    folder, video = tmp_path / "m", simulated / "features/tea_7.npy"
    words = [
        "--only",
        "planning",
        "--horizon",
        2,
        "--recipe",
        quick_recipe,
        "--logs",
        tmp_path / "logs",
    ]
    assert run("train", corpus, "-o", folder, *words).status == 0
    assert run("info", folder, "--json").json["horizons"] == [2]
    best = run("plan", folder, f"{video}@2", f"{video}@13", "--horizon", 2, "--json").json["plans"][
        0
    ]
    assert (best["task"], len(best["steps"])) == ("tea", 2)
    assert (
        f"2. {best['steps'][1]}"
        in run("plan", folder, f"{video}@2", f"{video}@13", "--horizon", 2).out
    )
    logged = EventAccumulator(str(tmp_path / "logs/denoiser")).Reload()
    assert [event.step for event in logged.Scalars("success_rate")] == [15, 30]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("plan MODEL a.npy a.npy --horizon 13", "not 13"),
        ("plan MODEL a.npy wide.npy", "wide.npy: its rows are 32 wide"),
        ("plan MODEL a.npy@99 a.npy", "past its end"),
        ("plan MODEL a.npy@soon a.npy", "not a time"),
        ("plan MODEL absent.mp4@3 a.npy", "absent.mp4: no such file"),
        ("plan MODEL a.png a.png", "features here are external"),
        ("plan CORPUS a.npy a.npy", "is not a model"),
        ("eval MODEL bare", "has no labels"),
        ("eval MODEL other", "has features of s3d"),
        ("eval MODEL CORPUS --protocol best", "choose from centred"),
        ("train bare -o MODEL", "has no labels"),
        (
            "train CORPUS -o MODEL --planner diffusion --horizon 9",
            "no training video has more than 6",
        ),
        ("train CORPUS -o MODEL --horizon 2 --denoiser unet", "horizon of 3 or more"),
        ("train CORPUS -o MODEL --inputs both", "needs captions"),
        ("train CORPUS -o MODEL --recipe best", "neither a file nor one of"),
        ("train CORPUS -o MODEL --recipe slip.toml", "slip.toml: planning.masks"),
        ("train CORPUS -o MODEL --planner graph --mask soft", "of --planner diffusion only"),
        ("train bare -o MODEL --procedure steps.txt", "label at least one video"),
        ("steps wide.npy --model MODEL", "wide.npy: its rows are 32 wide"),
        ("steps a.npy --procedure steps.txt", "name the encoder"),
        ("steps a.npy", "no pictures to describe"),
        ("next a.npy", "give a --model"),
        ("next a.npy --model MODEL --at 2:00", "past its end"),
        ("train CORPUS -o a.npy", "is a file"),
        ("train CORPUS -o bare", "is a corpus"),
    ],
)
def test_mistakes_exit_2_and_leave_the_model_alone(
    run, own_model, corpus, tmp_path, monkeypatch, words, cause
):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", TYRE)
    np.save("wide.npy", np.ones((3, 32)))
    Image.new("RGB", (8, 8)).save("a.png")
    (tmp_path / "slip.toml").write_text("[planning]\nmasks = 'soft'")
    (tmp_path / "steps.txt").write_text("1. knit\n2. purl")
    stepsight.add("bare", ["a.npy"])
    stepsight.add("other", ["a.npy"], encoder="s3d")
    before = contents(own_model)
    status, out, err = run(
        *({"MODEL": own_model, "CORPUS": corpus}.get(word, word) for word in words.split())
    )
    assert (status, out) == (2, "")
    assert cause in err
    assert contents(own_model) == before


@pytest.mark.parametrize(
    "rows", [np.full((3, WIDTH), np.nan), np.ones((3, 5)), np.ones((0, WIDTH))]
)
def test_bad_arrays_are_refused(model, rows):
    with pytest.raises(StepsightError, match="the start"):
        stepsight.load(model).plan(rows, TYRE[:3])


def test_a_newer_or_damaged_model_says_which(own_model):
    manifest, weights = own_model / "model.json", next(own_model.glob("*.safetensors"))
    stored = json.loads(manifest.read_text())
    weights.write_bytes(weights.read_bytes()[:-1] + b"!")
    for text, cause in [
        (json.dumps(stored), "does not match its checksum"),
        (json.dumps(stored | {"format_version": 99}), "has format 99"),
        (json.dumps(stored | {"vocabulary": None}), "is damaged"),
        ("{", "is damaged"),
    ]:
        manifest.write_text(text)
        with pytest.raises(StepsightError, match=cause):
            stepsight.load(own_model)
