import json
import shutil
from collections import Counter

import pytest

import stepsight
from benchmarks.simulated import write_features
from stepsight import Corpus
from stepsight.evaluation.published import published
from stepsight.formats.benchmarks import read_benchmark
from tests.making import write_video


@pytest.fixture
def root(benchmark_labels, tmp_path):
    return lambda name: shutil.copytree(benchmark_labels / name, tmp_path / name)


def test_videos_without_features_are_named_and_the_rest_import(run, root, tmp_path):
    niv = root("niv")
    write_features("niv", niv, width=8, keep=lambda video: video.name != "changing_tire_0001")
    status, out, err = run("import", "niv", niv, tmp_path / "c")
    assert status == 0
    assert "Added 141 videos" in out
    assert "no file for 1 labelled video: changing_tire_0001" in err
    info = run("info", tmp_path / "c", "--json").json
    assert (info["tasks"], info["distinct_steps"], info["benchmark"]) == (5, 48, "niv")


def test_crosstask_imports_its_three_splits(root, tmp_path):
    crosstask = root("crosstask")
    write_features("crosstask", crosstask, width=2)
    stepsight.import_benchmark("crosstask", crosstask, tmp_path / "c")
    info = Corpus.open(tmp_path / "c").summary()
    assert (info["videos"], info["tasks"]) == (4700, 83)
    assert info["splits"]["default"] == {"test": 805, "train": 1943}
    assert info["splits"]["single"] == {"test": 360, "train": 2390}
    sizes = Counter(video.labels.task for video in read_benchmark("crosstask", crosstask))
    assert info["splits"]["recognition"]["train"] == sum(
        int(0.8 * size + 1e-9) for size in sizes.values()
    )


def test_coins_official_file_serves_alone(benchmark_labels, tmp_path):
    entries = json.loads((benchmark_labels / "coin/coin_test_30.json").read_text())[:20]
    entries += json.loads((benchmark_labels / "coin/coin_train_70.json").read_text())[:30]
    (tmp_path / "COIN.json").write_text(
        json.dumps({"database": {k: v for e in entries for k, v in e.items()}})
    )
    write_features("coin", tmp_path, width=4)
    stepsight.import_benchmark("coin", tmp_path, tmp_path / "c")
    assert Corpus.open(tmp_path / "c").summary()["splits"]["default"] == {"test": 20, "train": 30}


def test_coin_keeps_one_step_for_each_of_its_ids(benchmark_labels):
    videos = read_benchmark("coin", benchmark_labels / "coin")
    assert len({label.step.casefold() for video in videos for label in video.labels.steps}) == 768


def test_raw_videos_stand_in_for_features_or_sit_beside_them(root, tmp_path, tiny_encoder):
    niv = root("niv")
    (niv / "videos").mkdir()
    file = write_video(niv / "videos/changing_tire_0001.mp4", range(200))
    stepsight.import_benchmark("niv", niv, tmp_path / "raw", encoder=str(tiny_encoder))
    assert Corpus.open(tmp_path / "raw").videos["changing_tire_0001"].rows == 200
    write_features("niv", niv, width=8)
    stepsight.import_benchmark("niv", niv, tmp_path / "both")
    both = Corpus.open(tmp_path / "both")
    assert (both.space.dimension, both.videos["changing_tire_0001"].sources) == (8, (str(file),))


def test_a_wrong_root_is_explained(run, benchmark_labels, tmp_path):
    assert "niv_action_idx.json: no such file" in run("import", "niv", tmp_path, tmp_path / "c").err
    assert "--features" in run("import", "niv", benchmark_labels / "niv", tmp_path / "c").err
    assert not (tmp_path / "c").exists()


def test_published_figures_need_the_same_data_features_and_protocol(root, tmp_path, quick_recipe):
    """The features are simulated; naming them s3d here only exercises the rule."""
    niv = root("niv")
    write_features("niv", niv)
    stepsight.import_benchmark("niv", niv, tmp_path / "unnamed")
    stepsight.import_benchmark("niv", niv, tmp_path / "named", encoder="s3d")
    assert published(Corpus.open(tmp_path / "unnamed"), "pdpp") == {}
    assert published(Corpus.open(tmp_path / "named"), "single") == {}
    result = stepsight.reproduce(
        tmp_path / "named",
        tmp_path / "out",
        tables=["main"],
        seeds=1,
        horizons=[3],
        recipes=[quick_recipe],
    )
    cells = result.tables[0].cells
    assert cells["PDPP", "T=3 SR"].published == 31.25
    assert (cells["P3IV", "T=3 SR"].published, cells["P3IV", "T=3 SR"].values) == (24.68, ())
    assert cells["Masked diffusion (no text)", "T=3 SR"].published is None
