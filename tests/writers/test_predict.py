import base64
import io
import re
import tracemalloc

import av
import numpy as np
import pytest
import tifffile
from PIL import Image

import precnet_keras as pk
from precnet_keras.data_utils import FrameFormat, InputError
from precnet_keras.data_utils.transforms import resize
from precnet_keras.evaluation import write_predictions
from tests.support.footage import write_images, write_video
from tests.support.scoring import RGB, SIZE, noise, store
from tests.support.weather import START, dataset, rain


@pytest.fixture
def compiled(model, monkeypatch):
    """Commands get the shared model in place of a new copy, which would be compiled again."""
    monkeypatch.setattr("precnet_keras.inference.forecaster.load_model", {str(RGB): model}.get)


def test_numbers_line_up_with_the_frames_in_the_sources_units(model, tmp_path):
    frames = noise(6).astype(np.int16) * 3 - 200
    np.save(tmp_path / "rain.npy", frames)
    radar = model.variant(frame_format=FrameFormat(*SIZE, scale=1000, offset=-300))
    assert write_predictions(radar, tmp_path / "rain.npy", tmp_path / "out.npy", 3)[1:] == (6, 3)
    clip = (frames[None] + 300) / np.float32(1000)
    expected = np.concatenate([model.predict(clip, verbose=0)[0], pk.forecast(model, clip, 3)[0]])
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), expected * 1000 - 300, atol=0.02)


def test_a_stretch_is_predicted_after_ten_frames_and_its_future_is_not_seen(model, tmp_path):
    frames = noise(25, seed=1)
    data = store(tmp_path, noise(3), frames)
    write_predictions(model, data, tmp_path / "out.tif", 2, start=14, frames=1, recording="take1")
    expected = [*pk.forecast(model, frames[None, 4:14])[0], *pk.forecast(model, frames[None, 4:15], 2)[0]]
    np.testing.assert_allclose(tifffile.imread(tmp_path / "out.tif"), np.multiply(expected, 255), atol=1e-3)


def test_a_strip_ends_with_the_last_frames_and_the_forecast(model, tmp_path):
    colours = noise(9, (1, 1))
    frames = np.broadcast_to(colours, (9, *SIZE, 3))
    write_predictions(model, store(tmp_path, frames), tmp_path / "out.png", 2)
    picture = np.asarray(Image.open(tmp_path / "out.png"))
    areas = [(picture == colour).all(-1) for colour in colours]
    assert [area.sum() > 1000 for area in areas] == [False] * 4 + [True] * 5
    lefts = [area.any(0).argmax() for area in areas[4:]]
    assert lefts == sorted(lefts)
    last = np.rint(pk.forecast(model, frames[None], 2)[0, 1] * 255)
    top = areas[-1].any(1).nonzero()[0][-1] + 7
    np.testing.assert_array_equal(picture[top : top + 130 : 10, -196:-6:10], last)


def test_a_movie_plays_every_recording_at_its_rate(precnet, compiled, tmp_path):
    data, out = store(tmp_path, noise(3), noise(2), fps=12.5), tmp_path / "é x.MP4"
    outcome = precnet("predict", data, "--model", RGB, "--out", out, "--steps", 2)
    assert outcome[:2] == (0, f"Wrote {out}: 5 frames predicted and 4 forecast.\n")
    with av.open(str(out)) as movie:
        assert [frame.time for frame in movie.decode(video=0)] == pytest.approx(np.arange(9) / 12.5)


def test_a_gif_is_not_held_in_memory(model, tmp_path):
    data, peaks = store(tmp_path, noise(20) // 128 * 255), []
    write_predictions(model, data, tmp_path / "warm.gif", 0, frames=1)
    for count in (3, 20):
        tracemalloc.start()
        write_predictions(model, data, tmp_path / f"{count}.gif", 0, frames=count)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.avi", {}, "must end in one of"),
        ("X.gif", {}, "already exists"),
        ("new/a.gif", {"start": 3}, "no frame from number 3"),
        ("new/a.npy", {"start": 3}, "no frame from number 3"),
        ("a.png", {"start": 3}, "no frame from number 3"),
        ("a.png", {"frames": 500}, "505 frames wide"),
        ("a.gif", {"recording": "x"}, "no recording 'x'. It has: take0"),
        ("a.gif", {"play_fps": 60}, "cannot play at 60 fps"),
        ("a.gif", {"show": "depth"}, "no 'depth' to show"),
        ("a.gif", {"show": "uncertainty"}, "has no uncertainty"),
        ("a.npy", {"show": ["actual", "predicted"]}, "can show one thing"),
        ("a.nc", {"steps": 0}, "only the forecast|netcdf extra"),
    ],
)
def test_bad_requests_leave_nothing_behind(model, tmp_path, name, options, message):
    data = store(tmp_path, noise(3))
    (tmp_path / "X.gif").write_text("mine")
    before = set(tmp_path.iterdir())
    with pytest.raises(InputError, match=message):
        write_predictions(model, data, tmp_path / name, **options)
    assert set(tmp_path.iterdir()) == before


