"""The adapter's shape, and how it is trained."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, field_validator

from stepsight.settings import Settings
from stepsight.training.schedule import Schedule

# VTM and TCL take their tasks from the written articles, or from the videos' task names.
OBJECTIVES = ("vnm", "vtm-articles", "vtm-videos", "tcl-articles", "tcl-videos", "nrl", "vsm", "ds")
_BOTH_SOURCES = {name: (f"{name}-articles", f"{name}-videos") for name in ("vtm", "tcl")}


class AdapterShape(Settings):
    """The paper's adapter has neither `whiten` nor `skip`."""

    dimension: int = Field(gt=0, le=65536)
    bottleneck: int = Field(default=128, gt=0, le=65536)
    whiten: bool = True
    skip: bool = True


class PretrainSettings(Settings):
    objectives: tuple[str, ...] = ("vnm", "vtm-articles", "vtm-videos", "tcl-articles", "nrl")
    hops: int = Field(default=1, ge=1, le=8, description="how far NRL looks")
    bottleneck: PositiveInt = 128
    whiten: bool = True
    skip: bool = True
    noise: NonNegativeFloat = Field(default=1.0, description="added to whitened segments")
    scene_noise: NonNegativeFloat = Field(default=1.0, description="a blend of other videos' looks")
    heads: Literal["light", "paper"] = "light"
    negatives: NonNegativeInt = Field(
        default=512, description="classes that a light head draws for each batch; 0 for all"
    )
    pool_megabytes: PositiveInt = Field(
        default=2048, description="the most segments held in memory; the rest are streamed"
    )
    schedule: Schedule = Schedule(
        steps=300, epochs=5, rate=3e-3, warmup=20, weight_decay=0.05, clip=0
    )

    @field_validator("objectives")
    @classmethod
    def _known(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        names = {one for name in given for one in _BOTH_SOURCES.get(name.lower(), (name.lower(),))}
        if not names or names - set(OBJECTIVES):
            raise ValueError(f"choose from vtm, tcl, {', '.join(OBJECTIVES)}")
        return tuple(name for name in OBJECTIVES if name in names)

    def shape(self, dimension: int) -> AdapterShape:
        return AdapterShape(
            dimension=dimension, bottleneck=self.bottleneck, whiten=self.whiten, skip=self.skip
        )
