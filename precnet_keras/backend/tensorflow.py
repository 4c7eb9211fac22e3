"""TensorFlow: traced graphs with or without XLA, and tf.distribute strategies that are fed by tf.data."""

import functools
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops, tree
from packaging.version import Version

from precnet_keras.backend.base import Backend, Outputs, Step, Tensor, update_metrics
from precnet_keras.backend.hardware import READ_AHEAD, Batches, Hardware
from precnet_keras.data_utils.io.errors import InputError

_FIRST_CACHE = Version("2.22")  # the earliest whose cache we have tested on a CPU


class TensorFlow(Backend):
    libraries = ("tensorflow",)
    keeps_traces = True

    def accelerator(self) -> str | None:
        if isinstance(tf.distribute.get_strategy(), tf.distribute.TPUStrategy):
            return "tpu"
        return next((kind.lower() for kind in ("TPU", "GPU") if tf.config.get_visible_devices(kind)), None)

    def grow_gpu_memory(self) -> None:
        os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")

    def keep_memory(self) -> None:
        """TensorFlow has a pool of its own. The setting is read once, as the first tensor is made."""
        os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")

    def is_distributed(self) -> bool:
        return tf.distribute.has_strategy()

    def _hardware(self, strategy: Any) -> Hardware:
        if strategy == "auto":
            if tf.distribute.has_strategy():
                strategy = tf.distribute.get_strategy()
            elif os.environ.get("TF_CONFIG") and _cluster_size() > 1:
                strategy = "multi-worker"
            else:
                strategy = "mirrored" if len(tf.config.get_visible_devices("GPU")) > 1 else "one"
        if isinstance(strategy, str):
            strategy = named_strategy(strategy)
        elif not isinstance(strategy, tf.distribute.Strategy):
            raise InputError(
                f"On TensorFlow, a strategy is a name or a tf.distribute.Strategy, not {strategy!r}."
            )
        return TensorFlowHardware(strategy, "gpu" if self.accelerator() == "gpu" else "cpu")

    def has_xla(self, distributed: bool = False) -> bool:
        """Not on a Mac's GPU, nor for a step that spans devices. A TPU strategy compiles each replica's."""
        return not (distributed or (sys.platform == "darwin" and self.accelerator()))

    def compiled(self, function: Callable[..., Any], jit: bool = True) -> Callable[..., Any]:
        # Traces are counted by code object, which would warn once a few models have used the same function.
        return tf.function(functools.partial(function), jit_compile=jit, autograph=False)

    def scan(self, step: Step, state: Any, length: Tensor, like: Outputs) -> tuple[Any, Outputs]:
        """Here, `keras.ops.scan` can only stack outputs that have the shape of the whole state."""

        def body(t: Tensor, carried: list[Tensor], stacks: Outputs) -> tuple[Tensor, list[Tensor], Outputs]:
            after, outputs = step(tree.pack_sequence_as(state, carried), t)
            where = ops.reshape(t, (1, 1))
            stacks = {key: ops.scatter_update(stacks[key], where, outputs[key][None]) for key in stacks}
            results = tree.flatten(after)
            for before, result in zip(carried, results, strict=True):
                result.set_shape(before.shape)  # TensorFlow loses track of sizes that are known
            return t + 1, results, stacks

        stacks = {key: ops.zeros((length, *ops.shape(value)), "float32") for key, value in like.items()}
        start = (ops.convert_to_tensor(0, "int32"), tree.flatten(state), stacks)
        _, carried, stacks = ops.while_loop(lambda t, *_: t < length, body, start, maximum_iterations=length)
        return tree.pack_sequence_as(state, carried), stacks

    def sparing(self, step: Callable[..., Any]) -> Callable[..., Any]:
        """A loop's own gradient takes that of every constant too, and keeps all that this would read.

        XLA drops those again, but only after they have cost gigabytes to compile. A tape leaves them out.
        """

        def call(*arguments: Any) -> Any:
            result = None

            @tf.custom_gradient
            def taped(*given: Tensor) -> tuple[list[Tensor], Callable[..., Any]]:
                nonlocal result
                with tf.GradientTape(persistent=True, watch_accessed_variables=False) as tape:
                    tape.watch(given)
                    result = step(*tree.pack_sequence_as(arguments, given))
                flat = tree.flatten(result)
                return flat, lambda *upstream: tape.gradient(flat, given, upstream)

            flat = taped(*tree.flatten(arguments))
            return tree.pack_sequence_as(result, flat)

        return step if tf.executing_eagerly() else call

    def require(self, condition: Tensor, message: str) -> None:
        """The check is dropped from a program that XLA compiles."""
        if not tf.is_symbolic_tensor(condition):
            return super().require(condition, message)
        tf.debugging.Assert(condition, [message])

    def multiply_adds(self, function: Callable[..., Any], *arguments: Any) -> float | None:
        traced: Any = self.compiled(function, False)
        graph, profiler = traced.get_concrete_function(*arguments).graph, tf.compat.v1.profiler
        if any("While" in operation.type for operation in graph.get_operations()):
            return None
        options = profiler.ProfileOptionBuilder(profiler.ProfileOptionBuilder.float_operation())
        options.with_accounted_types([".*Conv.*", ".*MatMul.*", "Einsum"]).with_empty_output()
        logger = tf.get_logger()
        was_off, logger.disabled = logger.disabled, True  # The profiler warns of its own old code.
        try:
            return profiler.profile(graph, options=options.build()).total_float_ops / 2
        finally:
            logger.disabled = was_off

    def can_cache(self) -> bool:
        """Flags that do not begin with a dash are the name of a file, which nothing can be added to."""
        flags = os.environ.get("TF_XLA_FLAGS", "").strip()
        theirs = "persistent_cache" in flags or flags[:1] not in ("", "-")
        return not theirs and Version(tf.__version__) >= _FIRST_CACHE

    def cache_in(self, folder: Path) -> None:
        """The flags are read once, as TensorFlow first looks for devices. After that, this has no effect."""
        theirs = os.environ.get("TF_XLA_FLAGS")
        ours = f'--tf_xla_persistent_cache_directory="{folder}" --tf_xla_persistent_cache_device_types=CPU'
        os.environ["TF_XLA_FLAGS"] = f"{theirs or ''} {ours}"
        try:
            tf.config.list_physical_devices()
        finally:
            os.environ.pop("TF_XLA_FLAGS")
            os.environ.update({} if theirs is None else {"TF_XLA_FLAGS": theirs})

    def kept_trace(
        self, function: Callable[..., Any], tensors: list[Tensor], path: Path | None
    ) -> Callable[..., Any]:
        traced = self._from_file(function, tensors, path) if path else self.compiled(function)
        # A call of the `tf.function` itself would work out the type of every tensor again.
        program = traced.get_concrete_function(*tensors)  # type: ignore[attr-defined]
        return lambda *given: program.inference_fn.call_flat(*given, *program.captured_inputs)

    def _from_file(
        self, function: Callable[..., Any], tensors: list[Tensor], path: Path
    ) -> Callable[..., Any]:
        """The file is a line that describes the results, and then the program in StableHLO."""
        from tensorflow.compiler.tf2xla.python.xla import call_module

        if path.exists():
            header, module = path.read_bytes().split(b"\n", 1)
        else:
            traced = tf.function(function, jit_compile=True, autograph=False)
            results = traced.get_concrete_function(*tensors).structured_outputs
            header = json.dumps([(x.shape.as_list(), x.dtype.name) for x in results]).encode()
            module = traced.experimental_get_compiler_ir(*tensors)(stage="stablehlo_serialized")
            with suppress(OSError):  # On a full disk it is only not kept.
                path.with_suffix(".tmp").write_bytes(header + b"\n" + module)
                path.with_suffix(".tmp").replace(path)
        shapes, types = zip(*json.loads(header), strict=True)
        call = functools.partial(
            call_module, version=9, module=module, Tout=types, Sout=shapes, platforms=["CPU"]
        )
        # XLA compiles that operation anyway. Under `jit`, its cache would know it by a name that changes.
        return self.compiled(lambda *given: call(given), jit=False)

    def accumulating_train_step(self, model: keras.Model, output_shape: Any, *arguments: Any) -> Any:
        [data], weights = arguments, model.trainable_weights
        count = tf.shape(tree.flatten(data)[0])[0]
        share = 1 / tf.cast(count, "float32")

        def add(index: Any, total: Any, sums: list[Any], outputs: Any) -> tuple[Any, ...]:
            clip = tree.map_structure(lambda x: x if x is None else x[index][None], data)
            x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(clip)
            with tf.GradientTape() as tape:
                output = model(x, training=True)
                loss = share * model.compute_loss(x, y, output, sample_weight, training=True)
                scaled = model.optimizer.scale_loss(loss)
            gradients = tape.gradient(scaled, weights)
            sums = [old if new is None else old + new for old, new in zip(sums, gradients, strict=True)]
            return index + 1, total + loss, sums, outputs.write(index, output[0])

        # Without the shape, XLA compiles the loop's body once more to find it.
        outputs = tf.TensorArray("float32", count, element_shape=output_shape)
        start = (0, 0.0, [tf.zeros(weight.shape) for weight in weights], outputs)
        _, loss, gradients, outputs = tf.while_loop(
            lambda i, *_: i < count, add, start, maximum_iterations=count
        )
        model.optimizer.apply_gradients(zip(gradients, weights, strict=True))
        return update_metrics(model, loss, count, data, outputs.stack())

    def scope_of(self, model: keras.Model) -> AbstractContextManager[Any]:
        return model.distribute_strategy.scope()

    def prompt(self, strategy: Any) -> Any:
        alone = strategy.num_replicas_in_sync == 1 and self.accelerator() is None
        return _WithoutAutotune(strategy) if alone else strategy

    def require_export(self) -> None:
        """It can."""


