"""Whether the network is being traced for the fast CPU path or for the plain one."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import keras
from keras import ops

from precnet_keras.layers.context import holding

_xla = ContextVar("xla", default=keras.backend.backend() == "jax")


def on_cpu() -> bool:
    """Whether the backend has nothing but CPUs. Nothing is looked for over the network."""
    return all(device.lower().startswith("cpu") for device in keras.distribution.list_devices())


@contextmanager
def under_xla(compiled: bool) -> Iterator[None]:
    """Say whether XLA will compile what is traced inside the block. The fast path needs its fusion."""
    with holding(_xla, compiled):
        yield


def fast() -> bool:
    """Whether to trace the forms that are faster under XLA on a CPU, and slower anywhere else."""
    return _xla.get() and on_cpu()


def with_gradient(result: Any, inputs: Sequence[Any], rule: Callable[..., Sequence[Any]]) -> Any:
    """`result`, with `rule(its gradient, *inputs)` as the gradients of the inputs."""

    @ops.custom_gradient
    def attach(result: Any, *tensors: Any) -> tuple[Any, Callable[..., Any]]:
        def gradients(*arguments: Any, upstream: Any = None) -> tuple[Any, ...]:
            return None, *rule(arguments[0] if upstream is None else upstream, *tensors)

        return result, gradients

    return attach(ops.stop_gradient(result), *inputs)
