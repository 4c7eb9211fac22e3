"""Sort rectangles into the cells of a grid, so that a ray tests only the few solids in its cell."""

from typing import NamedTuple

import numpy as np

from precnet_keras.data_utils.sinav.tracer.jit import inline, kernel

TILE = 4  # pixels along the side of a cell on the screen
SPREAD_CELLS = 96


class Grid(NamedTuple):
    """Cell c lists `members[starts[c]:starts[c + 1]]`. Boxes are (left, right, top, bottom), in cells."""

    boxes: np.ndarray
    starts: np.ndarray
    members: np.ndarray
    columns: int


@inline
def to_tiles(pixels: float) -> float:
    """A position on the screen, in cells."""
    return (pixels + 0.5) / TILE


@inline
def spread(metres: float) -> float:
    """A signed distance from the camera, in cells. Cells grow with distance, so the grid has no edge."""
    return SPREAD_CELLS / 2 * (1 + 0.999 * metres / (abs(metres) + 25))


@inline
def members_at(grid: Grid, x: float, y: float) -> tuple[int, int]:
    cell = int(y) * grid.columns + int(x)
    return grid.starts[cell], grid.starts[cell + 1]


@inline
def covers(grid: Grid, index: int, x: float, y: float) -> bool:
    boxes = grid.boxes
    return (boxes[index, 0] <= x) & (x <= boxes[index, 1]) & (boxes[index, 2] <= y) & (y <= boxes[index, 3])


@kernel
def _deal(grid: Grid, rows: int, order: np.ndarray, fill: bool) -> None:
    """Count the members of each cell; or, given the running totals of those counts, list them."""
    for place in range(len(order) - 1, -1, -1):
        index = order[place]
        left, right = max(grid.boxes[index, 0], 0.0), min(grid.boxes[index, 1], grid.columns - 1e-6)
        top, bottom = max(grid.boxes[index, 2], 0.0), min(grid.boxes[index, 3], rows - 1e-6)
        if left > right or top > bottom:
            continue
        for row in range(int(top), int(bottom) + 1):
            for cell in range(row * grid.columns + int(left), row * grid.columns + int(right) + 1):
                if fill:
                    grid.starts[cell] -= 1
                    grid.members[grid.starts[cell]] = index
                else:
                    grid.starts[cell] += 1


def make_grid(boxes: np.ndarray, rows: int, columns: int, order: np.ndarray) -> Grid:
    """A grid of the boxes named in `order`, which each cell lists in that order."""
    counts = np.zeros(rows * columns + 1, np.int64)
    _deal(Grid(boxes, counts, np.empty(0, np.int32), columns), rows, order, False)
    starts = np.cumsum(counts)
    grid = Grid(boxes, starts, np.empty(starts[-1], np.int32), columns)
    _deal(grid, rows, order, True)
    return grid
