import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import precnet_keras as pk
from precnet_keras import analysis, stimuli
from precnet_keras.data_utils import InputError
from tests.support.footage import write_images
from tests.support.models import lively, stripes

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 6))
Y = np.tanh(X @ RNG.normal(size=(6, 9))) + RNG.normal(size=(30, 9))


@pytest.fixture(scope="module", params=["precnet_tiny", "prednet_tiny"])
def network(request):
    return lively(request.param, widths=(3, 4) if request.param == "precnet_tiny" else (4,))


def test_representations_are_the_pooled_units_once_the_clip_is_seen(network):
    clips, up = stripes(3, 5, 8, 8), network.network.cell.error_units[1]
    units = pk.probe(network, clips, ["Ahat0", up], clamp={"Ahat1": 0})
    got = analysis.representations(
        network, clips[:, :4], ["Ahat0", up, "pixels"], grid=2, frames=2, clamp={"Ahat1": 0}
    )
    pixels = np.concatenate([clips[:, 1:3], clips[:, 2:4]], axis=-1) / 255
    for name, maps in {"Ahat0": units["Ahat0"][:, 3:], up: units[up][:, 2:4], "pixels": pixels}.items():
        side = maps.shape[2] // 2
        np.testing.assert_allclose(
            got[name], maps.reshape(3, 2, 2, side, 2, side, -1).mean((1, 3, 5)), atol=1e-6
        )


def test_every_analysis_takes_a_clamp(network):
    grey = {"Ahat0": 0.5}
    curves = analysis.tuning_curves(
        network, "Ahat0", lambda n: stimuli.bar(8, 2, length=n), [2, 6], clamp=grey
    )
    assert not curves.responses.any()
    assert not analysis.receptive_fields(network, "Ahat0", radius=1, lags=1, clips=1, clamp=grey).fields.any()
    assert (analysis.implied_motion(network, stripes(1, 2, 24, 24), clamp=grey).after == 0.5).all()


def test_the_untrained_control_is_what_build_model_gives(network):
    control = analysis.untrained(network, 3)
    keras.utils.set_random_seed(3)
    want = pk.build_model(network.name, widths=(3, 4) if network.name == "precnet_tiny" else (4,))
    assert all((a == b).all() for a, b in zip(control.get_weights(), want.get_weights(), strict=True))


def hsic(x, y):
    """Equation 5 of Song and others (2012)."""
    n, (k, m) = len(x), (each @ each.T * (1 - np.eye(len(x))) for each in (x, y))
    return (
        (np.trace(k @ m) + k.sum() * m.sum() / (n - 1) / (n - 2) - 2 * (k @ m).sum() / (n - 2)) / n / (n - 3)
    )


def test_cka_and_rsa_follow_their_definitions():
    both = {"x": X.reshape(30, 2, 3), "y": Y, "flat": np.full((30, 2), 0.1)}
    cka, rsa = analysis.similarity(both), analysis.similarity(both, "rsa")
    assert cka["x", "y"] == pytest.approx(hsic(X, Y) / np.sqrt(hsic(X, X) * hsic(Y, Y)))
    pairs = np.triu_indices(30, 1)
    assert rsa["y", "x"] == pytest.approx(stats.spearmanr(np.corrcoef(X)[pairs], np.corrcoef(Y)[pairs])[0])
    assert np.isnan([cka["x", "flat"], rsa["x", "flat"]]).all() and cka.figure().axes[0].images


@given(st.integers(0, 2**32 - 1))
def test_cka_ignores_rotation_scale_and_offset(seed):
    turned = 7 * X @ stats.ortho_group.rvs(6, random_state=seed) + 100
    assert analysis.similarity({"a": X, "b": turned})["a", "b"] == pytest.approx(1)


@pytest.mark.parametrize("method", ["cka", "rsa"])
def test_unrelated_wide_arrays_are_not_alike_and_the_intervals_say_so(method):
    rng = np.random.default_rng(1)
    results = [
        analysis.similarity(dict(zip("ab", rng.normal(size=(2, 40, 500)), strict=True)), method)
        for _ in range(40)
    ]
    assert abs(np.mean([each["a", "b"] for each in results])) < 0.02
    assert np.mean([abs(each["a", "b"]) < each.margins[0, 1] < 0.25 for each in results]) >= 0.9


def test_decoding_finds_the_variance_that_there_is_to_explain():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 4))
    result = analysis.decode(
        {"x": x, "noise": rng.normal(size=(1000, 4))}, x[:, :2] + rng.normal(size=(1000, 2))
    )
    assert (
        result.scores == pytest.approx({"x": 0.5, "noise": 0}, abs=0.04)
        and result.measure == "variance explained"
    )
    assert result.intervals["x"][0] < 0.5 < result.intervals["x"][1] < 0.58
    signs = analysis.decode({"x": x}, np.where(x[:, 0] + rng.normal(size=1000) > 0, "up", "down"))
    assert signs.scores["x"] == pytest.approx(0.75, abs=0.035) and signs.chance == pytest.approx(
        0.5, abs=0.04
    )
    assert signs.figure().axes[0].get_xlabel().startswith("Accuracy")


def test_groups_keep_a_recordings_own_look_from_passing_for_its_class():
    rng, groups = np.random.default_rng(0), np.arange(60).repeat(5)
    looks, labels = {"x": rng.normal(size=(60, 200))[groups]}, groups % 2
    leaky, sound = analysis.decode(looks, labels), analysis.decode(looks, labels, groups)
    assert leaky.scores["x"] > 0.95 and sound.intervals["x"][0] < 0.5 and sound.scores["x"] < 0.7


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: analysis.similarity({"a": X, "b": Y[:20]}), "b has 20"),
        (lambda: analysis.similarity({"a": X, "b": Y * np.nan}), "b must be finite"),
        (lambda: analysis.decode({"a": X}, np.arange(29) % 2), "29 rows"),
        (lambda: analysis.decode({"a": X}, np.arange(30) // 27), "of each class, but there are 3"),
    ],
)
def test_responses_that_do_not_fit_are_refused(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_a_folder_for_each_class_gives_clips_labels_and_groups(network, tmp_path):
    frames = stripes(3, 7, 6, 8)
    write_images(tmp_path / "run 10", frames[0])
    for name, each in zip("ab", frames[1:], strict=True):
        write_images(tmp_path / "run 9" / name, each[: 4 if name == "a" else 7])
    (tmp_path / ".ipynb_checkpoints").mkdir()
    (tmp_path / "notes.txt").write_text("stray")
    clips, labels, groups = analysis.labelled_clips(tmp_path, network, 3)
    assert (labels.tolist(), groups.tolist()) == (["run 9"] * 3 + ["run 10"] * 2, [0, 1, 1, 2, 2])
    np.testing.assert_allclose(clips[-1], frames[0, 3:6] / 255, atol=1e-6)
    with pytest.raises(InputError, match="two classes"):
        analysis.labelled_clips(tmp_path / "run 10", network)
