import csv
import gzip
import io
import json
import shutil

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import precnet_keras as pk
from precnet_keras.benchmarking import records, running
from precnet_keras.cli.main import main
from precnet_keras.data_utils import Clip, Frame, FrameSet, InputError, Recording, write_set
from precnet_keras.data_utils.datasets import kth
from precnet_keras.data_utils.generated import moving_mnist
from precnet_keras.evaluation.depth import evaluate_depth
from tests.support.footage import write_video
from tests.support.models import noise, small

DIGITS = np.uint8(ndimage.gaussian_filter(noise(24, 28, 28), (0, 2, 2)) > 130) * np.uint8(255)


@pytest.fixture(scope="module")
def mnist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mnist")
    np.savez(folder / "mnist.npz", x_train=DIGITS[:12], x_test=DIGITS[12:])
    return folder


@pytest.fixture(scope="module")
def official(tmp_path_factory):
    """Three clips, laid out as the official file's are."""
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("official") / "mnist_test_seq.npy"
    np.save(path, np.stack([moving_mnist.clip(DIGITS, rng, 20)[..., 0] for _ in range(3)], axis=1))
    return path


def glaring(seen, steps):
    return 1.3 * seen[:, -1:].repeat(steps, axis=1) - 0.1


@given(st.integers(0, 2**32 - 1))
def test_a_digit_keeps_its_speed_and_turns_round_at_the_walls(seed):
    frames = moving_mnist.clip(np.ones((1, 28, 28), "uint8"), np.random.default_rng(seed), 40, 1)[..., 0]
    assert (frames.sum(axis=(1, 2)) == 28 * 28).all()
    corners = np.array([np.argwhere(frame)[0] for frame in frames])
    steps, free = np.diff(corners, axis=0), ((corners[1:] > 0) & (corners[1:] < 36)).all(axis=1)
    assert np.hypot(*np.abs(steps[free]).mean(axis=0)) == pytest.approx(3.6, abs=0.6) or free.sum() < 5
    for axis in (0, 1):
        moving = np.flatnonzero(steps[:, axis])
        turns = moving[1:][np.diff(np.sign(steps[moving, axis])) != 0]
        assert set(corners[turns, axis]) <= {0, 35, 36}


def test_digits_are_read_from_each_kind_of_file_and_the_splits_stay_apart(mnist, tmp_path):
    idx = b"\0\0\x08\x03" + bytes(12) + DIGITS.tobytes()
    (tmp_path / "t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx))
    np.savez(tmp_path / "train.npz", images=DIGITS[::-1])
    for source, split, want in [
        (mnist, "test", DIGITS[12:]),
        (mnist / "mnist.npz", "train", DIGITS[:12]),
        (tmp_path, "test", DIGITS),
        (tmp_path, "train", DIGITS[::-1]),
    ]:
        np.testing.assert_array_equal(moving_mnist.read_digits(source, split), want)
    generator = moving_mnist.generator(mnist, None)
    assert (len(generator.generate.args[0]), generator.held_out.args[0].tobytes()) == (
        11,
        DIGITS[11].tobytes(),
    )
    (tmp_path / "labels").write_bytes(b"\0\0\x08\x01" + bytes(100))
    with pytest.raises(InputError, match="not a file of MNIST's digits"):
        moving_mnist.read_digits(tmp_path / "labels", "train")


def test_the_scores_are_those_of_numpy_and_scikit_image(official):
    clips = np.load(official).swapaxes(0, 1) / 255
    raw, actual = np.concatenate(glaring(clips[:, :10], 10)), np.concatenate(clips[:, 10:])
    pairs = list(zip(actual, raw.clip(0, 1), strict=True))
    ours = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 1}
    want = {
        "summed_mse": np.square(raw - actual).mean(axis=0).sum(),
        "summed_mae": np.abs(raw - actual).mean(axis=0).sum(),
        "psnr": np.mean([peak_signal_noise_ratio(*pair, data_range=1) for pair in pairs]),
        "ssim_openstl": np.mean([structural_similarity(*pair, data_range=2) for pair in pairs]),
        "ssim": np.mean([structural_similarity(*pair, **ours) for pair in pairs]),
    }
    report = pk.benchmark("moving-mnist", glaring, official.parent)
    assert {key: report.means["glaring"][key] for key in want} == pytest.approx(want, rel=1e-5)
    assert (report.clips, list(report.runs), report.published) == (3, ["glaring", "Copy last frame"], {})


