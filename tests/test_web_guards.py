import json
import shutil
import socket
import sqlite3
from contextlib import closing

import pytest

from stepsight.errors import StepsightError
from stepsight.web import guards
from stepsight.web.guards import Access
from tests.making import contents
from tests.test_web_support import finished

pytest_plugins = ["tests.test_web_support"]

TOKEN = "a-token-for-the-tests"


def test_foreign_hosts_and_origins_are_refused(serve, corpus):
    client = serve(corpus)
    own, port = str(client.base_url), client.base_url.port
    for headers in ({}, {"Host": f"localhost:{port}"}, {"Host": "[::1]"}, {"Origin": own}):
        assert client.get("/api/corpus", headers=headers).status_code == 200
    for headers in (
        {"Host": "other.example"},
        {"Host": f"127.0.0.1.other.example:{port}"},
        {"Host": "["},
        {"Origin": "http://other.example"},
        {"Origin": f"http://127.0.0.1:{port + 1}"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        assert client.get("/api/corpus", headers=headers).status_code == 403, headers
        assert client.post("/api/training", headers=headers).status_code == 403, headers
    assert client.get("/api/jobs").json() == []
    assert client.get("/", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 200  # a link
    assert "default-src 'self'" in client.get("/").headers["content-security-policy"]


def test_any_address_but_loopback_gets_a_token():
    assert [Access.at(host).token for host in ("127.0.0.1", "localhost", "::1")] == [None] * 3
    made = [Access.at(host).token for host in ("0.0.0.0", "::", "192.0.2.1", "lab.example", "")]
    assert len(set(made)) == 5 and all(len(token) >= 32 for token in made)
    shared = Access.at("0.0.0.0", TOKEN)
    assert shared.token == TOKEN
    assert shared.answers_to("192.0.2.1:8765") and not shared.answers_to("other.example")
    with pytest.raises(StepsightError, match="12 or more"):
        Access.at("0.0.0.0", "short")


def test_the_token_is_needed_everywhere_and_the_link_signs_in(serve, corpus):
    client = serve(corpus, token=TOKEN)
    for path in ("/", "/?token=wrong", "/?token=é", "/api/videos", "/static/js/main.js"):
        assert client.get(path).status_code == 401
    assert client.get("/api/videos", headers={"Authorization": "Bearer no"}).status_code == 401
    assert client.get("/api/videos", headers={"Authorization": f"Bearer {TOKEN}"}).is_success
    welcome = client.get("/", params={"token": TOKEN})
    assert welcome.headers["location"] == "/" and "HttpOnly" in welcome.headers["set-cookie"]
    assert client.get("/api/videos").is_success


def test_videos_are_served_in_ranges(serve, filmed):
    client, whole = serve(filmed), (filmed.parent / "fade_0.mp4").read_bytes()
    path = "/api/videos/fade_0/media"
    assert client.get(path).content == whole
    part = client.get(path, headers={"Range": "bytes=10-19"})
    assert (part.status_code, part.content) == (206, whole[10:20])
    assert part.headers["content-range"] == f"bytes 10-19/{len(whole)}"
    assert client.get(path, headers={"Range": f"bytes={len(whole) + 1}-"}).status_code == 416


def test_only_the_corpus_s_own_videos_are_served(serve, filmed, tmp_path):
    copy = shutil.copytree(filmed, tmp_path / "corpus")
    (tmp_path / "notes.txt").write_text("private")
    (tmp_path / "link.mp4").symlink_to(tmp_path / "notes.txt")
    with closing(sqlite3.connect(copy / "corpus.sqlite")) as db, db:
        for at, file in enumerate(("notes.txt", "link.mp4", "moved.mp4")):
            sources = json.dumps([str(tmp_path / file)])
            db.execute("UPDATE videos SET sources = ? WHERE name = ?", (sources, f"fade_{at}"))
    client = serve(copy)
    paths = [f"/api/videos/fade_{at}/{part}" for at in range(3) for part in ("media", "frame")]
    paths += ["/api/videos/..%2Fnotes.txt/media", "/static/..%2Fapp.py", "/static/%2e%2e/app.py"]
    assert {client.get(path).status_code for path in paths} == {404}
    assert len(client.get("/api/videos/fade_2").json()["labels"]) == 3
    ends = {"start": {"video": str(tmp_path / "notes.txt")}, "goal": {"text": "light"}}
    assert client.post("/api/plans", json=ends).status_code == 404


def test_bad_uploads_leave_nothing(serve, own_corpus, monkeypatch):
    monkeypatch.setitem(guards.BODY_BYTES, "/api/uploads/", 1000)
    before, client = contents(own_corpus), serve(own_corpus)
    for name, body, status in (
        ("large.mp4", bytes(1001), 413),
        ("undeclared.mp4", iter([bytes(600)] * 2), 413),
        ("empty.mp4", b"", 400),
        ("page.html", b"x", 415),
        (".hidden.mp4", b"x", 400),
        ("..%5Cup.mp4", b"x", 400),
        ("nul%00.mp4", b"x", 400),
        ("n" * 300 + ".mp4", b"x", 400),
        ("..%2Fup.mp4", b"x", 404),
        ("tea_0.npy", b"x", 409),
    ):
        assert client.put(f"/api/uploads/{name}", content=body).status_code == status, name
    job = finished(client, client.put("/api/uploads/broken.npy", content=b"not an array"))
    assert job["state"] == "failed" and job["stage"].startswith("broken.npy: ")
    assert contents(own_corpus) == before


def test_bad_requests_get_their_cause_and_change_nothing(serve, own_corpus, model):
    client, before = serve(own_corpus, model), contents(own_corpus)
    revision = client.get("/api/videos/tea_0").json()["revision"]

    def labels(task="tea", **changes):
        label = {"step": "boil", "start": 0, "end": 8} | changes
        body = {"revision": revision, "task": task, "labels": [label]}
        return "PUT", "/api/videos/tea_0/labels", json.dumps(body)

    def plan(**changes):
        body = {"start": {"video": "tea_0"}, "goal": {"video": "tea_0", "time": 20}} | changes
        return "POST", "/api/plans", json.dumps(body)

    for (method, path, body), status, cause in (
        (labels(start=9), 400, "cannot run from 9"),
        (labels(end=480), 400, "in a video of 48 s"),
        (labels(end=float("nan")), 422, "labels.0.end"),
        (labels(step=" "), 400, "needs a name"),
        (labels(step="\ud800"), 422, "labels.0.step"),
        (labels(task=""), 400, "task needs a name"),
        (labels(step="x" * 2**20), 413, "limit of 1 MiB"),
        (("PUT", "/api/videos/tea_0/labels", "{"), 422, "JSON"),
        (plan(horizon=99), 422, "horizon"),
        (plan(start={}), 422, "one of video, picture and text"),
        (plan(start={"picture": "../x"}), 422, "picture"),
        (plan(start={"picture": "0" * 32}), 404, "choose it again"),
        (plan(goal={"video": "tea_0", "time": 99}), 400, "past the end"),
        (plan(include=["boyl"]), 400, "did you mean 'boil'"),
        (("POST", "/api/pictures", "words"), 400, "not a readable picture"),
        (("GET", "/api/videos/nothing", None), 404, "no video 'nothing'"),
        (("GET", "/api/videos?limit=9999", None), 422, "limit"),
        (("GET", "/api/videos/tea_0/forecast?at=inf", None), 422, "at"),
        (("GET", "/api/videos/tea_0/forecast?at=900", None), 400, "past its end"),
        (("GET", "/api/videos/tea_0/chapters?form=exe", None), 422, "form"),
        (("GET", "/api/graph/order/steps/-1", None), 404, "no step"),
        (("GET", "/api/graph/order/task?name=x", None), 404, "no task"),
        (("GET", "/api/graph/knowledge", None), 404, "no knowledge graph"),
        (("DELETE", "/api/jobs/7", None), 404, "no job"),
    ):
        headers = {"Content-Type": "application/json"}
        answer = client.request(method, path, content=body, headers=headers)
        assert answer.status_code == status, (path, answer.text)
        assert cause in answer.json()["detail"]
    assert contents(own_corpus) == before


def test_the_command_refuses_what_it_cannot_serve(run, corpus, filmed, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for words, cause in (
            ([tmp_path / "typo"], "is not a corpus"),
            ([corpus, "--model", tmp_path], "is not a model"),
            ([corpus, "--model", filmed / "model"], "has features of"),
            ([corpus, "--procedure", tmp_path / "typo.md"], "no such file"),
            ([corpus], f"cannot listen on 127.0.0.1, port {port}"),
        ):
            outcome = run("serve", *words, "--port", port)
            assert outcome.status == 2 and cause in outcome.err
