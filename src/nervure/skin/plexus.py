"""The nerve bundles that run along under the junction. They lie in the dermis, so the junction cannot pass beneath."""

import numpy as np
from scipy import ndimage

from nervure.core.arrays import Floats
from nervure.imaging.filters import gaussian
from nervure.skin.ground import Ground, spread
from nervure.skin.sheets import Columns, at_heights, best_sheet

REACH = 28.0  # µm from a rough junction, within which bundles are looked for
SHORTEST = 40.0  # µm; fibres in the epidermis seldom run level for so long
CLEAR = 4.0  # standard deviations over the noise
COVER = 3.0  # µm from a bundle's axis to the junction, at least


def beyond_plexus(nerves: Ground, columns: Columns, junction: Floats, way: int = 0) -> Floats:
    """For each sample of a 2D section, 1 if it lies at a bundle or deeper.

    The dermis lies down the columns if `way` is −1; by default on the side of a rough `junction` that has the bundles.
    """
    beyond, sizes = np.zeros(columns.shape, np.float32), columns.sizes
    if nerves.coarse.ndim == 3:
        return beyond  # a bundle is in few planes of a stack, and the others keep the junction in place
    values, inside = columns.read(nerves.thin)
    ridge, rows = gaussian(values, np.array([2.0, 0, 1.0]) / sizes) * inside, np.arange(columns.shape[2])
    near = np.abs(rows - junction[..., None]) * sizes[2] < REACH
    strong = max(float(np.quantile((ridge * near).max(axis=2), 0.8)) / 2, CLEAR * spread(ridge[near]), 1e-30)
    path = best_sheet(np.clip(ridge / strong, 0, 2) * near, sizes, 1.0)
    seen = (at_heights(ridge * near, path) > strong) & (np.abs(np.gradient(path, axis=0)) * sizes[2] < 2 * sizes[0])
    seen = ndimage.binary_opening(seen, np.ones((round(SHORTEST / sizes[0]), 1), bool))
    if seen.any():
        way = way or np.sign(np.median((path - junction)[seen])) or -1
        beyond[:] = seen[..., None] & (way * (rows - path[..., None]) * sizes[2] > -COVER)
    return beyond
