"""The one place that decides whether XLA is used, which convolution, and how many clips go at once.

The thresholds were tuned on two cores of an AMD EPYC. They change the speed, and results only by rounding.
"""

from typing import Any, Literal, NamedTuple, Protocol

from precnet_keras.backend.current import BACKEND

_WIDE = 50_000  # input channels times output channels, from which Winograd repays the time to compile
_WIDE_STREAM = 12_000  # the same for a stream, whose one step compiles sooner
_CACHED_PIXELS = 128 * 160  # a CPU is fastest on maps that stay in its cache
_FEW_STEPS = 16  # they take less time uncompiled than tracing and loading a compiled step does
_STREAMED_CLIPS = 8  # at once, on an accelerator


class Network(Protocol):
    """What the policy needs to know of a network."""

    compute_dtype: str
    recompute: bool
    cell: Any

    @property
    def widest_convolution(self) -> int: ...


class Plan(NamedTuple):
    """How to run a network.

    Attributes:
        jit: Compile with XLA.
        fast_conv: Use the convolutions of `layers.fast_conv`, which are faster under XLA on a CPU only.
        micro_batch: Take a batch this many clips at a time. None takes it whole.
        eager: Run each operation as it comes, without even tracing.
    """

    jit: bool
    fast_conv: bool
    micro_batch: int | None = None
    eager: bool = False


def plan(
    network: Network,
    task: Literal["stream", "predict", "train"],
    frame_size: tuple[int | None, int | None] = (None, None),
    jit_compile: bool | str = "auto",
    distributed: bool = False,
    long_run: bool = False,
    steps: int | None = None,
) -> Plan:
    """The plan for a task on this machine.

    Args:
        task: `stream` is one step at a time from Python. The others take whole clips.
        frame_size: (height, width), where it is known.
        jit_compile: What the user gave to `compile`.
        distributed: Whether the model was made under a distribution strategy.
        long_run: Whether so many steps will follow that compiling is worth it for any network.
        steps: How many steps a stream will take in all, if that is known.
    """
    xla = BACKEND.has_xla(distributed)
    if task == "stream" and xla and not BACKEND.always_compiles and steps is not None and steps <= _FEW_STEPS:
        return Plan(False, False, 1, eager=True)
    if not BACKEND.on_cpu_path():
        if task == "stream":
            return Plan(xla, False, _STREAMED_CLIPS)
        return Plan(xla if jit_compile == "auto" else bool(jit_compile), False)

    # Compiling a training step takes over a gigabyte, so for someone saving memory it must gain more.
    frugal = task == "train" and network.recompute
    float32 = network.compute_dtype == "float32"
    wide = float32 and network.widest_convolution >= (2 * _WIDE if frugal else _WIDE)
    if task == "stream":
        return Plan(xla, float32 and network.widest_convolution >= _WIDE_STREAM, 1)

    height, width = frame_size
    fitting = max(1, _CACHED_PIXELS // (height * width)) if height and width and not distributed else None
    large_step = task == "train" and fitting == 1
    if jit_compile != "auto":
        jit = bool(jit_compile)
    else:
        worth_it = wide or long_run or (large_step and float32 and not frugal)
        worth_it |= task == "predict" and float32 and network.cell.elementwise
        ours = network.widest_convolution > 0  # XLA only slows the backend's own convolutions.
        jit = xla and (BACKEND.always_compiles or (worth_it and ours))
    fast = jit if BACKEND.has_xla() else wide and jit_compile == "auto"
    if task == "predict":
        return Plan(jit, fast, fitting)
    clip_by_clip = (
        large_step and (jit or fast or frugal) and network.widest_convolution
    )  # or it may normalise batches
    return Plan(jit, fast, 1 if clip_by_clip else None)
