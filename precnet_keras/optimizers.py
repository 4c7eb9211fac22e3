"""Muon for convolution kernels, and the optimiser of a recipe on its learning-rate schedule."""

import math
from typing import Any, Self

import keras
from keras import ops

from precnet_keras.recipes import Recipe

Tensor = Any

_FEWEST_FILTERS = 4
_FALLING = 0.6  # the share of a run over which the trapezoid falls
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # the quintic of Jordan and others
_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-7  # Adam's


def _orthogonalized(matrix: Tensor, steps: int = 5) -> Tensor:
    """The matrix with every singular value brought close to 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return ops.transpose(_orthogonalized(ops.transpose(matrix), steps))
    (a, b, c), x = _NEWTON_SCHULZ, matrix / (_length(matrix) + 1e-7)
    for _ in range(steps):
        gram = x @ ops.transpose(x)
        x = a * x + (b * gram + c * gram @ gram) @ x
    return x


def _length(x: Tensor) -> Tensor:
    return ops.sqrt(ops.sum(ops.square(x)))


def _is_kernel(variable: keras.Variable) -> bool:
    return len(variable.shape) == 4 and variable.shape[-1] >= _FEWEST_FILTERS


@keras.saving.register_keras_serializable(package="precnet_keras")
class KernelMuon(keras.optimizers.Optimizer):
    """Muon (Jordan and others, 2024), with each convolution kernel as a matrix of inputs by filters.

    Keras's own Muon gives every convolution to Adam. Here Adam gets the other weights, and kernels of fewer
    than four filters. A kernel's gradient is scaled to unit length first, so that one bad batch cannot fill
    the momentum. Unlike clipping, that happens after the devices' gradients are summed.

    Args:
        momentum: Nesterov momentum, for the kernels.
        rms_rate: The root mean square of a kernel's update, as a share of the learning rate.
        weight_decay: Decoupled weight decay, for the kernels.
    """

    def __init__(
        self,
        learning_rate: Any = 1e-3,
        momentum: float = 0.95,
        rms_rate: float = 0.2,
        weight_decay: float | None = 0.004,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, weight_decay=weight_decay, **kwargs)
        self.momentum, self.rms_rate = momentum, rms_rate

    def build(self, variables: list[keras.Variable]) -> None:
        if self.built:
            return
        self.exclude_from_weight_decay([each for each in variables if not _is_kernel(each)])
        super().build(variables)
        self.moments = [
            [
                self.add_variable_from_reference(each, name)
                for name in ("momentum", "velocity")[: 1 if _is_kernel(each) else 2]
            ]
            for each in variables
        ]

    def update_step(self, gradient: Tensor, variable: keras.Variable, learning_rate: Tensor) -> None:
        # Keras documents this look-up for subclasses. It also finds a variable from one replica's copy of it.
        moments = self.moments[self._get_variable_index(variable)]
        direction = (self._muon if _is_kernel(variable) else self._adam)(gradient, *moments)
        self.assign_sub(variable, ops.cast(learning_rate, direction.dtype) * direction)

    def _muon(self, gradient: Tensor, momentum: keras.Variable) -> Tensor:
        gradient = gradient / (_length(gradient) + 1e-12)
        self.assign(momentum, gradient + self.momentum * momentum)
        matrix = ops.reshape(gradient + self.momentum * momentum, (-1, gradient.shape[-1]))
        return ops.reshape(_orthogonalized(matrix), gradient.shape) * (
            math.sqrt(max(matrix.shape)) * self.rms_rate
        )

    def _adam(self, gradient: Tensor, mean: keras.Variable, square: keras.Variable) -> Tensor:
        self.assign_add(mean, (gradient - mean) * (1 - _BETA_1))
        self.assign_add(square, (ops.square(gradient) - square) * (1 - _BETA_2))
        step = ops.cast(self.iterations + 1, gradient.dtype)
        correction = ops.sqrt(1 - ops.power(_BETA_2, step)) / (1 - ops.power(_BETA_1, step))
        return correction * mean / (ops.sqrt(square) + _EPSILON)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"momentum": self.momentum, "rms_rate": self.rms_rate}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        """Files of format 1 also hold the settings of Keras's Muon, which are left out."""
        known = cls().get_config()
        return super().from_config({key: config[key] for key in config if key in known}, custom_objects)


def learning_rate_at(recipe: Recipe, step: Tensor, steps: Tensor) -> Tensor:
    """The learning rate of `step`, counted from 0, in a run of `steps`."""
    step, steps = ops.cast(step, "float32"), ops.cast(steps, "float32")
    turn = ops.round(recipe.turn * steps)
    if recipe.schedule == "step":
        height = ops.cast(step < turn, "float32")
    else:
        falling = 0.5 + 0.5 * ops.cos(math.pi * (step - turn) / ops.maximum(steps - turn, 1.0))
        if recipe.schedule == "trapezoid":
            falling = ops.minimum((1 - step / steps) / _FALLING, 1.0)
        height = ops.where(step < turn, (step + 1) / ops.maximum(turn, 1.0), falling)
    return height * recipe.rate + (1 - height) * recipe.final_rate


class _Schedule(keras.optimizers.schedules.LearningRateSchedule):
    steps: keras.Variable

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    def __call__(self, step: Tensor) -> Tensor:
        return learning_rate_at(self.recipe, step, self.steps)


def scheduled_optimizer(recipe: Recipe) -> tuple[keras.Optimizer, keras.Variable]:
    """The optimiser, and its variable for the length of the run.

    The length is a variable so that it can be set after a few steps have been timed, without compiling again.
    """
    schedule = _Schedule(recipe)
    if recipe.muon:
        optimizer = KernelMuon(schedule, momentum=0.9, rms_rate=0.3, weight_decay=recipe.weight_decay)
    else:
        optimizer = keras.optimizers.Adam(schedule)
    schedule.steps = optimizer.add_variable((), "ones", dtype="float32", name="steps")
    return optimizer, schedule.steps
