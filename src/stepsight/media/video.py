"""The frames that a player shows at given times. Time zero is the first shown frame."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, cast

import av
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from PIL import Image

from stepsight import limits
from stepsight.errors import StepsightError, UnreadableFileError
from stepsight.media import hdr
from stepsight.media.skipping import LostFrameError, Packet, Wanted, wanted_frames

# Containers round timestamps to as little as a millisecond.
_TICK = 1e-3
# Decoding forward is cheaper than seeking over gaps shorter than this many seconds.
_SEEK_GAP = 8.0
# A file is cut off if its data ends this many seconds before its header says.
_CUT_OFF = 2.0
_NO_PROTOCOLS = {"protocol_whitelist": "none"}


class _Shown(NamedTuple):
    frame: av.VideoFrame
    since: float
    until: float


def declared_seconds(path: Path) -> float | None:
    """The length in the file's header; browser recordings have none."""
    with opened(path) as reader:
        return reader.declared


def frame_rate(path: Path) -> float | None:
    """The mean number of frames a second."""
    with opened(path) as reader:
        return float(reader.stream.average_rate or reader.stream.guessed_rate or 0) or None


def frames_at_rate(path: Path, rate: float, detail: int | None = None) -> Iterator[Image.Image]:
    """The frames shown at 0, 1/rate, 2/rate, ... seconds, to the end of the video.

    With `detail`, larger frames are shrunk to that short side.
    """
    row = 0

    def has_a_tick(since: float, until: float) -> bool:
        return math.ceil((since - 1.1 * _TICK) * rate) <= (until - 0.9 * _TICK) * rate

    def frames(wanted: Wanted | None) -> Iterator[Image.Image]:
        nonlocal row
        with opened(path) as reader:
            for shown in reader.shown(wanted):
                if shown.until > limits.VIDEO_SECONDS:
                    raise UnreadableFileError(path, _TOO_LONG)
                picture = None
                while row == 0 or row / rate < shown.until - _TICK:
                    yield (picture := picture or reader.picture(shown.frame, detail))
                    row += 1

    with suppress(LostFrameError, UnreadableFileError):
        yield from frames(has_a_tick)
        return
    # Whatever went wrong, a full decoding has the last word. It goes on from the same row.
    yield from frames(None)


def frames_at(
    path: Path, times: Sequence[float], slack: float = 1.0, detail: int | None = None
) -> Iterator[Image.Image]:
    """The frames shown at ascending `times`; up to `slack` seconds past the end, the last one."""
    with opened(path) as reader:
        frames = reader.shown()
        current = next(frames)
        for time in times:
            if time - current.until > _SEEK_GAP:
                frames = reader.shown_from(time)
                current = next(frames)
            while time >= current.until - _TICK and (following := next(frames, None)):
                current = following
            if time > current.until + slack:
                raise StepsightError(f"{path}: {time:g} s is past its end at {current.until:.1f} s")
            yield reader.picture(current.frame, detail)


_TOO_LONG = f"longer than the limit of {limits.VIDEO_SECONDS // 3600} hours"


@contextmanager
def opened(path: Path) -> Iterator["VideoReader"]:
    try:
        # A file object keeps FFmpeg from reading a name as a protocol; the empty whitelist
        # keeps a playlist in disguise from opening anything else.
        with path.open("rb") as file, av.open(file, "r", options=_NO_PROTOCOLS) as container:
            yield VideoReader(path, container)
    except (av.FFmpegError, OSError) as error:
        raise UnreadableFileError(path, f"not a readable video ({error.strerror})") from error


class VideoReader:
    def __init__(self, path: Path, container: InputContainer) -> None:
        streams = [
            stream
            for stream in container.streams.video
            if not stream.disposition & av.stream.Disposition.attached_pic
        ]
        if not streams:
            raise UnreadableFileError(path, "it has no video stream")
        self.path, self.container, self.stream = path, container, streams[0]
        if (decoder := self.stream.codec_context) is None:
            raise UnreadableFileError(path, "its video codec is not known")
        if decoder.width * decoder.height > limits.PICTURE_PIXELS:
            raise UnreadableFileError(
                path, f"the limit is {limits.PICTURE_PIXELS:,} pixels a frame"
            )
        decoder.thread_type = "AUTO"
        self.declared = container.duration / av.time_base if container.duration else None
        if self.declared and self.declared > limits.VIDEO_SECONDS:
            raise UnreadableFileError(path, _TOO_LONG)
        self.origin: float | None = None
        self._scaler = VideoReformatter()

    def shown(self, wanted: Wanted | None = None) -> Iterator[_Shown]:
        """Each frame from the current position on, with the span for which it is on screen.

        Frames that are not `wanted` may be left out, and their time given to the one before.
        """
        packets = self._packets()
        frames = (
            wanted_frames(self.stream, packets, wanted)
            if wanted
            else itertools.chain.from_iterable(map(self.stream.decode, packets))
        )
        usual_length = 1 / float(self.stream.guessed_rate or 25)
        held, since = None, 0.0
        for frame in frames:
            time = since + usual_length if held else 0.0  # for a frame with no timestamp
            if frame.time is not None:
                self.origin = frame.time - time if self.origin is None else self.origin
                time = frame.time - self.origin
            if held:
                yield _Shown(held, since, time)
            held, since = frame, time
        if held is None:
            raise UnreadableFileError(self.path, "it has no frames")
        length = float(held.duration * held.time_base) if held.duration and held.time_base else 0
        yield _Shown(held, since, since + (length or usual_length))

    def shown_from(self, time: float) -> Iterator[_Shown]:
        """`shown`, from a frame at or before `time`."""
        # Formats without an index can land after their target, so step back until one does not.
        for lead in (0.0, 2.0, 16.0, 128.0, time + 16.0):
            target = (self.origin or 0.0) + min(time, self.declared or time) - lead
            self.container.seek(round(target / (self.stream.time_base or 1)), stream=self.stream)
            frames = self.shown()
            try:
                first = next(frames)
            except UnreadableFileError:
                continue
            if first.since <= time + _TICK:
                return itertools.chain([first], frames)
        raise UnreadableFileError(self.path, f"cannot seek to {time:g} s")

    def picture(self, frame: av.VideoFrame, detail: int | None = None) -> Image.Image:
        """The frame upright, in RGB, with square pixels, and with a short side up to `detail`."""
        width, height = frame.width * (self.stream.sample_aspect_ratio or 1), frame.height
        scale = min(1, (detail or math.inf) / min(width, height))
        is_hdr = frame.color_trc in hdr.TRANSFERS
        # One scaler for all frames: setting it up takes longer than a small frame does.
        pixels = self._scaler.reformat(
            frame, round(width * scale), round(height * scale), "rgb48le" if is_hdr else "rgb24"
        ).to_ndarray()
        if is_hdr:
            pixels = hdr.tone_mapped(pixels, frame.color_trc)
        image = Image.fromarray(pixels)
        return image.rotate(frame.rotation, expand=True) if frame.rotation else image

    def _packets(self) -> Iterator[Packet]:
        reached = 0.0
        for packet in self.container.demux():
            if packet.pts is not None and packet.time_base:
                reached = max(
                    reached, float((packet.pts + (packet.duration or 0)) * packet.time_base)
                )
            if packet.stream is not self.stream:
                continue
            if packet.is_corrupt:
                raise UnreadableFileError(self.path, f"damaged or cut off at {reached:.1f} s")
            yield cast(Packet, packet)
        if self.declared and 0 < reached < self.declared - _CUT_OFF:
            raise UnreadableFileError(
                self.path, f"cut off at {reached:.1f} s of {self.declared:.1f} s"
            )
