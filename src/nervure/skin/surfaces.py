"""The boundaries of the epidermis, as points with normals, so that any shape in 2D or 3D is handled alike."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from scipy.spatial import KDTree

from nervure.core.arrays import Bools, Floats, Ints

SPACING = 1.0  # µm between the points of a drawn line
NEAR = 4.0  # µm; within this of a point, the surface is taken to be its tangent plane


@dataclass(frozen=True, eq=False)
class Surface:
    """Points on a curve in a section, or on a sheet in a stack.

    Attributes
    ----------
    points, normals : (n, 3) arrays
        The normals point towards the outside of the body.
    weights : (n,) array
        What each point adds to the junction's length in a section (µm), or to its area seen from above (µm²).
    strands : (n,) array
        Consecutive points with one number lie on one line.
    """

    points: Floats
    normals: Floats
    weights: Floats
    strands: Ints

    @classmethod
    def along(cls, line: Floats, z: float = 0.0, share: float = 1.0) -> Surface:
        """An (n, 2) line in one plane. Its normals point up the picture where it runs to the right."""
        curve = shapely.LineString(line[:, :2])
        count = max(round(curve.length / SPACING), 1)
        knots = shapely.get_coordinates(shapely.line_interpolate_point(curve, np.linspace(0, curve.length, count + 1)))
        steps = np.diff(knots, axis=0)
        normals = steps[:, ::-1] * [1, -1] / np.maximum(np.linalg.norm(steps, axis=1, keepdims=True), 1e-12)
        points = np.column_stack([knots[:-1] + steps / 2, np.full(count, z)])
        weights = np.full(count, share * curve.length / count)
        return cls(points, np.pad(normals, ((0, 0), (0, 1))), weights, np.zeros(count, int))

    @classmethod
    def concatenate(cls, surfaces: Iterable[Surface]) -> Surface:
        parts = list(surfaces)
        starts = np.cumsum([0, *(part.strands.max(initial=0) + 1 for part in parts[:-1])])
        return cls(
            np.concatenate([part.points for part in parts]),
            np.concatenate([part.normals for part in parts]),
            np.concatenate([part.weights for part in parts]),
            np.concatenate([part.strands + start for part, start in zip(parts, starts, strict=True)]),
        )

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def _index(self) -> KDTree:
        # Loose cells are several times quicker for points far from a sheet.
        return KDTree(self.points, compact_nodes=False, balanced_tree=False)

    @property
    def direction(self) -> Floats:
        """The mean normal."""
        return np.asarray(np.average(self.normals, axis=0, weights=self.weights))

    def height(self, positions: Floats, slack: float = 0.05) -> Floats:
        """The signed distance of (n, 3) positions, which may be too long by the share `slack`."""
        distances, rows = self._index.query(positions, eps=slack)
        over = ((positions - self.points[rows]) * self.normals[rows]).sum(axis=1)
        return np.asarray(np.where(distances < NEAR, over, np.copysign(distances, over)))

    def reversed(self) -> Surface:
        return Surface(self.points, -self.normals, self.weights, self.strands)

    def facing(self, direction: Floats) -> Surface:
        return self if self.direction @ direction >= 0 else self.reversed()

    def select(self, keep: Bools) -> Surface:
        """Keep some points; a strand breaks where others are left out."""
        breaks = np.cumsum(~keep | (np.diff(self.strands, prepend=-1) != 0))
        return Surface(self.points[keep], self.normals[keep], self.weights[keep], breaks[keep])

    def lines(self) -> list[Floats]:
        """The strands, for drawing."""
        return [line for line in np.split(self.points, np.flatnonzero(np.diff(self.strands)) + 1) if len(line) > 1]
