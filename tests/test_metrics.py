from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import softmax

from stepsight.metrics.distributions import References
from stepsight.metrics.intervals import interval
from stepsight.metrics.plans import plan_scores
from stepsight.planning.ranking import rank_by_share


def plans(*shape):
    return arrays(np.int64, shape, elements=st.integers(0, 2), fill=st.nothing())


def test_known_scores():
    scores = plan_scores(np.array([[1, 2, 3], [1, 1, 2], [3, 2, 1]]), np.array([[1, 2, 3]] * 3))
    assert scores["success_rate"].tolist() == [100, 0, 0]
    assert scores["mean_accuracy"] == pytest.approx([100, 100 / 3, 100 / 3])
    assert scores["mean_iou"] == pytest.approx([100, 200 / 3, 100])


@given(plans(5, 4), plans(5, 4))
def test_iou_is_that_of_sets(predicted, truth):
    expected = [100 * len({*a} & {*b}) / len({*a} | {*b}) for a, b in zip(predicted, truth)]
    assert plan_scores(predicted, truth)["mean_iou"] == pytest.approx(expected)


@given(plans(8, 3), plans(8, 6, 3))
def test_distribution_metrics_match_a_plain_loop(truth, samples):
    scores = References(truth, 5).scores(slice(2, 8), samples[2:])
    for at, (plan, drawn) in enumerate(zip(truth[2:], samples[2:].tolist())):
        references = [one for one in truth.tolist() if (one[0], one[-1]) == (plan[0], plan[-1])]
        p, q = (
            softmax(10 * (np.array(some)[..., None] == np.arange(5)).mean(0), axis=1)
            for some in (references, drawn)
        )
        assert {name: values[at] for name, values in scores.items()} == pytest.approx(
            {
                "nll": -(p * np.log(q)).sum(1).mean(),
                "kl_divergence": (p * np.log(p / q)).sum(1).mean(),
                "mode_precision": 100 * np.mean([one in references for one in drawn]),
                "mode_recall": 100 * np.mean([one in drawn for one in references]),
            }
        )


@given(plans(3, 12, 2))
def test_ranking_matches_counting(samples):
    ranked = rank_by_share(np.zeros((3, 12), int), samples, 4)
    for drawn, steps, shares in zip(samples.tolist(), ranked.steps.tolist(), ranked.probability):
        found = [(tuple(plan), round(12 * share)) for plan, share in zip(steps, shares) if share]
        assert found == Counter(map(tuple, drawn)).most_common(4)


def test_intervals_resample_videos_and_not_windows():
    scores = np.repeat([0.0, 100.0] * 10, 50)
    low, high = interval(scores, np.repeat(np.arange(20), 50))
    assert (low, high) == pytest.approx((28, 72), abs=4)  # 50 +- 1.96 * 50 / sqrt(20)
    assert interval(scores, np.zeros(1000)) is None
