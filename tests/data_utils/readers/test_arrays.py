import subprocess
import sys

import h5py
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from precnet_keras.data_utils import FrameSet, InputError, clip_starts, open_data
from tests.support.footage import AWKWARD, SAMPLES, assert_refused, levels, noise, ramps, recordings

GREY = noise(5, 8, 12, dtype=np.uint16, high=4096)


@pytest.mark.parametrize("share", [0, 0.01, 0.3, 0.6, 0.9])
@pytest.mark.parametrize("name", ["a.npy", "a.tif", "lzw.tif"])
def test_cut_off_stacks(precnet, tmp_path, out, name, share):
    path = tmp_path / name
    if name == "a.npy":
        np.save(path, GREY)
    else:
        tifffile.imwrite(path, GREY, compression="lzw" if name == "lzw.tif" else None)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    assert_refused(precnet("prepare", path, "--out", out), out, name, "cut off")


@pytest.mark.parametrize(
    "values",
    [GREY - 2000.5, GREY.astype(">i2") - 300, GREY * 1e-9, np.asfortranarray(GREY), GREY.astype("f4") / 4096],
)
def test_arrays_keep_their_values_and_the_scale_undoes(prepared, tmp_path, out, values):
    np.save(tmp_path / "a.npy", values)
    np.testing.assert_array_equal(prepared(tmp_path / "a.npy", "--size", "8x12")[0][..., 0], values)
    frames = FrameSet(out / "X_train.hkl")
    seen = frames.read(0, 5)[..., 0]
    assert np.ptp(seen) > 0.9
    np.testing.assert_allclose(frames.format.from_network(seen), values, atol=1e-6 * np.ptp(values))


def test_a_folder_of_one_array_a_frame(prepared, tmp_path):
    for index, frame in enumerate(GREY > 2000):
        np.save(tmp_path / f"{index}.npy", frame)
    frames, names = prepared(tmp_path, "--size", "8x12")
    np.testing.assert_array_equal(frames[..., 0], (GREY > 2000) * 255)
    assert len(set(names)) == 1


def test_the_range_option(prepared, precnet, tmp_path, out):
    np.save(tmp_path / "a.npy", GREY)
    assert_refused(precnet("prepare", tmp_path, "--out", out, "--range", 0, 100), out, "a.npy", "0 to 100")
    prepared(tmp_path, "--range", -1000, 9000, "--size", "8x12")
    np.testing.assert_allclose(
        FrameSet(out / "X_train.hkl").read(0, 5)[..., 0], (GREY + 1000) / 1e4, rtol=1e-6
    )


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (GREY * np.nan, "nothing in it was measured"),
        (np.where(GREY > 4080, -np.inf, 1), "--missing=-inf"),
        (GREY.astype(object), "of numbers"),
        (GREY * 1j, "real numbers"),
        (np.zeros(9), "shape"),
        (noise(5, 6, 8, 12), "--axes TNHW"),
    ],
)
def test_bad_arrays(precnet, tmp_path, out, values, cause):
    np.save(tmp_path / "a.npy", values)
    assert_refused(precnet("prepare", tmp_path / "a.npy", "--out", out), out, "a.npy", cause)


def test_an_old_set_can_be_prepared_again(prepared):
    frames, names = prepared(SAMPLES / "hickle/X_hickle2_py2.hkl", "--size", "8x10")
    np.testing.assert_array_equal(frames, (np.arange(8640) * 7 % 251).reshape(30, 8, 12, 3)[:, :, 1:11])
    assert [names.count(name) for name in dict.fromkeys(names)] == [12, 4, 14]


