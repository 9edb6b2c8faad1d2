import csv
import json

import numpy as np
import pytest

import stepsight
from stepsight.evaluation import planning_tables
from stepsight.evaluation.tables import Cell, ResultTable


@pytest.mark.slow
def test_every_table_is_written_and_a_second_run_trains_nothing(
    run, corpus, tmp_path, quick_recipe, monkeypatch
):
    words = [
        "reproduce",
        corpus,
        "-o",
        tmp_path,
        "--seeds",
        2,
        "--horizon",
        3,
        "--recipe",
        quick_recipe,
        "--json",
    ]
    words += [
        word for name in planning_tables.TABLES if name != "text" for word in ("--table", name)
    ]
    first = run(*words).json
    for name, table in first["tables"].items():
        assert all(
            (tmp_path / f"{name}.{suffix}").stat().st_size for suffix in ("md", "json", "tex")
        )
        rows = list(csv.DictReader((tmp_path / f"{name}.csv").read_text().splitlines()))
        assert {(row["seeds"], row["published"]) for row in rows} == {("2", "")}
        assert table["protocol"] == ("single" if name == "protocol2" else "centred")
    assert {path.name for path in tmp_path.glob("*.png")} == {"subsets.png", "training.png"}
    assert "T=3 ModeRec" in (tmp_path / "uncertainty.md").read_text()

    monkeypatch.delattr(planning_tables, "train_model")
    assert run(*words).json == first


def test_a_table_that_needs_captions_says_so(run, corpus, tmp_path):
    status, _, err = run("reproduce", corpus, "-o", tmp_path, "--table", "text")
    assert status == 2
    assert "needs captions" in err


def test_table_forms():
    table = ResultTable("t", "50% & more", "pdpp", cells={("a_b", "SR"): Cell((1.0, 3.0), 2.5)})
    assert "| a_b | 2.00 ± 1.41 [2.50] |" in table.markdown()
    assert r"a\_b & 2.00 $\pm$ 1.41 {[}2.50{]} \\" in table.latex()
    assert r"50\% \& more" in table.latex()


@pytest.mark.parametrize(
    ("protocol", "windows", "success"), [("centred", 24, 50), ("single", 6, 100)]
)
def test_exported_windows_come_back_as_predictions(
    run, corpus, tmp_path, protocol, windows, success
):
    run("windows", corpus, "-o", tmp_path / "w.npz", "--protocol", protocol)
    with np.load(tmp_path / "w.npz") as arrays:
        assert arrays["test_start"].shape == (windows, 3, 24)
        assert set(arrays["train_video"]).isdisjoint(arrays["test_video"])
        plans = arrays["test_steps"]
    plans[::2, -1] = plans[::2, 0]  # `single` does not score the last step
    np.save(tmp_path / "p.npy", plans)
    report = run(
        "eval", corpus, "--predictions", tmp_path / "p.npy", "--protocol", protocol, "--json"
    ).json
    assert report["planning"]["3"]["success_rate"] == success


def test_sampled_predictions_get_the_distribution_metrics(corpus, tmp_path):
    stepsight.export_windows(corpus, tmp_path / "w.npz", 4)
    truth = np.load(tmp_path / "w.npz")["test_steps"]
    np.savez(
        tmp_path / "p.npz", predictions=np.stack([truth[:, ::-1], truth, truth, truth], axis=1)
    )
    entry = stepsight.score_predictions(tmp_path / "p.npz", corpus)["planning"]["4"]
    assert (entry["success_rate"], entry["mode_precision"], entry["mode_recall"]) == (100, 75, 100)
    assert json.dumps(entry)


@pytest.mark.parametrize(
    ("plans", "cause"),
    [
        (np.zeros((5, 3), int), "24 test windows"),
        (np.full((24, 3), 99), "step ids run"),
        (np.zeros((24, 3)), "integers"),
    ],
)
def test_predictions_that_do_not_fit_are_refused(run, corpus, tmp_path, plans, cause):
    np.save(tmp_path / "p.npy", plans)
    status, _, err = run("eval", corpus, "--predictions", tmp_path / "p.npy")
    assert status == 2
    assert cause in err
