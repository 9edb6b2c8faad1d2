"""Pre-training on a corpus that is larger than the pool of segments in memory."""

import tracemalloc
from collections import Counter
from functools import partial

import numpy as np
import pytest
import torch

import stepsight
from stepsight.corpus import Corpus
from stepsight.graph.material import graph_videos, segments_of
from stepsight.pretraining.settings import PretrainSettings
from stepsight.pretraining.stream import SegmentStream
from stepsight.pretraining.training import Pretrainer, train_adapter
from stepsight.training.journal import Journal

WIDTH, VIDEOS, MEGABYTE = 64, 160, 2**20
SETTINGS = PretrainSettings(pool_megabytes=1, objectives=("vnm",), noise=0, scene_noise=0).changed(
    {"schedule": {"steps": 1, "epochs": 2, "batch": 512}}
)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A corpus with about twelve pools of segments, and its graph."""
    folder, chance = tmp_path_factory.mktemp("large"), np.random.default_rng(0)
    looks = chance.normal(size=(8, WIDTH)).astype(np.float32)
    for video in range(VIDEOS):
        shown = looks[chance.integers(8, size=chance.integers(10, 590))]
        rows = shown + 0.3 * chance.normal(size=shown.shape)
        np.save(folder / f"{video}.npy", rows.astype(np.float32))
    stepsight.add(folder / "corpus", sorted(folder.glob("*.npy")))
    np.save(folder / "looks.npy", looks)
    (folder / "steps.txt").write_text("".join(f"{at + 1}. step {at}\n" for at in range(8)))
    settings = {"segment_seconds": 1, "merge_distance": 0}
    built = stepsight.build_graph(
        folder / "corpus", folder / "steps.txt", vectors=folder / "looks.npy", settings=settings
    )
    return Corpus.open(folder / "corpus"), built


def trained(large, settings=SETTINGS, journal=None):
    return train_adapter(*large, settings, seed=0, journal=journal or Journal())


def test_each_pass_offers_every_usable_segment_once_in_a_new_order(large):
    corpus, built = large
    videos = graph_videos(corpus, built.inputs.settings)
    everything = np.concatenate(list(segments_of(corpus, videos, 1)))
    usable = np.arange(len(everything)) % 3 > 0
    usable[: built.graph.segments.starts[2]] = False
    stream = SegmentStream(corpus, videos, built, usable, SETTINGS, seed=0)
    turns = Counter()
    for step in range(1, stream.steps + 1):
        rows, numbers = stream.pool_at(step)
        assert rows.nbytes <= MEGABYTE
        assert np.array_equal(rows, everything[numbers])
        turns[tuple(numbers)] += 1
    pools = list(turns)
    assert len(pools) == 16
    assert max(turns.values()) - min(turns.values()) <= 1
    for one_pass in (pools[:8], pools[8:]):
        assert np.array_equal(np.sort(np.concatenate(one_pass)), np.flatnonzero(usable))


def test_memory_stays_near_one_pool_and_it_learns_as_well(large):
    def peak_and_loss(megabytes):
        tracemalloc.start()  # it counts numpy's arrays, which hold all segments
        try:
            adapter = trained(large, SETTINGS.changed({"pool_megabytes": megabytes}))
            return tracemalloc.get_traced_memory()[1] / MEGABYTE, adapter.summary["losses"][-1]
        finally:
            tracemalloc.stop()

    torch.optim.AdamW([torch.zeros(1)])  # its first use imports much
    (held, held_loss), (streamed, streamed_loss) = peak_and_loss(100), peak_and_loss(1)
    assert held > 11
    assert streamed < 3
    assert streamed_loss == pytest.approx(held_loss, rel=0.1)


def test_a_streamed_run_resumes_within_a_pool(large, tmp_path, monkeypatch):
    settings = SETTINGS.changed({"schedule": {"epochs": 0, "steps": 48}})
    train = partial(trained, large, settings)
    expected, journal = train(), Journal(tmp_path / "resume", checkpoint_seconds=0)
    steps, loss = [], Pretrainer.loss

    def killed_once(self, step):
        steps.append(step)
        if len(steps) == 30:
            raise KeyboardInterrupt
        return loss(self, step)

    monkeypatch.setattr(Pretrainer, "loss", killed_once)
    with pytest.raises(KeyboardInterrupt):
        train(journal)
    resumed = train(journal)
    assert steps == [*range(1, 31), *range(30, 49)]
    torch.testing.assert_close(
        resumed.module.state_dict(), expected.module.state_dict(), rtol=0, atol=0
    )
