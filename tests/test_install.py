"""The project as a stranger gets it: from a wheel or a git URL, with extras, and offline."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import urllib.request
import venv
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from huggingface_hub import constants
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from stepsight import encoders
from tests import mock_hub
from tests.making import write_csv, write_video

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
# Beautiful Soup and torch import them.
NEEDED_BUT_NOT_IMPORTED = {"charset-normalizer", "tensorboard"}
# boto3 pins its version.
IMPORTED_BUT_NOT_DECLARED = {"botocore"}


def output_of(*words, **options):
    done = subprocess.run(
        list(map(str, words)), capture_output=True, text=True, timeout=3600, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repository of the working tree, so that uncommitted changes are tested too."""
    folder = tmp_path_factory.mktemp("source")
    shutil.copytree(ROOT / "src", folder / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    for words in (["init"], ["add", "."], ["commit", "-m", "Add"]):
        output_of("git", "-c", "user.name=a", "-c", "user.email=a@b", *words, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    output_of(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, source)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_of_the_package(source, wheel):
    files = (path for path in (source / "src/stepsight").rglob("*") if path.is_file())
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert held == {path.relative_to(source / "src").as_posix() for path in files}


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_the_declared_packages_are_the_imported_ones():
    modules = {name for path in (ROOT / "src").rglob("*.py") for name in imported_modules(path)}
    owners = packages_distributions()
    imported = {
        canonicalize_name(owners.get(module, [module])[0])
        for module in modules - {"stepsight", *sys.stdlib_module_names}
    }
    groups = PROJECT["optional-dependencies"] | {"dev": [], "always": PROJECT["dependencies"]}
    declared = {canonicalize_name(Requirement(one).name) for own in groups.values() for one in own}
    assert imported - declared == IMPORTED_BUT_NOT_DECLARED
    assert declared - imported == NEEDED_BUT_NOT_IMPORTED


def test_the_package_imports_without_any_extra():
    extras = [own for name, own in PROJECT["optional-dependencies"].items() if name != "dev"]
    absent = [Requirement(one).name for own in extras for one in own]
    script = f"import sys; sys.modules.update(dict.fromkeys({absent}))\n"
    script += "from stepsight import *\nimport stepsight.cli, stepsight.web.server"
    output_of(sys.executable, "-c", script)


def test_a_missing_extra_names_the_install_command(
    run, corpus, quick_recipe, tmp_path, monkeypatch
):
    monkeypatch.delitem(sys.modules, "torch.utils.tensorboard", raising=False)
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    words = ["--only", "planning", "--recipe", quick_recipe, "--logs", tmp_path / "logs"]
    status, _, err = run("train", corpus, "-o", tmp_path / "m", *words)
    (needed,) = PROJECT["optional-dependencies"]["tensorboard"]
    assert status == 2
    assert "stepsight[tensorboard]" in err
    assert f'{sys.executable} -m pip install "{needed}"\n' in err


def installed(requirement, folder):
    """The scripts' folder of a new environment, which borrows this one's other packages."""
    venv.create(folder)
    paths = sysconfig.get_paths("venv", {"base": folder, "platbase": folder})
    # The .pth files of a folder that is added this way, such as the checkout's, are not read.
    Path(paths["purelib"], "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    python = Path(paths["scripts"], "python")
    output_of(python, "-m", "pip", "install", "--no-deps", "--ignore-installed", requirement)
    where = output_of(python, "-c", "import stepsight; print(stepsight.__file__)", cwd=folder)
    assert where.startswith(paths["purelib"])
    return python.parent


@pytest.mark.slow
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_install_runs_the_demo_and_serves_it(source, wheel, way, tmp_path):
    requirement = wheel if way == "wheel" else f"git+{source.as_uri()}"
    command = installed(requirement, tmp_path / "environment") / "stepsight"
    assert "$ stepsight plan" in output_of(command, "demo", "demo", cwd=tmp_path)

    words = [command, "serve", "demo/corpus", "--model", "demo/model", "--port", "0"]
    with subprocess.Popen(words, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[-1]
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

            def get(path):
                with direct.open(f"{address}/{path.lstrip('/')}", timeout=600) as answer:
                    return answer.read().decode()

            linked = re.findall(r'(?:src|href)="([^"#:]+\.(?:js|css))"', get("/"))
            assert linked
            assert all(map(get, linked))
            assert json.loads(get("/api/corpus"))["model"]
        finally:
            server.kill()


def use_every_default_model(folder, **variables):
    """Run a command for each of the four, with an empty cache of stepsight's own."""
    folder.mkdir()
    kept = {"HF_HUB_CACHE": constants.HF_HUB_CACHE, "XDG_CACHE_HOME": str(folder / "cache")}
    environment = os.environ | kept | variables
    environment.pop("HF_HUB_OFFLINE", None)
    write_video(folder / "take.mp4", range(6))
    rows = [["take", "tea", step, 3 * at, 3 * at + 3] for at, step in enumerate(["boil", "pour"])]
    write_csv(folder / "steps.csv", [["video", "task", "step", "start", "end"], *rows])
    (folder / "steps.txt").write_text("1. boil\n2. pour")
    for words in (
        "add corpus take.mp4 --steps steps.csv",
        "caption corpus --horizon 2",
        "train corpus -o model",
        "plan model take.mp4@1 text:tipping-water",
    ):
        output_of(sys.executable, "-m", "stepsight", *words.split(), cwd=folder, env=environment)
    return json.loads((folder / "model/model.json").read_text())


@pytest.mark.slow
def test_after_the_first_download_nothing_asks_the_network(tmp_path):
    use_every_default_model(tmp_path / "first")
    with mock_hub.serving() as hub:
        proxies = {f"{kind}_proxy": hub.url for kind in ("http", "https", "all")}
        variables = proxies | {"no_proxy": "", "HF_ENDPOINT": hub.url}
        manifest = use_every_default_model(tmp_path / "second", **variables)
    assert hub.requests == []
    assert manifest["features"]["encoder"] == encoders.DEFAULT_ENCODER
