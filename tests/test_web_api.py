import io
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

import stepsight
from stepsight.corpus import Corpus
from stepsight.graph.building import build_graph
from tests.making import STEPS, contents, frame_number, write_csv
from tests.test_web_support import add_take, finished

pytest_plugins = ["tests.test_web_support"]


def correct(client, name, task, labels, revision=None):
    revision = revision or client.get(f"/api/videos/{name}").json()["revision"]
    listed = [dict(zip(("step", "start", "end"), label)) for label in labels]
    body = {"revision": revision, "task": task, "labels": listed}
    return client.put(f"/api/videos/{name}/labels", json=body)


def write_colours(path, colours):
    """A video that shows each colour for a second."""
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", 1, width=64, height=48)
        for colour in colours:
            file.mux(stream.encode(av.VideoFrame.from_image(Image.new("RGB", (64, 48), colour))))
        file.mux(stream.encode())


def test_the_api_answers_as_the_library_does(serve, corpus, model, simulated):
    client, loaded, file = serve(corpus, model), stepsight.load(model), "features/tea_7.npy"
    video = simulated / file
    assert client.get("/api/videos/tea_7").json()["predicted"] == asdict(loaded.steps(video))
    forecast = client.get("/api/videos/tea_7/forecast?at=8").json()
    assert forecast == [asdict(guess) for guess in loaded.next(video, 8)[:3]]
    ends = {"start": {"video": "tea_7", "time": 1}, "goal": {"video": "tea_7", "time": 31}}
    plans = client.post("/api/plans", json=ends | {"horizon": 4}).json()
    assert [([one["step"] for one in plan["steps"]], plan["probability"]) for plan in plans] == [
        (plan.steps, plan.probability) for plan in loaded.plan(f"{video}@1", f"{video}@31", 4)
    ]
    described = client.get("/api/openapi.json").json()
    assert "put" in described["paths"]["/api/videos/{name}/labels"]
    assert "revision" in described["components"]["schemas"]["Timelines"]["properties"]


def test_the_list_filters_and_shows_what_the_command_line_adds(serve, own_corpus, model):
    client = serve(own_corpus, model)
    page = client.get("/api/videos?task=tyre&offset=6&limit=5").json()
    assert (page["total"], [one["name"] for one in page["videos"]]) == (8, ["tyre_6", "tyre_7"])
    add_take(own_corpus, "Hasty", [step for step in STEPS["tea"] if step != "steep"])
    [listed] = client.get("/api/videos?show=unlabelled&name=hAS").json()["videos"]
    assert (listed["task"], listed["findings"]) == (None, None)
    read = client.get("/api/videos/Hasty/summary").json()
    assert [(one["kind"], one["step"]) for one in read["findings"]] == [("missing", "steep")]
    assert client.get("/api/videos?show=unlabelled").json()["videos"] == [read]
    assert client.get("/api/label-next").json() == ["Hasty"]
    assert "steep" not in client.get("/api/videos/Hasty/chapters?form=srt").text


def test_of_eight_saves_from_one_revision_exactly_one_lands(serve, own_corpus, model):
    client, before = serve(own_corpus, model), Corpus.open(own_corpus).videos
    revision = client.get("/api/videos/tea_7").json()["revision"]

    def work(tab):
        assert client.get("/api/videos").is_success
        assert client.get(f"/api/videos/tyre_{tab}").json()["predicted"]["task"] == "tyre"
        return correct(client, "tea_7", "tea", [(f"tab {tab}", 0, 8)], revision).status_code

    with ThreadPoolExecutor(8) as tabs:
        statuses = list(tabs.map(work, range(8)))
    assert sorted(statuses) == [200] + [409] * 7
    after = Corpus.open(own_corpus).videos
    saved = after.pop("tea_7")
    assert [label.step for label in saved.steps] == [f"tab {statuses.index(200)}"]
    assert saved.steps[0].step in client.get("/api/labelled-steps?task=tea").json()
    assert saved.splits == before.pop("tea_7").splits and after == before


