"""Models as Hugging Face repositories: the card, what may be uploaded, and loading by name."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import ModelCard, constants
from huggingface_hub.utils import DEFAULT_IGNORE_PATTERNS, filter_repo_objects
from markdown_it import MarkdownIt

import stepsight
from stepsight import StepsightError, bundle
from stepsight.corpus.captions import TextSource
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.types import FeatureSpace
from tests import mock_hub
from tests.making import STEPS, WIDTH, simulated_rows

TYRE = simulated_rows("tyre", STEPS["tyre"], seed=99)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with mock_hub.serving() as served:
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, served.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", served.url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        yield served


def uploaded(folder):
    """The files that `hf upload` would send."""
    files = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
    return sorted(filter_repo_objects(files, ignore_patterns=DEFAULT_IGNORE_PATTERNS))


def assert_plans(model):
    assert stepsight.load(model).plan(TYRE[2:5], TYRE[19:22], 3)[0].steps == STEPS["tyre"][:3]


def test_the_card_says_what_the_model_is(model, tmp_path):
    card, loaded = ModelCard.load(model / "README.md"), stepsight.load(model)
    assert (card.data.library_name, card.data.base_model) == ("stepsight", None)
    assert "procedure-planning" in card.data.tags
    rate = loaded.manifest.validation["planning"]["success_rate"]["3"]
    assert f"| Plans of 3 steps right, graph planner | {rate:.1f} | 18 |" in card.text
    assert "not test figures" in card.text
    assert "| 18 | 3 | 18 | 0 |" in card.text

    loaded.manifest.features = FeatureSpace("google/siglip2", WIDTH, 1, "abc")
    loaded.save(tmp_path)
    assert ModelCard.load(tmp_path / "README.md").data.base_model == "google/siglip2"


def test_users_text_stays_text_in_the_card(model, tmp_path):
    loaded = stepsight.load(model)
    names, text = loaded.manifest.vocabulary, "a\n\n# <img src=x> ``` [b](http://c)\r{{ 7 * 7 }}"
    loaded.manifest.vocabulary = Vocabulary(False, (text,) * 3, (text,) * 18, names.members)
    loaded.manifest.features = FeatureSpace(text, WIDTH)
    loaded.save(tmp_path)
    page = MarkdownIt().render(ModelCard.load(tmp_path / "README.md").text)
    assert ("<img" in page, "href" in page, page.count("<h1>")) == (False, False, 1)
    assert "# &lt;img src=x&gt; ``` [b](http://c) {{ 7 * 7 }}" in page


def test_only_an_untouched_card_is_written_again(own_model, caplog):
    loaded, card = stepsight.load(own_model), own_model / "README.md"
    card.write_bytes(card.read_bytes().replace(b"\n", b"\r\n"))  # as git may check it out
    loaded.manifest.trained_on = ["one"]
    loaded.save(own_model)
    written = card.read_bytes()
    assert b"| 1 | 3 | 18 | 0 |" in written
    for own in (b"Mine \xff", b"", written + b"More.", written.replace(b"A stepsight", b"My")):
        card.write_bytes(own)
        loaded.save(own_model)
        assert card.read_bytes() == own
    assert "is yours, so it was kept" in caplog.text


def test_nothing_of_this_machine_would_be_uploaded(model, corpus, tmp_path):
    loaded, folder, home = stepsight.load(model), tmp_path / "m", tmp_path / "home"
    manifest = loaded.manifest
    manifest.features = FeatureSpace(str(home / "encoder"), WIDTH, 1, "abc")
    manifest.text = TextSource(str(home / "a/words"), None, str(home / "b/words"), None, 0)
    manifest.settings = manifest.settings.changed({"graph": {"sentence_encoder": str(home / "s")}})
    loaded.save(folder)
    bundle.checkpoints_folder(folder).mkdir()
    (bundle.checkpoints_folder(folder) / "denoiser.safetensors").touch()

    files = uploaded(folder)
    assert files == ["README.md", "model.json", bundle.read_manifest(folder)["weights"]]
    sent = b"".join((folder / name).read_bytes() for name in files)
    secrets = [str(home), str(corpus), *stepsight.Corpus.open(corpus).videos]
    assert [secret for secret in secrets if secret.encode() in sent] == []
    assert stepsight.load(folder).manifest.model_dump() == manifest.model_dump()
    shutil.rmtree(folder / ".cache")
    assert stepsight.load(folder).manifest.features.encoder == "./encoder"


def test_a_git_clone_loads_and_an_lfs_pointer_is_explained(own_model, tmp_path):
    git, clone = (
        ["git", "-c", "user.name=a", "-c", "user.email=a@b", "-C", own_model],
        tmp_path / "c",
    )
    for words in (["init"], ["add", "."], ["commit", "-m", "Add"], ["clone", ".", clone]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    assert {path.name for path in clone.iterdir()} == {".git", *uploaded(own_model)}
    assert_plans(clone)
    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"
    next(clone.glob("*.safetensors")).write_text(pointer)
    with pytest.raises(StepsightError, match="git lfs pull"):
        stepsight.load(clone)


def test_a_repository_is_downloaded_once_and_only_the_models_files(hub, run, own_model, tmp_path):
    (own_model / "other.safetensors").touch()
    hub.publish("lab/tyres", own_model)
    assert run("info", "hf://lab/tyres", "--json").json["tasks"] == 3
    assert {Path(path).name for path in hub.requests} == {"model.json"}
    assert_plans("hf://lab/tyres")
    weights = bundle.read_manifest(own_model)["weights"]
    assert {Path(path).name for path in hub.requests} == {"model.json", weights}

    hub.requests.clear()
    assert_plans("hf://lab/tyres")
    (snapshot,) = (tmp_path / "cache").glob("*/snapshots/*")
    assert (snapshot / weights).is_symlink()
    assert_plans(snapshot)
    assert hub.requests == []


def test_every_command_takes_a_repository(hub, run, model, corpus, tmp_path):
    hub.publish("lab/tyres", model)
    np.save(take := tmp_path / "take.npy", TYRE)
    for words in (
        ["plan", "MODEL", f"{take}@2", f"{take}@20"],
        ["eval", "MODEL", corpus, "--horizon", 3, "--report", tmp_path / "report.html"],
        ["search", corpus, "--step", "lift", "--model", "MODEL"],
        *([command, take, "--model", "MODEL"] for command in ("steps", "next", "check")),
    ):
        named, local = (
            run(*(given if word == "MODEL" else word for word in words), "--json").json
            for given in ("hf://lab/tyres", model)
        )
        assert named == local


def test_the_weights_are_of_the_manifests_commit(hub, model, diffusion_model):
    hub.publish("lab/tyres", model)
    assert bundle.summary("hf://lab/tyres")["planner"] == "auto"
    hub.publish("lab/tyres", diffusion_model)
    hub.publish("lab/tyres", diffusion_model, "v2")
    assert stepsight.load("hf://lab/tyres").diffusion is None
    assert stepsight.load("hf://lab/tyres@v2").diffusion is not None


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("plan out/model a.npy a.npy", "is written hf://out/model"),
        ("info out/model", "out/model"),
        ("info hf://model", "hf://model: write hf://OWNER/NAME"),
        ("train CORPUS -o s3://out/model", "must be on a disk"),
        ("train CORPUS -o hf://out/model", "can only be read"),
    ],
)
def test_a_mistyped_name_never_reaches_the_hub(
    hub, run, model, corpus, tmp_path, monkeypatch, words, cause
):
    hub.publish("out/model", model)
    monkeypatch.chdir(tmp_path)
    status, _, err = run(*(corpus if word == "CORPUS" else word for word in words.split()))
    assert (status, hub.requests) == (2, [])
    assert cause in err


def test_a_missing_or_crooked_repository_is_explained(hub, own_model):
    with pytest.raises(StepsightError, match=r"download model\.json of the model hf://lab/none"):
        stepsight.load("hf://lab/none")
    manifest = bundle.read_manifest(own_model) | {"weights": "../../other"}
    (own_model / "model.json").write_text(json.dumps(manifest))
    hub.publish("lab/crooked", own_model)
    with pytest.raises(StepsightError, match="names no weights"):
        stepsight.load("hf://lab/crooked")
