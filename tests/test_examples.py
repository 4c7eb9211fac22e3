"""Every example runs at a tiny size, and what it prints, saves or draws is right."""

import ast
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import precnet_keras as pk
from precnet_keras.data_utils import Clip, Frame, FrameSet, sinav, write_set
from tests.support.footage import write_video
from tests.support.references import FOLDER

EXAMPLES = Path(__file__).parents[1] / "examples"
SMALL = FOLDER / "precnet_rgb.h5"


@pytest.fixture
def frames(pan):
    return pan(17)[:, :12, :12]


@pytest.fixture
def run(frames, tmp_path, monkeypatch, capsys):
    """Run an example beside a small set and model. Returns its variables and the lines that it printed."""
    monkeypatch.chdir(tmp_path)
    Path("small.h5").write_bytes(SMALL.read_bytes())
    for split in ("train", "val", "test"):
        write_set("data", split, [Clip("pan", map(Frame, frames, range(len(frames))), 10)])

    def run(name, arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments.split()])
        variables = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return variables, capsys.readouterr().out.splitlines()

    return run


def first_figure(lines, label):
    """The first number in the row of a table that has this label."""
    row = next(line.lstrip("| ") for line in lines if line.lstrip("| ").startswith(label))
    return float(re.search(r"\d+\.\d+(e-\d+)?", row.removeprefix(label))[0])


def eleventh_frame_mse(path, frames):
    return np.mean((pk.load_model(path).predict_on_batch(frames[None, :11])[0, 10] - frames[10] / 255) ** 2)


def test_no_example_is_left_out():
    tests = Path(__file__).read_text()
    assert not [path.stem for path in EXAMPLES.glob("*.py") if f'"{path.stem}' not in tests]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "preset", "label"),
    [("precnet_paper", "precnet", "precnet.keras"), ("prednet_paper", "prednet", "1 ")],
)
def test_a_papers_training_saves_a_trained_model_and_prints_its_score(run, frames, name, preset, label):
    _, lines = run(name, f"data --preset {preset}_tiny --epochs 1")
    expected = eleventh_frame_mse(f"{preset}.keras", frames)
    assert first_figure(lines, label) == pytest.approx(expected, abs=2e-5)
    biases = [each for each in pk.load_model(f"{preset}.keras").get_weights() if each.ndim == 1]
    assert any(len(np.unique(each)) > 2 for each in biases)  # They all start at one value.


@pytest.mark.slow
def test_the_comparison_scores_the_model_that_it_trained(run, frames):
    _, lines = run("compare_architectures", "data data --steps 2 --presets precnet_tiny")
    expected = eleventh_frame_mse("comparison/precnet_tiny", frames)
    assert first_figure(lines, r"precnet\_tiny") == pytest.approx(expected, abs=2e-5)


@pytest.mark.slow
def test_the_depth_example_saves_the_model_whose_errors_it_prints(run):
    variables, lines = run("preludenet_simulator", "--worlds 2 --size 16x24 --epochs 1")
    model, errors = pk.load_model("preludenet.keras"), []
    for number in range(2):
        world = sinav.Split("test", 2, variables["settings"]).world(number)
        clip = list(next(iter(sinav.render_levels(world, "illumination"))).frames)
        depth = pk.estimate_depth(model, [[frame.pixels for frame in clip]])[0, -1].clip(max=80)
        truth = clip[-1].extras["depth"] / 256
        known = (truth > 0) & (truth < 80)
        errors.append(np.sqrt(np.mean(np.log(depth[known] / truth[known]) ** 2)))
    assert first_figure(lines, "Level 1 ") == pytest.approx(np.mean(errors), abs=1e-3)