def test_frames_are_those_at_their_times(serve, filmed):
    client = serve(filmed)
    for time, number in ((0, 0), (5.2, 10), (12, 23)):
        answer = client.get("/api/videos/fade_0/frame", params={"at": time})
        assert frame_number(Image.open(io.BytesIO(answer.content))) == number


def test_stills_are_shown_and_labelled_in_seconds_at_any_rate(serve, tiny_encoder, tmp_path):
    for at in range(3):
        Image.new("RGB", (32, 32), (80 * at,) * 3).save(tmp_path / f"{at}.png")
    rows = [["set", f"step {at}", f"{at}.png"] for at in range(3)]
    table = write_csv(tmp_path / "steps.csv", [["video", "step", "image"], *rows])
    stepsight.add(tmp_path / "corpus", steps=table, encoder=str(tiny_encoder), rate=2)
    client = serve(tmp_path / "corpus")
    assert (
        frame_number(Image.open(io.BytesIO(client.get("/api/videos/set/frame?at=1").content))) == 20
    )
    assert correct(client, "set", "grey", [("all", 0, 1.5)]).json()["labels"][0]["end"] == 1.5
    assert Corpus.open(tmp_path / "corpus").videos["set"].steps[0].end == 3


def test_an_empty_folder_becomes_a_corpus_and_then_has_a_model(serve, simulated, tmp_path):
    client = serve(tmp_path)
    assert client.get("/api/videos").json()["total"] == 0
    assert client.get("/api/graph/order").json()["all_tasks"] == 0
    assert "label and save" in client.post("/api/training").json()["detail"]
    for name in ("tea_0", "tea_2"):
        rows = (simulated / f"features/{name}.npy").read_bytes()
        assert (
            finished(client, client.put(f"/api/uploads/{name}.npy", content=rows))["state"]
            == "done"
        )
    assert not any((tmp_path / "uploads").iterdir())
    assert "no model yet" in client.get("/api/videos/tea_2").json()["note"]
    correct(
        client, "tea_0", "tea", [(step, 8 * at, 8 * at + 8) for at, step in enumerate(STEPS["tea"])]
    )
    nodes = client.get("/api/graph/order/task?name=tea").json()["nodes"]
    assert [node["step"] for node in nodes] == STEPS["tea"]

    started = client.post("/api/training")
    assert client.post("/api/training").status_code == 409
    assert finished(client, started)["state"] == "done"
    segments = client.get("/api/videos/tea_2").json()["predicted"]["segments"]
    assert [one["step"] for one in segments] == STEPS["tea"]


def test_cancelled_training_leaves_the_model_as_it_was(serve, corpus, own_model):
    client, before = serve(corpus, own_model), contents(own_model)
    started = client.post("/api/training")
    client.delete("/api/jobs/0")
    assert finished(client, started)["state"] == "cancelled"
    assert contents(own_model) == before


def test_a_model_of_other_videos_is_never_trained_over(serve, corpus, model, simulated, tmp_path):
    assert serve(corpus, model).get("/api/corpus").json()["train_into"] == str(model)
    stepsight.add(tmp_path / "small", [simulated / "features/tea_0.npy"])
    target = serve(tmp_path / "small", model).get("/api/corpus").json()["train_into"]
    assert target == str(tmp_path / "small" / "model")


def test_a_repository_s_model_is_served_and_retrained_into_the_corpus(
    serve, corpus, model, monkeypatch
):
    monkeypatch.setattr("stepsight.bundle.hub.fetch", lambda _, file, beside=None: model / file)
    overview = serve(corpus, Path("hf://lab/tea")).get("/api/corpus").json()
    assert (overview["model"], overview["train_into"]) == ("hf://lab/tea", str(corpus / "model"))


