import re

import pytest

import stepsight
from stepsight.corpus import Corpus
from stepsight.evaluation.html_report_data import Bin, Cases, binned, plan_windows, read_videos
from stepsight.protocols.windows import PROTOCOLS
from tests.making import STEPS, write_csv

ODD = "<script>alert(1)</script>"


@pytest.fixture
def mislabelled(own_corpus, tmp_path):
    """One test video whose second step has a name that the model cannot know."""
    steps = [ODD if step == "steep" else step for step in STEPS["tea"]]
    rows = [["tea_7", "tea", step, 8 * at, 8 * at + 8] for at, step in enumerate(steps)]
    table = write_csv(tmp_path / "steps.csv", [["video", "task", "step", "start", "end"], *rows])
    stepsight.add(own_corpus, steps=table)
    return own_corpus


def section(page, name):
    return re.search(f'<section id="{name}">.*?</section>', page, re.DOTALL)[0]


def test_the_cases_find_a_planted_error_and_add_up_to_the_figures(model, mislabelled):
    loaded, corpus = stepsight.load(model), Corpus.open(mislabelled)
    videos, figures = corpus.side("test"), stepsight.evaluate(loaded, corpus, horizons=[3])
    windows = plan_windows(loaded, corpus, videos, PROTOCOLS["centred"], 3, None)
    cases = Cases(read_videos(loaded, corpus, videos), windows)
    assert cases.confused_seconds().most_common(1) == [(("tea", ODD, "steep"), 8)]
    assert cases.confused_plan_steps()["tea", ODD, "steep"] == 2
    assert cases.worst_videos(1)[0].name == cases.worst_windows(1)[0].video == "tea_7"
    rows = cases.by_task()  # the tasks are of one size
    assert [(row.task, row.videos, row.windows) for row in rows] == [
        (task, 2, 8) for task in sorted(STEPS)
    ]
    assert sum(row.success_rate for row in rows) / 3 == pytest.approx(
        figures["planning"]["3"]["success_rate"]
    )
    assert sum(row.frame_accuracy for row in rows) / 3 == pytest.approx(
        figures["understanding"]["frame_accuracy"]
    )


def test_calibration_bins():
    assert binned([(1.0, True), (0.5, True), (0.5, False)]) == [Bin(0.5, 0.5, 2), Bin(1, 1, 1)]


def test_the_page_is_self_contained_and_text_stays_text(run, model, mislabelled, tmp_path):
    figures = run("eval", model, mislabelled, "--report", tmp_path / "report.html", "--json").json
    page, entry = (tmp_path / "report.html").read_text(encoding="utf-8"), figures["planning"]["3"]
    low, high = entry["intervals"]["success_rate"]
    shown = f"{entry['success_rate']:.1f} <small>{low:.1f}\N{EN DASH}{high:.1f}"
    assert shown in section(page, "planning")
    assert all(task in section(page, "tasks") for task in STEPS)
    assert "&lt;script&gt;" in section(page, "confusions") and "tea_7" in section(page, "worst")
    assert section(page, "calibration").count("<svg") == 2
    assert not re.search(r"<script|<link|src=|href=|url\(|@import", page)


def test_a_diffusion_planner_has_its_curves(run, corpus, quick_recipe, tmp_path):
    planning = {"planner": "diffusion", "horizons": [3]}
    stepsight.train(
        corpus, tmp_path / "model", only="planning", recipes=[quick_recipe], planning=planning
    )
    assert run("eval", tmp_path / "model", corpus, "--report", tmp_path / "r.html").status == 0
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert ": loss" in section(page, "training") and "<polyline" in section(page, "training")
    assert 'id="understanding"' not in page


def test_a_model_that_only_reads_has_no_planning_part(run, corpus, tmp_path):
    stepsight.train(corpus, tmp_path / "model", only="understanding")
    assert run("eval", tmp_path / "model", corpus, "--report", tmp_path / "r.html").status == 0
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert 'id="planning"' not in page and "frame accuracy" in section(page, "understanding")


def test_another_kind_of_file_is_never_written_over(run, model, corpus, tmp_path):
    (tmp_path / "steps.csv").write_text("kept")
    outcome = run("eval", model, corpus, "--report", tmp_path / "steps.csv")
    assert outcome.status == 2 and "ending in .html" in outcome.err
    assert (tmp_path / "steps.csv").read_text() == "kept"
