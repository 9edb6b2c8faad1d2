from dataclasses import replace

import pytest

from stepsight.corpus import Corpus, Video
from stepsight.evaluation import paprika_tables
from stepsight.evaluation.published import published_recognition
from stepsight.evaluation.reproduce import reproduce
from stepsight.types import FeatureSpace


@pytest.fixture
def recipe(tmp_path):
    (tmp_path / "quick.toml").write_text(
        "graph = { segment_seconds = 4, merge_distance = 0 }\n"
        "pretraining.schedule = { steps = 3, epochs = 0, batch = 16, checks = 1 }\n"
        "heads.schedule = { steps = 3, epochs = 0, batch = 16, checks = 1 }\n"
    )
    return tmp_path / "quick.toml"


def test_table_1_and_its_matrix_on_any_corpus(run, corpus, tmp_path, recipe, monkeypatch):
    words = ["reproduce", corpus, "-o", tmp_path, "--seeds", 1, "--recipe", recipe, "--json"]
    words += ["--table", "paprika", "--table", "paprika-matrix"]
    tables = run(*words).json["tables"]
    assert len(tables["paprika"]["cells"]) == 12 * 6
    assert "DS is left out: it needs subtitles." in tables["paprika"]["notes"]
    own, other = (
        [cell["mean"] for cell in tables["paprika"]["cells"] if cell["row"] == row]
        for row in ("VNM", "No adapter")
    )
    matrix = {(one["row"], one["column"]): one["mean"] for one in tables["paprika-matrix"]["cells"]}
    assert matrix["VNM", "No adapter"] == sum(a >= b for a, b in zip(own, other)) / 6
    assert (tmp_path / "paprika-matrix.png").stat().st_size
    monkeypatch.delattr(paprika_tables, "train_on_clips")
    assert run(*words).json["tables"] == tables


def test_few_labels_means_few_labels_everywhere(corpus, tmp_path, recipe, monkeypatch):
    graphs, construct = [], paprika_tables.construct
    monkeypatch.setattr(paprika_tables, "_ONE_OF_EACH", ["All four"])
    monkeypatch.setattr(
        paprika_tables, "construct", lambda *given: graphs.append(construct(*given)) or graphs[-1]
    )
    reproduce(corpus, tmp_path, tables=["paprika-few"], seeds=2, recipes=[recipe])
    training = {video.name for video in Corpus.open(corpus).side("train")}
    assert [set(built.graph.segments.videos) for built in graphs] == [training] * 2
    assert [len(built.labelled_from) for built in graphs] == [6, 6]
    assert graphs[0].labelled_from != graphs[1].labelled_from


def test_the_papers_recipe_runs_with_another_pretraining_corpus(
    corpus, own_corpus, tmp_path, recipe
):
    (tmp_path / "scale.toml").write_text("graph = { match_threshold = 1, edge_threshold = 100 }")
    recipes = ["paprika", recipe, tmp_path / "scale.toml"]
    result = reproduce(
        corpus, tmp_path, tables=["paprika-heads"], seeds=1, recipes=recipes, pretrain_on=own_corpus
    )
    assert len(result.tables[0].cells) == 2 * 6


def test_published_figures_need_the_papers_two_corpora(tmp_path):
    def named(benchmark, count):
        videos = dict.fromkeys(map(str, range(count)), Video("v", 1, "f", "features"))
        return Corpus(tmp_path, FeatureSpace("s3d", 512, 1 / 3.2), videos, (), benchmark)

    coin, subset = named("coin", 10070), named("howto100m", 85000)
    assert published_recognition(coin, subset)["All four"][2] == 85.31
    assert not published_recognition(coin, None)
    assert not published_recognition(coin, named("howto100m", 6))
    assert not published_recognition(replace(coin, benchmark="crosstask"), subset)
