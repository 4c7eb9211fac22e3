import struct

import av
import numpy as np
import pytest
from PIL import Image

from precnet_keras.data_utils import FrameFormat, FrameSet, open_data, read_footage
from tests.support.footage import AWKWARD, assert_refused, levels, noise, numbered, recordings, write_video

H264 = {"codec": "libx264", "pixels": "yuv420p"}
PNG = {"codec": "png", "pixels": "rgb24"}
VIDEO = AWKWARD / "video"


@pytest.mark.parametrize(
    ("rate", "options", "step"), [(30, [], 3), (25, [], 2), (4, [], 1), (30, ["--fps", 15], 2)]
)
def test_every_kth_frame_and_the_true_rate(prepared, tmp_path, out, rate, options, step):
    video = write_video(tmp_path / "mój film: 1.mkv", numbered(20), rate)
    frames, names = prepared(video, "--size", "16x24", *options)
    np.testing.assert_array_equal(frames, numbered(20)[::step])
    assert set(names) == {"mój film: 1.mkv"}
    stored = FrameSet(out / "X_train.hkl")
    assert (stored.format.fps, stored.notes["source_fps"]) == (rate / step, rate)


def test_a_variable_rate_becomes_even(tmp_path):
    times = [*range(0, 1000, 25), *range(1000, 2001, 100)]
    video = write_video(tmp_path / "a.mkv", numbered(len(times)), times=times)
    kept, [clip] = read_footage(video)
    frames = list(clip.frames)
    assert kept.fps == 10
    assert [frame.seconds for frame in frames] == pytest.approx(np.arange(21) / 10)
    assert [frame.index for frame in frames] == [*range(0, 40, 4), *range(40, 51)]
    assert all((frame.pixels == frame.index).all() for frame in frames)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("raw.h264", H264),
        ("live.mkv", {"live": "1"}),
        ("a.ts", H264),
        ("a.avi", H264),
        ("a.flv", H264),
        ("a.mp4", H264),
        ("pieces.mp4", H264 | {"movflags": "frag_keyframe+empty_moov"}),
    ],
)
def test_whole_videos_are_read_whole(prepared, tmp_path, name, options):
    frames, _ = prepared(write_video(tmp_path / name, numbered(30) * 8, 25, **options), "--fps", 25)
    np.testing.assert_allclose(frames.mean(axis=(1, 2, 3)), np.arange(30) * 8, atol=3)


def test_rotation_metadata_is_applied(prepared, tmp_path):
    frames = noise(2, 16, 24, 3)
    video = write_video(tmp_path / "phone.mov", frames, **PNG)
    data = bytearray(video.read_bytes())
    quarter_turn_clockwise = (0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 1 << 30)
    struct.pack_into(">9i", data, data.index(b"tkhd") + 44, *quarter_turn_clockwise)
    video.write_bytes(data)
    np.testing.assert_array_equal(prepared(video, "--size", "24x16")[0], np.rot90(frames, -1, (1, 2)))


@pytest.mark.parametrize(("shape", "layout"), [((), "gray16le"), ((3,), "rgb48le")])
def test_16_bit_video_keeps_its_bits(prepared, tmp_path, shape, layout):
    frames = noise(3, 16, 24, *shape, dtype=np.uint16, high=2**16)
    video = write_video(tmp_path / "deep.mkv", frames, pixels="gbrp16le" if shape else layout, given=layout)
    np.testing.assert_array_equal(prepared(video, "--size", "16x24")[0].squeeze(), frames, strict=True)


def write_gif(path, frames):
    first, *rest = (Image.fromarray(frame) for frame in frames)
    first.save(path, save_all=True, append_images=rest, duration=50, loop=0)
    return path


def test_gif(prepared, tmp_path):
    frames, _ = prepared(write_gif(tmp_path / "a.gif", numbered(9)), "--size", "16x24")
    np.testing.assert_array_equal(frames, numbered(9)[::2])


