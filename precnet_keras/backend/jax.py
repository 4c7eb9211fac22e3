"""JAX, where XLA compiles everything and Keras passes a model's variables in and out of each step."""

import functools
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import keras
from packaging.version import Version

from precnet_keras.backend.base import Backend, Outputs, Step, Tensor, update_metrics
from precnet_keras.backend.hardware import Hardware
from precnet_keras.data_utils.io.errors import InputError

_FIRST_CACHE = Version("0.10")  # the earliest whose cache we have tested on a CPU
_WORTH_KEEPING = 0.03  # seconds. Each shape of kernel compiles a program for its random values.


class Jax(Backend):
    libraries = ("jax", "jaxlib")
    always_compiles = True

    def accelerator(self) -> str | None:
        return None if jax.default_backend() == "cpu" else jax.default_backend()

    def grow_gpu_memory(self) -> None:
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

    def is_distributed(self) -> bool:
        return keras.distribution.distribution() is not None

    def _hardware(self, strategy: Any) -> Hardware:
        kind, attached = self.accelerator() or "cpu", keras.distribution.list_devices()
        if strategy == "one" or (strategy == "auto" and (kind == "cpu" or len(attached) == 1)):
            return Hardware(kind)
        if strategy in ("auto", "mirrored"):
            strategy = keras.distribution.DataParallel(devices=attached)
        if not isinstance(strategy, keras.distribution.DataParallel):
            raise InputError(
                f"The strategy {strategy} needs KERAS_BACKEND=tensorflow. On JAX, `mirrored` uses every "
                "attached GPU or TPU."
            )
        return Hardware(kind, strategy.device_mesh.devices.size, strategy.scope)

    def has_xla(self, distributed: bool = False) -> bool:
        return True

    def compiled(self, function: Callable[..., Any], jit: bool = True) -> Callable[..., Any]:
        return jax.jit(function)

    def scan(self, step: Step, state: Any, length: Tensor, like: Outputs) -> tuple[Any, Outputs]:
        return jax.lax.scan(step, state, jax.numpy.arange(length))

    def require(self, condition: Tensor, message: str) -> None:
        """A compiled program only warns: an error inside Keras's `predict` would take the model's weights."""
        if not isinstance(condition, jax.core.Tracer):
            return super().require(condition, message)
        warn = functools.partial(warnings.warn, message, stacklevel=1)
        jax.lax.cond(condition, lambda: None, lambda: jax.debug.callback(warn))

    def multiply_adds(self, function: Callable[..., Any], *arguments: Any) -> float | None:
        """XLA leaves out the products with a convolution's padding, and counts pointwise work too."""
        program = jax.jit(function).lower(*arguments)
        return None if "stablehlo.while" in program.as_text() else program.cost_analysis()["flops"] / 2

    def can_cache(self) -> bool:
        theirs = jax.config.jax_compilation_cache_dir or not jax.config.jax_enable_compilation_cache
        return not theirs and Version(jax.__version__) >= _FIRST_CACHE

    def cache_in(self, folder: Path) -> None:
        jax.config.update("jax_compilation_cache_dir", str(folder))
        least = min(jax.config.jax_persistent_cache_min_compile_time_secs, _WORTH_KEEPING)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", least)
        jax.config.update("jax_persistent_cache_enable_xla_caches", "none")  # or the folder is in every key

    def accumulating_train_step(self, model: keras.Model, output_shape: Any, *arguments: Any) -> Any:
        (weights, fixed, moments, metrics), data = arguments
        count = len(jax.tree.leaves(data)[0])

        def add(sums: list[Any], clip: Any) -> tuple[list[Any], Any]:
            x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(jax.tree.map(lambda x: x[None], clip))
            gradients, (loss, output, *_) = jax.grad(model.compute_loss_and_updates, has_aux=True)(
                weights, fixed, metrics, x, y, sample_weight, training=True, optimizer_variables=moments
            )
            return [old + new / count for old, new in zip(sums, gradients, strict=True)], (loss, output[0])

        gradients, (losses, outputs) = jax.lax.scan(add, list(map(jax.numpy.zeros_like, weights)), data)
        weights, moments = model.optimizer.stateless_apply(moments, gradients, weights)
        with keras.StatelessScope(list(zip(model.metrics_variables, metrics, strict=True))) as scope:
            logs = update_metrics(model, losses.mean(), count, data, outputs)
        return logs, (weights, fixed, moments, list(map(scope.get_current_value, model.metrics_variables)))

    def recover(self, model: keras.Model) -> None:
        """Keras takes the weights out of the model while it runs."""
        model.jax_state_sync()
