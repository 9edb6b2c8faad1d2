"""Rendering the demo's tasks as MP4 files, with their step table."""

import csv
import io
import math
import random
from collections.abc import Iterator, Sequence
from pathlib import Path

import av
from PIL import Image, ImageDraw

from stepsight.demo.canvas import Pen
from stepsight.demo.tasks import TASKS, Step
from stepsight.files import replacing, write_text
from stepsight.progress import track

TAKES = 7  # of each task; the last is for testing
_FRAME_RATE = 5
_SIZE = (320, 240)
_WALLS = ("#e8eef4", "#f6ecdc", "#e4f1e6", "#f3e6ee", "#ececec")
_TABLES = ("#c9a57a", "#b58a5e", "#d8c3a0", "#9fa9b3")
_SKINS = ("#f1c7a1", "#d9a273", "#a9714b", "#6f4630")


def render_videos(folder: Path) -> Path:
    """Write the videos into folder/videos, and return the path of their step table."""
    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(["video", "task", "step", "start", "end", "split"])
    takes = [(task, take) for task in TASKS for take in range(1, TAKES + 1)]
    for task, take in track(takes, "drawing", len(takes), "video"):
        name = f"{task.name.split()[-1]}_{take}"
        chance = random.Random(name)
        steps = [step for stage in task.stages for step in chance.sample(stage, len(stage))]
        lengths = [chance.choice((3, 4, 5)) for _ in steps]
        for at, step in enumerate(steps):
            start, side = sum(lengths[:at]), "test" if take == TAKES else "train"
            writer.writerow([name, task.name, step.text, start, start + lengths[at], side])
        path = folder / "videos" / f"{name}.mp4"
        if not path.exists():
            render_take(path, steps, lengths, chance)
    write_text(folder / "steps.csv", table.getvalue())
    return folder / "steps.csv"


def render_flawed(folder: Path) -> Path:
    """Write a video of the first task that leaves out its third step, and return its path."""
    steps = [step for stage in TASKS[0].stages for step in stage]
    del steps[2]
    path = folder / "flawed.mp4"
    render_take(path, steps, [4] * len(steps), random.Random(path.name))
    return path


def render_take(
    path: Path, steps: Sequence[Step], lengths: Sequence[int], chance: random.Random
) -> None:
    """Write a video of `steps`, each so many seconds long, in a room chosen by `chance`."""
    with replacing(path) as file, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", _FRAME_RATE, {"preset": "veryfast"})
        stream.codec_context.width, stream.codec_context.height = _SIZE
        for picture in _frames(steps, lengths, chance):
            container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())


def _frames(
    steps: Sequence[Step], lengths: Sequence[int], chance: random.Random
) -> Iterator[Image.Image]:
    wall, table, skin = map(chance.choice, (_WALLS, _TABLES, _SKINS))
    x, y, scale = chance.uniform(200, 260), chance.uniform(310, 340), chance.uniform(1.9, 2.2)
    for at, (step, seconds) in enumerate(zip(steps, lengths)):
        for frame in range(seconds * _FRAME_RATE):
            done = frame / (seconds * _FRAME_RATE)
            picture = Image.new("RGB", (2 * _SIZE[0], 2 * _SIZE[1]), wall)  # halved, to smooth it
            draw = ImageDraw.Draw(picture)
            draw.rectangle((0, 270, *picture.size), table)
            pen = Pen(draw, x, y, scale)
            for earlier in steps[: at + (done > 0.6)]:
                if earlier.result:
                    earlier.result(pen)
            hand = pen.moved(125 - 30 * math.sin(math.pi * done), -85 + 6 * math.sin(9 * done), 1.1)
            hand.line(skin, 40, 0, 200, -30, width=24)
            hand.oval(skin, 20, -20, 62, 20)
            step.held(hand)
            yield picture.reduce(2)