def test_published_rows_stand_only_below_all_of_their_data(official, mnist, monkeypatch):
    monkeypatch.setattr(records, "_OFFICIAL_SHAPE", (20, 3, 64, 64))
    whole = pk.benchmark("moving-mnist", {"=a_b & c": glaring}, official)
    assert "OpenSTL: PredRNN++" in str(whole) and "22.06" in whole.to_markdown()
    assert r"=a\_b \& c & - & - &" in whole.to_latex() and whole.to_latex().count(r"\midrule") == 2
    rows = list(csv.DictReader(io.StringIO(whole.to_csv())))
    assert [(row["model"], row["source"]) for row in rows[::2][:2]] == [
        ("'=a_b & c", "measured"),
        ("OpenSTL: ConvLSTM-S", "published"),
    ]
    part, generated = (
        pk.benchmark("moving-mnist", glaring, *x, clips=n) for *x, n in ((official, 2), (mnist, 3))
    )
    assert "2 of 3" in str(part) and "generated from the test digits" in str(generated)
    assert part.published == generated.published == {}


def test_costs_are_those_of_the_convolutions(official):
    seen = keras.Input((10, 64, 64, 1))
    two = keras.layers.Conv3D(1, (9, 1, 1))(seen)
    lstm = pk.build_model("convlstm_small", channels=1, widths=[8], size=1)
    means = pk.benchmark(
        "moving-mnist", {"lstm": lstm, "two": keras.Model(seen, two)}, official, clips=1
    ).means
    assert (means["lstm"]["parameters"], means["two"]["parameters"]) == (25 * 32 + 9 * 16, 10)
    counted = means["lstm"]["multiply_adds"], means["two"]["multiply_adds"]
    pointwise = 0.15 if keras.backend.backend() == "jax" else 0
    assert counted == pytest.approx((19 * 256 * (24 * 32 + 8 * 16), 5 * 2 * 4096 * 9), rel=pointwise)


@pytest.mark.slow
def test_presets_are_trained_alike_and_a_stopped_table_goes_on(mnist, tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(
        pk.PRESETS, "lstm", pk.PRESETS["convlstm_small"]._replace(architecture={"widths": (2,)})
    )
    command = ["benchmark", "moving-mnist", "lstm", "--data", str(mnist), "--steps", "2", "--clips", "2"]
    command += ["--out", str(tmp_path), "--json"]
    assert main(command) == 0
    [first] = json.loads(capsys.readouterr().out)["model"]["runs"]
    scored, scores = [], running._scores
    monkeypatch.setattr(running, "_scores", lambda *given: scored.append(given[1].name) or scores(*given))
    assert main([*command, "--seeds", "2"]) == 0
    row = json.loads(capsys.readouterr().out)["model"]
    errors = [each["summed_mse"] for each in row["runs"]]
    assert row["runs"][0] == first and scored == ["lstm", "Copy last frame"]
    assert (row["summed_mse"], row["deviations"]["summed_mse"]) == pytest.approx(
        (np.mean(errors), abs(np.diff(errors)[0]) / 2**0.5)
    )
    recipe = json.loads((tmp_path / "lstm/seed1/settings.json").read_text())["recipe"]
    assert (recipe["crop"], recipe["flip"], recipe["clip_length"], recipe["extrap_start_time"]) == (
        None,
        False,
        20,
        10,
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"name": "mnist"}, "The benchmarks are"),
        ({"seeds": 3}, "need --steps or --minutes"),
        ({"steps": 3}, "Pass --out"),
        ({"models": "convlstm"}, "A preset has no weights"),
        ({"name": "kth", "data": None}, "as --data"),
        ({"name": "kth"}, "00sequences.txt"),
    ],
)
def test_a_benchmark_that_cannot_run_says_why(mnist, arguments, cause):
    with pytest.raises(InputError, match=cause):
        pk.benchmark(**{"name": "moving-mnist", "models": glaring, "data": mnist} | arguments)


