"""The experiments of Fang et al. (2023), each a few variants of the one planner."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from stepsight.bundle import is_model
from stepsight.corpus import Corpus
from stepsight.corpus.captions import Captions
from stepsight.evaluation.plots import plot_lines
from stepsight.evaluation.published import published
from stepsight.evaluation.report import evaluate
from stepsight.evaluation.runs import Runs
from stepsight.evaluation.tables import Cell, NotPossibleError, ResultTable
from stepsight.files import short_hash
from stepsight.model import load
from stepsight.recipes import TrainSettings
from stepsight.trainer import train_model
from stepsight.training.journal import Journal

_SUBSET_TASKS = (50, 100, 150)
_SHORT_NAMES = {
    "success_rate": "SR",
    "mean_accuracy": "mAcc",
    "mean_iou": "mIoU",
    "task_accuracy": "task",
    "nll": "NLL",
    "kl_divergence": "KL",
    "mode_precision": "ModePrec",
    "mode_recall": "ModeRec",
}
# The task is named before any denoising, so a table of task accuracy needs no trained denoiser.
_NO_DENOISER = {"denoiser": "compact", "samples": 1, "schedule": {"steps": 1, "epochs": 0}}


class Variant(NamedTuple):
    inputs: str
    classifier: str
    mask: str
    process: str = "diffusion"

    def __str__(self) -> str:
        return "/".join(self)


PDPP = Variant("visual", "mlp", "none")
MASKED = Variant("both", "transformer", "hard")
MASKED_MLP = Variant("both", "mlp", "hard")


@dataclass(frozen=True)
class PlanningStudy:
    """Trains and scores variants of `base` on one corpus, one model for each horizon and seed."""

    corpus: Corpus
    base: TrainSettings
    seeds: int
    horizons: Sequence[int]
    runs: Runs
    plots: Path

    def main(self) -> ResultTable:
        rows = {"PDPP": PDPP, "Masked diffusion": MASKED}
        metrics = ("success_rate", "mean_accuracy", "mean_iou")
        return self._table("main", "Planning", rows, metrics, quote=True)

    def classifier(self) -> ResultTable:
        rows = {
            f"{inputs}, {name}": Variant(inputs, name.lower(), "none")
            for inputs in (("visual", "text", "both") if self._captions.source else ("visual",))
            for name in ("MLP", "Transformer", "discriminant")
        }
        return self._table("classifier", "Task classification", rows, ("task_accuracy",))

    def classifier_effect(self) -> ResultTable:
        rows = {
            f"{method}, {name}": variant._replace(classifier=name.lower())
            for method, variant in (("PDPP", PDPP), ("Masked diffusion", MASKED))
            for name in ("MLP", "Transformer")
        }
        title = "The classifier's effect on planning"
        return self._table("classifier-effect", title, rows, ("success_rate", "task_accuracy"))

    def text(self) -> ResultTable:
        if not self._captions.source:
            raise NotPossibleError("it needs captions; see `stepsight caption`")
        rows = {
            f"PDPP, {inputs}": PDPP._replace(inputs=inputs) for inputs in ("visual", "text", "both")
        }
        return self._table("text", "Action-aware text", rows, ("success_rate", "mean_accuracy"))

    def mask(self) -> ResultTable:
        rows = {"PDPP": PDPP} if self._captions.source else {}
        for name, mask in (("No mask", "none"), ("Soft mask", "soft"), ("Hard mask", "hard")):
            rows[name] = MASKED_MLP._replace(mask=mask)
        return self._table("mask", "Masks", rows, ("success_rate", "mean_accuracy", "mean_iou"))

    def uncertainty(self) -> ResultTable:
        rows = {
            "Deterministic": PDPP._replace(process="deterministic"),
            "Noise": PDPP._replace(process="noise"),
            "PDPP": PDPP,
            "Masked diffusion, MLP": MASKED_MLP,
            "Masked diffusion": MASKED,
        }
        metrics = ("nll", "kl_divergence", "success_rate", "mode_precision", "mode_recall")
        table = self._table("uncertainty", "Uncertainty and diversity", rows, metrics)
        table.notes.append("All but SR come from 1,500 samples a window.")
        return table

    def protocol2(self) -> ResultTable:
        single = replace(self, base=self.base.changed({"planning": {"protocol": "single"}}))
        rows = {"PDPP": PDPP, "Masked diffusion": MASKED}
        return single._table("protocol2", "Protocol 2", rows, ("success_rate",), quote=True)

    def subsets(self) -> ResultTable:
        """Supplement E. Each seed draws its own tasks; a small corpus gets the same shares."""
        videos = self.corpus.videos
        tasks = sorted({video.task for video in videos.values() if video.task and video.steps})
        if len(tasks) < 2:
            raise NotPossibleError("it needs several tasks")
        fewer = [
            n if len(tasks) > _SUBSET_TASKS[-1] else round(n * len(tasks) / 180)
            for n in _SUBSET_TASKS
        ]
        sizes, horizon = sorted({*fewer, len(tasks)} - {0}), self.horizons[0]
        table = self._empty("subsets", f"Success rate at T={horizon} by number of tasks")
        lines: dict[str, list[tuple[float, float]]] = {}
        for name, variant in self._named({"PDPP": PDPP, "Masked diffusion, MLP": MASKED_MLP}):
            for size in sizes:
                rates = []
                for seed in range(self.seeds):
                    kept = set(random.Random(seed).sample(tasks, size))
                    own = {n: v for n, v in videos.items() if v.task in kept or size == len(tasks)}
                    part = replace(self, corpus=replace(self.corpus, videos=own))
                    rates.append(part._run(variant, horizon, seed)["success_rate"])
                table.cells[name, f"{size} tasks"] = cell = Cell(tuple(rates))
                lines.setdefault(name, []).append((size, cell.mean or 0))
        axes = ("tasks", "success rate (%)")
        plot_lines(self.plots / "subsets.png", f"{table.title} ({table.protocol})", axes, lines)
        return table

    def training(self) -> ResultTable:
        """Figure 3, on validation videos: the test videos are scored once, at the end."""
        horizon = self.horizons[0]
        table = self._empty("training", f"Validation success rate at T={horizon} during training")
        lines = {}
        for name, variant in self._named({"PDPP": PDPP, "Masked diffusion": MASKED}):
            by_step: dict[int, list[float]] = {}
            for seed in range(self.seeds):
                for point in self._run(variant, horizon, seed)["curve"]:
                    if "success_rate" not in point:
                        raise NotPossibleError("it needs enough videos to hold some out")
                    by_step.setdefault(int(point["step"]), []).append(point["success_rate"])
            cells = {step: Cell(tuple(rates)) for step, rates in sorted(by_step.items())}
            table.cells |= {(f"step {step}", name): cell for step, cell in cells.items()}
            lines[name] = [(step, cell.mean or 0) for step, cell in cells.items()]
        axes = ("training step", "success rate of one sample (%)")
        plot_lines(self.plots / "training.png", f"{table.title} ({table.protocol})", axes, lines)
        return table

    @cached_property
    def _captions(self) -> Captions:
        return Captions.of(self.corpus)

    def _named(self, rows: dict[str, Variant]) -> list[tuple[str, Variant]]:
        """The rows as they can be run here: with no captions, on visual features alone."""
        return [
            (name, variant)
            if self._captions.source or variant.inputs == "visual"
            else (f"{name} (no text)", variant._replace(inputs="visual"))
            for name, variant in rows.items()
        ]

    def _empty(self, name: str, title: str) -> ResultTable:
        settings = self.base.planning
        note = (
            f"Features: {self.corpus.space}. Denoiser: {settings.denoiser}. Samples a window: "
            f"{settings.samples}. Mean and standard deviation over {self.seeds} seeds."
        )
        return ResultTable(name, title, settings.protocol, [note])

    def _table(
        self,
        name: str,
        title: str,
        rows: dict[str, Variant],
        metrics: Sequence[str],
        *,
        quote: bool = False,
    ) -> ResultTable:
        table = self._empty(name, title)
        known = published(self.corpus, table.protocol)
        if self.corpus.benchmark and not published(self.corpus, "pdpp"):
            table.notes.append(
                "Published figures appear only for a whole benchmark imported with --encoder s3d."
            )
        source = self._captions.source
        same_text = source is not None and "llava" in source.captioner.lower()
        quoted = [(method, None) for method in known if quote and "/" not in method]
        methods: list[tuple[str, Variant | None]] = [*quoted, *self._named(rows)]
        for horizon, metric, (row, variant) in product(self.horizons, metrics, methods):
            comparable = variant is None or variant.inputs == "visual" or same_text
            theirs = known.get(str(variant or row), {}).get(metric, []) if comparable else []
            seeds = range(self.seeds)
            runs = [self._run(variant, horizon, seed, metrics) for seed in seeds] if variant else []
            cell = Cell(tuple(run[metric] for run in runs), dict(enumerate(theirs, 3)).get(horizon))
            table.cells[row, f"T={horizon} {_SHORT_NAMES[metric]}"] = cell
        return table

    @cached_property
    def _data(self) -> str:
        """All that a result depends on besides its settings."""
        videos = [replace(video, sources=()) for video in self.corpus.videos.values()]
        return short_hash((self.corpus.space, videos))

    def _run(
        self, variant: Variant, horizon: int, seed: int, metrics: Sequence[str] = ()
    ) -> dict[str, Any]:
        changes = variant._asdict() | {
            "horizons": [horizon],
            "planner": "diffusion",
            "guided": False,
        }
        if tuple(metrics) == ("task_accuracy",):
            changes |= _NO_DENOISER
        settings = self.base.changed({"seed": seed, "only": "planning", "planning": changes})
        uses_text = settings.planning.uses_text
        text = short_hash(sorted(self._captions.phrases.items())) if uses_text else None
        identity = (self._data, settings, text and (text, self._captions.source))
        kept = self.runs.folder / "models" / short_hash(identity)

        def run(journal: Journal) -> dict[str, Any]:
            if not is_model(kept):
                train_model(self.corpus, settings, journal).save(kept)
            model = load(kept)
            report = evaluate(model, self.corpus, horizons=[horizon], uncertainty="nll" in metrics)
            return dict(report["planning"][str(horizon)], curve=model.manifest.curves["denoiser"])

        name = f"{variant} {settings.planning.protocol} T={horizon} seed {seed}"
        return dict(self.runs.result(name, (identity, "nll" in metrics), run))


TABLES: dict[str, Callable[[PlanningStudy], ResultTable]] = {
    "main": PlanningStudy.main,
    "classifier": PlanningStudy.classifier,
    "classifier-effect": PlanningStudy.classifier_effect,
    "text": PlanningStudy.text,
    "mask": PlanningStudy.mask,
    "uncertainty": PlanningStudy.uncertainty,
    "protocol2": PlanningStudy.protocol2,
    "subsets": PlanningStudy.subsets,
    "training": PlanningStudy.training,
}
