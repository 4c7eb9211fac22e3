import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from precnet_keras.evaluation.baselines import extrapolate_flow


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_flow_carries_a_steady_drift_on(channels):
    time, y, x, channel = np.ogrid[:5, :40, :48, :channels]
    y, x = y + time, x - 2 * time
    frames = (0.5 + 0.2 * np.sin(x / 4 + channel / 3) + 0.2 * np.cos(y / 3)).astype("float32")
    inside = np.s_[:, 10:-10, 12:-12]
    np.testing.assert_allclose(
        extrapolate_flow(frames[None, :2], 3)[0][inside], frames[2:][inside], atol=0.02
    )


@pytest.mark.parametrize("seed", range(4))
def test_flow_carries_a_blob_over_flat_ground_and_leaves_that_flat(seed):
    random = np.random.default_rng(seed)
    blob, frames = (
        np.clip(2 * gaussian_filter(random.normal(size=(20, 20)), 2) + 0.4, 0, 1),
        np.zeros((5, 64, 64)),
    )
    for t, frame in enumerate(frames):
        frame[10 + t : 30 + t, 8 + 2 * t : 28 + 2 * t] = blob
    frames = frames[..., None].astype("float32")
    forecast = extrapolate_flow(frames[None, :2], 3)[0]
    assert np.square(forecast - frames[2:]).mean() < 0.25 * np.square(frames[1] - frames[2:]).mean()
    assert forecast[:, 45:].max() == 0 and forecast[:, :, 45:].max() == 0


@pytest.mark.real_data
@pytest.mark.slow
@pytest.mark.parametrize(("event", "theirs"), [("swiss_2016", 6.07), ("finland_2017", 3.66)])
def test_flow_on_radar_is_within_a_tenth_of_the_extrapolation_of_pysteps(shared, event, theirs):
    """Their RMSE in dBZ at 30 minutes is of pysteps 1.21, with Lucas-Kanade flow on the last four scans."""
    scans = np.load(shared / f"data/radar/test/{event}.npy").astype("float32")[..., None]
    errors = [
        60 * extrapolate_flow(scans[None, seen - 2 : seen] / 60, 6)[0, 5] - scans[seen + 5]
        for seen in (10, 16, 22, 28)
    ]
    assert np.sqrt(np.nanmean(np.square(errors))) < 1.1 * theirs
