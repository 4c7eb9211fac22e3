import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from precnet_keras.data_utils import FrameFormat
from precnet_keras.visualization.colours import Palette, depth_image, frame_image
from precnet_keras.visualization.panels import Panel, compose, with_bars, with_scale


@given(st.integers(1, 400), st.integers(1, 400), st.text(min_size=1, max_size=80))
def test_text_neither_resizes_a_picture_nor_covers_its_images(height, width, text):
    image = np.full((height, width, 3), (1, 200, 3), np.uint8)
    plain, worded = (compose([[Panel(image, t), Panel(None), Panel(image, t, True)]], t) for t in ("a", text))
    assert plain.shape == worded.shape
    zoom = max(1, 320 // max(height, width))
    assert (worded == (1, 200, 3)).all(-1).sum() == 2 * height * width * zoom**2


def test_other_channel_counts_are_shown_as_their_mean():
    assert frame_image(np.array([[[0.0, 0.4]]])).tolist() == [[[51, 51, 51]]]


def test_the_scale_has_the_colours_of_the_picture():
    near, gap, far = depth_image(np.array([[3, 0, 30]]), (3, 30))[0].tolist()
    bar = with_scale(np.zeros((1, 212, 3), np.uint8), (3, 30))[1].tolist()
    assert (bar[6], bar[205], gap) == (near, far, [0, 0, 0]) and near != far


def test_measurements_have_the_colours_of_their_bar_and_gaps_have_none_of_them():
    kelvin = FrameFormat(channels=1, scale=300, units="K")
    palette = Palette.of(kelvin, (250, 290))
    cold, warm, gap = palette.frame(kelvin.to_network(np.array([[[250], [290], [np.nan]]])))[0].tolist()
    [scale] = palette.bars()
    assert (scale.label, scale.low, scale.high) == ("K", pytest.approx(250), pytest.approx(290))
    bar = with_bars(np.zeros((1, 600, 3), np.uint8), [scale])[1].tolist()
    assert (bar[6], bar[485]) == (cold, warm) and cold != warm and gap not in bar
    assert Palette.of(FrameFormat(channels=1), (0, 255)).bars() == []
