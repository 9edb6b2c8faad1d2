"""The docs' examples run, on rendered videos with the real encoders, and their names exist."""

import ast
import inspect
import pkgutil
import random
import re
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import typer

import stepsight
from benchmarks.__main__ import argument_parser as benchmark_parser
from stepsight.cli import app
from stepsight.demo.render import render_take
from stepsight.demo.tasks import TASKS
from stepsight.formats.annotations import read_labels
from stepsight.media.video import frames_at
from stepsight.recipes import TrainSettings, with_recipes
from tests.doc_pages import PAGES, ROOT, Page, after_module, commands_in
from tests.making import write_csv

pytest_plugins = ["tests.test_web_support"]

CLI = typer.main.get_command(app)

# A block with any of these is checked against the real options and signatures, but not run.
NOT_RUN = {
    "it needs a bucket, a hub or a cluster": r"s3://|hf://|--cluster|cluster=",
    "it needs a published data set": r"stepsight import ",
    "a paper's schedule takes hours": r"--recipe \w+-schedule",
    "it runs until it is stopped": r"stepsight serve ",
}
# Their lines are passed over, but for what they pass to `-m stepsight` or `-m benchmarks`.
OTHER_PROGRAMS = {
    *("accelerate", "aws", "curl", "export", "git", "hf", "make", "mkdir", "pip", "pytest"),
    *("python", "ray", "source", "torchrun"),
}
OTHERS_OPTIONS = {"--cpu", "--multi_gpu"}
# These pages make the corpus and the model. The others find them there.
FROM_NOTHING = {"README.md", "your-videos.md"}
SLOW = {"graph.md"}

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """Short takes of the demo's tea, and all else that the pages name."""
    steps = [step for stage in TASKS[0].stages for step in stage]
    names = ["tea_1", "tea_2", "tea_3", "tea_7"]
    with chdir(folder := tmp_path_factory.mktemp("docs")):
        for name in names:
            render_take(Path(f"videos/{name}.mp4"), steps, [2] * len(steps), random.Random(name))
        rows = [
            [name, TASKS[0].name, step.text, 2 * at, 2 * at + 2]
            for name in names
            for at, step in enumerate(steps)
        ]
        rows = [[*row, "test" if row[0] == "tea_7" else "train"] for row in rows]
        write_csv(Path("steps.csv"), [["video", "task", "step", "start", "end", "split"], *rows])
        for name in ("steps.txt", "recipes.md"):
            Path(name).write_text(f"# {TASKS[0].name}\n" + "".join(f"- {s.text}\n" for s in steps))
        for name in ("tea_7.mp4", "take.mp4", "new.mp4"):
            shutil.copy("videos/tea_7.mp4", name)
        for name, frame in zip(("start.jpg", "goal.jpg"), frames_at(Path("take.mp4"), [1, 11])):
            frame.save(name)
        stepsight.add("corpus", ["videos"], steps="steps.csv")
        stepsight.train("corpus", "model")
        windows = stepsight.export_windows("corpus", "windows.npz", 3, protocol="pdpp")
        np.save("plans.npy", np.zeros((windows["test"], 3), int))
    return folder


@pytest.fixture
def enter(prepared, tmp_path, monkeypatch):
    def copy(*left_out):
        ignore = shutil.ignore_patterns(*left_out)
        monkeypatch.chdir(shutil.copytree(prepared, tmp_path / "work", ignore=ignore))

    return copy


def runnable(page):
    return [
        (language, text)
        for language, text in page.blocks
        if language == "python" or stepsight_commands(language, text)
        if not any(re.search(pattern, text) for pattern in NOT_RUN.values())
    ]


def stepsight_commands(language, text):
    return [words[1:] for words in commands_in(language, text) if words[0] == "stepsight"]


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.slow] * (page.name in SLOW))
        for page in filter(runnable, PAGES)
    ],
)
def test_a_pages_examples_run_in_order(page, enter, run):
    enter(*(("corpus", "model") if page.name in FROM_NOTHING else ()))
    names = {"stepsight": stepsight}
    for language, text in runnable(page):
        if language == "python":
            exec(compile(text, page.name, "exec"), names)
        for words in stepsight_commands(language, text):
            outcome = run(*words)
            assert outcome.status == 0, (words, outcome.out, outcome.err)


