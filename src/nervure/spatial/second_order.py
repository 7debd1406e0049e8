"""K, pair correlation and mark correlation: weighted sums over close pairs."""

from collections.abc import Iterator, Sequence

import numpy as np

from nervure.core.arrays import Array, Floats, quotient
from nervure.core.errors import InputError
from nervure.core.kernels import in_threads, kernel, spans
from nervure.spatial.batch import Batch
from nervure.spatial.corrections import Translation, isotropic
from nervure.spatial.histograms import bin_edges, count_within, cylinder_keys, smooth
from nervure.spatial.marks import mark_sizes, type_masks
from nervure.spatial.pairs import Cells, Pairs
from nervure.spatial.ranges import all_boxes, spatial_windows
from nervure.spatial.statistic import Resolved

# Work is cut by its size and never by the number of threads, so that sums are added in one order everywhere.
PAIRS_PER_TASK = 250_000
MOST_TASKS = 256
MOST_PAIRS = 1e12  # about an hour on one core
_NO_DIVISORS = np.empty(0)


def expected_pairs(batch: Batch, reach: float) -> float:
    """Roughly the number of pairs within reach, if the points are evenly spread."""
    cube = (1.8 * reach) ** batch.ndim
    if len(batch) == 1:
        return len(batch.points) ** 2 / 2 * min(cube / batch.windows[0].volume, 1)
    return float((batch.counts**2 / 2 * np.minimum(cube / batch.volumes, 1)).sum())


def require_few_pairs(count: float) -> None:
    if count > MOST_PAIRS:
        raise InputError(
            f"this would visit about {count:.0e} pairs of points, and the limit is {MOST_PAIRS:.0e}; "
            "shorten r, or use fewer simulations"
        )


