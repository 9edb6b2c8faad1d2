"""The frozen models and the start of a command, against plain loops in the same run."""

import csv
import os
import time
from itertools import pairwise
from unittest.mock import patch

import av
import numpy as np
import torch

import stepsight
from benchmarks.measuring import agreement, command, cook, data, measured, report, seconds
from stepsight import Corpus
from stepsight.device import precision
from stepsight.encoders import DEFAULT_CAPTIONER, DEFAULT_ENCODER
from stepsight.encoders.captions import captioner, prompt_for
from stepsight.encoders.hub import locate
from stepsight.media.picture import read_picture
from stepsight.media.video import frames_at_rate

_PLAIN_BATCH = 16
_FOOTAGE_SECONDS, _LOOPS = 10, 6
_SIZES = {"1080p": (1920, 1080), "4K": (3840, 2160)}
# Cameras write a keyframe about every second and no B-frames; editors and sites do the opposite.
_STYLES = {"camera": {"g": "31", "bf": "0"}, "edited": {"g": "150", "bf": "3"}}
_QUICK = {"preset": "superfast", "sc_threshold": "0"}


def embedding(scratch):
    """The whole `add` command, against a loop that is handed its model and decoded pictures."""
    videos = sorted((data() / "handwash/videos").iterdir())
    pictures = [picture for video in videos for picture in frames_at_rate(video, 1)]
    plain, took = _plain_rows(pictures)
    report(f"plain float32 loop, {len(pictures):,} pictures", _rate(len(pictures), took))
    for name in ("", str(precision()).removeprefix("torch.")):
        folder = scratch / f"corpus {name}".strip()
        with patch.dict(os.environ, STEPSIGHT_PRECISION=name):
            _, ours, peak = command("add", folder, *videos)
        report(
            f"add, {name or 'default'}",
            f"{_rate(len(pictures), ours)}, {took / ours:.1f} times plain, {peak:.2f} GB, "
            f"{_agreement(folder, plain)}",
        )
    repeats = sum(one == after for one, after in pairwise(pictures))
    report("pictures that repeat the one before", repeats)


def decoding(scratch):
    """A minute of H.264 at 30 frames a second, rendered by enlarging real footage under grain."""
    for name, size in _SIZES.items():
        for style, options in _STYLES.items():
            video = _write_large(scratch / f"{name} {style}.mp4", size, options)
            began = time.perf_counter()
            with av.open(video) as file:
                file.streams.video[0].codec_context.thread_type = "AUTO"
                pictures = [f.to_image() for at, f in enumerate(file.decode()) if at % 30 == 0]
            plain_decoding = time.perf_counter() - began
            plain, took = _plain_rows(pictures)
            _, ours, peak = command("add", folder := scratch / video.stem, video)
            megabits = 8e-6 * video.stat().st_size / len(pictures)
            report(
                f"{video.stem}, {megabits:.0f} Mbit/s",
                f"plain {plain_decoding:.1f} s to decode and {took:.1f} s to embed; add "
                f"{ours:.1f} s, {(plain_decoding + took) / ours:.1f} times plain, {peak:.2f} GB, "
                f"{_agreement(folder, plain)}",
            )


