"""The regions in which points were looked for."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from nervure.core.arrays import Bools, Floats, set_fields
from nervure.core.errors import InputError

if TYPE_CHECKING:
    import shapely

LONGEST = 1e30  # µm; between this length and its inverse, products of volumes stay within floating point


@dataclass(frozen=True)
class Box:
    """A rectangle or a 3D box, from its low and high (x, y[, z]) corners in µm."""

    low: Sequence[float]
    high: Sequence[float]

    def __post_init__(self) -> None:
        low, high = tuple(map(float, self.low)), tuple(map(float, self.high))
        if len(low) != len(high) or len(low) not in (2, 3):
            raise InputError(f"a box needs two corners of 2 or 3 coordinates each, not {low} and {high}")
        if not all(-np.inf < a < b < np.inf for a, b in zip(low, high, strict=True)):
            raise InputError(f"a box's low corner {low} must lie below its high corner {high} on every axis")
        if not all(1 / LONGEST < b - a < LONGEST for a, b in zip(low, high, strict=True)):
            raise InputError(f"no window reaches from {low} to {high}; give its corners in µm")
        set_fields(self, low=low, high=high)

    @property
    def ndim(self) -> int:
        return len(self.low)

    @property
    def box(self) -> Box:
        return self

    @property
    def sides(self) -> Floats:
        return np.array([*map(operator.sub, self.high, self.low, strict=True)])

    @cached_property
    def volume(self) -> float:
        """The area in 2D."""
        return math.prod(map(operator.sub, self.high, self.low, strict=True), start=1.0)

    def project(self) -> Box:
        return Box(self.low[:2], self.high[:2])

    def contains(self, points: Floats) -> Bools:
        """Points on the boundary are inside."""
        inside: Bools = np.all((points >= np.array(self.low)) & (points <= np.array(self.high)), axis=1)
        return inside

    def border_distance(self, points: Floats) -> Floats:
        distance: Floats = np.minimum(points - np.array(self.low), np.array(self.high) - points).min(axis=1)
        return distance

    def uniform(self, count: int, rng: np.random.Generator) -> Floats:
        """Independent uniform points."""
        return rng.uniform(self.low, self.high, (count, self.ndim))


@dataclass(frozen=True)
class Polygon:
    """A shapely polygon or multipolygon in µm, holes allowed; a prism if it has a `depth` (z0, z1)."""

    shape: shapely.Polygon | shapely.MultiPolygon
    depth: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        import shapely

        if not isinstance(self.shape, shapely.Polygon | shapely.MultiPolygon) or not self.shape.area > 0:
            raise InputError("a polygonal window needs a polygon with an area")
        if not self.shape.is_valid:
            raise InputError(f"the window's outline is not a simple polygon: {shapely.is_valid_reason(self.shape)}")
        if self.depth is not None and not -np.inf < self.depth[0] < self.depth[1] < np.inf:
            raise InputError(f"a window's depth runs from low to high, not {self.depth}")
        set_fields(self, depth=None if self.depth is None else (float(self.depth[0]), float(self.depth[1])))

    @property
    def ndim(self) -> int:
        return 2 if self.depth is None else 3

    @cached_property
    def box(self) -> Box:
        """The bounding box."""
        x0, y0, x1, y1 = self.shape.bounds
        z = self.depth or ()
        return Box((x0, y0, *z[:1]), (x1, y1, *z[1:]))

    @cached_property
    def volume(self) -> float:
        """The area in 2D."""
        return self.shape.area * (1.0 if self.depth is None else self.depth[1] - self.depth[0])

    def project(self) -> Polygon:
        return Polygon(self.shape)

    def contains(self, points: Floats) -> Bools:
        """Points on the boundary are inside."""
        import shapely

        shapely.prepare(self.shape)
        return shapely.intersects_xy(self.shape, points[:, 0], points[:, 1]) & self.box.contains(points)

    def border_distance(self, points: Floats) -> Floats:
        import shapely

        across = np.asarray(shapely.distance(self.shape.boundary, shapely.points(points[:, :2])))
        distance: Floats = np.minimum(across, self.box.border_distance(points))
        return distance

    def uniform(self, count: int, rng: np.random.Generator) -> Floats:
        """Independent uniform points."""
        points = np.empty((0, self.ndim))
        while len(points) < count:
            drawn = self.box.uniform(int(1.2 * (count - len(points)) * self.box.volume / self.volume) + 8, rng)
            points = np.concatenate([points, drawn[self.contains(drawn)]])
        return points[:count]


type Window = Box | Polygon
