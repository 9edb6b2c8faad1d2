import json

import pytest

import stepsight
from stepsight import Corpus
from stepsight.fitting import Fitting
from stepsight.pretraining.adapter import FILE_NAME, stored_adapter
from tests.making import STEPS, simulated_rows

TYRE = simulated_rows("tyre", STEPS["tyre"], seed=99)


@pytest.fixture
def pretrained(own_corpus, tmp_path):
    (tmp_path / "steps.json").write_text(json.dumps(STEPS))
    stepsight.build_graph(own_corpus, tmp_path / "steps.json", settings={"merge_distance": 0})
    stepsight.pretrain(own_corpus, settings={"schedule": {"steps": 20, "epochs": 0}})
    return own_corpus


def test_an_adapter_that_hurts_is_left_out(pretrained):
    corpus = Corpus.open(pretrained)
    adapter = stored_adapter(corpus)
    adapter.module.whitener.matrix[:, 1:] = 0  # only one direction of the features survives
    adapter.save(pretrained / FILE_NAME, corpus.space)
    manifest = stepsight.train(pretrained).manifest
    assert (manifest.adapted, manifest.adapter) == ([], None)
    trials = manifest.validation["adapter"]
    assert trials.keys() == {"graph", "reader"}
    assert all(trial["with"] < trial["without"] for trial in trials.values())


def test_an_adapter_that_is_chosen_travels_with_the_model(pretrained, tmp_path, monkeypatch):
    decide = Fitting._decide
    monkeypatch.setattr(
        Fitting, "_decide", lambda self, part, plain, _: decide(self, part, plain, plain + 1)
    )
    trained = stepsight.train(pretrained, tmp_path / "m", head="mlp")
    (pretrained / FILE_NAME).unlink()
    loaded = stepsight.load(tmp_path / "m")
    assert loaded.manifest.adapted == ["graph", "reader", "heads"]
    assert loaded.plan(TYRE[2:5], TYRE[19:22], 3) == trained.plan(TYRE[2:5], TYRE[19:22], 3)
    assert loaded.plan(TYRE[2:5], TYRE[19:22], 3)[0].steps == STEPS["tyre"][:3]
    assert [one.step for one in loaded.steps(TYRE).segments] == STEPS["tyre"]
    assert loaded.recognize(TYRE[8:16])[0].step == "lift"