def test_the_requests_to_the_web_api_are_answered(enter, serve):
    if not shutil.which("curl"):
        pytest.skip("curl is not on PATH")
    enter()
    own = str(serve(Path("corpus"), Path("model")).base_url)
    commands = [
        words for block in Page(ROOT / "docs/web.md").blocks for words in commands_in(*block)
    ]
    requests = [words for words in commands if words[0] == "curl"]
    assert requests
    for words in requests:
        words = [re.sub(r"^https?://[^/]+", own, word) for word in words]
        options = ["--silent", "--fail-with-body", "--noproxy", "*"]
        answer = subprocess.run([*words, *options], capture_output=True, text=True)
        assert answer.returncode == 0, (words, answer.stdout)


def options_of(*commands):
    parameters = [one for command in commands for one in command.params]
    return {"--help", *(name for one in parameters for name in (*one.opts, *one.secondary_opts))}


def parse_benchmarks(words):
    arguments = after_module(words, "benchmarks") or []
    benchmark_parser().parse_args([word for word in arguments if "NAME" not in word])


@every_page
def test_commands_parse(page):
    for words in (words for block in page.blocks for words in commands_in(*block)):
        assert Path(words[0]).name in {"stepsight", *OTHER_PROGRAMS}, words
        command, *arguments = after_module(words, "stepsight") or ["--help"]
        if command not in options_of(CLI):
            CLI.commands[command].make_context(command, arguments)
        parse_benchmarks(words)
        if words[0] == "make":
            assert f"\n{words[1]}:" in (ROOT / "Makefile").read_text()


@every_page
def test_python_calls_fit_their_signatures(page):
    trees = (ast.parse(text) for language, text in page.blocks if language == "python")
    for call in (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call)):
        if re.fullmatch(r"stepsight(\.\w+)+", name := ast.unparse(call.func)):
            keywords = {keyword.arg: None for keyword in call.keywords}
            inspect.signature(pkgutil.resolve_name(name)).bind(*call.args, **keywords)


@every_page
def test_sample_files_are_accepted(page, tmp_path):
    def read_recipe(path):
        if not re.match(r"\[project\b", path.read_text()):  # a plug-in's pyproject.toml
            with_recipes(TrainSettings(), [path])

    readers = {
        "csv": (".csv", read_labels),
        "markdown": (".md", stepsight.read_procedures),
        "yaml": (".yaml", stepsight.read_procedures),
        "toml": (".toml", read_recipe),
    }
    for language, text in page.blocks:
        if language not in ("sh", "console", "python", "text"):
            suffix, read = readers[language]
            (path := tmp_path / f"sample{suffix}").write_text(text, "utf-8")
            read(path)


@every_page
def test_names_in_the_text_exist(page):
    for span in page.spans:
        for name in re.findall(r"(?<![\w./\"])stepsight(?:\.\w+)+", span):
            pkgutil.resolve_name(name)
        words = span.split()
        parse_benchmarks(words)
        if words[0] in OTHER_PROGRAMS:
            continue
        if words[0] == "stepsight" and len(words) > 1:
            assert words[1] in CLI.commands or not re.fullmatch("[a-z]+", words[1]), span
            words = words[1:]
        commands = [CLI.commands[words[0]]] if words[0] in CLI.commands else CLI.commands.values()
        named = set(re.findall(r"(?<![\w-])--[a-z][\w-]*", span))
        assert named <= options_of(CLI, *commands) | OTHERS_OPTIONS, span


def test_the_reference_has_every_command_and_exported_name():
    spans = Page(ROOT / "docs/commands.md").spans
    listed = {span.removeprefix("stepsight ").split()[0] for span in spans}
    assert [command for command in CLI.commands if command not in listed] == []
    code = [text for page in PAGES for text in page.spans if not text.startswith("stepsight ")]
    code += [text for page in PAGES for language, text in page.blocks if language == "python"]
    shown = set(re.findall(r"\w+", " ".join(code)))
    assert [name for name in stepsight.__all__ if name not in shown] == []


@every_page
def test_links_lead_somewhere(page):
    for link in page.links:
        if not re.match(r"\w+:", link):
            file, _, anchor = link.partition("#")
            target = page.path.parent / file if file else page.path
            assert target.exists(), link
            assert not anchor or anchor in Page(target).anchors, link


def test_every_page_is_linked_from_the_readme():
    linked = {link.partition("#")[0] for link in PAGES[0].links}
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in linked] == []