class PairSums:
    """Estimates, in one pass over the pairs, statistics that share their edge correction and their marks.

    `data` is a batch like those to come, and `repeats` their number.
    """

    def __init__(self, data: Batch, statistics: Sequence[Resolved], repeats: int) -> None:
        self._statistics, self._shared = statistics, statistics[0]
        self._reach = max(statistic.reach for statistic in statistics)
        self._windows = spatial_windows(data)
        self._edges = [bin_edges(statistic.reaches[: statistic.usable]) for statistic in statistics]
        workload = expected_pairs(data, self._reach) * repeats
        require_few_pairs(workload)
        if self._shared.correction == "translation":
            self._translation = Translation(self._windows, self._reach, workload / len(self._windows))
        # Sifting out the pairs beyond reach pays only if much is done with each, or if smoothing would meet many.
        costly = len(statistics) > 1 or (self._shared.smoothed and data.ndim == 3)
        self._plain = not costly and all_boxes(data)

    def __call__(self, batch: Batch) -> list[Floats]:
        """Each statistic's (patterns, usable r) estimates."""
        shared, cells = self._shared, Cells(batch, self._reach)
        border = batch.border_distances() if shared.correction in ("border", "isotropic") else None
        if shared.function == "markcorr":
            return self._mark_correlations(cells, border)
        first: Array = batch.counts
        second = first
        pairs, factors = first * (first - 1.0), None
        if shared.types is not None:
            around, counted = type_masks(batch, shared)
            first, second, factors = batch.totals(around), batch.totals(counted), (1.0 * around, 1.0 * counted)
            pairs = first * second - batch.totals(around & counted)
        estimates = self._sums(cells, border, factors)
        both = 2.0 if border is None and factors is None else 1.0
        for statistic, edges, sums in zip(self._statistics, self._edges, estimates, strict=True):
            divisors = _shells(statistic) if statistic.function == "pcf" else _NO_DIVISORS
            if border is not None and shared.correction == "border":
                lost = np.zeros_like(sums)
                count_within(border**2, factors[0] if factors else np.ones(len(border)), batch.offsets, edges, lost)
                sums *= quotient(pairs[:, None], (first[:, None] - lost) * second[:, None])
            _normalise(sums, both, batch.volumes, pairs, divisors)
        return estimates

    def _mark_correlations(self, cells: Cells, border: Floats | None) -> list[Floats]:
        sizes = mark_sizes(cells.batch, self._shared)
        marked, plain = (self._sums(cells, border, (marks, marks)) for marks in (sizes, np.ones(len(sizes))))
        means = quotient(cells.batch.totals(sizes), cells.batch.counts)[:, None]
        return [quotient(top, bottom * means**2) for top, bottom in zip(marked, plain, strict=True)]

    def _sums(self, cells: Cells, border: Floats | None, factors: tuple[Floats, Floats] | None) -> list[Floats]:
        """Sums over ordered pairs (i, j) of ``factors[0][i] · factors[1][j]`` times the edge correction.

        With no `border` and no `factors` both orders weigh the same, and only one is counted.
        """
        batch = cells.batch
        border = None if border is None else border[cells.order]
        factors = None if factors is None else (factors[0][cells.order], factors[1][cells.order])
        sifted = not (self._plain and border is None and factors is None)

        def add(start: int, stop: int, top: int, rows: int) -> list[Floats]:
            sums: list[Floats] = [np.zeros((rows, len(edges))) for edges in self._edges]
            for pairs in cells.pairs(start, stop, sifted=sifted):
                for weights, squared in self._terms(pairs, cells, border, factors):
                    for statistic, edges, total in zip(self._statistics, self._edges, sums, strict=True):
                        _accumulate(statistic, edges, pairs, squared, weights, total[pairs.pattern - top :])
            return sums

        tasks = min(int(expected_pairs(batch, self._reach) / PAIRS_PER_TASK), MOST_TASKS)
        if tasks < 2:
            return add(0, len(batch.points), 0, len(batch))
        jobs = []
        for start, stop in spans(len(batch.points), tasks):
            top, last = batch.offsets.searchsorted([start, stop - 1], "right") - 1
            jobs.append((start, stop, top, last + 1 - top))
        totals = add(0, 0, 0, len(batch))
        for (_, _, top, rows), sums in zip(jobs, in_threads(lambda job: add(*job), jobs), strict=True):
            for total, values in zip(totals, sums, strict=True):
                total[top : top + rows] += values
        return totals

    def _terms(
        self, pairs: Pairs, cells: Cells, border: Floats | None, factors: tuple[Floats, Floats] | None
    ) -> Iterator[tuple[Floats, Floats]]:
        """Weights, with the squared distances from which they count."""
        correction, size = self._shared.correction, pairs.bounds[-1]
        squared = pairs.steps[3, :size]
        forward = backward = self._translation(pairs) if correction == "translation" else np.ones(size)
        if border is None and factors is None:
            yield forward, squared
            return
        i, j = pairs.members[:, :size]
        if border is not None and correction == "isotropic":
            forward, backward = (isotropic(pairs, member, cells.xyz, border, self._windows) for member in (0, 1))
        if factors is not None:
            forward, backward = forward * factors[0][i] * factors[1][j], backward * factors[0][j] * factors[1][i]
        yield forward + backward, squared
        if border is not None and correction == "border":  # a pair stops counting once r reaches the boundary
            yield -forward, np.maximum(squared, border[i] ** 2)
            yield -backward, np.maximum(squared, border[j] ** 2)


def _shells(statistic: Resolved) -> Floats:
    """The circumference or the sphere's area at each r, or at 1 if pairs were divided by their own distance."""
    r = statistic.r[: statistic.usable] if statistic.divisor == "r" else np.ones(statistic.usable)
    return 2 * np.pi * r if statistic.neighbourhood.ndim == 2 else 4 * np.pi * r * r


@kernel
def _normalise(sums: Floats, factor: float, volumes: Floats, pairs: Floats, divisors: Floats) -> None:
    """Multiply by the volume per pair and divide by any `divisors`. What is not finite becomes NaN."""
    for pattern in range(len(sums)):
        for k in range(sums.shape[1]):
            value = sums[pattern, k] * factor * volumes[pattern] / pairs[pattern]
            value = value / divisors[k] if len(divisors) else value
            sums[pattern, k] = value if abs(value) < np.inf else np.nan


def _accumulate(statistic: Resolved, edges: Floats, pairs: Pairs, keys: Floats, weights: Floats, sums: Floats) -> None:
    if statistic.bandwidth is not None:
        if statistic.divisor == "d":
            power = (statistic.neighbourhood.ndim - 1) / 2
            weights = np.divide(weights, keys**power, out=np.zeros(len(keys)), where=keys > 0)
        smooth(keys, weights, pairs.bounds, statistic.r, edges, float(statistic.bandwidth), sums)
        return
    if statistic.direction is not None:
        keys, width = np.empty(len(keys)), float(statistic.neighbourhood.half_width)
        cylinder_keys(pairs.steps, len(keys), statistic.direction, width, statistic.shape == "capped", keys)
    count_within(keys, weights, pairs.bounds, edges, sums)