class _WithoutAutotune:
    """TensorFlow's default strategy, but the data sets that Keras hands it do not tune themselves.

    When an epoch or a `predict` ends, tf.data often waits out the sleep of its tuning thread, which doubles
    up to a minute. That can be as long as the work took. Every data set passes through the strategy.
    """

    def __init__(self, strategy: Any) -> None:
        self._strategy = strategy

    def __getattr__(self, name: str) -> Any:
        return getattr(self._strategy, name)

    def experimental_distribute_dataset(self, dataset: Any) -> Any:
        options = tf.data.Options()
        options.autotune.enabled = bool(dataset.options().autotune.enabled)  # unless the user asked for it
        return self._strategy.experimental_distribute_dataset(dataset.with_options(options))


class MultiWorkerStrategy(tf.distribute.MultiWorkerMirroredStrategy):
    """A `MultiWorkerMirroredStrategy` under which `model.fit` works.

    Keras reduces nested values, and scalars along axis 0. The stock class refuses both.
    """

    def reduce(self, reduce_op: Any, value: Any, axis: int | None = None) -> Any:
        def one(each: Any) -> Any:
            scalar = self.experimental_local_results(each)[0].shape.rank == 0
            return super(MultiWorkerStrategy, self).reduce(reduce_op, each, None if scalar else axis)

        return tf.nest.map_structure(one, value)


