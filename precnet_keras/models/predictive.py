"""The model of every architecture: a network, its loss and its heads, as an ordinary Keras model."""

import dataclasses
import functools
import inspect
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Self

import keras
import numpy as np
from keras import ops

from precnet_keras.backend import policy
from precnet_keras.backend.current import BACKEND
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.signals import checked_rows, numbered
from precnet_keras.data_utils.store.frame_set import FrameSet
from precnet_keras.data_utils.types import FrameFormat, Recording
from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.fast_conv.mode import fast_conv, in_a_loop
from precnet_keras.layers.frames import (
    MEASUREMENTS,
    Range,
    accepted_range,
    accepting,
    already_checked,
    as_frames,
    is_measured,
    to_network_frames,
    to_unit_range,
    with_channels_of,
    without_missing,
)
from precnet_keras.layers.network import InputSpec, Network
from precnet_keras.layers.rollout import Carry
from precnet_keras.layers.steering import Signal
from precnet_keras.models import losses
from precnet_keras.models.ensemble_loss import ensemble_loss
from precnet_keras.models.heads import Head, default_heads
from precnet_keras.models.inputs import checked, clips_in, in_columns, with_weights

FORMAT_VERSION = 3

_SPREAD_WEIGHT = 0.01
_DATA = ("x", "validation_data")
_BLACK = (
    "This model returns frames and carries its own loss, so these targets would train it towards black. "
    'Compile it without `loss`, or build it with output_mode="error" to use loss="mae" with zero targets.'
)


def _checking(method: Callable[..., Any]) -> Callable[..., Any]:
    """A method of `keras.Model` that first checks the frames that it is given, and joins their weights on."""
    signature = inspect.signature(method)

    @functools.wraps(method)
    def checking(self: "PredictiveModel", *args: Any, **kwargs: Any) -> Any:
        call = signature.bind(self, *args, **kwargs)
        given = call.arguments
        if isinstance(data := given.get("validation_data"), tuple | list) and len(data) == 3:
            given["validation_data"] = data if data[2] is None else (with_weights(data[0], data[2]), data[1])
        if given.get("sample_weight") is not None and hasattr(clips_in(given.get("x")), "shape"):
            given["x"] = with_weights(given["x"], given.pop("sample_weight"))
        given |= {
            key: checked(in_columns(given[key], self.spec.signals), self.accepted_range)
            for key in given.keys() & _DATA
        }
        try:
            return method(*call.args, **call.kwargs)
        except Exception:
            BACKEND.recover(self)
            raise

    return checking


def _weights_in(example: Mapping[str, Tensor]) -> Tensor | None:
    """Its sample weights, as (batch, time) or (batch, 1)."""
    if "sample_weight" not in example:
        return None
    weights = ops.cast(example["sample_weight"], "float32")
    return weights[:, None] if weights.ndim == 1 else weights


