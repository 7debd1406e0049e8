"""Global envelope tests (Myllymäki et al. 2017; Mrkvička et al. 2022 for the continuous and area measures)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from nervure.core.arrays import Array, Bools, Floats, stack_tables
from nervure.core.curve import Curve
from nervure.core.errors import InputError, listing
from nervure.core.memory import require_memory

if TYPE_CHECKING:
    import pandas as pd

MEASURES = ("erl", "rank", "cont", "area")
ALTERNATIVES = ("two-sided", "less", "greater")
MOST_DRAWS = 1_000_000


@dataclass(frozen=True, eq=False)
class Envelope:
    """The result of a global envelope test.

    Attributes
    ----------
    p_value : float
        The share of all curves, the observed included, that are at least as extreme as the observed.
    curves : tuple of Curve
        ``values`` are observed, ``poisson`` is the mean under the null hypothesis, and ``low`` and ``high`` bound
        the envelope. The curves leave it somewhere only if the test rejects at level `alpha`.
    p_interval : (float, float)
        The p-value with ties in the measure counted for and against. It is wide only for "rank".
    """

    p_value: float
    curves: tuple[Curve, ...]
    measure: str
    alpha: float
    simulations: int
    p_interval: tuple[float, float]

    def departures(self) -> list[dict[str, object]]:
        """Each stretch of r over which a curve lies outside: its ``curve``, ``side``, ``from`` and ``to``."""
        found: list[dict[str, object]] = []
        for curve in self.curves:
            for side, out in zip(("below", "above"), outside(curve), strict=True):
                for start, stop in np.flatnonzero(np.diff(out, prepend=False, append=False)).reshape(-1, 2):
                    ends = {"from": float(curve.r[start]), "to": float(curve.r[stop - 1])}
                    found.append({"curve": curve.name, "side": side, **ends})
        return found

    def to_pandas(self) -> pd.DataFrame:
        """Columns ``curve``, ``r``, ``value``, ``expected``, ``low``, ``high`` and ``outside``."""
        import pandas as pd

        return pd.DataFrame(self.columns())

    def columns(self) -> dict[str, Array]:
        """`to_pandas` as arrays, for those who need not load pandas."""
        return stack_tables(
            {"curve": np.full(len(c.r), c.name), "r": c.r, "value": c.values, "expected": c.poisson}
            | {"low": c.low, "high": c.high, "outside": np.logical_or(*outside(c))}
            for c in self.curves
        )


def outside(curve: Curve) -> tuple[Bools, Bools]:
    """Where a curve lies below its band, and where above."""
    assert curve.low is not None and curve.high is not None
    return curve.values < curve.low, curve.values > curve.high


def require_draws(count: int, values: int, what: str) -> None:
    """Refuse a number of simulations or permutations, of `values` numbers each, that is absurd or cannot be ranked."""
    if not 2 <= count <= MOST_DRAWS:
        raise InputError(f"the number of {what} must lie between 2 and {MOST_DRAWS:,}, not {count:,}")
    require_memory(100.0 * count * values, f"ranking {count:,} {what}", f"use fewer {what} or fewer distances")


def check_test(measure: str, alpha: float, alternative: str = "two-sided") -> None:
    """Refuse a test's settings before anything is simulated."""
    if measure not in MEASURES:
        raise InputError(f"there is no measure {measure!r}; choose from {listing(MEASURES)}")
    if alternative not in ALTERNATIVES:
        raise InputError(f"there is no alternative {alternative!r}; choose from {listing(ALTERNATIVES)}")
    if not 0 <= alpha < 1:
        raise InputError(f"the level alpha lies between 0 and 1, such as 0.05, not {alpha}")


