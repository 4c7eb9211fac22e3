"""PreludeNet-motion, our own variant: depth from parallax, weighed and carried by a recurrent network."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import keras
from keras import ops

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.layers.activations import Tensor, fixed
from precnet_keras.layers.cell import WHOLE_FRAME, Cell, Unit, Units, sizes
from precnet_keras.layers.convolution import Coarse, Convolution, GatedUpdate
from precnet_keras.layers.frozen.preludenet_motion.measurement import Measurement, Track, measure
from precnet_keras.layers.motion.optical_flow import warp
from precnet_keras.layers.network import InputSpec, Network, arguments_for
from precnet_keras.layers.parallax import stereo
from precnet_keras.layers.parallax.camera import HEIGHT, WIDTH, Camera, ground_inverse_depth, inverted, sample
from precnet_keras.layers.parallax.filters import blurred, doubled, halved, local_contrast
from precnet_keras.layers.parallax.matching import log_brightness
from precnet_keras.layers.parallax.photometric import reprojection_error
from precnet_keras.layers.resampling import (
    cells_across,
    from_patches,
    named_channels,
    pad_to_multiple,
    pool,
    to_patches,
)

NEAREST, FARTHEST = 1.0, 200.0
"""The range of depth in metres, for a camera at `HEIGHT`. The sky lies near the far end."""

_USUAL = 20.0  # metres. Inside the network, a depth is held as `log_inverse`: the log of this over it.
_MULTIPLE = 32  # the stride of the top level
_FINE, _COARSE, _ERRORS = 7, 16, 3  # channels of evidence at a half and at a quarter of the size; of errors
_SOURCES = ("parallax", "carried", "kept", "ground", "guess")  # of a pixel's depth
_HEAD = {"shares": len(_SOURCES), "guess": 1, "doubt": 1}
_UNSEEN_PENALTY = 20  # on the logit of a source that needs an earlier frame, at the first
_STOP_BONUS = 8  # on the logit of `kept`, while nothing moves
_STOP_STEP, _STOP_FLOW = 0.02, 0.15  # metres and pixels a frame, below which nothing counts as moving
_LEAST_REMAINING = 0.5  # the share of a point's depth that is left after any step of the camera
_DARK = 0.02  # a mean brightness that is too low to divide by
_DARK_COLOUR = 0.15  # the same for a pixel's three channels together
_USUAL_FOCAL = 60  # pixels, at a quarter of the frame's size


class PreludeNetMotionState(NamedTuple):
    """`frame` and `prediction` have the frame's own size. All other maps are padded."""

    camera: Camera
    track: Track
    frame: Tensor
    older: Tensor  # the frame before `frame`, in grey
    prediction: Tensor
    log_inverse: Tensor
    doubt: Tensor
    R: list[Tensor]  # of the encoder's top level, and of the decoder's


def log_inverse_depth(inverse_depth: Tensor) -> Tensor:
    """Inverse depth as the network holds it."""
    return ops.log(_USUAL * ops.clip(inverse_depth, 1 / FARTHEST, 1 / NEAREST))


def _advanced(log_inverse: Tensor, motion: Tensor) -> Tensor:
    """The log inverse depth of still points after the camera's step."""
    return log_inverse - ops.log(
        ops.maximum(1 - motion[..., 2:3] * ops.exp(log_inverse) / _USUAL, _LEAST_REMAINING)
    )


def _grey(frame: Tensor) -> Tensor:
    return pad_to_multiple(ops.mean(frame, axis=-1, keepdims=True), _MULTIPLE)


def _moved(half: Camera, x: Tensor, flow: Tensor) -> Tensor:
    row, column = half.pixels(half.rays(x))
    return sample(x, row + flow[..., :1], column + flow[..., 1:])


def _only(*sources: str) -> Tensor:
    """1 for each of these among `_SOURCES`, and 0 for the others."""
    return ops.array([float(name in sources) for name in _SOURCES], "float32")


class GatedUnit(GatedUpdate):
    """It starts with its gate more open. Saved files hold its weights under this class's name."""

    opening = 1.0


