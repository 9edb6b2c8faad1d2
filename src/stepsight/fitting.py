"""Fitting each part of a model, with the corpus's adapter only where validation favours it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from stepsight.appearance import Appearance
from stepsight.appearance.statistics import Fold, Statistics, View, cross_validation, view_through
from stepsight.corpus import Corpus, Video
from stepsight.corpus.captions import Captions
from stepsight.device import device
from stepsight.manifest import Manifest, Part
from stepsight.model import Model
from stepsight.planning.diffusion import DiffusionPlanner
from stepsight.planning.examples import Examples
from stepsight.planning.graph_training import GraphValidation
from stepsight.planning.training import Choices, train_diffusion
from stepsight.pretraining.adapter import StoredAdapter, stored_adapter
from stepsight.protocols.folds import hold_out
from stepsight.protocols.windows import PROTOCOLS, Protocol
from stepsight.training import processes
from stepsight.training.journal import Journal
from stepsight.training.loop import seeded
from stepsight.types import Procedure
from stepsight.understanding.calibrating import (
    calibrate,
    frame_accuracy,
    held_out_cases,
    validation_figures,
)
from stepsight.understanding.heads import Recognisers, train_recognisers
from stepsight.understanding.tuning import Tuning

# An adapter is judged on no fewer videos than this whose labels it never saw.
_FEWEST_JUDGES = 3


@dataclass
class Fitting:
    """Fills in `manifest` while it fits the parts that its settings ask for."""

    corpus: Corpus
    videos: Sequence[Video]
    procedures: Sequence[Procedure]
    captions: Captions | None
    manifest: Manifest
    journal: Journal
    _sums: dict[bool, tuple[Statistics, list[Fold]]] = field(default_factory=dict)

    def model(self) -> Model:
        manifest, settings = self.manifest, self.manifest.settings
        manifest.validation = {"guessed_videos": sum(video.guessed for video in self.videos)}
        plans, reads = settings.only != "understanding", settings.only != "planning"
        graph = self._graph() if plans and settings.planning.uses_graph else None
        reader = self._reader() if reads else None
        diffusion = self._diffusion() if settings.diffuses else None
        heads = self._heads() if settings.has_heads else None
        model = Model(manifest)
        model.graph_looks, model.reader_looks = graph, reader
        model.diffusion, model.heads = diffusion, heads
        if self._adapter and manifest.adapted:
            manifest.adapter, model.adapter = self._adapter.shape, self._adapter.module
            manifest.trained_on = sorted(self._adapter.trained_on.union(manifest.trained_on))
        return model

    def _graph(self) -> Appearance:
        manifest, planning = self.manifest, self.manifest.settings.planning

        def validation(folds: Sequence[Fold], view: View) -> GraphValidation:
            return GraphValidation(
                self.corpus, folds, manifest.vocabulary, self._protocol, view, self.procedures
            )

        search = planning.planner != "graph"
        adapted = search and self._adapter_helps(
            "graph", lambda *data: -validation(*data).tune(search=False)[1]
        )
        sums, folds = self._folds(adapted)
        held_out = validation(folds, self._view(adapted))
        manifest.graph, _ = held_out.tune(search=search)
        if not held_out.windows:
            manifest.graph = manifest.graph.changed({"most_novelty": sums.likely_novelty()})
        videos = sum(len(fold.held) for fold in folds)
        figures = held_out.figures(manifest.graph, planning.horizons)
        manifest.validation["planning"] = {"videos": videos} | figures
        return Appearance.fitted(manifest.vocabulary, sums, manifest.graph.shrinkage)

    def _reader(self) -> Appearance:
        manifest = self.manifest

        def accuracy(folds: Sequence[Fold], view: View) -> float:
            cases = held_out_cases(self.corpus, folds, manifest.vocabulary, view, self.procedures)
            return max(frame_accuracy(cases, Tuning(sharpness=value)) for value in (2.5, 6.0))

        adapted = self._adapter_helps("reader", accuracy)
        sums, folds = self._folds(adapted)
        cases = held_out_cases(
            self.corpus, folds, manifest.vocabulary, self._view(adapted), self.procedures
        )
        manifest.reader = calibrate(cases) if cases else Tuning(most_novelty=sums.likely_novelty())
        manifest.validation["understanding"] = validation_figures(cases, manifest.reader)
        return Appearance.fitted(manifest.vocabulary, sums)

    def _diffusion(self) -> DiffusionPlanner:
        manifest, seed = self.manifest, self.manifest.settings.seed
        planning = manifest.settings.planning

        def examples(videos: Sequence[Video]) -> Examples:
            return Examples.of(
                self.corpus, videos, manifest.vocabulary, self._protocol, self.captions
            )

        def trained(
            taught: Examples, held: Examples | None, journal: Journal, repeat: Choices | None = None
        ) -> tuple[DiffusionPlanner, Choices]:
            widths = self.corpus.space.dimension, manifest.text_dimension
            with seeded(seed):
                planner = DiffusionPlanner(planning, manifest.vocabulary, *widths).to(device())
            return planner, train_diffusion(
                planner, taught, held, seed=seed, journal=journal, repeat=repeat
            )

        learnt, held = self._held_out
        taught = examples(learnt)
        if not all(len(taught.labelled.windows(horizon)) for horizon in planning.horizons):
            taught, held = examples(self.videos), []
        planner, choices = trained(taught, examples(held) if held else None, self.journal)
        manifest.validation["diffusion"] = {"videos": len(held)} | choices.figures
        manifest.curves = {name: run.curve for name, run in choices.runs.items()}
        if held and planning.refit:
            return trained(examples(self.videos), None, self.journal.stage("final"), choices)[0]
        return planner

    def _heads(self) -> Recognisers:
        manifest, settings = self.manifest, self.manifest.settings
        corpus, seed = self.corpus, settings.seed
        learnt, held = self._held_out

        def trained(
            adapted: bool, videos: Sequence[Video], judges: Sequence[Video], name: str
        ) -> tuple[Recognisers, dict[str, Any]]:
            with seeded(seed):
                heads = Recognisers(settings.heads, manifest.vocabulary, corpus.space.dimension)
            adapter, journal = None, self.journal.stage(name)
            if self._adapter and adapted:
                adapter, journal = self._adapter.module, journal.stage(self._adapter.identity)
            return heads, train_recognisers(
                heads, corpus, videos, judges, seed=seed, journal=journal, adapter=adapter
            )

        adapted = False
        if len(judges := self._judges(self.videos)) >= _FEWEST_JUDGES:
            judges = judges if len(judges) <= len(held) else self._judges(held)
            others = [video for video in self.videos if video not in judges]
            plain, refined = (
                sum(trained(use, others, judges, "trial")[1].values()) for use in (False, True)
            )
            adapted = self._decide("heads", plain, refined)
        heads, manifest.validation["heads"] = trained(adapted, learnt, held, "heads")
        refit = held and settings.heads.keep == "last"
        return trained(adapted, self.videos, [], "final heads")[0] if refit else heads

    def _adapter_helps(self, part: Part, score: Callable[[Sequence[Fold], View], float]) -> bool:
        held = [video for fold in self._folds(False)[1] for video in fold.held]
        if len(self._judges(held)) < _FEWEST_JUDGES:
            return False
        scores = []
        for adapted in (False, True):
            folds = [
                replace(fold, held=self._judges(fold.held)) for fold in self._folds(adapted)[1]
            ]
            scores.append(score([fold for fold in folds if fold.held], self._view(adapted)))
        return self._decide(part, *scores)

    def _decide(self, part: Part, plain: float, refined: float) -> bool:
        plain, refined = processes.agreed([plain, refined])
        figures = self.manifest.validation.setdefault("adapter", {})
        figures[part] = {"without": plain, "with": refined}
        if refined > plain:
            self.manifest.adapted.append(part)
        return refined > plain

    def _judges(self, videos: Sequence[Video]) -> list[Video]:
        """Those of `videos` on which the adapter can be judged fairly."""
        adapter = self._adapter
        return [
            v
            for v in videos
            if adapter and not v.guessed and v.fingerprint not in adapter.labelled_from
        ]

    def _folds(self, adapted: bool) -> tuple[Statistics, list[Fold]]:
        if adapted not in self._sums:
            manifest = self.manifest
            self._sums[adapted] = cross_validation(
                self.corpus,
                self.videos,
                manifest.vocabulary,
                self._view(adapted),
                manifest.settings.seed,
            )
        return self._sums[adapted]

    def _view(self, adapted: bool) -> View:
        return view_through(self._adapter.module if self._adapter and adapted else None)

    @cached_property
    def _held_out(self) -> tuple[list[Video], list[Video]]:
        labelled = [video for video in self.videos if not video.guessed]
        learnt, held = hold_out(
            labelled, self._protocol.split(self.corpus), self.manifest.settings.seed
        )
        return learnt + [video for video in self.videos if video.guessed], held

    @cached_property
    def _adapter(self) -> StoredAdapter | None:
        return stored_adapter(self.corpus)

    @property
    def _protocol(self) -> Protocol:
        return PROTOCOLS[self.manifest.settings.planning.protocol]
