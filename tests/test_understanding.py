import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stepsight
from stepsight import Corpus, StepsightError
from stepsight.metrics.timelines import edit_score, matched_segments, right_seconds
from stepsight.order import TaskOrder
from stepsight.types import Segment
from stepsight.understanding.chain import StepChain
from stepsight.understanding.changes import change_points
from tests.making import STEP_SECONDS, STEPS, WIDTH, simulated_rows, write_csv

TYRE = STEPS["tyre"]


def recording(*steps):
    return simulated_rows("tyre", steps or TYRE, seed=99)


@pytest.fixture(scope="module")
def loaded(model):
    return stepsight.load(model)


def test_the_chain_matches_a_sum_over_all_paths():
    chain = StepChain(TaskOrder(1, ((0, 0, 0, 0),)), np.array([4.0]), 0.4, 3.0)
    scores = np.random.default_rng(0).normal(size=(4, 4))
    moves, emitted = chain._moves(chain.begins), np.exp(scores)[:, [0, 1, 2, 3, 3]]
    assert moves.sum(1) == pytest.approx(1)
    paths = np.array(list(itertools.product(range(5), repeat=4)))
    weights = chain.first[paths[:, 0]] * moves[paths[:, :-1], paths[:, 1:]].prod(1)
    weights *= emitted[np.arange(4), paths].prod(1) * chain._last(True)[paths[:, -1]]
    assert chain.log_likelihood(scores, whole=True) == pytest.approx(np.log(weights.sum()))
    assert chain.decode(scores, whole=True).occupancy[:, 0] == pytest.approx(
        weights @ (paths < 3) / weights.sum()
    )


def test_rows_that_contradict_each_other_do_not_underflow():
    chain = StepChain(TaskOrder(4, ((0, 1, 2, 3) * 400,)), np.full(4, 30.0), 0.1, 5.0)
    scores = -50.0 * (np.arange(13) != np.random.default_rng(0).integers(13, size=(500, 1)))
    emitted = scores[:, np.minimum(np.arange(17), 12)]
    with np.errstate(divide="ignore"):
        moves, belief = np.log(chain._moves(chain.begins)), np.log(chain.first) + emitted[0]
    for row in emitted[1:]:
        belief = np.logaddexp.reduce(belief[:, None] + moves) + row
    belief += np.log(chain._last(True))
    total = np.logaddexp.reduce(belief)
    assert total < -5000
    assert chain.log_likelihood(scores, whole=True) == pytest.approx(total)
    last_row = np.exp(belief - total)[:12].reshape(4, 3).sum(1)
    assert chain.decode(scores, whole=True).occupancy[-1, :4] == pytest.approx(last_row)


def test_remembered_readings_follow_the_tuning_and_the_order(loaded):
    rows = simulated_rows("tea", STEPS["tea"], 99)
    seen, usual = loaded.see(rows), loaded.reader
    blunt = replace(usual, tuning=usual.tuning.changed({"sharpness": 0.1}))
    backwards = replace(
        usual, orders=[TaskOrder(6, ((5, 4, 3, 2, 1, 0),))] * 3, tuning=blunt.tuning
    )
    timelines = [one.read(seen, whole=True)[0].timeline() for one in (usual, blunt, backwards)]
    assert timelines[0] != timelines[1] != timelines[2]
    for reader, timeline in zip((usual, blunt, backwards), timelines):
        assert timeline == reader.read(loaded.see(rows), whole=True)[0].timeline()


@pytest.mark.parametrize(
    "steps",
    [
        TYRE,
        ["loosen", "lift", "lower", "tighten", "stow"],
        ["lift", "loosen", *TYRE[2:]],
        [*TYRE, "tighten"],
    ],
    ids=["usual", "a skip", "another order", "a repeat"],
)
def test_the_timeline_follows_what_happens(loaded, steps):
    timeline = loaded.steps(recording(*steps))
    assert (timeline.task, timeline.known_task) == ("tyre", True)
    assert [one.step for one in timeline.segments] == steps
    assert [one.start for one in timeline.segments] == pytest.approx(
        [STEP_SECONDS * at for at in range(len(steps))], abs=1
    )


@settings(max_examples=25)
@given(st.integers(0, 999), st.integers(1, 80), st.floats(0, 3))
def test_timelines_are_ordered_and_within_the_video(loaded, seed, length, noise):
    chance = np.random.default_rng(seed)
    rows = recording(*chance.choice(TYRE, 10))[:length] + noise * chance.normal(
        size=(length, WIDTH)
    )
    timeline = loaded.steps(rows)
    times = [0, *(time for one in timeline.segments for time in (one.start, one.end)), length]
    assert times == sorted(times)
    assert all(one.start < one.end and 0 <= one.confidence <= 1 for one in timeline.segments)
    assert sum(guess.probability for guess in loaded.next(rows)) == pytest.approx(1)


