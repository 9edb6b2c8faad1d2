import numpy as np
import pytest

from stepsight.corpus import Video
from stepsight.formats.benchmarks import read_benchmark
from stepsight.protocols.folds import fold_numbers, hold_out
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.protocols.windows import PROTOCOLS, LabelledSteps
from stepsight.types import Segment

SPANS = [(0.2, 3.4), (4.6, 9.2), (9.2, 9.2), (12.5, 19.9)]
VIDEO = Video(
    "v", 20, "f", "features", (), "t", tuple(Segment(s, *span) for s, span in zip("abac", SPANS))
)


def labelled(videos, protocol, rate=1.0):
    cut = PROTOCOLS[protocol]
    return LabelledSteps.of(videos, Vocabulary(cut.merges_texts).extended(videos), cut, rate)


def benchmark_videos(root, name, split="default", side=None):
    return [
        Video(v.name, 10**6, v.name, "features", (), v.labels.task, v.labels.steps, v.labels.splits)
        for v in read_benchmark(name, root / name)
        if split in v.labels.splits and side in (None, v.labels.splits[split])
    ]


def test_centred_rows_surround_each_boundary_and_are_clamped():
    steps = labelled([VIDEO], "centred")
    assert steps.step[steps.windows(3)].tolist() == [[0, 1, 0], [1, 0, 2]]
    assert steps.start_rows[:2].tolist() == [[0, 0, 1], [4, 5, 6]]
    assert steps.goal_rows[2:].tolist() == [[8, 9, 10], [19, 19, 19]]
    assert len(steps.windows(5)) == 0
    assert labelled([VIDEO], "centred", rate=2).start_rows[1].tolist() == [8, 9, 10]


def test_pdpp_rows_look_inwards_and_short_videos_are_padded():
    steps = labelled([VIDEO], "pdpp")
    assert steps.start_rows[1].tolist() == [4, 5, 6]
    assert steps.goal_rows[1].tolist() == [8, 9, 10]
    assert steps.goal_rows[0].tolist() == [2, 3, 4]
    assert steps.windows(6).tolist() == [[0, 0, 0, 1, 2, 3]]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_still_is_observed_without_its_neighbours(protocol):
    stills = Video(
        "v", 3, "f", "stills", (), "t", tuple(Segment(s, at, at + 1) for at, s in enumerate("abc"))
    )
    steps = labelled([stills], protocol, rate=4)
    assert steps.start_rows.tolist() == steps.goal_rows.tolist() == [[0] * 3, [1] * 3, [2] * 3]


@pytest.mark.parametrize(
    ("name", "videos", "counts"),
    [
        ("niv", (100, 42), [(697, 270), (598, 228), (698, 270), (599, 229)]),
        ("coin", (7064, 3006), [(13698, 5571), (8537, 3391), (15601, 6397), (12316, 5035)]),
        ("crosstask", (1943, 805), [(10892, 4567), (9081, 3814), (11024, 4619), (9336, 3929)]),
    ],
)
def test_window_counts_of_the_real_labels(benchmark_labels, name, videos, counts):
    sides = [benchmark_videos(benchmark_labels, name, side=side) for side in ("train", "test")]
    assert tuple(map(len, sides)) == videos
    assert counts == [
        tuple(len(labelled(side, protocol).windows(horizon)) for side in sides)
        for protocol in ("centred", "pdpp")
        for horizon in (3, 4)
    ]


def test_crosstask_has_105_or_133_steps(benchmark_labels):
    videos = benchmark_videos(benchmark_labels, "crosstask")
    assert [len(Vocabulary(merged).extended(videos).steps) for merged in (True, False)] == [
        105,
        133,
    ]


@pytest.mark.parametrize("horizon", [3, 4, 5, 6])
def test_single_takes_one_window_from_each_of_360_videos(benchmark_labels, horizon):
    steps = labelled(benchmark_videos(benchmark_labels, "crosstask", "single", "test"), "single")
    windows = steps.windows(horizon)
    assert steps.video[windows[:, 0]].tolist() == list(range(360))
    assert np.array_equal(windows, steps.windows(horizon))
    assert len(benchmark_videos(benchmark_labels, "crosstask", "single", "train")) == 2390


def test_a_file_that_is_not_in_time_order_keeps_its_order(benchmark_labels):
    videos = benchmark_videos(benchmark_labels, "niv")
    unordered = [
        v for v in videos if any(a.start > b.start for a, b in zip(v.steps[1:-1], v.steps[2:]))
    ]
    video = unordered[0]
    lines = [
        line.split(",")
        for line in (benchmark_labels / f"niv/csvs/{video.name}.csv").read_text().splitlines()
    ]
    at = next(
        at for at in range(len(lines) - 2) if float(lines[at + 1][1]) > float(lines[at + 2][1])
    )
    steps = labelled([video], "centred")
    window = steps.windows(3)[at]
    texts = Vocabulary(False).extended([video]).steps
    assert [texts[step] for step in steps.step[window]] == [
        line[0].lower() for line in lines[at : at + 3]
    ]
    assert steps.start_rows[window[0], 1] == round(float(lines[at][1]))
    assert steps.goal_rows[window[-1], 1] == round(float(lines[at + 2][2]))


def test_folds_spread_each_task_and_keep_copies_together():
    videos = [
        Video(f"{task}{n}", 1, f"{task}{n % 10}", "features", (), task)
        for task in "ab"
        for n in range(11)
    ]
    videos.append(Video("lone", 1, "lone", "features", (), "c"))
    folds = fold_numbers(videos, seed=3)
    assert sorted(folds[:10]) == sorted(folds[11:21]) == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]
    assert (folds[10], folds[-1]) == (folds[0], -1)
    learnt, held = hold_out(videos, "default", 3)
    assert {v.fingerprint for v in learnt}.isdisjoint(v.fingerprint for v in held)
