"""Cutting a stretch of a video into a file of its own."""

import itertools
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av

from stepsight.files import replacing
from stepsight.media.video import frames_at, opened

_SAMPLE_RATE = 48_000
_QUALITY = {"preset": "veryfast", "crf": "20"}


def write_clip(source: Path, start: float, end: float, target: Path) -> None:
    """An upright MP4 with sound, re-encoded so that it begins at `start` and not at a keyframe."""
    with opened(source) as reader:
        rate = Fraction(min(float(reader.stream.guessed_rate or 25), 60)).limit_denominator(1001)
        has_sound = bool(reader.container.streams.audio)
    times = [start + float(at / rate) for at in range(max(1, round((end - start) * rate)))]
    pictures = frames_at(source, times, slack=end - start)
    first = next(pictures)
    width, height = (side + side % 2 for side in first.size)
    with replacing(target) as file, av.open(file, "w", format="mp4") as clip:
        video = clip.add_stream("libx264", rate, _QUALITY, width=width, height=height)
        audio = clip.add_stream("aac", _SAMPLE_RATE) if has_sound else None
        for picture in itertools.chain([first], pictures):
            clip.mux(video.encode(av.VideoFrame.from_image(picture)))
        clip.mux(video.encode())
        if audio:
            for sound in _sound(source, start, end):
                clip.mux(audio.encode(sound))
            clip.mux(audio.encode())


def _sound(source: Path, start: float, end: float) -> Iterator[av.AudioFrame]:
    with opened(source) as reader:
        next(reader.shown())
        origin, stream = reader.origin or 0.0, reader.container.streams.audio[0]
        reader.container.seek(round((origin + max(start - 2, 0)) * av.time_base))
        for frame in reader.container.decode(stream):
            time = (frame.time or 0.0) - origin
            if time >= end:
                return
            if time >= start:
                frame.pts = None
                yield frame