def _cluster_size() -> int:
    """How many workers `TF_CONFIG` lists, after checking that this process is one of them."""
    try:
        resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
        jobs = resolver.cluster_spec().as_dict()
        if jobs:
            resolver.cluster_spec().task_address(resolver.task_type, resolver.task_id)
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise InputError(f"TF_CONFIG does not describe a cluster and this task in it: {error}") from error
    if others := jobs.keys() - {"chief", "worker"}:
        raise InputError(f"TF_CONFIG may list a chief and workers, but it lists {', '.join(sorted(others))}.")
    return sum(map(len, jobs.values()))


@functools.cache  # A process can join its cluster only once.
def named_strategy(name: str) -> tf.distribute.Strategy:
    """`one`, `mirrored`, `multi-worker` or `tpu:NAME`."""
    if name == "one":
        return tf.distribute.get_strategy()
    if name == "mirrored":
        devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
        return tf.distribute.MirroredStrategy([device.name for device in devices])
    if name == "multi-worker":
        if not _cluster_size():
            raise InputError(
                "The multi-worker strategy needs TF_CONFIG to list the workers, but it lists none."
            )
        try:
            return MultiWorkerStrategy()
        except RuntimeError as error:
            raise InputError(
                f"Workers must join their cluster before any other use of Keras: {error}"
            ) from error
    try:
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(name.removeprefix("tpu:"))
        tf.config.experimental_connect_to_cluster(resolver)
        tf.tpu.experimental.initialize_tpu_system(resolver)
    except (tf.errors.OpError, ValueError, RuntimeError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"Could not start the TPU {name.removeprefix('tpu:')}: {cause}") from error
    return tf.distribute.TPUStrategy(resolver)


