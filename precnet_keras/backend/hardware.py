"""The devices that a run uses, and how its workers agree."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Protocol

import keras
import numpy as np

from precnet_keras.data_utils.io.errors import InputError

READ_AHEAD = 2


class Batches(Protocol):
    """What is fed to the devices."""

    def read(self, step: int, share: int = 0, shares: int = 1) -> Any:
        """One of `shares` equal parts of the batch of `step`."""


class Hardware:
    """Devices that one process drives through Keras alone. TensorFlow's adds tf.data and tf.distribute.

    Attributes:
        kind: `cpu`, `gpu` or `tpu`.
        replicas: Devices over all workers.
        worker, workers: This process's number, of which 0 is the chief, and how many there are.
    """

    def __init__(
        self, kind: str, replicas: int = 1, scope: Callable[[], AbstractContextManager[Any]] = nullcontext
    ) -> None:
        self.kind, self.replicas, self.scope = kind, replicas, scope
        self.worker, self.workers = 0, 1

    def __str__(self) -> str:
        devices = self.kind.upper() if self.replicas == 1 else f"{self.replicas} {self.kind.upper()}s"
        workers = f" in {self.workers} workers" if self.workers > 1 else ""
        return f"{devices}{workers} ({keras.backend.backend()})"

    @contextmanager
    def feed(self, batches: Batches, start: int) -> Iterator[Any]:
        """This worker's share of the batches from step `start` on, for `model.fit`."""

        def ahead(pool: ThreadPoolExecutor) -> Iterator[Any]:
            waiting = deque(pool.submit(batches.read, start + each) for each in range(READ_AHEAD))
            for step in itertools.count(start + READ_AHEAD):
                waiting.append(pool.submit(batches.read, step))
                yield keras.utils.unpack_x_y_sample_weight(waiting.popleft().result())

        with self.scope(), ThreadPoolExecutor(1) as pool:
            yield ahead(pool)

    def predictor(self, model: keras.Model) -> Callable[[Any], np.ndarray]:
        """A function that runs `model` on a batch shared among this worker's devices."""

        def predict(batch: Any) -> np.ndarray:
            with self.scope():
                return model.predict_on_batch(batch)

        return predict

    def all_reduce(self, values: np.ndarray) -> np.ndarray:
        """The sum of every worker's `values`. All workers must call it together."""
        return values

    def broadcast(self, work: Callable[[], bytes | None]) -> bytes:
        """Do `work` on the chief alone. Every worker gets its result, or its error."""
        if self.workers == 1:
            return work() or b""
        content, failed = b"", False
        if self.worker == 0:
            try:
                content = work() or b""
            except (InputError, OSError) as error:
                content, failed = str(error).encode(errors="replace"), True
        length, failed = self.all_reduce(np.array([len(content), failed], np.int64))
        if length:
            padded = content.ljust(length + -length % 8, b"\0")
            content = self.all_reduce(np.frombuffer(padded, "<i8")).astype("<i8").tobytes()[:length]
        if failed:
            raise InputError(content.decode())
        return content
