"""Training the diffusion planner: the task classifier first, then the denoiser."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from stepsight.calibration import fit_sharpness
from stepsight.device import device
from stepsight.planning.classifiers import Discriminant
from stepsight.planning.diffusion import Batch, DiffusionPlanner
from stepsight.planning.examples import Examples, Queries, TrainingSet
from stepsight.training import processes
from stepsight.training.journal import Journal
from stepsight.training.loop import Run, Validate, fit, seeded
from stepsight.training.schedule import Schedule

_VALIDATION_WINDOWS = 2000
_DISCRIMINANT_PAIRS = 40_000


@dataclass
class Choices:
    """What validation videos chose, for a second run on all videos to repeat."""

    sharpness: float = 1.0
    runs: dict[str, Run] = field(default_factory=dict)
    figures: dict[str, Any] = field(default_factory=dict)


class Validation:
    """Held-out windows, and the figures of a planner on them."""

    def __init__(self, planner: DiffusionPlanner, queries: list[Queries], seed: int) -> None:
        self.planner, self.queries, self.seed = planner, queries, seed
        self.batches = [
            Batch(
                planner.observer(one.start, "start"),
                planner.observer(one.goal, "goal"),
                torch.tensor(one.task, device=device()),
                torch.tensor(one.steps, device=device()),
            )
            for one in queries
        ]
        self.task = torch.cat([batch.task for batch in self.batches])

    @torch.no_grad()
    def task_logits(self) -> Tensor:
        return torch.cat([self.planner.classifier(b.start, b.goal) for b in self.batches])

    def classifier_figures(self) -> dict[str, float]:
        right = self.task_logits().argmax(1) == self.task
        return {"task_accuracy": 100 * right.float().mean().item()}

    def success_rates(self, samples: int) -> dict[int, float]:
        rates = {}
        for one in self.queries:
            horizon = one.steps.shape[1]
            ranked = self.planner.rank(one.start, one.goal, horizon, 1, samples, self.seed)
            rates[horizon] = 100 * float((ranked.steps[:, 0] == one.steps).all(1).mean())
        return rates

    def denoiser_figures(self) -> dict[str, float]:
        return {"success_rate": float(np.mean(list(self.success_rates(1).values())))}


def train_diffusion(
    planner: DiffusionPlanner,
    examples: Examples,
    held_out: Examples | None,
    *,
    seed: int,
    journal: Journal,
    repeat: Choices | None = None,
) -> Choices:
    """Train on `examples`. The weights are chosen on `held_out`, or as they were for `repeat`."""
    settings, earlier = planner.settings, repeat or Choices()
    data = TrainingSet(examples, planner.observer, settings)
    most = _VALIDATION_WINDOWS // len(settings.horizons)
    queries = [held_out.queries(horizon, most) for horizon in settings.horizons] if held_out else []
    queries = [one for one in queries if len(one.task)]
    validation = Validation(planner, queries, seed) if queries else None
    choices = Choices(earlier.sharpness)

    def stage(
        name: str, loss: Callable[[int], Tensor], schedule: Schedule, validate: Validate | None
    ) -> None:
        before = earlier.runs.get(name)
        choices.runs[name] = fit(
            planner.get_submodule(name),
            loss,
            schedule,
            length=before.length if before else schedule.length(data.count),
            stop_at=before.best_step if before else None,
            seed=seed,
            journal=journal.stage(name),
            validate=validate,
            keep_best=settings.keep == "best" or name == "classifier",
        )

    def task_loss(step: int) -> Tensor:
        size = settings.classifier_schedule.batch
        batch = data.batch(step, size).take(processes.share(size))
        return functional.cross_entropy(planner.classifier(batch.start, batch.goal), batch.task)

    def plan_loss(step: int) -> Tensor:
        return planner.loss(data.batch(step, settings.schedule.batch))

    if isinstance(planner.classifier, Discriminant):
        size = min(16 * data.count, _DISCRIMINANT_PAIRS) // len(data.windows)
        with seeded(seed):
            pairs = [data.batch(at, size, noisy=False)[:3] for at in range(len(data.windows))]
        planner.classifier.fit(*map(torch.cat, zip(*pairs)))
    else:
        figures = validation.classifier_figures if validation else None
        stage("classifier", task_loss, settings.classifier_schedule, figures)
    if validation and settings.calibrate:
        sharpness = fit_sharpness(validation.task_logits().cpu(), validation.task.cpu())
        choices.sharpness = processes.agreed(sharpness)
    planner.sharpness.fill_(choices.sharpness)
    figures = validation.denoiser_figures if validation else None
    stage("denoiser", plan_loss, settings.schedule, figures)
    planner.eval()
    if validation:
        rates = validation.success_rates(settings.samples)
        choices.figures = validation.classifier_figures() | {
            "success_rate": {str(horizon): rate for horizon, rate in rates.items()}
        }
    return choices
