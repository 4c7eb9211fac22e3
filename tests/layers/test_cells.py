"""What must hold for every architecture on the shared driver."""

import subprocess
import sys

import keras
import numpy as np
import pytest
from keras import ops

import precnet_keras as pk
from precnet_keras.layers import Cell, Network, PreCNet, PreCNetCell, Unit, Units
from precnet_keras.optimizers import KernelMuon
from tests.support.models import TINY, lively, stripes


@pytest.fixture(scope="module")
def models():
    return {name: lively(preset, **changes) for name, (preset, changes) in TINY.items()}


@pytest.fixture(params=TINY)
def model(request, models):
    return models[request.param]


@pytest.fixture(scope="module")
def clips():
    """Stripes that glide. The size pools unevenly, and is wide enough for the shortcut of the first step."""
    return stripes(1, 4, 13, 37)


def run(model, clips, mode="prediction", **options):
    return keras.tree.map_structure(ops.convert_to_numpy, model.network(clips, output_mode=mode, **options))


def test_whole_clips_equal_streams_and_forecasts(model, clips):
    tolerance = 5e-5 if model.name == "precnet_motion" else 2e-5  # Its rounding reaches 3.2e-5.
    whole, stream = run(model, clips, extrap_start_time=2), pk.Stream(model)
    assert whole.shape == clips.shape
    np.testing.assert_allclose(stream.observe(clips[0, 0]), whole[0, 1], atol=tolerance)
    stream.observe(clips[0, 1] / 255)
    np.testing.assert_allclose(stream.forecast(2), whole[0, 2:], atol=tolerance)
    np.testing.assert_allclose(stream.observe(clips[0, 2]), run(model, clips)[0, 3], atol=tolerance)
    np.testing.assert_allclose(pk.forecast(model, clips[:, :2], 2), whole[:, 2:], atol=tolerance)


def test_a_missing_pixel_has_no_error_and_the_value_under_a_mask_changes_nothing(model, clips):
    mask = np.zeros(clips.shape, bool)
    mask[:, 1, 3:8, 5:20] = mask[:, 2] = True
    holed, stream = np.where(mask, np.nan, np.float32(clips / 255)), pk.Stream(model)
    whole = run(model, holed)
    assert np.isfinite(whole).all()
    for hidden in (0, 255):
        masked = np.ma.array(np.where(mask, np.uint8(hidden), clips), mask=mask)
        np.testing.assert_allclose(pk.forecast(model, masked[:, :3]), whole[:, 3:], atol=2e-5)
    stream.observe(holed[0, 0])
    filled = np.where(mask[0, 1], stream.prediction, holed[0, 1])
    if model.name != "precnet_motion":  # It also knows which pixels it has not seen.
        np.testing.assert_allclose(stream.observe(filled), whole[0, 2], atol=2e-5)


