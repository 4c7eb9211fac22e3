import csv
import json
import multiprocessing
import signal
from concurrent.futures import ProcessPoolExecutor

import av
import numpy as np
import pytest
from PIL import Image

import precnet_keras as pk
from precnet_keras.inference.unit_stream import UnitStream
from tests.anomalies import splices
from tests.support.footage import assert_refused, write_video
from tests.support.scoring import RGB, SIZE, noise, write_movie
from tests.support.streams import piped_in, serving, transport_stream


@pytest.mark.slow
@pytest.mark.thorough
@pytest.mark.real_data
def test_spliced_events_are_found_in_clips_that_were_not_tuned_on(shared, monkeypatch):
    """Over the three seeds in docs/results.md: nine events in ten, at one false alarm a minute or fewer."""
    monkeypatch.delenv("XLA_FLAGS")  # so that the new process compiles the model as users do
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        results = pool.submit(splices.measure, shared, splices.REPORTED, (200, 201, 202)).result()
    missed, alarms, minutes = zip(*results, strict=True)
    assert sum(map(len, missed)) <= 6
    assert sum(alarms) <= sum(minutes)


@pytest.mark.slow
def test_a_cut_is_reported_in_the_sources_frames_and_seconds(motion, pan, tmp_path):
    frames = np.concatenate([pan(16), pan(8, "coffee")]).repeat(3, axis=0)  # 30 fps, of which 10 are kept
    write_movie(tmp_path / "cut $1.mp4", frames, 30)
    out = tmp_path / "out"
    [event] = pk.surprise(tmp_path / "cut $1.mp4", out, motion, size=(64, 80), video=True)
    assert (event.frame, event.seconds) == (48, pytest.approx(1.6))
    rows = list(csv.DictReader((out / "surprise.csv").read_text().splitlines()))
    assert list(rows[0]) == ["frame", "seconds", "error", "score", "recording"]
    assert [int(row["frame"]) for row in rows] == list(range(0, 72, 3))
    assert not any(float(row["score"]) for row in rows[:10])
    assert float(rows[0]["error"]) == pytest.approx(np.mean((frames[0] / 255) ** 2), rel=0.05)
    assert Image.open(out / "timeline.png").width > 500
    with av.open(out / "heatmap.mp4") as video:
        assert sum(1 for _ in video.decode(video=0)) == 24


def test_a_video_shorter_than_the_warm_up_leaves_nothing(model, pan, tmp_path):
    np.save(tmp_path / "short.npy", pan(6))
    with pytest.raises(ValueError, match=r"short\.npy has 6 frames"):
        pk.surprise(tmp_path / "short.npy", tmp_path / "out", model, size=(64, 80))
    assert [path.name for path in tmp_path.iterdir()] == ["short.npy"]


def test_an_array_can_be_scored_again_into_the_same_folder(model, out):
    for count in (12, 14):
        pk.surprise(noise(count), out, model)
    assert len((out / "surprise.csv").read_text().splitlines()) == 1 + 14


