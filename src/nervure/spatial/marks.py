"""The marks that a statistic reads: types of points, and sizes."""

import numpy as np

from nervure.core.arrays import Array, Floats
from nervure.core.errors import InputError, listing
from nervure.spatial.batch import Batch
from nervure.spatial.statistic import Resolved, Statistic


def type_masks(batch: Batch, statistic: Resolved) -> tuple[Array, Array]:
    """Which points are of the first type, and which of the second."""
    assert statistic.types is not None
    labels = _values(batch, statistic).astype(str)
    return labels == str(statistic.types[0]), labels == str(statistic.types[1])


def point_counts(batch: Batch, statistic: Resolved, side: int = 0) -> Floats:
    """The points that each pattern's estimate is an average over: all, or those of the first (or second) type."""
    return batch.counts.astype(float) if statistic.types is None else batch.totals(type_masks(batch, statistic)[side])


def check_types(data: Batch, statistic: Statistic) -> None:
    """Refuse a type that no observed point has, since it is more likely mistyped than absent."""
    if statistic.types is not None and len(data.points):
        known = np.unique(_values(data, statistic).astype(str)).tolist()
        if absent := [name for name in statistic.types if str(name) not in known]:
            raise InputError(f"no point has {statistic.mark} {listing(absent)}; there are {listing(known)}")


def mark_sizes(batch: Batch, statistic: Resolved) -> Floats:
    values = _values(batch, statistic)
    try:
        sizes = values.astype(float)
    except ValueError:
        sizes = np.array([np.nan])
    if not ((sizes >= 0) & (sizes < np.inf)).all():
        raise InputError(f"mark correlation needs a size of 0 or more for every point; {statistic.mark!r} is not that")
    return sizes


def _values(batch: Batch, statistic: Statistic) -> Array:
    if statistic.mark is None or statistic.mark not in batch.marks:
        raise InputError(f"the points have no mark {statistic.mark!r}; they have {listing(batch.marks) or 'none'}")
    return batch.marks[statistic.mark]
