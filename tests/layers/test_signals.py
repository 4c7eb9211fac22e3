"""Signals through every kind of network, and out through every door."""

import json

import keras
import numpy as np
import pytest
from keras import ops

import precnet_keras as pk
from precnet_keras.data_utils import InputError, open_data, sinav
from precnet_keras.recipes import Recipe
from precnet_keras.training.data import Batches, Split
from tests.support.footage import write_video
from tests.support.marks import thorough_for
from tests.support.models import lively, small, stripes, uncompiled
from tests.support.training import train_small

NETWORKS = {
    "precnet_tiny": {"widths": (3, 4)},
    "prednet_tiny": {"widths": (4,)},
    "convlstm_small": {"widths": (4,)},
    "predrnn_small": {"widths": (4, 4)},
    "simvp_small": {"widths": (4, 8), "blocks": 2},
    "precnet_motion": {},
}
CLIPS = stripes(2, 5, 16, 16) / np.float32(255)
ROWS = np.random.default_rng(0).normal(3, 2, (2, 5, 2)).astype("float32")


def listening(plain):
    """The model with signals that matter."""
    model, rng = plain.with_signals(ROWS, ["steer", "speed"]), np.random.default_rng(0)
    old, weights = len(plain.weights), model.get_weights()
    model.set_weights(weights[:old] + [x + rng.normal(0, 0.03, x.shape) for x in weights[old:]])
    return model


def predicted(model, rows, **options):
    return ops.convert_to_numpy(model.network(CLIPS, output_mode="prediction", signals=rows, **options))


@pytest.mark.parametrize("preset", thorough_for(NETWORKS, "predrnn_small"))
def test_a_model_gains_signals_unchanged_and_then_reads_no_row_later_than_a_frames_own(preset):
    plain, changed = lively(preset, **NETWORKS[preset]), ROWS.copy()
    changed[:, 3:] += 1
    with uncompiled():
        np.testing.assert_array_equal(predicted(plain.with_signals(ROWS), ROWS), predicted(plain, None))
        model = listening(plain)
        difference = np.abs(predicted(model, ROWS) - predicted(model, changed)).max(axis=(0, 2, 3, 4))
        assert not difference[:3].any() and difference[3] > 1e-4
        whole = predicted(model, ROWS, extrap_start_time=3)[:, 3:]
        np.testing.assert_allclose(pk.forecast(model, CLIPS[:, :3], 2, signals=ROWS), whole, atol=1e-4)


@pytest.fixture(scope="module")
def model():
    return listening(lively("precnet_tiny", widths=(3, 4)))


def test_a_stream_takes_rows_early_or_late_and_tries_plans_without_changing(model):
    want, stream = pk.forecast(model, CLIPS[:1, :2], 3, signals=ROWS[:1])[0], pk.Stream(model)
    stream.observe(CLIPS[0, 0], ROWS[0, 1])
    unknown = stream.observe(CLIPS[0, 1])
    assert np.abs(stream.forecast(3, -ROWS[0, 2:]) - want).max() > 1e-3
    np.testing.assert_allclose(stream.forecast(3, ROWS[0, 2:]), want, atol=1e-6)
    np.testing.assert_array_equal(stream.prediction, unknown)
    np.testing.assert_allclose(stream.expect(ROWS[0, 2]), want[0], atol=1e-6)


def test_missing_rows_are_as_none_and_a_file_keeps_names_and_scales(model, tmp_path):
    missing = pk.forecast(model, CLIPS[:, :3], 2, signals=ROWS * np.nan)
    np.testing.assert_array_equal(missing, pk.forecast(model, CLIPS[:, :3], 2))
    model.save(tmp_path / "model.keras")
    loaded = pk.load_model(tmp_path / "model.keras")
    assert loaded.spec.signals == ("steer", "speed")
    assert loaded.network.signals[1].mean == pytest.approx(ROWS[..., 1].mean())
    np.testing.assert_array_equal(predicted(loaded, ROWS), predicted(model, ROWS))
    np.testing.assert_allclose(
        pk.probe(model, CLIPS, "Ahat0", signals=ROWS)["Ahat0"], predicted(model, ROWS), atol=1e-5
    )


@pytest.mark.parametrize("rows", [ROWS[:, :4], ROWS[..., :1], ROWS * np.inf, ROWS.astype(str)])
def test_wrong_rows_are_refused(model, rows):
    with pytest.raises(InputError, match="signal"):
        pk.forecast(model, CLIPS[:, :3], 2, signals=rows)
    with pytest.raises(InputError, match="takes no signals"):
        pk.forecast(small(), CLIPS[:, :3], 2, signals=ROWS)


def flashes(count, seed=0):
    """Flat frames whose brightness only the signal foretells."""
    levels = np.random.default_rng(seed).integers(40, 216, count).astype("uint8")
    return np.broadcast_to(levels[:, None, None, None], (count, 8, 8, 3)).copy(), levels


