"""The difference between two groups in a measure that has one value for each subject."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from nervure.core.arrays import Array, Bools, Floats, Ints
from nervure.core.errors import InputError
from nervure.groups.pairing import FEWEST_PAIRS, find_pairs, fit_pairs

# A covariate is used only if it leaves this many degrees of freedom for the error, and a half in each group.
FEWEST_DEGREES = 2
NEGLIGIBLE = 1e-9  # of the largest value: rounding error


class Error(NamedTuple):
    """A standard error and its degrees of freedom."""

    size: float
    freedom: float

    def p_value(self, difference: float) -> float:
        return 2 * float(stdtr(self.freedom, -abs(difference) / self.size))

    def reach(self, alpha: float = 0.05) -> float:
        """Half the width of the interval."""
        return self.size * float(stdtrit(self.freedom, 1 - alpha / 2))


def pooled_error(errors: ArrayLike, subjects: ArrayLike) -> Error:
    """Student's error of the difference between two groups' estimates, from the error of each."""
    sizes = np.asarray(subjects, float)
    variance = (np.square(errors) * sizes * (sizes - 1)).sum() / (sizes.sum() - 2)
    return Error(float(np.sqrt(variance * (1 / sizes).sum())), float(sizes.sum() - 2))


@dataclass(frozen=True)
class Contrast:
    """The second group's mean less the first's, with the covariates held equal.

    Attributes
    ----------
    subjects, means : pairs
        Of the two groups. The means are plain ones, so with covariates they do not differ by `difference`.
    errors : tuple of Error
        Welch's and Student's, or the paired one. Each test and interval takes the more cautious.
    spread : float
        The pooled standard deviation of subjects within groups.
    covariates : tuple of str
        Those allowed for.
    unused : mapping of covariate to reason
    apart : tuple of str
        The covariates used in which the groups do not overlap.
    pairs : int
        The subjects that are in both groups.
    """

    subjects: tuple[int, int]
    means: tuple[float, float]
    difference: float
    errors: tuple[Error, ...]
    spread: float
    covariates: tuple[str, ...]
    unused: Mapping[str, str]
    apart: tuple[str, ...]
    pairs: int

    @property
    def p_value(self) -> float:
        return max(error.p_value(self.difference) for error in self.errors)

    def interval(self, alpha: float = 0.05) -> tuple[float, float]:
        reach = max(error.reach(alpha) for error in self.errors)
        return self.difference - reach, self.difference + reach

    @property
    def hedges_g(self) -> float:
        """The difference in standard deviations, less its small-sample bias (Hedges 1981)."""
        return (1 - 3 / (4 * sum(self.subjects) - 9)) * self.difference / self.spread

    @property
    def g_interval(self) -> tuple[float, float]:
        """An approximate 95% interval: the difference's own, widened for the uncertain standard deviation."""
        of_difference = (self.interval()[1] - self.difference) / self.spread
        reach = float(np.hypot(of_difference, 1.96 * self.hedges_g / np.sqrt(2 * (sum(self.subjects) - 2))))
        return self.hedges_g - reach, self.hedges_g + reach


def contrast(
    values: ArrayLike,
    second: ArrayLike,
    covariates: Mapping[str, ArrayLike] | None = None,
    *,
    exposures: ArrayLike | None = None,
    names: ArrayLike | None = None,
) -> Contrast:
    """Compare two groups by least squares.

    Welch's test errs when a small group is drawn from a skewed law, and Student's when the small group is the
    noisier. They do not err together, so the larger p-value is taken. With equal groups it is Welch's.

    Parameters
    ----------
    values : (subjects,) array
        Subjects with NaN are left out.
    second : (subjects,) array of bool
        True in the second group.
    covariates : mapping of name to (subjects,) array, optional
        Numbers or labels. Subjects with NaN or an empty label are left out, if that covariate is used.
    exposures : (subjects,) array, optional
        For counts per unit, the units searched. No group's variance is then taken to be below that of Poisson
        counting, since a few small counts often agree by chance.
    names : (subjects,) array, optional
        A name that is in both groups is one subject measured twice, and makes the test a paired one.
    """
    y, group = np.asarray(values, float), np.asarray(second, bool)
    labels, kept = np.arange(len(y)) if names is None else np.asarray(names), np.isfinite(y)
    if min(np.bincount(group[kept], minlength=2)) < 2:
        raise InputError("it needs two subjects or more in each group")
    given = {name: np.asarray(column) for name, column in (covariates or {}).items()}
    used, unused, kept = _usable(given, group, labels, kept)
    y, group, columns = y[kept], group[kept], {name: given[name][kept] for name in used}
    units = np.asarray(exposures, float)[kept] if exposures is not None and y.any() else np.full(len(y), np.inf)
    design, pairs = _design(group, list(columns.values())), find_pairs(labels[kept], group)
    floors = _counting_variances(y, group, units)
    difference, errors = _paired(y, design, pairs, units) if len(pairs) else _unpaired(y, design, group, floors)

    sizes = np.bincount(group)
    means = _by_group(y, group) / sizes
    squares = np.maximum(_by_group((y - means[group.astype(int)]) ** 2, group), floors * (sizes - 1))
    if squares.sum() <= (NEGLIGIBLE * np.abs(y).max()) ** 2 or errors[0].size <= NEGLIGIBLE * np.abs(y).max():
        raise InputError("it does not vary between the subjects of a group")
    apart = tuple(
        name
        for name, x in columns.items()
        if _is_numeric(x) and (x[group].min() > x[~group].max() or x[group].max() < x[~group].min())
    )
    counts, plain = (int(sizes[0]), int(sizes[1])), (float(means[0]), float(means[1]))
    spread = float(np.sqrt(squares.sum() / (len(y) - 2)))
    return Contrast(counts, plain, difference, errors, spread, tuple(used), unused, apart, len(pairs))


