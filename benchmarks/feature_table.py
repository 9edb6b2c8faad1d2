"""Every feature, as it is asked for in Python, on the command line and through the web API.

A function's parameters and a text's {fields} name properties of `Inputs`. A web function's first
parameter is the client. Its `name` is a short video's while warming up, and then "take".
"""

import time
from collections.abc import Callable
from typing import NamedTuple

import stepsight


class Web(NamedTuple):
    """`serve` has that command's arguments. A job starts a process, so nothing warms it up."""

    serve: str
    request: Callable
    job: bool = False


class Feature(NamedTuple):
    python: Callable
    command: str | None = None
    web: Web | None = None


def _get(path, serve="{corpus} --model {model}"):
    return Web(serve, lambda client, name: client.get(path.format(name=name)).raise_for_status())


def _finish(client, started):
    started.raise_for_status()
    while (job := client.get("/jobs").json()[-1])["state"] in ("waiting", "running"):
        time.sleep(0.1)
    if job["state"] != "done":
        raise RuntimeError(f"the job failed: {job['stage']}")


def _upload(client, video):
    _finish(client, client.put(f"/uploads/{video.name}", content=video.read_bytes()))


def _save_labels(client):
    video = client.get("/videos/video_0").json()
    labels = [{name: one[name] for name in ("step", "start", "end")} for one in video["labels"]]
    body = {"revision": video["revision"], "task": video["task"], "labels": labels[1:]}
    client.put("/videos/video_0/labels", json=body).raise_for_status()


def _plan(client, start, goal):
    client.post("/plans", json={"start": start, "goal": goal}).raise_for_status()


def _plan_on_rows(client):
    _plan(client, {"video": "take", "time": 1}, {"video": "take", "time": 290})


def _plan_on_pictures(client, picture):
    _plan(client, *(client.post("/pictures", content=picture.read_bytes()).json() for _ in "ab"))


def _forecast(client, most_of_it):
    client.get(f"/videos/take/forecast?at={most_of_it}").raise_for_status()


def _report(model, corpus, new):
    from stepsight.evaluation.html_report import write_report

    write_report(new.with_suffix(".html"), model, corpus, stepsight.evaluate(model, corpus))


FEATURES = {
    "add a video": Feature(
        lambda new, video: stepsight.add(new, [video]),
        "add {new} {video}",
        Web("{empty}", _upload, job=True),
    ),
    "add feature files": Feature(
        lambda new, features, table: stepsight.add(new, [features], steps=table),
        "add {new} {features} --steps {table}",
    ),
    "save labels": Feature(
        lambda copy, correction: stepsight.add(copy, steps=correction),
        "add {copy} --steps {correction}",
        Web("{copy}", _save_labels),
    ),
    "import": Feature(
        lambda coin, new, features: stepsight.import_benchmark(
            "coin", coin, new, features=features
        ),
        "import coin {coin} {new} --features {features}",
    ),
    "caption": Feature(
        lambda copy_of_rendered: stepsight.caption(copy_of_rendered, horizons=[2]),
        "caption {copy_of_rendered} --horizon 2",
    ),
    "info": Feature(
        lambda corpus: stepsight.Corpus.open(corpus).summary(),
        "info {corpus}",
        _get("/corpus", "{corpus}"),
    ),
    "list": Feature(
        lambda corpus: stepsight.Corpus.open(corpus).videos,
        "list {corpus}",
        _get("/videos", "{corpus}"),
    ),
    "verify": Feature(lambda corpus: stepsight.verify(corpus), "verify {corpus}"),
    "rename": Feature(
        lambda copy: stepsight.rename_step(copy, "step 1 of 0", "renamed"),
        "rename {copy} 'step 1 of 0' renamed",
    ),
    "remove": Feature(lambda copy: stepsight.remove(copy, ["video_0"]), "remove {copy} video_0"),
    "windows": Feature(
        lambda corpus, new: stepsight.export_windows(corpus, new.with_suffix(".npz"), 3),
        "windows {corpus} -o {new}.npz",
    ),
    "graph": Feature(
        lambda copy, articles: stepsight.build_graph(copy, articles),
        "graph {copy} --procedures {articles}",
    ),
    "neighbours": Feature(
        lambda copy_with_graph: stepsight.build_graph(copy_with_graph).graph.after(1),
        "neighbours {copy_with_graph} 'step 1 of 0'",
        _get("/graph/knowledge/steps/1", "{copy_with_graph}"),
    ),
    "pretrain": Feature(
        lambda copy_with_graph: stepsight.pretrain(copy_with_graph), "pretrain {copy_with_graph}"
    ),
    "train": Feature(
        lambda corpus, new: stepsight.train(corpus, new),
        "train {corpus} -o {new}",
        Web("{copy}", lambda client: _finish(client, client.post("/training")), job=True),
    ),
    "eval": Feature(
        lambda loaded, corpus: stepsight.evaluate(loaded, corpus), "eval {model} {corpus}"
    ),
    "eval --report": Feature(_report, "eval {model} {corpus} --report {new}.html"),
    "plan on rows": Feature(
        lambda loaded, recording: loaded.plan(f"{recording}@1", f"{recording}@290"),
        "plan {model} {recording}@1 {recording}@290",
        Web("{corpus} --model {model}", _plan_on_rows),
    ),
    "plan on pictures": Feature(
        lambda loaded_named, picture: loaded_named.plan(picture, picture),
        "plan {named_model} {picture} {picture}",
        Web("{named} --model {named_model}", _plan_on_pictures),
    ),
    "plan_many": Feature(lambda loaded, pairs: loaded.plan_many(*pairs, horizon=3)),
    "steps by model": Feature(
        lambda loaded, recording: loaded.steps(recording),
        "steps {recording} --model {model}",
        _get("/videos/{name}"),
    ),
    "steps by procedure": Feature(
        lambda procedure, video: stepsight.Guide(procedure).steps(video),
        "steps {video} --procedure {procedure}",
        _get("/videos/{name}", "{rendered} --procedure {procedure}"),
    ),
    "steps unaided": Feature(lambda video: stepsight.describe(video), "steps {video}"),
    "next": Feature(
        lambda loaded, recording, most_of_it: loaded.next(recording, most_of_it),
        "next {recording} --model {model} --at {most_of_it}",
        Web("{corpus} --model {model}", _forecast),
    ),
    "check": Feature(
        lambda loaded, recording: loaded.check(recording),
        "check {recording} --model {model}",
        _get("/videos/{name}/summary"),
    ),
    "export": Feature(
        lambda loaded, recording, new: stepsight.export(
            {recording: loaded.steps(recording)}, new.with_suffix(".vtt")
        ),
        "steps {recording} --model {model} -o {new}.vtt",
        _get("/videos/{name}/chapters"),
    ),
    "search by phrase": Feature(
        lambda named: stepsight.search(named, "a cup"),
        "search {named} 'a cup'",
        _get("/search?phrase=a cup", "{named}"),
    ),
    "search by moment": Feature(
        lambda corpus, recording: stepsight.search(corpus, like=f"{recording}@100"),
        "search {corpus} --like {recording}@100",
    ),
    "search by step": Feature(
        lambda corpus, loaded: stepsight.search(corpus, step="step 1 of 0", model=loaded),
        "search {corpus} --step 'step 1 of 0' --model {model}",
        _get("/search?phrase=step 1 of 0"),
    ),
}
