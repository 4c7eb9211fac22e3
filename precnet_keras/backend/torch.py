"""PyTorch, which runs each operation as it comes, on one device."""

import ctypes
import os
import platform
from collections.abc import Callable
from typing import Any

import keras
import torch
from keras import ops, tree
from torch.utils.flop_counter import FlopCounterMode

from precnet_keras.backend.base import Backend, update_metrics
from precnet_keras.backend.hardware import Hardware
from precnet_keras.data_utils.io.errors import InputError

_MALLOC = ((-4, 0), (-1, 2**31 - 1))  # M_MMAP_MAX and M_TRIM_THRESHOLD


class Torch(Backend):
    libraries = ("torch",)

    def accelerator(self) -> str | None:
        return {"cpu": None, "xla": "tpu"}.get(ops.zeros(()).device.type, "gpu")

    def keep_memory(self) -> None:
        """PyTorch has no pool on a CPU, so glibc is told to keep it, unless the user has said otherwise."""
        theirs = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
        if platform.libc_ver()[0] == "glibc" and not theirs and self.accelerator() is None:
            for setting in _MALLOC:
                ctypes.CDLL(None).mallopt(*setting)

    def _hardware(self, strategy: Any) -> Hardware:
        if strategy not in ("auto", "one"):
            raise InputError(
                f"The strategy {strategy} needs KERAS_BACKEND=tensorflow. On PyTorch, a run uses one device."
            )
        return Hardware(self.accelerator() or "cpu")

    def compiled(self, function: Callable[..., Any], jit: bool = True) -> Callable[..., Any]:
        """It keeps nothing for gradients, which a stream would otherwise hold for all its frames."""
        return torch.no_grad()(function)

    def multiply_adds(self, function: Callable[..., Any], *arguments: Any) -> float | None:
        with FlopCounterMode(display=False) as counter:
            function(*arguments)
        return counter.get_total_flops() / 2

    def attributes(self, layer: keras.layers.Layer) -> dict[str, Any]:
        return vars(layer) | dict(layer.named_children())

    def accumulating_train_step(self, model: keras.Model, output_shape: Any, *arguments: Any) -> Any:
        [data], weights = arguments, model.trainable_weights
        count, losses, outputs = len(tree.flatten(data)[0]), [], []
        model.zero_grad()
        for index in range(count):
            clip = tree.map_structure(lambda x, at=index: x if x is None else x[at : at + 1], data)
            x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(clip)
            output = model(x, training=True)
            loss = model.compute_loss(x, y, output, sample_weight, training=True) / count
            model.optimizer.scale_loss(loss).backward()
            losses.append(loss.detach())
            outputs.append(output.detach())
        with torch.no_grad():
            model.optimizer.apply([weight.value.grad for weight in weights], weights)
        return update_metrics(model, sum(losses), count, data, torch.cat(outputs))

    def portable(self, config: Any) -> Any:
        """Keras swaps its optimisers for PyTorch's own kinds, and would save them under those names."""
        if not isinstance(config, dict):
            return config
        swapped = config.get("module", "").startswith("keras.") and ".torch." in config["module"]
        public = {"module": "keras.optimizers", "registered_name": None} if swapped else {}
        return {key: self.portable(value) for key, value in config.items()} | public
