"""Critical points of an image's gradient field, and the curvature of its iso-surfaces."""

from dataclasses import dataclass

import numpy as np

from nervure.core.arrays import Array, Floats
from nervure.core.image import Image
from nervure.core.vectors import unit_vectors
from nervure.imaging.filters import gaussian
from nervure.imaging.sampling import sample
from nervure.imaging.voxels import Voxels, link_voxels
from nervure.tracing.spanning import roots_of
from nervure.tracing.streamlines import contacts, steepest_ascent


@dataclass(frozen=True)
class CriticalPoints:
    """(n, 3) `positions` in µm, their `kinds` ("attracting", "saddle" or "repelling") and the `values` there."""

    positions: Floats
    kinds: Array
    values: Floats


def classify(image: Image, voxels: Voxels, density: Floats) -> CriticalPoints:
    """The critical points of a positive `density` on some voxels of an image."""
    uphill = steepest_ascent(voxels, density)
    peaks = roots_of(uphill)
    pairs = contacts(voxels, density, peaks, np.ones(len(voxels.steps)))
    first, second = peaks[pairs].T.astype(np.int64)
    basins = np.minimum(first, second) * len(voxels) + np.maximum(first, second)
    saddles = pairs[np.unique(basins, return_index=True)[1]]
    lower = saddles[np.arange(len(saddles)), density[saddles].argmin(axis=1)]
    # The mask's surface is lower than its inside without being a pit.
    pits = (steepest_ascent(voxels, -density) < 0) & (voxels.neighbours >= 0).all(axis=1)
    groups = {"attracting": np.flatnonzero(uphill < 0), "saddle": np.unique(lower), "repelling": np.flatnonzero(pits)}
    rows = np.concatenate(list(groups.values()))
    kinds = np.repeat(list(groups), [len(group) for group in groups.values()])
    return CriticalPoints(image.to_world(voxels.indices[rows]), kinds, density[rows])


def critical_points(image: Image, *, threshold: float = 0.0, sigma: float = 0.0) -> CriticalPoints:
    """Find the peaks, saddles and pits of an image, to the nearest voxel.

    Each voxel's streamline leads to its steepest uphill neighbour. Streamlines end at the attracting points, the
    brightest contact between two basins is their saddle, and a voxel below all its neighbours repels.

    Parameters
    ----------
    image : Image
    threshold : float
        Only voxels above this value are looked at.
    sigma : float
        The standard deviation, in µm, of a Gaussian applied first.
    """
    volume = gaussian(image.volume, sigma / image.spacing)
    voxels = link_voxels(np.argwhere(volume > threshold), volume.shape, image.spacing)
    found = classify(image, voxels, voxels.read(volume) - np.float32(threshold))
    return CriticalPoints(found.positions, found.kinds, found.values + threshold)


def curvature(image: Image, positions: Floats, *, sigma: float = 0.3) -> Floats:
    """The sum of the principal curvatures, per µm, of the iso-surface through each of (n, 3) positions.

    It is 1/r on the side of a tube of radius r and 2/r on its rounded end, so it marks tips and spine heads.
    """
    smooth = Image(gaussian(image.volume, sigma / image.spacing), image.voxel_size, image.origin)
    steps = np.array(image.voxel_size)
    shifts = np.eye(3)[: image.ndim] * steps[:, None]

    def normals(at: Floats) -> Floats:
        ahead, behind = (sample(smooth, at[..., None, :] + sign * shifts) for sign in (1, -1))
        return unit_vectors((ahead - behind) / steps)

    change = normals(positions[:, None] + shifts) - normals(positions[:, None] - shifts)
    divergence: Floats = (np.diagonal(change, axis1=1, axis2=2) / (2 * steps)).sum(axis=1)
    return -divergence
