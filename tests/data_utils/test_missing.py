import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from precnet_keras.data_utils import FrameFormat, FrameSet, InputError, open_data, read_footage, write_set
from precnet_keras.data_utils.transforms import resize
from tests.support.footage import AWKWARD, assert_refused, clip, recordings
from tests.support.weather import rain

HOLES = AWKWARD / "arrays"


@pytest.mark.parametrize("given", [["holes_nan.npy"], ["holes_9999.npy", "--missing", -9999]])
def test_the_corner_is_missing_and_the_signal_gets_the_whole_range(prepared, out, given):
    stored, _ = prepared(HOLES / given[0], *given[1:])
    np.testing.assert_array_equal(stored[..., 0], np.load(HOLES / "holes_nan.npy"))
    with FrameSet(out / "X_train.hkl") as frames:
        seen = frames.read(0, 20)
    assert np.isnan(seen).sum() == np.isnan(seen[:, :8, :8]).sum() == 20 * 64
    assert (np.nanmin(seen), np.nanmax(seen)) == (0, 1)


@pytest.mark.parametrize(
    ("dtype", "codes", "advice"),
    [
        ("f4", [-9999], "--missing -9999"),
        ("f2", [-9999], "--missing -10000"),
        ("u2", [65535], "--missing 65535"),
        ("f4", [9.96921e36], "--missing 9.96921e+36"),
        ("f8", [-1e30], "--missing=-1e+30"),
        ("i2", [-9999, -8888], "--missing -9999 --missing -8888"),
    ],
)
def test_a_lone_extreme_is_named_with_an_option_that_works(
    precnet, prepared, tmp_path, out, dtype, codes, advice
):
    values, path = np.nan_to_num(rain(3)).astype(dtype), tmp_path / "a.npy"
    values[1, 5, : len(codes)] = codes
    np.save(path, values)
    assert_refused(precnet("prepare", path, "--out", out, "--size", "6x9"), out, f"pass {advice}.", "0 to 50")
    with pytest.raises(InputError, match="stands for missing data"):
        read_footage(path, like=FrameFormat())
    stored = prepared(path, *advice.split())[0][..., 0]
    np.testing.assert_array_equal(stored, np.where(np.isin(values, np.array(codes, dtype)), np.nan, values))


def test_real_extremes_are_not_taken_for_fill_values(tmp_path):
    storm = rain(3)
    storm[2, 6, 6] = 900
    for name, values, like, told in [
        ("tail", np.exp(rain(3) / 5), None, False),
        ("two_levels", np.float32(rain(3) > 20) * 5000, None, False),
        ("storm", storm, FrameFormat(scale=50), True),
    ]:
        np.save(tmp_path / f"{name}.npy", values)
        found, said = recordings(tmp_path / f"{name}.npy", like=like, own_channels=True)
        np.testing.assert_array_equal(found[f"{name}.npy"][..., 0], values)
        assert ("--missing" in said) == told


def test_a_fill_value_in_a_set_or_in_pictures_can_be_declared(tmp_path):
    values = rain(3)
    path = write_set(tmp_path, "old", [clip("a", np.nan_to_num(values, nan=-9999)[..., None])])
    with open_data(path, missing=-9999) as frames:
        np.testing.assert_allclose(frames.read(0, 3)[..., 0], values / 50)
    (tmp_path / "scans").mkdir()
    for number, frame in enumerate(np.nan_to_num(2 * values, nan=255).astype("u1")):
        tifffile.imwrite(tmp_path / f"scans/{number}.tif", frame)
    np.testing.assert_array_equal(recordings(tmp_path / "scans", missing=255)[0]["scans"][..., 0], 2 * values)


def test_a_whole_frame_may_be_missing(prepared, tmp_path):
    values = rain(4, (8, 12))
    values[[0, 2]] = np.nan
    np.save(tmp_path / "a.npy", values)
    stored, _ = prepared(tmp_path / "a.npy", "--size", "4x6")
    assert np.isnan(stored).all(axis=(1, 2, 3)).tolist() == [True, False, True, False]


@given(st.integers(0, 99), st.sampled_from([(4, 6), (8, 12), (16, 24)]))
def test_resizing_neither_spreads_nor_fills_a_gap(seed, size):
    random = np.random.default_rng(seed)
    gaps = random.random((2, 3)) < 0.4
    frame = np.where(gaps.repeat(4, 0).repeat(4, 1), np.nan, random.uniform(280, 290, (8, 12)))[..., None]
    result = resize(frame, size)[..., 0]
    np.testing.assert_array_equal(np.isnan(result), gaps.repeat(size[0] // 2, 0).repeat(size[0] // 2, 1))
    assert not ((result < 280) | (result > 290)).any()


@pytest.mark.parametrize(
    ("like", "size"),
    [
        (FrameFormat(8, 8), (13, 19)),
        (FrameFormat(8, 8, scale=50, units="", own_grid=True), (13, 19)),
        (FrameFormat(8, 8, scale=50, units=""), (8, 8)),
    ],
)
def test_measurements_keep_their_grid_unless_the_model_learned_from_resized_ones(tmp_path, like, size):
    np.save(tmp_path / "a.npy", rain(2))
    with open_data(tmp_path / "a.npy", like=like) as frames:
        for shown in (frames.format, read_footage(tmp_path / "a.npy", like=like)[0]):
            assert (shown.height, shown.width, shown.channels, shown.scale) == (*size, 3, 50)
            assert shown.measured and shown.own_grid == (size == (13, 19))


def test_data_in_other_units_than_the_models_keeps_its_own_range(tmp_path):
    np.save(tmp_path / "a.npy", rain(2))
    like, lines = FrameFormat(scale=200, units="mm"), []
    assert read_footage(tmp_path / "a.npy", like=like, data_units="K", report=lines.append)[0].scale == 50
    assert "50 K, but the model was trained on 0 to 200 mm" in lines[0]
    unnamed = read_footage(tmp_path / "a.npy", like=like)[0]
    assert (unnamed.scale, unnamed.units) == (200, "mm")
