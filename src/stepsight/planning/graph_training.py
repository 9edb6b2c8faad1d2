"""Tuning the graph planner by cross-validation over the training videos."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stepsight.appearance import Appearance
from stepsight.appearance.statistics import Fold, View
from stepsight.calibration import fit_weights
from stepsight.corpus import Corpus
from stepsight.metrics.plans import calibration_error
from stepsight.order.learning import learn_orders
from stepsight.planning.examples import Examples
from stepsight.planning.graph import Evidence, GraphPlanner, GraphTuning
from stepsight.planning.observer import pooled
from stepsight.planning.prior import PlanPrior
from stepsight.progress import track
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.protocols.windows import ENDS, Protocol
from stepsight.types import Array, Procedure

_MIXES = (0.7, 0.4, 0.9)
_SHRINKAGES = (1.0, 0.3, 3.0)
# Four weights need no more held-out windows than this in all.
_MOST_WINDOWS = 4000
_FITTED_HORIZONS = (2, 3, 4)
# Users point some seconds into a step, and may give one picture: (seconds, single row).
_INSIDE = (3.0, True)


@dataclass(frozen=True)
class _Windows:
    """One fold's held-out windows of one horizon, as pooled rows and true cells (windows, T)."""

    fold: int
    start: Tensor
    goal: Tensor
    cells: Array


