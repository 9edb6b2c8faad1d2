"""The demo: the real commands, run on videos that the project draws."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

import stepsight
from stepsight.cli import corpus, models, reading
from stepsight.cli.options import Encoder
from stepsight.cli.output import say
from stepsight.errors import StepsightError
from stepsight.files import write_text

_PHRASE = "a watering can"
_NOTICE = "These videos are rendered by `stepsight demo`. They are drawings, not recordings.\n"


def demo(
    folder: Annotated[Path, typer.Argument(help="Where its videos, corpus and model go.")] = Path(
        "stepsight-demo"
    ),
    encoder: Encoder = None,
) -> None:
    """Draw a few how-to videos, train on them, and plan for one that the model has not seen."""
    from stepsight.demo.render import render_flawed, render_videos

    notice, videos = folder / "RENDERED.txt", folder / "videos"
    if folder.exists() and any(folder.iterdir()) and not notice.exists():
        raise StepsightError(f"{folder} has other files in it; give the demo an empty folder")
    write_text(notice, _NOTICE)
    say(f"Drawing how-to videos into {videos}. They are rendered, not recorded.")
    table = render_videos(folder)
    stored, model = folder / "corpus", folder / "model"

    _show("add", stored, videos, "--steps", table)
    corpus.add(stored, [videos], steps=table, encoder=encoder)
    _show("train", stored, "-o", model)
    models.train(stored, model)
    _show("eval", model, stored)
    models.evaluate([model, stored])

    unseen = stepsight.Corpus.open(stored).side("test")[-1]
    file, flawed = videos / f"{unseen.name}.mp4", render_flawed(folder)
    say(f"\nThe model was trained on neither {file.name} nor {flawed.name}, which skips a step.")
    _show("steps", file, "--model", model)
    reading.steps([file], model)
    _show("next", file, "--model", model, "--at", f"{unseen.steps[2].end:g}", "--top", 3)
    reading.next_step([file], model, at=f"{unseen.steps[2].end:g}", top=3)
    _show("check", flawed, "--model", model)
    reading.check([flawed], model)
    _show("search", stored, _PHRASE, "--top", 3)
    reading.search(stored, _PHRASE, top=3)
    say(f"\nTo see it all in a browser: stepsight serve {stored} --model {model}")

    steps = unseen.steps[1:5]
    start, goal = f"{file}@{steps[0].start + 1:g}", f"{file}@{steps[-1].end - 1:g}"
    say(f"\nWhat is done in {file.name} between two moments:")
    say("; ".join(label.step for label in steps), style="dim")
    _show("plan", model, start, goal, "--horizon", len(steps), "--top", 2)
    models.plan(model, start, goal, horizon=len(steps), top=2)


def _show(*words: object) -> None:
    say(f"\n$ stepsight {shlex.join(map(str, words))}", style="bold cyan")
