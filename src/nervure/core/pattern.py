"""Points with the window in which they were looked for."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from nervure.core.arrays import Array, Bools, Floats, Ints, set_fields
from nervure.core.errors import InputError, listing
from nervure.core.windows import Window


@dataclass(frozen=True, eq=False)
class PointPattern:
    """Points in a window.

    Parameters
    ----------
    points : (n, 2) or (n, 3) array
        (x, y[, z]) in µm, with as many columns as the window has axes.
    window : Box or Polygon
    marks : mapping of name to (n,) array, optional
        Such as ``kind`` (base, branch, end or cut), ``tree``, ``order`` or a spine's size.
    """

    points: Floats
    window: Window
    marks: Mapping[str, Array] = field(default_factory=dict)

    def __post_init__(self) -> None:
        points = np.ascontiguousarray(self.points, float)
        if not points.size:
            points = np.empty((0, self.window.ndim))
        if points.ndim != 2 or points.shape[1] != self.window.ndim:
            raise InputError(f"points of shape {points.shape} do not fit a {self.window.ndim}D window")
        if len(undefined := np.flatnonzero(~np.isfinite(points).all(axis=1))):
            raise InputError(f"points {listing(undefined)} (from 0) have an undefined coordinate")
        if len(outside := np.flatnonzero(~self.window.contains(points))):
            raise InputError(f"points {listing(outside)} (from 0) lie outside the window")
        marks = {name: np.asarray(values) for name, values in self.marks.items()}
        if uneven := [name for name, values in marks.items() if values.shape != (len(points),)]:
            raise InputError(f"marks {listing(uneven)} need one value for each of the {len(points)} points")
        set_fields(self, points=points, marks=marks)

    def __len__(self) -> int:
        return len(self.points)

    @property
    def ndim(self) -> int:
        return self.window.ndim

    def select(self, rows: Bools | Ints) -> PointPattern:
        return PointPattern(self.points[rows], self.window, {name: m[rows] for name, m in self.marks.items()})

    def of_kind(self, kind: str) -> PointPattern:
        """The points whose ``kind`` mark is `kind`. ``"first-branch"`` means branching points of ``order`` 1."""
        needed = ["kind", "order"] if kind == "first-branch" else ["kind"]
        if absent := [name for name in needed if name not in self.marks]:
            raise InputError(f"points of kind {kind!r} cannot be told without a column {listing(absent)}")
        if kind == "first-branch":
            return self.select((self.marks["kind"] == "branch") & (self.marks["order"] == 1))
        return self.select(self.marks["kind"] == kind)

    def project(self) -> PointPattern:
        """Drop z."""
        return PointPattern(self.points[:, :2], self.window.project(), self.marks)


def repeats(points: Floats, *labels: Array) -> Bools:
    """The points equal, in place and in every label, to one before them."""
    repeated, xs = np.zeros(len(points), bool), np.sort(points[:, 0])
    if np.count_nonzero(xs[1:] == xs[:-1]):
        columns = [*points.T, *labels]
        order = np.lexsort(columns)
        repeated[order[1:]] = np.all([column[order[1:]] == column[order[:-1]] for column in columns], axis=0)
    return repeated
