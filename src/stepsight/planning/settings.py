"""Every variant of the planner as settings of one implementation, with the tuned defaults."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from stepsight import limits
from stepsight.settings import Settings
from stepsight.training.schedule import Schedule

Horizon = Annotated[int, Field(ge=2, le=limits.HORIZON)]
UNET_MIN_HORIZON = 3


class PlanningSettings(Settings):
    """docs/settings.md explains each field."""

    horizons: tuple[Horizon, ...] = ()
    protocol: Literal["centred", "pdpp", "single"] = "centred"
    merge_steps: bool | None = None

    planner: Literal["auto", "graph", "diffusion"] = "auto"

    # The rest concerns diffusion.
    guided: bool = True
    inputs: Literal["visual", "text", "both"] = "visual"
    observation: Literal["whitened", "raw"] = "whitened"
    jitter: bool = True
    scene_noise: NonNegativeFloat = 0.5
    frame_noise: NonNegativeFloat = 0.5

    classifier: Literal["discriminant", "mlp", "transformer"] = "discriminant"
    calibrate: bool = True
    classifier_schedule: Schedule = Schedule(steps=300, epochs=20, rate=5e-4, warmup=30)

    denoiser: Literal["compact", "unet"] = "compact"
    compact_width: PositiveInt = 128
    unet_width: Annotated[int, Field(gt=0, multiple_of=32)] = 256
    mask: Literal["hard", "soft", "none"] = "hard"
    process: Literal["diffusion", "deterministic", "noise"] = "diffusion"
    levels: Annotated[int, Field(ge=2, le=10_000)] = 200
    end_weight: PositiveFloat = 4.0
    schedule: Schedule = Schedule(steps=800, epochs=60, rate=1e-2, warmup=50, weight_decay=0.03)
    keep: Literal["last", "best"] = "last"
    refit: bool = True

    sampler: Literal["ddim", "ancestral"] = "ddim"
    ddim_steps: PositiveInt = 10
    samples: Annotated[int, Field(gt=0, le=limits.SAMPLES)] = 128

    @property
    def uses_text(self) -> bool:
        return self.inputs != "visual"

    @property
    def uses_graph(self) -> bool:
        """Guidance replaces the classifier, so the paper's variants go without it."""
        variant = self.inputs, self.classifier, self.mask, self.process
        tuned = variant == ("visual", "discriminant", "hard", "diffusion")
        return self.planner != "diffusion" or (self.guided and tuned)

    @model_validator(mode="after")
    def _unet_has_room(self) -> Self:
        if self.denoiser == "unet" and any(one < UNET_MIN_HORIZON for one in self.horizons):
            raise ValueError(f"the U-Net needs a horizon of {UNET_MIN_HORIZON} or more")
        return self
