"""Scores of members, against pysteps and against ensembles whose calibration is known."""

import numpy as np
import pytest

import precnet_keras as pk
from precnet_keras.data_utils import open_data

RNG = np.random.default_rng(0)
TRUTH = RNG.gamma(2, 8, (1, 4, 40, 50, 1)).astype("float32")
TRUTH[..., :5, :5, :] = np.nan
FUTURES = np.float32(TRUTH[:, None, 2:] * RNG.uniform(0.3, 1.6, (1, 7, 2, 40, 50, 1)))


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    np.save(path := tmp_path_factory.mktemp("rain") / "rain.npy", TRUTH[0])
    with open_data(path, data_units="dBZ") as frames:
        scaled = frames.format.to_network(FUTURES)
        lineup = {"ours": lambda seen, steps: scaled, "one": lambda seen, steps: scaled[:, 0]}
        return pk.evaluate(lineup, frames, "multi-frame", seen=2, horizon=2, members=7, thresholds=20)


def test_scores_are_those_of_pysteps(report):
    verification = pytest.importorskip("pysteps.verification")
    members, truth = FUTURES[0, :, 1, ..., 0], TRUTH[0, 3, ..., 0]
    ours, known = report.model, ~np.isnan(truth)
    assert ours.crps[1] == pytest.approx(verification.CRPS(members, truth), rel=1e-4)
    scores = verification.det_cat_fct(members.mean(axis=0)[known], truth[known], 20)
    for name in ("CSI", "POD", "FAR", "BIAS"):
        assert ours.values[f"{name.lower()}_20"][1] == pytest.approx(scores[name])
    both, truths = FUTURES[0, ..., 0].reshape(7, 80, 50), TRUTH[0, 2:, ..., 0].reshape(80, 50)
    found = report.to_dict()["model"]
    np.testing.assert_allclose(found["rank_histogram"], verification.rankhist(both, truths), atol=1e-3)


def test_the_brier_score_and_reliability_are_those_of_scikit_learn(report):
    from sklearn.calibration import calibration_curve
    from sklearn.metrics import brier_score_loss

    known = ~np.isnan(TRUTH[0, 2:])
    chance, happened = (FUTURES[0] >= 20).mean(axis=0), TRUTH[0, 2:] >= 20
    assert report.model.brier_20[0] == pytest.approx(
        brier_score_loss(happened[0][known[0]], chance[0][known[0]])
    )
    observed, given = calibration_curve(happened[known], chance[known], n_bins=100)
    found = report.to_dict()["model"]["reliability"]["20"]
    np.testing.assert_allclose([found["chance"], found["observed"]], [given, observed])


def test_one_forecast_counts_as_one_member_and_the_report_is_drawn(report):
    assert report.models[1].crps == pytest.approx(report.models[1].mae)
    assert report.models[1].spread_error == [None, None]
    assert "one has no members" in str(report) and "Brier 20 dBZ" in str(report)
    assert report.figures()["calibration.png"].std() > 0


@pytest.mark.parametrize("width", [1, 0.5])
def test_members_drawn_as_the_truth_is_have_a_flat_histogram_and_narrow_ones_do_not(width):
    clips = np.random.default_rng(1).normal(0.5, 0.05, (2, 2, 64, 64, 1)).astype("float32")

    def draw(seen, steps, members, seed):
        return np.random.default_rng(seed + 2).normal(
            0.5, 0.05 * width, (len(seen), members, steps, 64, 64, 1)
        )

    report = pk.evaluate(draw, clips, seen=1, members=4)
    ranks = report.to_dict()["model"]["rank_histogram"]
    assert report.model.spread_error == pytest.approx(width * np.sqrt(1.25 / (1 + width**2 / 4)), rel=0.03)
    assert (np.ptp(ranks) < 0.03) == (width == 1)
    if width == 1:  # The CRPS of a normal distribution, and what four members add to it.
        assert report.model.crps == pytest.approx(1.25 * 0.05 / np.sqrt(np.pi), rel=0.03)