def test_a_video_of_no_known_task_gets_no_confident_timeline(run, model, tmp_path):
    looks = np.random.default_rng(5).normal(size=(6, WIDTH)) + 2
    np.save(tmp_path / "a.npy", np.repeat(looks, STEP_SECONDS, axis=0))
    timeline = run("steps", tmp_path / "a.npy", "--model", model, "--json").json
    assert timeline["known_task"] is False
    assert all(one["confidence"] <= 0.1 for one in timeline["segments"])
    status, out, _ = run("check", tmp_path / "a.npy", "--model", model, "--strict")
    assert (status, "was not checked" in out) == (3, True)


def test_a_clip_is_recognised(loaded):
    clips = recording().reshape(6, STEP_SECONDS, WIDTH)
    assert [loaded.recognize(clip)[0].step for clip in clips] == TYRE


def test_next_uses_all_that_was_done_and_nothing_later(loaded):
    assert loaded.next(recording("loosen", "lift", "swap", "lower"))[0].step == "tighten"
    assert loaded.next(recording("loosen", "lift", "lower"))[0].step == "swap"
    other_future = recording()
    other_future[8:] = 1
    assert (
        loaded.next(recording(), at=8)
        == loaded.next(other_future, at=8)
        == loaded.next(recording()[:8])
    )
    assert loaded.next(recording(), at=8)[0].step == "lift"


def test_check_finds_a_skip_and_a_wrong_order_and_nothing_else(loaded):
    assert loaded.check(recording()) == []
    (skipped,) = loaded.check(recording("loosen", "swap", "lower", "tighten", "stow"))
    assert (skipped.kind, skipped.step, skipped.time) == (
        "missing",
        "lift",
        pytest.approx(8, abs=1),
    )
    (early,) = loaded.check(recording("loosen", "tighten", "lift", "swap", "lower", "stow"))
    assert (early.kind, early.step) == ("out_of_order", "tighten")


def test_a_procedures_rules_replace_the_learnt_ones(loaded, tmp_path):
    (tmp_path / "tyre.txt").write_text(
        "\n".join(f"{at}. {step}" for at, step in enumerate(TYRE, 1))
    )
    swapped = recording("loosen", "lift", "lower", "swap", "tighten", "stow")
    assert loaded.check(swapped) == []
    assert [one.kind for one in loaded.check(swapped, procedure=tmp_path / "tyre.txt")] == [
        "out_of_order"
    ]
    (tmp_path / "other.txt").write_text("1. knit\n2. purl")
    with pytest.raises(StepsightError, match="none of its steps"):
        loaded.check(swapped, procedure=tmp_path / "other.txt")


def test_a_corrected_timeline_is_checked_and_goes_back_in(run, model, own_corpus, tmp_path):
    video, table = tmp_path / "new.npy", tmp_path / "new.csv"
    np.save(video, recording())
    assert (
        "loosen"
        in run("steps", video, "--model", model, "-o", table, "-o", tmp_path / "new.json").out
    )
    assert run("check", tmp_path / "new.json", "--model", model, "--strict").status == 0
    lines = table.read_text("utf-8").splitlines()
    table.write_text("\n".join(line for line in lines if ",swap," not in line), "utf-8")
    assert run("check", table, "--model", model, "--strict").status == 3
    findings = run("check", table, "--model", model, "--json").json["findings"]
    assert [(one["kind"], one["step"], one["probability"]) for one in findings] == [
        ("missing", "swap", 1)
    ]
    assert run("add", own_corpus, video, "--steps", table).status == 0
    assert len(Corpus.open(own_corpus).videos["new"].steps) == 5


def test_several_videos_in_one_call(run, model, simulated, tmp_path):
    (tmp_path / "broken.npy").write_bytes(b"no")
    videos = [
        simulated / "features/tea_7.npy",
        tmp_path / "broken.npy",
        simulated / "features/toast_7.npy",
    ]
    assert (
        "put {name} in it" in run("steps", *videos, "--model", model, "-o", tmp_path / "a.vtt").err
    )
    status, _, err = run("steps", *videos, "--model", model, "-o", tmp_path / "{name}.vtt")
    assert (status, "broken.npy" in err) == (1, True)
    assert {path.name for path in tmp_path.glob("*.vtt")} == {"tea_7.vtt", "toast_7.vtt"}
    records = run("next", *videos[::2], "--model", model, "--at", "0:08", "--json").json["videos"]
    assert [(one["task"], one["next"][0]["step"]) for one in records] == [
        ("tea", "steep"),
        ("toast", "grill"),
    ]