@keras.saving.register_keras_serializable(package="precnet_keras")
class PredictiveModel(keras.Model):
    """A network and its loss, as a functional model for clips of any length and size.

    `fit(clips)` learns to predict frames. `fit(clips, targets)` also trains the model's head; with several
    heads, the targets are a dict by unit. In a training loop of your own, call the model on a dict of `clips`
    and those targets, and read `model.losses`.

    Args:
        network: A layer from `precnet_keras.layers`, made with `return_sequences=True`.
        level_weights: The weight of each level's error in the loss. By default only the pixels count.
        output_mode: `prediction` returns frames and carries the loss, so `compile` needs none. `error`
            returns the loss of each clip, for `compile(loss="mae")` with zero targets.
        extrap_start_time: From this step the network is fed its own predictions.
        revive: Let pixels that the output's clip has cut off go on learning. It changes the gradient of the
            loss, never its value.
        frame_format: The footage that the model was trained on, which the commands give to new footage.
        trained_on: Fingerprints of the recordings that it was trained on.
        pixel_loss: A name in `PIXEL_LOSSES`, or a function of (actual, predicted). By default, the cell's.
        heads: The units that learn from targets. By default, a network that has depth gets a `DepthHead`.
        static: Learn from still pictures: each clip's last frame, repeated.
        still_steps: How often a static model is shown a frame before its heads are read: the clip length.
        **kwargs: The `keywords` of its heads, such as `depth_error`.
    """

    def __init__(
        self,
        network: Network,
        level_weights: Sequence[float] | None = None,
        output_mode: str = "prediction",
        extrap_start_time: int | None = None,
        revive: bool = False,
        frame_format: FrameFormat | None = None,
        trained_on: Sequence[str] = (),
        name: str = "predictive_model",
        *,
        pixel_loss: losses.PixelLoss | None = None,
        heads: Sequence[Head] | None = None,
        static: bool = False,
        still_steps: int = 10,
        trainable: bool = True,
        **kwargs: Any,
    ) -> None:
        cell, units = network.cell, network.cell.units()
        weights = (
            [1.0] + [0.0] * (cell.levels - 1) if level_weights is None else list(map(float, level_weights))
        )
        if len(weights) != cell.levels or not all(0 <= weight < np.inf for weight in weights):
            raise InputError(
                f"The level weights must be {cell.levels} numbers, 0 or more. Received: {level_weights}"
            )
        if output_mode not in ("prediction", "error"):
            raise ValueError(
                f"`output_mode` must be 'prediction' or 'error' (see `probe`). Received: {output_mode!r}"
            )
        if not network.return_sequences:
            raise ValueError("The network must be made with `return_sequences=True`.")
        if still_steps < 1:
            raise ValueError(f"`still_steps` must be 1 or more. Received: still_steps={still_steps}")
        by_unit = {}
        for head in default_heads(cell) if heads is None else heads:
            if head.unit not in units:
                raise ValueError(
                    f"{type(head).__name__} reads the unit {head.unit!r}, which the network lacks."
                )
            given = {
                field: kwargs.pop(keyword) for keyword, field in head.keywords.items() if keyword in kwargs
            }
            by_unit[head.unit] = dataclasses.replace(head, **given)
        if hasattr(network, "output"):  # Keras lets a layer have only one number of outputs in all its graphs
            network = network.twin()

        revive, carried = revive and "Z0" in units, output_mode == "prediction"
        loss = losses.PredictionLoss(
            weights,
            pixel_loss or cell.default_loss,
            revive,
            cell.pixel_max,
            cell.error_activation,
            carried,
            calibrate="uncertainty" in units,
            fitted="expectation" if "expectation" in units else "prediction",
            name="loss",
        )
        clips = keras.Input((None, None, None, cell.channels), dtype="float32", name="clips")
        outputs = loss(clips, network(clips, output_mode=loss.modes, extrap_start_time=extrap_start_time))
        super().__init__(inputs=clips, outputs=outputs, name=name, **kwargs)
        if not trainable:
            self.trainable = False
        self.dtype_policy = network.dtype_policy  # under float16, `compile` then scales the loss
        self.input_spec = keras.InputSpec(ndim=5, name="clips")
        self.level_weights, self.pixel_loss, self.revive = tuple(weights), loss.pixel_loss, revive
        self.output_mode, self.extrap_start_time = output_mode, extrap_start_time
        self.frame_format, self.trained_on = frame_format, tuple(trained_on)
        self.heads: dict[str, Head] = by_unit
        self.static, self.still_steps = static, still_steps
        self._variant_of: Callable[[], PredictiveModel | None] = lambda: None
        self._distributed = BACKEND.is_distributed()
        self._jit_asked: bool | str = "auto"
        self.jit_compile = self._plan("predict", "auto").jit

    @property
    def network(self) -> Network:
        """The layer that holds the weights."""
        return self.layers[1]

    @property
    def loss_layer(self) -> losses.PredictionLoss:
        """The layer that computes the loss of the frames."""
        return self.layers[2]

    @property
    def frame_format(self) -> FrameFormat | None:
        """The footage that it was trained on. A network that takes any size works at that scale."""
        return self._frame_format

    @frame_format.setter
    def frame_format(self, frame_format: FrameFormat | None) -> None:
        self._frame_format, known = frame_format, frame_format or FrameFormat()
        side = min(known.height, known.width) if self.network.spec.any_size else None
        if side != self.network.trained_side:  # What Keras has traced is for the old one.
            self.network.trained_side = side
            self.train_function = self.test_function = self.predict_function = None

    @property
    def spec(self) -> InputSpec:
        """The frames that it takes."""
        return self.network.spec._replace(format=self.frame_format)

    @property
    def accepted_range(self) -> Range:
        """The floats that it takes. Anything but 8-bit pictures may exceed the range of its training."""
        trained = self.frame_format
        pictures = trained is None or (trained.scale == 255 and not trained.measured)
        return accepted_range(self.network.cell.pixel_max) if pictures else MEASUREMENTS

    @property
    def is_trained(self) -> bool:
        """Whether its weights have moved. An untrained network has one value in all the biases of a gate."""
        biases = [weight for weight in self.network.weights if weight.name == "bias"]
        gates = {id(each.bias): each.gates for each in self.network.cell.convolutions()}
        moved = (np.ptp(bias.numpy().reshape(gates.get(id(bias), 1), -1), axis=1).any() for bias in biases)
        return bool(self.trained_on) or any(moved)

    def variant(self, **changes: Any) -> Self:
        """A model with other constructor arguments that shares this one's weights.

        For multi-step fine-tuning, fit `model.variant(extrap_start_time=10)` and then save `model`.
        """
        variant = type(self)(**(self.arguments() | changes))
        variant._variant_of = weakref.ref(self)
        return variant

    def with_network(self, **changes: Any) -> Self:
        """A model with a copy of the weights, whose network has other constructor arguments."""
        return type(self)(**self.arguments() | {"network": self.network.copy(**changes)})

    def with_signals(self, data: Any, names: Sequence[str] | None = None) -> Self:
        """A copy that also takes signals, and predicts exactly what this model does until it is trained.

        Args:
            data: What their scales are measured on: a `SequenceGenerator` or a `FrameSet` that has signals,
                or an array of (clips, time, columns).
            names: Those of an array's columns.
        """
        if self.spec.signals:
            raise InputError(f"{self.name} takes signals already: {', '.join(self.spec.signals)}.")
        if isinstance(frames := getattr(data, "frames", data), FrameSet):
            if not (names := frames.format.signals):
                raise InputError(f"{frames.name} has no signals. Prepare it with --signals.")
            recordings = [frames.read_signals(each.start, each.stop) for each in frames.recordings]
        else:
            recordings = list(checked_rows(data, None, None, len(names) if names else None))
        columns = enumerate(names or numbered(recordings[0].shape[1]))
        return self.with_network(
            signals=[Signal.measured(name, [x[:, at] for x in recordings]) for at, name in columns]
        )

    def remember(self, frames: FrameSet, recordings: Sequence[Recording], stretch: bool = False) -> None:
        """Note that the model learns from these recordings, and so expects footage in their format."""
        new = frames.meant_for
        known = self.frame_format or new
        self.frame_format = dataclasses.replace(
            new,
            channels=self.network.cell.channels,
            signals=self.spec.signals,
            fps=new.fps or (known.fps if known.measured == new.measured else None),
            fit="stretch" if stretch or known.fit == "stretch" else new.fit,
        )
        self.trained_on = tuple(dict.fromkeys([*self.trained_on, *map(frames.fingerprint, recordings)]))
        if original := self._variant_of():
            original.remember(frames, recordings, stretch)

    # The forward pass and the loss

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        return super().__call__(as_frames(inputs) if np.ma.is_masked(inputs) else inputs, *args, **kwargs)

    def call(self, inputs: Any, training: bool | None = None, mask: Tensor | None = None) -> Tensor:
        # Not through the functional graph, which casts its input before any layer can see that it was uint8.
        example = inputs if isinstance(inputs, Mapping) else {"clips": clips_in(inputs)}
        frames, outputs, head_losses = self.run(example, bool(training))
        result = self.loss_layer(frames, outputs, extra=head_losses, weights=_weights_in(example))
        return with_channels_of(example["clips"], result) if self.output_mode == "prediction" else result

    def run(
        self, example: Mapping[str, Tensor], training: bool = False, carry: Carry | None = None
    ) -> tuple[Tensor, dict[str, Tensor], Tensor]:
        """The frames as the network saw them, its outputs, and each clip's loss in the heads with targets."""
        if unknown := example.keys() - {"clips", "sample_weight", "signals", *self.heads}:
            raise InputError(f"This model has no head for the targets {min(unknown)!r}.")
        cell, heads = self.network.cell, [head for unit, head in self.heads.items() if unit in example]
        frames = to_network_frames(example["clips"], cell.channels)
        modes = [
            *self.loss_layer.modes,
            *(unit for head in heads for unit in (head.unit, *head.also)),
            *(cell.side_units if carry else ()),
        ]
        members = cell.member_units if training and frames.shape[1] != 1 else ()
        with accepting(self.accepted_range):
            timing: dict[str, Any] = {"extrap_start_time": self.extrap_start_time} | (
                {"carry": carry} if carry else {}
            )
            if "signals" in example:
                timing["signals"] = ops.convert_to_tensor(example["signals"])
            outputs = self.network(frames, output_mode=[*modes, *members], training=training, **timing)
        total, filled = 0.0, ops.where(is_measured(frames), frames, 0.0)
        if members:  # It changes the gradient of the loss, never its value.
            spread = ensemble_loss(
                cell, frames, outputs, self.network.rollout({}).factor(*ops.shape(frames)[2:4])
            )
            total = _SPREAD_WEIGHT * (spread - ops.stop_gradient(spread))
        for head in heads:
            also = {unit: outputs[unit] for unit in head.also}
            per_step = head.loss(
                outputs[head.unit], ops.convert_to_tensor(example[head.unit]), filled, **also
            )
            per_step = losses.weighted(per_step, _weights_in(example))
            sees_first = cell.units()[head.unit].sees_frame
            total = total + head.weight * (
                ops.mean(per_step, axis=1) if sees_first else losses.after_first_step(per_step)
            )
        return frames, outputs, total

    def as_learned(self, example: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The example itself, or for a static model its last frame and targets, repeated."""

        def still(x: Tensor) -> Tensor:
            return ops.zeros_like(x) + x[:, -1:]

        return {key: still(x) if self.static and key != "sample_weight" else x for key, x in example.items()}

    def compute_loss(
        self,
        x: Any = None,
        y: Tensor = None,
        y_pred: Tensor = None,
        sample_weight: Tensor = None,
        training: bool = True,
    ) -> Tensor:
        """The carried loss, plus the compiled one if there is one. Its targets are by default the clips."""
        if isinstance(self.pixel_loss, losses.MissingLoss):
            self.pixel_loss()
        if self._are_head_targets(y):
            raise ValueError('Give a head its targets in the call, as in model({"clips": x, "depth": y}).')
        if self.output_mode == "prediction" and self.loss is not None:
            if y is not None and len(y.shape) != len(y_pred.shape):
                raise ValueError(_BLACK)
            y, y_pred = without_missing(to_unit_range(clips_in(x) if y is None else y), y_pred)
            if sample_weight is not None and callable(self.loss):  # It may give one value a clip or a frame.
                sample_weight = ops.reshape(sample_weight, (ops.shape(sample_weight)[0], -1))
                sample_weight = losses.weights_for(self.loss, y, y_pred, sample_weight)
        return super().compute_loss(x, y, y_pred, sample_weight, training)

    def compute_metrics(self, x: Any, y: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> Any:
        """Metrics of a frame model compare with the clips themselves, unless the targets are frames."""
        if self.output_mode == "prediction":
            y = to_unit_range(y if y is not None and len(y.shape) == len(y_pred.shape) else clips_in(x))
            y, y_pred = without_missing(y, y_pred)
        return super().compute_metrics(x, y, y_pred, sample_weight)

    def _are_head_targets(self, y: Any) -> bool:
        """The zeros that `SequenceGenerator` gives for each clip are not."""
        return isinstance(y, Mapping) or bool(self.heads and y is not None and len(y.shape) > 2)

    def _packed(self, data: Any) -> tuple[Any, ...]:
        """A batch with everything that the carried loss reads moved into `x`, so that one pass gives it."""
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
        example = dict(x) if isinstance(x, Mapping) else {"clips": clips_in(x)}
        if self._are_head_targets(y):
            if not isinstance(y, Mapping) and (len(self.heads) > 1 or self.loss is not None):
                raise ValueError(
                    f"Give the targets as a dict with any of the keys {', '.join(self.heads)}. Each head "
                    "carries its own loss, so `compile` needs none."
                )
            example |= y if isinstance(y, Mapping) else dict.fromkeys(self.heads, y)
            y = None
        if sample_weight is not None:
            example["sample_weight"] = sample_weight
        weights = _weights_in(example)
        if weights is not None and self.output_mode == "prediction":  # for a compiled loss or metric
            return self.as_learned(example), y, weights[:, :, None, None]
        if weights is not None and weights.shape[1] == 1:  # Keras weighs the error of each clip itself.
            del example["sample_weight"]
            return self.as_learned(example), y, weights
        return self.as_learned(example), y, None

    # Keras's training and prediction, on the plan that suits this machine

    def compile(self, *args: Any, jit_compile: bool | str = "auto", **kwargs: Any) -> None:
        """As in Keras, but `jit_compile="auto"` also chooses XLA on a CPU where that is faster."""
        BACKEND.require_saving_to_work()
        self._jit_asked = False if kwargs.get("run_eagerly") else jit_compile
        super().compile(*args, jit_compile=self._plan("train", self._jit_asked).jit, **kwargs)

    def get_compile_config(self) -> dict[str, Any]:
        """What suited this machine is chosen afresh on the one that loads the file."""
        config = super().get_compile_config()
        return config and BACKEND.portable(config) | {"jit_compile": self._jit_asked}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))
        self.optimizer.build(self.trainable_variables)

    def fit(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        """As in Keras. From a `SequenceGenerator`, the model also learns the format of its footage."""
        has_loss = self.output_mode == "prediction" and getattr(self, "loss", None) is not None
        if has_loss and isinstance(y, np.ndarray) and not y.any():
            raise ValueError(_BLACK)
        if isinstance(frames := getattr(x, "frames", None), FrameSet):
            self.remember(frames, frames.recordings)
        return _checking(keras.Model.fit)(self, x, y, *args, **kwargs)

    @_checking
    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Any = "auto",
        steps: Any = None,
        callbacks: Any = None,
    ) -> Any:
        """As in Keras. On a CPU, an array goes through in the fastest pieces, of `batch_size` at most."""
        plain = isinstance(x, np.ndarray) and x.ndim == 5 and x.size and steps is None and not callbacks
        if plain and (size := self._plan("predict", self.jit_compile, x).micro_batch):
            return self._predict_in_pieces(x, min(batch_size or 32, size), verbose)
        return super().predict(x, batch_size, verbose, steps, callbacks)

    def _predict_in_pieces(self, clips: np.ndarray, size: int, verbose: Any) -> np.ndarray:
        """`keras.Model.predict` for an array, `size` clips at a time, without the start-up of tf.data."""
        starts = range(0, len(clips), size)
        bar = keras.utils.Progbar(len(starts), verbose=1 if verbose == "auto" else verbose)
        result = np.empty(0)
        for start in starts:
            piece = self.predict_on_batch(clips[start : start + size])
            if start == 0:
                result = np.empty((len(clips), *piece.shape[1:]), piece.dtype)
            result[start : start + size] = piece
            bar.add(1)
        return result

    evaluate = _checking(keras.Model.evaluate)
    train_on_batch = _checking(keras.Model.train_on_batch)
    test_on_batch = _checking(keras.Model.test_on_batch)
    predict_on_batch = _checking(keras.Model.predict_on_batch)

    def make_train_function(self, force: bool = False) -> Any:
        """TensorFlow traces a step twice if it makes variables, so the optimiser makes its own before."""
        if not self.optimizer.built:
            with BACKEND.scope_of(self):
                self.optimizer.build(self.trainable_variables)
        return super().make_train_function(force)

    def train_step(self, *arguments: Any) -> Any:
        """The last argument is the batch. On JAX the state comes before it."""
        *state, data = arguments
        data = self._packed(data)
        # Only now is the size of the frames known, which can make XLA worth its while for a narrow network.
        plan = self._plan("train", self._jit_allowed, data)
        step = super().train_step
        several = bool(plan.micro_batch) and clips_in(data).shape[0] != 1
        looped = several and not self.run_eagerly and (self.loss is None or isinstance(self.loss, str))
        if looped:
            shape = clips_in(data).shape[1:] if self.output_mode == "prediction" else None
            step = functools.partial(BACKEND.accumulating_train_step, self, shape)
        with in_a_loop(looped):
            return self._by_plan(plan, step, *state, data)

    def test_step(self, *arguments: Any) -> Any:
        return self.planned(super().test_step, *arguments[:-1], self._packed(arguments[-1]))

    def predict_step(self, *arguments: Any) -> Any:
        return self.planned(super().predict_step, *arguments)

    def planned(self, forward: Callable[..., Any], *arguments: Any) -> Any:
        """A forward pass over frames that were checked, in a step that is compiled as `jit_compile` says."""
        return self._by_plan(self._plan("predict", self._jit_allowed), forward, *arguments)

    def _by_plan(self, plan: policy.Plan, step: Callable[..., Any], *arguments: Any) -> Any:
        """Trace a step on the plan's convolutions, and compile it if the plan does and Keras will not."""
        if plan.jit and not self.jit_compile:
            step = BACKEND.compiled(step)
        with fast_conv(plan.fast_conv), already_checked():
            return step(*arguments)

    @property
    def _jit_allowed(self) -> bool | str:
        """`compile` sets `jit_compile` for training on small frames, so on a CPU a step may choose again.

        Elsewhere it has the last word: Keras turns XLA off if operations are to be deterministic.
        """
        open_choice = BACKEND.on_cpu_path() and (self.compiled or not BACKEND.has_xla())
        return self.jit_compile or (open_choice and self._jit_asked)

    def _plan(
        self, task: Literal["predict", "train"], jit_compile: bool | str, data: Any = None
    ) -> policy.Plan:
        size = (None, None) if data is None else tuple(clips_in(data).shape[2:4])
        return policy.plan(
            self.network, task, size, jit_compile, self._distributed or BACKEND.is_distributed()
        )

    @property
    def distribute_strategy(self) -> Any:
        return BACKEND.prompt(super().distribute_strategy)

    # Saving

    def get_config(self) -> dict[str, Any]:
        return self.arguments() | {
            "format_version": FORMAT_VERSION,
            "network": keras.saving.serialize_keras_object(self.network),
            "level_weights": list(self.level_weights),
            "frame_format": self.frame_format and dataclasses.asdict(self.frame_format),
            "trained_on": list(self.trained_on),
            "pixel_loss": losses.serialize(self.pixel_loss),
            "heads": [keras.saving.serialize_keras_object(head) for head in self.heads.values()],
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        """Format 1 has no `pixel_loss` or `heads`. The defaults serve, with the keywords that it holds."""
        config = dict(config)
        if config.pop("format_version") > FORMAT_VERSION:
            raise InputError("This model was saved by a later release of precnet-keras. Upgrade to load it.")
        for key in config.keys() & {"network", "heads"}:
            config[key] = keras.saving.deserialize_keras_object(config[key], custom_objects)
        if "pixel_loss" in config:
            config["pixel_loss"] = losses.deserialize(config["pixel_loss"])
        config["frame_format"] = config["frame_format"] and FrameFormat(**config["frame_format"])
        return cls(**config)

    def arguments(self) -> dict[str, Any]:
        """The constructor's arguments for this model."""
        names = (
            *("network", "level_weights", "output_mode", "extrap_start_time", "revive", "frame_format"),
            *("trained_on", "name", "pixel_loss", "static", "still_steps"),
        )
        frozen = {} if self.trainable else {"trainable": False}
        return {name: getattr(self, name) for name in names} | {"heads": list(self.heads.values())} | frozen


# The name under which format 1 stored a model that has depth.
keras.saving.get_custom_objects()["precnet_keras>DepthModel"] = PredictiveModel
