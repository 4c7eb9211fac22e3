"""Whether a network is being traced with the fast CPU convolutions, and the hook for their gradients."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from keras import ops

from precnet_keras.backend.current import BACKEND

T = TypeVar("T")
_fast: ContextVar[bool] = ContextVar("fast_conv")
_unfused: ContextVar[bool] = ContextVar("unfused", default=False)
_looped: ContextVar[bool] = ContextVar("looped", default=True)


@contextmanager
def holding(variable: ContextVar[T], value: T) -> Iterator[None]:
    """Give a context variable a value inside the block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextmanager
def fast_conv(enabled: bool) -> Iterator[None]:
    """Trace with or without the fast convolutions inside the block, as `backend.policy` has planned."""
    with holding(_fast, enabled):
        yield


def fast() -> bool:
    """Outside any plan they are used on JAX's CPU only, where XLA compiles every loop."""
    planned = _fast.get(None)
    return BACKEND.always_compiles and BACKEND.on_cpu_path() if planned is None else planned


def fused() -> bool:
    """Whether they are, and XLA will merge their operations. PyTorch and ONNX Runtime run each on its own."""
    return fast() and BACKEND.has_xla() and not _unfused.get()


def unfused() -> AbstractContextManager[None]:
    """Say that what is traced inside the block will be run without XLA."""
    return holding(_unfused, True)


def in_a_loop(looped: bool) -> AbstractContextManager[None]:
    """Say whether what is traced inside the block will be the body of a compiled loop."""
    return holding(_looped, looped)


def may_be_looped() -> bool:
    """True unless `in_a_loop` has said otherwise."""
    return _looped.get()


def with_gradient(result: Any, inputs: Sequence[Any], rule: Callable[..., Sequence[Any]]) -> Any:
    """`result`, with `rule(its gradient, *inputs)` as the gradients of the inputs."""

    @ops.custom_gradient
    def attach(result: Any, *tensors: Any) -> tuple[Any, Callable[..., Any]]:
        def gradients(*arguments: Any, upstream: Any = None) -> tuple[Any, ...]:
            return None, *rule(arguments[0] if upstream is None else upstream, *tensors)

        return result, gradients

    return attach(ops.stop_gradient(result), *inputs)
