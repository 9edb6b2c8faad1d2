"""All of a model but its weights."""

from typing import Any, Literal

from pydantic import BaseModel

from stepsight.corpus.captions import TextSource
from stepsight.order import TaskOrder
from stepsight.planning.graph import GraphTuning
from stepsight.pretraining.settings import AdapterShape
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.recipes import TrainSettings
from stepsight.types import FeatureSpace
from stepsight.understanding.tuning import Tuning

Part = Literal["graph", "reader", "heads"]


class Manifest(BaseModel):
    """`graph` and `reader` are None in a model that lacks that part.

    `adapted` names the parts that see features through the adapter. `trained_on` holds the
    fingerprints of the training videos, so that none is ever scored.
    """

    features: FeatureSpace
    settings: TrainSettings
    vocabulary: Vocabulary
    orders: list[TaskOrder]
    graph: GraphTuning | None = None
    reader: Tuning | None = None
    adapter: AdapterShape | None = None
    adapted: list[Part] = []
    text: TextSource | None = None
    text_dimension: int = 0
    validation: dict[str, Any] = {}
    curves: dict[str, list[dict[str, float]]] = {}
    trained_on: list[str] = []
