import json
import tracemalloc

import numpy as np
import pytest

import precnet_keras as pk
from precnet_keras.data_utils import FrameFormat, FrameSet, InputError, SequenceGenerator
from tests.support.scoring import GREY, RGB, SIZE, noise, repeat_last, store


def test_next_frame_scores_the_eleventh_frame_of_clips_within_recordings(model, tmp_path):
    first, short, last = noise(25), noise(10, seed=1), noise(11, seed=2)
    report = pk.evaluate(model, store(tmp_path, first, short, last))
    clips = np.stack([first[:11], first[11:22], last]) / np.float32(255)
    errors = ((model.predict(clips, verbose=0) - clips)[:, 10] ** 2).mean((1, 2, 3))
    assert report.clips == 3
    assert report.model.mse == pytest.approx(errors.mean(), rel=1e-4)
    assert report.model.psnr == pytest.approx(np.mean(-10 * np.log10(errors)), rel=1e-4)
    assert report.copy_last.mse == pytest.approx(np.mean((clips[:, 10] - clips[:, 9]) ** 2))
    for fact in ("next-frame", "13x19x3 at 10 fps", "sigma 1.5", "Optical flow", "1 of 3 recordings"):
        assert fact in str(report)


def test_multi_frame_scores_each_horizon_without_showing_its_frames(model):
    clips = noise(50).reshape(2, 25, *SIZE, 3)
    report = pk.evaluate(model, clips, "multi-frame")
    unseen = clips[:, 10:] / 255
    for scores, guess in (
        (report.model, pk.forecast(model, clips[:, :10], 15)),
        (report.copy_last, clips[:, 9:10] / 255),
    ):
        assert scores.mse == pytest.approx(((guess - unseen) ** 2).mean((0, 2, 3, 4)), rel=1e-5)
    assert len(report.flow.ssim) == 15
    last_row = next(line for line in str(report).splitlines() if line.startswith("15 "))
    assert last_row.split()[1::5] == [
        f"{s.mse[14]:.5f}" for s in (report.model, report.copy_last, report.flow, report.constant)
    ]


def test_overlap_horizon_and_silence(model):
    frames = noise(14)
    report = pk.evaluate(model, frames[None], "multi-frame", horizon=2, overlap=True, silence="Rtd1")
    clips = np.stack([frames[at : at + 12] for at in range(3)]) / 255
    plain, silenced = (
        ((pk.forecast(model, clips[:, :10], 2, clamp) - clips[:, 10:]) ** 2).mean((0, 2, 3, 4))
        for clamp in (None, {"Rtd1": 0})
    )
    assert report.model.mse == pytest.approx(silenced, rel=1e-5)
    assert report.model.mse != pytest.approx(plain, rel=1e-4)
    assert "3 overlapping clips" in str(report)
    assert "Held at zero: Rtd1" in str(report)


def test_every_form_of_data_gives_one_answer(model, tmp_path):
    frames = noise(22)
    path = store(tmp_path / "set", frames)
    np.save(tmp_path / "raw.npy", frames)
    expected = pk.evaluate(model, tmp_path / "raw.npy", size=SIZE).model
    with FrameSet(path) as opened:
        clips = frames.reshape(2, 11, *SIZE, 3)
        for data in (
            path,
            str(path.parent),
            opened,
            SequenceGenerator(opened, nt=4),
            clips,
            clips / 255,
            frames,
        ):
            assert pk.evaluate(model, data).model.mse == pytest.approx(expected.mse)


def test_a_callers_set_is_left_as_it_was(model, tmp_path):
    grey = noise(11, channels=1)
    with FrameSet(store(tmp_path, grey)) as opened:
        assert pk.evaluate(model, opened).model == pk.evaluate(model, grey[None]).model
        assert opened.read(0, 1).shape[-1] == 1


def test_measurements_are_scored_in_the_models_units(model, tmp_path):
    frames = noise(11).astype(np.int16) * 2 - 100
    wide = model.variant(frame_format=FrameFormat(*SIZE, scale=2000, offset=-500))
    report = pk.evaluate(wide, store(tmp_path, frames))
    assert report.copy_last.mse == pytest.approx(np.mean(((frames[10] - frames[9]) / 2000) ** 2))
    with pytest.raises(InputError, match="different ranges"):
        pk.evaluate([wide, model], tmp_path)