def test_an_array_in_a_notebook_shows_inline_and_its_cell_can_run_again(model, tmp_path):
    frames, out = noise(3), tmp_path / "a&b.gif"
    write_predictions(model, frames, out, 0)
    page = write_predictions(model, frames, out, 1)._repr_html_()
    with Image.open(io.BytesIO(base64.b64decode(re.search('base64,(.*?)"', page)[1]))) as gif:
        assert gif.n_frames == 4
    assert "a&amp;b.gif: 3 frames predicted and 1 forecast" in page


def test_axes_and_variable_reach_the_reader(precnet, compiled, model, tmp_path):
    clips, out = noise(8).reshape(2, 4, *SIZE, 3), tmp_path / "out.npy"
    np.savez(tmp_path / "a.npz", other=noise(4, seed=1), clips=clips.transpose(1, 0, 4, 2, 3))
    reading = "--variable", "clips", "--axes", "TNCHW", "--size", "13x19"
    assert precnet("predict", tmp_path / "a.npz", "--model", RGB, "--out", out, *reading).status == 0
    np.testing.assert_allclose(np.load(out)[4:], pk.forecast(model, clips[:1], 5)[0] * 255, atol=1e-3)
    assert "already exists" in precnet("predict", tmp_path / "a.npz", "--out", out, *reading).err


def test_a_strip_leaves_out_the_blank_first_prediction(model, tmp_path):
    assert write_predictions(model, noise(3), tmp_path / "a.png", 1)[1:] == (2, 1)
    assert write_predictions(model, noise(3), tmp_path / "a.png", 1, start=1)[1:] == (2, 1)


def test_predictions_alone_as_pictures_and_as_a_movie(precnet, compiled, model, tmp_path):
    frames, folder, movie = noise(3), tmp_path / "frames", tmp_path / "alone.mp4"
    data = store(tmp_path, frames)
    assert precnet("predict", data, "--model", RGB, "--out", folder, "--steps", 2).status == 0
    pictures = [np.asarray(Image.open(folder / f"{number:06}.png")) for number in (3, 4)]
    np.testing.assert_array_equal(pictures, np.rint(pk.forecast(model, frames[None], 2)[0] * 255))
    assert precnet("predict", data, "--model", RGB, "--out", movie, "--show", "predicted").status == 0
    with av.open(str(movie)) as file:
        assert [(frame.height, frame.width) for frame in file.decode(video=0)] == [(14, 20)] * 8


@pytest.mark.parametrize(("fit", "left"), [("crop", 0), ("stretch", 255)])
def test_the_fit_decides_whether_the_edges_are_kept(model, tmp_path, fit, left):
    frames = np.zeros((2, 26, 114, 3), np.uint8)
    frames[:, :, :30] = 255
    write_images(tmp_path / "wide", frames)
    write_predictions(model, tmp_path / "wide", tmp_path / "a.npy", 1, size=SIZE, fit=fit)
    seen = np.stack([resize(frame, SIZE, fit) for frame in frames])
    assert seen[0, 0, 0, 0] == left
    np.testing.assert_allclose(
        np.load(tmp_path / "a.npy")[2], pk.forecast(model, seen[None])[0, 0] * 255, atol=1e-3
    )


def test_a_forecast_of_measurements_has_one_channel_and_marks_what_is_never_measured(model, tmp_path):
    values = rain(4)
    values[3, 8:] = np.nan  # These were measured before, so they are forecast.
    np.save(tmp_path / "rain.npy", np.nan_to_num(values, nan=-9999))
    write_predictions(model, tmp_path / "rain.npy", tmp_path / "out.npy", 2, missing=-9999)
    expected = 50 * pk.forecast(model, values[None, ..., None] / 50, 2)[0]
    expected[:, :3, :4] = np.nan
    np.testing.assert_allclose(np.load(tmp_path / "out.npy")[4:], expected, atol=1e-4)


