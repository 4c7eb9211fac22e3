"""The packaged `preludenet_motion`, from Python and from the command line.

Compiling it takes longer than running a few frames without, so these tests run uncompiled.
"""

import csv
import dataclasses
import itertools

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import precnet_keras as pk
from precnet_keras.data_utils import InputError, sinav
from precnet_keras.recipes import RECIPES
from tests.support.depth import abs_rel, street
from tests.support.footage import SAMPLES, write_images
from tests.support.models import uncompiled

pytestmark = pytest.mark.slow
CAR = {"fov": 81, "camera_height": 1.65}


@pytest.fixture(scope="module")
def packaged():
    return pk.load_model("preludenet_motion")


@pytest.fixture
def eager():
    with uncompiled():
        yield


def steps(poses):
    return np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1)


@pytest.mark.usefixtures("eager")
def test_depth_and_the_path_on_a_fast_road_are_kept_when_the_picture_stops(packaged):
    frames, metres, poses = street(1, speed=(24, 30))
    stream, path = pk.DepthStream(packaged, **CAR), []
    for frame in frames:
        depth = stream.observe(frame)
        path.append(stream.pose)
    near = metres[-1] < 80
    assert stream.scale_known and np.median(np.abs(depth[near] / metres[-1][near] - 1)) < 0.1
    np.testing.assert_allclose(steps(np.array(path))[2:], steps(poses)[2:], rtol=0.1)
    for _ in range(3):
        stopped = stream.observe(frames[-1])
    assert stream.scale_known and np.median(np.abs(np.log(stopped / depth))) < 0.02
    assert np.median(stopped[np.isinf(metres[-1])]) > 80  # the sky


@pytest.mark.usefixtures("eager")
def test_the_scale_is_unknown_for_a_still_camera_and_before_a_wall(packaged):
    wall = Image.fromarray(street(1, speed=(24, 30))[0][0])
    closer = [wall.resize((416, 96), box=(6.5 * t, 1.5 * t, 416 - 6.5 * t, 96 - 1.5 * t)) for t in range(3)]
    for frames in ([wall] * 2, closer):
        with pytest.warns(UserWarning, match="scale is unknown"):
            pk.estimate_depth(packaged, np.stack(frames)[None], **CAR)


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize(
    ("given", "cause"), [({"fov": 81}, "height"), ({"camera_height": 1.65}, "field of view")]
)
def test_depth_is_relative_without_a_lens_or_a_length_but_a_cars_is_usable(packaged, given, cause):
    frames, metres, _ = street(1, speed=(24, 30))
    with pytest.warns(UserWarning, match=f"relative.*{cause}"):
        depth = pk.estimate_depth(packaged, frames[None, :4], **given)
    assert abs_rel(depth[0, -1], metres[3]) < 0.2


@pytest.mark.parametrize("fov", [45, 105])
def test_the_lens_is_mostly_found_as_the_camera_turns_and_never_called_measured_when_wrong(packaged, fov):
    """In the first three rooms where it turns by 20 degrees. A view of a bare floor tells nothing."""
    settings, stream = sinav.Settings((173, 308), frames=20, fov=fov, rooms=True), pk.DepthStream(packaged)
    worlds = (sinav.make_world(number, settings, split="test") for number in itertools.count())
    films, errors = (list(sinav.render(each, channels=["pose"]).frames) for each in worlds), []
    while len(errors) < 3:
        film = next(films)
        if film[-1].extras["pose"][:3, 2] @ film[0].extras["pose"][:3, 2] < np.cos(np.radians(20)):
            stream.reset()
            for frame in film:
                measured = stream.step(frame.pixels)["lens"].item() < 0.05
                assert not measured or stream.fov == pytest.approx(fov, rel=0.1)
            errors.append(abs(stream.fov / fov - 1))
    assert np.median(errors) < 0.1


def walk(model, slowest, fastest):
    """A stream that was told the speeds in the first room where they are so, and its last map's errors."""
    settings = sinav.Settings((120, 160), frames=8, fov=65, rooms=True)
    worlds = (sinav.make_world(number, settings, split="test") for number in itertools.count())
    world = next(each for each in worlds if slowest < each.journey.speed.mean() < fastest)
    film = list(sinav.render(world, channels=["metres", "pose"]).frames)
    speeds = settings.fps * steps(np.array([each.extras["pose"] for each in film]))
    stream = pk.DepthStream(model, fov=65, fps=settings.fps)
    for frame, speed in zip(film, [speeds[0], *speeds], strict=True):
        depth = stream.observe(frame.pixels, speed=speed)
    return stream, np.abs(depth / frame.extras["metres"] - 1)