class PreludeNetMotionCell(Cell):
    """One step of PreludeNet-motion. The arguments are those of `PreludeNetMotion`."""

    error_units = ("E0", "Ephoto")
    results = ("motion", "scale")
    settles = False
    self_taught: ClassVar = {"depth": "from how well it explains neighbouring frames"}

    def __init__(
        self,
        channels: int,
        widths: Sequence[int],
        fov: float = 81.0,
        camera_height: float = HEIGHT,
        revision: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if revision != 1:
            raise InputError("This model was saved by a later release of precnet-keras. Upgrade to load it.")
        if not 10 <= fov <= 150:
            raise InputError(f"The field of view must be from 10 to 150 degrees, but got {fov:g}.")
        if not 0 < camera_height < math.inf:
            raise InputError(f"The camera's height must be above 0 metres, but got {camera_height:g}.")
        [self.channels] = sizes("channels", [channels], 1)
        self.widths, self.fov, self.camera_height = sizes("widths", widths, 4), fov, camera_height
        a, b, c, d = self.widths

        def layer(name: str, inputs: Sequence[int | Coarse], filters: int, gain: float = 1.4) -> Convolution:
            return Convolution(inputs, filters, 3, gain=gain, name=name, dtype=self.dtype_policy)

        self.encoders = [
            layer(f"encoder_{i}", [inputs], filters)
            for i, (inputs, filters) in enumerate(
                [(4 * (_FINE + _ERRORS) + _COARSE, a), (a, b), (b, b), (b, c), (c, d)]
            )
        ]
        self.memories = [
            GatedUnit([d], d, 3, name="encoder_memory", dtype=self.dtype_policy),
            GatedUnit([c, Coarse(d)], c, 3, name="decoder_memory", dtype=self.dtype_policy),
        ]
        self.decoders = [
            layer("decoder_0", [b, Coarse(c)], b),
            layer("decoder_1", [a, 4 * _ERRORS, Coarse(b)], a),
            layer("decoder_2", [a], a),
        ]
        self.head = layer("depth_head", [a], 4 * sum(_HEAD.values()), gain=0.1)

    @property
    def coarsest(self) -> int:
        """The cell pads its own maps, because the camera's geometry needs the frame's true size."""
        return 1

    def units(self) -> dict[str, Unit]:
        a, b, c, d = self.widths
        return {
            "Ahat0": Unit(0, self.channels, False),
            "E0": Unit(0, 2 * self.channels, True),
            "Ephoto": Unit(1, 1, True),
            "flow": Unit(2, 2, True),
            "motion": Unit(WHOLE_FRAME, 6, True),
            "scale": Unit(WHOLE_FRAME, 1, True),
            "Ed": Unit(1, _ERRORS, True),
            "A2": Unit(2, a, True),
            "A3": Unit(3, b, True),
            "A4": Unit(4, c, True),
            "R5": Unit(5, d, True),
            "Rd4": Unit(4, c, True),
            "Rd3": Unit(3, b, True),
            "Rd2": Unit(2, a, True),
            "sources": Unit(1, len(_SOURCES), True),
            "guess": Unit(1, 1, True),
            "depth": Unit(0, 1, True),
        }

    def initial_state(self, batch: Tensor, height: Tensor, width: Tensor) -> PreludeNetMotionState:
        rows, columns = (cells_across(side, _MULTIPLE) * _MULTIPLE for side in (height, width))

        def zeros(level: int, channels: int = 1) -> Tensor:
            return ops.zeros((batch, rows // 2**level, columns // 2**level, channels), "float32")

        down, across = (
            ops.zeros((batch, 1, 1, 1), "float32") + ops.cast(x, "float32") for x in (height, width)
        )
        camera = Camera(across / 2 / math.tan(math.radians(self.fov) / 2), down, across)
        frame = ops.zeros((batch, height, width, self.channels), "float32")
        R = [zeros(5, self.widths[3]), zeros(4, self.widths[2])]
        track = Track.start(batch, rows, columns)
        return PreludeNetMotionState(camera, track, frame, zeros(0), frame, zeros(1), zeros(1), R)

    def predict(self, state: PreludeNetMotionState) -> tuple[PreludeNetMotionState, Units]:
        """The last frame, as it will look if the world stands still and the camera repeats its motion."""
        units, half, motion = Units(), state.camera.scaled(0.5), state.track.motion
        log_inverse = _advanced(state.log_inverse, motion)
        log_inverse = _moved(half, log_inverse, half.flow(ops.exp(log_inverse) / _USUAL, motion))
        flow = state.camera.flow(ops.exp(doubled(log_inverse)) / _USUAL, motion)
        _, height, width, _ = ops.shape(state.frame)
        prediction = units.tap("Ahat0", fixed(warp(state.frame, flow[:, :height, :width])))
        return state._replace(prediction=prediction), units

    def stand_in(self, state: PreludeNetMotionState) -> Tensor:
        return state.prediction

    def correct(self, state: PreludeNetMotionState, frame: Tensor) -> tuple[PreludeNetMotionState, Units]:
        units, grey, before = Units(), _grey(frame), fixed(_grey(state.frame))
        track, measured = measure(state.camera, state.track, grey)
        metres = ops.convert_to_tensor([self.camera_height / HEIGHT] * 3 + [1.0] * 3, "float32")
        motion = units.tap("motion", measured.motion * metres) / metres
        measured = measured._replace(motion=motion, flow=units.tap("flow", measured.flow))
        units.tap("scale", track.scale)

        # Only now does the last frame have a neighbour on both sides.
        older = ops.where(state.track.seen > 1.5, state.older, 1 - before)
        camera, views = fixed((state.camera, [(older, state.track.motion), (grey, inverted(motion))]))
        error = reprojection_error(camera, before, state.log_inverse - math.log(_USUAL), views)
        units.tap("Ephoto", error)

        state = self.decode(state, frame, measured, units)
        units.tap("depth", self.camera_height / HEIGHT * _USUAL * ops.exp(-doubled(state.log_inverse)))
        return state._replace(track=track._replace(motion=motion), older=before), units

    def decode(
        self, state: PreludeNetMotionState, frame: Tensor, measured: Measurement, units: Units
    ) -> PreludeNetMotionState:
        """The part of `correct` that has weights. Each pixel's depth is a mix of five `sources`.

        They are its parallax; its last depth, less the camera's step; the same unchanged, as for a car that
        keeps pace; level ground; and the network's own `guess` from the look of things.
        """
        half, started = state.camera.scaled(0.5), ops.minimum(state.track.seen, 1.0)
        flow, parallax = doubled(measured.flow / 2), log_inverse_depth(measured.inverse_depth)
        ground = log_inverse_depth(
            ground_inverse_depth(half.rays(parallax), measured.horizon)
        ) + ops.zeros_like(parallax)
        kept, doubt = (_moved(half, x, flow) for x in (state.log_inverse, state.doubt))
        carried = _advanced(kept, measured.motion)

        brightness = halved(log_brightness(_grey(frame)))
        missed = units.tap("E0", self.error(state.prediction, frame))
        missed = halved(_grey(missed)) / (ops.mean(frame, axis=(1, 2, 3), keepdims=True) + _DARK)
        errors = [
            started * ops.tanh(8 * missed),
            started * ops.tanh(4 * (parallax - carried)),
            ops.tanh(4 * (parallax - ground)),
        ]
        errors = to_patches(units.tap("Ed", fixed(ops.concatenate(errors, axis=-1))), 2)
        fine = [3 * brightness, local_contrast(brightness), parallax / 2, carried / 2, doubt]
        fine += [measured.log_precision / 4 - 1, 2 * measured.mismatch - 0.5]
        evidence = [
            to_patches(fixed(ops.concatenate(fine, axis=-1)), 2),
            errors,
            *fixed(self._context(state, frame, measured)),
        ]

        first, second, third, fourth, fifth = self.encoders
        A2 = units.tap("A2", ops.relu(first.convolve(ops.concatenate(evidence, axis=-1))))
        A3 = units.tap("A3", ops.relu(third.convolve(ops.relu(second.convolve(pool(A2))))))
        A4 = units.tap("A4", ops.relu(fourth.convolve(pool(A3))))
        R5 = units.tap("R5", self.memories[0].update(state.R[0], ops.relu(fifth.convolve(pool(A4)))))
        R4 = units.tap("Rd4", self.memories[1].update(state.R[1], A4, R5))
        R3 = units.tap("Rd3", ops.relu(self.decoders[0].convolve(A3, R4)))
        R2 = ops.relu(self.decoders[1].convolve(A2, errors, R3))
        R2 = units.tap("Rd2", R2 + ops.relu(self.decoders[2].convolve(R2)))

        head = named_channels(from_patches(self.head.convolve(R2), 2), _HEAD)
        unseen = _UNSEEN_PENALTY * (1 - started) * _only("parallax", "carried", "kept")
        # Training's stops are short. This rule keeps measured depth from fading into a guess in a long one.
        forward, speed = measured.motion[..., 2:3], ops.sum(ops.square(flow / _STOP_FLOW), -1, keepdims=True)
        stopped = ops.exp(-(ops.square(forward / _STOP_STEP) + speed))
        held = _STOP_BONUS * state.track.scale * stopped * _only("kept")
        shares = units.tap("sources", ops.softmax(head["shares"] + fixed(held - unseen), axis=-1))
        guess = units.tap("guess", head["guess"])
        sources = ops.concatenate([*fixed([parallax, carried, kept, ground]), guess], axis=-1)
        log_inverse = ops.sum(shares * sources, axis=-1, keepdims=True)
        log_inverse = ops.clip(log_inverse, math.log(_USUAL / FARTHEST), math.log(_USUAL / NEAREST))
        return state._replace(frame=frame, log_inverse=log_inverse, doubt=head["doubt"], R=[R5, R4])

    def _context(self, state: PreludeNetMotionState, frame: Tensor, measured: Measurement) -> list[Tensor]:
        """Evidence at a quarter size: colour, where a pixel looks, and how its flow fits the motion.

        Here and in `decode`, the plain factors and offsets bring each cue to about unit size.
        """
        quarter, motion, flow = state.camera.scaled(0.25), measured.motion, measured.flow / 4
        zero = ops.zeros_like(flow[..., :1])
        tint = [zero, zero]
        if self.channels == 3:
            red, green, blue = ops.split(
                blurred(pad_to_multiple(frame, _MULTIPLE), 1.5, shrink=4), 3, axis=-1
            )
            total = ops.abs(red + green + blue) + _DARK_COLOUR
            tint = [4 * (red - blue) / total, 4 * (2 * green - red - blue) / total]
        rays = quarter.rays(flow)
        ground = ground_inverse_depth(rays, measured.horizon)
        inverse_depth = stereo.triangulate(quarter, flow, motion)
        down, right = stereo.along_epipolar(quarter, zero, motion)

        def size(vectors: Tensor) -> Tensor:
            return ops.log(1 + 100 * ops.sum(vectors * vectors, axis=-1, keepdims=True)) / 4

        still_flow = quarter.flow(ops.clip(inverse_depth, 0.0, 1 / NEAREST), motion)
        cues = {
            "red over blue": tint[0],
            "green": tint[1],
            "off the axis": 2 * ops.abs(rays[0]),
            "below the horizon": ops.tanh(8 * ground),
            "depth of level ground": log_inverse_depth(ground) / 2,
            "depth from the flow": ops.arcsinh(_USUAL * ops.clip(inverse_depth, -1.0, 1.0)) / 2,
            "flow that no still point has": size(4 * (flow - still_flow)),
            "flow beyond the turning": size(flow - quarter.flow(zero, motion)),
            "parallax to expect": size(ops.concatenate([down, right], axis=-1) / _USUAL),
            "doubts": 4 * measured.doubts - 1,
            "step": ops.tanh(motion[..., 2:3]),
            "moving": ops.tanh(15 * ops.abs(motion[..., 2:3])),
            "freshness": 1 / (1 + state.track.seen),
            "focal length": ops.log(quarter.focal / _USUAL_FOCAL),
        }
        return [each + zero for each in cues.values()]


@keras.saving.register_keras_serializable(package="precnet_keras")
class PreludeNetMotion(Network):
    """PreludeNet-motion over a whole clip. It is our own variant, and is in neither paper.

    Geometry measures the flow, the camera's motion and each pixel's parallax. A recurrent encoder and decoder
    weigh that parallax against the depth so far. Depth and motion predict the next frame, and the error of
    that prediction feeds the decoder. Pixels must be square, and the frame must not be cropped at the sides.

    Args:
        channels: Of the frames.
        widths: Channels at a quarter of the frame's size, an eighth, a sixteenth and a thirty-second.
        fov: The horizontal field of view in degrees.
        camera_height: Metres above the ground.
        revision: Stands in a saved model for the constants of the geometry, which its weights rely on. A
            change to any of them needs a new revision.
        output_mode, extrap_start_time, **kwargs: See `Network`. Among the units are `depth` in metres;
            `motion`, the translation in metres and the rotation vector since the frame before; `scale`, which
            is above 0.5 while those metres rest on a measurement; `flow`; and `Ephoto`, the error of the last
            frame's depth by which it learns from plain video.
    """

    needs = InputSpec(whole_width=WIDTH)

    def __init__(
        self,
        channels: int = 3,
        widths: Sequence[int] = (32, 48, 64, 64),
        fov: float = 81.0,
        camera_height: float = HEIGHT,
        output_mode: str = "error",
        extrap_start_time: int | None = None,
        *,
        revision: int = 1,
        **kwargs: Any,
    ) -> None:
        architecture = arguments_for(PreludeNetMotionCell, locals())
        super().__init__(PreludeNetMotionCell, architecture, output_mode, extrap_start_time, **kwargs)