@pytest.mark.parametrize("shrink", [1, 2])
def test_a_netcdf_forecast_keeps_its_coordinates_and_is_not_taken_for_footage(model, tmp_path, shrink):
    xarray = pytest.importorskip("xarray")
    source = dataset(rain(4, (13 * shrink, 19 * shrink)))
    source = source.assign_coords(
        lat=source.y / 100 + source.x / 1000, crs=((), 0, {"grid_mapping_name": "x"})
    )
    source.rain.encoding["grid_mapping"] = "crs"
    source.to_netcdf(tmp_path / "rain.nc")
    for out in ("out.npy", "out.nc", "out.nc"):
        write_predictions(model, tmp_path, tmp_path / out, 2, frames=3, size=SIZE)
    with xarray.open_dataset(tmp_path / "out.nc", decode_coords="all") as forecast:
        np.testing.assert_array_equal(forecast.rain, np.load(tmp_path / "out.npy")[3:, ..., 0])
        np.testing.assert_array_equal(forecast.time, START + np.array([15, 20], "m8[m]"))
        assert forecast.forecast_reference_time == START + np.timedelta64(10, "m")
        expected = source.coarsen(y=shrink, x=shrink).mean()
        for name in ("x", "y", "lat"):
            np.testing.assert_allclose(forecast[name], expected[name])
        assert (forecast.rain.units, forecast.y.units, forecast.crs.grid_mapping_name) == ("dBZ", "km", "x")


@pytest.mark.slow
def test_a_model_that_moves_pixels_predicts_the_whole_picture_at_its_size(motion, pan, tmp_path):
    small = motion.variant(frame_format=FrameFormat(64, 80))
    frames = pan(5).repeat(2, axis=1).repeat(2, axis=2)
    source = write_images(tmp_path / "large", frames[:4])
    write_predictions(small, source, tmp_path / "out.npy", 1)
    forecast = np.load(tmp_path / "out.npy")[4]
    assert forecast.shape == (128, 160, 3)
    assert np.mean((forecast - frames[4]) ** 2) < 0.5 * np.mean((frames[3] - np.float32(frames[4])) ** 2)
    write_predictions(small, source, tmp_path / "crop.npy", 1, fit="crop")
    assert np.load(tmp_path / "crop.npy").shape == (5, 64, 80, 3)


class Doubtful:
    """A stream that predicts grey, and expects an error that grows from left to right."""

    def __init__(self, model, units, clamp, steps):
        self.reset = lambda: None

    def step(self, frame, signals=None):
        ramp = np.linspace(0, 0.5, frame.shape[1], dtype="f4")[:, None]
        return {
            "Ahat0": np.full_like(frame, 0.5),
            "uncertainty": np.broadcast_to(ramp, (*frame.shape[:2], 1)),
        }

    def extrapolate(self, signals):
        return iter(())


def test_the_default_model_keeps_a_videos_rate_and_others_thin_it(motion, model, tmp_path, monkeypatch):
    monkeypatch.setattr("precnet_keras.inference.forecaster.NetworkStream", Doubtful)
    source = write_video(tmp_path / "clip.mkv", np.zeros((12, 16, 16, 3), "uint8"), rate=30)

    def frames(model, **options):
        write_predictions(model, source, tmp_path / "out.npy", 0, **options)
        return len(np.load(tmp_path / "out.npy"))

    assert (frames(motion), frames(motion, fps=10), frames(model)) == (12, 4, 4)


def test_uncertainty_is_drawn_and_large_panels_are_shrunk(motion, tmp_path, monkeypatch):
    monkeypatch.setattr("precnet_keras.inference.forecaster.NetworkStream", Doubtful)
    source = write_images(tmp_path / "wide", np.zeros((2, 90, 1600, 3), np.uint8))
    write_predictions(motion, source, tmp_path / "a.npy", 0, show="uncertainty")
    np.testing.assert_allclose(
        np.load(tmp_path / "a.npy")[1, 0, :, 0], np.linspace(0, 127.5, 1600), atol=1e-4
    )
    write_predictions(motion, source, tmp_path / "maps", 0, show="uncertainty")
    drawn = np.asarray(Image.open(tmp_path / "maps/000001.png"))
    assert drawn.shape == (90, 1600, 3) and drawn[0, 0].sum() < 10 and drawn[0, -1].sum() > 600
    for name, show, width in (
        ("a.gif", "predicted", 640),
        ("b.gif", ["actual", "uncertainty"], 2 * 400 + 18),
    ):
        write_predictions(motion, source, tmp_path / name, 0, show=show)
        with Image.open(tmp_path / name) as gif:
            assert gif.width == width


def test_grey_pictures_are_written_as_grey_by_a_colour_model(model, pan, tmp_path):
    grey = pan(3)[:, :8, :12, 0]
    write_predictions(model, write_images(tmp_path / "grey", grey), tmp_path / "a.npy", 0)
    want = 255 * np.array(model(grey[None, ..., None]))[0]
    np.testing.assert_allclose(np.load(tmp_path / "a.npy"), want, atol=1e-3)
