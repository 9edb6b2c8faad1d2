"""Masked diffusion with task-awareness (Fang et al., 2023): the loss, and sampling."""

import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from stepsight.device import autocast, device
from stepsight.planning.classifiers import CLASSIFIERS
from stepsight.planning.compact import CompactDenoiser
from stepsight.planning.conditions import BoundDenoiser, Conditions
from stepsight.planning.noise import add_noise, sample_ancestral, sample_ddim, signal_levels
from stepsight.planning.observer import Observations, Observer
from stepsight.planning.ranking import Ranked, rank_by_share
from stepsight.planning.settings import PlanningSettings
from stepsight.planning.unet import UNet
from stepsight.progress import bar
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.training import processes
from stepsight.types import Array

# Samples denoised together on a processor: enough to fill its products, few enough for its cache.
_CHUNK = {"compact": 4096, "unet": 2048}
_CUDA_CHUNK_FACTOR = 16


class Batch(NamedTuple):
    """Training windows: observation vectors (B, width), `task` (B,) and `steps` (B, T)."""

    start: Tensor
    goal: Tensor
    task: Tensor
    steps: Tensor

    def take(self, chosen: slice) -> "Batch":
        return Batch(*(part[chosen] for part in self))


class DiffusionPlanner(nn.Module):
    """A task classifier, then diffusion over the plan under the task's mask."""

    slots: Tensor
    membership: Tensor
    signal: Tensor
    sharpness: Tensor

    def __init__(
        self,
        settings: PlanningSettings,
        vocabulary: Vocabulary,
        dimension: int,
        text_dimension: int,
    ) -> None:
        super().__init__()
        self.settings = settings
        self._chunk = _CHUNK[settings.denoiser]
        if device().type == "cuda":
            self._chunk *= _CUDA_CHUNK_FACTOR
        tasks, steps = vocabulary.membership.shape
        self.observer = Observer(settings, dimension, text_dimension)
        width = self.observer.width
        self.classifier = CLASSIFIERS[settings.classifier](width, tasks)
        self.denoiser = (
            UNet(tasks, steps, width, settings.unet_width)
            if settings.denoiser == "unet"
            else CompactDenoiser(
                tasks, steps, width, settings.compact_width, max(settings.horizons), settings.levels
            )
        )
        self.register_buffer("sharpness", torch.ones(()))
        self.register_buffer("slots", torch.tensor(vocabulary.slots), persistent=False)
        self.register_buffer("membership", torch.tensor(vocabulary.membership), persistent=False)
        signal = torch.tensor(signal_levels(settings.levels))
        self.register_buffer("signal", signal, persistent=False)

    def task_logits(self, start: Tensor, goal: Tensor) -> Tensor:
        """(Q, tasks), scaled by the sharpness that was fitted on validation videos."""
        logits: Tensor = self.classifier(start, goal).float() * self.sharpness
        return logits

    def conditions(self, start: Tensor, goal: Tensor, task: Tensor, horizon: int) -> Conditions:
        """The projected conditions and the mask. Only the soft mask consults the classifier."""
        steps = None
        if self.settings.mask == "none":
            mask = start.new_ones(len(task), self.membership.shape[1])
        elif self.settings.mask == "soft":
            with torch.no_grad():
                mask = (self.task_logits(start, goal).softmax(1) @ self.membership.float()).float()
        elif self.settings.denoiser == "unet":
            mask = self.membership[task].float()
        else:
            steps, mask = self.slots[task].clamp(min=0), (self.slots[task] >= 0).float()
        return Conditions(start, goal, task, mask, steps, horizon)

    def loss(self, batch: Batch) -> Tensor:
        """Algorithm 1 on this process's share: the estimate's error, weighted by position."""
        size, horizon = batch.steps.shape
        share = processes.share(size)
        batch = batch.take(share)
        given = self.conditions(batch.start, batch.goal, batch.task, horizon)
        clean = (
            functional.one_hot(batch.steps, self.membership.shape[1]).float()
            if given.steps is None
            else (batch.steps[..., None] == given.steps[:, None]) * given.mask[:, None]
        )
        clean, mask = clean[:, None], given.mask[:, None, None]
        noisy, level = torch.randn(size, *clean.shape[1:], device=clean.device)[share], None
        if self.settings.process == "diffusion":
            level = torch.randint(self.settings.levels, (size,), device=clean.device)[share]
            noisy = add_noise(clean, noisy, self.signal[level, None, None, None])
        elif self.settings.process == "deterministic":
            noisy.zero_()
        estimate = self.denoiser.bind(given)(noisy * mask, level)
        errors = self.denoiser.error(estimate, clean).sum((0, 1))
        weights = torch.ones_like(errors)
        weights[[0, -1]] = self.settings.end_weight
        return (errors * weights).sum() / (len(clean) * weights.sum())

    def samples(
        self,
        start: Observations,
        goal: Observations,
        horizon: int,
        count: int,
        seed: int,
        *,
        sampler: str | None = None,
        tasks: Array | None = None,
    ) -> Iterator[tuple[Array, Array]]:
        """Algorithm 2, a run of queries at a time: tasks (q, count) and step ids (q, count, T).

        A query's noise depends on the seed and its own rows, never on the queries beside it.
        `tasks` takes the place of the classifier's choice.
        """
        drawn = 1 if self.settings.process == "deterministic" else count
        sampler = sampler or self.settings.sampler
        size = max(1, min(self._chunk // drawn, 2048))
        with bar("sampling plans", len(start.rows), "query") as progress:
            for first in range(0, len(start.rows), size):
                chosen = slice(first, first + size)
                ends = start.take(chosen), goal.take(chosen)
                given = self._given(*ends, horizon, None if tasks is None else tasks[chosen])
                generators = _generators(start.rows[chosen], goal.rows[chosen], seed)
                task, steps = self._sample(given, generators, drawn, sampler)
                progress.update(len(task))
                yield (
                    np.repeat(task[:, None], count, 1),
                    np.broadcast_to(steps, (len(task), count, horizon)),
                )

    def rank(
        self, start: Observations, goal: Observations, horizon: int, top: int, count: int, seed: int
    ) -> Ranked:
        """The `top` plans of each query by their share of `count` samples."""
        parts = self.samples(start, goal, horizon, count, seed)
        return Ranked.joined(rank_by_share(*drawn, top) for drawn in parts)

    @torch.no_grad()
    def _given(
        self, start: Observations, goal: Observations, horizon: int, tasks: Array | None
    ) -> Conditions:
        ends = self.observer(start, "start"), self.observer(goal, "goal")
        if tasks is None:
            return self.conditions(*ends, self.task_logits(*ends).argmax(1), horizon)
        return self.conditions(*ends, torch.tensor(tasks, device=device()), horizon)

    @torch.no_grad()
    def _sample(
        self, given: Conditions, generators: list[torch.Generator], count: int, sampler: str
    ) -> tuple[Array, Array]:
        mask, parts = given.mask[:, None, None], []
        with autocast():
            denoise = self.denoiser.bind(given)
            for done in range(0, count, self._chunk):
                shape = (min(self._chunk, count - done), given.horizon, mask.shape[-1])

                def draw(shape: tuple[int, ...] = shape) -> Tensor:
                    noise = torch.stack([torch.randn(shape, generator=g) for g in generators])
                    return noise.to(device()).mul_(mask)

                clean = self._reverse(denoise, draw, sampler)
                parts.append(clean.masked_fill(mask == 0, -torch.inf).argmax(-1))
        steps = torch.cat(parts, dim=1)
        if given.steps is not None:
            steps = given.steps.gather(1, steps.flatten(1)).view_as(steps)
        return given.task.cpu().numpy(), steps.cpu().numpy()

    def _reverse(self, bound: BoundDenoiser, draw: Callable[[], Tensor], sampler: str) -> Tensor:
        settings = self.settings
        if settings.process != "diffusion":
            return bound(draw() * (settings.process == "noise"), None)

        def denoise(noisy: Tensor, level: int) -> Tensor:
            return bound(noisy, torch.tensor([level], device=noisy.device))

        if sampler == "ancestral":
            return sample_ancestral(denoise, draw, settings.levels)
        return sample_ddim(denoise, draw, settings.levels, settings.ddim_steps)


def _generators(starts: Array, goals: Array, seed: int) -> list[torch.Generator]:
    return [
        torch.Generator().manual_seed(zlib.crc32(goal.tobytes(), zlib.crc32(start.tobytes(), seed)))
        for start, goal in zip(starts, goals)
    ]