def _by_group(values: Floats, group: Bools) -> Floats:
    return np.bincount(group, values, 2).astype(float)


def _counting_variances(y: Floats, group: Bools, units: Floats) -> Floats:
    """Poisson's variance of a subject's value in each group. Half a count keeps one with none from seeming certain."""
    if np.isinf(units).all():
        return np.zeros(2)
    rates = (_by_group(y * units, group) + 0.5) / _by_group(units, group)
    return rates * _by_group(1 / units, group) / np.bincount(group)


def _unpaired(y: Floats, design: Floats, group: Bools, floors: Floats) -> tuple[float, tuple[Error, ...]]:
    weights, residuals, leverages = _least_squares(y, design)
    freedoms, squares = _by_group(1 - leverages, group), _by_group(weights**2, group)
    variances = np.maximum(_by_group(residuals**2, group) / freedoms, floors)
    parts = variances * squares
    shares = parts / parts.sum() if parts.any() else np.ones(2)
    welch = Error(float(np.sqrt(parts.sum())), float(1 / (shares**2 / freedoms).sum()))
    student = Error(float(np.sqrt(variances @ freedoms / freedoms.sum() * squares.sum())), float(freedoms.sum()))
    return float(weights @ y), (welch, student)


def _paired(y: Floats, design: Floats, pairs: Ints, units: Floats) -> tuple[float, tuple[Error, ...]]:
    found = fit_pairs(y, design, pairs)
    difference = float(found.weights @ y)
    # The same spines may be counted twice, so only the change in a count is sure to be as noisy as Poisson's.
    floor = abs(difference) * float((found.weights**2 / units).sum()) / 2
    return difference, (Error(max(found.variance, floor) ** 0.5, found.freedom),)


def mean_interval(values: ArrayLike) -> tuple[float, float, float]:
    """The mean of the finite values, and Student's 95% interval. NaN where they are too few."""
    y = np.asarray(values, float)
    y = y[np.isfinite(y)]
    mean = float(y.mean()) if len(y) else np.nan
    reach = float(stdtrit(len(y) - 1, 0.975) * y.std(ddof=1) / np.sqrt(len(y))) if len(y) > 1 else np.nan
    return mean, mean - reach, mean + reach


def _usable(
    covariates: Mapping[str, Array], group: Bools, names: Array, kept: Bools
) -> tuple[list[str], dict[str, str], Bools]:
    """The covariates that the design can bear, in order; why not the others; and the subjects that have them all."""
    used: list[str] = []
    unused = {}
    for name, column in covariates.items():
        known = kept & (np.isfinite(column) if _is_numeric(column) else column != "")
        if len(np.unique(column[kept])) == 1:
            continue
        if min(np.bincount(group[known], minlength=2)) < 2 or len(np.unique(column[known])) == 1:
            unused[name] = "too few subjects have a value"
            continue
        design = _design(group[known], [covariates[other][known] for other in [*used, name]])
        freedoms = np.bincount(group[known], 1 - np.diag(design @ np.linalg.pinv(design)))
        follows = _is_numeric(column) and _changes_one_way(column[known][find_pairs(names[known], group[known])])
        if follows or np.linalg.matrix_rank(design) == np.linalg.matrix_rank(np.delete(design, 1, axis=1)):
            unused[name] = "it cannot be told apart from the group"
        elif freedoms.sum() < FEWEST_DEGREES - 1e-6 or freedoms.min() < 0.5:
            unused[name] = "there are too few subjects"
        else:
            used, kept = [*used, name], known
    return used, unused, kept


def _changes_one_way(pairs: Array) -> bool:
    """As the day does from before to after, by a little more or less."""
    changes = np.diff(pairs.astype(float))
    return bool(len(pairs) >= FEWEST_PAIRS and changes.any() and changes.min() * changes.max() >= 0)


def _is_numeric(column: Array) -> bool:
    return column.dtype.kind in "fiub"


def _design(group: Bools, covariates: list[Array]) -> Floats:
    """An intercept, the group, standardised numbers and an indicator for each label but the first."""
    columns: list[Array] = [np.ones(len(group)), group]
    for column in covariates:
        if _is_numeric(column):
            columns.append((column - column.mean()) / (column.std() or 1))
        else:
            columns += [column == label for label in np.unique(column)[1:]]
    design = np.column_stack(columns).astype(float)
    # Covariates that repeat each other are harmless, but would leave the fit without a unique solution.
    ranks = [np.linalg.matrix_rank(np.delete(design[:, :stop], 1, axis=1)) for stop in range(2, len(columns) + 1)]
    return design[:, np.r_[True, True, np.diff(ranks) > 0]]


def _least_squares(y: Floats, design: Floats) -> tuple[Floats, Floats, Floats]:
    """Each subject's weight in the group's coefficient, its residual and its leverage."""
    if design.shape[1] == 2:  # two means, which are not worth the second that statsmodels takes to load
        group = design[:, 1].astype(int)
        sizes = np.bincount(group)[group]
        return (2 * group - 1) / sizes, y - np.bincount(group, y)[group] / sizes, 1 / sizes
    from statsmodels.regression.linear_model import OLS

    fitted = OLS(y, design).fit()
    solver = fitted.model.pinv_wexog
    return solver[1], fitted.resid, np.einsum("ij,ji->i", design, solver)
