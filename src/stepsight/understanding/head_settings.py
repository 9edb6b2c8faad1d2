"""The heads that recognise tasks and steps and forecast steps."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from stepsight.settings import Settings
from stepsight.training.schedule import Schedule


class HeadSettings(Settings):
    head: Literal["mlp", "transformer"] = "mlp"
    segment_seconds: PositiveFloat = 9.6
    cut: Literal["exact", "paper"] = Field(
        default="exact", description="clips end where steps do, or on the video's segment grid"
    )
    width: NonNegativeInt = Field(
        default=256, description="whitened principal directions kept; 0 for the raw features"
    )
    positions: Literal["from-end", "paper"] = "from-end"
    task_hidden: PositiveInt = 128
    step_hidden: PositiveInt = 256
    feed_forward: PositiveInt = 256
    noise: NonNegativeFloat = Field(default=1.0, description="added to all segments of a clip")
    keep: Literal["last", "best"] = "last"
    schedule: Schedule = Schedule(
        steps=300, epochs=10, batch=64, rate=2e-3, warmup=10, weight_decay=1, clip=0, checks=2
    )
