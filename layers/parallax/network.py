"""Our variant of PreludeNet: structure from motion, weighed and carried by a recurrent network."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import keras
from keras import ops, tree

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.layers.activations import Tensor, fixed, normalised
from precnet_keras.layers.cell import WHOLE_FRAME, Cell, Unit, Units, sizes
from precnet_keras.layers.convolution import BottleneckGRU, Convolution
from precnet_keras.layers.motion.optical_flow import warp
from precnet_keras.layers.network import InputSpec, Network, arguments_for
from precnet_keras.layers.parallax import scale
from precnet_keras.layers.parallax.camera import (
    HEIGHT,
    WIDTH,
    Camera,
    dot,
    inverted,
    parts,
    rotated,
    stretched,
)
from precnet_keras.layers.parallax.filters import blurred, doubled, halved
from precnet_keras.layers.parallax.measurement import FOCAL_WORTH, Measurement, Track, common_offset, measure
from precnet_keras.layers.parallax.photometric import reprojection_error
from precnet_keras.layers.resampling import (
    cells_across,
    from_patches,
    named_channels,
    pad_to_multiple,
    pool,
    stored,
    to_patches,
)
from precnet_keras.layers.warping import cadence, maps
from precnet_keras.layers.warping.memory import mean_difference

ASSUMED_FOV = 81.0
"""Degrees along the frame's longer side, until the lens is given or measured."""

TOLERANCE = 0.2
"""The unit `confidence` is the chance that the logarithm of a depth is off by less than this."""

_FOCAL_DEVIATION = 0.7  # of the logarithm of the focal length, before it is measured
_FIRST_GUESS = 1 / 12  # the mean inverse depth, before the network has learned
_RANGE = (-3.2, 2.8)  # of log inverse depth, about that of the mean
_NEAREST, _FARTHEST = 0.02, 2000.0  # metres, for that mean
_MULTIPLE = 32  # the stride of the top level
_FINE, _COARSE, _ERRORS = 9, 16, 4  # channels of evidence at a half and at a quarter of the size; of errors
_SOURCES = ("matched", "tracked", "carried", "kept", "ground", "guess")  # of a pixel's depth
_HEAD = {"shares": len(_SOURCES), "guess": 1, "doubt": 1}
_UNSEEN_PENALTY = 20  # on the logit of a source that needs an earlier frame, at the first
_LEAST_REMAINING = 0.5  # the share of a point's depth that is left after any step of the camera
_STEADYING = 0.02  # the weight of the last depth in the scale, beside that of a point that is well measured
_USUAL_ERROR = 0.1  # in log depth
_DARK, _DARK_COLOUR = 0.02, 0.15  # too low to divide by: a mean brightness, and a pixel's three channels


class SfMState(NamedTuple):
    """`frame` and `prediction` have the frame's own size. All other maps are padded."""

    track: Track
    footing: scale.Footing
    frame: Tensor
    older: Tensor  # the frame before `frame`, in grey
    prediction: Tensor
    log_inverse: Tensor  # the log of inverse depth, at half the size
    doubt: Tensor  # the log of its expected error
    R: list[Tensor]  # of the encoder's top level, and of the decoder's
    cadence: Tensor
    difference: Tensor  # between the last two frames that were no repeats


def _advanced(camera: Camera, log_inverse: Tensor, motion: Tensor) -> Tensor:
    """The log inverse depth that still points have after a motion."""
    back = inverted(motion)
    _, _, ahead = rotated(camera.rays(log_inverse), parts(back[..., 3:]))
    return log_inverse - ops.log(ops.maximum(ahead + back[..., 2:3] * ops.exp(log_inverse), _LEAST_REMAINING))


def _grey(frame: Tensor) -> Tensor:
    return stored(pad_to_multiple(maps.grey(frame), _MULTIPLE))


