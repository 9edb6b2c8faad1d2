"""How a graph and its pseudo labels are made."""

from typing import Literal

from pydantic import Field, PositiveFloat

from stepsight.encoders import DEFAULT_SENTENCE_ENCODER
from stepsight.settings import Settings


class GraphSettings(Settings):
    """A cut-off left as None is derived from the corpus and the encoder."""

    segment_seconds: PositiveFloat = 9.6
    sentence_encoder: str = DEFAULT_SENTENCE_ENCODER
    merge_distance: float = Field(
        default=0.09, ge=0, le=2, description="the cosine distance that joins steps; 0 joins none"
    )
    vectors: Literal["auto", "text", "examples"] = Field(
        default="auto", description="where steps' matching vectors come from, if not supplied"
    )
    match_threshold: PositiveFloat | None = None
    edge_matches: Literal["above", "top", "top-above"] = "above"
    edge_threshold: float | None = Field(
        default=None, ge=1, description="on the scale at which the match threshold is 10"
    )
    matched_nodes: int = Field(default=3, ge=1, le=3)
    hops: int = Field(default=2, ge=1, le=8)
    spare_validation: bool = Field(
        default=True, description="leave the labels of the validation videos unused"
    )
