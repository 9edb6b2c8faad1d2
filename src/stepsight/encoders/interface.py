"""What an encoder must offer, and how users plug in their own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from stepsight.errors import StepsightError
from stepsight.types import Array

if TYPE_CHECKING:
    from PIL.Image import Image

_ENTRY_POINTS = "stepsight.encoders"
_registered: dict[str, Callable[[], "Encoder"]] = {}


class Encoder(ABC):
    """A frozen model that turns a frame, or a short clip, into one row."""

    #: The width of a row.
    dimension: int
    #: Identifies the weights. Rows of different revisions are never mixed.
    revision: str
    #: How many frames make a row. They are spread evenly from its time to the next row's.
    frames = 1
    #: Frames may be shrunk to this short side as they are decoded; None keeps every pixel.
    detail: int | None = None
    #: The most clips in one call of `embed`, and how many calls may run at once.
    batch = 16
    threads = 1
    #: The logit that a row shows a text is `match_scale` times their cosine plus `match_bias`.
    match_scale = 100.0
    match_bias = 0.0

    @abstractmethod
    def prepare(self, picture: "Image") -> Any:
        """An upright RGB frame as the model takes it, small enough to keep a batch of."""

    @abstractmethod
    def embed(self, clips: Sequence[Sequence[Any]]) -> Array:
        """(clips, dimension). A clip is `frames` prepared frames in time order."""

    def embed_texts(self, texts: Sequence[str]) -> Array:
        """(texts, dimension), in the space of the rows. An encoder may go without."""
        raise StepsightError("the encoder has no text side, so it cannot match words with video")


def register_encoder(name: str, make: Callable[[], Encoder]) -> None:
    """Let `name` stand for `make()` in this process, wherever an encoder is named."""
    _registered[name] = make


def plugged_in(name: str) -> Callable[[], Encoder] | None:
    """What makes the encoder of this name, if one is registered or installed.

    A stored name only ever selects among these, so a corpus or model cannot bring code along.
    """
    from importlib.metadata import entry_points

    if name in _registered or "/" in name:
        return _registered.get(name)
    for installed in entry_points(group=_ENTRY_POINTS, name=name):
        try:
            make: Callable[[], Encoder] = installed.load()
        except ImportError as error:
            raise StepsightError(f"cannot import the encoder {name}: {error}") from error
        return make
    return None
