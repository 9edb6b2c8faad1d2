import datetime
import json
import zipfile
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pympi
import pytest

import stepsight
from stepsight import Corpus, StepsightError
from stepsight.formats.annotations import LabelOptions, read_labels
from stepsight.types import Labels, Segment, Timeline
from tests import samples
from tests.making import write_video

TIMELINE = Timeline(
    "tea & <cake>", [Segment('say "<b>" & go', 0, 2.5), Segment("=stir", 2.5, 7)], 8
)


def read(tmp_path, name, text, **options):
    (tmp_path / name).write_text(text)
    return read_labels(tmp_path / name, LabelOptions(**options)).labels


@pytest.mark.parametrize("name", samples.EXPORTS)
def test_every_tools_export_gives_the_same_steps(tmp_path, name):
    assert read(tmp_path, name, samples.EXPORTS[name], fps=10) == {
        "take 1": Labels("procedure", samples.STEPS)
    }


def test_a_workbook_with_a_title_time_cells_and_a_numeric_name(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet()
    for row in (
        ["Labels"],
        [],
        ["File", "Action", "Begin", "Stop"],
        [12, "pour", 2, datetime.time(0, 0, 4)],
    ):
        sheet.append(row)
    sheet.append([12, "stir", "0:04", datetime.timedelta(seconds=6)])
    book.save(tmp_path / "a.xlsx")
    assert read_labels(tmp_path / "a.xlsx").labels == {"12": Labels("procedure", samples.STEPS)}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.eaf", samples.ELAN.replace('"Steps"', '"gloss"'), "--tier which tier .*gloss, scene"),
        ("a.json", samples.LABEL_STUDIO, "frameRate.*--fps"),
        ("a.xml", samples.CVAT_VIDEO, "add the video take 1 with it, or give --fps"),
        ("a.xml", samples._CVAT.format(""), "drops tags"),
        (
            "a.csv",
            samples.BORIS_EVENTS.replace("stir,STOP", "x,POINT"),
            "row 4: 'stir' has a START and no STOP",
        ),
        (
            "a.csv",
            samples.BORIS_EVENTS.replace("pour,START", "x,POINT"),
            "row 5: 'pour' has a STOP and no START",
        ),
        ("a.tsv", samples.BORIS_AGGREGATED.replace("1.mp4\tstir", "2.mp4\tstir"), "several files"),
        ("a.eaf", samples.ELAN[:400], "not a well-formed export"),
    ],
)
def test_what_is_ambiguous_gets_a_message(tmp_path, name, text, message):
    with pytest.raises(StepsightError, match=f"{name}.*{message}"):
        read(tmp_path, name, text)


def test_an_elan_tier_can_be_chosen(tmp_path):
    assert read(tmp_path, "a.eaf", samples.ELAN, tier="scene")["take 1"].steps == (
        Segment("kitchen", 2, 6),
    )


def test_a_boris_observation_is_shared_out_among_its_files(tmp_path):
    text = samples.BORIS_EVENTS.replace("take 1.mp4,10,90.0", "a.mp4;E:/lab/b.mp4,10,5.0;9.0")
    labels = read(tmp_path, "a.csv", text)
    assert labels["a"].steps == (Segment("pour", 2, 4), Segment("stir", 4, 5))
    assert labels["b"].steps == (Segment("stir", 0, 1),)


def test_cvats_frames_go_by_the_videos_own_rate(run, tmp_path, tiny_encoder):
    video = write_video(tmp_path / "take 1.mp4", [at / 10 for at in range(70)])
    with zipfile.ZipFile(tmp_path / "job.zip", "w") as archive:
        archive.writestr("annotations.xml", samples.CVAT_VIDEO)
    words = ["--steps", tmp_path / "job.zip", "--encoder", tiny_encoder, "--task", "tea"]
    assert run("add", tmp_path / "c", video, *words).status == 0
    stored = Corpus.open(tmp_path / "c").videos["take 1"]
    assert stored.task == "tea"
    assert [time for one in stored.steps for time in (one.start, one.end)] == pytest.approx(
        [2, 4, 4, 6], abs=0.1
    )


def test_the_action_segmentation_layout(run, tmp_path):
    for name, text in {
        "groundTruth/a.txt": "SIL\n" * 4 + "pour\n" * 4 + "stir\n" * 4,
        "groundTruth/b.txt": "0\n" * 4 + "1\n" * 4 + "2\n" * 4,
        "mapping.txt": "0 SIL\n1 pour\n2 stir\n",
        "splits/train.split1.bundle": "a.txt\n",
        "splits/test.split1.bundle": "b.txt\n",
        "features/.keep": "",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    for at, name in enumerate("ab"):
        np.save(tmp_path / f"features/{name}.npy", np.full((32, 12), at + 1.0))
    assert "--rate" in run("add", tmp_path / "c", "--steps", tmp_path).err
    assert (
        run("add", tmp_path / "c", tmp_path / "features", "--steps", tmp_path, "--rate", 2).status
        == 0
    )
    stored = Corpus.open(tmp_path / "c")
    assert stored.space.dimension == 32
    assert [(v.rows, v.steps, v.splits["default"]) for v in stored.videos.values()] == [
        (12, samples.STEPS, "train"),
        (12, samples.STEPS, "test"),
    ]


def test_a_timeline_goes_to_elan_and_comes_back(tmp_path):
    (path,) = stepsight.export({tmp_path / "take 1.mp4": TIMELINE}, tmp_path / "a.eaf")
    theirs = pympi.Elan.Eaf(str(path)).get_annotation_data_for_tier("steps")
    assert sorted(theirs) == [(0, 2500, 'say "<b>" & go'), (2500, 7000, "=stir")]
    assert read_labels(tmp_path).labels == {
        "take 1": Labels(TIMELINE.task, tuple(TIMELINE.segments))
    }


def test_a_timeline_goes_to_label_studio_and_comes_back(tmp_path):
    (path,) = stepsight.export({tmp_path / "take 1.mp4": TIMELINE}, tmp_path / "a.labelstudio.json")
    offered = [
        label.get("value") for label in ElementTree.parse(path.with_suffix(".xml")).iter("Label")
    ]
    assert offered == [one.step for one in TIMELINE.segments]
    accepted = [
        task | {"annotations": task["predictions"]} for task in json.loads(path.read_text())
    ]
    assert read(tmp_path, "b.json", json.dumps(accepted)) == {
        "take 1": Labels(TIMELINE.task, tuple(TIMELINE.segments))
    }
