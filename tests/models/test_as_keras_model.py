"""What Keras users do with any model."""

import keras
import numpy as np
import pytest

import precnet_keras as pk
from precnet_keras.data_utils import FrameFormat, FrameSet, InputError, SequenceGenerator
from precnet_keras.layers import PreludeNet
from precnet_keras.optimizers import KernelMuon
from tests.support.depth import shaded
from tests.support.models import dtype_policy, noise, small, smallest
from tests.support.training import weights, write_frames

CLIPS = noise(2, 3, 4, 4, 3)


@pytest.mark.parametrize(
    ("optimizer", "policy"),
    [(keras.optimizers.Adam, "float32"), (KernelMuon, "float32"), (keras.optimizers.Adam, "mixed_float16")],
)
def test_a_checkpoint_goes_on_with_its_optimiser(tmp_path, optimizer, policy):
    with dtype_policy(policy):
        model = smallest()
        model.compile(optimizer(0.01), run_eagerly=True)
    model.fit(CLIPS, epochs=2, verbose=0, callbacks=[keras.callbacks.ModelCheckpoint(tmp_path / "m.keras")])
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    assert type(loaded.optimizer) is type(model.optimizer) and int(loaded.optimizer.iterations) == 2
    for each in (model, loaded):
        each.train_on_batch(CLIPS)
    np.testing.assert_array_equal(weights(loaded), weights(model))


def test_a_clone_has_weights_of_its_own_and_carries_the_same_loss():
    model, clips = small(level_weights=(1, 0.5), loss="l2"), CLIPS / 255
    clone = keras.models.clone_model(model)
    assert np.abs(weights(clone) - weights(model)).max() > 0
    clone.set_weights(model.get_weights())
    np.testing.assert_allclose(clone(clips), model(clips), atol=1e-6)
    assert float(clone.losses[0]) == pytest.approx(float(model.losses[0]))


def frozen(model):
    return [not weight.trainable for weight in model.weights]


@pytest.mark.parametrize("part", ["constructor", "model", "network", "inner layer", "one weight"])
def test_what_is_frozen_stays_so_in_a_file_and_can_be_thawed(tmp_path, part):
    model = small(trainable=False) if part == "constructor" else small()
    lstm = model.network.cell.down[0]
    chosen = {"model": model, "network": model.network, "inner layer": lstm, "one weight": lstm.bias}
    if part in chosen:
        chosen[part].trainable = False
    assert sum(frozen(model)) == {"inner layer": 2, "one weight": 1}.get(part, len(model.weights))
    model.save(tmp_path / "m.keras")
    for again in (model.variant(), model.with_network(), keras.saving.load_model(tmp_path / "m.keras")):
        assert frozen(again) == frozen(model) and again.trainable == model.trainable
    again.network.cell.down[0].trainable = True
    assert again.network.cell.down[0].kernel.trainable


def test_a_model_that_is_wholly_frozen_is_not_trained(data, out):
    with pytest.raises(InputError, match="is frozen"):
        pk.train(data, out, init=small(trainable=False), steps=1)


@pytest.mark.parametrize("jit", [False, True])
def test_predict_takes_one_frame_and_grey_after_colour_and_the_reverse(jit):
    model = smallest()
    model.jit_compile = jit
    for clips in (CLIPS[:, :1], CLIPS[:, :1, ..., :1], CLIPS[..., :1], CLIPS):
        colour = np.array(model(np.broadcast_to(clips, (*clips.shape[:4], 3))))
        want = colour if clips.shape[4] == 3 else colour.mean(axis=4, keepdims=True)
        got = model.predict(clips, verbose=0)
        assert got.shape == clips.shape
        np.testing.assert_allclose(got, want, atol=1e-6)


def test_fit_on_a_generator_stores_the_format_also_through_a_variant(tmp_path):
    data = write_frames(tmp_path, [noise(4, 6, 5, 1).astype("uint16") * 16])
    model = smallest(channels=1)
    variant = model.variant(extrap_start_time=2)
    variant.compile("sgd", run_eagerly=True)
    variant.fit(SequenceGenerator(data, nt=4), verbose=0)
    model.save(tmp_path / "m.keras")
    loaded = pk.load_model(tmp_path / "m.keras")
    assert loaded.frame_format == FrameFormat(6, 5, 1, fps=10, scale=4095)
    with FrameSet(data) as frames:
        assert loaded.trained_on == (frames.fingerprint(frames.recordings[0]),)


def test_a_preludenet_that_the_user_wraps_learns_depth():
    keras.utils.set_random_seed(0)
    model = pk.PredictiveModel(PreludeNet((3, 4), (4,), return_sequences=True))
    (frames, stored), [head] = shaded(2), model.network.cell.depth_heads
    model.compile(keras.optimizers.SGD(1.0), run_eagerly=True)
    model.fit(frames[None], np.float32(stored[None] / 256), verbose=0)
    assert head.bias.numpy() > 0.01  # It starts at 8.7 m, and the truth is mostly farther.
    with pytest.raises(ValueError, match="its targets in the call"):
        model.compute_loss(frames[None], np.float32(stored[None]), model(frames[None]))


def test_a_model_knows_whether_it_is_trained(motion, model):
    assert motion.is_trained and model.is_trained
    assert not any(
        pk.build_model(name, widths=(4, 4)).is_trained for name in ("precnet", "prednet", "preludenet")
    )
    fitted = smallest()
    fitted.compile("adam", run_eagerly=True)
    fitted.train_on_batch(CLIPS)
    assert fitted.is_trained
