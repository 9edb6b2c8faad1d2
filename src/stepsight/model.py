"""The trained bundle that users save, load and ask."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np
import safetensors.torch
from pydantic import ValidationError
from torch import nn

from stepsight import bundle
from stepsight.appearance import Appearance
from stepsight.appearance.statistics import view_through
from stepsight.device import device
from stepsight.errors import FeatureMismatchError, StepsightError
from stepsight.formats.procedures import read_procedures
from stepsight.manifest import Manifest, Part
from stepsight.moments import Given, observation_rows
from stepsight.order.learning import matched_procedures
from stepsight.planning.constraints import Constraints
from stepsight.planning.diffusion import DiffusionPlanner
from stepsight.planning.graph import GraphPlanner
from stepsight.planning.planner import CaptionPair, Planner
from stepsight.planning.prior import PlanPrior
from stepsight.pretraining.adapter import Adapter
from stepsight.recordings import read_recording
from stepsight.training.loop import seeded
from stepsight.types import EXTERNAL, Array, Finding, Guess, Plan, Timeline
from stepsight.understanding.findings import findings_in, findings_of, task_of
from stepsight.understanding.forecast import forecast, ranked_guesses
from stepsight.understanding.heads import Recognisers
from stepsight.understanding.reading import Reading
from stepsight.understanding.trained import Seen, TrainedReader

log = logging.getLogger(__name__)

ProcedurePath = str | PathLike[str] | None

# One encoder's rows lie in a narrow cone. Rows at a wider angle than this come from another.
_LEAST_KINSHIP = 0.15


class Model:
    """A trained model. Get one from `stepsight.load` or `stepsight.train`.

    A video is a video file, a feature file, or an array (rows, dimension). A `procedure` is a
    file of written steps, whose rules then stand in place of the learnt ones.
    """

    def __init__(self, manifest: Manifest) -> None:
        """An untrained model of the shape that `manifest` describes."""
        self.manifest = manifest
        settings, names, width = manifest.settings, manifest.vocabulary, manifest.features.dimension
        self.graph_looks = Appearance(names, width) if manifest.graph else None
        self.reader_looks = Appearance(names, width) if manifest.reader else None
        self.adapter = self.diffusion = self.heads = None
        with seeded(settings.seed):
            if manifest.adapter:
                self.adapter = Adapter(manifest.adapter).to(device())
            if settings.diffuses:
                self.diffusion = DiffusionPlanner(
                    settings.planning, names, width, manifest.text_dimension
                ).to(device())
            if settings.has_heads:
                self.heads = Recognisers(settings.heads, names, width)
        self._networks().eval()

    def plan(
        self,
        start: Given,
        goal: Given,
        horizon: int | None = None,
        top: int = 5,
        *,
        task: str | None = None,
        done: Sequence[str] = (),
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
        samples: int | None = None,
        captions: CaptionPair | None = None,
    ) -> list[Plan]:
        """Up to `top` plans of `horizon` steps from `start` to `goal`, best first.

        Each end is a picture, a feature file, "FILE@TIME", "text:WORDS", or an array of rows.
        Without `horizon` the length is inferred; diffusion takes the shortest that it serves.
        Plans are of `task`, leave out the steps in `done` and `exclude`, and contain those in
        `include`. A model trained with text needs `captions` for ends that are not pictures.
        """
        constraints = Constraints.of(task, done, include, exclude)
        return self.planner.plan(start, goal, horizon, top, constraints, samples, captions)

    def plan_many(
        self,
        starts: Array | Sequence[Given],
        goals: Array | Sequence[Given],
        horizon: int | None = None,
        *,
        samples: int | None = None,
        captions: Sequence[CaptionPair] | None = None,
    ) -> list[Plan]:
        """Each pair's best plan. Fastest on arrays (pairs, rows, dimension) and a `horizon`."""
        if len(starts) != len(goals) or len(captions or goals) != len(goals):
            raise StepsightError(
                f"there are {len(starts)} starts, so give as many goals and captions"
            )
        as_arrays = isinstance(starts, np.ndarray) and isinstance(goals, np.ndarray)
        if as_arrays and horizon and len(starts):
            first = observation_rows(np.asarray(starts), "start", self.manifest.features)
            last = observation_rows(np.asarray(goals), "goal", self.manifest.features)
            found = self.planner.plans(first, last, horizon, 1, samples, captions)
            return [plans[0] for plans in found]
        described: Sequence[CaptionPair | None] = captions or [None] * len(goals)
        return [
            self.plan(start, goal, horizon, 1, samples=samples, captions=pair)[0]
            for start, goal, pair in zip(starts, goals, described)
        ]

    def steps(self, video: Given, *, procedure: ProcedurePath = None) -> Timeline:
        """The task that a whole recording shows, and when each of its steps happens."""
        return self._read(video, procedure).timeline()

    def check(self, video: Given | Timeline, *, procedure: ProcedurePath = None) -> list[Finding]:
        """Steps that are missing or out of order in a recording, or in a timeline taken as true."""
        return self.review(video, procedure=procedure)[1]

    def review(
        self, video: Given | Timeline, *, procedure: ProcedurePath = None
    ) -> tuple[Timeline, list[Finding]]:
        """`steps` and `check` from one reading."""
        if not isinstance(video, Timeline):
            reading = self._read(video, procedure)
            return reading.timeline(), findings_in(reading)
        reader, names = self._reader_under(procedure), self.manifest.vocabulary
        task = task_of(video, names, reader.allowed)
        findings = findings_of(video, names.texts(task), reader.orders[task])
        return replace(video, task=names.tasks[task]), findings

    def recognize(self, clip: Given) -> list[Guess]:
        """Every step with its probability of being what a clip of one step shows, best first."""
        rows, rate = self._rows(clip), self.manifest.features.rate
        if self.heads:
            shares = self.heads.step_probabilities(rows, rate, self.adapter_for("heads"))
            return self._guesses(shares)
        return self.reader.recognize(self.see(rows))

    def next(
        self, video: Given, at: float | None = None, *, procedure: ProcedurePath = None
    ) -> list[Guess]:
        """The steps that may follow the video's end, or the second `at`, best first."""
        reader, rows = self._reader_under(procedure), self._rows(video, at)
        if self.heads and not procedure:
            shares = self.heads.next_probabilities(rows, reader.rate, self.adapter_for("heads"))
            return self._guesses(shares)
        return forecast(reader.read(self.see(rows), whole=False))

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the model and its card. One that is there stays whole until this is complete."""
        weights = {
            name: one.cpu().contiguous().clone()
            for name, one in self._networks().state_dict().items()
        }
        manifest = self.manifest.model_dump(mode="json")
        bundle.write_bundle(Path(folder), manifest, safetensors.torch.save(weights))

    @cached_property
    def planner(self) -> Planner:
        manifest, graph = self.manifest, None
        settings = manifest.settings.planning
        if manifest.settings.only == "understanding":
            raise StepsightError(
                "the model was trained with --only understanding, so it cannot plan"
            )
        if manifest.graph and self.graph_looks:
            padded, view = settings.protocol != "centred", view_through(self.adapter_for("graph"))
            prior = PlanPrior(
                manifest.vocabulary, manifest.orders, manifest.graph.mix, padded=padded
            )
            graph = GraphPlanner(self.graph_looks, prior, manifest.graph, view)
        return Planner(
            settings,
            manifest.vocabulary,
            manifest.features,
            manifest.settings.seed,
            graph,
            self.diffusion,
            manifest.text,
        )

    @cached_property
    def reader(self) -> TrainedReader:
        manifest = self.manifest
        if not (manifest.reader and self.reader_looks):
            raise StepsightError("the model was trained with --only planning, so it can only plan")
        return TrainedReader(
            self.reader_looks, manifest.orders, manifest.reader, manifest.features.rate
        )

    def adapter_for(self, part: Part) -> nn.Module | None:
        return self.adapter if part in self.manifest.adapted else None

    def see(self, rows: Array) -> Seen:
        """Stored rows as the reader takes them."""
        return self.reader.see(view_through(self.adapter_for("reader"))(rows))

    def _networks(self) -> nn.ModuleDict:
        names = ("graph_looks", "reader_looks", "adapter", "diffusion", "heads")
        return nn.ModuleDict({name: part for name in names if (part := getattr(self, name))})

    def _read(self, video: Given, procedure: ProcedurePath) -> Reading:
        return self._reader_under(procedure).read(self.see(self._rows(video)), whole=True)[0]

    def _rows(self, video: Given, until: float | None = None) -> Array:
        space, usual = self.manifest.features, self.reader.appearance.task_means.mean(0).numpy()
        rows = read_recording(video, space, until)
        comparable = space.encoder != EXTERNAL and not self.adapter_for("reader")
        if comparable and np.linalg.norm(usual) > 0.5:
            mean = rows.mean(0, dtype=np.float32)
            if mean @ usual <= _LEAST_KINSHIP * np.linalg.norm(mean) * np.linalg.norm(usual):
                raise FeatureMismatchError(
                    f"these are not features of {space}, which the model was trained on"
                )
        return rows

    def _reader_under(self, procedure: ProcedurePath) -> TrainedReader:
        if procedure is None:
            return self.reader
        names, orders = self.manifest.vocabulary, list(self.manifest.orders)
        matched = matched_procedures(read_procedures(Path(procedure)), names)
        if not matched:
            raise StepsightError(f"{procedure}: none of its steps is one that the model knows")
        for task, written in matched.items():
            orders[task] = orders[task].following(written, names.texts(task))
            known = {text.casefold() for text in names.texts(task)}
            if unknown := [step for step in written.steps if step.casefold() not in known]:
                log.warning(
                    "the model cannot see, or check, %d written steps, such as %r",
                    len(unknown),
                    unknown[0],
                )
        return replace(self.reader, orders=orders, allowed=list(matched))

    def _guesses(self, shares: Array) -> list[Guess]:
        names = self.manifest.vocabulary
        tasks = [names.tasks[task] for task in names.membership.argmax(0)]
        return ranked_guesses(list(zip(tasks, names.steps)), shares, known=True)


def load(folder: str | PathLike[str]) -> Model:
    """The model in a folder, or in the repository `hf://OWNER/NAME`, optionally `@REVISION`.

    A repository is downloaded once. No code in a model is run, and every weight must fit.
    """
    path = Path(folder)
    stored = bundle.read_manifest(path)
    try:
        model = Model(Manifest.model_validate(stored))
        weights = safetensors.torch.load(bundle.read_weights(path, stored))
        model._networks().load_state_dict(weights, strict=True)
    except (ValidationError, KeyError, IndexError, RuntimeError) as error:
        raise bundle.damaged(path, " ".join(str(error).split())[:300]) from error
    return model
