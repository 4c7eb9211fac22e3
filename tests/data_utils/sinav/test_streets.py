from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from precnet_keras.data_utils import FrameSet
from precnet_keras.data_utils.sinav import STREETS, Label, Settings, make_world
from tests.data_utils.sinav.geometry import frames_of
from tests.data_utils.sinav.test_worlds import clearance


def test_a_seed_gives_the_world_that_it_gave_in_0_3_0():
    world = make_world(3, Settings(size=(16, 40), frames=3), seed=5)
    assert (len(world.solids), world.solids["centre"].sum()) == pytest.approx((891, -606.86))
    assert frames_of(world)[-1].pixels.mean(axis=(0, 1)) == pytest.approx(
        [139.55, 147.445, 140.027], abs=0.01
    )


@pytest.mark.slow
@settings(max_examples=12)
@given(number=st.integers(0, 10**6), frames=st.integers(1, 60), top=st.sampled_from([0, 3, 8, 30]))
def test_the_camera_enters_nothing_and_keeps_to_its_speeds(number, frames, top):
    world = make_world(number, replace(STREETS, frames=frames, speed=(0, top)))
    assert clearance(world) > 0.3
    assert 0 <= world.journey.speed.min() <= world.journey.speed.max() <= top


@pytest.mark.slow
def test_streets_have_stops_corners_fast_roads_and_traffic_that_keeps_pace():
    speeds = [(0, 8)] * 24 + [(25, 30)]
    worlds = [make_world(n, replace(STREETS, frames=30, speed=each)) for n, each in enumerate(speeds)]
    journeys = [world.journey for world in worlds]
    assert any(each.speed.min() == 0 < each.speed.max() for each in journeys)
    assert max(each.speed.max() for each in journeys) > 25
    assert max(np.ptp(each.yaw) for each in journeys) > np.radians(35)
    assert min(world.terrain.grain for world in worlds) < 0.05
    gaps = (
        np.linalg.norm(each.bodies[:, 1:, :2] - each.journey.track[:, None, :2], axis=-1) for each in worlds
    )
    assert any(((np.ptp(each, axis=0) < 0.5) & (each[0] < 40)).any() for each in gaps)


def test_the_command_writes_a_jam_with_lorries(precnet, out):
    options = ["--streets", "--speed", "0", "3", "--worlds", "2", "--frames", "2", "--size", "16x40"]
    assert precnet("simulate", "--out", out, *options).status == 0
    with FrameSet(out / "X_train.hkl") as frames:
        stored = Settings(**frames.notes["settings"])
    assert stored == replace(STREETS, speed=(0, 3), frames=2, size=(16, 40))
    solids = np.concatenate([make_world(number, stored).solids for number in range(2)])
    assert solids["half"][solids["label"] == Label.VEHICLE].max() > 3.5
