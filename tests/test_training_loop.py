import pytest
import torch
from torch import nn

from stepsight.errors import StepsightError
from stepsight.recipes import TrainSettings, with_recipes
from stepsight.training.journal import Journal
from stepsight.training.loop import fit, seeded
from stepsight.training.schedule import Schedule

SCHEDULE = Schedule(steps=100, rate=0.05, average=0.9, average_from=10, average_every=2)


def trained(spoil=lambda step, line: None, schedule=SCHEDULE, journal=None, validate=None):
    with seeded(0):
        line = nn.Linear(4, 1)

    def loss(step):
        spoil(step, line)
        x = torch.randn(32, 4)
        return (line(x) - x.sum(1, keepdim=True)).square().mean()

    checked = validate and (lambda: validate(line))
    return line, fit(
        line, loss, schedule, length=100, seed=0, journal=journal or Journal(), validate=checked
    )


def test_a_resumed_run_ends_exactly_as_an_undisturbed_one(tmp_path):
    journal, steps = Journal(tmp_path, name="line", checkpoint_seconds=0), []

    def kill(step, line):
        if step == 47:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained(kill, journal=journal)
    resumed, run = trained(lambda step, line: steps.append(step), journal=journal)
    whole, whole_run = trained(journal=Journal(name="line"))
    assert steps[0] == 47
    assert torch.equal(resumed.weight, whole.weight)
    assert run == whole_run


@pytest.mark.parametrize("factor", [1e4, float("nan")])
def test_a_loss_that_blows_up_is_rolled_back(factor):
    line, run = trained(lambda step, line: step == 35 and line.weight.data.mul_(factor))
    assert run.rollbacks == 1
    assert line.weight[0].tolist() == pytest.approx([1] * 4, abs=0.3)


def test_a_run_that_never_recovers_is_an_error():
    with pytest.raises(StepsightError, match="diverging"):
        trained(lambda step, line: line.weight.data.fill_(float("nan")))


def test_the_best_weights_are_kept_and_patience_ends_the_run():
    scores, seen = iter([1, 5, 2, 3, 4, 9]), []

    def validate(line):
        seen.append(line.weight.clone())
        return {"score": next(scores)}

    line, run = trained(schedule=SCHEDULE.changed({"patience": 3}), validate=validate)
    assert (run.best_step, run.step) == (20, 50)
    assert torch.equal(line.weight, seen[1])


def test_training_leaves_the_callers_random_state_alone():
    before = torch.get_rng_state()
    trained()
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("name", "length", "levels", "rates"),
    [
        ("niv", 6500, 50, {2250: 1.5e-4, 4500: 3e-4, 6001: 1.5e-4}),
        ("crosstask", 24_000, 200, {4000: 5e-4, 10_001: 2.5e-4, 23_000: 6.25e-5}),
        ("coin", 160_000, 200, {4000: 1e-5, 14_001: 5e-6, 160_000: 2.5e-6}),
    ],
)
def test_the_papers_schedules(name, length, levels, rates):
    planning = with_recipes(TrainSettings(), ["masked-diffusion", f"{name}-schedule"]).planning
    assert (planning.schedule.length(10**5), planning.levels, planning.samples) == (
        length,
        levels,
        1,
    )
    assert {step: planning.schedule.rate_at(step, length) for step in rates} == pytest.approx(rates)
