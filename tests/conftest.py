import json
import os
import shutil
import tarfile
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

import stepsight
from stepsight.cli import main
from tests.making import write_simulated

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=100, database=None
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Downloaded models are shared with the user; text embeddings and mirrors are not."""
    from huggingface_hub import constants

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", constants.HF_HOME)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def two_threads():
    """`make test` gives each of its processes one."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def run(capsys, monkeypatch):
    """Run the command line in this process."""
    monkeypatch.setenv("STEPSIGHT_DEVICE", os.environ.get("STEPSIGHT_DEVICE", ""))  # put back after

    def command(*words):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(word) for word in words])
        return Outcome(stopped.value.code, *capsys.readouterr())

    return command


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("STEPSIGHT_DATA"):
        pytest.skip("STEPSIGHT_DATA does not name the folder of real data sets")
    return Path(os.environ["STEPSIGHT_DATA"])


@pytest.fixture(scope="session")
def benchmark_labels(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    with tarfile.open(data / "benchmark_labels.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    return write_simulated(tmp_path_factory.mktemp("simulated"))


@pytest.fixture(scope="session")
def corpus(simulated, tmp_path_factory):
    """Shared by many tests: use `own_corpus` to change it."""
    folder = tmp_path_factory.mktemp("stored") / "corpus"
    stepsight.add(folder, [simulated / "features"], steps=simulated / "steps.csv")
    return folder


@pytest.fixture
def own_corpus(corpus, tmp_path):
    return Path(shutil.copytree(corpus, tmp_path / "corpus"))


@pytest.fixture(scope="session")
def model(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored") / "model"
    stepsight.train(corpus, folder)
    return folder


@pytest.fixture(scope="session")
def diffusion_model(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored") / "model"
    stepsight.train(corpus, folder, only="planning", planning={"guided": False, "refit": False})
    return folder


@pytest.fixture
def own_model(model, tmp_path):
    return Path(shutil.copytree(model, tmp_path / "model"))


@pytest.fixture(scope="session")
def quick_recipe(tmp_path_factory):
    path = tmp_path_factory.mktemp("recipes") / "quick.toml"
    path.write_text(
        "[planning]\nplanner = 'diffusion'\nsamples = 8\n"
        "schedule = { steps = 30, epochs = 0, batch = 32, checks = 2 }\n"
        "classifier_schedule = { steps = 30, epochs = 0, batch = 32, checks = 2 }\n"
    )
    return path


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """A folder with an untrained SigLIP of 32 dimensions."""
    import torch
    from transformers import SiglipConfig, SiglipImageProcessorPil, SiglipModel

    folder = tmp_path_factory.mktemp("tiny_encoder")
    tower = {
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    torch.manual_seed(0)
    config = SiglipConfig(
        text_config=tower | {"vocab_size": 64},
        vision_config=tower | {"image_size": 32, "patch_size": 16},
    )
    SiglipModel(config).save_pretrained(folder)
    SiglipImageProcessorPil(size={"height": 32, "width": 32}).save_pretrained(folder)
    return folder
