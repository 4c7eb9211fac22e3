"""Functions that are written for XLA, and that an export may replace with a runtime's own operations."""

import functools
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

from precnet_keras.backend.base import Tensor
from precnet_keras.layers.fast_conv.mode import holding

Function = Callable[..., Tensor]
_replacements: ContextVar[Mapping[Function, Function]] = ContextVar("replacements")


def replaceable(function: Function) -> Function:
    """Let `replacing` put another function in this one's place."""

    @functools.wraps(function)
    def either(*arguments: Any) -> Tensor:
        return _replacements.get({}).get(either, function)(*arguments)

    return either


def replacing(replacements: Mapping[Function, Function]) -> AbstractContextManager[None]:
    """Inside the block, each of these functions is traced as its replacement, which must compute the same."""
    return holding(_replacements, replacements)
