from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from stepsight.errors import StepsightError, UnreadableFileError
from stepsight.media.picture import read_picture
from stepsight.media.video import declared_seconds, frames_at, frames_at_rate
from tests.making import frame_number, write_video

STEADY = [at / 10 for at in range(30)]


def numbers(pictures):
    return [frame_number(picture) for picture in pictures]


def is_red(pixel):
    return pixel[0] > 200 and pixel[1] < 60


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.ts", "libx264"), ("a.webm", "libvpx")],
)
def test_rows_are_the_frames_shown_at_each_tick(tmp_path, name, codec):
    path = write_video(tmp_path / name, STEADY, codec=codec)
    assert numbers(frames_at_rate(path, 1)) == [0, 10, 20]
    assert numbers(frames_at_rate(path, 2)) == [0, 5, 10, 15, 20, 25]


def test_variable_frame_rate_and_a_late_start(tmp_path):
    path = write_video(tmp_path / "a.mkv", [5 + time for time in (0, 0.1, 0.2, 2.5, 2.6, 3.0, 3.1)])
    assert numbers(frames_at_rate(path, 1)) == [0, 2, 2, 5]


def test_a_browser_recording_without_a_duration_is_read_to_its_end(tmp_path):
    path = write_video(tmp_path / "a.webm", STEADY, codec="libvpx", container_options={"live": "1"})
    assert declared_seconds(path) is None
    assert numbers(frames_at_rate(path, 1)) == [0, 10, 20]


def test_a_tag_in_an_old_encoding_is_no_obstacle(tmp_path):
    path = write_video(
        tmp_path / "a.mp4", STEADY, prepare=lambda s: s.container.metadata.update(title="Creme")
    )
    before, after = path.read_bytes().split(b"Creme")
    path.write_bytes(before + "Crème".encode("latin-1") + after)
    assert numbers(frames_at_rate(path, 1)) == [0, 10, 20]


def test_a_video_shorter_than_a_row_has_one(tmp_path):
    assert numbers(frames_at_rate(write_video(tmp_path / "a.mp4", [0]), 1)) == [0]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
@pytest.mark.parametrize("keyframe_gap", ["4", "1000"])
def test_seeking_finds_the_frame_that_playing_would(tmp_path, name, keyframe_gap):
    options = {"g": keyframe_gap, "sc_threshold": "0"}
    path = write_video(tmp_path / name, [2.0 * at for at in range(30)], options=options)
    assert numbers(frames_at(path, [0, 1.9, 15, 16, 37.3, 58])) == [0, 0, 7, 8, 18, 29]


def test_a_time_past_the_end_is_refused(tmp_path):
    with pytest.raises(StepsightError, match="90 s is past its end"):
        list(frames_at(write_video(tmp_path / "a.mp4", STEADY), [90]))


def test_a_rotation_tag_is_applied(tmp_path):
    path = write_video(tmp_path / "a.mp4", STEADY, prepare=lambda s: s.set_display_rotation(-90))
    picture = next(frames_at_rate(path, 1))
    assert picture.size == (48, 64)
    assert is_red(picture.getpixel((44, 4)))  # turned clockwise, top left goes to top right


