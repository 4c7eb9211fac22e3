import random
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import accumulate
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from precnet_keras.data_utils import InputError, read_footage
from precnet_keras.data_utils.readers.series import sort_pictures
from tests.support.footage import levels, numbered


def runs(names):
    paths = [Path(name if name.lower().endswith((".jpg", ".png")) else f"{name}.png") for name in names]
    random.Random(0).shuffle(paths)
    return [[path.stem for path in run] for series in sort_pictures(paths).series for run in series]


def each(pattern, numbers=range(12)):
    return [pattern.format(number) for number in numbers]


@settings(max_examples=300)
@given(
    start=st.integers(-2000, 2000),
    steps=st.lists(st.integers(1, 300), min_size=1, max_size=12),
    places=st.integers(0, 3),
    spelling=st.sampled_from(["{:f}", "{:+f}", "{:012.3f}", "{:.6e}", "{:.6E}", "{:g}", "{:,f}"]),
    pattern=st.sampled_from(["{}", "t_{}", "cam2 t={}s", "run1_t_{}_left", "frame-{}", "Bild ({})"]),
)
def test_any_increasing_numbers_give_time_order(start, steps, places, spelling, pattern):
    numbers = [Decimal(number).scaleb(-places).normalize() for number in accumulate([start, *steps])]
    texts = [f"{n:f}".replace(".", ",") if spelling == "{:,f}" else spelling.format(n) for n in numbers]
    names = [pattern.format(text) for text in texts]
    assert [name for run in runs(names) for name in run] == names


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y%m%d%H%M%S",
        "%Y-%m-%d_%H-%M-%S",
        "IMG_%Y%m%d_%H%M%S",
        "cam1 %Y-%m-%dT%H.%M.%S.%f",
        "RAD_NL25_%Y%m%d%H%M",
        "Screenshot %Y-%m-%d at %H.%M.%S",
        "AQC%y%j%H%MV_00005",
    ],
)
def test_a_clock_that_turns_over_is_no_gap_but_a_missed_hour_is(spelling):
    times = [datetime(2021, 1, 31, 22, 40) + timedelta(minutes=5 * step) for step in range(50)]
    names = [time.strftime(spelling) for time in times]
    assert runs(names) == [names]
    assert runs(names[:25] + names[37:]) == [names[:25], names[37:]]


@pytest.mark.parametrize(
    "expected",
    [
        [each("{:04}", range(0, 60, 5))],
        [each("f{}", [0, 2, 5, 7, 10, 12, 15])],
        [each("f{}", [0, 1, 3, 4, 6, 7, 9])],
        [each("t{}", range(-4, 4))],
        [["t-1.5", "t-0.5", "t0.5", "t1.5"]],
        [["t_.25", "t_.5", "t_.75", "t_1", "t_1.25"]],
        [["t_0p25", "t_0p5", "t_0p75", "t_1p0"]],
        [each("{:04}", range(60)), each("{:04}", range(100, 160))],
        [each("left{}"), each("left-{}")],
        [each("take1.{}", range(1, 13))],
        [each("20200105_{:04}", range(50, 70))],
        [each("2020-01-05_12-00-05_{}", range(1, 13))],
        [["1305031102.975304", "1305031103.011214", "1305031103.043275", "1305031103.075304"]],
        [["1305031102_975", "1305031103_008", "1305031103_041", "1305031103_074"]],
        [["11-59-58", "11-59-59", "12-00-00", "12-00-01"]],
        [[f"frame_{n}_t{n / 30:.3f}" for n in range(40)]],
        [[f"cam1_{n}_{random.Random(n).randbytes(4).hex()}" for n in range(30)]],
        [each("{}_walk", range(6)) + each("{}_run", range(6, 12))],
        [["a", "b", "c"]],
        [each("{}", range(5)), each("{}", range(6, 12))],
        [each("cam0_{}"), each("cam1_{}")],
        [each("{}_cam0"), each("{}_cam1")],
        [each("{}_0"), each("{}_1")],
        [each("{}_left", range(0, 24, 2)), each("{}_right", range(1, 24, 2))],
        [each(f"img_t{{:03}}_z{z}", range(3)) for z in range(6)],
        [each(f"seq{n}_frame{{}}", range(3)) for n in range(12)],
        [each(f"{n}-{{}}", range(6)) for n in range(12)],
    ],
    ids=lambda expected: expected[-1][-1],
)
def test_names_as_cameras_and_scripts_write_them(expected):
    assert runs([name for run in expected for name in run]) == expected


@pytest.mark.parametrize(
    "pattern",
    ["{} (copy)", "{} copy 2", "{} - Copy", "{} (1)", "{} 2", "Copy of {}", "{} - Kopia", "{}_edited"],
)
def test_copies_of_frames_are_set_aside(pattern):
    frames, copies = each("img{:03}.png"), [pattern.format(stem) + ".png" for stem in ("img003", "img004")]
    found = sort_pictures(map(Path, frames + copies))
    assert (found.series, found.copies) == ([[list(map(Path, frames))]], list(map(Path, copies)))


@pytest.mark.parametrize("stray", ["img1_cover", "img0 cover", "img7"])
def test_a_stray_name_does_not_turn_a_hyphen_into_a_minus_sign(stray):
    assert runs([*each("img-{}", range(1, 9)), stray]) == [each("img-{}", range(1, 9))]


def test_extensions_part_series_only_where_numbers_repeat():
    assert runs(["0.png", "1.JPG", "2.PNG"]) == [["0", "1", "2"]]
    assert runs(each("{}.png") + each("{}.jpg")) == [each("{}")] * 2
    with pytest.raises(InputError, match="named as the same frame"):
        runs(["0", "1", "01", "2"])


@pytest.mark.parametrize("pattern", ["B2_1_{:02}d{:02}h{:02}m.png", "{}d_{}h_{}min_GFP.png"])
@given(start=st.integers(0, 3000), step=st.sampled_from([7, 20, 90, 720]))
def test_elapsed_times_in_names_give_the_order_and_the_rate(tmp_path_factory, pattern, start, step):
    folder = tmp_path_factory.mktemp("a")
    for number, frame in enumerate(numbered(6)):
        hours, minutes = divmod(start + number * step, 60)
        Image.fromarray(frame).save(folder / pattern.format(*divmod(hours, 24), minutes))
    assert levels(folder) == [[0, 1, 2, 3, 4, 5]]
    assert read_footage(folder)[0].fps == pytest.approx(1 / (60 * step))
