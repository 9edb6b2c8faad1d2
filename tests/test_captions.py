import pytest
from PIL import Image

import stepsight
from stepsight import Corpus, StepsightError
from stepsight.corpus import captions as stored
from stepsight.corpus.captions import Captions, TextSource
from stepsight.encoders.captions import PROMPTS, prompt_for
from stepsight.encoders.phrases import verb_phrase
from tests.making import QUICK, STEP_SECONDS, frame_number, write_csv, write_video


@pytest.mark.parametrize(
    ("description", "phrase"),
    [
        (
            "In the image, a person is pouring water into a jug. The person is calm.",
            "pouring water into a jug",
        ),
        (
            "In this picture, a woman is shown lifting a car, likely to change a tyre.",
            "lifting a car",
        ),
        ("The image shows a man slicing bread which is on a board.", "slicing bread"),
        ("A frying pan is hot. Someone is stirring onions slowly with a", "stirring onions slowly"),
        ("The person is cooking in the image.", "cooking"),
        ("The person is in a kitchen.", "in a kitchen"),
        ("Add the salt.", "add the salt"),
    ],
)
def test_verb_phrases(description, phrase):
    assert verb_phrase(description) == phrase


def test_prompts_follow_the_seed_and_the_frame():
    pictures = [Image.new("RGB", (4, 4), (shade, 0, 0)) for shade in range(60)]
    prompts = [[prompt_for(picture, seed) for picture in pictures] for seed in (0, 0, 1)]
    assert prompts[0] == prompts[1] != prompts[2]
    assert set(prompts[0]) == set(PROMPTS)


@pytest.fixture
def filmed(tmp_path, tiny_encoder):
    """A corpus of one video whose frame i is shown at second i."""
    rows = [["a", f"step {at}", 4 * at, 4 * at + 4, "train"] for at in range(5)]
    table = write_csv(tmp_path / "a.csv", [["video", "step", "start", "end", "split"], *rows])
    stepsight.add(
        tmp_path / "c",
        [write_video(tmp_path / "a.mp4", range(22))],
        steps=table,
        encoder=str(tiny_encoder),
    )
    return tmp_path / "c"


def test_captioning_resumes_and_never_repeats_a_frame(filmed, monkeypatch):
    seen = []

    def describe(source, pictures):
        if len(seen) == 4 and not resumed:
            raise KeyboardInterrupt
        seen.extend(map(frame_number, pictures))
        return [f"The person is showing {frame_number(picture)}." for picture in pictures]

    monkeypatch.setattr(TextSource, "describe", describe)
    monkeypatch.setattr(stored, "_BATCH", 2)
    resumed = False
    with pytest.raises(KeyboardInterrupt):
        stepsight.caption(filmed)
    resumed = True
    assert stepsight.caption(filmed).added == 2
    assert stepsight.caption(filmed).added == 0
    assert seen == [0, 4, 8, 12, 16, 20]
    assert Captions.of(Corpus.open(filmed)).phrases["a", 8] == "showing 8"
    with pytest.raises(StepsightError, match="pass --replace"):
        stepsight.caption(filmed, seed=1)
    assert stepsight.caption(filmed, seed=1, replace=True).added == 6


def test_a_changed_video_file_is_not_captioned_as_the_stored_one(run, filmed, tmp_path):
    write_video(tmp_path / "a.mp4", range(25))
    status, _, err = run("caption", filmed)
    assert status == 1
    assert "changed since it was added" in err


def test_features_alone_cannot_be_captioned(run, corpus):
    assert "no video files to caption" in run("caption", corpus).err


def test_a_planner_learns_from_imported_captions_alone(run, own_corpus, tmp_path):
    rows = [["video", "time", "caption"]]
    for video in Corpus.open(own_corpus).videos.values():
        for label in video.steps:
            rows.append(
                [
                    video.name,
                    label.start + 1,
                    f"A person is starting to {label.step} the {video.task}.",
                ]
            )
            rows.append(
                [
                    video.name,
                    label.start + STEP_SECONDS - 1,
                    f"A person is finishing to {label.step} the {video.task}.",
                ]
            )
    assert run("caption", own_corpus, "--table", write_csv(tmp_path / "a.csv", rows)).status == 0
    settings = QUICK | {"horizons": [3], "inputs": "text", "protocol": "pdpp"}
    model = stepsight.train(own_corpus, planning=settings)
    assert stepsight.evaluate(model, own_corpus)["planning"]["3"]["success_rate"] > 70

    blank = Corpus.open(own_corpus).features(video)[:3] * 0
    best = model.plan(
        blank,
        blank,
        3,
        captions=("Someone is starting to boil the tea.", "finishing to strain the tea"),
    )[0]
    assert (best.steps, best.captions[0]) == (
        ["boil", "steep", "strain"],
        "starting to boil the tea",
    )
    with pytest.raises(StepsightError, match="trained with text"):
        model.plan(blank, blank, 3)
