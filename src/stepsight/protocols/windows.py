"""Planning windows: T consecutive steps of a video, and the rows seen at their two ends."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from stepsight.corpus import Corpus, Video
from stepsight.errors import StepsightError
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.types import DEFAULT_SPLIT, SINGLE_SPLIT, Array

OBSERVATION_ROWS = 3
DEFAULT_HORIZONS = (3, 4, 5, 6)

End = Literal["start", "goal"]
ENDS: tuple[End, End] = ("start", "goal")


@dataclass(frozen=True)
class Protocol:
    """One way to cut and score windows; docs/benchmarks.md compares the three."""

    name: str
    centred: bool = False
    one_window_a_video: bool = False

    @property
    def merges_texts(self) -> bool:
        return not self.centred

    def split(self, corpus: Corpus) -> str:
        """The named split that this protocol uses on a corpus."""
        has_own = any(SINGLE_SPLIT in video.splits for video in corpus.videos.values())
        return SINGLE_SPLIT if self.one_window_a_video and has_own else DEFAULT_SPLIT

    def scored(self, horizon: int) -> int:
        """How many leading steps of a plan are scored."""
        return horizon - 1 if self.one_window_a_video else horizon

    def rows(self, seconds: Array, rate: float, end: End) -> Array:
        """(moments, 3): the rows that observe each moment, before clamping to the video."""
        position = np.round(seconds * rate, 6)
        if self.centred:
            first = np.round(position) - 1
        else:
            first = np.floor(position) if end == "start" else np.ceil(position) - 2
        return first.astype(np.int64)[:, None] + np.arange(OBSERVATION_ROWS)


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol("centred", centred=True),
        Protocol("pdpp"),
        Protocol("single", one_window_a_video=True),
    )
}


def protocol_named(name: str) -> Protocol:
    if name not in PROTOCOLS:
        raise StepsightError(f"no protocol is named {name!r}; choose from {', '.join(PROTOCOLS)}")
    return PROTOCOLS[name]


@dataclass(frozen=True)
class LabelledSteps:
    """Every labelled step of some videos, in one numbering that windows of any horizon share.

    Shapes: `video`, `task`, `step` and `length` (in rows) are (labels,); `start_rows` and
    `goal_rows` are (labels, 3), clamped to the video.
    """

    videos: Sequence[Video]
    protocol: Protocol
    video: Array
    task: Array
    step: Array
    length: Array
    start_rows: Array
    goal_rows: Array

    @classmethod
    def of(
        cls, videos: Sequence[Video], vocabulary: Vocabulary, protocol: Protocol, rate: float
    ) -> "LabelledSteps":
        videos = [video for video in videos if video.steps]
        owner = np.repeat(np.arange(len(videos)), [len(video.steps) for video in videos])
        spans = np.array([(s.start, s.end) for v in videos for s in v.steps]).reshape(-1, 2)
        last_row = np.array([video.rows - 1 for video in videos], np.int64)[owner, None]
        stills = np.array([video.kind == "stills" for video in videos], bool)[owner]

        def observed(seconds: Array, end: End) -> Array:
            rows = protocol.rows(seconds, rate, end)
            rows[stills] = spans[stills, :1]  # a still's neighbours belong to other steps
            return np.clip(rows, 0, last_row)

        return cls(
            videos,
            protocol,
            video=owner,
            task=np.array([vocabulary.task_id(video.task) for video in videos], np.int64)[owner],
            step=np.array([step for v in videos for step in vocabulary.step_ids(v)], np.int64),
            length=np.where(stills, 0, (spans[:, 1] - spans[:, 0]) * rate),
            start_rows=observed(spans[:, 0], "start"),
            goal_rows=observed(spans[:, 1], "goal"),
        )

    def rows(self, end: End) -> Array:
        return self.start_rows if end == "start" else self.goal_rows

    def windows(self, horizon: int) -> Array:
        """(windows, horizon): indices of consecutive labels, with stride 1."""
        found, first = [], 0
        for video in self.videos:
            count = len(video.steps)
            offsets = list(range(count - horizon + 1))
            if not offsets and not self.protocol.centred:
                offsets = [count - horizon]  # the first step is repeated in front
            if self.protocol.one_window_a_video:
                # Not the training seed: every method must be scored on the same windows.
                offsets = [random.Random(f"{video.name}:{horizon}").choice(offsets)]
            found += [(first, offset) for offset in offsets]
            first += count
        places = np.array(found, np.int64).reshape(-1, 2)
        windows: Array = places[:, :1] + np.maximum(places[:, 1:] + np.arange(horizon), 0)
        return windows

    def gather(self, corpus: Corpus, labels: Array, rows: Array) -> Array:
        """The features at `rows`, (len(labels), n), of each label's video: (..., dimension)."""
        gathered = np.empty((*rows.shape, corpus.space.dimension), np.float32)
        order = np.argsort(self.video[labels], kind="stable")
        owners, firsts = np.unique(self.video[labels][order], return_index=True)
        for owner, chosen in zip(owners, np.split(order, firsts[1:])):
            video = self.videos[owner]
            gathered[chosen] = corpus.features(video)[np.clip(rows[chosen], 0, video.rows - 1)]
        return gathered

    def frames(self, labels: Array, end: End) -> list[tuple[str, int]]:
        """The video and middle row of each observation, which is the frame that is captioned."""
        rows = self.rows(end)[labels, OBSERVATION_ROWS // 2]
        return [(self.videos[at].name, int(row)) for at, row in zip(self.video[labels], rows)]