class PreludeNetSfMCell(Cell):
    """One step of `PreludeNetSfM`, whose arguments it takes."""

    error_units = ("E0", "Ephoto")
    results = ("motion", "scale", "fov", "lens", "tilt", "confidence")
    settles, elementwise = False, True
    self_taught: ClassVar = {"depth": "from how well it explains neighbouring frames"}

    def __init__(
        self,
        channels: int,
        widths: Sequence[int],
        fov: float | None = None,
        camera_height: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if fov is not None and not 10 <= fov <= 150:
            raise InputError(f"The field of view must be from 10 to 150 degrees, but got {fov:g}.")
        if camera_height is not None and not 0 < camera_height < math.inf:
            raise InputError(f"The camera's height must be above 0 metres, but got {camera_height:g}.")
        [self.channels] = sizes("channels", [channels], 1)
        self.widths, self.fov, self.camera_height = sizes("widths", widths, 4), fov, camera_height
        a, b, c, d = self.widths

        def layer(name: str, inputs: int, filters: int, size: int = 3, gain: float = 1.4) -> Convolution:
            return Convolution([inputs], filters, size, gain=gain, name=name, dtype=self.dtype_policy)

        self.reader = layer("reader", 4 * (_FINE + _ERRORS) + _COARSE + 16, a, 1)
        shapes = [(a, a), (a, b), (b, b), (b, c), (c, d)]
        self.encoders = [layer(f"encoder_{i}", *shape) for i, shape in enumerate(shapes)]
        self.memories = [
            BottleneckGRU(d, d, name="encoder_memory", dtype=self.dtype_policy),
            BottleneckGRU(c, c, name="decoder_memory", dtype=self.dtype_policy),
        ]
        self.gist = layer("gist", d, d, 1)
        self.advice = [
            layer(f"advice_{i}", above, 4 * below, 1)
            for i, (above, below) in enumerate([(d, c), (c, b), (b, a)])
        ]
        self.decoders = [layer("decoder_0", b, b), layer("decoder_1", a, a)]
        self.head = layer("depth_head", 2 * a, 4 * sum(_HEAD.values()) + 16, 1, gain=0.05)

    @property
    def coarsest(self) -> int:
        """The cell pads its own maps, because the camera's geometry needs the frame's true size."""
        return 1

    def units(self) -> dict[str, Unit]:
        a, b, c, d = self.widths
        seeing = {
            "E0": (0, 2 * self.channels),
            "Ephoto": (1, 1),
            "flow": (2, 2),
            "held": (2, 1),
            "motion": (WHOLE_FRAME, 6),
            **dict.fromkeys(("scale", "fov", "lens", "tilt"), (WHOLE_FRAME, 1)),
            "Ed": (1, _ERRORS),
            **{
                "A2": (2, a),
                "A3": (3, b),
                "A4": (4, c),
                "R5": (5, d),
                "Rd4": (4, c),
                "Rd3": (3, b),
                "Rd2": (2, a),
            },
            "sources": (1, len(_SOURCES)),
            "guess": (1, 1),
            "depth": (0, 1),
            "confidence": (0, 1),
        }
        return {"Ahat0": Unit(0, self.channels, False)} | {name: Unit(*x, True) for name, x in seeing.items()}

    def initial_state(self, batch: Tensor, height: Tensor, width: Tensor) -> SfMState:
        rows, columns = (cells_across(side, _MULTIPLE) * _MULTIPLE for side in (height, width))

        def zeros(level: int, channels: int = 1) -> Tensor:
            return ops.zeros((batch, rows // 2**level, columns // 2**level, channels), "float32")

        zero = ops.zeros((batch, 1, 1, 1), "float32")
        down, across = (zero + ops.cast(x, "float32") for x in (height, width))
        span = across if self.fov else ops.maximum(down, across)
        camera = Camera(span / 2 / math.tan(math.radians(self.fov or ASSUMED_FOV) / 2), down, across)
        track = Track.start(
            camera, rows, columns, math.inf if self.fov else _FOCAL_DEVIATION**-2 / FOCAL_WORTH
        )
        frame = ops.zeros((batch, height, width, self.channels), "float32")
        R, pattern = (
            [zeros(5, self.widths[3]), zeros(4, self.widths[2])],
            ops.zeros((batch, 1, 1, cadence.LENGTH), "float32"),
        )
        flat = zeros(1) + math.log(_FIRST_GUESS)
        return SfMState(
            track, scale.Footing.start(zero), frame, zeros(0), frame, flat, zeros(1), R, pattern, zero
        )

    def predict(self, state: SfMState) -> tuple[SfMState, Units]:
        """The last frame, as it will look if the world stands still and the camera repeats its motion."""
        units, camera, motion = Units(), state.track.camera, state.track.motion
        half = camera.scaled(0.5)
        inverse = stored(ops.exp(_advanced(half, state.log_inverse, motion)))
        inverse = warp(inverse, half.flow(inverse, motion))
        _, height, width, _ = ops.shape(state.frame)
        flow = doubled(2 * half.flow(inverse, motion))[:, :height, :width]
        prediction = ops.where(cadence.expects_repeat(state.cadence), state.frame, warp(state.frame, flow))
        return state._replace(prediction=units.tap("Ahat0", fixed(prediction))), units

    def stand_in(self, state: SfMState) -> Tensor:
        return state.prediction

    def correct(self, state: SfMState, frame: Tensor) -> tuple[SfMState, Units]:
        units, grey, before, past = Units(), _grey(frame), fixed(_grey(state.frame)), fixed(state)
        half, metres = past.track.camera.scaled(0.5), (self.camera_height or HEIGHT) / HEIGHT
        expected = stored(ops.exp(_advanced(half, past.log_inverse, past.track.motion)))
        sureness = ops.exp(-2 * past.doubt) * _USUAL_ERROR**2
        track, measured = measure(past.track, fixed(grey), expected, sureness, past.footing.riding)
        measured = measured._replace(flow=units.tap("flow", measured.flow))
        track = track._replace(held=units.tap("held", track.held))

        # Only now does the last frame have a neighbour on both sides.
        older = ops.where(past.track.seen > 1.5, past.older, 1 - before)
        views = [(older, past.track.motion), (fixed(grey), inverted(track.motion))]
        units.tap("Ephoto", reprojection_error(track.camera, before, state.log_inverse, views))

        new, detail = self._decode(state._replace(track=track), frame, measured, units)
        footing, larger = scale.update(
            past.footing,
            track,
            *fixed((new.log_inverse, new.doubt)),
            measured,
            self.camera_height is not None,
        )
        track = track._replace(
            motion=stretched(track.motion, larger),
            views=[x._replace(motion=stretched(x.motion, larger)) for x in track.views],
        )
        difference = ops.minimum(past.track.seen, 1.0) * mean_difference(fixed(grey), before)
        new = new._replace(
            track=track,
            footing=footing,
            older=before,
            log_inverse=new.log_inverse - ops.log(larger),
            difference=difference,
        )

        # No time passes at a repeated frame.
        repeated = cadence.is_repeat(past.cadence, difference, past.difference)
        new = tree.map_structure(lambda a, b: ops.where(repeated, a, b), state, new)
        step = stretched(ops.where(ops.logical_or(repeated, measured.cut), 0.0, track.motion), metres)
        if (shown := units.tap("motion", step)) is not step:  # It is clamped.
            new = new._replace(track=new.track._replace(motion=stretched(shown, 1 / metres)))
        camera = new.track.camera
        units.tap("scale", ops.where(measured.cut, 0.0, new.footing.known))
        units.tap("tilt", scale.tilt_of(new.footing.plane) * (180 / math.pi))
        units.tap("fov", ops.arctan(camera.width / 2 / camera.focal) * (360 / math.pi))
        units.tap("lens", ops.rsqrt(FOCAL_WORTH * new.track.focal_precision))
        units.tap("depth", metres * ops.exp(-doubled(new.log_inverse) - detail))
        units.tap("confidence", 1 - ops.exp(-TOLERANCE * ops.exp(-doubled(new.doubt))))
        afresh = self.initial_state(*ops.shape(frame)[:3])._replace(frame=frame)
        new = new._replace(cadence=cadence.remember(past.cadence, repeated))
        return tree.map_structure(lambda a, b: ops.where(measured.cut, a, b), afresh, new), units

    def _decode(
        self, state: SfMState, frame: Tensor, measured: Measurement, units: Units
    ) -> tuple[SfMState, Tensor]:
        """The part of `correct` that has weights. Each pixel's depth is a mix of six `sources`.

        They are the depth at which the pictures match; that of the tracks; its last depth, less the camera's
        step; the same unchanged, as for a car that keeps pace; the ground; and the network's own `guess` from
        the look of things. Also returns a correction at the frame's full size, for outlines.
        """
        track, half = state.track, state.track.camera.scaled(0.5)
        started = ops.minimum(track.seen - 1, 1.0)
        last = fixed([_advanced(half, state.log_inverse, track.motion), state.log_inverse, state.doubt])
        carried, kept, doubt = ops.split(
            stored(warp(ops.concatenate(last, -1), doubled(measured.flow / 2))), 3, axis=-1
        )
        level = ops.log(ops.mean(ops.exp(carried), axis=(1, 2), keepdims=True))

        def relative(inverse: Tensor) -> Tensor:
            return stored(ops.clip(ops.log(ops.maximum(inverse, 1e-9)) - level, *_RANGE))

        def sureness(precision: Tensor) -> Tensor:
            """The log of a precision, where 0 is the usual error at the mean depth."""
            return ops.log(precision * ops.exp(2 * level) * _USUAL_ERROR**2 + 1e-3)

        matched, tracked = relative(measured.matched), relative(doubled(measured.tracked))
        ground = relative(dot(half.rays(matched), parts(fixed(state.footing.plane))))
        carried, kept, doubt = carried - level, kept - level, doubt - math.log(_USUAL_ERROR)
        sure = [sureness(measured.matched_precision), sureness(doubled(measured.tracked_precision))]

        missed = halved(_grey(units.tap("E0", self.error(state.prediction, frame))))
        missed = missed / (ops.mean(frame, axis=(1, 2, 3), keepdims=True) + _DARK)
        errors = ops.concatenate(
            [2 * missed, matched - carried, matched - tracked, tracked - ground], axis=-1
        )
        errors = units.tap("Ed", fixed(started * ops.tanh(4 * errors)))
        fine = [
            3 * track.brightness,
            started * matched,
            started * tracked,
            carried,
            ops.tanh(4 * (carried - ground)),
        ]
        fine += [started * doubt, sure[0] / 3, sure[1] / 3, 2 * measured.mismatch - 0.5]
        evidence = [
            to_patches(stored(ops.concatenate([*fine, errors], axis=-1)), 2),
            to_patches(track.views[0].contrast, 4),
        ]
        evidence += self._context(state, frame, measured, level)

        near = ops.relu(self.reader.convolve(fixed(ops.concatenate(evidence, axis=-1))))
        first, second, third, fourth, fifth = self.encoders
        A2 = units.tap("A2", ops.relu(first.convolve(near)))
        A3 = units.tap("A3", ops.relu(normalised(third.convolve(ops.relu(second.convolve(pool(A2)))))))
        A4 = units.tap("A4", ops.relu(normalised(fourth.convolve(pool(A3)))))
        A5 = ops.relu(normalised(fifth.convolve(pool(A4))))
        gist = self.gist.convolve(ops.mean(A5, axis=(1, 2), keepdims=True))
        R5 = units.tap("R5", self.memories[0].update(state.R[0], A5, advice=gist))
        R4 = units.tap(
            "Rd4",
            self.memories[1].update(state.R[1], A4, advice=from_patches(self.advice[0].convolve(R5), 2)),
        )
        R3 = units.tap(
            "Rd3", ops.relu(self.decoders[0].convolve(A3 + from_patches(self.advice[1].convolve(R4), 2)))
        )
        R2 = units.tap(
            "Rd2", ops.relu(self.decoders[1].convolve(A2 + from_patches(self.advice[2].convolve(R3), 2)))
        )
        head, detail = ops.split(
            self.head.convolve(ops.concatenate([R2, near], axis=-1)), [4 * sum(_HEAD.values())], axis=-1
        )
        head = named_channels(from_patches(head, 2), _HEAD)

        # Untrained, it weighs the sources by their precision.
        unseen, zero = _UNSEEN_PENALTY * (started - 1), 0 * doubt
        odds = [
            sure[0] + 2 * matched + unseen,
            sure[1] + 2 * tracked + unseen,
            unseen - 2 * doubt,
            unseen - 2 * doubt - 4,
        ]
        odds = ops.concatenate([*odds, zero - 5, zero - 4], axis=-1)
        shares = units.tap("sources", ops.softmax(2 * head["shares"] + fixed(0.5 * odds), axis=-1))
        guess = units.tap("guess", head["guess"])
        sources = ops.concatenate([*fixed([matched, tracked, carried, kept, ground]), guess], axis=-1)
        mixed = stored(maps.total(shares * sources))
        # The network shapes the depth, but its scale stays that of the camera's steps.
        offsets = halved(mixed) - relative(measured.tracked), halved(mixed - carried)
        trust = ops.sigmoid(sureness(measured.tracked_precision) + 2 * relative(measured.tracked))
        weights = ops.concatenate([trust * trust, 0 * trust + _STEADYING], axis=1)
        first_guess = ops.log(ops.mean(ops.exp(mixed), axis=(1, 2), keepdims=True))
        anchor = fixed(
            ops.where(started > 0, common_offset(ops.concatenate(offsets, axis=1), weights), first_guess)
        )
        level = ops.clip(level, -math.log(_FARTHEST), -math.log(_NEAREST))
        log_inverse = ops.clip(mixed - anchor, *_RANGE) + level
        doubt = math.log(_USUAL_ERROR) + 3 * ops.tanh(head["doubt"] / 2 + 0.5 * (1 - started))
        return state._replace(
            frame=frame, log_inverse=log_inverse, doubt=doubt, R=[R5, R4]
        ), 0.5 * from_patches(detail, 4)

    def _context(self, state: SfMState, frame: Tensor, measured: Measurement, level: Tensor) -> list[Tensor]:
        """Evidence at a quarter size: colour, where a pixel looks, and how its flow fits the motion.

        Here and in `_decode`, the plain factors and offsets bring each cue to about unit size.
        """
        track, flow = state.track, measured.flow
        quarter, zero = track.camera.scaled(0.25), ops.zeros_like(flow[..., :1])
        tint = [zero, zero]
        if self.channels == 3:
            red, green, blue = ops.split(
                blurred(pad_to_multiple(frame, _MULTIPLE), 1.5, shrink=4), 3, axis=-1
            )
            total = ops.abs(red + green + blue) + _DARK_COLOUR
            tint = [4 * (red - blue) / total, 4 * (2 * green - red - blue) / total]
        x, y, _ = rays = quarter.rays(flow)
        plane, turned = state.footing.plane, quarter.flow(zero, track.motion)

        def size(vectors: Tensor) -> Tensor:
            return ops.log(1 + 25 * maps.dot(vectors, vectors)) / 4

        cues = {
            "red over blue": tint[0],
            "green": tint[1],
            "off the axis": 2 * ops.abs(x),
            "below the axis": 3 * y,
            "below the horizon": ops.tanh(
                5 * dot(rays, parts(plane)) * ops.rsqrt(dot(parts(plane), parts(plane)))
            ),
            "flow beyond the turning": size(flow - 4 * turned),
            "flow that no still point has": size(
                flow - 4 * quarter.flow(ops.relu(measured.tracked), track.motion)
            ),
            "parallax to expect": size(4 * (quarter.flow(zero + ops.exp(level), track.motion) - turned)),
            "doubts": ops.tanh(measured.doubts * ops.array([4.0, 0.5, 2.0, 4.0])) * 2 - 1,
            "held": 2 * track.held,
            "freshness": 2 / track.seen,
            "on wheels": state.footing.steadiness,
            "on the ground": state.footing.known,
        }
        return [each + zero for each in cues.values()]


@keras.saving.register_keras_serializable(package="precnet_keras")
class PreludeNetSfM(Network):
    """Depth from any moving camera, by structure from motion. It is our own variant, and is in neither paper.

    Geometry measures the flow, the camera's motion and lens, and each pixel's parallax. A recurrent encoder
    and decoder weigh that parallax against the depth so far. Depth and motion predict the next frame, and the
    error of that prediction feeds the network. Pixels must be square, and any crop must be centred.

    Args:
        channels: Of the frames.
        widths: Channels at a quarter of the frame's size, an eighth, a sixteenth and a thirty-second.
        fov: The horizontal field of view in degrees. By default it is measured as the camera turns.
        camera_height: Metres above the ground. By default a camera that moves as a vehicle's does is taken
            to be 1.65 m high, and any other keeps the scale of its first guess.
        output_mode, extrap_start_time, **kwargs: See `Network`. Among the units are `depth` and its
            `confidence`; `motion`, the translation and the rotation vector since the frame before; `scale`,
            which is above 0.5 while lengths rest on the camera's height; `fov` and `tilt` (downwards) in
            degrees; `lens`, the relative error to expect in the focal length; `held`, for what moves with the
            camera; `flow`; and `Ephoto`, the error of the last frame's depth, which plain video trains.
    """

    needs = InputSpec(whole_width=WIDTH, whole_pixels=128 * WIDTH, fastest=1e6)

    def __init__(
        self,
        channels: int = 3,
        widths: Sequence[int] = (40, 56, 80, 80),
        fov: float | None = None,
        camera_height: float | None = None,
        output_mode: str = "error",
        extrap_start_time: int | None = None,
        **kwargs: Any,
    ) -> None:
        architecture = arguments_for(PreludeNetSfMCell, locals())
        super().__init__(PreludeNetSfMCell, architecture, output_mode, extrap_start_time, **kwargs)
