"""Depth in metres and the camera's path from a PreludeNet, for clips and for streams."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.preprocessing import DEFAULT_FPS
from precnet_keras.inference.unit_stream import NetworkStream, Units, allocate
from precnet_keras.inference.video import stretched
from precnet_keras.metrics import bilinear
from precnet_keras.models.predictive import PredictiveModel

KNOWN_SCALE = 0.5  # of the unit `scale`, above which the metres rest on a measurement
KNOWN_LENS = 0.05  # of the unit `lens`, below which the field of view counts as measured
SPEED = "speed"
"""The signal that gives the camera's speed, in metres a second."""

_LEAST_PARALLAX = 2e-3  # of the usual depth: a shorter step tells nothing about the scale
_BASELINE = 0.04  # of the usual depth: until it has travelled so far, a camera may only have trembled
_LASTING = 0.95  # the share of that travel that lasts a frame, so that errors do not add up to it
_REMEMBERED = 0.85  # the share of the earlier steps that counts with a new one, in the scale from a speed
_PATIENCE = 5  # frames after which a stream warns that it has found no scale


def require_depth_model(model: PredictiveModel, name: str | None = None) -> None:
    """Refuse a model that has no depth. `name` is what the user calls it."""
    if "depth" not in model.heads:
        raise InputError(
            f"{name or model.name} does not estimate depth. Use preludenet_motion, or train a PreludeNet."
        )


def with_camera(
    model: PredictiveModel, fov: float | None = None, camera_height: float | None = None
) -> PredictiveModel:
    """A `preludenet_motion` for another camera: its horizontal field of view in degrees, and its height."""
    given = {name: x for name, x in (("fov", fov), ("camera_height", camera_height)) if x is not None}
    if not given:
        return model
    if not given.keys() <= model.network.architecture.keys():
        raise InputError(
            f"{model.name} knows only the camera that it was trained on. A field of view and a camera height "
            "are for preludenet_motion."
        )
    return model.with_network(**given)


class DepthStream(NetworkStream):
    """Feed a model one frame at a time, in constant memory, and get the depth of that frame.

    A standard PreludeNet made that depth before it saw the frame; a depth-delayed one, after. A static model
    sees each frame afresh, repeated as in its training. `preludenet_motion` takes frames of any size, scales
    them to the width that it was trained at, and also follows the camera.

    Args:
        units: Other units for `step` to return.
        name: What to call the model in a message.
        fov, camera_height: See `with_camera`.
        speed: The camera's, in metres a second, which gives the scale in place of its height.
        fps: The rate of the frames, for a speed. By default, the model's.
        steps: See `NetworkStream`.

    Attributes:
        tracks: Whether the model measures the camera's motion. If not, the others stay None.
        pose: The 4x4 matrix from the camera's axes now to those at the first frame, in metres. The axes are x
            to the right, y down and z forward.
        scale_known: Whether the latest lengths are metres. They are if the lens was given or measured, and
            so was the scale, from a given height or speed. Otherwise they are relative.
        paced: Whether it has been given a speed.
        fov, tilt: The horizontal field of view, and how far the camera looks down, in degrees.
        confidence: For each pixel of the latest map, the chance that it is right within about a fifth.
    """

    def __init__(
        self,
        model: PredictiveModel,
        units: Sequence[str] = (),
        name: str | None = None,
        *,
        fov: float | None = None,
        camera_height: float | None = None,
        speed: float | None = None,
        fps: float | None = None,
        steps: int | None = None,
    ) -> None:
        require_depth_model(model, name)
        self.model = with_camera(model, fov, camera_height)
        self.tracks = "motion" in model.network.cell.units()
        self._speed, self._fps = speed, fps or model.spec.usual_format.fps or DEFAULT_FPS
        self._distance(speed, ())
        wanted = dict.fromkeys(["depth", *model.network.cell.results, *units])
        super().__init__(
            self.model, list(wanted), repeats=model.still_steps if model.static else 0, steps=steps
        )

    def reset(self) -> None:
        super().reset()
        self.pose: Any = None
        self.scale_known: Any = None
        self.fov: Any = None
        self.tilt: Any = None
        self.confidence: Any = None
        self._count, self.paced = 0, False
        self._owed = self._given = self._measured = self._travel = np.zeros(())
        self._travelled = np.zeros((), bool)

    def _distance(self, speed: ArrayLike | None, batch: tuple[int, ...]) -> np.ndarray:
        """How far the camera has moved since the frame before, or NaN if that is not known."""
        if speed is None:
            return np.full(batch, np.nan)
        speeds = np.asarray(speed, float)
        if not self.tracks:
            raise InputError(
                f"{self.model.name} does not follow the camera. A speed is for preludenet_motion."
            )
        if speeds.shape not in ((), batch) or np.isinf(speeds).any() or not 0 < self._fps < np.inf:
            raise InputError(
                f"A speed must be finite, and a rate above zero, but got {speed} and {self._fps}."
            )
        return np.broadcast_to(np.abs(speeds) / self._fps, batch)

    def step(
        self, frame: ArrayLike, signals: ArrayLike | None = None, speed: ArrayLike | None = None
    ) -> Units:
        """The units for a frame. `speed` is the camera's since the frame before, in place of the stream's."""
        distance = self._distance(self._speed if speed is None else speed, np.shape(frame)[:-3])
        if not self.tracks:
            return super().step(frame, signals)
        frames = self.checked(frame, "height, width" if np.ndim(frame) != 4 else "batch, height, width")
        scaled = np.stack([stretched(each, self.model) for each in frames.reshape(-1, *frames.shape[-3:])])
        units = super().step(scaled if frames.ndim == 4 else scaled[0], signals)
        whole = {name: units[name][..., 0, 0, 0] for name in units.keys() & {"scale", "fov", "lens", "tilt"}}
        camera = self.model.network.architecture
        self.fov, self.tilt = whole.get("fov", camera["fov"]), whole.get("tilt")
        self._lens_known = whole.get("lens", np.zeros(())) < KNOWN_LENS
        self._count, self.paced = self._count + 1, self.paced or not np.isnan(distance).all()
        if self.paced:
            units, measured = self._by_speed(units, distance), self._travelled
        else:
            measured = (whole["scale"] > KNOWN_SCALE) & (camera["camera_height"] is not None)
        self.scale_known = measured & self._lens_known
        motion = units["motion"][..., 0, 0, :].astype(float)
        move = np.tile(np.eye(4), (*motion.shape[:-1], 1, 1))
        move[..., :3, :3], move[..., :3, 3] = (
            Rotation.from_rotvec(motion[..., 3:]).as_matrix(),
            motion[..., :3],
        )
        self.pose = move if self.pose is None else self.pose @ move
        return units | {"scale_known": np.asarray(self.scale_known)}

    def _by_speed(self, units: Units, distance: np.ndarray) -> Units:
        """The units at the scale at which the latest steps add up to the distances that were given."""
        motion, depth = units["motion"].copy(), units["depth"]
        step = np.linalg.norm(motion[..., 0, 0, :3], axis=-1)
        owed = self._owed + (distance if self._count > 1 else 0)  # A repeated frame's goes to the next step.
        usual = np.median(depth, axis=(-3, -2, -1))
        counts = (owed > 0) & (step > _LEAST_PARALLAX * usual)
        self._travel = _LASTING * self._travel + motion[..., 0, 0, :3] * (counts / usual)[..., None]
        self._travelled = self._travelled | (np.linalg.norm(self._travel, axis=-1) > _BASELINE)
        self._given = np.where(counts, _REMEMBERED * self._given + owed, self._given)
        self._measured = np.where(counts, _REMEMBERED * self._measured + step, self._measured)
        self._owed = np.where(step > 0, 0, np.nan_to_num(owed))
        factor = np.where(self._measured > 0, self._given / np.maximum(self._measured, 1e-30), 1)
        motion[..., :3] *= np.where(counts, owed / np.maximum(step, 1e-30), factor)[..., None, None, None]
        return units | {"motion": motion, "depth": depth * factor.astype("float32")[..., None, None, None]}

    def doubt(self) -> str:
        """Why the latest lengths are not metres."""
        if not self.paced and self.model.network.architecture["camera_height"] is None:
            return "neither the camera's height nor its speed was given"
        if not self._lens_known.all():
            return "the field of view was not given, and the camera had not turned enough to measure it"
        return "the camera had not yet moved" + (
            " far enough" if self.paced else ", or no ground was in view"
        )

    def observe(self, frame: ArrayLike, speed: ArrayLike | None = None) -> np.ndarray:
        """(height, width, channels) in, and (height, width) out; or both with a batch axis first."""
        knew, size = self.scale_known is not None and self.scale_known.all(), np.shape(frame)[-3:-1]
        units = self.step(frame, speed=speed)
        self.confidence = _resized(units["confidence"][..., 0], size) if "confidence" in units else None
        if (
            self.tracks
            and not self.scale_known.all()
            and (self._count == _PATIENCE or (knew and self._count > _PATIENCE))
        ):
            _warn(self.doubt())
        return _resized(units["depth"][..., 0], size)