def test_a_full_disk_gives_one_line_and_leaves_nothing(tmp_path, out):
    resource = pytest.importorskip("resource")
    np.save(tmp_path / "a.npy", noise(20, 128, 160))
    done = subprocess.run(
        [sys.executable, "-m", "precnet_keras", "prepare", tmp_path / "a.npy", "--out", out],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (
        1,
        f"precnet: Could not write {out}/X_train.hkl: File too large.\n",
    )
    assert not out.exists()


@pytest.mark.parametrize(
    ("name", "options", "count"),
    [
        ("NTHWC.npy", {}, 5),
        ("NTCHW.npy", {}, 5),
        ("TCHW.npy", {}, 1),
        ("NTHW.npy", {"axes": "NTHW"}, 5),
        ("TNHW.npy", {"axes": "TNHW"}, 5),
        ("one_array.npz", {}, 1),
        ("stack.h5", {}, 1),
    ],
)
def test_arrays_of_clips(name, options, count):
    assert levels(AWKWARD / "arrays" / name, **options) == ramps(count, 20)


@pytest.mark.parametrize("name", ["NTHW.npy", "TNHW.npy"])
def test_four_long_axes_are_asked_about(precnet, out, name):
    outcome = precnet("prepare", AWKWARD / "arrays" / name, "--out", out)
    assert_refused(outcome, out, name, "--axes NTHW", "--axes TNHW", "--axes THWC")


def test_one_of_several_arrays_is_picked_by_name(precnet, prepared, out):
    path = AWKWARD / "arrays/two_arrays.npz"
    with np.load(path) as arrays:
        assert_refused(precnet("prepare", path, "--out", out), out, "--variable", *arrays)
        assert_refused(precnet("prepare", path, "--out", out, "--variable", "none"), out, "'none'", *arrays)
        name = list(arrays)[-1]
        np.testing.assert_array_equal(prepared(path, "--variable", name)[0].squeeze(), arrays[name].squeeze())


def save_hdf5(path, values):
    with h5py.File(path, "w") as file:
        file["run/frames"], file["run/times"], file["camera"] = values, np.arange(4), np.eye(3)


SAVERS = {
    "a.npy": np.save,
    "fortran.npy": lambda path, values: np.save(path, np.asfortranarray(values)),
    "a.npz": lambda path, values: np.savez(path, times=np.arange(4), frames=values),
    "packed.npz": lambda path, values: np.savez_compressed(path, frames=values, names=np.array([["a"]])),
    "a.H5": save_hdf5,
}


@pytest.mark.parametrize("name", SAVERS)
@given(order=st.permutations("NTHWC"), absent=st.sets(st.sampled_from("NC")))
def test_any_order_of_axes_gives_the_same_set(tmp_path_factory, name, order, absent):
    clips = noise(1 if "N" in absent else 3, 4, 5, 6, 1 if "C" in absent else 2)
    values = clips.transpose(["NTHWC".index(letter) for letter in order]).squeeze()
    axes, path = (
        "".join(letter for letter in order if letter not in absent),
        tmp_path_factory.mktemp("a") / name,
    )
    SAVERS[name](path, values)
    np.testing.assert_array_equal(list(recordings(path, axes=axes)[0].values()), clips)
    with open_data(values, axes=axes) as frames:
        np.testing.assert_array_equal(frames.read_stored(0, len(frames)), np.concatenate(clips))


def test_clips_of_a_batch_never_span_two_sequences():
    with open_data(AWKWARD / "arrays/TNHW.npy", axes="TNHW", report=str) as frames:
        starts = clip_starts(frames.recordings, 10)
        assert len(starts) == 5 * 11
        assert all((np.diff(frames.read_stored(at, at + 10)[:, 0, 0, 0]) == 2).all() for at in starts)


def test_an_hdf5_file_that_labels_its_axes_is_believed(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["clips"] = noise(6, 5, 8, 12)
        for axis, label in zip(file["clips"].dims, ["time", "batch", "y", "x"], strict=True):
            axis.label = label
    assert [frames.shape for frames in recordings(tmp_path / "a.h5")[0].values()] == [(6, 8, 12, 1)] * 5


def test_a_long_array_is_thinned_across_its_blocks(prepared, tmp_path):
    np.save(tmp_path / "a.npy", np.arange(40, dtype="u1")[:, None, None].repeat(600, 1).repeat(600, 2))
    frames, _ = prepared(tmp_path / "a.npy", "--source-fps", 30)
    assert (frames.shape[1:], frames[:, 0, 0, 0].tolist()) == ((600, 600, 1), list(range(0, 40, 3)))


@pytest.mark.parametrize("name", ["a.npz", "packed.npz", "a.H5"])
def test_cut_off_bundles(tmp_path, name):
    SAVERS[name](path := tmp_path / name, GREY)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(InputError, match="cut off"):
        recordings(path)


@pytest.mark.parametrize(
    ("axes", "cause"), [("THW1", "letters"), ("TTW", "at most once"), ("NTHW", "4 axes")]
)
def test_bad_axes(precnet, tmp_path, out, axes, cause):
    np.save(tmp_path / "a.npy", GREY)
    assert_refused(precnet("prepare", tmp_path, "--out", out, "--axes", axes), out, cause)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((32, 32, 90), "HWT"), ((24, 32, 12), "HWT"), ((32, 32, 10, 1), "HWTC"), ((5, 16, 16, 10), "NHWT")],
)
def test_an_array_whose_time_may_come_last_is_asked_about(precnet, tmp_path, out, shape, axes):
    np.save(tmp_path / "a.npy", noise(*shape))
    assert_refused(precnet("prepare", tmp_path / "a.npy", "--out", out), out, f"--axes {axes}")


@pytest.mark.parametrize("shape", [(20, 16, 53), (10, 32, 18), (90, 32, 18), (16, 16, 16), (16, 16, 20, 3)])
def test_wide_upright_and_square_footage_is_not_asked_about(tmp_path, shape):
    np.save(tmp_path / "a.npy", noise(*shape))
    assert recordings(tmp_path)[0]["a.npy"].shape[:3] == shape[:3]


@pytest.mark.parametrize("options", [{}, {"photometric": "minisblack", "planarconfig": "contig"}])
def test_a_tiff_with_time_last(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", GREY.transpose(1, 2, 0), **options)
    np.testing.assert_array_equal(recordings(tmp_path, axes="HWT")[0]["a.tif"][..., 0], GREY)


def test_listed_clips_may_overlap_or_skip_frames_but_not_leave_the_array(tmp_path):
    def saved(*clips):
        frames = np.arange(9, dtype="u1").repeat(48).reshape(9, 1, 6, 8)
        np.savez_compressed(tmp_path / "a.npz", input_raw_data=frames, clips=np.transpose(clips, (1, 0, 2)))
        return tmp_path / "a.npz"

    assert levels(saved([[1, 2], [3, 1]], [[2, 3], [5, 2]])) == [[1, 2, 3], [2, 3, 4, 5, 6]]
    assert levels(saved([[0, 2], [5, 2]])) == [[0, 1], [5, 6]]
    with pytest.raises(InputError, match="outside its 9 frames"):
        levels(saved([[0, 5], [5, 5]]))
