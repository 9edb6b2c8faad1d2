"""What the API takes and gives. Times are seconds."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from stepsight import limits
from stepsight.corpus.store import Kind
from stepsight.types import Finding, Segment, Timeline

Text = Annotated[str, Field(max_length=500, pattern=r"^[^\x00]*$")]
Seconds = Annotated[float, Field(ge=0, le=limits.VIDEO_SECONDS, allow_inf_nan=False)]
Steps = Annotated[list[Text], Field(max_length=limits.STEPS_IN_A_TASK)]
GraphSource = Literal["order", "knowledge"]


class _Asked(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Overview(BaseModel):
    """`train_into` is the folder that training from the page would write."""

    name: str
    videos: int
    labelled: int
    tasks: dict[str, int]
    encoder: str | None
    model: str | None
    procedure: str | None
    train_into: str
    knowledge_graph: bool
    upload_bytes: int


class Clip(BaseModel):
    video: str
    start: float
    end: float
    pictures: bool


class Found(Clip):
    score: float


class Listed(BaseModel):
    """`findings` are those in the labels if there are any, and else the predicted ones.

    They are null until the video has been read, as by a request for its summary.
    """

    name: str
    task: str | None
    seconds: float
    kind: Kind
    pictures: bool
    side: str | None
    labelled: bool
    segments: list[Segment]
    findings: list[Finding] | None


class Listing(BaseModel):
    total: int
    videos: list[Listed]


class Timelines(BaseModel):
    """`note` says why there is no prediction. Send `revision` back with corrected labels."""

    name: str
    seconds: float
    kind: Kind
    pictures: bool
    side: str | None
    task: str | None
    labels: list[Segment]
    label_findings: list[Finding]
    revision: str
    predicted: Timeline | None
    findings: list[Finding]
    note: str | None


class Label(_Asked):
    step: Text
    start: Seconds
    end: Seconds


class Correction(_Asked):
    revision: Text
    task: Text
    labels: Annotated[list[Label], Field(max_length=5000)]


class End(_Asked):
    """A moment of a stored video, a picture that was sent before, or words."""

    video: Text | None = None
    time: Seconds = 0
    picture: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")] | None = None
    text: Text | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if sum(map(bool, (self.video, self.picture, self.text))) != 1:
            raise ValueError("give one of video, picture and text")
        return self


class Question(_Asked):
    start: End
    goal: End
    horizon: Annotated[int, Field(ge=2, le=limits.HORIZON)] | None = None
    top: Annotated[int, Field(ge=1, le=20)] = 5
    task: Text | None = None
    done: Steps = []
    include: Steps = []
    exclude: Steps = []


class PlannedStep(BaseModel):
    step: str
    example: Clip | None


class RankedPlan(BaseModel):
    task: str
    probability: float
    known_task: bool
    steps: list[PlannedStep]


class StoredPicture(BaseModel):
    picture: str


class Node(BaseModel):
    id: int
    step: str
    example: Clip | None = None


class Edge(BaseModel):
    source: int
    target: int
    weight: float


class TaskGraph(BaseModel):
    """`nodes` come in their usual order, and are the first of the task's `steps`."""

    task: str
    steps: int
    nodes: list[Node]
    edges: list[Edge]


class Neighbour(BaseModel):
    """`source` is "videos", "articles" or "both" in a knowledge graph."""

    id: int
    step: str
    weight: float
    source: str | None = None


class StepDetail(BaseModel):
    id: int
    headlines: list[str]
    tasks: list[str]
    before: list[Neighbour]
    after: list[Neighbour]
    clips: list[Clip]


class GraphMatches(BaseModel):
    """The first matches, with the size of the whole graph."""

    all_tasks: int
    all_nodes: int
    tasks: list[str]
    steps: list[Node]
