"""The trained bundle that users save, load and ask."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
from pydantic import BaseModel, ValidationError
from torch import nn

from stepsight import bundle, limits
from stepsight.corpus.captions import TextSource
from stepsight.device import device
from stepsight.encoders.phrases import verb_phrase
from stepsight.errors import StepsightError
from stepsight.moments import Given, Moment, observation_rows, read_moment
from stepsight.planning.diffusion import DiffusionPlanner
from stepsight.planning.observer import Observations
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.protocols.windows import PROTOCOLS, End
from stepsight.recipes import TrainSettings
from stepsight.training.loop import seeded
from stepsight.types import Array, FeatureSpace, Plan

CaptionPair = tuple[str, str]


class Manifest(BaseModel):
    """All of a model but its weights.

    `trained_on` holds the fingerprints of its training videos, so that none is ever scored.
    """

    features: FeatureSpace
    settings: TrainSettings
    vocabulary: Vocabulary
    text: TextSource | None = None
    text_dimension: int = 0
    validation: dict[str, Any] = {}
    curves: dict[str, list[dict[str, float]]] = {}
    trained_on: list[str] = []


class Model:
    """A trained model. Get one from `stepsight.load` or `stepsight.train`."""

    def __init__(self, manifest: Manifest) -> None:
        """An untrained model of the shape that `manifest` describes."""
        self.manifest = manifest
        settings = manifest.settings
        with seeded(settings.seed):
            self.planner = DiffusionPlanner(
                settings.planning,
                manifest.vocabulary,
                manifest.features.dimension,
                manifest.text_dimension,
            )
        self.networks = nn.ModuleDict({"planner": self.planner}).to(device()).eval()

    @property
    def horizons(self) -> tuple[int, ...]:
        """The plan lengths that it serves."""
        return self.manifest.settings.planning.horizons

    def plan(
        self,
        start: Given,
        goal: Given,
        horizon: int | None = None,
        top: int = 5,
        *,
        samples: int | None = None,
        captions: CaptionPair | None = None,
    ) -> list[Plan]:
        """Up to `top` plans of `horizon` steps from `start` to `goal`, best first.

        Each end is a picture, a feature file, "FILE@TIME", or an array (rows, dimension).
        `horizon` defaults to the shortest that the model serves. A model trained with text
        captions pictures by itself; with feature rows it needs `captions` for the two ends.
        """
        if top < 1:
            raise StepsightError("top must be 1 or more")
        horizon = self.served(horizon)
        first, last = self._moment(start, "start"), self._moment(goal, "goal")
        described = [captions or self._describe(first, last)] if self.manifest.text else None
        return self._plans(first.rows[None], last.rows[None], horizon, top, samples, described)[0]

    def plan_many(
        self,
        starts: Array | Sequence[Given],
        goals: Array | Sequence[Given],
        horizon: int | None = None,
        *,
        samples: int | None = None,
        captions: Sequence[CaptionPair] | None = None,
    ) -> list[Plan]:
        """The best plan for each pair. Arrays (pairs, rows, dimension) are the fast way in."""
        horizon = self.served(horizon)
        if len(starts) != len(goals) or len(captions or goals) != len(goals):
            raise StepsightError(
                f"there are {len(starts)} starts, so give as many goals and captions"
            )
        if not len(starts):
            return []
        if isinstance(starts, np.ndarray) and isinstance(goals, np.ndarray):
            first = observation_rows(starts, "start", self.manifest.features)
            last = observation_rows(goals, "goal", self.manifest.features)
            plans = self._plans(first, last, horizon, 1, samples, captions)
            return [best for best, *_ in plans]
        return [
            self.plan(
                start,
                goal,
                horizon,
                1,
                samples=samples,
                captions=captions[at] if captions else None,
            )[0]
            for at, (start, goal) in enumerate(zip(starts, goals))
        ]

    def served(self, horizon: int | None) -> int:
        """`horizon`, which the model must serve, or its shortest."""
        if horizon is not None and horizon not in self.horizons:
            raise StepsightError(
                f"the model plans {', '.join(map(str, self.horizons))} steps, not {horizon}; "
                "train one with that --horizon"
            )
        return horizon or self.horizons[0]

    def sample_count(self, samples: int | None) -> int:
        """`samples`, checked, or the number that the model was set up to draw."""
        if samples is None:
            return self.manifest.settings.planning.samples
        limits.enforce(samples, limits.SAMPLES, "the number of samples")
        if samples < 1:
            raise StepsightError("the number of samples must be 1 or more")
        return samples

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the model. One that is already there stays whole until this one is complete."""
        weights = {
            name: tensor.cpu().contiguous() for name, tensor in self.networks.state_dict().items()
        }
        bundle.write_bundle(
            Path(folder), self.manifest.model_dump(mode="json"), safetensors.torch.save(weights)
        )

    def _moment(self, given: Given, end: End) -> Moment:
        protocol = PROTOCOLS[self.manifest.settings.planning.protocol]
        return read_moment(given, end, self.manifest.features, protocol)

    def _describe(self, start: Moment, goal: Moment) -> CaptionPair:
        if not (self.manifest.text and start.picture and goal.picture):
            raise StepsightError(_NEEDS_TEXT)
        first, last = self.manifest.text.describe([start.picture, goal.picture])
        return first, last

    def _plans(
        self,
        starts: Array,
        goals: Array,
        horizon: int,
        top: int,
        samples: int | None,
        captions: Sequence[CaptionPair] | None,
    ) -> list[list[Plan]]:
        start, goal = Observations(starts), Observations(goals)
        phrases: Sequence[CaptionPair | None] = [None] * len(starts)
        if self.manifest.text:
            if not captions:
                raise StepsightError(_NEEDS_TEXT)
            phrases = cut = [(verb_phrase(first), verb_phrase(last)) for first, last in captions]
            vectors = self.manifest.text.embed([phrase for pair in cut for phrase in pair])
            start, goal = Observations(starts, vectors[0::2]), Observations(goals, vectors[1::2])
        ranked = self.planner.rank(
            start, goal, horizon, top, self.sample_count(samples), self.manifest.settings.seed
        )
        names = self.manifest.vocabulary
        return [
            [
                Plan(names.tasks[task], [names.steps[step] for step in steps], probability, pair)
                for task, steps, probability in zip(*query)
                if probability > 0
            ]
            for pair, *query in zip(phrases, *(part.tolist() for part in ranked))
        ]


_NEEDS_TEXT = "the model was trained with text, so give it pictures, or captions with feature rows"


def load(folder: str | PathLike[str]) -> Model:
    """The model in a folder. No code in it is run, and every weight must fit."""
    path = Path(folder)
    stored = bundle.read_manifest(path)
    try:
        model = Model(Manifest.model_validate(stored))
        weights = safetensors.torch.load(bundle.read_weights(path, stored))
        model.networks.load_state_dict(weights, strict=True)
    except (ValidationError, KeyError, IndexError, RuntimeError) as error:
        raise bundle.damaged(path, " ".join(str(error).split())[:300]) from error
    return model
