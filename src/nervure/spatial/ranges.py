"""The distances that windows can show, and those chosen by default."""

import math
import operator
from collections.abc import Sequence
from itertools import compress
from typing import cast

import numpy as np

from nervure.core.arrays import Floats
from nervure.core.curve import Neighbourhood
from nervure.core.network import Network
from nervure.core.windows import Box, Window
from nervure.spatial.batch import Batch
from nervure.spatial.corrections import outline
from nervure.spatial.networks import farthest

HALF_WIDTH = 7.5  # µm, the cylinders' radius in Konstantinou's study of nerve endings
# Default ranges end where a point of a Poisson process has this many neighbours. G and F are then above 0.999, and J
# would soon divide by almost nothing. The others have long since averaged out, and their cost stays linear.
MOST_NEIGHBOURS = {"G": 7.0, "F": 7.0, "J": 2.3}
MOST_PAIRS_PER_POINT = 1000.0


def spatial_windows(batch: Batch) -> Sequence[Window]:
    """The batch's windows, for code that networks never reach."""
    return cast("Sequence[Window]", batch.windows)


def all_boxes(batch: Batch) -> bool:
    return all(isinstance(window, Box) for window in batch.windows)


def with_pairs(batch: Batch) -> Batch:
    """The patterns whose windows hold a pair, if any do. The others add nothing, so they must not set the range."""
    if len(batch) == 1:
        return batch
    counts = batch.counts.reshape(-1, len(batch.windows))
    kept = counts.max(axis=0) > 1
    if kept.all() or not kept.any():
        return batch
    points = batch.points[kept[batch.owners % len(kept)]]
    return Batch(points, np.append(0, counts[:, kept].cumsum()), list(compress(batch.windows, kept)))


def intensity(batch: Batch) -> float:
    """Points per unit of volume over all patterns, and never 0."""
    return max(len(batch.points), 1) / (
        sum(window.volume for window in batch.windows) * len(batch) / len(batch.windows) or 1
    )


def default_half_width(batch: Batch, direction: Floats) -> float:
    across = np.sqrt(np.maximum(1 - direction[: batch.ndim] ** 2, 1e-300))
    room = float((_smallest_sides(batch) / across).min())
    return HALF_WIDTH if room >= 2 * HALF_WIDTH else room / 4


def default_range(batch: Batch, function: str, neighbourhood: Neighbourhood, direction: Floats | None) -> float:
    """A quarter of the smallest window's extent, or half of it across a thin slab."""
    neighbours = MOST_NEIGHBOURS.get(function, MOST_PAIRS_PER_POINT)
    crowded = float(Neighbourhood("ball", batch.ndim).radius(np.array([neighbours / intensity(batch)]))[0])
    if batch.ndim == 1:
        reaches = [farthest(window) for window in batch.windows if isinstance(window, Network) and window.volume]
        return min(float(np.median(reaches)) / 4 if reaches else 1.0, crowded)
    sides = _smallest_sides(batch)
    if direction is None:
        extent = min(map(_width, spatial_windows(batch)))
    else:
        extent = float((sides / np.maximum(np.abs(direction[: batch.ndim]), 1e-300 * sides.max())).min())
        crowded = max(crowded, 2 * neighbourhood.half_width)
    breadth = float(np.median(sides)) if batch.ndim == 3 else 0.0
    return min(extent / 2, max(extent, breadth) / 4, crowded)


def usable(batch: Batch, r: Floats, correction: str, neighbourhood: Neighbourhood, direction: Floats | None) -> int:
    """How many of the distances a correction is unbiased at: no weight makes up for pairs that cannot be seen."""
    if correction == "isotropic":
        return int(r.searchsorted(min(map(_circumradius, spatial_windows(batch)))))
    if correction != "translation":
        return len(r)
    if direction is None:
        return int(r.searchsorted(min(map(_width, spatial_windows(batch)))))
    along, radius, w = np.abs(direction[: batch.ndim]), r[:, None], neighbourhood.half_width
    across = np.sqrt(np.maximum(1 - along**2, 0))
    if neighbourhood.shape == "cylinder":
        extents = radius * along + w * across
    else:
        rim = np.sqrt(np.maximum(radius**2 - w**2, 0)) * along + w * across
        extents = np.where(radius * across <= w, radius, rim)
    return int((extents < _smallest_sides(batch)).all(axis=1).sum())


def _smallest_sides(batch: Batch) -> Floats:
    return np.asarray(np.min([window.box.sides for window in spatial_windows(batch)], axis=0))


def _width(window: Window) -> float:
    """The shortest shift that takes a window clear of itself."""
    box = window.box
    shortest = float(min(map(operator.sub, box.high, box.low, strict=True)))
    return shortest if isinstance(window, Box) else min(shortest, outline(window).width)


def _circumradius(window: Window) -> float:
    if isinstance(window, Box):
        return math.dist(window.low, window.high) / 2
    import shapely

    return float(shapely.minimum_bounding_radius(window.shape))