def captioning(scratch):
    """Against transformers in float32, one picture at a time, with the same prompts and stops."""
    with (data() / "stills/stills.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "train"][::21][:64]
    pictures = [read_picture(data() / "stills" / row["image"]) for row in rows]
    describe = _plain_captioner()
    began = time.perf_counter()
    plain = list(map(describe, pictures))
    took = time.perf_counter() - began
    report(f"plain float32 loop, {len(pictures)} pictures, no tiles", _rate(len(pictures), took))

    model = captioner(DEFAULT_CAPTIONER)
    began = time.perf_counter()
    ours = model.describe(pictures[:32], 0) + model.describe(pictures[32:], 0)
    own = time.perf_counter() - began
    report("stepsight", f"{_rate(len(pictures), own)}, {took / own:.1f} times plain")
    report("captions that agree word for word", sum(a == b for a, b in zip(ours, plain)))

    table = [["video", "task", "position", "step", "image", "split"]]
    for at, row in enumerate(rows):
        table.append([at // 2, "cook", at % 2, "a", data() / "stills" / row["image"], "train"])
    with (scratch / "stills.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(table)
    stepsight.add(scratch / "corpus", steps=scratch / "stills.csv")
    done, whole, peak = command("caption", scratch / "corpus", "--horizon", 2)
    ratio = took / len(pictures) * done["added"] / whole
    report("the whole command", f"{_rate(done['added'], whole)}, {ratio:.1f} times, {peak:.1f} GB")


def start_up(scratch):
    """Whole commands, against starting Python and importing torch."""
    corpus = cook(scratch)
    stepsight.train(corpus, model := scratch / "model", only="planning")
    video = min((data() / "handwash/videos").iterdir())
    stepsight.add(scratch / "wash", video, steps=data() / "handwash/steps.csv")
    stepsight.train(scratch / "wash", scratch / "washing", only="planning")
    start, *_, goal = frames_at_rate(video, 0.05)
    ends = scratch / "start.jpg", scratch / "goal.jpg"
    start.save(ends[0])
    goal.save(ends[1])
    commands = {
        "--help": [],
        "--version": [],
        "info CORPUS": [corpus],
        "info MODEL": [model],
        "plan MODEL START.jpg GOAL.jpg": [scratch / "washing", *ends],
        "search CORPUS PHRASE, asked before": [scratch / "wash", "soap"],
    }
    plain = seconds(lambda: measured("-c", "import torch"))
    report("python -c 'import torch'", f"{plain:.2f} s")
    for name, words in commands.items():
        line = ["-m", "stepsight", name.split()[0], *words]
        took, peak = seconds(lambda line=line: measured(*line)), measured(*line)[1].gigabytes
        report(name, f"{took:.2f} s, {took / plain:.2f} times that, {peak:.2f} GB")


def _rate(count, took):
    return f"{took:.1f} s, {count / took:.2f} a second"


def _agreement(folder, plain):
    corpus = Corpus.open(folder)
    rows = np.concatenate([corpus.features(video) for video in corpus.videos.values()])
    return agreement(rows, plain)


@torch.inference_mode()
def _plain_rows(pictures):
    """The rows, and the seconds of the loop alone."""
    checkpoint = locate(DEFAULT_ENCODER)
    model, processor = checkpoint.load("AutoModel"), checkpoint.load("AutoImageProcessor")

    def embed(some):
        return model.get_image_features(**processor(some, return_tensors="pt")).pooler_output

    embed(pictures[:1])
    began = time.perf_counter()
    rows = [embed(pictures[at : at + _PLAIN_BATCH]) for at in range(0, len(pictures), _PLAIN_BATCH)]
    return torch.cat(rows).numpy(), time.perf_counter() - began


def _plain_captioner():
    checkpoint = locate(DEFAULT_CAPTIONER)
    model = checkpoint.load("AutoModelForImageTextToText", dtype=torch.float32)
    processor = checkpoint.load("AutoProcessor", do_image_splitting=False)
    processor.image_processor.size = processor.image_processor.max_image_size
    stops = [processor.tokenizer.encode(".")[-1], model.generation_config.eos_token_id]

    def describe(picture):
        content = [{"type": "image"}, {"type": "text", "text": prompt_for(picture, 0)}]
        question = [{"role": "user", "content": content}]
        chat = processor.apply_chat_template(question, add_generation_prompt=True)
        inputs = processor(text=f"{chat} The person is", images=[picture], return_tensors="pt")
        tokens = model.generate(**inputs, max_new_tokens=16, do_sample=False, eos_token_id=stops)
        answer = processor.decode(tokens[0, inputs.input_ids.shape[1] :], skip_special_tokens=True)
        return f"The person is {answer.strip()}"

    return describe


def _write_large(path, size, options):
    """Encoding is slow, so a stretch is encoded once and its packets are repeated."""
    grain = np.random.default_rng(0).integers(0, 6, (7, size[1] * 3 // 2, size[0]), np.uint8)
    count, once = 30 * _FOOTAGE_SECONDS, path.with_suffix(".once.mp4")
    with av.open(min((data() / "handwash/videos").iterdir())) as source, av.open(once, "w") as file:
        stream = file.add_stream("libx264", 30, options | _QUICK)
        stream.codec_context.width, stream.codec_context.height = size
        stream.codec_context.bit_rate = 5 * size[0] * size[1]
        for at, frame in zip(range(count), source.decode(video=0)):
            planes = frame.to_ndarray(width=size[0], height=size[1], format="yuv420p")
            grainy = np.minimum(planes, 249) + grain[at % len(grain)]
            file.mux(stream.encode(av.VideoFrame.from_ndarray(grainy, "yuv420p")))
        file.mux(stream.encode())
    with av.open(path, "w") as file:
        for loop in range(_LOOPS):
            with av.open(once) as source:
                stream = stream if loop else file.add_stream_from_template(source.streams.video[0])
                for packet in (packet for packet in source.demux() if packet.size):
                    shift = round(loop * _FOOTAGE_SECONDS / packet.time_base)
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    packet.stream = stream
                    file.mux(packet)
    return path
