"""The probability that a step of random length, along a given ray, ends inside the window."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import gammainc

from nervure.core.arrays import Floats, Ints
from nervure.core.windows import Box, Window
from nervure.models.observed import rows_by_sample

# Integrals over directions use this many rays. Their error, up to 0.01 for an origin on the outline, has no sign.
DIRECTIONS = 48
ANGLES = np.arange(DIRECTIONS) * (2 * np.pi / DIRECTIONS)
# Distribution functions are interpolated between lengths 1.4% apart, over six powers of ten.
KNOTS, SHORTEST = 1024, 1e-6
BLOCK = 1_000_000  # rays × sides of the outline handled at once


@dataclass(frozen=True, eq=False)
class Rays:
    """Where rays cross the outlines of their windows.

    The chance of ending inside is the sum of the length's distribution function over the exits, less that over the
    entries. `crossings` holds these signs, spread over the two nearest `knots`, so that one product gives every sum.
    """

    crossings: sparse.csr_array
    knots: Floats
    shape: tuple[int, ...]

    @classmethod
    def cast(cls, origins: Floats, angles: Floats, samples: Ints, windows: Sequence[Window]) -> Rays:
        """Cast rays at (n, k) `angles` from (n, 2) `origins`, whose `samples` ascend."""
        rays, distances, signs = _crossings(origins, angles, samples, windows)
        longest = max(float(np.hypot(*window.box.sides[:2])) for window in windows)
        knots = longest * np.geomspace(SHORTEST, 1, KNOTS)
        place = np.clip((1 - np.log(distances / longest) / np.log(SHORTEST)) * (KNOTS - 1), 0, KNOTS - 1)
        below = np.minimum(place.astype(int), KNOTS - 2)
        weights = np.concatenate([signs * (below + 1 - place), signs * (place - below)])
        cells = np.tile(rays, 2), np.concatenate([below, below + 1])
        return cls(sparse.csr_array((weights, cells), shape=(angles.size, KNOTS)), knots, angles.shape)

    def inside(self, shape: float, scale: float) -> Floats:
        """The chance for each ray, when the length is gamma distributed."""
        return self.inside_with(gammainc(shape, self.knots / scale))

    def inside_with(self, cdf: Floats) -> Floats:
        """The chance for each ray, given the length's distribution function at the `knots`."""
        chances: Floats = self.crossings @ cdf
        return chances.reshape(self.shape)


def visible_shares(origins: Floats, radii: Floats, samples: Ints, windows: Sequence[Window]) -> Floats:
    """The share of each circle that lies inside its window."""
    rays, distances, signs = _crossings(origins, np.tile(ANGLES, (len(origins), 1)), samples, windows)
    circles = rays // DIRECTIONS
    shares: Floats = np.bincount(circles, signs * (distances >= radii[circles]), len(origins)) / DIRECTIONS
    return np.maximum(shares, 1 / DIRECTIONS)


def von_mises_weights(kappa: float | Floats) -> Floats:
    """The weights of `ANGLES` in a von Mises law about angle 0, along a new last axis."""
    weights = np.exp(np.multiply.outer(kappa, np.cos(ANGLES) - 1))
    normalised: Floats = weights / weights.sum(axis=-1, keepdims=True)
    return normalised


def _crossings(
    origins: Floats, angles: Floats, samples: Ints, windows: Sequence[Window]
) -> tuple[Ints, Floats, Floats]:
    """The ray, the distance and the sign (+1 for an exit) of each crossing."""
    parts = [(np.empty(0, np.int64), np.empty(0), np.empty(0))]
    for window, own in zip(windows, rows_by_sample(samples, len(windows)), strict=True):
        for ring in _rings(window):
            for rows in np.array_split(own, 1 + len(own) * angles.shape[1] * len(ring) // BLOCK):
                cos, sin = np.cos(angles[rows])[..., None], np.sin(angles[rows])[..., None]
                x, y = (ring[:, axis] - origins[rows, axis, None, None] for axis in (0, 1))
                left, along = cos * y - sin * x, cos * x + sin * y
                is_left = left > 0
                point, ray, side = np.nonzero(is_left[..., :-1] != is_left[..., 1:])
                start, stop = (point, ray, side), (point, ray, side + 1)
                share = left[start] / (left[start] - left[stop])
                distances = along[start] + share * (along[stop] - along[start])
                ahead = distances > 0
                numbers = rows[point] * angles.shape[1] + ray
                parts.append((numbers[ahead], distances[ahead], np.where(is_left[stop], 1.0, -1.0)[ahead]))
    rays, distances, signs = map(np.concatenate, zip(*parts, strict=True))
    return rays, distances, signs


def _rings(window: Window) -> list[Floats]:
    """Closed outlines, each with the window on its left."""
    if isinstance(window, Box):
        (x0, y0), (x1, y1) = window.low[:2], window.high[:2]
        return [np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1), (x0, y0)])]
    import shapely

    rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(window.shape)))
    return [shapely.get_coordinates(ring) for ring in rings]