@pytest.mark.slow
def test_the_experiments_print_what_the_model_does_and_judge_it_by_their_criteria(run):
    variables, lines = run("neuroscience", "--models small.h5 --quick --out figures")
    rows = {cells[1]: cells[2:] for line in lines if len(cells := line.strip("| ").split(" | ")) == 6}
    model, photos = pk.load_model(SMALL), variables["photos"]

    def errors(*shown):  # 5 frames of grey, and then each photo or grey for 2
        frames = [np.full_like(photos[0], 0.5) if each is None else photos[each] for each in shown]
        clip = np.float32([np.full_like(photos[0], 0.5)] * 5 + [*np.repeat(frames, 2, axis=0)])
        return np.array(model.network(clip[None], output_mode="error"))[0]

    odd = [errors(*[1 - photo, None] * 4, photo)[-2:, -1].mean() for photo in (0, 1)]
    usual = np.mean([errors(*[photo, None] * 4, photo)[:, -1] for photo in (0, 1)], axis=0)
    flash = np.mean([errors(*[photo] * 5, *[None] * 5)[:, 1] for photo in (0, 1)], axis=0)
    expected = {
        "Deviant / standard": np.mean(odd) / usual[-2:].mean(),
        "First / fifth showing": usual[5:7].mean() / usual[-2:].mean(),
        "On peak / steady": flash[5:8].max() / flash[[4, 14]].max(),
        "Off peak / steady": flash[15:18].max() / flash[[14, 24]].max(),
    }
    for name, value in expected.items():
        assert float(rows[name][0]) == pytest.approx(value, abs=0.006)
        assert rows[name][2] == ("yes" if value >= 1.1 else "no")
    for name in ("end_stopping", "on_off_responses", "sequence_effects", "illusory_motion"):
        assert np.asarray(Image.open(f"figures/{name}.png")).std() > 10

    seen = variables["is_illusion"]
    assert seen(0.1, -0.1, 0.01)
    for turns in [(-0.1, 0.1, 0), (0.1, 0.1, 0), (0.1, -0.1, -0.06), (0.01, -0.01, 0), (0.1, -0.1, np.nan)]:
        assert not seen(*turns)


@pytest.mark.slow
@pytest.mark.thorough
def test_the_open_questions_print_what_the_model_does(run):
    images = np.zeros((24, 28, 28), "uint8")
    images[::2, :, 12:16] = images[1::2, 12:16] = 255
    np.savez("digits.npz", images=images, labels=np.arange(24) % 2)
    variables, lines = run("open_questions", "--models small.h5 --mnist digits.npz --quick --out figures")
    clips, tables = variables["test"]["clips"], variables["tables"]
    missed = np.square(pk.load_model(SMALL).predict_on_batch(clips)[:, -1] - clips[:, -1]).mean(
        axis=(1, 2, 3)
    )
    copied = np.square(clips[:, -2] - clips[:, -1]).mean(axis=(1, 2, 3))
    assert first_figure(lines, "small |") == pytest.approx(missed.mean() / copied.mean(), rel=1e-3)
    assert tables["settling"]["Clean: next frame"]["small, 1"][0] == pytest.approx(
        missed[:2].mean() / copied[:2].mean(), rel=1e-3
    )
    assert tables["what_the_levels_hold"]["Digit: identity"]["chance"][0] == 0.5
    assert len(list(Path("figures").glob("*.png"))) == 5


@pytest.mark.slow
def test_the_readout_draws_the_scores_that_it_prints(run):
    variables, lines = run("linear_readout", "--model small.h5 --worlds 4 --size 16x16")
    printed = [list(ast.literal_eval(line.split(maxsplit=2)[2]).values()) for line in lines]
    drawn = [[bar.get_height() for bar in plot.patches] for plot in variables["plots"]]
    np.testing.assert_allclose(np.transpose(drawn), printed, rtol=1e-4, atol=0.006)
    assert len(printed) == 2 * 3 and np.max(printed) <= 1 and printed[:3] != printed[3:]
    assert np.asarray(Image.open("linear_readout.png")).std() > 10


