"""The difference between two groups that have subjects in common, as before and after a treatment."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from nervure.core.arrays import Array, Bools, Floats, Ints

FEWEST_PAIRS = 3  # to estimate a correlation from
MOST_CORRELATION, CONFIDENCE = 1 - 1e-9, 0.975


class PairedFit(NamedTuple):
    """Each value's weight in the difference, and the variance of the difference with its degrees of freedom."""

    weights: Floats
    variance: float
    freedom: float


def find_pairs(names: Array, second: Bools) -> Ints:
    """The (pairs, 2) rows of each name that is in both groups: that of the first group, then that of the second."""
    rows = np.flatnonzero(~second), np.flatnonzero(second)
    _, first, other = np.intersect1d(names[rows[0]], names[rows[1]], return_indices=True)
    return np.column_stack([rows[0][first], rows[1][other]])


def fit_pairs(y: Floats, design: Floats, pairs: Ints) -> PairedFit:
    """Generalised least squares with one correlation within pairs. The group is the design's second column.

    The variance takes each subject for a cluster, with the correction and the degrees of freedom of Bell and
    McCaffrey (2002). With complete pairs this is the paired t test, and subjects without a partner still count.
    """
    count, (first, second) = len(y), pairs.T
    correlation = _correlation(y, design, pairs)
    whitening = np.eye(count)
    whitening[first, first] = whitening[first, second] = (2 * (1 + correlation)) ** -0.5
    whitening[second, second] = (2 * (1 - correlation)) ** -0.5
    whitening[second, first] = -whitening[second, second]
    solver = np.linalg.pinv(whitening @ design)
    to_residuals = np.eye(count) - whitening @ design @ solver
    residuals = to_residuals @ whitening @ y

    clusters = [*pairs, *np.setdiff1d(np.arange(count), pairs)[:, None]]
    influences = np.column_stack(
        [to_residuals[:, rows] @ _inverse_root(to_residuals[np.ix_(rows, rows)]) @ solver[1, rows] for rows in clusters]
    )
    products = influences.T @ influences
    freedom = np.trace(products) ** 2 / np.square(products).sum()
    return PairedFit(solver[1] @ whitening, float(np.square(residuals @ influences).sum()), float(freedom))


def _correlation(y: Floats, design: Floats, pairs: Ints) -> float:
    """A lower confidence limit: a few pairs that agree by chance must not outweigh all other subjects."""
    residuals = y - design @ np.linalg.lstsq(design, y)[0]
    variance = residuals @ residuals / (len(y) - design.shape[1])
    if len(pairs) < FEWEST_PAIRS or not variance:
        return 0.0
    of_changes = np.diff(residuals[pairs]).var() * len(pairs) / chdtri(len(pairs) - 1, CONFIDENCE)
    return float(np.clip(1 - of_changes / (2 * variance), 0, MOST_CORRELATION))


def _inverse_root(matrix: Floats) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors * np.where(values > 1e-9, values, np.inf) ** -0.5 @ vectors.T)
