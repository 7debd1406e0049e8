"""Edge corrections: each pair stands for the pairs like it that the window hid."""

import operator
from collections.abc import Iterator, Sequence
from itertools import pairwise
from weakref import WeakKeyDictionary

import numpy as np

from nervure.core.arrays import Floats, Ints
from nervure.core.kernels import inlined, kernel
from nervure.core.windows import Box, Polygon, Window
from nervure.spatial.outlines import TABLE_SHAPE, Outline, circles_inside, interpolate
from nervure.spatial.pairs import Pairs

# Exact overlaps cost about 20 ns per pair and edge. Past this many, over all windows, they are read from tables.
EXACT_BUDGET = 1e8

_outlines: WeakKeyDictionary[Polygon, Outline] = WeakKeyDictionary()


def outline(window: Polygon) -> Outline:
    if (known := _outlines.get(window)) is None:
        known = _outlines[window] = Outline(window)
    return known


def _runs(pairs: Pairs, windows: int) -> Iterator[tuple[int, slice]]:
    """Each pattern's window number and its slice of the block."""
    for pattern, (start, stop) in enumerate(pairwise(pairs.bounds.tolist()), pairs.pattern):
        if start < stop:
            yield pattern % windows, slice(start, stop)


class Translation:
    """Weights |W| / |W ∩ (W + step)|. `workload` is the number of pairs to expect in each window."""

    def __init__(self, windows: Sequence[Window], reach: float, workload: float) -> None:
        self._reach, self._outlines, rows = reach, {}, []
        for index, window in enumerate(windows):
            sides = [*map(operator.sub, window.box.high, window.box.low, strict=True), np.inf][:3]
            if isinstance(window, Polygon):  # a prism's overlap is its polygon's times that of an endless slab
                self._outlines[index], sides[:2] = outline(window), (np.inf, np.inf)
            rows.append(sides)
        self._sides = np.array(rows)
        cost = workload * sum(len(shape.graphs) for shape in self._outlines.values())
        tabulated = cost > EXACT_BUDGET and workload > 2 * TABLE_SHAPE[0] * TABLE_SHAPE[1]
        self._tables = {i: shape.tabulate(reach) for i, shape in self._outlines.items()} if tabulated else {}

    def __call__(self, pairs: Pairs) -> Floats:
        weights = np.empty(pairs.bounds[-1])
        _translate_in_boxes(pairs.steps, pairs.bounds, pairs.pattern, self._sides, weights)
        for window, run in _runs(pairs, len(self._sides)) if self._outlines else ():
            if window in self._outlines:
                dx, dy = pairs.steps[0, run], pairs.steps[1, run]
                if self._tables:
                    shares: Floats = np.empty(len(dx))
                    interpolate(self._tables[window], self._reach, dx, dy, shares)
                else:
                    shares = self._outlines[window].overlaps(dx, dy)
                weights[run] *= _inverse(shares)
        return weights


def isotropic(pairs: Pairs, member: int, xyz: Floats, border: Floats, windows: Sequence[Window]) -> Floats:
    """Ripley's weights: one over the share in the window of the circle or sphere about one member of each pair."""
    shares = np.empty(pairs.bounds[-1])
    for index, run in _runs(pairs, len(windows)):
        window, centres, squared = windows[index], pairs.members[member, run], pairs.steps[3, run]
        if isinstance(window, Box):
            inside = _circles_in_box if window.ndim == 2 else _spheres_in_box
            inside(xyz, centres, squared, border, np.array([window.low, window.high]), shares[run])
        else:
            edges = outline(window).edges
            circles_inside(edges, xyz[0, centres], xyz[1, centres], squared, border[centres], shares[run])
    return _inverse(shares)


def _inverse(shares: Floats) -> Floats:
    """NaN where the window only just holds a pair, and its weight would be rounding error."""
    return 1 / np.where(shares > 1e-9, shares, np.nan)


@kernel
def _translate_in_boxes(steps: Floats, bounds: Ints, first: int, sides: Floats, weights: Floats) -> None:
    for run in range(len(bounds) - 1):
        window = (first + run) % len(sides)
        a, b, c = 1 / sides[window, 0], 1 / sides[window, 1], 1 / sides[window, 2]
        for k in range(np.uint64(bounds[run]), np.uint64(bounds[run + 1])):
            weights[k] = 1 / ((1 - abs(steps[0, k]) * a) * (1 - abs(steps[1, k]) * b) * (1 - abs(steps[2, k]) * c))


@inlined
def _half_arc(gap: float, radius: float) -> float:
    """Half the angle of a circle that lies beyond a line."""
    return float(np.arccos(gap / radius)) if gap < radius else 0.0


@kernel
def _circles_in_box(xyz: Floats, centres: Ints, squared: Floats, border: Floats, box: Floats, shares: Floats) -> None:
    for k in range(len(shares)):
        i, radius, outside = centres[k], np.sqrt(squared[k]), 0.0
        if radius > border[i]:
            left, right = _half_arc(xyz[0, i] - box[0, 0], radius), _half_arc(box[1, 0] - xyz[0, i], radius)
            below, above = _half_arc(xyz[1, i] - box[0, 1], radius), _half_arc(box[1, 1] - xyz[1, i], radius)
            for quadrant in (left + below, left + above, right + below, right + above):
                outside += min(quadrant, np.pi / 2)
        shares[k] = 1 - outside / (2 * np.pi)


@kernel
def _corner(a: float, b: float, c: float) -> float:
    """The area of the unit sphere with x > a, y > b and z > c, by the Gauss–Bonnet theorem."""
    if a * a + b * b + c * c >= 1:
        return 0.0
    area = -np.pi
    for _ in range(3):
        ab, ac = np.sqrt(max(1 - a * a - b * b, 0.0)), np.sqrt(max(1 - a * a - c * c, 0.0))
        area += np.arctan2(ab, a * b) - a * np.arctan2(ab * ac - b * c, b * ac + c * ab)
        a, b, c = b, c, a
    return area


@kernel
def _spheres_in_box(xyz: Floats, centres: Ints, squared: Floats, border: Floats, box: Floats, shares: Floats) -> None:
    """Inclusion and exclusion of the parts beyond the 6 faces, the 12 edges and the 8 corners."""
    for k in range(len(shares)):
        i, radius, outside = centres[k], np.sqrt(squared[k]), 0.0
        if radius > border[i]:
            x = (xyz[0, i] - box[0, 0]) / radius, (box[1, 0] - xyz[0, i]) / radius
            y = (xyz[1, i] - box[0, 1]) / radius, (box[1, 1] - xyz[1, i]) / radius
            z = (xyz[2, i] - box[0, 2]) / radius, (box[1, 2] - xyz[2, i]) / radius
            for p in range(2):
                outside += 2 * np.pi * (max(1 - x[p], 0.0) + max(1 - y[p], 0.0) + max(1 - z[p], 0.0))
                for q in range(2):
                    outside -= 2 * (_corner(x[p], y[q], 0.0) + _corner(y[p], z[q], 0.0) + _corner(z[p], x[q], 0.0))
                    outside += _corner(x[p], y[q], z[0]) + _corner(x[p], y[q], z[1])
        shares[k] = 1 - outside / (4 * np.pi)
