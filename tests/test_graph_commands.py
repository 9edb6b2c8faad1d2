import csv
import json
import shutil

import networkx
import numpy as np
import pytest

import stepsight
from stepsight.corpus import Corpus
from stepsight.graph.building import build_graph
from stepsight.graph.store import graph_file
from stepsight.protocols.folds import hold_out
from tests.making import STEPS, WIDTH, contents, simulated_rows, write_csv

# The simulated steps last 8 s, and with no merging no sentence encoder is loaded.
PLAIN = {"segment_seconds": 4, "merge_distance": 0}


@pytest.fixture
def procedures(tmp_path):
    (tmp_path / "tasks.json").write_text(json.dumps(STEPS))
    return tmp_path / "tasks.json"


@pytest.fixture
def graphed(own_corpus, procedures):
    build_graph(own_corpus, procedures, settings=PLAIN)
    return own_corpus


def test_videos_add_the_order_that_the_text_lacks(run, graphed):
    answer = run("neighbours", graphed, "Steep", "--json").json
    after = {one["step"]: one for one in answer["after"]}
    assert (after["strain"]["source"], after["strain"]["weight"]) == ("both", 1)
    assert after["sweeten"]["source"] == "videos"  # some takes swap these two
    assert (answer["tasks"], answer["before"][0]["step"]) == (["tea"], "boil")
    assert all(
        one["video"].startswith("tea") and one["start"] in (8, 12) for one in answer["segments"]
    )
    assert "sweeten" in run("neighbours", graphed, "steep").out
    assert "try 'steep'" in run("neighbours", graphed, "stepe").err


def test_a_segments_labels_are_printed_in_words(run, graphed):
    words = run("labels", graphed, "tyre_0", "--at", "0:17", "--json").json
    labels = words["labels"]
    assert (words["start"], words["end"], labels["vnm"][0]) == (16, 20, "swap")
    assert "tyre" in labels["vtm-articles"]
    assert set(STEPS["tyre"]) <= set(labels["tcl-articles"])
    assert (labels["nrl-out-1"][0], labels["nrl-in-1"][0]) == ("lower", "lift")
    assert "2 steps later" in run("labels", graphed, "tyre_0").out
    assert "test videos are left out" in run("labels", graphed, "tyre_7").err
    assert "outside tyre_0" in run("labels", graphed, "tyre_0", "--at", 900).err


def test_test_videos_and_validation_labels_stay_out(graphed):
    corpus, built = Corpus.open(graphed), build_graph(graphed)
    learnt, held = hold_out(corpus.side("train"), "default", 0)
    assert held
    assert set(built.graph.segments.videos) == {video.name for video in learnt + held}
    assert set(built.labelled_from) == {video.fingerprint for video in learnt}


def test_a_stale_graph_is_rebuilt_and_a_current_one_is_not(
    run, graphed, procedures, tmp_path, monkeypatch
):
    first = run("graph", graphed, "--json").json
    with monkeypatch.context() as patch:
        patch.delattr("stepsight.graph.construction.construct")
        assert run("graph", graphed, "--json").json == first
    assert run("graph", graphed, "--edge-threshold", 1500, "--json").json["edges"] < first["edges"]

    np.save(tmp_path / "more.npy", simulated_rows("tea", STEPS["tea"], 77))
    stepsight.add(graphed, [tmp_path / "more.npy"])
    assert run("labels", graphed, "more", "--json").json["labels"]["vnm"][0] == "boil"

    procedures.write_text(json.dumps({"tea": STEPS["tea"]}))
    assert build_graph(graphed, procedures, settings=PLAIN).summary()["steps"] == 6

    graph_file(graphed).write_bytes(graph_file(graphed).read_bytes()[:500])
    assert "is damaged" in run("graph", graphed).err
    assert build_graph(graphed, procedures, settings=PLAIN).summary()["steps"] == 6


def test_supplied_vectors_match_and_supplied_sentences_merge(run, own_corpus, procedures, tmp_path):
    np.save(tmp_path / "v.npy", np.random.default_rng(0).normal(size=(18, WIDTH)))
    np.save(tmp_path / "s.npy", np.eye(18)[[*range(17), 5]])
    files = ["--vectors", tmp_path / "v.npy", "--sentences", tmp_path / "s.npy"]
    summary = run("graph", own_corpus, "--procedures", procedures, *files, "--json").json
    assert (summary["steps"], summary["nodes"], summary["vectors"]) == (18, 17, "supplied")
    assert run("labels", own_corpus, "tea_0", "--json").json["labels"]["vnm"][0] == "boil"
    assert run("neighbours", own_corpus, "serve", "--json").json["tasks"] == ["tea", "toast"]


