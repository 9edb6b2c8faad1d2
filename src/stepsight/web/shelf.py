"""An opened corpus with the indexes that the pages need."""

from collections import Counter, defaultdict
from functools import cached_property
from pathlib import Path

from stepsight.corpus import Corpus, Video
from stepsight.corpus.advice import worth_labelling
from stepsight.media import PICTURE_SUFFIXES, VIDEO_SUFFIXES
from stepsight.types import Segment, Timeline
from stepsight.understanding.scoring import labels_in_seconds
from stepsight.web.schemas import Clip

_CLIPS = 4


class Shelf:
    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus

    def seconds(self, video: Video) -> float:
        return video.rows / self.corpus.space.rate

    def labels(self, video: Video) -> list[Segment]:
        return list(labels_in_seconds(video, self.corpus.space.rate))

    def timeline(self, video: Video) -> Timeline:
        """The video's saved labels."""
        return Timeline(video.task, self.labels(video), self.seconds(video))

    def clip(self, name: str, start: float, end: float) -> Clip:
        video = self.corpus.videos.get(name)
        return Clip(video=name, start=start, end=end, pictures=bool(video and pixel_file(video)))

    def clips(self, task: str, step: str) -> list[Clip]:
        """A few labelled examples of a step."""
        found = self._examples.get((task, step), ())
        return [self.clip(name, label.start, label.end) for name, label in found]

    def steps(self, task: str) -> list[str]:
        return [step for own, step in self._examples if own == task]

    @cached_property
    def tasks(self) -> Counter[str]:
        return Counter(video.task for video in self.corpus.videos.values() if video.task)

    @cached_property
    def labelled(self) -> int:
        return sum(bool(video.steps) for video in self.corpus.videos.values())

    @cached_property
    def fingerprints(self) -> set[str]:
        return {video.fingerprint for video in self.corpus.videos.values()}

    @cached_property
    def label_next(self) -> list[str]:
        return worth_labelling(self.corpus, 3)

    @cached_property
    def _examples(self) -> dict[tuple[str | None, str], list[tuple[str, Segment]]]:
        found: dict[tuple[str | None, str], list[tuple[str, Segment]]] = defaultdict(list)
        for video in sorted(self.corpus.videos.values(), key=lambda video: not video.sources):
            for label in self.labels(video):
                if len(own := found[video.task, label.step]) < _CLIPS:
                    own.append((video.name, label))
        return found


def pixel_file(video: Video, row: int = 0) -> Path | None:
    """The file that shows a row, if it is still there.

    A catalogue may come from anyone, so nothing but a video or a picture is ever served from it.
    """
    if not video.sources:
        return None
    stills = video.kind == "stills"
    path = Path(video.sources[min(row, len(video.sources) - 1) if stills else 0]).resolve()
    allowed = PICTURE_SUFFIXES if stills else VIDEO_SUFFIXES
    return path if path.suffix.lower() in allowed and path.is_file() else None