class GraphValidation:
    """Held-out windows of every fold, each planned by a model that never saw its video."""

    def __init__(
        self,
        corpus: Corpus,
        folds: Sequence[Fold],
        vocabulary: Vocabulary,
        protocol: Protocol,
        view: View,
        procedures: Sequence[Procedure],
    ) -> None:
        self.folds, self.vocabulary, self.view = folds, vocabulary, view
        self.padded = not protocol.centred
        self.examples = [Examples.of(corpus, fold.held, vocabulary, protocol) for fold in folds]
        self.orders = [learn_orders(vocabulary, fold.learnt, procedures) for fold in folds]
        most = _MOST_WINDOWS // max(len(folds) * len(_FITTED_HORIZONS), 1)
        self.windows = [
            w for horizon in _FITTED_HORIZONS for w in self._windows(horizon, most, varied=True)
        ]

    def tune(self, *, search: bool) -> tuple[GraphTuning, float]:
        """The tuning under which held-out plans are likeliest, and the loss for each window.

        Without `search`, only the evidence's weights are fitted.
        """
        tuning = GraphTuning()
        if not self.windows:
            return tuning, 0.0
        mix = min(_MIXES, key=self._prior_loss) if search else tuning.mix
        shrinkages = _SHRINKAGES if search else (tuning.shrinkage,)
        priors = self._priors(mix)
        trials = [
            self._fit(priors, shrinkage)
            for shrinkage in track(shrinkages, "calibrating", len(shrinkages))
        ]
        loss, changes = min(trials, key=lambda trial: trial[0])
        return tuning.changed(changes | {"mix": mix}), loss

    def figures(self, tuning: GraphTuning, horizons: Sequence[int]) -> dict[str, Any]:
        """Success rate and the top plan's calibration error by horizon, pooled over the folds."""
        planners = [
            GraphPlanner(
                Appearance.fitted(self.vocabulary, fold.statistics, tuning.shrinkage),
                prior,
                tuning,
                self.view,
            )
            for fold, prior in zip(self.folds, self._priors(tuning.mix))
        ]
        figures: dict[str, dict[str, float]] = {"success_rate": {}, "calibration_error": {}}
        for horizon in horizons:
            right, stated = [], []
            for held in self._windows(horizon, _MOST_WINDOWS // 2, varied=False):
                planner = planners[held.fold]
                best = planner.best(planner.evidence(held.start, held.goal), horizon)
                right += (best.steps[:, 0] == self.vocabulary.cell_step[held.cells]).all(1).tolist()
                stated += best.probability[:, 0].tolist()
            if right:
                figures["success_rate"][str(horizon)] = 100 * float(np.mean(right))
                figures["calibration_error"][str(horizon)] = calibration_error(
                    np.array(stated), np.array(right)
                )
        return figures

    def _windows(self, horizon: int, most: int, *, varied: bool) -> list[_Windows]:
        found = []
        for fold, examples in enumerate(self.examples):
            labelled = examples.labelled
            windows = labelled.windows(horizon)
            windows = windows[:: 1 + len(windows) // max(most, 1)]
            if not len(windows):
                continue
            cells = np.concatenate([self.vocabulary.slot_ids(video) for video in labelled.videos])
            cells += self.vocabulary.first_cell[labelled.task]
            ends = []
            for labels, end in zip((windows[:, 0], windows[:, -1]), ENDS):
                rows = examples.observe(labels, end).rows
                if varied:
                    rows[1::3] = examples.observe(labels[1::3], end, _INSIDE).rows
                ends.append(pooled(self.view(rows), end))
            found.append(_Windows(fold, ends[0], ends[1], cells[windows]))
        return found

    def _priors(self, mix: float) -> list[PlanPrior]:
        return [
            PlanPrior(self.vocabulary, orders, mix, padded=self.padded) for orders in self.orders
        ]

    def _prior_loss(self, mix: float) -> float:
        priors, loss = self._priors(mix), 0.0
        for held in self.windows:
            tasks = self.vocabulary.cell_task[held.cells[:, 0]]
            for task in np.unique(tasks).tolist():
                prior = priors[held.fold].windows(task, held.cells.shape[1])
                slots = held.cells[tasks == task] - self.vocabulary.first_cell[task]
                loss -= np.log(prior.weights(slots) / prior.totals.sum()).sum()
        return loss

    def _fit(self, priors: Sequence[PlanPrior], shrinkage: float) -> tuple[float, dict[str, Any]]:
        usual = GraphTuning().weights
        appearances = [
            Appearance.fitted(self.vocabulary, fold.statistics, shrinkage) for fold in self.folds
        ]
        bases = [
            [Evidence(one, unit) for unit in np.eye(len(usual)).tolist()] for one in appearances
        ]
        batches, novelty = [], []
        for held in self.windows:
            features = torch.stack([basis(held.start, held.goal) for basis in bases[held.fold]])
            batches.append(_Likelihood(features, priors[held.fold], held.cells))
            novelty += [appearances[held.fold].novelty(rows) for rows in (held.start, held.goal)]

        def loss(weights: Tensor) -> Tensor:
            return torch.stack([batch.loss(weights) for batch in batches]).sum()

        # Windows overlap, so each counts as a fraction of an independent one.
        weights = fit_weights(lambda weights: loss(weights) / 4, usual)
        margin = 1.1 + 1 / sum(len(fold.held) for fold in self.folds)
        changes = {
            "weights": weights,
            "shrinkage": shrinkage,
            "most_novelty": margin * float(torch.cat(novelty).quantile(0.99)),
        }
        windows = sum(len(held.cells) for held in self.windows)
        return float(loss(torch.tensor(weights))) / windows, changes


class _Likelihood:
    """Of the true first and last cells, given features (weights, windows, 2, cells)."""

    def __init__(self, features: Tensor, prior: PlanPrior, cells: Array) -> None:
        pairs, size = prior.pairs(cells.shape[1]), features.shape[-1]
        self.features, self.truth = features, torch.from_numpy(cells[:, [0, -1]])
        self.totals = torch.from_numpy(pairs.total / pairs.total.sum()).float()
        self.first, self.last = torch.from_numpy(pairs.first), torch.from_numpy(pairs.last)
        self.true_prior = self.totals[
            np.searchsorted(pairs.first * size + pairs.last, cells[:, 0] * size + cells[:, -1])
        ]

    def loss(self, weights: Tensor) -> Tensor:
        evidence = torch.tensordot(weights, self.features, 1)
        evidence = (evidence - evidence.amax(2, keepdim=True).detach()).clamp(min=-30).exp()
        by_cell = evidence.permute(1, 2, 0).contiguous()
        # Plain indexing sums its gradient in an order that varies between runs.
        pairs = by_cell[0].index_select(0, self.first) * by_cell[1].index_select(0, self.last)
        total = self.totals @ pairs
        right = evidence.gather(2, self.truth[..., None]).prod(1)[:, 0] * self.true_prior / total
        # A wrong label costs only so much.
        return -torch.log(0.99 * right + 0.01 * self.true_prior).sum()
