import argparse
import json
import os
import pickle
from functools import partial

import numpy as np
import pytest
import torch
from scipy import sparse
from torch.nn import functional

import stepsight
from stepsight.corpus import Corpus
from stepsight.corpus.subtitles import add_subtitles
from stepsight.graph.building import build_graph
from stepsight.graph.material import graph_videos
from stepsight.pretraining import running, training
from stepsight.pretraining.adapter import Adapter, stored_adapter
from stepsight.pretraining.distant import subtitle_steps
from stepsight.pretraining.objectives import LIGHT_WIDTH, LightHead, PaperHead
from stepsight.pretraining.running import pretrain
from stepsight.pretraining.settings import AdapterShape
from stepsight.training.journal import Journal
from tests.making import STEPS, WIDTH

QUICK = {"schedule": {"steps": 30, "epochs": 0, "batch": 64, "checks": 3, "warmup": 2}}


@pytest.fixture
def graphed(own_corpus, tmp_path):
    (tmp_path / "tasks.json").write_text(json.dumps(STEPS))
    settings = {"segment_seconds": 4, "merge_distance": 0}
    build_graph(own_corpus, tmp_path / "tasks.json", settings=settings)
    return own_corpus


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


def test_the_papers_networks_have_the_papers_sizes():
    with torch.device("meta"):
        adapter = Adapter(AdapterShape(dimension=512, whiten=False, skip=False))
        heads = [("vnm", 10038)] * 6 + [("vtm-articles", 1053), ("vtm-videos", 1059)]
        total = count(adapter) + sum(count(PaperHead(name, 512, size)) for name, size in heads)
    assert (count(adapter), total) == (131_712, 387_442_530)


def test_sparse_losses_equal_dense_cross_entropy():
    torch.manual_seed(0)
    dense, features = (torch.rand(16, 40) < 0.2).float(), torch.randn(16, LIGHT_WIDTH)
    dense[3] = 0
    targets = sparse.csr_array(dense.numpy() > 0)
    paper, light = PaperHead("vnm", LIGHT_WIDTH, 40), LightHead(40, 8, 0)
    entropy = partial(functional.binary_cross_entropy_with_logits, target=dense)
    torch.testing.assert_close(paper(features, targets), entropy(paper.layers(features)))
    exact = entropy(features @ light.weight.T + light.bias) * 40 / 8
    torch.testing.assert_close(light(features, targets), exact)
    light.negatives = 10
    drawn = torch.stack([light(features, targets) for _ in range(400)])
    assert drawn.std() > 0.01
    assert abs(drawn.mean() - exact) < 4 * drawn.std() / 20


@pytest.mark.parametrize(
    ("words", "labels"),
    [
        (["--objective", "vsm", "--heads", "paper"], ["vsm"]),
        (["--objective", "VNM,tcl"], ["vnm", "tcl-articles", "tcl-videos"]),
        (
            ["--objective", "nrl", "--hops", 3],
            [f"nrl-{way}-{hop}" for way in ("out", "in") for hop in (1, 2, 3)],
        ),
    ],
)
def test_any_set_of_objectives_trains(run, graphed, tmp_path, words, labels):
    (recipe := tmp_path / "r.toml").write_text("pretraining.schedule = { steps = 60, batch = 64 }")
    summary = run("pretrain", graphed, *words, "--recipe", recipe, "--json").json
    assert summary["labels"] == labels
    assert summary["losses"][-1] < 0.8 * summary["losses"][0]
    corpus = Corpus.open(graphed)
    adapter = stored_adapter(corpus)
    assert adapter.trained_on == {video.fingerprint for video in corpus.side("train")}
    assert adapter.labelled_from < adapter.trained_on
    assert adapter.module(torch.zeros(2, 3, WIDTH)).shape == (2, 3, WIDTH)


