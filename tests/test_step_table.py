import datetime
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepsight.errors import StepsightError
from stepsight.formats.annotations import read_labels
from stepsight.formats.times import format_time, parse_time
from stepsight.types import Labels, Segment

STEPS = (Segment("sauté the onions", 1.5, 75.5), Segment("add salt, then stir", 80, 90))
RECORDS = [{"video": "007", "step": s.step, "start": s.start, "end": s.end} for s in STEPS]
CLEAN = 'video,step,start,end\n007,sauté the onions,1.5,75.5\n007,"add salt, then stir",80,90\n'


def read(tmp_path, text, name="steps.csv", encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return read_labels(tmp_path / name).labels


@pytest.mark.parametrize(
    ("text", "name", "encoding"),
    [
        (CLEAN, "a.csv", "utf-8"),
        (CLEAN, "a.csv", "utf-8-sig"),
        (CLEAN.replace("\n", "\r\n"), "a.csv", "utf-16"),
        ("Our labels\n\n" + CLEAN + ",,,\n\n", "a.csv", "utf-8"),
        (CLEAN.replace("007", "C:\\clips\\007.MP4"), "a.csv", "utf-8"),
        (CLEAN.replace("75.5", "1:15.5").replace("80", '"00:01:20,000"'), "a.csv", "utf-8"),
        (
            "File;Label;Begin (s);Stop\n007;add salt, then  stir;80;90\n"
            "007; sauté the onions;1,5;75,5",
            "a.csv",
            "utf-8",
        ),
        (
            "end\tstart\tAction\tVideo ID\n75.5\t1.5\tsauté the onions\t007\n"
            "90\t80\tadd salt, then stir\t007",
            "a.tsv",
            "utf-8",
        ),
        (json.dumps(RECORDS), "a.json", "utf-8"),
    ],
)
def test_tables_as_people_save_them_read_alike(tmp_path, text, name, encoding):
    assert read(tmp_path, text, name, encoding) == {"007": Labels("procedure", STEPS)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("video,step,start\na,b,1", "no column for end; its columns are video, step, start"),
        ("video,step,start,end", "no rows"),
        ("", "no column for video"),
        ("video,step,start,end\na,b,1,2\na,b,9,2", "row 3: the end .2 s. is before the start"),
        ("video,step,start,end\na,b,soon,2", "row 2: the start 'soon' is not a time"),
        ("video,step,start,end\na,b,-1,2", "row 2: the start '-1' is not a time"),
        ("video,step,start,end\na,,1,2", "row 2: the step is empty"),
        ('video,step,start,end\na,b,1,"1,234"', "ambiguous"),
        ("video,step,start,end\na,b,1,5,2,5", "row 2: more cells"),
        ("video,step,start,end,split\na,b,1,2,train\na,b,3,4,test", "row 3: the split is 'test'"),
        ("video,step,start,end,split\na,b,1,2,maybe", "use train, val or test"),
        ("video,step,start,end,task\na,b,1,2,x\nc,b,1,2,", "c has no task"),
        ("video,step,start,end\nday1/a.mp4,b,1,2\nday2/a.mp4,b,1,2", "have one name"),
    ],
)
def test_bad_tables_name_the_file_the_place_and_the_cause(tmp_path, text, message):
    with pytest.raises(StepsightError, match=rf"steps\.csv.*{message}"):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("step", "encoding"), [("fix 👩\u200d🔧", "utf-8"), ("sauté it", "cp1252")]
)
def test_short_texts_keep_their_letters_and_a_guessed_encoding_is_named(
    tmp_path, caplog, step, encoding
):
    labels = read(tmp_path, f"video,step,start,end\na,{step},1,2", encoding=encoding)
    assert labels["a"].steps[0].step == step
    assert ("save it as UTF-8" in caplog.text) == (encoding != "utf-8")


def test_stills_follow_their_positions(tmp_path):
    (tmp_path / "a.csv").write_text("video,position,step,image\nv,10,last,b.jpg\nv,2,first,a.jpg")
    table = read_labels(tmp_path / "a.csv")
    assert table.pictures == {"v": [tmp_path / "a.jpg", tmp_path / "b.jpg"]}
    assert table.labels["v"].steps == (Segment("first", 0, 1), Segment("last", 1, 2))


@pytest.mark.parametrize(
    ("value", "mark", "seconds"),
    [
        ("1:01:15", ".", 3675),
        ("90:00", ".", 5400),
        ("12 s", ".", 12),
        ("1,234.5", None, 1234.5),
        ("1.234,5", None, 1234.5),
        ("1.234", ".", 1.234),
        ("1.234", ",", 1234),
        (1.234, ",", 1.234),
        (datetime.time(0, 1, 15, 500_000), ".", 75.5),
        (datetime.timedelta(minutes=2), ".", 120),
    ],
)
def test_times(value, mark, seconds):
    assert parse_time(value, mark) == seconds


@given(st.integers(0, 400_000))
def test_a_printed_time_reads_back(seconds):
    assert parse_time(format_time(seconds)) == seconds


@given(st.text("0123456789:., e-nafis", max_size=12))
def test_any_text_is_a_finite_time_or_is_refused(text):
    try:
        seconds = parse_time(text)
    except ValueError as error:
        assert "is not a time" in str(error)
    else:
        assert 0 <= seconds < float("inf")