@pytest.mark.slow
def test_plain_fit_learns_from_signals():
    frames, levels = flashes(256)
    data = {"clips": frames.reshape(-1, 4, 8, 8, 3), "signals": levels.reshape(-1, 4, 1).astype("float32")}
    model = small(widths=(4,), init="safe").with_signals(data["signals"])
    model.compile(keras.optimizers.Adam(0.01))
    model.fit(data, batch_size=8, epochs=10, verbose=0)
    error = np.abs(255 * model.predict(data, verbose=0) - data["clips"])[:, 1:].mean()
    assert error < 0.4 * np.abs(levels - np.median(levels)).mean()


@pytest.mark.slow
def test_the_commands_train_score_and_follow_a_plan(precnet, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, (frames, levels) in {"a": flashes(200), "b": flashes(44, seed=1)}.items():
        write_video(tmp_path / f"{name}.mkv", frames)
        columns = {"level": levels, "noise": np.arange(len(levels)) % 3}
        order = sorted(columns, reverse=name == "b")
        np.savetxt(f"{name}.csv", np.stack([columns[x] for x in order], 1), "%d", ",", header=",".join(order))
    train_small("a.mkv", "run", signals="beside", size=(8, 8), steps=150, steps_per_epoch=150, rate=0.02)
    report = precnet("evaluate", "run", "b.mkv", "--signals", "b.csv", "--metrics", "mse", "--json").out
    errors = {each["name"]: each["mse"] for each in json.loads(report)["models"]}
    assert errors["run"] < 0.3 * errors["run, signals shuffled"]
    (tmp_path / "plan.csv").write_text("level,noise\n60,0\n200,0\n")
    assert (
        precnet("predict", "b.mkv", "--model", "run", "--plan", "plan.csv", "--out", "next.npy").status == 0
    )
    dark, bright = np.load("next.npy")[-2:].mean(axis=(1, 2, 3))
    assert bright - dark > 70


def test_a_mirror_negates_the_signals_that_it_is_told_to_and_otherwise_never_happens():
    frames = np.broadcast_to(np.arange(8, dtype="uint8")[:, None], (9, 8, 8, 3))
    with open_data(frames, signals=np.tile([1.0, 2.0], (9, 1))) as data:
        split = Split(data, data.recordings, data.recordings, signals=data.format.signals)

        def kinds(negated):
            batch = Batches(
                [split], Recipe(clip_length=3, batch_size=60, flip=True, negated=negated), 0
            ).read(0)
            known = ~np.isnan(batch["signals"][:, 0, 0])
            assert 0.75 < known.mean() < 1
            mirrored = batch["clips"][known, 0, 0, 0, 0] > 0
            return {(x, *row) for x, row in zip(mirrored, batch["signals"][known, 0], strict=True)}

        assert kinds(None) == {(False, 1, 2)}
        assert kinds(("column 1",)) == {(False, 1, 2), (True, -1, 2)}


def test_a_function_that_asks_for_signals_gets_its_clips_own():
    frames, levels = flashes(44)

    def oracle(seen, steps, signals):
        return np.broadcast_to(signals[:, -steps:, :, None, None] / 255, (len(seen), steps, 8, 8, 3))

    scores = pk.evaluate(oracle, frames, signals=levels, metrics=["mse"]).to_dict()["models"]
    errors = {each["name"]: each["mse"] for each in scores}
    assert errors["oracle"] < 1e-12 and errors["oracle, signals shuffled"] > 1e-3


def test_the_simulators_turn_rate_is_how_the_picture_moves():
    settings = sinav.Settings(size=(16, 64), frames=6, fov=40, speed=(0, 0), pan=0, steering=30)
    clip = sinav.render(sinav.make_world(0, settings), channels=("signals", "flow"))
    assert clip.signals == ("turn_rate", "speed")
    focal = 32 / np.tan(np.radians(20))
    turns, flows = zip(
        *((x.extras["signals"][0], x.extras["flow"][0, 32]) for x in [*clip.frames][1:]), strict=True
    )
    assert np.ptp(turns) > 0.1
    np.testing.assert_allclose(np.abs(flows).max(axis=1), np.abs(turns) * focal / settings.fps, atol=0.1)


@pytest.mark.slow
def test_an_export_takes_the_rows_to_come(model, tmp_path):
    pytest.importorskip("tf2onnx")
    from tests.support.exports import onnx_stream

    pk.export(model, tmp_path / "model.onnx", size=(16, 16), steps=2)
    *_, last = onnx_stream(tmp_path / "model.onnx", CLIPS[0, :3], [ROWS[:1, t : t + 2] for t in (1, 2, 3)])
    np.testing.assert_allclose(
        last["forecast"], pk.forecast(model, CLIPS[:1, :3], 2, signals=ROWS[:1]), atol=1e-4
    )