@pytest.mark.parametrize(("name", "first"), [("caltech", 0), ("caltech-openstl", 3)])
def test_caltechs_protocols_cut_from_either_end(tmp_path, name, first):
    frames = noise(14, 12, 12, 3)
    notes = {"dataset": "caltech", "split": "test", "complete": True, "coverage": "all"}
    write_set(tmp_path, "test", [Clip("set06", [Frame(x, t) for t, x in enumerate(frames)])], notes=notes)
    report = pk.benchmark(name, small(), tmp_path)
    error = np.square(frames[first + 10] / 255 - frames[first + 9] / 255)
    copying = report.means["Copy last frame"]
    assert copying.get("mse", copying.get("summed_mse", 0) / error.size) == pytest.approx(
        error.mean(), rel=1e-5
    )
    assert ("Paper: PreCNet, KITTI" if first == 0 else "OpenSTL: TAU") in report.published


def test_kths_ranges_become_recordings_of_its_first_channel(tmp_path):
    frames = np.zeros((80, 120, 160, 3), "uint8") + np.uint8([0, 90, 200])
    frames[..., 0] = np.arange(1, 81)[:, None, None]
    for name in ("person01_boxing_d1", "PERSON17_running_d2"):
        write_video(tmp_path / f"{name}_uncomp.avi", frames, 25, "ffv1", "bgr0")
    (tmp_path / "00sequences.txt").write_text(
        "A heading\r\nperson01_boxing_d1\t\tframes\t1-9\r\nperson13_handclapping_d3\t*missing*\r\n"
        "person17_running_d2\t\tframes\t3-38, 50-99\r\n"
    )
    report = pk.benchmark("kth", glaring, tmp_path, out=tmp_path / "out")
    with FrameSet(tmp_path / "out/kth-test/X_test.hkl") as stored:
        assert (stored.format.height, stored.format.width, stored.format.channels, stored.format.fps) == (
            128,
            128,
            1,
            25,
        )
        assert stored.read_stored(0, len(stored))[:, 5, 5, 0].tolist() == [*range(3, 39), *range(50, 81)]
    assert report.clips == 3 + 1 and "1 of KTH's 216 test videos" in str(report) and not report.published


@pytest.mark.real_data
def test_kths_list_gives_the_known_numbers_of_clips(shared):
    ranges = kth.listed_ranges((shared / "data/kth/00sequences.txt").read_text())
    parts = [
        [
            Recording(name, a - 1, b)
            for name, each in ranges.items()
            for a, b in each
            if (name >= "person17") == test
        ]
        for test in (0, 1)
    ]
    assert [len({each.name for each in part}) for part in parts] == [383, 216]
    assert [len(records.from_the_end(part, 30)) for part in parts] == [8783, 5045]


@pytest.mark.slow
@pytest.mark.real_data
def test_real_kth_and_real_kitti_are_scored_as_published(shared, tmp_path):
    report = pk.benchmark("kth", glaring, shared / "data/kth")
    assert "2 of KTH's 216" in str(report) and 10 < report.means["Copy last frame"]["summed_mse"] < 200

    def road(frames):
        return np.full(frames.shape[:3], 12.0)

    raw = shutil.copytree(shared / "data/kitti_raw", tmp_path / "raw")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(running, "evaluate_depth", lambda *given: evaluate_depth(*given, skip=0))
        ours = pk.benchmark("eigen-depth", road, raw, out=tmp_path)
    assert (
        ours.means["road"]["abs_rel"]
        == evaluate_depth(road, tmp_path / f"{records._DEPTH.recorded}-test", skip=0).model["abs_rel"]
    )
