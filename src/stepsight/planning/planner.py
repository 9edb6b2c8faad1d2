"""Planning as users ask for it: any form of start and goal, answered by the planner at hand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from torch import Tensor

from stepsight import limits
from stepsight.corpus.captions import TextSource
from stepsight.encoders.phrases import verb_phrase
from stepsight.errors import StepsightError
from stepsight.moments import Given, Moment, read_moment
from stepsight.planning.constraints import Constraints
from stepsight.planning.diffusion import DiffusionPlanner
from stepsight.planning.graph import GraphPlanner
from stepsight.planning.guided import guided_samples, rerank
from stepsight.planning.observer import Observations
from stepsight.planning.prior import PlanPrior
from stepsight.planning.ranking import Ranked
from stepsight.planning.search import top_plans
from stepsight.planning.settings import PlanningSettings
from stepsight.planning.wording import word_evidence, words_in
from stepsight.progress import track
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.protocols.windows import ENDS, PROTOCOLS, End
from stepsight.types import EXTERNAL, Array, FeatureSpace, Plan

CaptionPair = tuple[str, str]

ALL_HORIZONS = tuple(range(2, limits.HORIZON + 1))
# Queries answered together: their rows stay in the processor's cache, and samples in memory.
_QUERIES_AT_ONCE = 256
_NEEDS_TEXT = "the model was trained with text, so give it pictures, or captions with feature rows"


def served(horizon: int | None, horizons: Sequence[int]) -> Sequence[int]:
    """The lengths to plan over: the one asked for, which must be among `horizons`, or all."""
    if horizon is None:
        return horizons
    if horizon not in horizons:
        listed = ", ".join(map(str, horizons))
        lengths = f"{horizons[0]} to {horizons[-1]}" if horizons == ALL_HORIZONS else listed
        raise StepsightError(f"the model plans {lengths} steps, not {horizon}")
    return [horizon]


def searched_plans(
    prior: PlanPrior, evidence: Array, horizon: int | None, top: int, constraints: Constraints
) -> list[Plan]:
    """The exact best plans under `constraints`, from log evidence (2, cells)."""
    limits.enforce(top, limits.RESULTS, "the number of plans")
    _require_some(top)
    names, horizons = prior.vocabulary, served(horizon, ALL_HORIZONS)
    tasks = constraints.by_task(names, max(horizons))
    if found := top_plans(prior, evidence[0], evidence[1], horizons, top, tasks):
        return [
            Plan(names.tasks[task], [names.texts(task)[slot] for slot in slots], probability)
            for probability, task, slots in found
        ]
    raise StepsightError(f"no step is left to plan with when {constraints}")


class _Lot(NamedTuple):
    """Some queries, their two ends as the graph planner sees them, and its evidence."""

    start: Observations
    goal: Observations
    ends: tuple[Tensor, Tensor]
    evidence: Tensor


@dataclass(frozen=True)
class Planner:
    """Plans by `diffusion` if it is there, guided by `graph`; otherwise by `graph` alone."""

    settings: PlanningSettings
    vocabulary: Vocabulary
    space: FeatureSpace
    seed: int
    graph: GraphPlanner | None
    diffusion: DiffusionPlanner | None
    text: TextSource | None

    @property
    def horizons(self) -> Sequence[int]:
        return self.settings.horizons if self.diffusion else ALL_HORIZONS

    def sample_count(self, samples: int | None) -> int:
        """`samples`, checked, or the number that the model was set up to draw."""
        if samples is None:
            return self.settings.samples
        limits.enforce(samples, limits.SAMPLES, "the number of samples")
        if samples < 1:
            raise StepsightError("the number of samples must be 1 or more")
        return samples

    def plan(
        self,
        start: Given,
        goal: Given,
        horizon: int | None,
        top: int,
        constraints: Constraints,
        samples: int | None,
        captions: CaptionPair | None,
    ) -> list[Plan]:
        """See `Model.plan`."""
        served(horizon, self.horizons)
        words = words_in(start), words_in(goal)
        if self.diffusion and not (constraints or any(words)):
            first, last = self._moment(start, "start"), self._moment(goal, "goal")
            described = [captions or self._describe(first, last)] if self.text else None
            found = self.plans(first.rows[None], last.rows[None], horizon, top, samples, described)
            return found[0]
        if not self.graph:
            raise StepsightError("constraints and text need a model with the graph planner")

        graph, names = self.graph, self.vocabulary
        ends = [
            None if said else graph.observe(self._moment(given, end).rows[None], end)
            for given, end, said in zip((start, goal), ENDS, words)
        ]
        seen = [rows for rows in ends if rows is not None]
        evidence = graph.evidence(*ends)[0].numpy() if seen else np.zeros((2, len(names.cell_step)))
        names_only = self.space.encoder == EXTERNAL
        for row, said in zip(evidence, words):
            if said:
                row += word_evidence(said, names.steps, names_only=names_only)[names.cell_step]
        known = not seen or graph.fits_a_task(*seen)[0]
        plans = searched_plans(graph.prior, evidence, horizon, top, constraints)
        return plans if known else [replace(plan, known_task=False) for plan in plans]

    def plans(
        self,
        starts: Array,
        goals: Array,
        horizon: int | None,
        top: int,
        samples: int | None,
        captions: Sequence[CaptionPair] | None,
    ) -> list[list[Plan]]:
        """Plans of one length for rows (pairs, 3, dimension): by default the shortest served."""
        _require_some(top)
        start, goal = Observations(starts), Observations(goals)
        phrases: Sequence[CaptionPair | None] = [None] * len(starts)
        if self.text:
            if not captions:
                raise StepsightError(_NEEDS_TEXT)
            phrases = cut = [(verb_phrase(first), verb_phrase(last)) for first, last in captions]
            vectors = self.text.embed([phrase for pair in cut for phrase in pair])
            start, goal = Observations(starts, vectors[0::2]), Observations(goals, vectors[1::2])
        length = served(horizon, self.horizons)[0]
        ranked, known = self.rank(start, goal, length, top, self.sample_count(samples))
        tasks = np.array(self.vocabulary.tasks, object)[ranked.task].tolist()
        steps = np.array(self.vocabulary.steps, object)[ranked.steps].tolist()
        return [
            [Plan(task, plan, share, pair, fits) for task, plan, share in zip(*query) if share > 0]
            for pair, fits, *query in zip(
                phrases, known.tolist(), tasks, steps, ranked.probability.tolist()
            )
        ]

    def rank(
        self, start: Observations, goal: Observations, horizon: int, top: int, count: int
    ) -> tuple[Ranked, Array]:
        """The `top` plans of each query as arrays, and whether it fits a known task."""
        graph = self.graph
        if graph is None:
            assert self.diffusion
            ranked = self.diffusion.rank(start, goal, horizon, top, count, self.seed)
            return ranked, np.ones(len(start.rows), bool)
        parts, known = [], []
        for lot in _scored_lots(graph, start, goal):
            known.append(graph.fits_a_task(*lot.ends))
            if self.diffusion:
                drawn = self._guided(graph, lot, horizon, count)
                parts.append(rerank(graph, lot.evidence, *drawn, top))
            elif top == 1:
                parts.append(graph.best(lot.evidence, horizon))
            else:
                parts.append(graph.top(lot.evidence, horizon, top))
        return Ranked.joined(parts), np.concatenate(known)

    def samples(
        self, start: Observations, goal: Observations, horizon: int, count: int
    ) -> Iterator[Array]:
        """(some queries, count, T) at a time. Diffusion draws by DDIM, as the paper does here."""
        if self.graph is None:
            assert self.diffusion
            drawn = self.diffusion.samples(start, goal, horizon, count, self.seed, sampler="ddim")
            yield from (plans for _, plans in drawn)
            return
        for lot in _scored_lots(self.graph, start, goal):
            if self.diffusion:
                yield self._guided(self.graph, lot, horizon, count)[1]
            else:
                yield from self.graph.samples(lot.evidence, horizon, count, self.seed)

    def _guided(
        self, graph: GraphPlanner, lot: _Lot, horizon: int, count: int
    ) -> tuple[Array, Array]:
        assert self.diffusion
        tasks = graph.task_posterior(lot.evidence, horizon)
        return guided_samples(self.diffusion, tasks, lot.start, lot.goal, horizon, count, self.seed)

    def _moment(self, given: Given, end: End) -> Moment:
        return read_moment(given, end, self.space, PROTOCOLS[self.settings.protocol])

    def _describe(self, start: Moment, goal: Moment) -> CaptionPair:
        if not (self.text and start.picture and goal.picture):
            raise StepsightError(_NEEDS_TEXT)
        first, last = self.text.describe([start.picture(), goal.picture()])
        return first, last


def _require_some(top: int) -> None:
    if top < 1:
        raise StepsightError("top must be 1 or more")


def _scored_lots(graph: GraphPlanner, start: Observations, goal: Observations) -> Iterator[_Lot]:
    firsts = range(0, len(start.rows), _QUERIES_AT_ONCE)
    for first in track(firsts, "planning", len(firsts), "batch"):
        chosen = slice(first, first + _QUERIES_AT_ONCE)
        ends = graph.observe(start.rows[chosen], "start"), graph.observe(goal.rows[chosen], "goal")
        yield _Lot(start.take(chosen), goal.take(chosen), ends, graph.evidence(*ends))
