"""Paprika's folder layouts, filled with simulated arrays."""

import json
import pickle

import numpy as np

from stepsight.corpus import Corpus
from stepsight.graph.building import build_graph
from stepsight.pretraining.running import pretrain
from stepsight.protocols.clips import recognition_split


def write_video_folder(folder, segments, times=3.2):
    folder.mkdir(parents=True)
    np.save(folder / "video.npy", segments)
    np.save(folder / "segment_time.npy", times * np.arange(3 * len(segments)).reshape(-1, 3))


def test_howto100m_and_wikihow_files_make_a_graph_and_a_ds_adapter(run, tmp_path):
    chance, looks = np.random.default_rng(0), 4 * np.eye(4, 16, dtype=np.float32)
    shown = np.repeat([0, 1, 3], 4)  # twelve segments, whose names would not sort by time
    for name in ("a", "b", "c"):
        segments = looks[shown, None] + chance.normal(0, 0.01, (12, 3, 16))
        write_video_folder(tmp_path / "ht/feats" / name, segments)
    np.save(tmp_path / "ht/feats/a/text_mpnet.npy", np.eye(4)[shown, None].repeat(3, 1))
    write_video_folder(tmp_path / "ht/feats/flat", np.ones((2, 16)))
    write_video_folder(tmp_path / "ht/feats/slow", np.ones((2, 3, 16)), times=5)
    (tmp_path / "ht/HowTo100M_v1.csv").write_text("video_id,rank,task_id\na,1,7\nb,1,7\nz,1,7\n")
    (tmp_path / "ht/task_ids.csv").write_text("7\tMake Tea\n")
    words = ["import", "howto100m", tmp_path / "ht", tmp_path / "c", "--encoder", "s3d"]
    status, out, err = run(*words)
    assert (status, "Added 3 videos" in out, err.count("skipped")) == (1, True, 2)
    assert "3 already there" in run(*words).out

    (wiki := tmp_path / "wiki").mkdir()
    article = [{"headline": text} for text in ("boil", "steep", "", "pour")]
    (wiki / "step_label_text.json").write_text(json.dumps([article]))
    (wiki / "step_embeddings.pickle").write_bytes(pickle.dumps(looks))
    np.save(wiki / "mpnet_feat.npy", np.eye(4))
    files = {"vectors": wiki / "step_embeddings.pickle", "sentences": wiki / "mpnet_feat.npy"}
    settings = {"match_threshold": 10, "edge_threshold": 10}
    built = build_graph(tmp_path / "c", wiki, settings=settings, **files)
    assert sorted(zip(*built.graph.seen.nonzero())) == [(0, 1), (1, 2)]
    assert built.graph.segments.place(13) == ("b", 9.6, 19.2)
    assert built.labels.in_words(35)["labels"]["vtm-videos"] == ["Make Tea"]
    ds = {"objectives": ["ds"], "schedule": {"steps": 3}}
    assert pretrain(tmp_path / "c", settings=ds).summary["segments"] == 12


def test_coin_in_paprikas_layout_keeps_its_official_split(run, tmp_path):
    step = {"id": "1", "label": "boil", "segment": [0, 15]}
    database = {
        video: {"class": "Tea", "recipe_type": 0, "subset": subset, "annotation": [step]}
        for video, subset in (("x", "training"), ("y", "testing"), ("z", "testing"))
    }
    (tmp_path / "COIN.json").write_text(json.dumps({"database": database}))
    for number, video in enumerate("xy"):
        write_video_folder(tmp_path / "s3d" / video, np.arange(48).reshape(2, 3, 8) + number)
    added = run(
        "import", "coin", tmp_path, tmp_path / "c", "--features", tmp_path / "s3d", "--json"
    )
    assert (added.json["added"], added.json["labels_without_video"]) == (["x", "y"], ["z"])
    corpus = Corpus.open(tmp_path / "c")
    assert [video.name for video in corpus.side("test", split=recognition_split(corpus))] == ["y"]
    assert corpus.features(corpus.videos["x"]).ravel().tolist() == list(range(48))
    assert corpus.space.rate == 1 / 3.2