def _resized(maps: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    if maps.shape[-2:] == size:
        return maps
    resized = [bilinear(each, size) for each in maps.reshape(-1, *maps.shape[-2:])]
    return np.reshape(resized, (*maps.shape[:-2], *size))


def _warn(doubt: str) -> None:
    warnings.warn(f"The scale is unknown, so this depth is relative: {doubt}.", stacklevel=3)


def estimate_depth(
    model: PredictiveModel,
    clips: ArrayLike,
    *,
    fov: float | None = None,
    camera_height: float | None = None,
    speed: ArrayLike | None = None,
    fps: float | None = None,
) -> np.ndarray:
    """(batch, time, height, width, channels) -> (batch, time, height, width). Entry t belongs to frame t.

    `preludenet_motion` takes any size, and the camera of `DepthStream`. Its `speed` may be (batch, time).
    The first frame of a clip is always a guess, and it warns if the last one is not in metres. Any other
    model's metres hold for the camera and the frame size that it was trained on.
    """
    stream = DepthStream(model, fov=fov, camera_height=camera_height, fps=fps)
    clips = stream.checked(clips, "batch, time, height, width")
    speeds = np.asarray(np.nan if speed is None else speed, float)
    if speeds.shape not in ((), clips.shape[:2]):
        raise InputError(
            f"The speed must be a number, or of shape {clips.shape[:2]}, but got {speeds.shape}."
        )
    depth, doubts = allocate({"depth": np.empty(clips.shape[2:4], "float32")}, *clips.shape[:2])["depth"], []
    for batch in stream.batches(len(clips)):
        for t in range(clips.shape[1]):
            now = speeds[batch, t] if speeds.ndim else speed
            depth[batch, t] = _resized(
                stream.step(clips[batch, t], speed=now)["depth"][..., 0], clips.shape[2:4]
            )
        doubts += [stream.doubt()] if stream.tracks and not stream.scale_known.all() else []
    if doubts:
        _warn(doubts[0])
    return depth
