"""The neighbour search under every summary function: close pairs, a cache-sized block at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nervure.core.arrays import Floats, Ints
from nervure.core.kernels import kernel
from nervure.spatial.batch import Batch

BLOCK = 24_000  # pairs; with their weights they fit a core's cache
RUN = 20.0  # points that a row of cells should hold within reach, to repay the cost of visiting it
ROWS_PER_REACH = 4.0  # finer rows fit the ball of neighbours no better


class Pairs(NamedTuple):
    """A block of unordered pairs. Its arrays are overwritten by the next block.

    Attributes
    ----------
    pattern : int
        The first pair's pattern.
    bounds : (p + 1,) array
        Pairs ``bounds[k]:bounds[k + 1]`` belong to pattern ``pattern + k``. The arrays below run on past the last.
    members : (2, capacity) array
        The two points, as columns of `Cells.xyz`.
    steps : (4, capacity) array
        x, y and z from the first point to the second, and the squared distance.
    """

    pattern: int
    bounds: Ints
    members: Ints
    steps: Floats


class Cells:
    """A batch's points sorted into rows of cells along x, so that neighbours lie in a few unbroken runs.

    Attributes
    ----------
    xyz : (3, n) array
        The sorted points; z is 0 in 2D. Each pattern keeps its offsets.
    order : (n,) array
        Their rows in the batch.
    """

    def __init__(self, batch: Batch, reach: float) -> None:
        size = len(batch.points)
        self.batch, self.reach = batch, reach * (1 + 1e-8)  # rounding must not lose a pair at the very edge
        self.xyz, self.order = np.zeros((3, size)), np.empty(size, np.int64)
        self._grids, self._starts = np.zeros((len(batch), 3, 3)), np.zeros(size + 2, np.int64)
        _sort(batch.points, batch.offsets, self.reach, self._grids, self._starts, self.order, self.xyz)

    def pairs(self, start: int, stop: int, *, sifted: bool = True) -> Iterator[Pairs]:
        """Every pair within reach whose first point is one of ``start:stop``.

        Unless `sifted`, pairs somewhat out of reach come too and `Pairs.members` is not filled, at half the cost.
        """
        offsets, size = self.batch.offsets, len(self.order)
        capacity = min(BLOCK, size * size // 2) + size  # a block ends only after a whole point
        members, steps = np.empty((2, capacity * sifted), np.int64), np.empty((4, capacity))
        bounds = np.zeros(len(offsets), np.int64)
        while start < stop:
            start, pattern, count = _gather(
                self.xyz, offsets, self._grids, self._starts, self.reach, start, stop, bounds, members, steps
            )
            yield Pairs(pattern, bounds[: count + 1], members, steps)


@kernel
def _lay_grids(points: Floats, offsets: Ints, reach: float, grids: Floats) -> None:
    """Give each pattern at most one cell per point: ``grids[pattern, axis]`` is origin, cells per µm, cells."""
    for pattern in range(len(grids)):
        grid, count = grids[pattern], offsets[pattern + 1] - offsets[pattern]
        if count == 0:
            continue
        for axis in range(points.shape[1]):
            low, high = np.inf, -np.inf
            for i in range(offsets[pattern], offsets[pattern + 1]):
                low, high = min(low, points[i, axis]), max(high, points[i, axis])
            grid[axis, 0], grid[axis, 1] = low, high - low
        width, height, depth = grid[0, 1], grid[1, 1], grid[2, 1]
        rows = count / RUN * (reach / width if reach < width else 1.0)
        layers = 1.0
        if depth > 0 and rows > 1:
            layers = np.floor(max(min(np.sqrt(rows * depth / height), rows, ROWS_PER_REACH * depth / reach), 1.0))
        lines = np.floor(max(min(rows / layers, ROWS_PER_REACH * height / reach), 1.0)) if rows > 1 else 1.0
        grid[0, 2], grid[1, 2], grid[2, 2] = np.floor(count / (lines * layers)), lines, layers
        for axis in range(3):
            grid[axis, 1] = grid[axis, 2] / grid[axis, 1] if grid[axis, 1] > 1e-300 else 1.0


@kernel
def _sort(points: Floats, offsets: Ints, reach: float, grids: Floats, starts: Ints, order: Ints, xyz: Floats) -> None:
    """A counting sort. Cell c of a pattern ends up holding points ``starts[offset + c]:starts[offset + c + 1]``."""
    _lay_grids(points, offsets, reach, grids)
    keys = np.empty(len(points), np.int64)
    for pattern in range(len(grids)):
        for i in range(offsets[pattern], offsets[pattern + 1]):
            cell = 0
            for axis in range(points.shape[1] - 1, -1, -1):
                cells = grids[pattern, axis, 2]
                place = (points[i, axis] - grids[pattern, axis, 0]) * grids[pattern, axis, 1]
                cell = cell * int(cells) + (int(place) if place < cells else int(cells) - 1)
            keys[i] = offsets[pattern] + cell
            starts[keys[i] + 2] += 1
    for cell in range(2, len(starts)):
        starts[cell] += starts[cell - 1]
    for i in range(len(keys)):
        slot = starts[keys[i] + 1]
        starts[keys[i] + 1] += 1
        order[slot] = i
        for axis in range(points.shape[1]):
            xyz[axis, slot] = points[i, axis]


@kernel
def _store(steps: Floats, slot: np.uint64, dx: float, dy: float, dz: float) -> float:
    squared = dx * dx + dy * dy + dz * dz
    steps[0, slot], steps[1, slot], steps[2, slot], steps[3, slot] = dx, dy, dz, squared
    return squared


@kernel
def _gather(
    xyz: Floats,
    offsets: Ints,
    grids: Floats,
    starts: Ints,
    reach: float,
    start: int,
    stop: int,
    bounds: Ints,
    members: Ints,
    steps: Floats,
) -> tuple[int, int, int]:
    """Fill one block. Returns the point to go on from, the block's first pattern and its number of patterns."""
    first, above = 0, len(offsets) - 1
    while above - first > 1:
        middle = (first + above) // 2
        first, above = (middle, above) if offsets[middle] <= start else (first, middle)
    pattern, i, limit = first, start, reach * reach
    size = np.uint64(0)  # unsigned indices spare the check for negative ones
    while i < stop and size < BLOCK:
        while i >= offsets[pattern + 1]:
            pattern += 1
            bounds[pattern - first + 1] = size
        x, y, z = xyz[0, i], xyz[1, i], xyz[2, i]
        sx, sy, sz = grids[pattern, 0, 1], grids[pattern, 1, 1], grids[pattern, 2, 1]
        nx, ny, nz = grids[pattern, 0, 2], grids[pattern, 1, 2], grids[pattern, 2, 2]
        u, v, w = (x - grids[pattern, 0, 0]) * sx, (y - grids[pattern, 1, 0]) * sy, (z - grids[pattern, 2, 0]) * sz
        tall, deep = 1 / sy, 1 / sz
        own_line, own_layer = int(min(v, ny - 1)), int(min(w, nz - 1))
        for layer in range(own_layer, int(min(w + reach * sz, nz - 1)) + 1):
            lowest = own_line if layer == own_layer else int(max(v - reach * sy, 0.0))
            for line in range(lowest, int(min(v + reach * sy, ny - 1)) + 1):
                gap_y, gap_z = max(line - v, v - line - 1, 0.0) * tall, max(layer - w, 0.0) * deep
                spare = limit - gap_y * gap_y - gap_z * gap_z
                if spare < 0:
                    continue
                half, row = np.sqrt(spare) * sx, offsets[pattern] + int((layer * ny + line) * nx)
                begin = starts[row + int(min(max(u - half, 0.0), nx - 1))]
                if layer == own_layer and line == own_line:
                    begin = i + 1
                run = range(np.uint64(begin), np.uint64(starts[row + int(min(u + half, nx - 1)) + 1]))
                if members.size:
                    for j in run:
                        members[0, size], members[1, size] = i, j
                        # Always store, and advance only on a hit: a branch here would be mispredicted.
                        size += np.uint64(_store(steps, size, xyz[0, j] - x, xyz[1, j] - y, xyz[2, j] - z) <= limit)
                else:
                    for j in run:
                        _store(steps, size, xyz[0, j] - x, xyz[1, j] - y, xyz[2, j] - z)
                        size += np.uint64(1)
        bounds[pattern - first + 1] = size
        i += 1
    return i, first, pattern - first + 1
