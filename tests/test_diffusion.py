import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.plain import PlainUNet
from stepsight.planning.compact import CompactDenoiser
from stepsight.planning.conditions import Conditions
from stepsight.planning.diffusion import Batch, DiffusionPlanner
from stepsight.planning.noise import sample_ancestral, sample_ddim, signal_levels
from stepsight.planning.observer import Observations
from stepsight.planning.settings import PlanningSettings
from stepsight.planning.unet import UNet
from stepsight.protocols.vocabulary import Vocabulary

VOCABULARY = Vocabulary(True, ("a", "b", "c"), tuple("pqrstuv"), ((0, 1, 2, 3), (3, 4), (5, 6, 0)))


def randomised(module, seed=0):
    torch.manual_seed(seed)
    for parameter in module.parameters():
        parameter.data.add_(0.1 * torch.randn_like(parameter))
    return module


def planner(seed=0, **changes):
    chosen = PlanningSettings(horizons=(3, 4), unet_width=32, levels=20, **changes)
    return randomised(DiffusionPlanner(chosen, VOCABULARY, 8, 0), seed).eval()


@pytest.mark.parametrize("sampler", ["ddim", "ancestral"])
def test_samplers_recover_a_known_distribution(sampler):
    """With the exact denoiser of a three-way choice, samples come in its proportions."""
    torch.manual_seed(0)
    shares, signal = torch.tensor([0.6, 0.3, 0.1]), signal_levels(200)

    def exact(noisy, level):
        return (shares.log() + noisy * signal[level] ** 0.5 / (1 - signal[level])).softmax(1)

    def draw():
        return torch.randn(5000, 3)

    clean = (
        sample_ddim(exact, draw, 200, 50)
        if sampler == "ddim"
        else sample_ancestral(exact, draw, 200)
    )
    assert (clean.argmax(1).bincount() / 5000).tolist() == pytest.approx(shares.tolist(), abs=0.025)


def copy_weights(plain, tuned, tasks, steps):
    def conv(source, target, inputs=slice(None), transposed=False):
        for at, tap in enumerate(target.taps):
            tap.data = (
                source.weight[..., at].T if transposed else source.weight[:, inputs, at]
            ).data.clone()
        if target.bias is not None:
            target.bias.data = source.bias.data.clone()

    own = slice(tasks, tasks + steps)
    blocks = [module for module in tuned.modules() if type(module) is type(tuned.entry)]
    for at, (source, target) in enumerate(zip(plain.blocks, blocks, strict=True)):
        inputs = own if at == 0 else slice(None)
        conv(source.first[0], target.first, inputs)
        conv(source.second[0], target.second)
        if hasattr(source.shortcut, "weight"):
            conv(source.shortcut, target.shortcut, inputs)
        target.first_norm.load_state_dict(source.first[1].state_dict())
        target.second_norm.load_state_dict(source.second[1].state_dict())
        target.time.load_state_dict(source.time[1].state_dict())
    for source, target in (
        (plain.blocks[0].first[0], tuned.given),
        (plain.blocks[0].shortcut, tuned.given_shortcut),
    ):
        conv(source, target.task, slice(tasks))
        conv(source, target.observation, slice(tasks + steps, None))
    for at in (0, 1):
        conv(plain.shorten[at], tuned.shorten[at])
        conv(plain.lengthen[at], tuned.lengthen[at], transposed=True)
    tuned.time.load_state_dict(plain.time.state_dict())
    conv(plain.exit[0][0], tuned.exit[0])
    tuned.exit[1].load_state_dict(plain.exit[0][1].state_dict())
    tuned.exit[2].taps[0].data = plain.exit[1].weight.data[own, :, 0].clone()
    tuned.exit[2].bias.data = plain.exit[1].bias.data[own].clone()


