import itertools
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import stepsight
from stepsight import StepsightError
from stepsight.order import TaskOrder
from stepsight.planning.constraints import Limits
from stepsight.planning.graph import GraphPlanner
from stepsight.planning.prior import PlanPrior
from stepsight.planning.search import top_plans
from stepsight.protocols.vocabulary import Vocabulary
from tests.making import STEPS, WIDTH, simulated_rows

VOCABULARY = Vocabulary(False, ("a", "b"), tuple("pqrstuv"), ((0, 1, 2, 3), (4, 5, 6)))
TYRE = simulated_rows("tyre", STEPS["tyre"], seed=99)
START, GOAL = TYRE[7:10], TYRE[39:42]  # from "lift" to "tighten"


def random_problem(seed):
    chance = np.random.default_rng(seed)
    orders = [
        TaskOrder(size, tuple(tuple(chance.integers(size, size=5).tolist()) for _ in range(3)))
        for size in (4, 3)
    ]
    return PlanPrior(VOCABULARY, orders, 0.4), chance.normal(size=(2, 7))


def every_plan(prior, evidence, horizons, tasks):
    """Probabilities by (task, steps), from the definition."""
    weights = {}
    for (task, limits), horizon in itertools.product(tasks.items(), horizons):
        own, offset = prior.windows(task, horizon), VOCABULARY.first_cell[task]
        bonuses = dict(zip(map(tuple, own.seen.tolist()), own.bonus))
        for plan in itertools.product(range(len(own.start)), repeat=horizon):
            if set(limits.required) <= set(plan) and not set(limits.banned) & set(plan):
                chain = own.start[plan[0]] * np.prod(
                    [own.moves[pair] for pair in itertools.pairwise(plan)]
                )
                seen = np.exp(evidence[0, offset + plan[0]] + evidence[1, offset + plan[-1]])
                weights[task, plan] = (chain + bonuses.get(plan, 0)) * seen
    return {key: weight / sum(weights.values()) for key, weight in weights.items()}


@settings(max_examples=40)
@given(
    st.integers(0, 10**6),
    st.sampled_from([[2], [3], [4], [2, 3, 4]]),
    st.sampled_from([Limits(), Limits((1,)), Limits((2, 0)), Limits((), (1,)), Limits((0,), (2,))]),
)
def test_top_plans_are_those_of_brute_force(seed, horizons, limits):
    prior, evidence = random_problem(seed)
    tasks = {0: limits, 1: limits}
    expected = every_plan(prior, evidence, horizons, tasks)
    found = top_plans(prior, *evidence, horizons, 7, tasks)
    assert [one.probability for one in found] == pytest.approx(sorted(expected.values())[::-1][:7])
    assert [one.probability for one in found] == pytest.approx([expected[one[1:]] for one in found])
    assert len({one[1:] for one in found}) == len(found)


@pytest.mark.parametrize("seed", range(4))
def test_the_batched_best_plan_and_the_samples_follow_the_same_posterior(seed):
    prior, evidence = random_problem(seed)
    expected = every_plan(prior, evidence, [4], {0: Limits(), 1: Limits()})
    by_steps = {tuple(np.add(plan, 4 * task)): share for (task, plan), share in expected.items()}
    planner, queries = GraphPlanner(None, prior, None, None), torch.tensor(evidence[None]).float()
    best = planner.best(queries, 4)
    assert best.probability[0, 0] == pytest.approx(max(expected.values()), rel=1e-4)
    assert by_steps[tuple(best.steps[0, 0])] == pytest.approx(max(expected.values()))
    drawn = Counter(map(tuple, next(planner.samples(queries, 4, 40_000, 0))[0]))
    assert [drawn[plan] / 40_000 for plan in by_steps] == pytest.approx(
        list(by_steps.values()), abs=0.008
    )


@pytest.fixture(scope="module")
def loaded(model):
    return stepsight.load(model)


