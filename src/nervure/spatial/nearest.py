"""G, F and J: the distributions of the distance to the nearest point."""

import numpy as np

from nervure.core.arrays import Floats, Ints, quotient
from nervure.core.kernels import in_threads, kernel
from nervure.core.windows import Window
from nervure.spatial.batch import Batch
from nervure.spatial.histograms import TIE, bin_edges, count_within
from nervure.spatial.pairs import Cells
from nervure.spatial.ranges import spatial_windows
from nervure.spatial.second_order import expected_pairs, require_few_pairs
from nervure.spatial.statistic import Resolved

PROBES = 2**15  # grid points in a window from which F is measured
PAIRS_PER_PROBE = 3  # what a probe costs
MOST_GRID_POINTS = 2**22  # in the bounding box of a very thin polygon


class NearestDistances:
    """Estimates G, F or J for batches like `data`."""

    def __init__(self, data: Batch, statistic: Resolved, repeats: int) -> None:
        self._statistic, self._edges = statistic, bin_edges(statistic.r)
        probes = 0 if statistic.function == "G" else PROBES * len(data)
        require_few_pairs((expected_pairs(data, statistic.reach) + PAIRS_PER_PROBE * probes) * repeats)
        self._windows = spatial_windows(data)
        self._grids = {window: _Grid(window) for window in set(self._windows) if statistic.function != "G"}

    def __call__(self, batch: Batch) -> list[Floats]:
        if self._statistic.function == "J":
            return [quotient(1 - self._g(batch), 1 - self._f(batch))]
        return [self._g(batch) if self._statistic.function == "G" else self._f(batch)]

    def _g(self, batch: Batch) -> Floats:
        cells = Cells(batch, self._statistic.reach)
        nearest = np.full(len(batch.points), np.inf)
        for pairs in cells.pairs(0, len(nearest)):
            _keep_nearest(pairs.members, pairs.steps[3], pairs.bounds[-1], nearest)
        values = self._distribution(nearest, batch.border_distances()[cells.order] ** 2, batch.offsets)
        return np.where(batch.counts[:, None] > 1, values, np.nan)

    def _f(self, batch: Batch) -> Floats:
        def one(pattern: int) -> Floats:
            grid = self._grids[self._windows[pattern % len(self._windows)]]
            nearest = grid.nearest(batch.points[slice(*batch.offsets[pattern : pattern + 2])], self._statistic.reach)
            return self._distribution(nearest, grid.border, np.array([0, len(nearest)]))

        return np.concatenate(in_threads(one, range(len(batch))))

    def _distribution(self, nearest: Floats, border: Floats, offsets: Ints) -> Floats:
        """From squared distances to the nearest point, censored by those to the boundary."""

        def up_to(keys: Floats, weights: Floats) -> Floats:
            sums = np.zeros((len(offsets) - 1, len(self._edges)))
            count_within(keys, weights, offsets, self._edges, sums)
            return sums

        ones, counts = np.ones(len(nearest)), np.diff(offsets)[:, None]
        if self._statistic.correction == "none":
            return quotient(up_to(nearest, ones), counts)
        if self._statistic.correction == "border":
            clear = counts - up_to(border, ones)
            return quotient(up_to(nearest, ones) - up_to(np.maximum(nearest, border), ones), clear)
        found = np.diff(up_to(nearest, 1.0 * (nearest <= border * (1 + TIE))), prepend=0)
        gone = up_to(np.minimum(nearest, border), ones)
        at_risk = counts - gone + np.diff(gone, prepend=0)
        return np.asarray(1 - np.cumprod(1 - found / np.maximum(at_risk, 1), axis=1))


class _Grid:
    """Evenly spaced probes in a window, with their squared distances to its `border`."""

    def __init__(self, window: Window) -> None:
        box, padding = window.box, 3 - window.ndim
        size = min(PROBES * box.volume / window.volume, MOST_GRID_POINTS)
        shape = np.clip(np.round(box.sides / (box.volume / size) ** (1 / window.ndim)), 1, size).astype(int)
        spacing = box.sides / shape
        probes = box.low + (np.indices(tuple(shape)).reshape(window.ndim, -1).T + 0.5) * spacing
        self._inside = window.contains(probes)
        self.border = window.border_distance(probes[self._inside]) ** 2
        # A plane is one layer at the front, so that the innermost loop is a long one.
        self._shape, self._origin = (1,) * padding + tuple(shape), probes[0]
        self._spacing = np.concatenate([spacing[:padding], spacing])

    def nearest(self, points: Floats, reach: float) -> Floats:
        """Each probe's squared distance to the nearest point, or anything larger if that is beyond `reach`."""
        squared, places = np.full(self._shape, np.inf), np.zeros((len(points), 3))
        places[:, 3 - points.shape[1] :] = points - self._origin
        _stamp(places, self._spacing, reach * (1 + 2 * TIE), squared)
        return squared.ravel()[self._inside]


@kernel
def _keep_nearest(members: Ints, squared: Floats, size: int, nearest: Floats) -> None:
    for pair in range(size):
        for side in range(2):
            nearest[members[side, pair]] = min(nearest[members[side, pair]], squared[pair])


@kernel
def _stamp(points: Floats, spacing: Floats, reach: float, squared: Floats) -> None:
    spans = np.zeros((3, 2), np.uint64)
    for point in points:
        for axis in range(3):
            spans[axis, 0] = max(np.ceil((point[axis] - reach) / spacing[axis]), 0.0)
            spans[axis, 1] = max(min(np.floor((point[axis] + reach) / spacing[axis]) + 1, squared.shape[axis]), 0.0)
        last, step = point[2], spacing[2]
        for i in range(spans[0, 0], spans[0, 1]):
            for j in range(spans[1, 0], spans[1, 1]):
                across = (i * spacing[0] - point[0]) ** 2 + (j * spacing[1] - point[1]) ** 2
                for k in range(spans[2, 0], spans[2, 1]):
                    squared[i, j, k] = min(squared[i, j, k], across + (k * step - last) ** 2)
