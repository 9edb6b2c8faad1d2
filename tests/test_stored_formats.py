"""A corpus and models of each released format, which every later release must open.

They hold simulated features (tests/making.py). Never write them again: add a folder for a new
format, and keep these opening, unchanged or through a migration.
"""

import shutil
from pathlib import Path

import pytest

import stepsight
from stepsight import Corpus
from stepsight.corpus.captions import Captions
from stepsight.graph.store import graph_file, load_graph
from stepsight.pretraining.adapter import stored_adapter
from tests.making import STEPS, simulated_rows

TYRE = simulated_rows("tyre", STEPS["tyre"], seed=99)


@pytest.fixture(params=["format-1"])
def stored(request, tmp_path):
    return shutil.copytree(Path(__file__).parent / "fixtures" / request.param, tmp_path / "stored")


def test_the_corpus_opens_whole(stored):
    corpus = Corpus.open(stored / "corpus")
    summary = corpus.summary()
    assert [summary[key] for key in ("videos", "tasks", "labelled_steps", "seconds")] == [
        15,
        3,
        90,
        720,
    ]
    assert [label.step for label in corpus.videos["tyre_0"].steps] == STEPS["tyre"]
    assert stepsight.verify(corpus.path) == []
    assert Captions.of(corpus).phrases == {("tea_0", 4): "boiling water"}
    assert load_graph(graph_file(corpus.path)) is not None
    assert stored_adapter(corpus).shape.dimension == 24


@pytest.mark.parametrize("name", ["model", "diffusion-model"])
def test_the_models_open_and_answer(stored, name):
    model = stepsight.load(stored / name)
    assert model.plan(TYRE[2:5], TYRE[19:22], 3)[0].steps == STEPS["tyre"][:3]
    assert [one.step for one in model.steps(TYRE).segments] == STEPS["tyre"]
    assert model.recognize(TYRE[8:16])[0].step == "lift"
