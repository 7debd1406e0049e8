"""Reading an image between its voxels: linearly, with the border carried outwards."""

import numpy as np

from nervure.core.arrays import Array, Floats
from nervure.core.image import Image
from nervure.core.kernels import kernel
from nervure.imaging.filters import kernel_ready


def sample(image: Image, positions: Floats) -> Floats:
    """The values at (..., 3) positions in µm. To sample an image often, make its pixels `kernel_ready` first."""
    return sample_volume(image.volume, image.to_index(positions))


def sample_volume(volume: Array, indices: Floats) -> Floats:
    """The values at (..., 3) fractional (z, y, x) indices."""
    out = np.empty(indices.shape[:-1])
    _sample(kernel_ready(volume), np.ascontiguousarray(indices, float).reshape(-1, 3), out.reshape(-1))
    return out


@kernel
def value_at(volume: Array, z: float, y: float, x: float) -> float:
    depth, height, width = volume.shape
    # In this order NaN becomes 0, and not an index outside the array.
    z, y, x = min(depth - 1.0, max(0.0, z)), min(height - 1.0, max(0.0, y)), min(width - 1.0, max(0.0, x))
    k, j, i = int(z), int(y), int(x)
    j1, i1, total = min(j + 1, height - 1), min(i + 1, width - 1), 0.0
    for up in range(min(depth - k, 2)):
        near = (1 - x + i) * volume[k + up, j, i] + (x - i) * volume[k + up, j, i1]
        far = (1 - x + i) * volume[k + up, j1, i] + (x - i) * volume[k + up, j1, i1]
        total += (z - k if up else 1 - z + k) * (near + (y - j) * (far - near))
    return total


@kernel
def _sample(volume: Array, indices: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = value_at(volume, indices[i, 0], indices[i, 1], indices[i, 2])