def test_bad_input_is_explained_and_loses_nothing(run, graphed, procedures, tmp_path):
    chance, before = np.random.default_rng(0), contents(graphed)
    for name, rows in {
        "wide": chance.normal(size=(18, 512)),
        "few": chance.normal(size=(5, WIDTH)),
        "zero": np.zeros((18, WIDTH)),
        "same": chance.normal(size=(18, WIDTH)),
    }.items():
        np.save(tmp_path / f"{name}.npy", rows)
    (tmp_path / "empty.md").touch()
    (tmp_path / "other.txt").write_text("knit\npurl")
    for words, cause in [
        (["--procedures", tmp_path / "empty.md"], "empty.md: no procedure"),
        (["--procedures", tmp_path / "other.txt"], "no training video is labelled with"),
        (["--vectors", tmp_path / "wide.npy"], "from another space"),
        (
            ["--vectors", tmp_path / "same.npy", "--sentences", tmp_path / "same.npy"],
            "another space",
        ),
        (["--vectors", tmp_path / "few.npy"], "5 rows, but there are 18"),
        (["--vectors", tmp_path / "zero.npy"], "matches any written step"),
        (["--match-threshold", 1e6], "matches any written step"),
        (["--edge-threshold", 1e12], "lower the edge threshold"),
        (["--match-by", "text"], "features here are external"),
        (["--hops", 0], "hops"),
        (["--export", tmp_path / "graph.png"], ".graphml"),
    ]:
        status, _, err = run("graph", graphed, *words)
        assert (status, cause in err) == (2, True), err
    assert contents(graphed) == before
    shutil.rmtree(graphed / "graph")
    assert "has no graph" in run("neighbours", graphed, "boil").err


def test_exports_keep_text_as_text(run, own_corpus, procedures, tmp_path):
    odd = 'say "hi" <b> & \\N\uffff \\'
    procedures.write_text(json.dumps(STEPS | {"odd": ["boil", odd]}))
    edges = build_graph(own_corpus, procedures, settings=PLAIN).summary()["edges"]
    assert (
        run("graph", own_corpus, "-o", tmp_path / "g.graphml", "-o", tmp_path / "g.dot").status == 0
    )
    read = networkx.read_graphml(tmp_path / "g.graphml")
    assert (read.number_of_edges(), json.loads(read.nodes["19"]["headlines"])) == (
        edges,
        [odd.replace("\uffff", "\ufffd")],
    )
    assert read.edges["18", "19"] == {"weight": 1, "source": "articles"}
    dot = (tmp_path / "g.dot").read_text("utf-8")
    assert dot.count(" -> ") == edges
    assert '19 [label="say \\"hi\\" <b> &amp; \\\\N\ufffd \\\\",' in dot


@pytest.mark.slow
def test_stills_and_wikihow_from_pixels(run, data, tmp_path):
    with (data / "stills/stills.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "train"]
    pizzas = list(dict.fromkeys(row["video"] for row in rows if "pizza" in row["step"]))[:6]
    rows = [
        row | {"image": data / "stills" / row["image"]} for row in rows if row["video"] in pizzas
    ]
    table = write_csv(tmp_path / "stills.csv", [list(rows[0]), *(row.values() for row in rows)])
    stepsight.add(tmp_path / "c", steps=table)
    lines = (data / "wikihow/procedures.jsonl").read_text("utf-8").splitlines()
    about_pizza = [line for line in lines if "pizza" in json.loads(line)["task"].lower()][:2]
    (tmp_path / "some.jsonl").write_text("\n".join(lines[:4] + about_pizza), "utf-8")

    summary = run("graph", tmp_path / "c", "--procedures", tmp_path / "some.jsonl", "--json").json
    assert (summary["vectors"], summary["segments"]) == ("text", 18)
    built = build_graph(tmp_path / "c")
    firsts = built.labels.ranked["vnm"][built.labels.triple_of, 0]
    of_pizza = np.array(["Pizza" in built.graph.tasks_of(n)[0] for n in range(summary["nodes"])])
    assert of_pizza[firsts].mean() > 1.5 * of_pizza.mean()

    (tmp_path / "tyre.txt").write_text("Jack up the car\nLoosen the wheel nuts")
    refused = run("graph", tmp_path / "c", "--procedures", tmp_path / "tyre.txt")
    assert (refused.status, "matches any written step" in refused.err) == (2, True)