def test_notes_on_training_data_and_frame_rate(model, tmp_path):
    with FrameSet(store(tmp_path, noise(11), noise(11, seed=1))) as frames:
        prints = [frames.fingerprint(frames.recordings[1])]
    trained = model.variant(trained_on=prints, frame_format=FrameFormat(fps=25))
    report = pk.evaluate({"fresh": model, "old": trained}, tmp_path)
    assert report.trained_on == {"fresh": [], "old": ["take1"]}
    assert "old was trained on 1 of the 2 recordings scored (take1)" in str(report)
    assert "old was trained at 25 fps, but is scored at 10 fps" in str(report)
    assert "fresh was trained" not in str(report)


def test_still_footage_counts_its_capped_frames(model):
    report = pk.evaluate(model, noise(1).repeat(22, 0)[None])
    assert (report.copy_last.psnr, report.copy_last.psnr_capped, report.model.psnr_capped) == (100, 2, 0)
    assert "Copy last frame: PSNR is at its cap for 2 of 2 frames" in str(report)
    assert "worse than copying" in str(report)


def test_grey_frames_smaller_than_the_window_have_no_ssim(tmp_path):
    report = pk.evaluate(GREY, noise(12, (1, 9), 1)[None], "multi-frame", horizon=2)
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["flow"]["ssim"] == [None, None]
    assert "There is no SSIM" in str(report)
    assert all(path.is_file() for path in report.save_figures(tmp_path))


@pytest.mark.slow
def test_memory_does_not_grow_with_the_set(model, tmp_path, monkeypatch):
    monkeypatch.setattr("psutil.cpu_count", lambda: 1)
    pk.evaluate(model, noise(11)[None])
    peaks = []
    for clips in (4, 20):
        path = store(tmp_path / str(clips), noise(11 * clips))
        tracemalloc.start()
        pk.evaluate(model, path)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 0.5 * noise(11 * 16).astype("float32").nbytes


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (noise(11)[None, None], {}, "shape"),
        (noise(11)[None] * 1.0, {}, r"floats in \[0, 1\]"),
        (noise(11)[None] * np.nan, {}, "NaN"),
        (noise(11, channels=2)[None], {}, "has 2 channels"),
        (noise(13)[None], {"protocol": "multi-frame"}, "needs 25. A horizon of 3 would fit"),
        (noise(11)[None], {"protocol": "next"}, "no protocol 'next'"),
        (noise(11)[None], {"seen": 0}, "seen must be 1 or more"),
        (noise(11)[None], {"metrics": ["fid"]}, "no metric 'fid'. Choose from mae, mse"),
        (noise(11)[None], {"metrics": [pk.Metric("name", np.vdot)]}, "'name' is taken"),
        (noise(11)[None], {"metrics": ["mae", pk.Metric("mae", np.vdot)]}, "'mae' is taken"),
        (noise(11)[None], {"metrics": np.subtract}, "subtract must return one number"),
        (noise(11)[None], {"metrics": lambda a, b: None}, "must return one number"),
        (noise(11)[None], {"horizon": 4}, "needs the multi-frame"),
        (noise(11)[None], {"silence": ["R9"]}, "no unit 'R9'. Its units are: .*Rtd0"),
    ],
)
def test_bad_requests(model, data, options, message):
    with pytest.raises(InputError, match=message):
        pk.evaluate(model, data, **options)


def test_models_that_cannot_be_scored(model):
    with pytest.raises(InputError, match="same channels"):
        pk.evaluate([model, pk.build_model("precnet", channels=2, widths=[2])], noise(11)[None])
    broken = pk.load_model(RGB)
    broken.set_weights([weight * np.nan for weight in broken.get_weights()])
    with pytest.raises(InputError, match="predicts NaN"):
        pk.evaluate(broken, noise(11)[None])