class TensorFlowHardware(Hardware):
    """The devices of a strategy, or if that is the default one, the device of this `kind`."""

    def __init__(self, strategy: tf.distribute.Strategy, kind: str) -> None:
        self.strategy = strategy
        self.plain = strategy is tf.distribute.get_strategy() and not tf.distribute.has_strategy()
        if isinstance(strategy, tf.distribute.TPUStrategy):
            kind = "tpu"
        elif not self.plain:
            kind = tf.DeviceSpec.from_string(strategy.extended.worker_devices[0]).device_type.lower()
        super().__init__(kind, strategy.num_replicas_in_sync, nullcontext if self.plain else strategy.scope)
        self.local = 1
        if not self.plain:
            numbers = strategy.experimental_local_results(
                strategy.experimental_distribute_values_from_function(lambda c: c.replica_id_in_sync_group)
            )
            self.local = len(numbers)
            self.worker, self.workers = int(numbers[0]) // self.local, self.replicas // self.local
        self._sum = tf.function(lambda values: strategy.reduce("SUM", values, axis=None), autograph=False)

    def dataset(self, batches: Batches, start: int, failures: list[Exception]) -> tf.data.Dataset:
        """One batch for each of this worker's devices in turn, without end, so that shapes stay static."""

        def read(count: int) -> list[np.ndarray]:
            step, device = divmod(int(count), self.local)
            try:
                return keras.tree.flatten(
                    batches.read(step, self.worker * self.local + device, self.replicas)
                )
            except (InputError, OSError) as error:
                failures.append(error)
                raise StopIteration from error  # the one error that tf.data neither logs nor rewrites

        like = batches.read(start, self.worker * self.local, self.replicas)
        arrays = keras.tree.flatten(like)

        def load(count: tf.Tensor) -> Any:
            parts = tf.nest.flatten(tf.numpy_function(read, [count], [each.dtype for each in arrays]))
            shaped = [tf.ensure_shape(part, each.shape) for part, each in zip(parts, arrays, strict=True)]
            return keras.tree.pack_sequence_as(like, shaped)

        options = tf.data.Options()
        options.autotune.enabled = False  # nothing to tune, and its thread can take a minute to stop
        counts = tf.data.Dataset.counter(start * self.local).with_options(options)
        return counts.map(tf.autograph.experimental.do_not_convert(load)).prefetch(READ_AHEAD * self.local)

    @contextmanager
    def feed(self, batches: Batches, start: int) -> Iterator[Any]:
        failures: list[Exception] = []
        try:
            with self._explained():
                if self.plain:
                    yield self.dataset(batches, start, failures)
                else:
                    yield self.strategy.distribute_datasets_from_function(
                        lambda _: self.dataset(batches, start, failures)
                    )
        finally:
            if failures:
                raise failures[0]

    def predictor(self, model: keras.Model) -> Callable[[Any], np.ndarray]:
        if self.plain:
            return model.predict_on_batch
        run = tf.function(lambda parts: self.strategy.run(model, args=(parts,)), autograph=False)

        def predict(batch: Any) -> np.ndarray:
            parts = self._spread(
                lambda i: keras.tree.map_structure(lambda x: np.split(x, self.local)[i], batch)
            )
            with self._explained():
                return np.concatenate(self.strategy.experimental_local_results(run(parts)))

        return predict

    def all_reduce(self, values: np.ndarray) -> np.ndarray:
        if self.workers == 1:
            return values
        with self._explained():
            parts = self._spread(lambda i: np.zeros_like(values) if i else values)
            # A plain call would warn that these few shapes each get a trace.
            return self._sum.get_concrete_function(parts)(parts).numpy()

    def _spread(self, part: Callable[[int], Any]) -> Any:
        return self.strategy.experimental_distribute_values_from_function(
            lambda c: keras.tree.map_structure(
                tf.constant, part(int(c.replica_id_in_sync_group) % self.local)
            )
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except tf.errors.ResourceExhaustedError as error:
            raise InputError(
                f"The {self.kind.upper()} ran out of memory. Pass a smaller --batch-size, --crop or --preset."
            ) from error
        except (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError) as error:
            if self.workers == 1:
                raise
            raise ConnectionError("Lost another worker. Start them all again to resume.") from error