def test_a_killed_run_resumes_and_ends_as_an_undisturbed_one(graphed, monkeypatch):
    expected = pretrain(graphed, settings=QUICK).module.state_dict()
    (graphed / "adapter.safetensors").write_bytes(b"cut short")
    monkeypatch.setattr(running, "Journal", partial(Journal, checkpoint_seconds=0))
    steps, loss = [], training.Pretrainer.loss

    def killed_once(self, step):
        steps.append(step)
        if len(steps) == 17:
            raise KeyboardInterrupt
        return loss(self, step)

    monkeypatch.setattr(training.Pretrainer, "loss", killed_once)
    with pytest.raises(KeyboardInterrupt):
        pretrain(graphed, settings=QUICK)
    resumed = pretrain(graphed, settings=QUICK)
    pretrain(graphed, settings=QUICK)  # nothing is left to do
    assert steps == [*range(1, 18), *range(17, 31)]
    torch.testing.assert_close(resumed.module.state_dict(), expected, rtol=0, atol=0)
    assert pretrain(graphed, settings=QUICK, seed=1).identity != resumed.identity


def test_mistakes_are_explained(run, graphed, corpus):
    assert "has no graph" in run("pretrain", corpus).err
    assert "choose from" in run("pretrain", graphed, "--objective", "mlm").err
    assert "DS needs subtitles" in run("pretrain", graphed, "--objective", "ds").err


def test_ds_labels_come_from_what_is_said(run, graphed, tmp_path):
    (folder := tmp_path / "said").mkdir()
    cue = "1\n00:00:04,000 --> 00:00:08,000\nnow get the water boiling\n"
    for name in ("tea_0.en.srt", "nobody.srt"):
        (folder / name).write_text(cue)
    status, _, err = run("subtitles", graphed, folder)
    assert (status, "nobody.srt: the corpus has no video" in err) == (1, True)
    corpus, built = Corpus.open(graphed), build_graph(graphed)
    steps = subtitle_steps(corpus, graph_videos(corpus, built.inputs.settings), built)
    assert np.flatnonzero(steps[:, 0] >= 0).tolist() == [built.graph.segments.at("tea_0", 5)]
    assert built.graph.steps[steps[1, 0]] == "boil"

    ds = QUICK | {"objectives": ["ds"]}
    assert pretrain(graphed, settings=ds).summary["segments"] == 1
    add_subtitles(graphed, [(folder / "nobody.srt").rename(folder / "tea_1.srt")])
    assert pretrain(graphed, settings=ds).summary["segments"] == 2


def test_a_paprika_checkpoint_gives_the_same_function(run, own_corpus, tmp_path):
    layers = torch.nn.Sequential(
        torch.nn.Linear(WIDTH, 8), torch.nn.ReLU(), torch.nn.Linear(8, WIDTH)
    )
    state = {f"module.adapter.{key}": value for key, value in layers.state_dict().items()}
    state["module.answer_head_VNM.0.weight"] = torch.ones(4, 4)
    optimiser = torch.optim.Adam(layers.parameters()).state_dict()
    settings = argparse.Namespace(device=torch.device("cpu"), rate=np.float64(1))
    file = tmp_path / "Adapter.pth"
    torch.save({"cfg": settings, "epoch": 9, "state_dict": state, "optimizer": optimiser}, file)
    assert run("pretrain", own_corpus, "--from", file).status == 0
    rows = torch.randn(5, WIDTH)
    torch.testing.assert_close(stored_adapter(Corpus.open(own_corpus)).module(rows), layers(rows))

    np.save(tmp_path / "other.npy", np.ones((4, 7)))
    stepsight.add(tmp_path / "other", [tmp_path / "other.npy"])
    assert "24 wide" in run("pretrain", tmp_path / "other", "--from", file).err
    assert "24 wide" in run("pretrain", tmp_path / "other", "--from", own_corpus).err
    torch.save({"state_dict": {"encoder.0.weight": torch.ones(1)}}, file)
    assert "lacks 'adapter.0.weight'" in run("pretrain", own_corpus, "--from", file).err


def test_pickled_code_is_refused_and_never_run(run, graphed, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"cfg": MakesFolder()}, tmp_path / "a.pth")
    (tmp_path / "steps.pickle").write_bytes(pickle.dumps(MakesFolder()))
    for words in (["pretrain", "--from", "a.pth"], ["graph", "--vectors", "steps.pickle"]):
        status, _, err = run(words[0], graphed, words[1], tmp_path / words[2])
        assert (status, "mkdir" in err) == (2, True)
    assert not (tmp_path / "ran").exists()