@pytest.mark.usefixtures("eager")
def test_a_speed_gives_no_metres_to_a_camera_that_turns_on_the_spot(packaged):
    with pytest.warns(UserWarning, match="not yet moved far enough"):
        assert not walk(packaged, 0, 0.04)[0].scale_known


@pytest.mark.usefixtures("eager")
@pytest.mark.filterwarnings("ignore:The scale is unknown")
def test_a_speed_gives_a_hand_held_camera_its_metres_and_confidence_finds_the_errors(packaged):
    stream, errors = walk(packaged, 0.25, np.inf)
    sure = stream.confidence > np.median(stream.confidence)
    assert stream.scale_known and np.median(errors) < 0.15
    assert errors[sure].mean() < errors[~sure].mean()


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("name", "metres"), [("control", 17.3), ("bonnet", 17.3), ("rear_camera", 17.0), ("repeated", 7.9)]
)
def test_the_paths_of_the_reported_videos(precnet, tmp_path, name, metres):
    out = tmp_path / "poses.txt"
    precnet("depth", SAMPLES / f"reported/{name}.mp4", "--fov", 81, "--camera-height", 1.65, "--out", out)
    assert steps(np.loadtxt(out).reshape(-1, 3, 4))[4:].sum() == pytest.approx(metres, rel=0.1)


@pytest.mark.usefixtures("eager")
def test_the_command_follows_a_grey_camera_of_another_shape_lens_and_height(precnet, tmp_path):
    """A camera at half the height, in a world of half the size, records the very same frames."""
    frames, metres, poses = street(2, 5, (150, 300), fov=65, speed=(6, 10))
    source = write_images(tmp_path / "drive", frames.mean(axis=-1).astype("uint8"))
    outs = [tmp_path / name for name in ("d.npy", "path.CSV", "poses.txt", "cloud.ply")]
    outcome = precnet("depth", source, "--fov", 65, "--camera-height", 0.825, *(f"--out={x}" for x in outs))
    assert "65 degrees" in outcome.out and "scale is unknown in frame" in outcome.err
    assert abs_rel(2 * np.load(outs[0])[-1], metres[-1]) < 0.15

    path = np.loadtxt(outs[2]).reshape(-1, 3, 4)
    np.testing.assert_allclose(2 * path[-1, :, 3], poses[-1, :3, 3], atol=0.1 * steps(poses).sum())
    np.testing.assert_allclose(path[-1, :, :3], poses[-1, :3, :3], atol=0.005)
    first, *_, last = csv.DictReader(outs[1].read_text().splitlines())
    assert (first["scale_known"], last["scale_known"]) == ("0", "1")
    angles = Rotation.from_euler("YXZ", [float(last[x]) for x in ("yaw", "pitch", "roll")], degrees=True)
    np.testing.assert_allclose(
        np.c_[angles.as_matrix(), [float(last[x]) for x in "xyz"]], path[-1], atol=1e-3
    )

    header, body = outs[3].read_bytes().split(b"end_header\n", 1)
    points = np.frombuffer(body, [("place", "<f4", 3), ("colour", "u1", 3)])
    assert int(header.split(b"element vertex")[1].split()[0]) == len(points) > 1000
    x, y, z = (points["place"] - path[1, :, 3]).dot(path[1, :, :3]).T  # as the second frame sees them
    focal = 150 / np.tan(np.radians(65 / 2))
    rows, columns = np.rint([74.5 + focal * y / z, 149.5 + focal * x / z]).astype(int)
    truth = metres[1][rows.clip(0, 149), columns.clip(0, 299)]
    assert np.median(np.abs(2 * z / truth - 1)) < 0.1