def test_one_labelled_video_and_a_procedure_teach_the_rest(simulated, tmp_path):
    rows = [["tyre_0", step, 8 * at, 8 * at + 8] for at, step in enumerate(TYRE)]
    table = write_csv(tmp_path / "a.csv", [["video", "step", "start", "end"], *rows])
    stepsight.add(tmp_path / "c", sorted(simulated.glob("features/tyre_*")), steps=table)
    assert len(Corpus.open(tmp_path / "c").summary()["label_next"]) == 5
    (tmp_path / "tyre.txt").write_text("\n".join(TYRE))
    alone = stepsight.train(tmp_path / "c")
    taught = stepsight.train(tmp_path / "c", procedure=tmp_path / "tyre.txt")
    assert [model.manifest.validation["guessed_videos"] for model in (alone, taught)] == [0, 7]
    for model in (alone, taught):
        assert [one.step for one in model.steps(recording()).segments] == TYRE
    assert taught.plan(recording()[2], recording()[20], 3)[0].steps == TYRE[:3]


def test_info_suggests_a_video_of_the_task_that_has_no_labels(simulated, tmp_path):
    table = write_csv(
        tmp_path / "a.csv", [["video", "step", "start", "end"], ["tea_0", "boil", 0, 8]]
    )
    stepsight.add(
        tmp_path / "c",
        [*simulated.glob("features/tea_*"), *simulated.glob("features/tyre_*")],
        steps=table,
    )
    assert Corpus.open(tmp_path / "c").summary()["label_next"][0].startswith("tyre")


def test_search_by_a_moment_and_by_a_step(run, corpus, model, simulated):
    like = run(
        "search", corpus, "--like", f"{simulated}/features/tea_0.npy@12", "--top", 8, "--json"
    ).json
    assert {(one["video"][:3], one["start"], one["end"]) for one in like["matches"]} == {
        ("tea", 8, 16)
    }
    matches = stepsight.search(corpus, step="Lift", model=model, top=4)
    assert [(one.video[:4], one.start, one.end) for one in matches] == [("tyre", 8, 16)] * 4
    assert "external" in run("search", corpus, "a kettle").err


def test_eval_scores_timelines_and_findings(model, corpus):
    report = stepsight.evaluate(model, corpus)["understanding"]
    for name in (
        "task_recognition",
        "step_recognition",
        "frame_accuracy",
        "edit_score",
        "f1_at_50",
    ):
        assert report[name] > 95
    assert report["findings"]["missing"] == {"precision": None, "recall": None, "f1": None}


@pytest.mark.parametrize("head", ["mlp", "transformer"])
def test_the_papers_heads_train_and_score(run, corpus, tmp_path, head):
    assert (
        run("train", corpus, "-o", tmp_path / "m", "--only", "understanding", "--head", head).status
        == 0
    )
    report = run("eval", tmp_path / "m", corpus, "--json").json
    assert (report["planning"], report["understanding"]["task_recognition"]) == ({}, 100)
    assert report["understanding"]["samples"]["step_recognition"] == 36
    assert stepsight.load(tmp_path / "m").recognize(recording("swap"))[0].step == "swap"
    assert "cannot plan" in run("plan", tmp_path / "m", "a.npy", "b.npy").err


def test_known_timeline_scores():
    truth = [Segment("a", 0, 4), Segment("b", 3, 6), Segment("c", 8, 10)]
    ours = [Segment("a", 0, 2), Segment("b", 2, 7), Segment("a", 8, 9)]
    assert right_seconds(ours, truth, 10).astype(int).tolist() == [1, 1, 0, 1, 1, 1, 0, 1, 0, 0]
    assert edit_score(ours, truth) == pytest.approx(200 / 3)
    assert [matched_segments(ours, truth, overlap) for overlap in (50, 55, 70)] == [2, 1, 0]


def test_change_points_fall_where_the_activity_changes():
    assert change_points(recording(), 1.0) == list(range(0, 49, 8))
    still = 1 + 0.01 * np.random.default_rng(0).normal(size=(50, WIDTH))
    assert change_points(still, 1.0) == [0, 50]