@pytest.mark.parametrize("share", [0.3, 0.6, 0.9])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", H264),
        ("b.mp4", H264 | {"movflags": "faststart"}),
        ("a.mkv", {}),
        ("a.avi", {}),
        ("a.gif", None),
    ],
)
def test_cut_off_videos_are_noticed(precnet, tmp_path, out, name, options, share):
    frames, path = noise(40, 16, 24, 3), tmp_path / name
    data = (write_gif(path, frames) if options is None else write_video(path, frames, **options)).read_bytes()
    path.write_bytes(data[: int(len(data) * share)])
    assert_refused(precnet("prepare", path, "--out", out), out, name, "cut off")


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("a.mp4", None, "does not exist"),
        ("a.mp4", "", "empty"),
        ("a.mp4", "<html>Not found</html>", "not a video"),
        ("notes.txt", "A line of text.\n" * 500, "not a video"),
        ("list.mp4", "ffconcat version 1.0\nfile real.mkv\n", "not a video"),
    ],
)
def test_files_that_are_not_videos(precnet, tmp_path, out, name, contents, cause):
    write_video(tmp_path / "real.mkv", numbered(3))
    if contents is not None:
        (tmp_path / name).write_text(contents)
    assert_refused(precnet("prepare", tmp_path / name, "--out", out), out, name, cause)


def test_too_few_frames_are_pointed_out(precnet, tmp_path, out):
    outcome = precnet("prepare", write_video(tmp_path / "a.mkv", numbered(14), 25), "--out", out)
    assert "not 7. Pass --fps 25" in outcome.err


@pytest.mark.real_data
def test_real_videos(shared):
    kept, [clip] = read_footage(shared / "data/video/solidWhiteRight.mp4")
    assert (kept.fps, [frame.index for frame in clip.frames]) == (12.5, list(range(0, 221, 2)))
    lines = []
    _, [clip] = read_footage(shared / "data/video/video_90.mov", fps=30, report=lines.append)
    assert len(list(clip.frames)) == 3
    assert "568x320" in lines[0]


def test_wide_pixels_become_square():
    [frames] = recordings(VIDEO / "wide_pixels.mp4")[0].values()
    rows, columns = np.nonzero(frames[0, ..., 0] > 127)
    assert abs(np.ptp(rows) - np.ptp(columns)) <= 1 < np.ptp(rows)


def test_a_mirror_in_the_display_matrix_is_applied():
    [flipped], [plain] = (recordings(VIDEO / name)[0].values() for name in ("flipped.mp4", "unflipped.mp4"))
    np.testing.assert_array_equal(flipped, plain[:, :, ::-1])


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirror", [1, -1])
def test_every_display_matrix_moves_each_pixel_where_it_says(tmp_path, turns, mirror):
    matrix = np.linalg.matrix_power(np.array([[0, 1], [-1, 0]]), turns) @ np.diag([mirror, 1])
    (a, b), (c, d) = (matrix << 16).tolist()
    frames = noise(2, 4, 6, 3)
    data = bytearray(write_video(tmp_path / "a.mov", frames, **PNG).read_bytes())
    struct.pack_into(">9i", data, data.index(b"tkhd") + 44, a, b, 0, c, d, 0, 0, 0, 1 << 30)
    (tmp_path / "a.mov").write_bytes(data)
    places = np.array([(x, y) for y in range(4) for x in range(6)]) @ matrix
    x, y = (places - places.min(axis=0)).T
    np.testing.assert_array_equal(recordings(tmp_path)[0]["a.mov"][0, y, x], frames[0].reshape(-1, 3))


@pytest.mark.parametrize("like", [None, FrameFormat(), FrameFormat(scale=1)])
@pytest.mark.parametrize("name", ["grey_8bit.mp4", "grey_10bit.mp4"])
def test_a_video_states_its_bit_depth(name, like):
    with open_data(VIDEO / name, like=like) as frames:
        assert frames.read(0, 1).mean() == pytest.approx(0.373, abs=0.005)
    kept, [clip] = read_footage(VIDEO / name, like=like)
    assert kept.to_network(next(iter(clip.frames)).pixels).mean() == pytest.approx(0.373, abs=0.005)


def test_two_fields_are_one_frame():
    kept, [clip] = read_footage(VIDEO / "fields.mts", fps=50)
    frames = list(clip.frames)
    assert (kept.fps, len(frames), frames[-1].seconds) == (25, 100, pytest.approx(99 / 25))


@pytest.mark.parametrize("name", ["joined.ts", "size_changes.ts"])
def test_a_jump_starts_a_new_recording(name):
    found, told = recordings(VIDEO / name)
    assert [len(frames) for frames in found.values()] == [25, 25]
    assert f"2 recordings: {name}[0] (25 frames), {name}[1] (25 frames)" in told