@pytest.mark.usefixtures("eager")
def test_whole_clips_equal_streams_and_no_unit_sees_the_future(packaged):
    model = packaged.variant(frame_format=None)  # so that the frames stay small, and pool unevenly
    clip = street(0, speed=(8, 12))[0][None, :3, 3::2, 7::4]
    clips = np.concatenate([clip, clip])
    clips[1, 2] = clip[0, 0]
    units = pk.list_units(model)
    whole = model.network(clips, output_mode=list(units))
    for name, (level, channels, sees_frame) in units.items():
        ours, other = np.asarray(whole[name])
        assert ours.shape == (3, -(-47 // 2**level), -(-103 // 2**level), channels), name
        assert np.allclose(ours[: 2 if sees_frame else 3], other[: 2 if sees_frame else 3], atol=1e-4), name
    streamed = pk.probe(model, clip, ["depth"])["depth"]
    np.testing.assert_allclose(streamed[0], np.asarray(whole["depth"])[0], rtol=0.01)


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("camera", [{}, {"fov": 80}])
def test_rounding_does_not_decide_the_depth(packaged, camera):
    """Each search is a tie on the first frame, and a pixel on the frame's edge is only just inside."""
    model = packaged.with_network(**camera).variant(frame_format=None)
    clip = np.load(SAMPLES / "packaged/street.npz")["frames"][:3] / np.float32(255)
    nudged = clip * np.float32(1 - 2e-7 * np.random.default_rng(0).random((3, *clip.shape)))
    first, *others = pk.probe(model, np.concatenate([clip[None], nudged]), ["depth"])["depth"]
    assert np.quantile(np.abs(others / first - 1), 0.95) < 1e-3


@pytest.mark.usefixtures("eager")
def test_plain_video_trains_depth_on_its_whole_view(packaged, tmp_path):
    frames = street(0, speed=(8, 12))[0][:3]
    start = packaged.variant(frame_format=dataclasses.replace(packaged.frame_format, height=48, width=208))
    source, lines = write_images(tmp_path / "drive", frames), []
    recipe = dataclasses.replace(RECIPES["depth_motion"], clip_length=3, batch_size=1, xla_from=None)
    pk.train(
        source, tmp_path / "run", init=start, val=source, recipe=recipe, steps=1, fov=80, report=lines.append
    )
    trained = pk.load_model(tmp_path / "run/last.keras")
    assert any("neighbouring frames" in line for line in lines)
    assert (trained.frame_format.height, trained.frame_format.width) == (48, 208)
    assert trained.network.architecture["fov"] == 80
    assert all(
        np.isfinite(x).all() and (x != y).any()
        for x, y in zip(trained.get_weights(), start.get_weights(), strict=True)
    )
    with pytest.raises(InputError, match="whole view"):
        pk.train(source, tmp_path / "cropped", init=start, val=source, clip_length=3, crop=(32, 32))


def test_other_models_refuse_a_camera_and_a_path(precnet, tmp_path):
    source = write_images(tmp_path / "drive", np.zeros((2, 8, 8, 3), "uint8"))
    for words in (["--out", tmp_path / "d.npy", "--fov", 60], ["--out", tmp_path / "d.ply"]):
        outcome = precnet("depth", source, "--model", "preludenet_tiny", *words)
        assert outcome.status and "preludenet_motion" in outcome.err and not words[1].exists()


@pytest.mark.real_data
@pytest.mark.usefixtures("eager")
def test_steps_on_a_real_drive_with_a_sharp_turn(packaged, shared):
    folder, stream, path = shared / "data/driving_poses/odometry_b", pk.DepthStream(packaged), []
    for file in sorted(folder.glob("*.jpg"))[:8]:
        stream.step(np.asarray(Image.open(file).convert("L"))[..., None])
        path.append(stream.pose)
    truth = np.loadtxt(folder / "poses.txt").reshape(-1, 3, 4)[:8]
    np.testing.assert_allclose(steps(np.array(path))[4:], steps(truth)[4:], rtol=0.3)


def test_a_set_keeps_square_pixels_and_one_that_is_stretched_is_refused(precnet, tmp_path):
    source = write_images(tmp_path / "drive", np.zeros((15, 270, 480, 3), "uint8"))
    (maps := tmp_path / "maps").mkdir()
    for frame in source.iterdir():
        np.save(maps / f"{frame.stem}.npy", np.full((27, 48), 5, "float32"))
    assert "234x416x3" in precnet("prepare", source, "--depth", maps, "--out", tmp_path / "square").out
    precnet("prepare", source, "--depth", maps, "--out", (wide := tmp_path / "wide"), "--size", "128x418")
    for words in (
        ["train", wide, "--init", "preludenet_motion", "--out", tmp_path / "run"],
        ["evaluate", "preludenet_motion", wide, "--protocol", "depth"],
        ["depth", wide, "--out", tmp_path / "d.npy"],
    ):
        outcome = precnet(*words)
        assert outcome.status and outcome.err.endswith("Prepare it with --size 234x416.\n")