@pytest.mark.slow
def test_onnx_stream_needs_no_keras(precnet, pan, tmp_path):
    pytest.importorskip("tf2onnx")
    assert precnet("export", SMALL, "--size", "64x80", "--out", tmp_path / "step.onnx").status == 0
    write_video(tmp_path / "pan.mkv", pan(5))
    example = str(EXAMPLES / "onnx_stream.py")
    script = f"import runpy, sys; sys.modules['keras'] = None; runpy.run_path({example!r})"
    command = [sys.executable, "-c", script, "step.onnx", "pan.mkv"]
    lines = subprocess.run(
        command, cwd=tmp_path, check=True, capture_output=True, text=True
    ).stdout.splitlines()
    errors = np.square(pk.load_model(SMALL).predict_on_batch(pan(5)[None])[0] - pan(5) / 255).mean((1, 2, 3))
    assert [float(line.split()[-1]) for line in lines] == pytest.approx(errors[1:], abs=2e-5)


@pytest.fixture
def own_presets():
    """Forget the presets that an example registers."""
    before = set(pk.PRESETS)
    yield
    for name in pk.PRESETS.keys() - before:
        del pk.PRESETS[name]


@pytest.mark.slow
def test_a_cell_of_ones_own_is_trained_and_scored_beside_precnet(run, frames, own_presets):
    _, lines = run("custom_cell", "data data --steps 2")
    for name in ("precnet_tiny", "my_lstm"):
        assert first_figure(lines, name) == pytest.approx(
            eleventh_frame_mse(f"custom_cell/{name}", frames), abs=2e-5
        )


@pytest.mark.slow
def test_a_head_of_ones_own_is_trained_validated_and_saved(run, precnet, own_presets):
    simulate = "simulate --out labelled --worlds 2 --frames 6 --size 8x16 --channels labels"
    assert precnet(*simulate.split()).status == 0
    variables, _ = run("segmentation_head", "labelled --steps 3")
    model, log = variables["model"], np.genfromtxt("segmentation/log.csv", delimiter=",", names=True)
    with FrameSet("labelled/X_train.hkl") as data:  # The second world is held out.
        clip, labels = data.read(6, 12), data.read_extra("labels", 0, 12)
    guess = model.network(clip[None], output_mode="labels")[0, -1].numpy().argmax(-1)
    assert log["val_error"] == pytest.approx(np.mean(guess != labels[11]), abs=1e-4)
    assert log["baseline_error"] == pytest.approx(np.mean(labels[0] != labels[11]), abs=1e-4)
    assert list(model.heads) == ["labels", "depth"] and np.ptp(model.network.cell.classifier.bias.numpy()) > 0
    assert np.asarray(Image.open("segmentation/labels.png")).std() > 10


def test_generated_rain_drifts_and_has_missing_corners(tmp_path):
    pytest.importorskip("xarray")
    runpy.run_path(str(EXAMPLES / "generated_rain.py"))["write"](tmp_path, 4, (40, 40))
    report = pk.evaluate(lambda seen, steps: seen[:, -1:], tmp_path / "test", seen=3)
    assert report.flow.rmse < report.copy_last.rmse and report.format.units == "dBZ"
    assert np.isnan(report.samples[0].truth[0, [0, 20], [0, 20], 0]).tolist() == [True, False]


@pytest.mark.slow
def test_the_planner_reaches_its_goal_if_forecasts_are_true(run, monkeypatch):
    example = runpy.run_path(str(EXAMPLES / "plan_steering.py"))
    world = sinav.make_world(0, sinav.Settings((16, 64), 11, speed=(0, 0), pan=0))

    def true_futures(model, world, taken, rates):
        return np.stack(
            [example["drive"](world, [*taken, *[rate] * (5 - len(taken))])[0] / 255 for rate in rates]
        )

    monkeypatch.setitem(example["miss"].__globals__, "futures", true_futures)
    assert example["miss"](None, world, -13.0) < 0.3