def table(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def with_flash(count, at):
    """Small dark frames, of which those from `at` on have a bright square."""
    frames = np.zeros((count, *SIZE, 3), np.uint8)
    frames[at:, 2:6, 0:4] = 255
    return frames


@pytest.fixture
def copying(monkeypatch):
    """Make every network predict the frame before, so that the scores follow from the frames alone."""

    def step(self, frame, signals=None):
        before, self._state = self._state, frame / 255 if frame.dtype == np.uint8 else frame
        return {"Ahat0": np.zeros(frame.shape) if before is None else before}

    monkeypatch.setattr(UnitStream, "step", step)


@pytest.mark.usefixtures("copying")
def test_every_recording_of_a_folder_is_scored_and_graded(precnet, tmp_path, out):
    (tmp_path / "day").mkdir()
    for name, frames in (("=a$^$", with_flash(20, 15)), ("b", with_flash(20, 20)), ("c", with_flash(4, 4))):
        write_video(tmp_path / "day" / f"{name}.mkv", frames)
    (tmp_path / "labels.csv").write_text("recording,first,last\n=a$^$,15,16\n")
    outcome = precnet(
        "surprise", tmp_path / "day", "--model", RGB, "--labels", tmp_path / "labels.csv", "--out", out
    )
    names = [row["recording"] for row in table(out / "surprise.csv")]
    assert names == ["'=a$^$.mkv"] * 20 + ["b.mkv"] * 20 + ["c.mkv"] * 4
    assert "warm-up of 10 frames: c.mkv" in outcome.err
    [event] = table(out / "events.csv")
    assert (event["frame"], event["last_frame"], event["seconds"]) == ("15", "15", "1.500")
    assert Image.open(out / event["thumbnail"]).width > 400
    # Of the 20 frames that count, one of the two marked ones stands out and the other ties with the rest.
    expected = pytest.approx({"auc": 0.75, "average_precision": (1 + 2 / 20) / 2})
    assert json.loads((out / "summary.json").read_text())["accuracy"] == {
        "score": expected,
        "frame_difference": expected,
    }
    assert "0.750" in outcome.out


@pytest.mark.usefixtures("copying")
def test_the_side_of_a_wide_frame_is_watched(motion, tmp_path, out):
    frames = np.zeros((14, 256, 640, 3), np.uint8)
    frames[12:, 100:140, 560:600] = 255
    [event] = pk.surprise(write_video(tmp_path / "wide.mkv", frames), out, motion)
    place = event.left, event.top, event.right, event.bottom
    assert place == pytest.approx((560 / 640, 100 / 256, 600 / 640, 140 / 256), abs=0.04)


@pytest.mark.usefixtures("copying")
def test_a_live_run_reports_as_it_goes_survives_a_restart_and_ends_whole_on_ctrl_c(model, out):
    """The scene changes while the server is away, which is no event, and then a square appears."""
    before, after = (each[:, :12, :18].copy() for each in (with_flash(15, 15), with_flash(40, 8) // 2 + 100))
    lines, written = [], []

    def on_event(line):
        lines.append(json.loads(line))
        written.append(len(table(out / "surprise.csv")))
        if lines[-1]["state"] == "end":
            signal.raise_signal(signal.SIGINT)

    answers = [[b"HTTP/1.0 200 OK\r\n\r\n", *transport_stream(each, 10)] for each in (before, after)]
    with serving(*answers, http=True) as (host, _):
        found = pk.surprise(f"http://me:s3cret@{host}/?key=s3cret", out, model, on_event=on_event, video=True)
    assert [(line["state"], line["frame"]) for line in lines] == [("start", 23), ("end", 23)]
    assert written == [24, 27] and (len(found), found.frames, found.reconnections) == (1, 27, 1)
    assert len((out / "events.jsonl").read_text().splitlines()) == 2 and (out / "timeline.png").exists()
    with av.open(out / "heatmap.mp4") as video:
        assert sum(1 for _ in video.decode(video=0)) == 27
    assert not any(b"s3cret" in path.read_bytes() for path in out.rglob("*.*"))


@pytest.mark.usefixtures("copying")
def test_a_pipe_prints_nothing_but_json(precnet, out):
    with piped_in(transport_stream(with_flash(16, 14)[:, :12, :18].copy(), 10)):
        outcome = precnet("surprise", "-", "--model", RGB, "--out", out)
    assert [json.loads(line)["state"] for line in outcome.out.splitlines()] == ["start", "end"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--false-alarms", "5"], "needs normal footage"),
        (["--normal", "nowhere"], "nowhere does not exist"),
        (["--normal", "rtsp://me:s3cret@127.0.0.1:1/a"], "rtsp://127.0.0.1:1 is live"),
        (["--labels", "nowhere.csv"], "nowhere.csv"),
    ],
)
def test_a_wrong_option_gets_one_line(precnet, tmp_path, out, options, words):
    np.save(tmp_path / "clip.npy", noise(12))
    assert_refused(
        precnet("surprise", tmp_path / "clip.npy", "--model", RGB, "--out", out, *options), out, words
    )