def envelope_test(
    observed: Sequence[Curve],
    simulated: Sequence[Floats],
    *,
    measure: str = "erl",
    alpha: float = 0.05,
    alternative: str = "two-sided",
) -> Envelope:
    """Test whether curves, taken together, are like their simulations.

    Parameters
    ----------
    observed : sequence of Curve
    simulated : sequence of (s, k) arrays
        For each observed curve, its values in the same s simulations.
    measure : {"erl", "rank", "cont", "area"}
        How curves are ordered: by extreme rank length, extreme rank (with ties in the p-value broken by rank
        length), continuous rank, or the area by which they are extreme.
    """
    check_test(measure, alpha, alternative)
    shapes = [np.shape(values) for values in simulated]
    if not shapes or shapes != [(shapes[0][0], len(curve.r)) for curve in observed] or shapes[0][0] < 2:
        raise InputError("each observed curve needs two or more simulations, equally many, at its own distances")
    curves = np.vstack([np.concatenate([curve.values for curve in observed]), np.hstack(list(simulated))])
    if not np.isfinite(curves[0]).any():
        raise InputError("the observed curves are undefined at every distance; a test needs two or more points")
    filled, defined = _fill(curves)
    scores = extremeness(filled, measure, alternative)
    ordering = extremeness(filled, "erl", alternative) if measure == "rank" else scores
    critical = np.sort(scores)[int(alpha * len(scores) + 1e-9)]
    if measure == "rank":  # the values of that rank from either end; a tied rank rounds down at both, as in GET
        kept = np.sort(filled, axis=0)[[int(critical) - 1, int(len(scores) - critical)]]
    else:
        kept = filled[scores >= critical]
    bands = np.full((3, curves.shape[1]), np.nan)
    bands[0, defined] = filled[1:].mean(axis=0)
    bands[1, defined] = -np.inf if alternative == "greater" else kept.min(axis=0)
    bands[2, defined] = np.inf if alternative == "less" else kept.max(axis=0)
    parts = np.split(bands, np.cumsum([len(curve.r) for curve in observed[:-1]], dtype=int), axis=1)
    return Envelope(
        float(np.mean(ordering <= ordering[0])),
        tuple(replace(c, poisson=part[0], low=part[1], high=part[2]) for c, part in zip(observed, parts, strict=True)),
        measure,
        alpha,
        len(curves) - 1,
        (float(np.mean(scores < scores[0])), float(np.mean(scores <= scores[0]))),
    )


def _fill(curves: Floats) -> tuple[Floats, Bools]:
    """Put each distance's median in place of undefined values. All curves are treated alike, so the test is exact."""
    known = np.isfinite(curves)
    defined = np.asarray(known.any(axis=0))
    if known.all():
        return curves, defined
    filled = np.where(known, curves, np.nan)[:, defined]
    return np.where(known[:, defined], filled, np.nanmedian(filled, axis=0)), defined


def extremeness(curves: Floats, measure: str = "erl", alternative: str = "two-sided") -> Floats:
    """Score (s, k) curves against each other: the smaller, the more extreme."""
    check_test(measure, 0.0, alternative)
    size, continuous = len(curves), measure in ("cont", "area")
    ranks = _ranks(np.ascontiguousarray(_fill(curves)[0].T), continuous)
    if alternative != "less":
        from_top = size + (not continuous) - ranks
        ranks = from_top if alternative == "greater" else np.minimum(ranks, from_top)
    if measure == "erl":
        # Big-endian integers sort as their bytes do, which compares whole rows of sorted ranks at once.
        rows = np.sort(np.ascontiguousarray((2 * ranks).astype(np.uint32).T), axis=1).astype(">u4")
        _, kinds, counts = np.unique(rows.view(f"S{rows[0].nbytes}")[:, 0], return_inverse=True, return_counts=True)
        return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[kinds] / size)
    lowest: Floats = ranks.min(axis=0)
    if measure == "area":
        lowest = np.minimum(ranks, np.ceil(lowest)).mean(axis=0)
    return lowest / size if continuous else lowest


def _ranks(values: Floats, continuous: bool) -> Floats:
    """Mid-ranks from 1 within each row, or continuous ranks, which also say where between its neighbours one lies."""
    order = np.argsort(values, axis=1)
    rising, size = np.take_along_axis(values, order, axis=1), values.shape[1]
    changes = np.ones(values.shape, bool)
    changes[:, 1:] = rising[:, 1:] != rising[:, :-1]
    starts = np.flatnonzero(changes)
    lengths = np.diff(starts, append=values.size)
    ranks = np.repeat(starts % size + (lengths + 1) / 2, lengths).reshape(values.shape)
    if continuous:
        gaps, smooth = np.diff(rising, axis=1), np.empty(values.shape)
        with np.errstate(divide="ignore", invalid="ignore"):
            smooth[:, 1:-1] = np.arange(1, size - 1) + gaps[:, :-1] / (gaps[:, :-1] + gaps[:, 1:])
            smooth[:, 0] = np.exp(-gaps[:, 0] / (rising[:, -1] - rising[:, 1]))
            smooth[:, -1] = size - np.exp(-gaps[:, -1] / (rising[:, -2] - rising[:, 0]))
        ranks = np.where(np.repeat(lengths > 1, lengths).reshape(values.shape), ranks - 0.5, smooth)
    result = np.empty(values.shape)
    np.put_along_axis(result, order, ranks, axis=1)
    return result
