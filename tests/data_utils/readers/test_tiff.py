import numpy as np
import pytest
import tifffile
from PIL import Image

from precnet_keras.data_utils import FrameSet, open_data
from tests.support.footage import AWKWARD, assert_refused, noise, recordings

GREY = noise(5, 8, 12, dtype=np.uint16, high=4096)
PICTURES = AWKWARD / "pictures"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "lzw"},
        {"bigtiff": True, "byteorder": ">"},
        {"imagej": True, "truncate": True, "metadata": {"mode": "grayscale"}},
    ],
)
def test_tiff_stacks(prepared, tmp_path, out, options):
    tifffile.imwrite(tmp_path / "a.tif", GREY, **options)
    np.testing.assert_array_equal(prepared(tmp_path, "--size", "8x12")[0][..., 0], GREY, strict=True)
    assert FrameSet(out / "X_train.hkl").format.scale == 4095


def test_a_stack_that_tifffile_calls_composite_is_asked_about(precnet, tmp_path, out):
    tifffile.imwrite(tmp_path / "a.tif", GREY, imagej=True, metadata={"mode": "composite"})
    assert_refused(precnet("prepare", tmp_path, "--out", out), out, "a.tif", "--axes THW")
    np.testing.assert_array_equal(recordings(tmp_path, axes="THW")[0]["a.tif"][..., 0], GREY)


def test_channel_pages_are_not_taken_for_time(prepared, tmp_path):
    stack = noise(5, 2, 8, 12)
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "TCYX"})
    np.testing.assert_array_equal(prepared(tmp_path, "--size", "8x12")[0], np.moveaxis(stack, 1, -1))


def test_volumes_over_time_are_refused(precnet, tmp_path, out):
    tifffile.imwrite(tmp_path / "a.tif", noise(5, 2, 8, 12), imagej=True, metadata={"axes": "TZYX"})
    assert_refused(precnet("prepare", tmp_path, "--out", out), out, "a.tif", "TZYX")


@pytest.mark.parametrize("name", ["cmyk.tif", "ycbcr.tif"])
def test_other_colour_spaces_become_rgb(name):
    [frames] = recordings(PICTURES / name)[0].values()
    np.testing.assert_allclose(frames, np.full((1, 16, 16, 3), (200, 30, 30)), atol=2)


def test_jpeg_pages_are_not_converted_twice_and_black_ink_darkens(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.full((16, 16, 3), (200, 30, 30), "u1"), compression="jpeg")
    (inked := Image.new("CMYK", (16, 16), (0, 200, 100, 128))).save(tmp_path / "b.tif")
    for name, colour in (("a.tif", (200, 30, 30)), ("b.tif", inked.convert("RGB").getpixel((0, 0)))):
        np.testing.assert_allclose(recordings(tmp_path / name)[0].popitem()[1][0, 0, 0], colour, atol=2)


def test_ome_channels_and_positions():
    [frames] = recordings(path := PICTURES / "five_channels.ome.tif")[0].values()
    np.testing.assert_array_equal(frames, np.moveaxis(tifffile.imread(path), 0, -1)[None])
    found = recordings(path := PICTURES / "two_positions.ome.tif")[0].values()
    expected = [tifffile.imread(path, series=number)[..., None] for number in (0, 1)]
    np.testing.assert_array_equal(list(found), expected)
    assert np.shape(expected)[:2] == (2, 6)


def test_channels_before_time_and_axes_that_the_user_gives(tmp_path):
    stack = noise(2, 6, 8, 12)
    tifffile.imwrite(tmp_path / "a.ome.tif", stack, metadata={"axes": "CTYX"})
    np.testing.assert_array_equal(recordings(tmp_path)[0]["a.ome.tif"], np.moveaxis(stack, 0, -1))
    tifffile.imwrite(tmp_path / "b.tif", stack)
    found, _ = recordings(tmp_path / "b.tif", axes="NTHW")
    np.testing.assert_array_equal(list(found.values()), stack[..., None])


def test_pages_that_were_appended_one_by_one_are_one_recording(tmp_path):
    for frame in GREY:
        tifffile.imwrite(tmp_path / "a.tif", frame, append=True)
    np.testing.assert_array_equal(recordings(tmp_path)[0]["a.tif"][..., 0], GREY)


def test_white_is_zero_is_inverted_within_its_bits():
    with open_data(path := PICTURES / "white_is_zero_12bit.tif") as frames:
        np.testing.assert_allclose(frames.read(0, 6)[..., 0], 1 - tifffile.imread(path) / 4095, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "fps"),
    [
        ({"imagej": True, "metadata": {"axes": "TYX", "finterval": 0.25}}, 4),
        ({"imagej": True, "metadata": {"axes": "TYX", "finterval": 2, "tunit": "min"}}, 1 / 120),
        ({"imagej": True, "metadata": {"axes": "TYX", "fps": 7}}, None),  # Only the speed of playback.
        ({"ome": True, "metadata": {"axes": "TYX", "TimeIncrement": 200, "TimeIncrementUnit": "ms"}}, 5),
        ({"ome": True, "metadata": {"axes": "TYX", "Plane": {"DeltaT": [0.0, 0.5, 1.0, 1.5, 2.0]}}}, 2),
    ],
)
def test_the_frame_interval_is_read_unless_the_user_gives_a_rate(precnet, tmp_path, out, options, fps):
    tifffile.imwrite(tmp_path / "a.tif", GREY, **options)
    with open_data(tmp_path / "a.tif") as frames:
        assert frames.format.fps == pytest.approx(fps)
    assert "at 3 fps" in precnet("prepare", tmp_path / "a.tif", "--out", out, "--source-fps", 3).out
