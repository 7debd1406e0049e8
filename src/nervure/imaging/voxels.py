"""The foreground of a volume as a graph, so that work grows with the fibres and not with the empty space."""

from dataclasses import dataclass

import numpy as np

from nervure.core.arrays import Array, Floats, Ints
from nervure.core.kernels import in_threads, kernel, spans, thread_count
from nervure.core.memory import require_memory

# With what the tracer builds on it, per voxel.
_BYTES_PER_VOXEL = 260


@dataclass(frozen=True)
class Voxels:
    """Foreground voxels in raster order.

    Attributes
    ----------
    indices : (n, 3) array
        (z, y, x) of each voxel.
    neighbours : (n, k) array
        The row of the neighbour at each offset, or −1. k is 26 in a stack and 8 in a plane. Offsets j and
        k − 1 − j are opposite, so the second half of the columns lists every pair once.
    offsets : (k, 3) array
        In µm, (z, y, x).
    """

    indices: Ints
    neighbours: Ints
    offsets: Floats

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def steps(self) -> Floats:
        """The length of each offset."""
        return np.asarray(np.linalg.norm(self.offsets, axis=1), np.float32)

    @property
    def faces(self) -> Ints:
        """The columns of the neighbours that share a face."""
        return np.flatnonzero(np.count_nonzero(self.offsets, axis=1) == 1)

    def read(self, volume: Array) -> Array:
        values: Array = volume[tuple(self.indices.T)]
        return values


def neighbour_offsets(shape: tuple[int, ...]) -> Ints:
    """The (z, y, x) steps to a voxel's 26 neighbours, or to its 8 in a volume of one plane, in raster order."""
    cube = np.indices((3, 3, 3)).reshape(3, -1).T - 1
    offsets: Ints = cube[cube.any(axis=1) & ((cube[:, 0] == 0) | (shape[0] > 1))]
    return offsets


def link_voxels(indices: Ints, shape: tuple[int, ...], spacing: Floats) -> Voxels:
    """Find the neighbours among (n, 3) voxels in raster order."""
    require_memory(len(indices) * _BYTES_PER_VOXEL, "its foreground", "crop the image, or trace it in blocks")
    offsets = neighbour_offsets(shape)
    # A spare column and row keep the end of one row from touching the start of the next.
    strides = np.array([(shape[1] + 1) * (shape[2] + 1), shape[2] + 1, 1])
    neighbours = np.full((len(indices), len(offsets)), -1, np.int32)
    keys = indices[:, 0] * strides[0] + indices[:, 1] * strides[1] + indices[:, 2]
    shifts = offsets @ strides
    parts = spans(len(keys), thread_count()) if len(keys) else []
    in_threads(lambda span: _match(keys, shifts, keys.searchsorted(keys[span[0]] + shifts), *span, neighbours), parts)
    return Voxels(indices, neighbours, offsets * spacing)


@kernel
def _match(keys: Array, shifts: Array, cursors: Array, start: int, stop: int, neighbours: Array) -> None:
    """Merge the sorted keys with their shifted selves."""
    columns = neighbours.shape[1]
    for i in range(start, stop):
        for column in range(columns // 2):
            wanted, j = keys[i] + shifts[column], cursors[column]
            while keys[j] < wanted:
                j += 1
            cursors[column] = j
            if keys[j] == wanted:
                neighbours[i, column], neighbours[j, columns - 1 - column] = j, i