def test_one_model_serves_every_horizon(loaded):
    for horizon in range(2, 13):
        shares = [
            plan.probability
            for plan in loaded.plan(START, GOAL, horizon)
            if len(plan.steps) == horizon
        ]
        assert len(shares) == 5
        assert shares == sorted(shares, reverse=True)
        assert 0 < sum(shares) <= 1 + 1e-9


@pytest.mark.parametrize("length", [2, 3, 5, 6])
def test_the_horizon_is_inferred(loaded, length):
    goal = TYRE[8 * length - 4 : 8 * length - 1]
    assert loaded.plan(TYRE[:3], goal)[0].steps == STEPS["tyre"][:length]


def test_constraints_hold_in_every_plan(loaded):
    assert {plan.task for plan in loaded.plan(START, GOAL, 4, task="TEA")} == {"tea"}
    assert {plan.task for plan in loaded.plan(START, GOAL, 4, done="grill")} == {"toast"}
    assert all("swap" not in plan.steps for plan in loaded.plan(START, GOAL, 4, exclude=["swap"]))
    assert all("lift" not in plan.steps for plan in loaded.plan(START, GOAL, 3, done=["lift"]))
    assert all(
        {"stow", "swap"} <= {*plan.steps}
        for plan in loaded.plan(START, GOAL, include=["stow", "swa"])
    )


@pytest.mark.parametrize(
    ("constraints", "conflict"),
    [
        (
            {"include": ["swap"], "exclude": ["swap"]},
            "'swap' must appear, but it also must not appear",
        ),
        ({"include": ["swap"], "done": ["swap"]}, "is already done"),
        ({"include": ["swap"], "task": "tea"}, "the task is 'tea', and 'swap' belongs to another"),
        ({"include": ["swap", "boil"]}, "'swap' is part of the task, and 'boil'"),
        ({"include": STEPS["tyre"][:4]}, "4 steps must appear, but the plan has only 3"),
        ({"task": "tyre", "exclude": STEPS["tyre"]}, "no step is left .* 'stow' must not appear"),
        ({"include": ["swop"]}, "did you mean 'swap'"),
        ({"include": ["st"]}, "could be the step"),
    ],
)
def test_conflicts_are_named(loaded, constraints, conflict):
    with pytest.raises(StepsightError, match=conflict):
        loaded.plan(START, GOAL, 3, **constraints)


def test_a_steps_name_serves_as_an_end_and_other_text_needs_an_encoder(loaded):
    assert loaded.plan(START, "text:Stow")[0].steps == STEPS["tyre"][1:]
    assert loaded.plan("text:boil", "text:steep")[0].steps == ["boil", "steep"]
    with pytest.raises(StepsightError, match="no text side"):
        loaded.plan(START, "text:a car that is ready to drive")


def test_observations_of_no_known_task_are_flagged_and_still_get_a_guess(
    run, model, loaded, tmp_path
):
    strange = -np.tile(loaded.graph_looks.task_means.mean(0).numpy(), (3, 1))
    assert loaded.plan(START, GOAL, 3)[0].known_task
    assert not loaded.plan_many(strange[None], strange[None], 3)[0].known_task
    np.save(tmp_path / "a.npy", strange)
    assert (
        "none of the known tasks" in run("plan", model, tmp_path / "a.npy", tmp_path / "a.npy").out
    )


def test_plan_many_agrees_with_plan(loaded):
    starts, goals = TYRE[:24].reshape(8, 3, WIDTH), TYRE[24:].reshape(8, 3, WIDTH)
    for many, start, goal in zip(loaded.plan_many(starts, goals, 4), starts, goals, strict=True):
        one = loaded.plan(start, goal, 4)[0]
        assert (many.steps, many.probability) == (
            one.steps,
            pytest.approx(one.probability, rel=1e-3),
        )


def test_eval_adds_top5_calibration_and_distribution_metrics(model, corpus):
    entry = stepsight.evaluate(model, corpus, horizons=[4], uncertainty=True)["planning"]["4"]
    assert entry["top5_success_rate"] >= entry["success_rate"] > 90
    assert entry["mode_recall"] == 100
    assert 0 < entry["calibration_error"] < 0.5