def test_no_unit_sees_the_future(model, clips):
    units, changed = pk.list_units(model), clips.copy()
    changed[:, 2] = np.roll(clips[:, 2], 1, axis=2)
    both = run(model, np.concatenate([clips, changed]), list(units))
    for name, (level, channels, sees_frame) in units.items():
        assert both[name].shape == (2, 4, -(-13 // 2**level), -(-37 // 2**level), channels), name
        differs = np.abs(both[name][0] - both[name][1]).max(axis=(1, 2, 3)) > 1e-5
        assert not differs[: 2 if sees_frame else 3].any(), name
        assert name != "Ahat0" or differs[3]


@pytest.mark.parametrize(
    ("preset", "changes"),
    [
        ("precnet_tiny", {}),
        ("precnet_single_lstm_tiny", {}),
        ("prednet_tiny", {}),
        ("precnet_tiny", {"Ahat_filt_sizes": (5, 1, 2), "R_filt_sizes": (4, 5, 3)}),
        ("prednet_tiny", {"Ahat_filt_sizes": (5, 3, 3, 3), "R_filt_sizes": (2, 5, 1, 3)}),
    ],
)
def test_the_shortcut_of_the_first_step_equals_the_plain_computation(preset, changes):
    model = lively(preset, **changes)
    cell = model.network.cell
    assert 2 * cell.reach + 2 * cell.coarsest < 56  # so the shortcut is taken
    _, plain = cell.predict(cell.initial_state(1, 56, 64))
    names = [name for name in plain if not cell.units()[name].sees_frame]
    quick = run(model, np.zeros((2, 1, 56, 64, 3), "uint8"), names)
    for name in names:
        np.testing.assert_allclose(quick[name][1], ops.convert_to_numpy(plain[name]), atol=1e-6, err_msg=name)


def test_a_subclass_does_not_inherit_that_shortcut():
    class Ramp(PreCNetCell):
        def clipped(self, drive, units):
            return super().clipped(drive + ops.arange(drive.shape[2], dtype="float32")[:, None] / 64, units)

    class Mine(PreCNet):
        cell_class = Ramp

    first = Mine((1,), (2,), (3,), (3,), output_mode="prediction")(np.zeros((1, 1, 4, 64, 1), "uint8"))
    np.testing.assert_allclose(ops.convert_to_numpy(first)[0, 0, :, 0], np.arange(64) / 64, atol=1e-6)


@pytest.mark.slow
def test_a_clamp_on_any_unit_holds_it_and_reaches_another(model, clips):
    """NaN leaves a unit free, so one compiled step serves every clamp."""
    free = dict.fromkeys(pk.list_units(model), np.nan)
    plain = pk.probe(model, clips, clamp=free)
    unread = {"depth", "uncertainty", "Ejitter", "source", "spread"}
    unread |= set() if model.network.cell.error_units else {"Ahat0"}
    for name in free:
        held = pk.probe(model, clips, clamp=free | {name: 0.7})
        np.testing.assert_allclose(held.pop(name), 0.7, rtol=1e-6, err_msg=name)
        if name not in unread:
            assert max(np.abs(held[other] - plain[other]).max() for other in held) > 1e-4, name


@keras.saving.register_keras_serializable("tests")
class Foreign(Network):
    """A cell of Keras's own layers, with no error units, whose state is a bare tensor."""

    class Step(Cell):
        def __init__(self, channels, **kwargs):
            super().__init__(**kwargs)
            self.channels, self.mix = (
                channels,
                keras.layers.Conv2D(channels, 3, padding="same", activation="sigmoid"),
            )

        def units(self):
            return {"Ahat0": Unit(0, self.channels, False)}

        def initial_state(self, batch, height, width):
            return ops.zeros((batch, height, width, self.channels))

        def predict(self, state):
            units = Units()
            return units.tap("Ahat0", self.mix(state)), units

        def correct(self, state, frame):
            return frame, Units()

        def stand_in(self, state):
            return state

    def __init__(self, channels, **kwargs):
        super().__init__(self.Step, {"channels": channels}, **kwargs)


def test_a_cell_of_keras_layers_trains_and_a_stream_reads_its_weights_when_it_is_made(clips):
    model = pk.PredictiveModel(Foreign(3, return_sequences=True))
    early, before = pk.Stream(model), run(model, clips)
    np.testing.assert_allclose(early.observe(clips[0, 0]), before[0, 1], atol=1e-5)
    model.compile(keras.optimizers.SGD(5.0))
    model.fit(clips, verbose=0)
    after = run(model, clips)
    assert np.abs(after - before).max() > 0.01
    np.testing.assert_allclose(early.observe(clips[0, 1]), before[0, 2], atol=1e-5)
    np.testing.assert_allclose(pk.forecast(model, clips[:, :2]), after[:, 2:3], atol=1e-5)


def test_padding_repeats_the_edges_and_never_counts(models, clips):
    model = models["precnet"]
    padded = np.pad(clips, [(0, 0), (0, 0), (0, 3), (0, 3), (0, 0)], mode="edge")
    prediction = run(model, padded)[:, :, :13, :37]
    np.testing.assert_allclose(run(model, clips), prediction, atol=1e-6)
    by_step = np.abs(prediction - clips / 255).mean(axis=(2, 3, 4)) / 2
    np.testing.assert_allclose(run(model, clips, "error")[..., 0], by_step, atol=1e-6)
    model(clips)
    assert float(model.losses[0]) == pytest.approx(by_step[:, 1:].mean(), rel=1e-5)


RELOAD = """
import sys, numpy as np
{imports}
clips = np.load("clips.npy")
for name in sys.argv[1:]:
    model = keras.saving.load_model(name + ".keras")
    assert type(model.optimizer).__name__ == "KernelMuon"
    np.save(name, keras.ops.convert_to_numpy(model(clips)))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("imports", "names"),
    [
        ("import precnet_keras, keras", list(TINY)),
        pytest.param("import keras, precnet_keras", ["precnet"], marks=pytest.mark.thorough),
        ("import precnet_keras.optimizers, keras", ["precnet"]),
    ],
)
def test_reload_in_a_fresh_process(models, clips, tmp_path, imports, names):
    np.save(tmp_path / "clips.npy", clips)
    for name in names:
        compiled = models[name].variant()
        compiled.compile(KernelMuon())
        compiled.save(tmp_path / f"{name}.keras")
    subprocess.run([sys.executable, "-c", RELOAD.format(imports=imports), *names], cwd=tmp_path, check=True)
    for name in names:
        np.testing.assert_allclose(np.load(tmp_path / f"{name}.npy"), run(models[name], clips), atol=2e-5)
