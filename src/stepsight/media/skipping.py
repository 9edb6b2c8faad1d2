"""Decoding only the packets that the wanted frames depend on.

Of 30 frames a second, one is wanted. The end of a group of pictures after its last wanted frame
is never needed, and nor is a frame to which no other refers.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

import av
from av.video.stream import VideoStream

Packet: TypeAlias = "av.Packet[VideoStream]"
# Whether a frame is wanted that is on screen between two times, in seconds from the first frame.
Wanted = Callable[[float, float], bool]

# In these, each packet is one frame and says when it is shown.
_CONTAINERS = {"mp4", "matroska"}
_CODECS = {"h264", "hevc", "vp8", "vp9", "av1"}
_MOST_PACKETS = 300


class LostFrameError(Exception):
    """A wanted frame did not come, so this stream has to be decoded in full."""


def wanted_frames(
    stream: VideoStream, packets: Iterable[Packet], wanted: Wanted
) -> Iterator[av.VideoFrame]:
    """The first frame, the last, those that are `wanted`, and some of the others."""
    containers = stream.container.format.name.split(",")
    codec = stream.codec_context.codec.canonical_name
    if codec not in _CODECS or _CONTAINERS.isdisjoint(containers):
        raise LostFrameError
    origin, due, unit = None, set[int](), float(stream.time_base or 1)
    for group, following in itertools.pairwise(itertools.chain(_groups(packets), [[]])):
        stamps = sorted(_stamp(packet) for packet in (*group, *following) if not packet.is_discard)
        origin = min(stamps, default=None) if origin is None else origin
        needed = set(stamps[-1:]) | {
            stamp
            for stamp, after in itertools.pairwise(stamps)
            if origin is not None and wanted((stamp - origin) * unit, (after - origin) * unit)
        }
        due |= needed.intersection(map(_stamp, group))
        for frame in _decoded(stream, group, needed, _ends_freely(following, needed)):
            first_due = min(due, default=math.inf)
            if frame.interlaced_frame or frame.pts is None or frame.pts > first_due:
                raise LostFrameError
            due.discard(frame.pts)
            frame.time_base = stream.time_base
            yield frame
    if due:
        raise LostFrameError


def _groups(packets: Iterable[Packet]) -> Iterator[list[Packet]]:
    """Runs of packets from one keyframe to the next, cut short where they would fill memory."""
    group: list[Packet] = []
    for packet in (packet for packet in packets if packet.size):
        if group and (packet.is_keyframe or len(group) == _MOST_PACKETS):
            yield group
            group = []
        group.append(packet)
    yield group


def _ends_freely(following: Sequence[Packet], needed: set[int]) -> bool:
    """Whether no needed frame in the `following` group refers back to the one before it."""
    if not following:
        return True
    # In an open group, frames that are shown before its keyframe do.
    leading = {stamp for stamp in map(_stamp, following) if stamp < _stamp(following[0])}
    return following[0].is_keyframe and needed.isdisjoint(leading)


def _decoded(
    stream: VideoStream, group: Sequence[Packet], needed: set[int], may_stop: bool
) -> Iterator[av.VideoFrame]:
    decoder = stream.codec_context
    last = max((at for at, packet in enumerate(group) if packet.pts in needed), default=-1)
    for packet in group[: last + 1] if may_stop else group:
        # In HEVC, a higher layer may still refer to a frame that is marked as unused.
        spare = decoder.codec.canonical_name == "h264" and packet.pts not in needed
        decoder.skip_frame = "NONREF" if spare else "DEFAULT"
        yield from decoder.decode(packet)
    if may_stop:
        yield from decoder.decode(None)
        decoder.flush_buffers()


def _stamp(packet: Packet) -> int:
    if packet.pts is None:
        raise LostFrameError
    return packet.pts
