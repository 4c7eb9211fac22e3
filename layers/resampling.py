"""Changes of size for maps of shape (batch, height, width, channels)."""

from keras import ops

from precnet_keras.layers.gates import Tensor


def pool(x: Tensor) -> Tensor:
    """2x2 max pooling. At a tie the whole gradient goes to the first of the four, as in the originals."""
    return ops.max_pool(x, 2, 2, data_format="channels_last")


def upsample(x: Tensor) -> Tensor:
    """Repeat every pixel 2x2."""
    batch, height, width, channels = ops.shape(x)
    x = ops.broadcast_to(x[:, :, None, :, None], (batch, height, 2, width, 2, channels))
    return ops.reshape(x, (batch, 2 * height, 2 * width, channels))


def cells_across(pixels: Tensor, stride: int) -> Tensor:
    """How many cells of `stride` pixels it takes to cover `pixels`."""
    return (pixels + stride - 1) // stride


def pad_to_multiple(x: Tensor, multiple: int) -> Tensor:
    """Repeat the bottom and right edges until both sides are multiples of `multiple`."""
    for axis in (1, 2):
        side = ops.shape(x)[axis]
        if not isinstance(side, int) or side % multiple:
            positions = ops.arange(cells_across(side, multiple) * multiple, dtype="int32")
            x = ops.take(x, ops.minimum(positions, side - 1), axis=axis)
    return x


def crop(x: Tensor, height: Tensor, width: Tensor, stride: int) -> Tensor:
    """The part of a map, `stride` times coarser than the frame, that lies over the unpadded frame."""
    return x[:, : cells_across(height, stride), : cells_across(width, stride)]


def widen(x: Tensor, height: Tensor, width: Tensor) -> Tensor:
    """Grow a map to this size by repeating its middle row and column."""
    for axis, side in ((1, height), (2, width)):
        held, positions = ops.shape(x)[axis], ops.arange(side, dtype="int32")
        x = ops.take(x, ops.maximum(ops.minimum(positions, held // 2), positions - (side - held)), axis=axis)
    return x
