"""What an estimator returns, and the maximiser that the likelihoods share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np

from nervure.core.arrays import Floats, Ints
from nervure.core.errors import InputError
from nervure.core.study import Study, individuals
from nervure.models.base import Model

STEP = 1e-3  # of the central differences, on working scales where parameters are of order 1


@dataclass(frozen=True)
class Likelihood:
    """A maximised log-likelihood. Two AICs compare only if they are `of` the same data."""

    value: float
    free_parameters: int
    of: str

    @property
    def aic(self) -> float:
        return 2 * self.free_parameters - 2 * self.value


@dataclass(frozen=True, eq=False)
class Estimate:
    """A model, with each of its parameters estimated again without each subject in turn.

    `measures` are quantities derived from the parameters, such as a mean length; `left_out` covers them too, and
    is NaN for a subject that has no part in a value. `details` holds what the figures need, and `facts` what
    model.json records.
    """

    model: Model
    left_out: Mapping[str, Floats]
    measures: Mapping[str, float] = field(default_factory=dict)
    likelihood: Likelihood | None = None
    facts: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()
    details: Any = None


def subjects_of(study: Study, paired: bool | None) -> Ints:
    """The number of each sample's independent unit, in order of first appearance."""
    units: dict[str, int] = {}
    return np.array([units.setdefault(unit, len(units)) for unit in individuals(study.patterns, paired)], np.int64)


def by_subject(rows: Floats, subjects: Ints) -> Floats:
    """Put the rows of the distinct `subjects`, in ascending order, at their numbers. The others' rows are NaN."""
    every = np.full((subjects.max() + 1, *rows.shape[1:]), np.nan)
    every[np.unique(subjects)] = rows
    return every


def totals_and_rest(values: Floats, subjects: Ints) -> Floats:
    """Sum rows over all samples (row 0), and over all but each subject in turn (the other rows)."""
    own = np.zeros((subjects.max() + 1, *values.shape[1:]))
    np.add.at(own, subjects, values)
    return np.concatenate([own.sum(axis=0, keepdims=True), own.sum(axis=0) - own])


def maximise(
    terms: Callable[[Floats], Floats], subjects: Ints, start: Sequence[float], bounds: Sequence[tuple[float, float]]
) -> Floats:
    """Maximise the sum of `terms`, each of which belongs to one of the `subjects`.

    Row 0 of the result is the maximum. The other rows are one Newton step from it without each subject, or NaN
    if it has no term; they may pass the bounds, so that an estimate on a bound still shows its uncertainty.
    """
    from scipy.optimize import Bounds, minimize

    limits, owners = np.array(bounds, float), np.unique(subjects, return_inverse=True)[1]
    inner = limits + np.array([STEP, -STEP])

    def sums(theta: Floats) -> Floats:
        return np.bincount(owners, terms(theta)).astype(float)

    # In units of about one standard error, the optimiser's first step and its tolerance suit any amount of data.
    first = np.clip(start, *inner.T)
    curvatures = [(2 * sums(first) - sums(first + s) - sums(first - s)).sum() for s in STEP * np.eye(len(first))]
    unit = 1 / np.sqrt(np.maximum(np.abs(curvatures) / STEP**2, 1))
    found = minimize(  # type: ignore[call-overload]
        lambda scaled: -terms(scaled * unit).sum(),
        first / unit,
        method="L-BFGS-B",
        bounds=Bounds(*limits.T / unit),
        options={"gtol": 2e-3, "ftol": 1e-13, "eps": 1e-4},
    )
    if not np.isfinite(found.fun):
        raise InputError("the likelihood is undefined for these points; check their units and their window")
    best = np.clip(found.x * unit, *limits.T)
    scores, hessians = _derivatives(sums, np.clip(best, *inner.T))
    steps = np.linalg.pinv(hessians.sum(axis=0) - hessians, rtol=1e-9) @ (scores - scores.mean(axis=0))[..., None]
    return np.vstack([best, by_subject(best + steps[..., 0], subjects)])


def _derivatives(sums: Callable[[Floats], Floats], theta: Floats) -> tuple[Floats, Floats]:
    """Each subject's gradient and Hessian."""
    steps, centre = STEP * np.eye(len(theta)), sums(theta)
    up, down = (np.column_stack([sums(theta + sign * step) for step in steps]) for sign in (1, -1))
    hessians = (up + down - 2 * centre[:, None])[:, :, None] * np.eye(len(theta))
    for i, j in combinations(range(len(theta)), 2):
        hessians[:, i, j] = hessians[:, j, i] = sums(theta + steps[i] + steps[j]) - up[:, i] - up[:, j] + centre
    return (up - down) / (2 * STEP), hessians / STEP**2