@pytest.mark.slow
@pytest.mark.real_data
def test_baselines_on_the_test_drives(shared):
    report = pk.evaluate(repeat_last, shared / "data/driving/test", size=(128, 160))
    rounded = [(round(s.mse, 5), round(s.psnr, 2), round(s.ssim, 3)) for s in (report.copy_last, report.flow)]
    assert (report.clips, rounded) == (17, [(0.03081, 15.44, 0.438), (0.00793, 21.55, 0.754)])


def test_fewer_frames_seen_and_the_mean_over_the_horizon(model):
    clips = noise(10).reshape(2, 5, *SIZE, 3)
    report = pk.evaluate(model, clips, "multi-frame", seen=2, horizon=3, metrics=["mae"])
    errors = pk.forecast(model, clips[:, :2], 3) - clips[:, 2:] / 255
    assert report.model.mae == pytest.approx(abs(errors).mean((0, 2, 3, 4)), rel=1e-5)
    means = {"mse": np.square(errors).mean(), "mae": abs(errors).mean()}
    assert report.to_dict()["model"]["horizon_mean"] == pytest.approx(means, rel=1e-5)
    assert f"| Mean | {means['mse']:.5f} / {means['mae']:.5f} |" in report.to_markdown()
    assert report.to_dict()["seen"] == 2 and "2 frames seen" in str(report)


def test_a_forecast_that_fades_to_black_beats_copying_but_not_the_constant():
    clips = np.float32(noise(26).reshape(2, 13, *SIZE, 3) > 230)  # sparse, and unrelated from frame to frame

    def fading(seen, steps):
        return np.concatenate([clips[(clips[:, :10] == seen).all((1, 2, 3, 4)), 10:11], 0 * seen[:, :2]], 1)

    report = pk.evaluate(fading, clips, "multi-frame", horizon=3)
    colours = clips[:, :10].mean((1, 2, 3), keepdims=True)
    assert report.constant.mse == pytest.approx(
        np.square(clips[:, 10:] - colours).mean((0, 2, 3, 4)), rel=1e-4
    )
    assert report.model.mse[2] < report.copy_last.mse[2]
    assert "fading does no better in MSE than a constant colour at these horizons: 2, 3." in report.notes


def test_a_users_metrics_per_frame_and_pooled_in_the_sources_units(tmp_path):
    rain = noise(9, channels=1).astype(np.int16) // 4 - 10
    rain[6:] //= 2  # so that pooling differs from averaging

    def counts(predicted, actual):
        guessed, wet = predicted > 20.5, actual > 20.5
        return (guessed & wet).sum(), (guessed | wet).sum()

    def bias(predicted, actual):
        predicted -= actual  # which must not reach the next metric
        return predicted.mean()

    csi = pk.Metric("csi", counts, pool=lambda hits, either: hits / either, source_units=True)
    never = pk.Metric("never", lambda *_: (0, 0), pool=np.divide)
    report = pk.evaluate(repeat_last, store(tmp_path, rain), seen=2, metrics=[bias, csi, never])
    hits, either = counts(rain[1::3], rain[2::3])
    assert report.model.csi == pytest.approx(hits / either)
    assert report.model.csi != pytest.approx(
        np.mean([np.divide(*counts(*rain[t : t + 2])) for t in (1, 4, 7)])
    )
    assert report.model.bias == pytest.approx(
        (rain[1::3] - rain[2::3]).mean() / report.format.scale, rel=1e-4
    )
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["model"]["never"] is None


def test_ms_ssim_says_when_it_has_fewer_scales():
    report = pk.evaluate(repeat_last, noise(2, (41, 50))[None], seen=1, metrics=["MS-SSIM"])
    assert "Only 3 of the 5 scales of MS-SSIM fit frames of 41x50" in str(report)


def test_saving_figures_again_replaces_only_ours(tmp_path):
    report = pk.evaluate(repeat_last, noise(2)[None], seen=1)
    assert report.save_figures(tmp_path) == report.save_figures(tmp_path) == [tmp_path / "next-frame.png"]
    (tmp_path / "next-frame.png").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        report.save_figures(tmp_path)
