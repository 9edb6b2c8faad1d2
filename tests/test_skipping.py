"""Decoding that skips packets gives the very pixels that a full decoding does."""

from fractions import Fraction

import av
import numpy as np
import pytest

from stepsight.media import video
from stepsight.media.skipping import LostFrameError
from stepsight.media.video import frames_at_rate, opened

QUIET = "log-level=none:scenecut=0"
STREAMS = {
    "b-frames.mp4": ("libx264", {"x264-params": "keyint=24:scenecut=0:b-adapt=0"}),
    "open.mkv": ("libx264", {"x264-params": "keyint=22:scenecut=0:b-adapt=0:open-gop=1"}),
    "phone.mov": ("libx264", {"g": "30", "bf": "0"}),
    "one-group.mp4": ("libx264", {"x264-params": "keyint=9999:scenecut=0:b-adapt=0"}),
    "open-hevc.mp4": ("libx265", {"x265-params": f"keyint=22:b-adapt=0:{QUIET}"}),
    "layers.mp4": ("libx265", {"x265-params": f"keyint=22:temporal-layers=3:{QUIET}"}),
    "vp9.webm": ("libvpx-vp9", {"g": "20", "cpu-used": "5"}),
    "av1.mkv": ("libsvtav1", {"g": "20", "preset": "12"}),
    "refresh.mp4": ("libx264", {"x264-params": "keyint=20:intra-refresh=1"}),
    "interlaced.mp4": ("libx264", {"x264-params": "keyint=20:interlaced=1"}),
    "broadcast.ts": ("libx264", {"g": "20"}),
}


def write_panning(path, codec, options, *, first=0, uneven=False):
    """A texture that slides, so that a frame decoded from the wrong reference shows."""
    chance = np.random.default_rng(0)
    texture = chance.integers(0, 255, (16, 120, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    gaps = chance.choice([10, 33, 90], 330) if uneven else np.full(330, 33)
    with av.open(path, "w") as file:
        stream = file.add_stream(codec, 30, options, width=96, height=64)
        stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
        for at, time in enumerate(gaps.cumsum().tolist()):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(texture[:, at : at + 96]))
            frame.pts, frame.time_base = first + time, Fraction(1, 1000)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def in_full(path, rate, monkeypatch):
    def never(*_):
        raise LostFrameError

    with monkeypatch.context() as patch:
        patch.setattr(video, "wanted_frames", never)
        return list(frames_at_rate(path, rate))


@pytest.mark.parametrize("uneven", [False, True])
@pytest.mark.parametrize("name", STREAMS)
def test_skipping_changes_no_pixel(tmp_path, monkeypatch, name, uneven):
    path = write_panning(tmp_path / name, *STREAMS[name], uneven=uneven)
    for rate in (0.3, 1, 2.7, 60):
        assert list(frames_at_rate(path, rate)) == in_full(path, rate, monkeypatch)


def test_a_trimmed_video_begins_where_its_edit_list_says(tmp_path, monkeypatch):
    path = write_panning(tmp_path / "a.mp4", *STREAMS["b-frames.mp4"], first=-1500)
    assert len(found := list(frames_at_rate(path, 1))) == 10
    assert found == in_full(path, 1, monkeypatch)


@pytest.mark.parametrize("name", list(STREAMS)[:8])
def test_usual_streams_are_not_decoded_in_full(tmp_path, name):
    with opened(write_panning(tmp_path / name, *STREAMS[name])) as reader:
        shown = list(reader.shown(lambda since, until: since <= 0 or since <= 5 < until))
    assert len(shown) < 200


def test_large_frames_are_shrunk_as_they_are_decoded(tmp_path):
    path = write_panning(tmp_path / "a.mp4", *STREAMS["phone.mov"])
    assert [next(frames_at_rate(path, 1, side)).size for side in (32, 99)] == [(48, 32), (96, 64)]
