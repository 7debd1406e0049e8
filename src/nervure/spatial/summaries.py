"""A summary function for every sample, subject and group of a study."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from nervure.core.arrays import Array, Floats, Rng
from nervure.core.curve import Curve
from nervure.core.study import Design
from nervure.spatial.batch import Samples, unpack
from nervure.spatial.envelopes import require_draws
from nervure.spatial.estimate import estimate, poisson_values
from nervure.spatial.marks import check_types, point_counts
from nervure.spatial.pooling import pool, pool_up, weigh
from nervure.spatial.statistic import Resolved, Statistic

if TYPE_CHECKING:
    import pandas as pd

LEVELS = ("sample", "subject", "group")
CONFIDENCE = 0.95
RESAMPLES = 999


@dataclass(frozen=True, eq=False)
class Summary:
    """One summary function at each level of a study.

    Attributes
    ----------
    samples, subjects, groups : mapping of name to Curve
        In the order of `design`. A group of two or more subjects has a pointwise 95% band.
    """

    statistic: Resolved
    design: Design
    samples: Mapping[str, Curve]
    subjects: Mapping[str, Curve]
    groups: Mapping[str, Curve]

    def to_pandas(self) -> pd.DataFrame:
        """The rows of curves.csv."""
        import pandas as pd

        return pd.DataFrame(self.columns())

    def columns(self) -> dict[str, Array]:
        """`to_pandas` as arrays, for those who need not load pandas."""
        design, r = self.design, self.statistic.r
        levels = (self.samples, self.subjects, self.groups)
        curves = [curve for level in levels for curve in level.values()]
        keys, absent = [*design.samples, *design.subjects, *design.groups], np.full(len(r), np.nan)

        def each(values: list[str]) -> Array:
            return np.repeat(values, len(r))

        return {
            "level": each([name for name, level in zip(LEVELS, levels, strict=True) for _ in level]),
            "name": each([name for level in levels for name in level]),
            "r": np.tile(r, len(curves)),
            "value": np.concatenate([curve.values for curve in curves]),
            "poisson": np.concatenate([curve.poisson for curve in curves]),
            "low": np.concatenate([absent if curve.low is None else curve.low for curve in curves]),
            "high": np.concatenate([absent if curve.high is None else curve.high for curve in curves]),
            "points": np.repeat([curve.count for curve in curves], len(r)),
            "function": each([self.statistic.name] * len(curves)),
            **{field: each([getattr(key, field) for key in keys]) for field in ("group", "subject", "site")},
        }


def summarize(
    samples: Samples,
    statistic: Statistic = Statistic(),  # noqa: B008
    *,
    weights: str = "count",
    resamples: int = RESAMPLES,
    rng: Rng = None,
) -> Summary:
    """Estimate a function in each sample, and pool samples to subjects and subjects to groups.

    Parameters
    ----------
    weights : {"count", "squared", "pairs", "equal"}
        A sample's or subject's weight for n points: n, n², n(n − 1) or 1.
    resamples : int
        Of each group's subjects, for its band. 0 leaves the bands out.
    """
    design, data = unpack(samples)
    check_types(data, statistic)
    statistic = statistic.resolve(data)
    if resamples:
        require_draws(resamples, (len(statistic.r) + len(design.subjects)) // 4, "resamples")
    (values,) = estimate(data, [statistic])
    poisson, counts = np.broadcast_to(poisson_values(data, statistic), values.shape), point_counts(data, statistic)
    levels = [(values, poisson, counts)]
    for owner, size in [(design.subject_of, len(design.subjects)), (design.group_of, len(design.groups))]:
        values, poisson, counts = levels[-1]
        pooled, used = pool_up(values, counts, owner, size, weights)
        expected = pool_up(np.where(np.isnan(values), np.nan, poisson), counts, owner, size, weights)[0]
        plain = pool(poisson, np.ones(len(owner)), owner, size)[0]
        levels.append((pooled, np.where(np.isnan(expected), plain, expected), used))
    by_sample, by_subject, by_group = (
        dict(zip(design.names(name), _curves(statistic, *level), strict=True))
        for name, level in zip(LEVELS, levels, strict=True)
    )
    subject_values, _, subject_counts = levels[1]
    generator = np.random.default_rng(rng)
    for group, (name, curve) in enumerate(by_group.items()):
        members = (design.group_of == group) & (subject_counts > 0)
        if resamples and members.sum() > 1:
            margin = _margin(subject_values[members], weigh(subject_counts[members], weights), resamples, generator)
            centre, most = levels[2][0][group], 1 if statistic.function in ("G", "F") else np.inf
            low, high = (statistic.finish(np.clip(centre + side * margin, 0, most)) for side in (-1, 1))
            by_group[name] = replace(curve, low=low, high=high)
    return Summary(statistic, design, by_sample, by_subject, by_group)


def _curves(statistic: Resolved, values: Floats, poisson: Floats, counts: Floats) -> list[Curve]:
    rows = zip(statistic.finish(values), statistic.finish(poisson), counts, strict=True)
    return [statistic.curve(row, expected, int(count)) for row, expected, count in rows]


def _margin(values: Floats, weights: Floats, resamples: int, rng: np.random.Generator) -> Floats:
    """Half a band: Student's quantile times the bootstrap error. Percentiles are too narrow with few subjects."""
    from scipy.special import stdtrit

    size, known = len(values), ~np.isnan(values)
    shares = rng.multinomial(size, np.full(size, 1 / size), resamples) * weights
    with np.errstate(divide="ignore", invalid="ignore"):
        means = shares @ np.where(known, values, 0) / (shares @ known)
        draws = np.isfinite(means).sum(axis=0)
        variance = np.nansum((means - np.nansum(means, axis=0) / draws) ** 2, axis=0) / (draws - 1)
        freedom = np.where(known.sum(axis=0) > 1, known.sum(axis=0) - 1, np.nan)
        return np.asarray(stdtrit(freedom, (1 + CONFIDENCE) / 2) * np.sqrt(variance * (freedom + 1) / freedom))
