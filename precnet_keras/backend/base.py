"""What differs between Keras's backends, with the answers of one that runs each operation as it comes."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, TypeAlias

import keras
import numpy as np
from keras import ops
from packaging.version import Version

from precnet_keras.backend.hardware import Hardware
from precnet_keras.data_utils.io.errors import InputError

Tensor: TypeAlias = Any
Outputs: TypeAlias = dict[str, Tensor]
Step: TypeAlias = Callable[[Any, Tensor], tuple[Any, Outputs]]

_STRATEGIES = ("auto", "one", "mirrored", "multi-worker")


class Backend:
    """Each backend's module has one subclass. `current.BACKEND` is the one in use.

    Attributes:
        libraries: The modules whose versions decide what it computes and compiles.
        always_compiles: Whether XLA compiles every loop, so that nothing is saved by not compiling.
        keeps_traces: Whether it has `kept_trace`.
    """

    libraries: tuple[str, ...]
    always_compiles = False
    keeps_traces = False

    # Devices

    def accelerator(self) -> str | None:
        """`gpu` or `tpu` if one is attached. Nothing is looked for over the network."""
        raise NotImplementedError

    def on_cpu_path(self) -> bool:
        """Whether to compute as suits a CPU. `PRECNET_PATH=accelerator` makes a CPU take a GPU's path."""
        return self.accelerator() is None and os.environ.get("PRECNET_PATH") != "accelerator"

    def grow_gpu_memory(self) -> None:
        """Take GPU memory as it is needed, not all at once. It has no effect once the GPU is in use."""

    def keep_memory(self) -> None:
        """Reuse the memory that a step frees. Asking the system anew takes a fifth of a step on a CPU."""

    def is_distributed(self) -> bool:
        """Whether a `tf.distribute` strategy or a Keras distribution is in force."""
        return False

    def hardware(self, strategy: Any) -> Hardware:
        """Hardware for a name, a `tf.distribute.Strategy` or a `keras.distribution.DataParallel`.

        Only `tpu:NAME` and a `TF_CONFIG` cluster make anything look beyond this machine.
        """
        if isinstance(strategy, str) and not (
            strategy in _STRATEGIES or (strategy[:4] == "tpu:" and strategy[4:])
        ):
            raise InputError(
                f"There is no strategy {strategy!r}. The strategies are: {', '.join(_STRATEGIES)}, and "
                "tpu:NAME (tpu:local on a TPU VM)."
            )
        return self._hardware(strategy)

    def _hardware(self, strategy: Any) -> Hardware:
        raise NotImplementedError

    # Programs

    def has_xla(self, distributed: bool = False) -> bool:
        """Whether XLA can compile a step here."""
        return False

    def compiled(self, function: Callable[..., Any], jit: bool = True) -> Callable[..., Any]:
        """A pure function of tensors, traced once for each set of shapes, and with `jit` compiled by XLA."""
        return function

    def scan(self, step: Step, state: Any, length: Tensor, like: Outputs) -> tuple[Any, Outputs]:
        """Call `step(state, t)` for t in `range(length)`, and stack its outputs, each shaped `like`."""
        kept = []
        for t in range(length):
            state, outputs = step(state, t)
            kept.append(outputs)
        return state, {key: ops.stack([each[key] for each in kept]) for key in like}

    def sparing(self, step: Callable[..., Any]) -> Callable[..., Any]:
        """The same step of a `scan`, for which the loop keeps only what its gradient reads.

        All that is to get a gradient must be among its arguments.
        """
        return step

    def require(self, condition: Tensor, message: str) -> None:
        """Raise if a boolean tensor is false: now if its value is known, or else when the program runs."""
        if not condition:
            raise ValueError(message)

    def multiply_adds(self, function: Callable[..., Any], *arguments: Any) -> float | None:
        """How many a function of tensors takes, or None if it has a loop whose work cannot be counted."""
        raise NotImplementedError

    def can_cache(self) -> bool:
        """Whether compiled programs can be kept in a folder of ours. Not if the user has set one up."""
        return False

    def cache_in(self, folder: Path) -> None:
        """Keep them there."""
        raise NotImplementedError

    def kept_trace(
        self, function: Callable[..., Any], tensors: list[Tensor], path: Path | None
    ) -> Callable[..., Any]:
        """A function from tensors like these to a list of tensors, compiled. Any `path` keeps its trace."""
        raise NotImplementedError

    # Keras's training and saving

    def accumulating_train_step(self, model: keras.Model, output_shape: Any, *arguments: Any) -> Any:
        """`keras.Model.train_step`, with the batch's gradient summed one clip at a time.

        One clip's maps stay in the cache, and memory does not grow with the batch. The loss must be a mean
        over the clips. `output_shape` is that of one clip's output, or None if it is not known.
        """
        raise NotImplementedError

    def attributes(self, layer: keras.layers.Layer) -> dict[str, Any]:
        """What has been set on a layer, its inner layers included."""
        return vars(layer)

    def scope_of(self, model: keras.Model) -> AbstractContextManager[Any]:
        """Where further variables of a model must be made."""
        return nullcontext()

    def prompt(self, strategy: Any) -> Any:
        """A model's `distribute_strategy`, or one like it that never keeps the model waiting."""
        return strategy

    def recover(self, model: keras.Model) -> None:
        """Leave a model whole after an error in one of its loops."""

    def portable(self, config: Any) -> Any:
        """A config in a form that every backend can read."""
        return config

    def require_export(self) -> None:
        """Refuse, unless a step can be traced into a SavedModel."""
        raise InputError(
            "Exporting needs TensorFlow. Set KERAS_BACKEND=tensorflow; models load on any backend."
        )

    def require_saving_to_work(self) -> None:
        """Refuse, before any training, libraries that could not save the result.

        Package metadata cannot rule this pair out, because the `io` extra needs NumPy 1.
        """
        if Version(keras.__version__) >= Version("3.16") and Version(np.__version__).major < 2:
            raise InputError(
                f"Keras {keras.__version__} cannot save a model with NumPy {np.__version__}. Upgrade NumPy "
                'and TensorFlow, or run: pip install "keras<3.16"'
            )


def update_metrics(model: keras.Model, loss: Any, count: Any, data: Any, outputs: Any) -> dict[str, Any]:
    """The logs of a training step on `count` clips."""
    next(metric for metric in model.metrics if metric.name == "loss").update_state(loss, sample_weight=count)
    x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
    return model.compute_metrics(x, y, outputs, sample_weight)
