"""Tables of signals as people save them, and the row that each frame gets."""

import numpy as np
import pytest

from precnet_keras.data_utils import FrameSet, InputError, SequenceGenerator, open_data
from tests.support.footage import assert_refused, numbered, write_images, write_video

ROWS = np.array([[0.5 * t - 1.25, 100 + t] for t in range(6)], "float32")
CLEAN = "steer,speed\n" + "".join(f"{a},{b}\n" for a, b in ROWS)


def signals_of(source, signals, **options):
    with open_data(source, signals=signals, **options) as frames:
        return frames.format.signals, frames.read_signals(0, len(frames))


@pytest.fixture
def video(tmp_path):
    write_video(tmp_path / "lap.mkv", numbered(6))
    return tmp_path / "lap.mkv"


def table(folder, text, name="lap.csv", encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


FORMS = {
    "clean": (CLEAN, "utf-8"),
    "windows": (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
    "unicode text": (CLEAN.replace(",", "\t"), "utf-16"),
    "decimal commas": (CLEAN.replace(",", ";").replace(".", ","), "utf-8"),
    "title and empty rows": (f"Lap 3,\n,\n{CLEAN},\n\n", "utf-8"),
    "spaces and quotes": (CLEAN.replace(",", ", ").replace("steer", '"steer"'), "utf-8"),
    "index and text": (
        ",file,steer,speed\n" + "".join(f"{t},frame_{t}.png,{a},{b}\n" for t, (a, b) in enumerate(ROWS)),
        "utf-8",
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_table_reads_alike_however_it_was_saved(video, tmp_path, form):
    text, encoding = FORMS[form]
    names, rows = signals_of(video, table(tmp_path, text, encoding=encoding))
    assert names == ("steer", "speed")
    np.testing.assert_array_equal(rows, ROWS)


def test_rows_follow_thinned_frames_and_gaps_are_missing(video, tmp_path):
    _, rows = signals_of(video, table(tmp_path, CLEAN.replace("-0.25", "")), fps=5)
    np.testing.assert_array_equal(rows, [[-1.25, 100], [np.nan, 102], [0.75, 104]])


def test_a_frame_gets_the_latest_timed_row_and_never_a_later_or_a_stale_one(video, tmp_path):
    times = [0.0, 0.04, 0.08, 0.12, 0.16, 0.2, 0.24, 0.28, 0.52]
    text = "Time (s),gyro\n" + "".join(f"{time},{at}\n" for at, time in enumerate(times))
    np.testing.assert_array_equal(
        signals_of(video, table(tmp_path, text))[1][:, 0], [0, 2, 5, 7, np.nan, np.nan]
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "1,2\n", "has 7 rows, but .* has 6 frames"),
        (CLEAN.partition("\n")[2], "needs a row of names"),
        (CLEAN.replace("102.0", "102 km/h"), "Line 4 .* '102 km/h' for speed"),
        (CLEAN.replace("102.0", "102,0"), "Line 4 .* more cells"),
        (CLEAN.replace("speed", "Steer"), "two columns for 'Steer'"),
        (CLEAN.replace("speed", "seconds"), "run from 100 to 105"),
        (CLEAN.replace("speed", "time_ms"), "Give them as `seconds`"),
    ],
)
def test_a_table_that_does_not_fit_is_refused_with_the_cause(video, tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        signals_of(video, table(tmp_path, text))


def test_tables_beside_videos_and_folders_are_stored_and_generated(precnet, video, tmp_path, out):
    write_images(tmp_path / "walk", numbered(6))
    table(tmp_path, CLEAN, "LAP.CSV")
    command = ("prepare", video, tmp_path / "walk", "--signals", "beside", "--size", "16x24", "--out", out)
    assert_refused(precnet(*command), out, "walk.csv")
    table(tmp_path, CLEAN.replace(",1", ",2"), "walk.csv")
    assert "the signals steer, speed" in precnet(*command).out
    assert "Passed over" not in precnet("prepare", tmp_path, *command[3:-1], tmp_path / "whole").out
    with FrameSet(out / "X_train.hkl") as frames:
        np.testing.assert_array_equal(
            frames.read_signals(0, 12, ["SPEED"])[:, 0], [*range(100, 106), *range(200, 206)]
        )
        with pytest.raises(InputError, match="needs the signal 'brake'"):
            frames.read_signals(0, 1, ["brake"])
        batch, _ = SequenceGenerator(frames, nt=5, batch_size=2)[0]
        np.testing.assert_array_equal(batch["signals"], [ROWS[:5], ROWS[1:]])
        assert SequenceGenerator(frames, nt=5, signals=False)[0][0].ndim == 5


def test_a_kitti_drive_has_its_turns_and_speed_from_oxts(tmp_path):
    write_images(tmp_path / "image_02/data", numbered(3), "{:010}.png")
    (oxts := tmp_path / "oxts/data").mkdir(parents=True)
    for picture, yaw in zip(
        sorted((tmp_path / "image_02/data").iterdir()), (3.0, 3.1, 3.2 - 2 * np.pi), strict=True
    ):
        fields = np.arange(30.0)
        fields[5] = yaw
        (oxts / f"{picture.stem}.txt").write_text(" ".join(map(str, fields)))
    names, rows = signals_of(tmp_path / "image_02/data", "beside")
    assert names == ("d_roll", "d_pitch", "d_yaw", "speed", "wx", "wy", "wz")
    np.testing.assert_allclose(
        rows, [[np.nan] * 3 + [8, 17, 18, 19]] + [[0, 0, 0.1, 8, 17, 18, 19]] * 2, atol=1e-6
    )
