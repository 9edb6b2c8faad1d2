import csv
import html

import av
import numpy as np
import pysubs2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import stepsight
from stepsight.exporting import write_clips, write_stills
from stepsight.formats.tables import tidy
from stepsight.formats.timelines import read_timelines, youtube_chapters
from stepsight.media.picture import read_picture
from stepsight.media.video import frames_at_rate
from stepsight.types import Segment, Timeline
from tests.making import frame_number, write_video

AWKWARD = ["=SUM(A1)", "a --> b", "two\n\nlines", "<b>&amp; {\\an8}", "../../up; #1 = [x](y)"]
TIMELINE = Timeline(
    "@task", [Segment(text, 4 * at, 4 * at + 3.5) for at, text in enumerate(AWKWARD)], 20
)
TEXTS = list(map(tidy, AWKWARD))


def exported(tmp_path, name, video="v.npy"):
    return stepsight.export({tmp_path / video: TIMELINE}, tmp_path / name)[0]


def test_no_cell_is_a_formula_and_the_table_reads_back(tmp_path):
    path = exported(tmp_path, "a.csv")
    with path.open(encoding="utf-8-sig", newline="") as file:
        assert not any(cell.startswith(tuple("=+-@")) for row in csv.reader(file) for cell in row)
    timeline = read_timelines(path)["v"]
    assert (timeline.task, [one.step for one in timeline.segments]) == ("@task", TEXTS)


@given(
    st.lists(st.text("ab'=-,;\"é 1", min_size=1).map(tidy).filter(bool), min_size=1, max_size=4),
    st.sampled_from(["a.csv", "a.json"]),
)
def test_timelines_survive_a_round_trip(tmp_path_factory, texts, name):
    segments = [Segment(text, 1.125 * at, 1.125 * at + 1) for at, text in enumerate(texts)]
    (path,) = stepsight.export(
        {"007.mp4": Timeline("t", segments, 9)}, tmp_path_factory.getbasetemp() / name
    )
    assert read_timelines(path)["007"].segments == segments


@pytest.mark.parametrize("name", ["a.vtt", "a.srt"])
def test_subtitles_keep_one_cue_for_each_step(tmp_path, name):
    path = exported(tmp_path, name)
    cues = pysubs2.load(path, keep_html_tags=True)
    assert [(cue.start, cue.end) for cue in cues] == [
        (4000 * at, 4000 * at + 3500) for at in range(5)
    ]
    shown = [html.unescape(cue.text) if name == "a.vtt" else tidy(cue.text) for cue in cues]
    assert shown == TEXTS
    assert path.read_text().count("-->") == 5


def test_ffmpeg_reads_the_chapters(tmp_path):
    with av.open(exported(tmp_path, "a.ffmeta"), format="ffmetadata") as file:
        chapters = file.chapters()
    assert [(one["metadata"]["title"], one["start"]) for one in chapters] == list(
        zip(TEXTS, range(0, 20_000, 4000))
    )


def test_youtube_chapters_start_at_zero_and_last_ten_seconds():
    segments = [Segment("a", 30, 34), Segment("b", 35, 60), Segment("<c>", 3700, 3750)]
    assert (
        youtube_chapters(Timeline("t", segments, 3800))
        == "0:00 Introduction\n0:30 a; b\n1:01:40 \u2039c\u203a\n"
    )


def test_the_how_to_has_a_still_for_each_step_and_no_markup(tmp_path):
    write_video(tmp_path / "v 1.mp4", range(21))
    page = MarkdownIt().render(exported(tmp_path, "how to.md", "v 1.mp4").read_text())
    assert (
        page.count("<img")
        == page.count("<h2>")
        == len(list((tmp_path / "how to-stills").iterdir()))
        == 5
    )
    assert "<b>" not in page and "<a " not in page


def test_stills_and_clips_show_their_steps_and_stay_in_their_folder(tmp_path):
    video = write_video(tmp_path / "v.mp4", range(21))
    stills, clips = (
        write(video, TIMELINE, tmp_path / "out") for write in (write_stills, write_clips)
    )
    assert {*stills, *clips} == set((tmp_path / "out").iterdir())
    assert [frame_number(read_picture(path)) for path in stills] == [1, 5, 9, 13, 17]
    assert [frame_number(picture) for picture in frames_at_rate(clips[2], 1)] == [8, 9, 10, 11]


def test_a_clip_keeps_its_sound(tmp_path):
    with av.open(tmp_path / "v.mp4", "w") as file:
        video = file.add_stream("libx264", 5, width=32, height=32)
        audio = file.add_stream("aac", 8000)
        for _ in range(50):
            file.mux(video.encode(av.VideoFrame(32, 32)))
        sound = av.AudioFrame.from_ndarray(np.zeros((1, 80_000), np.float32), "fltp", "mono")
        sound.sample_rate = 8000
        file.mux(video.encode() + audio.encode(sound) + audio.encode())
    (clip,) = write_clips(tmp_path / "v.mp4", Timeline("t", [Segment("a", 4, 7)], 10), tmp_path)
    with av.open(clip) as file:
        assert sum(
            frame.samples / frame.sample_rate for frame in file.decode(audio=0)
        ) == pytest.approx(3, abs=0.3)