def test_retraining_never_drops_the_model_s_procedure(serve, corpus, tmp_path):
    (tmp_path / "tasks.json").write_text(json.dumps(STEPS))
    stepsight.train(corpus, tmp_path / "model", procedure=tmp_path / "tasks.json")
    refused = serve(corpus, tmp_path / "model").post("/api/training")
    assert refused.status_code == 400 and "--procedure" in refused.json()["detail"]


def test_transitions_are_the_shares_seen_in_training(serve, corpus, model):
    client = serve(corpus, model)
    [steep] = client.get("/api/graph/order?words=STEEP").json()["steps"]
    detail = client.get(f"/api/graph/order/steps/{steep['id']}").json()
    after = {one["step"]: one["weight"] for one in detail["after"]}
    assert after == pytest.approx({"strain": 4 / 6, "sweeten": 2 / 6})  # two of six takes swap
    assert {(clip["start"], clip["end"]) for clip in detail["clips"]} == {(8, 16)}


def test_a_knowledge_graph_is_found_once_it_is_built(serve, own_corpus, tmp_path):
    client = serve(own_corpus)
    assert not client.get("/api/corpus").json()["knowledge_graph"]
    (tmp_path / "tasks.json").write_text(json.dumps(STEPS))
    settings = {"segment_seconds": 4, "merge_distance": 0}
    build_graph(own_corpus, tmp_path / "tasks.json", settings=settings)
    graph = client.get("/api/graph/knowledge/task?name=tea").json()
    assert [node["step"] for node in graph["nodes"]] == STEPS["tea"]
    steep = client.get(f"/api/graph/knowledge/steps/{graph['nodes'][1]['id']}").json()
    assert {one["step"]: one["source"] for one in steep["after"]}["sweeten"] == "videos"
    assert steep["clips"][0]["video"].startswith("tea")


@pytest.mark.slow
def test_an_uploaded_video_is_embedded_and_kept(serve, filmed, tmp_path):
    client = serve(shutil.copytree(filmed, tmp_path / "corpus"))
    film = (filmed.parent / "fade_1.mp4").read_bytes()
    assert finished(client, client.put("/api/uploads/new.mp4", content=film))["state"] == "done"
    assert client.get("/api/videos/new/media").content == film
    assert client.get("/api/videos/new").json()["predicted"]["task"] == "fade"


@pytest.mark.slow
def test_a_written_procedure_starts_a_team_with_no_labels(serve, tmp_path):
    """With the real encoder, on pictures of plain colours."""
    colours = ("red", "green", "blue")
    steps = [f"a plain {colour} screen" for colour in colours]
    for take in range(2):
        write_colours(tmp_path / f"take_{take}.mp4", np.repeat(colours, 3 + take))
    stepsight.add(tmp_path / "corpus", [tmp_path])
    (tmp_path / "task.json").write_text(json.dumps({"colours": steps}))
    client = serve(tmp_path / "corpus", procedure=tmp_path / "task.json")
    guessed = client.get("/api/videos/take_0").json()["predicted"]["segments"]
    assert [one["step"] for one in guessed] == steps
    assert client.get("/api/videos/take_0/forecast?at=2").json()[0]["step"] == steps[1]
    assert client.get("/api/search", params={"phrase": steps[2]}).json()[0]["start"] >= 6
    ends = {"start": {"video": "take_0"}, "goal": {"video": "take_0", "time": 8.5}}
    best = client.post("/api/plans", json=ends).json()[0]["steps"]
    assert [(one["step"], one["example"]["video"]) for one in best] == [
        (step, "take_0") for step in steps
    ]

    correct(
        client, "take_0", "colours", [(step, 3 * at, 3 * at + 3) for at, step in enumerate(steps)]
    )
    assert finished(client, client.post("/api/training"))["state"] == "done"
    assert client.get("/api/corpus").json()["model"]
    learnt = client.get("/api/videos/take_1").json()["predicted"]["segments"]
    assert [one["step"] for one in learnt] == steps
