"""Small inputs that the tests make for themselves."""

import csv
from fractions import Fraction

import av
import numpy as np
from PIL import Image

STEPS = {
    "tea": ["boil", "steep", "strain", "sweeten", "stir", "serve"],
    "tyre": ["loosen", "lift", "swap", "lower", "tighten", "stow"],
    "toast": ["slice", "grill", "butter", "spread", "cut", "serve"],
}
STEP_SECONDS = 8
WIDTH = 24
QUICK = {"schedule": {"steps": 150, "epochs": 0, "batch": 64, "checks": 3}, "samples": 32}


def simulated_rows(task, steps, seed):
    """Rows that show each step for STEP_SECONDS, with noise and a look of the video's own."""
    looks = np.random.default_rng(0).normal(size=(len(STEPS), 6, WIDTH))
    chance = np.random.default_rng(seed)
    shown = [looks[list(STEPS).index(task), STEPS[task].index(step)] for step in steps]
    rows = np.repeat(shown, STEP_SECONDS, axis=0)
    return (rows + 0.3 * chance.normal(size=rows.shape) + 0.2 * chance.normal(size=WIDTH)).astype(
        np.float32
    )


def write_simulated(folder, takes=8):
    """Feature files and steps.csv. A quarter of the takes swap their third and fourth step."""
    (folder / "features").mkdir(parents=True)
    rows = []
    for number, (task, take) in enumerate((task, take) for task in STEPS for take in range(takes)):
        steps = list(STEPS[task])
        if take % 4 == 1:
            steps[2], steps[3] = steps[3], steps[2]
        np.save(folder / "features" / f"{task}_{take}.npy", simulated_rows(task, steps, number + 1))
        side = "test" if take >= takes - 2 else "train"
        rows += [
            [f"{task}_{take}", task, step, at * STEP_SECONDS, (at + 1) * STEP_SECONDS, side]
            for at, step in enumerate(steps)
        ]
    write_csv(folder / "steps.csv", [["video", "task", "step", "start", "end", "split"], *rows])
    return folder


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def write_video(
    path, times, *, codec="libx264", size=(64, 48), options=None, prepare=None, **container
):
    """A video whose frame i is shown from times[i] and has the grey level 8 * i, modulo 256."""
    with av.open(path, "w", **container) as file:
        stream = file.add_stream(codec, 10, options or {}, width=size[0], height=size[1])
        stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
        if prepare:
            prepare(stream)
        for at, time in enumerate(times):
            picture = Image.new("RGB", size, (8 * at % 256,) * 3)
            picture.paste((255, 0, 0), (0, 0, 16, 16))
            frame = av.VideoFrame.from_image(picture)
            frame.pts, frame.time_base = round(time * 1000), Fraction(1, 1000)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def frame_number(picture):
    return round(picture.getpixel((picture.width // 2, picture.height // 2))[1] / 8)


def contents(folder):
    """Every file under a folder, to show that nothing changed."""
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
