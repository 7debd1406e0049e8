"""Samples pooled to subjects, and subjects to groups."""

from collections.abc import Callable

import numpy as np

from nervure.core.arrays import Floats, Ints
from nervure.core.errors import InputError, listing
from nervure.core.study import Design
from nervure.spatial.batch import Batch
from nervure.spatial.estimate import Estimator
from nervure.spatial.marks import point_counts

# The weight of a sample or a subject, from its number of points.
WEIGHTS: dict[str, Callable[[Floats], Floats]] = {
    "count": lambda n: n,
    "squared": lambda n: n * n,
    "pairs": lambda n: n * (n - 1),
    "equal": lambda n: 1.0 * (n > 0),
}


def weigh(counts: Floats, weights: str) -> Floats:
    if weights not in WEIGHTS:
        raise InputError(f"there are no weights {weights!r}; choose from {listing(WEIGHTS)}")
    return WEIGHTS[weights](counts)


def pool(values: Floats, weights: Floats, owner: Ints, size: int) -> tuple[Floats, Floats]:
    """Weighted means of (..., m, k) curves over each of `size` owners, leaving out NaN.

    `weights` is (..., m) and `owner` (m,). Also returns the (..., size) total weight of the curves that are defined.
    """
    known = ~np.isnan(values)
    shares = known * weights[..., None].astype(float)
    sums, totals = _add(np.where(known, values, 0) * shares, owner, size), _add(shares, owner, size)
    return np.divide(sums, totals, out=np.full(sums.shape, np.nan), where=totals > 0), totals.max(axis=-1)


def _add(values: Floats, owner: Ints, size: int) -> Floats:
    totals = np.zeros((*values.shape[:-2], size, values.shape[-1]))
    for member, index in enumerate(owner.tolist()):
        totals[..., index, :] += values[..., member, :]
    return totals


def pool_up(values: Floats, counts: Floats, owner: Ints, size: int, weights: str) -> tuple[Floats, Floats]:
    """Pool curves one level up, and count the points behind each pooled curve."""
    used = counts * ~np.isnan(values).all(axis=-1)
    return pool(values, weigh(used, weights), owner, size)[0], _add(used[..., None], owner, size)[..., 0]


def pool_groups(estimator: Estimator, batch: Batch, design: Design, weights: str) -> list[Floats]:
    """Each statistic's (replicates, groups, r) pooled curves, for a batch of replicates of a study. L is L − r."""
    curves = []
    for statistic, estimates in zip(estimator.statistics, estimator(batch), strict=True):
        values = estimates.reshape(-1, len(design.samples), len(statistic.r))
        counts = point_counts(batch, statistic).reshape(values.shape[:2])
        if len(design.samples) > 1:
            values, counts = pool_up(values, counts, design.subject_of, len(design.subjects), weights)
            values, _ = pool_up(values, counts, design.group_of, len(design.groups), weights)
        curves.append(statistic.centred(values))
    return curves