def test_wide_pixels_are_made_square(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    assert next(frames_at_rate(write_video(tmp_path / "a.mp4", STEADY, prepare=widen), 1)).size == (
        128,
        48,
    )


@pytest.mark.parametrize(("name", "options"), [("a.mp4", {"movflags": "faststart"}), ("a.mkv", {})])
def test_a_cut_off_download_is_named(tmp_path, name, options):
    path = write_video(tmp_path / name, [at / 10 for at in range(600)], container_options=options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(UnreadableFileError, match=name):
        list(frames_at_rate(path, 1))


def test_sound_alone_is_named(tmp_path):
    with av.open(tmp_path / "a.mp4", "w") as file:
        stream = file.add_stream("aac", 8000)
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
        frame.sample_rate = 8000
        file.mux(stream.encode(frame) + stream.encode())
    with pytest.raises(UnreadableFileError, match="no video stream"):
        declared_seconds(tmp_path / "a.mp4")


def test_a_playlist_in_disguise_opens_no_other_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "private.mp4", STEADY)
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")
    with pytest.raises(UnreadableFileError):
        list(frames_at_rate(tmp_path / "a.mp4", 1))


def test_exif_orientation_is_applied(tmp_path):
    stored = Image.new("RGB", (64, 48))
    stored.paste((255, 0, 0), (0, 0, 16, 16))
    exif = Image.Exif()
    exif[0x0112] = 6
    stored.save(tmp_path / "a.jpg", exif=exif)
    assert is_red(read_picture(tmp_path / "a.jpg").getpixel((44, 4)))


@pytest.mark.parametrize(
    ("name", "mode", "colour", "shown"),
    [
        ("a.png", "RGBA", (0, 0, 0, 0), (255, 255, 255)),
        ("a.png", "I;16", 0x8000, (128, 128, 128)),
        ("a.jpg", "CMYK", (0, 255, 255, 0), (255, 0, 0)),
        ("a.webp", "RGB", (0, 0, 255), (0, 0, 255)),
        ("a.heic", "RGB", (0, 0, 255), (0, 0, 255)),
    ],
)
def test_pictures_look_as_a_viewer_shows_them(tmp_path, name, mode, colour, shown):
    Image.new(mode, (64, 64), colour).save(tmp_path / name)
    assert read_picture(tmp_path / name).getpixel((8, 8)) == pytest.approx(shown, abs=4)


def write_levels(path, luma, pixel_format, size=(64, 48), prepare=None):
    """Lossless frames of one raw luma value and no colour."""
    with av.open(path, "w") as file:
        stream = file.add_stream("ffv1", 2, width=size[0], height=size[1], pix_fmt=pixel_format)
        for _ in range(4):
            frame = av.VideoFrame(*size, pixel_format)
            for at, plane in enumerate(frame.planes):
                kind, middle = (np.uint16, 512) if "10" in pixel_format else (np.uint8, 128)
                plane.update(
                    np.full(plane.buffer_size // kind().itemsize, middle if at else luma, kind)
                )
            if prepare:
                prepare(stream.codec_context), prepare(frame)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("luma", "pixel_format"), [(502, "yuv420p10le"), (126, "yuv420p"), (128, "gray")]
)
def test_ten_bits_grey_and_odd_sizes(tmp_path, luma, pixel_format):
    pictures = list(
        frames_at_rate(write_levels(tmp_path / "a.mkv", luma, pixel_format, (63, 47)), 1)
    )
    assert [picture.size for picture in pictures] == [(63, 47)] * 2
    assert pictures[0].getpixel((9, 9)) == pytest.approx((128,) * 3, abs=4)


@pytest.mark.parametrize(("transfer", "luma"), [(16, 573), (18, 721)], ids=["PQ", "HLG"])
def test_hdr_paper_white_is_nearly_white(tmp_path, transfer, luma):
    def tag(target):
        target.color_trc, target.color_primaries, target.colorspace = transfer, 9, 9

    # Paper white is 58% of PQ's range and 75% of HLG's: read as they are, 148 and 191 of 255.
    path = write_levels(tmp_path / "a.mkv", luma, "yuv420p10le", prepare=tag)
    assert next(frames_at_rate(path, 1)).getpixel((9, 9)) == pytest.approx((224,) * 3, abs=4)


def test_a_size_change_in_mid_stream(tmp_path):
    parts = [
        write_video(tmp_path / f"{at}.h264", STEADY[:10], size=size)
        for at, size in enumerate([(64, 48), (96, 64)])
    ]
    (tmp_path / "a.h264").write_bytes(b"".join(part.read_bytes() for part in parts))
    sizes = [picture.size for picture in frames_at_rate(tmp_path / "a.h264", 10)]
    assert (sizes[0], sizes[-1]) == ((64, 48), (96, 64))


def test_negative_first_timestamps(tmp_path):
    options = {"avoid_negative_ts": "disabled"}
    path = write_video(
        tmp_path / "a.mkv",
        [time - 0.5 for time in STEADY],
        options={"bf": "0"},
        container_options=options,
    )
    assert numbers(frames_at_rate(path, 1)) == [0, 10, 20]


def test_sizes_past_the_limits_are_refused(tmp_path, monkeypatch):
    with pytest.raises(UnreadableFileError, match="limit of 48 hours"):
        declared_seconds(write_video(tmp_path / "a.mkv", [0, 50 * 3600]))
    Image.new("RGB", (64, 64)).save(tmp_path / "a.png")
    monkeypatch.setattr("stepsight.limits.PICTURE_PIXELS", 1000)
    with pytest.raises(UnreadableFileError, match="limit is 1,000 pixels"):
        read_picture(tmp_path / "a.png")
