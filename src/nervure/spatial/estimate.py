"""Any summary functions of any number of patterns."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from nervure.core.arrays import Floats, quotient
from nervure.core.memory import require_memory
from nervure.core.network import Network
from nervure.spatial.batch import Batch
from nervure.spatial.nearest import NearestDistances
from nervure.spatial.networks import farthest, network_sums
from nervure.spatial.second_order import PairSums
from nervure.spatial.statistic import Resolved, Statistic

NEAREST = ("G", "F", "J")


class Estimator:
    """Statistics made ready for the windows of `data`, to be applied to `repeats` batches like it."""

    def __init__(self, data: Batch, statistics: Sequence[Statistic], repeats: int = 1) -> None:
        self.statistics = [statistic.resolve(data) for statistic in statistics]
        self._width = 0
        passes: dict[object, list[int]] = {}
        for index, statistic in enumerate(self.statistics):
            alone = data.ndim == 1 or statistic.function in NEAREST
            shared = index if alone else (statistic.correction, statistic.mark, statistic.types)
            passes.setdefault(shared, []).append(index)
            self._width += len(statistic.r)
        self._passes = [(own, _method(data, [self.statistics[i] for i in own], repeats)) for own in passes.values()]

    def __call__(self, batch: Batch) -> list[Floats]:
        """See `estimate`."""
        if (size := 32 * len(batch) * self._width) > 1e8:
            require_memory(size, f"summarising {len(batch):,} patterns", "use fewer distances")
        results = {}
        for own, method in self._passes:
            for index, values in zip(own, method(batch), strict=True):
                results[index] = _padded(values, self.statistics[index])
        return [results[index] for index in range(len(results))]


def _padded(values: Floats, statistic: Resolved) -> Floats:
    missing = len(statistic.r) - statistic.usable
    return np.hstack([values, np.full((len(values), missing), np.nan)]) if missing else values


def _method(data: Batch, statistics: Sequence[Resolved], repeats: int) -> Callable[[Batch], list[Floats]]:
    if data.ndim == 1:
        return partial(_network_k, statistics[0])
    if statistics[0].function in NEAREST:
        return NearestDistances(data, statistics[0], repeats)
    return PairSums(data, statistics, repeats)


def _network_k(statistic: Resolved, batch: Batch) -> list[Floats]:
    scale = quotient(batch.volumes, batch.counts * (batch.counts - 1))
    return [network_sums(batch, statistic.r, statistic.correction == "ang") * scale[:, None]]


def estimate(batch: Batch, statistics: Sequence[Statistic]) -> list[Floats]:
    """Each statistic's (patterns, r) estimates, NaN where undefined. L comes as K: see `Resolved.finish`."""
    return Estimator(batch, statistics)(batch)


def estimate_one(batch: Batch, statistic: Resolved) -> Floats:
    """`estimate` for a single statistic, which needs no planning of shared passes."""
    return _padded(_method(batch, [statistic], 1)(batch)[0], statistic)


def poisson_values(batch: Batch, statistic: Resolved) -> Floats:
    """What `estimate` gives on average under complete spatial randomness, for each pattern or (1, r) for all."""
    r = statistic.r
    if batch.ndim == 1:  # r, unless the network ends sooner than that
        reaches = [farthest(window, r[-1]) for window in batch.windows if isinstance(window, Network)]
        values = [r - np.maximum(r - reach[:, None], 0).mean(axis=0) for reach in reaches]
        return np.array(values * (len(batch) // len(values)))
    if statistic.function in ("K", "L"):
        return statistic.neighbourhood.volume(r)[None]
    if statistic.function in ("G", "F"):
        return np.asarray(-np.expm1(-np.outer(batch.counts / batch.volumes, statistic.neighbourhood.volume(r))))
    return np.ones((1, len(r)))
