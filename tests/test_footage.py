"""Real pictures and videos through the real models, end to end."""

import csv
import shutil

import av
import pytest

import stepsight
from stepsight import Corpus
from stepsight.media.picture import read_picture
from tests.making import QUICK, write_csv


@pytest.fixture(scope="module")
def handwash(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("handwash")
    videos, steps = data / "handwash/videos", data / "handwash/steps.csv"
    stepsight.add(folder / "corpus", [videos], steps=steps, rate=0.5)  # half the wait
    stepsight.train(folder / "corpus", folder / "model")
    return folder


@pytest.fixture(scope="module")
def rendered(data, tmp_path_factory):
    """A video that holds three real stills for five seconds each, and their steps."""
    with (data / "stills/stills.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))[:3]
    path = tmp_path_factory.mktemp("stills") / "sandwich.mp4"
    with av.open(path, "w") as video:
        stream = video.add_stream("libx264", 1, width=400, height=300)
        for row in rows:
            for _ in range(5):
                video.mux(
                    stream.encode(
                        av.VideoFrame.from_image(read_picture(data / "stills" / row["image"]))
                    )
                )
        video.mux(stream.encode())
    return path, [row["step"] for row in rows]


def test_a_written_procedure_serves_with_no_training(run, rendered, tmp_path):
    video, steps = rendered
    listed = [steps[0], "roll the sushi in a bamboo mat", *steps[1:]]
    other = "# Change a tyre\n1. jack up the car\n2. take off the wheel\n"
    (file := tmp_path / "recipes.md").write_text(
        other + "# Sandwich\n" + "".join(f"- {step}\n" for step in listed)
    )
    timeline = run("steps", video, "--procedure", file, "--json").json
    assert timeline["task"] == "Sandwich"
    assert [(one["step"], one["start"]) for one in timeline["segments"]] == list(
        zip(steps, (0, 5, 10))
    )
    findings = run("check", video, "--procedure", file, "--json").json["findings"]
    assert [(one["kind"], one["step"]) for one in findings] == [("missing", listed[1])]
    assert (
        run("next", video, "--procedure", file, "--at", 10, "--json").json["next"][0]["step"]
        == steps[2]
    )
    assert (
        run("plan", file, f"{video}@1", f"{video}@14", "--json").json["plans"][0]["steps"] == listed
    )
    (tmp_path / "tyre.md").write_text(other)
    assert not stepsight.Guide(tmp_path / "tyre.md").steps(video).known_task


def test_videos_with_no_labels_train_a_model_from_a_procedure(run, rendered, tmp_path):
    video, steps = rendered
    (tmp_path / "sandwich.txt").write_text("\n".join(steps))
    stepsight.add(tmp_path / "c", [video])
    model = stepsight.train(tmp_path / "c", procedure=tmp_path / "sandwich.txt")
    assert [one.step for one in model.steps(video).segments] == steps
    best = stepsight.search(tmp_path / "c", "a toaster")[0]
    assert (best.start, best.end) == (5, 10)


def test_with_nothing_at_all_parts_are_cut_and_named(rendered):
    segments = stepsight.describe(rendered[0]).segments
    assert [(one.start, one.end) for one in segments] == [(0, 5), (5, 10), (10, 15)]
    assert all(one.step != "unnamed" for one in segments)


def test_the_handwash_model_reads_plans_from_text_and_knows_its_limits(data, handwash, rendered):
    model = stepsight.load(handwash / "model")
    assert stepsight.evaluate(model, handwash / "corpus")["understanding"]["frame_accuracy"] > 90
    plan = model.plan(f"{data}/handwash/videos/wash_003.mp4@2", "text:cleaning the thumbs")[0]
    assert (plan.steps[0], plan.steps[-1]) == ("rub palm to palm", "rub each thumb")
    assert not model.steps(rendered[0]).known_task
    assert not model.plan(f"{rendered[0]}@1", f"{rendered[0]}@12")[0].known_task
    with pytest.raises(stepsight.StepsightError, match="not features of google/siglip2"):
        model.steps(data / "cook/features/10_16.npy")


def test_a_model_trained_with_no_labels_reads_handwash(handwash, tmp_path):
    corpus = shutil.copytree(handwash / "corpus", tmp_path / "corpus")
    taught = Corpus.open(corpus).side("train")
    (tmp_path / "steps.txt").write_text("\n".join(label.step for label in taught[0].steps))
    stepsight.remove(corpus, [video.name for video in taught], labels_only=True)
    model = stepsight.train(corpus, procedure=tmp_path / "steps.txt")
    assert model.manifest.validation["guessed_videos"] == 5
    assert stepsight.evaluate(model, corpus)["understanding"]["frame_accuracy"] > 60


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


@pytest.mark.slow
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
