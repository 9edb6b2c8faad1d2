import numpy as np
import pytest
import torch

from stepsight.corpus import Corpus, Video
from stepsight.evaluation.recognition import evaluate_heads
from stepsight.protocols.clips import MOST_SEGMENTS, clips_of
from stepsight.protocols.segments import segment_means
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.training.journal import Journal
from stepsight.types import Segment
from stepsight.understanding.head_networks import MeanHead, TransformerHead
from stepsight.understanding.head_settings import HeadSettings
from stepsight.understanding.heads import Recognisers, train_recognisers
from tests.making import STEPS, WIDTH, simulated_rows


@pytest.mark.parametrize("positions", ["paper", "from-end"])
@pytest.mark.parametrize("network", [MeanHead, TransformerHead])
def test_a_padded_batch_equals_the_plain_network_on_each_clip(network, positions):
    torch.manual_seed(0)
    head = network(HeadSettings(positions=positions), 32, 16, 5)
    for parameter in head.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    clips, shifts = [torch.randn(length, 32) for length in (1, 7, 3)], torch.randn(3, 32)
    padded = torch.nn.utils.rnn.pad_sequence(clips, batch_first=True)
    for clip, shift, logits in zip(clips, shifts, head(padded, torch.tensor([1, 7, 3]), shifts)):
        places = head.positions[: len(clip)]
        placed = clip + shift + (places.flip(0) if positions == "from-end" else places)
        if network is MeanHead:
            summary = placed.mean(0)
        else:
            summary = head.layer(torch.cat([head.token[None], placed])[None])[0, 0]
        torch.testing.assert_close(logits, head.classifier(summary), atol=1e-4, rtol=1e-4)


def test_a_short_tail_is_a_segment_of_its_own():
    assert segment_means(np.arange(7.0)[:, None], 3).ravel().tolist() == [1, 4, 6]


@pytest.mark.parametrize(
    ("on_grid", "step", "history"),
    [
        (True, [(30, 40), (40, 45)], [(0, 10), (20, 30)]),
        (False, [(34, 43)], [(0, 10), (10, 20), (20, 30), (30, 34)]),
    ],
)
def test_a_forecast_sees_nothing_of_its_target(on_grid, step, history):
    steps = (Segment("c", 34.5, 43), Segment("a", 2, 8), Segment("b", 22, 36))
    video = Video("v", 45, "f", "features", task="t", steps=steps)
    clips = clips_of(video, Vocabulary(False).extended([video]), 1.0, 10, on_grid=on_grid)
    about_c = {clip.problem: clip.spans for clip in clips if clip.answer == 0}
    assert (about_c["step_recognition"], about_c["step_forecasting"]) == (step, history)
    assert sum(clip.problem == "step_forecasting" for clip in clips) == 2


@pytest.mark.parametrize("head", ["mlp", "transformer"])
def test_heads_learn_and_answer_for_any_rows(corpus, head):
    opened = Corpus.open(corpus)
    vocabulary = Vocabulary(False).extended(opened.side("train"))
    settings = HeadSettings(head=head, segment_seconds=4).changed({"schedule": {"steps": 120}})
    trained = Recognisers(settings, vocabulary, WIDTH)
    train_recognisers(trained, opened, opened.side("train"), [], seed=0, journal=Journal())
    recognisers = Recognisers(settings, vocabulary, WIDTH)
    recognisers.load_state_dict(trained.state_dict())
    report = evaluate_heads(recognisers, opened, opened.side("test"), vocabulary)
    assert report["samples"] == {
        "task_recognition": 6,
        "step_recognition": 36,
        "step_forecasting": 30,
    }
    assert min(report["task_recognition"], report["step_recognition"]) > 90
    assert report["step_forecasting"] > 50

    rows = simulated_rows("tyre", STEPS["tyre"], 99)
    assert vocabulary.steps[recognisers.step_probabilities(rows[8:16], 1).argmax()] == "lift"
    assert vocabulary.steps[recognisers.next_probabilities(rows[:8], 1).argmax()] == "lift"
    long = np.repeat(rows[8:16], 2 * MOST_SEGMENTS, axis=0)
    assert vocabulary.steps[recognisers.step_probabilities(long, 1).argmax()] == "lift"
