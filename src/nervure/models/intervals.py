"""Intervals and differences between groups, from estimates that leave out one subject at a time (the jackknife)."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from nervure.core.arrays import Floats
from nervure.groups.differences import Error, pooled_error
from nervure.groups.multiplicity import holm

LEVEL = 0.95
# The scale on which an estimate is nearest to normal is its log, but for these.
LINEAR, RECIPROCAL = {"kappa", "size_exponent"}, {"size_dispersion"}
RANGES = {"size_base": (0.0, 1.0), "size_exponent": (-np.inf, np.inf)}


class Uncertain(NamedTuple):
    """An estimate with its standard error and 95% interval, and each subject's signed part in that error."""

    value: float
    error: float
    low: float
    high: float
    parts: Mapping[Hashable, float]


@dataclass(frozen=True)
class Difference:
    """One quantity in the `second` group less that in the `first`, with its 95% interval and test.

    Each is the more cautious of Welch's and Student's, or the paired one. `p_holm` is adjusted for all
    the differences reported with it.
    """

    parameter: str
    first: str
    second: str
    first_value: float
    second_value: float
    difference: float
    low: float
    high: float
    p_value: float
    p_holm: float = np.nan


def jackknife(name: str, value: float, left_out: Floats, subjects: Iterable[Hashable]) -> Uncertain | None:
    """Student's interval on the estimate's own scale. None if the subjects are too few, or do not vary."""
    known = {unit: each for unit, each in zip(subjects, left_out.tolist(), strict=False) if not np.isnan(each)}
    left_out, count = np.array(list(known.values())), len(known)
    linear, reciprocal = name in LINEAR, name in RECIPROCAL
    if count < 2 or not np.isfinite(left_out).all() or not (linear or reciprocal or (left_out > 0).all()):
        return None
    working = left_out if linear else 1 / left_out if reciprocal else np.log(left_out)
    error = float(np.sqrt((count - 1) * working.var()))
    if not error > 1e-12 * np.abs(working).max():
        return None
    reach = error * float(stdtrit(count - 1, (1 + LEVEL) / 2))
    if linear:
        low, high = value - reach, value + reach
    elif reciprocal:
        low, high = 1 / (1 / value + reach), 1 / (1 / value - reach) if reach < 1 / value else np.inf
        error *= value**2
    else:
        low, high, error = value * np.exp(-reach), value * np.exp(min(reach, 500)), error * value
    least, most = RANGES.get(name, (0.0, np.inf))
    parts = error * (working - working.mean()) / (working.std() * np.sqrt(count))
    bounds = float(max(low, least)), float(min(high, most))
    return Uncertain(value, error, *bounds, dict(zip(known, parts.tolist(), strict=True)))


def differences(
    values: Mapping[str, Mapping[str, Uncertain]], pairs: Sequence[tuple[str, str]]
) -> tuple[Difference, ...]:
    """Compare each quantity that has an interval in both groups of a pair. `values` is by group, then by quantity."""
    rows = [
        _difference(name, first, second, one, values[second][name])
        for first, second in pairs
        for name, one in values[first].items()
        if name in values[second]
    ]
    adjusted = holm([row.p_value for row in rows]).tolist()
    return tuple(replace(row, p_holm=p) for row, p in zip(rows, adjusted, strict=True))


def _difference(name: str, first: str, second: str, a: Uncertain, b: Uncertain) -> Difference:
    gap, errors = b.value - a.value, _errors(a, b)
    reach, p = max(error.reach(1 - LEVEL) for error in errors), max(error.p_value(gap) for error in errors)
    return Difference(name, first, second, a.value, b.value, gap, gap - reach, gap + reach, p)


def _errors(a: Uncertain, b: Uncertain) -> list[Error]:
    """Those of the difference."""
    size, counts = float(np.hypot(a.error, b.error)), (len(a.parts), len(b.parts))
    if a.parts.keys() & b.parts.keys():
        changes = [b.parts.get(unit, 0) - a.parts.get(unit, 0) for unit in {**a.parts, **b.parts}]
        return [Error(max(float(np.linalg.norm(changes)), 1e-9 * size), min(counts) - 1)]
    welch = Error(size, 1 / ((a.error / size) ** 4 / (counts[0] - 1) + (b.error / size) ** 4 / (counts[1] - 1)))
    # Welch's test alone claims too much when a small group is drawn from a skewed law.
    return [welch, pooled_error([a.error, b.error], counts)]