@pytest.mark.parametrize(
    ("suffix", "start", "size", "lengths"),
    [
        ("ts", 200, (16, 24), [5, 5]),  # The clock goes back.
        ("ts", 60_000, (16, 24), [5, 5]),
        ("ts", 1200, (32, 48), [5, 5]),
        ("ts", 1200, (16, 24), [10]),  # The pieces of one stream, as a web player fetches them.
        ("h264", 0, (32, 48), [5, 5]),
    ],
)
def test_files_joined_end_to_end(tmp_path, suffix, start, size, lengths):
    first = write_video(tmp_path / f"a.{suffix}", numbered(5) * 20, 25, times=range(1000, 1200, 40), **H264)
    times = range(start, start + 200, 40)
    second = write_video(tmp_path / f"b.{suffix}", numbered(5, size) * 20 + 100, 25, times=times, **H264)
    first.write_bytes(first.read_bytes() + second.read_bytes())
    found = levels(first)
    assert list(map(len, found)) == lengths
    np.testing.assert_allclose(np.concatenate(found), np.arange(10) * 20, atol=3)


def test_a_stream_that_lost_data_is_still_refused(precnet, tmp_path, out):
    data = write_video(
        tmp_path / "a.ts", noise(20, 32, 48, 3), 25, codec="mpeg2video", pixels="yuv420p"
    ).read_bytes()
    at = next(
        at for at in range(188 * 30, len(data), 188) if data[at + 1 : at + 3] == b"\x01\x00"
    )  # In a frame.
    (tmp_path / "a.ts").write_bytes(data[:at] + data[at + 188 :])
    assert_refused(precnet("prepare", tmp_path / "a.ts", "--out", out), out, "damaged")


def write_yuv(path, colour, **tags):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(
            "libx264", 10, {"qp": "0", **tags}, width=16, height=16, pix_fmt="yuv444p"
        )
        planes = np.full((16, 16, 3), colour, np.uint8).transpose(2, 0, 1).copy()
        container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv444p")) + stream.encode())
    return path


@pytest.mark.parametrize(("space", "red"), [("bt709", (63, 102, 240)), ("smpte170m", (81, 90, 240))])
def test_the_stated_colour_matrix_is_used(tmp_path, space, red):
    [frames] = recordings(write_yuv(tmp_path / "a.mp4", red, colorspace=space))[0].values()
    np.testing.assert_allclose(frames[0, 0, 0], (255, 0, 0), atol=3)


@pytest.mark.parametrize(("curve", "name"), [("arib-std-b67", "HLG"), ("smpte2084", "PQ")])
def test_hdr_is_named_as_a_limit(tmp_path, curve, name):
    assert f"{name} HDR" in recordings(write_yuv(tmp_path / "a.mp4", (128, 128, 128), color_trc=curve))[1]


@pytest.mark.parametrize(("name", "codec"), [("song.mp4", "aac"), ("song.flac", "flac")])
def test_sound_with_cover_art_is_no_video(precnet, tmp_path, out, name, codec):
    with av.open(str(tmp_path / name), "w") as container:
        sound = container.add_stream(codec, 8000, layout="mono")
        cover = container.add_stream("png", width=24, height=16, pix_fmt="rgb24")
        cover.disposition = av.stream.Disposition.attached_pic.value
        container.mux(cover.encode(av.VideoFrame.from_ndarray(numbered(1)[0])) + cover.encode())
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 4000), "i2"), layout="mono")
        silence.sample_rate = 8000
        container.mux(sound.encode(silence) + sound.encode())
    assert_refused(precnet("prepare", tmp_path / name, "--out", out), out, name, "no video")
    write_video(tmp_path / "film.mkv", numbered(3))
    found, told = recordings(tmp_path)
    assert list(found) == ["film.mkv"] and name in told


def test_tags_need_not_be_utf_8(tmp_path):
    with av.open(str(tmp_path / "a.mov"), "w") as tagged:
        tagged.metadata["comment"] = "cafX noir"
        stream = tagged.add_stream("png", 10, height=16, width=24, pix_fmt="rgb24")
        for pixels in numbered(3):
            tagged.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        tagged.mux(stream.encode())
    contents = (tmp_path / "a.mov").read_bytes()
    assert b"cafX noir" in contents
    (tmp_path / "a.mov").write_bytes(contents.replace(b"cafX noir", b"caf\xe9 noir"))
    [frames] = recordings(tmp_path / "a.mov")[0].values()
    np.testing.assert_array_equal(frames, numbered(3))
