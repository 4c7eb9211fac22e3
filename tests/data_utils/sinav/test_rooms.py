import numpy as np
import pytest

from precnet_keras.data_utils.sinav import Settings, make_world
from tests.data_utils.sinav.geometry import excess, frames_of, points

ROOM = Settings(size=(36, 48), frames=8, rooms=True)


@pytest.mark.parametrize("number", range(4))
def test_a_camera_in_a_room_sees_only_its_surfaces_and_touches_none(number):
    world = make_world(number, ROOM)
    for frame in frames_of(world)[::7]:
        metres = frame.extras["metres"]
        seen = np.isfinite(metres)
        assert seen.mean() > 0.9 and 0.2 < metres.min() < metres[seen].max() < 14
        assert abs(excess(world.solids, world.bodies[1], points(frame)[seen][::9])).min(axis=1).max() < 1e-3


def test_a_hand_goes_any_way_and_at_times_only_turns():
    poses = np.array([make_world(number, ROOM).journey.poses for number in range(40)])
    steps = (np.linalg.inv(poses[:, 0]) @ poses[:, -1])[:, :3, 3]
    lengths = np.linalg.norm(steps, axis=1)
    ways = steps / lengths[:, None]
    assert lengths.min() < 0.01 and 0.3 < lengths.max() < 2
    assert (ways.max(axis=0) > 0.5).all() and (ways.min(axis=0) < -0.5).all()
