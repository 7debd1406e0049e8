"""Summary functions of one pattern.

All take distances `r` in µm, chosen from the window if left out, and return a `Curve`. Its values are NaN where
there are too few points, or where r is more than the window can show. `Statistic` describes the options.
"""

from collections.abc import Sequence
from typing import Literal

from numpy.typing import ArrayLike

from nervure.core.curve import Curve
from nervure.core.pattern import PointPattern
from nervure.spatial.batch import Batch, Pattern
from nervure.spatial.estimate import estimate_one, poisson_values
from nervure.spatial.marks import check_types
from nervure.spatial.statistic import Statistic


def curve(pattern: Pattern, statistic: Statistic) -> Curve:
    """Any summary function of one pattern."""
    batch = Batch.of([pattern])
    check_types(batch, statistic)
    resolved = statistic.resolve(batch)
    values, poisson = estimate_one(batch, resolved)[0], poisson_values(batch, resolved)[0]
    return resolved.curve(resolved.finish(values), resolved.finish(poisson), len(pattern))


def k_function(
    pattern: Pattern,
    r: ArrayLike | None = None,
    *,
    correction: str | None = None,
    axis: str | Sequence[float] | None = None,
    half_width: float | None = None,
    shape: Literal["capped", "cylinder"] = "capped",
    mark: str | None = None,
    types: tuple[str, str] | None = None,
) -> Curve:
    """Ripley's K: the mean number of other points within r of a point, over the intensity.

    It is cylindrical with an `axis`, cross-type with a `mark` and two of its `types`, and follows the paths of a
    `NetworkPattern` (Ang, Baddeley and Nair 2012). The squared intensity is estimated by n(n − 1)/|W|².
    """
    return curve(pattern, Statistic("K", r, correction, axis, half_width, shape, mark=mark, types=types))


def l_function(
    pattern: Pattern,
    r: ArrayLike | None = None,
    *,
    correction: str | None = None,
    axis: str | Sequence[float] | None = None,
    half_width: float | None = None,
    shape: Literal["capped", "cylinder"] = "capped",
    mark: str | None = None,
    types: tuple[str, str] | None = None,
) -> Curve:
    """The r at which a Poisson process has this pattern's K(r). Above r means clustered. See `k_function`."""
    return curve(pattern, Statistic("L", r, correction, axis, half_width, shape, mark=mark, types=types))


def pair_correlation(
    pattern: PointPattern,
    r: ArrayLike | None = None,
    *,
    correction: str | None = None,
    bandwidth: float | None = None,
    divisor: Literal["r", "d"] = "r",
    mark: str | None = None,
    types: tuple[str, str] | None = None,
) -> Curve:
    """How much more often pairs lie r apart than in a Poisson process."""
    return curve(pattern, Statistic("pcf", r, correction, bandwidth=bandwidth, divisor=divisor, mark=mark, types=types))


def mark_correlation(
    pattern: PointPattern,
    mark: str,
    r: ArrayLike | None = None,
    *,
    correction: str | None = None,
    bandwidth: float | None = None,
) -> Curve:
    """The mean product of the marks of two points r apart, over the squared mean mark."""
    return curve(pattern, Statistic("markcorr", r, correction, bandwidth=bandwidth, mark=mark))


def g_function(pattern: PointPattern, r: ArrayLike | None = None, *, correction: str | None = None) -> Curve:
    """The share of points that have another within r."""
    return curve(pattern, Statistic("G", r, correction))


def f_function(pattern: PointPattern, r: ArrayLike | None = None, *, correction: str | None = None) -> Curve:
    """The share of the window that lies within r of a point."""
    return curve(pattern, Statistic("F", r, correction))


def j_function(pattern: PointPattern, r: ArrayLike | None = None, *, correction: str | None = None) -> Curve:
    """(1 − G) / (1 − F): below 1 for clustered points, above for regular ones."""
    return curve(pattern, Statistic("J", r, correction))
