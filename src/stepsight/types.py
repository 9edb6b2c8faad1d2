"""The plain values that every layer passes around."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy.typing as npt

from stepsight.errors import FeatureMismatchError

Array: TypeAlias = npt.NDArray[Any]

EXTERNAL = "external"

# A corpus holds named splits: its own, and those that some benchmarks define for one purpose.
DEFAULT_SPLIT = "default"
SINGLE_SPLIT = "single"
RECOGNITION_SPLIT = "recognition"


@dataclass(frozen=True, slots=True)
class Segment:
    """One step and its span in seconds."""

    step: str
    start: float
    end: float
    confidence: float = 1.0


@dataclass(frozen=True)
class Labels:
    """What is known about one video: its task, its steps, and its side of each named split."""

    task: str
    steps: tuple[Segment, ...] = ()
    splits: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Procedure:
    """A written task. `before` holds index pairs (a, b) where step a must precede step b.

    With `before` None, the steps are meant in the order written.
    """

    task: str
    steps: tuple[str, ...]
    before: tuple[tuple[int, int], ...] | None = None


@dataclass(frozen=True)
class Timeline:
    """A recording's task and its steps in time order, with the background left out.

    `known_task` is False if it seems to show none of the tasks; the rest is then a best guess.
    """

    task: str | None
    segments: list[Segment]
    seconds: float
    task_probability: float = 1.0
    known_task: bool = True


@dataclass(frozen=True)
class Guess:
    """A step that a clip may show, or that may come next."""

    step: str
    probability: float
    task: str
    known_task: bool = True


@dataclass(frozen=True)
class Finding:
    """A step that is missing, or that was done in the wrong place.

    `time` is when it was done or, if it is missing, when it was due. `detail` says so in words.
    """

    kind: Literal["missing", "out_of_order"]
    step: str
    probability: float
    time: float
    detail: str


@dataclass(frozen=True)
class Plan:
    """The steps that lead from a start to a goal.

    `captions` holds the verb phrases read from the two observations, if the model uses text.
    `known_task` is False if the observations seem to show none of the tasks.
    """

    task: str
    steps: list[str]
    probability: float
    captions: tuple[str, str] | None = None
    known_task: bool = True


@dataclass(frozen=True)
class FeatureSpace:
    """Where feature rows come from. Rows are comparable only within one space."""

    encoder: str
    dimension: int
    rate: float = 1.0
    revision: str | None = None

    def __str__(self) -> str:
        revision = f"@{self.revision[:8]}" if self.revision else ""
        return f"{self.encoder}{revision} ({self.dimension} wide, {self.rate:g} rows a second)"

    def require(self, other: "FeatureSpace", *, holder: str, newcomer: str) -> None:
        """Refuse `other` unless its rows can be mixed with these."""
        same_encoder = self.encoder == other.encoder
        if self.revision and other.revision:
            # It identifies a repository's or folder's weights, so a moved folder still matches.
            # Two plug-ins may well choose the same one.
            stored_models = all({"/", "\\"} & set(one.encoder) for one in (self, other))
            same_encoder = self.revision == other.revision and (same_encoder or stored_models)
        same_shape = self.dimension == other.dimension and math.isclose(self.rate, other.rate)
        if not (same_encoder and same_shape):
            raise FeatureMismatchError(
                f"{newcomer} has features of {other}, but {holder} has features of {self}"
            )