@pytest.mark.parametrize("horizon", [3, 4, 5, 6])
def test_the_tuned_unet_equals_the_plain_one(horizon):
    tasks, steps, width, count = 3, 7, 10, 5
    plain, tuned = randomised(PlainUNet(tasks + steps + width, 64)), UNet(tasks, steps, width, 64)
    copy_weights(plain, tuned, tasks, steps)
    task, level = torch.randint(tasks, (count,)), torch.randint(50, (count,))
    start, goal, noisy = (
        torch.randn(count, width),
        torch.randn(count, width),
        torch.randn(count, horizon, steps),
    )
    observed = torch.zeros(count, horizon, width)
    observed[:, 0], observed[:, -1] = start, goal
    matrix = torch.cat(
        [torch.eye(tasks)[task, None].expand(-1, horizon, -1), noisy, observed], dim=2
    )
    expected = plain(matrix, level)[..., tasks : tasks + steps]
    conditions = Conditions(start, goal, task, torch.ones(count, steps), None, horizon)
    found = tuned.bind(conditions)(noisy[:, None], level)[:, 0]
    torch.testing.assert_close(found, expected, atol=2e-3, rtol=2e-3)

    expected.square().mean().backward()
    found.square().mean().backward()
    gradient = torch.stack([tap.grad for tap in tuned.entry.second.taps], dim=2)
    torch.testing.assert_close(
        gradient, plain.blocks[0].second[0].weight.grad, atol=2e-3, rtol=2e-2
    )
    with torch.no_grad():
        sampled = tuned.bind(conditions)(noisy[:, None].repeat(1, 2, 1, 1), level[:1])
    torch.testing.assert_close(sampled[0, 1], expected[0], atol=2e-3, rtol=2e-3)


def test_the_plain_unet_has_the_papers_size():
    with torch.device("meta"):
        assert round(sum(p.numel() for p in PlainUNet(5 + 48 + 1536).parameters()) / 1e5) == 417


def test_diffusing_over_a_tasks_own_steps_equals_masking_all_steps():
    denoiser = randomised(CompactDenoiser(3, 7, 8, 16, 4, 20))
    start, goal, task = torch.randn(1, 8), torch.randn(1, 8), torch.tensor([2])
    own, level = torch.tensor([5, 6, 0]), torch.tensor([12])
    mask, noisy = torch.zeros(1, 7).index_fill(1, own, 1), torch.randn(1, 2, 3, 7)
    expected = denoiser.bind(Conditions(start, goal, task, mask, None, 3))(noisy * mask, level)[
        ..., own
    ]
    slots = denoiser.bind(Conditions(start, goal, task, torch.ones(1, 3), own[None], 3))
    torch.testing.assert_close(slots(noisy[..., own], level), expected)
    torch.testing.assert_close(slots(noisy[:, :1, :, own], level), expected[:, :1])


@settings(max_examples=15)
@given(
    st.integers(0, 999),
    st.sampled_from(["compact", "unet"]),
    st.sampled_from(["ddim", "ancestral"]),
)
def test_the_hard_mask_admits_only_the_tasks_steps(seed, denoiser, sampler):
    seen = Observations(np.random.default_rng(seed).normal(size=(6, 3, 8)).astype(np.float32))
    (task, steps), *_ = planner(seed, denoiser=denoiser, sampler=sampler).samples(
        seen, seen, 4, 10, seed
    )
    assert VOCABULARY.membership[task[..., None], steps].all()


def test_the_soft_mask_sums_the_probabilities_of_a_steps_tasks():
    soft = planner(mask="soft")
    soft.classifier.linear.weight.zero_()
    soft.classifier.linear.bias.copy_(torch.tensor([0.5, 0.3, 0.2]).log())
    mask = soft.conditions(torch.ones(1, 8), torch.ones(1, 8), torch.tensor([0]), 3).mask
    assert mask[0].tolist() == pytest.approx([0.7, 0.5, 0.5, 0.8, 0.3, 0.2, 0.2])


def test_the_first_and_last_step_weigh_ten_times_the_others():
    weighted = planner(mask="none", denoiser="unet", end_weight=10)
    steps = torch.tensor([[0, 1, 2]])

    def loss_of(predicted):
        clean = torch.eye(7)[predicted][None, None]
        weighted.denoiser.bind = lambda given: lambda noisy, level: clean
        return weighted.loss(Batch(torch.ones(1, 8), torch.ones(1, 8), steps[:, 0], steps)).item()

    assert loss_of([0, 1, 2]) == 0
    assert loss_of([3, 1, 2]) == loss_of([0, 1, 3]) == pytest.approx(10 * loss_of([0, 3, 2]))


@pytest.mark.parametrize(("process", "varies"), [("deterministic", False), ("noise", True)])
def test_baselines(process, varies):
    seen = Observations(np.ones((1, 3, 8), np.float32))
    baseline = planner(process=process, mask="none", denoiser="unet")
    (_, steps), *_ = baseline.samples(seen, seen, 3, 50, 0)
    assert (len(np.unique(steps[0], axis=0)) > 1) == varies
