"""Sharp futures around one forecast: the real pixels, moved a little differently, growing and decaying.

The network runs once for all members. Its unit `spread` says at each place how far each kind of noise may
change the motion and the brightness, and members are drawn from that.
"""

from collections.abc import Mapping, Sequence

from keras import ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.motion.optical_flow import curvature, warp
from precnet_keras.layers.resampling import cells_across, named_channels, smooth, stored
from precnet_keras.layers.warping.full_size import enlarged, shrunk
from precnet_keras.layers.warping.maps import blend, enlarge_stored, sampling_blur, within_range
from precnet_keras.layers.warping.motion import follow

# For each grid of white noise: the side of a cell in pixels, and what each of its channels changes.
_GRIDS = {
    2**14: ("down", "right", "farther", "brighter"),
    16: ("down", "right", "farther", "brighter", "gain"),
    8: ("brighter", "gain"),
    2: ("brighter", "gain"),
}
_KINDS = [kind for kinds in _GRIDS.values() for kind in kinds]
_CONTROLS = {"sizes": len(_KINDS), "correction": 1, "fading": 1, "sharpness": 1, "bias": 1, "gain": 1}
SPREAD = sum(_CONTROLS.values())
_USUAL = {"down": 0.1, "right": 0.1, "farther": 0.1, "brighter": 0.3, "gain": 0.5}  # sizes, untrained
_RANGE = 6.0  # of the logarithm of a size
_SMOOTHED = 3.0  # It gives noise back the size that smoothing takes from it.


def spread(controls: Tensor, age: Tensor, error: Tensor, changing: Tensor) -> Tensor:
    """The unit, from the network's controls. A still picture has none."""
    c = named_channels(controls, _CONTROLS)
    scale = {"down": age, "right": age, "farther": 1.0, "brighter": error, "gain": error}
    usual = ops.concatenate([ops.zeros_like(error) + _USUAL[kind] * scale[kind] for kind in _KINDS], axis=-1)
    sizes = usual * ops.exp(_RANGE * ops.tanh(2 * c["sizes"] / _RANGE))
    shares = ops.sigmoid(ops.concatenate([2 * c["correction"], 2 * c["fading"] - 3], axis=-1))
    rest = [0.1 * c["sharpness"], error * c["bias"], 2 * error * c["gain"]]
    return changing * ops.concatenate([sizes, shares, *rest], axis=-1)


def noise_shapes(rows: Tensor, columns: Tensor) -> list[tuple[Tensor, ...]]:
    """The standard normal noise that one member takes, where `spread` has this size."""
    coarse = [cells_across(side, 4) for side in (rows, columns)]
    return [
        (*(1 if cell > 16 else side * (16 // cell) for side in coarse), len(kinds))
        for cell, kinds in _GRIDS.items()
    ]


def _sharp(picture: Tensor, flow: Tensor, sharpness: Tensor) -> Tensor:
    """The picture moved, without the blur of sampling."""
    x, blur = stored(warp(picture, flow)), sampling_blur(ops.stop_gradient(flow)) + sharpness
    return x - blur[..., :1] * curvature(x, 1) - blur[..., 1:] * curvature(x, 2)


def draw(units: Mapping[str, Tensor], noise: Sequence[Tensor], factor: Tensor = 1) -> Tensor:
    """One member for each forecast of a batch.

    Args:
        units: `source`, `flowhat`, `spread`, and `expectation` or `Ahat0`. Only `spread` gets a gradient.
        noise: Of `noise_shapes`, after an axis for the batch or of 1.
        factor: How many pixels of the frame make one of the network's.
    """
    expected = units["expectation" if "expectation" in units else "Ahat0"]
    picture, flow, expected = map(ops.stop_gradient, (units["source"], units["flowhat"], expected))
    scale = ops.cast(factor, "float32")
    way = stored(shrunk(flow, 2 * factor) / scale)
    _, rows, columns, _ = ops.shape(way)
    c = named_channels(enlarge_stored(units["spread"])[:, :rows, :columns], _CONTROLS)

    # The motion's noise is smooth, so that things keep their shape. The finer noise moves with them.
    whole, coarse, middle, fine = (x + ops.zeros_like(way[:, :1, :1, :1]) for x in noise)
    coarse = smooth(enlarge_stored(_SMOOTHED * smooth(coarse)))
    coarse, middle = (enlarge_stored(enlarge_stored(x))[:, :rows, :columns] for x in (coarse, 2 * middle))
    fine = follow(ops.concatenate([middle, fine[:, :rows, :columns]], axis=-1), way)
    maps = ops.concatenate([ops.zeros_like(way[..., :1]) + whole, coarse, fine], axis=-1)
    changes = ops.split(stored(c["sizes"] * ops.stop_gradient(maps)), len(_KINDS), axis=-1)
    by = {name: sum(x for x, kind in zip(changes, _KINDS, strict=True) if kind == name) for name in _USUAL}

    # What the forecast knows beyond motion, such as a change of light, at a scale too coarse to show twice.
    correction = smooth(shrunk(expected - warp(picture, flow), 2 * factor))
    aside = scale * (ops.concatenate([by["down"], by["right"]], axis=-1) + by["farther"] * way)
    settings = [aside, c["sharpness"], c["fading"], c["gain"] + by["gain"]]
    settings = ops.concatenate(
        [*settings, c["correction"] * correction + c["bias"] + by["brighter"]], axis=-1
    )
    settings = stored(enlarged(stored(settings), 2 * factor, picture))
    aside, sharpness, fading, gain, offset = ops.split(settings, [2, 3, 4, 5], axis=-1)
    member = blend(_sharp(picture, stored(flow + aside), sharpness), expected, fading)
    return within_range(member + gain * member + offset, picture)
