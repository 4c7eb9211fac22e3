"""The packaged models, on footage that they never saw."""

import numpy as np
import pytest

import precnet_keras as pk
from precnet_keras.catalog import pretrained
from precnet_keras.data_utils import sinav

EVERYDAY = ["precnet_small_everyday", "prednet_small_everyday"]


def test_the_weights_are_small():
    sizes = {name: pretrained.keras_file(name).stat().st_size for name in pretrained.PACKAGED}
    assert sum(sizes.values()) < 32e6
    assert sizes.pop("precnet_moving_mnist") < 8e6 and max(sizes.values()) < 5e6


@pytest.mark.slow
@pytest.mark.real_data
def test_the_moving_mnist_model_forecasts_unseen_digits(shared):
    report = pk.benchmark("moving-mnist", "precnet_moving_mnist", shared / "data/mnist", clips=32)
    [scores] = report.runs["precnet_moving_mnist"]
    assert scores["summed_mse"] < 38 and scores["ssim_openstl"] > 0.91


@pytest.mark.parametrize("name", EVERYDAY)
def test_an_everyday_model_is_a_papers_network_and_loss_and_predicts_a_pan(name, pan):
    model, untrained, clip = (
        pk.load_model(name),
        pk.build_model(name.removesuffix("_everyday")),
        pan(6)[:, :32, :40],
    )
    assert model.network.architecture == untrained.network.architecture
    assert (model.pixel_loss, model.level_weights) == ("l1", untrained.level_weights)
    error = np.mean((model(clip[None])[0, -1] - clip[-1] / 255) ** 2)
    assert error < 0.45 * np.mean((clip[-2] / 255 - clip[-1] / 255) ** 2)


def test_errors_on_every_level_make_the_upper_errors_small(pan):
    usual, lall = map(pk.load_model, ("precnet_small_everyday", "precnet_small_everyday_lall"))
    assert lall.network.architecture == usual.network.architecture and lall.level_weights == (1, 0.1, 0.1)
    clip = pan(6)[None, :, :32, :40]
    ours, theirs = (pk.probe(model, clip, ["Ahat0", "Ebu1", "Ebu2"]) for model in (lall, usual))
    assert all(ours[unit][:, 2:].mean() < 0.5 * theirs[unit][:, 2:].mean() for unit in ("Ebu1", "Ebu2"))
    copying = np.mean((clip[0, -2] / 255 - clip[0, -1] / 255) ** 2)
    assert np.mean((ours["Ahat0"][0, -1] - clip[0, -1] / 255) ** 2) < 0.45 * copying


@pytest.mark.slow
def test_preludenet_tiny_is_far_better_than_its_mean_map_on_test_worlds():
    model, settings = pk.load_model("preludenet_tiny"), sinav.Settings(size=(32, 104), frames=6)
    worlds = [list(sinav.render(sinav.make_world(seed, settings, split="test")).frames) for seed in range(8)]
    truth = np.array([world[-1].extras["depth"] / 256 for world in worlds])
    depth = pk.estimate_depth(model, [[frame.pixels for frame in world] for world in worlds])[:, -1]
    known = (truth > 0) & (truth < 80)
    ours, mean = (
        np.mean(np.abs(each - truth)[known] / truth[known]) for each in (depth, model.heads["depth"].baseline)
    )
    assert ours < 0.15 and ours < 0.4 * mean


@pytest.mark.parametrize("name", ["prednet_small_everyday", "preludenet_tiny"])
def test_a_forecast_does_not_zigzag_as_it_does_by_the_authors_rule(name, pan):
    model, clip = pk.load_model(name), pan(9)[None, :, :32, :40]
    ours, theirs = (
        np.square(np.array(each.network(clip, extrap_start_time=6)) - clip / 255).mean((0, 2, 3, 4))[6:]
        for each in (model, model.with_network(stale_feedback=True))
    )
    assert ours[0] == theirs[0] and ours[0] < ours[1] < ours[2] and ours[1] < 0.9 * theirs[1]
    assert pk.build_model("prednet", widths=[2]).network.architecture["stale_feedback"]
