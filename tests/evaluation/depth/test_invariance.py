import json

import numpy as np
import pytest

import precnet_keras as pk
from precnet_keras.data_utils import sinav
from precnet_keras.evaluation.depth import measure_invariance
from tests.support.footage import assert_refused

SETTINGS = sinav.Settings(size=(8, 12), frames=3)
SHADOWS = sinav.Split("test", 2, SETTINGS, "shadows", channels=["depth"])
BY_HAND = "import numpy as np\n\ndef flat(frames):\n    return np.full((len(frames), 1, 1), 10)\n"


@pytest.mark.slow
def test_errors_and_drift_are_those_of_each_world_at_each_level(delayed, tmp_path):
    def brightness(frames):
        return 1 + 30 * frames[..., 0]

    report = measure_invariance({"net": delayed, "own": brightness}, SHADOWS, skip=2)
    clips = [list(clip.frames) for clip in sinav.render_levels(SHADOWS.world(1), "shadows")]
    truth = clips[8][2].extras["depth"] / 256
    ratios = (brightness(clips[8][2].pixels / 255) / np.maximum(truth, 1e-3))[(truth > 0) & (truth < 80)]
    assert report.errors["shadows"]["own"]["abs_rel"][1, 8] == pytest.approx(abs(ratios - 1).mean(), rel=1e-5)

    usual, dim = pk.probe(delayed, [[frame.pixels for frame in clips[at]] for at in (4, 0)], "R1")["R1"][
        :, -1
    ]
    expected = np.linalg.norm(dim - usual) / np.linalg.norm(usual - usual.mean(axis=(0, 1)))
    drift = report.drift["shadows"]
    assert drift["net"]["R1"][1, [0, 4]] == pytest.approx([expected, 0], rel=1e-3)
    assert list(drift) == ["net"] and set(drift["net"]) == {"R0", "R1", "Rd0"}

    first, second = report.errors["shadows"]["own"]["rmse_log"][:, 0]
    assert f"{(first + second) / 2:.3f} +/- {12.7062 * abs(first - second) / 2:.3f}" in str(report)
    assert [path.name for path in report.save_figures(tmp_path)] == ["errors.png", "drift.png", "shadows.png"]


@pytest.mark.slow
def test_a_model_that_follows_the_camera_drifts_only_in_its_representations():
    report = measure_invariance(
        "preludenet_motion", sinav.Split("test", 1, SETTINGS, channels=["depth"]), skip=2
    )
    drift = report.drift["illumination"]["preludenet_motion"]
    assert set(drift) == {"R5", "Rd4", "Rd3", "Rd2"}
    assert all(each[0, 4] == 0 < each[0, 0] for each in drift.values())


def test_the_command_takes_a_function_and_stored_or_rendered_worlds(precnet, tmp_path, out):
    (tmp_path / "my method.py").write_text(BY_HAND)
    common = "invariance", f"{tmp_path}/my method.py:flat", "--skip", 1, "--json"
    sinav.save(tmp_path / "sim", [SHADOWS, sinav.Split("train", 1, SETTINGS, channels=["depth"])])
    stored = json.loads(precnet(*common, "--data", tmp_path / "sim", "--mean-of", tmp_path / "sim").out)
    rendered = json.loads(precnet(*common, "--worlds", 2, "--frames", 3, "--size", "8x12").out)
    ours, mean = stored["errors"]["shadows"].values()
    assert [[*each.values()] for each in rendered["errors"].values()] == [[ours], [ours]]
    assert len(set(ours["rmse"]["mean"])) == 1 and mean != ours
    assert_refused(precnet(*common, "--data", tmp_path / "sim/X_train.hkl"), out, "X_train.hkl", "ten levels")
    assert_refused(precnet(*common, "--frames", 1, "--figures", out), out, "skip")


def test_a_model_without_depth_is_refused_by_name(model):
    with pytest.raises(ValueError, match="flat does not estimate depth"):
        measure_invariance({"flat": model}, SHADOWS, skip=2)
