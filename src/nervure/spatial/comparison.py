"""Do the groups of a study differ? Subjects are resampled, never samples."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nervure.core.arrays import Bools, Floats, Ints, Rng
from nervure.core.curve import Curve
from nervure.core.errors import InputError, listing
from nervure.core.study import Design, check_pairing, individuals
from nervure.spatial.batch import Batch, Samples, unpack
from nervure.spatial.contrasts import group_moments, hahn_statistic, relabel, smallest_p, welch_scores
from nervure.spatial.envelopes import Envelope, check_test, envelope_test, require_draws
from nervure.spatial.marks import point_counts
from nervure.spatial.pooling import weigh
from nervure.spatial.statistic import Statistic
from nervure.spatial.summaries import Summary, summarize

if TYPE_CHECKING:
    import pandas as pd

METHODS = ("robust", "anova", "anova-means", "studentised", "studentised-mean")
PERMUTATIONS = 2499
# With fewer pairs expected in a group, its curves are mostly zeros, and no resampling of them holds the level.
FEWEST_PAIRS = 10.0
# A smaller group has too few patterns of signs for a wild bootstrap to be accurate.
FEWEST_FOR_BOOTSTRAP = 6
# Groups within this factor in points per subject are about equally noisy, so that permuting them is fair.
ALIKE = 2.0
DECIMALS = 9  # equal statistics must tie, in whatever order their sums were taken


@dataclass(frozen=True, eq=False)
class Comparison:
    """The result of `compare`.

    Attributes
    ----------
    resampling : {"wild bootstrap", "permutation"}
    draws : int
        How many resamplings were made.
    subjects : mapping of group to int
        The subjects that took part.
    envelope : Envelope or None
        Shows at which distances groups differ. The studentised tests have a `statistic` instead.
    notes : tuple of str
        What a reader of the p-value must know.
    """

    p_value: float
    method: str
    resampling: str
    draws: int
    subjects: Mapping[str, int]
    summary: Summary
    envelope: Envelope | None
    statistic: float | None
    notes: tuple[str, ...]

    def to_pandas(self) -> pd.DataFrame:
        """The envelope's table, or the summary's if there is none."""
        return (self.envelope or self.summary).to_pandas()


class _Subjects(NamedTuple):
    """The subjects that have curves: their (subjects, r) values, point counts and groups, the groups' names, and
    a number that is equal for one subject in several groups.
    """

    values: Floats
    counts: Floats
    groups: Ints
    names: list[str]
    units: Ints

    @property
    def paired(self) -> bool:
        return bool(self.units.max() + 1 < len(self.units))


def compare(
    samples: Samples,
    statistic: Statistic = Statistic(),  # noqa: B008
    *,
    paired: bool | None = None,
    method: str = "robust",
    permutations: int = PERMUTATIONS,
    measure: str = "erl",
    alpha: float = 0.05,
    weights: str = "count",
    rng: Rng = None,
) -> Comparison:
    """Test whether a summary function differs between two or more groups.

    Parameters
    ----------
    paired : bool, optional
        One subject name in several groups is one subject. By default it is not, and a note says so.
    method : {"robust", "anova", "anova-means", "studentised", "studentised-mean"}
        "robust" is a global envelope test of studentised differences between the pooled curves, and holds its
        level when groups differ in size and noise. The others permute unweighted subjects, and assume equal noise:
        graphical functional ANOVA of differences or of means (Mrkvička et al. 2020), and Hahn's (2012) T or T̄.
    permutations : int
        The number of permutations or bootstrap draws.
    """
    check_test(measure, alpha)
    if method not in METHODS:
        raise InputError(f"there is no method {method!r}; choose from {listing(METHODS)}")
    design, data = unpack(samples)
    _check_design(design)
    recurring = check_pairing(design.subjects, paired)
    if paired and method != "robust":
        raise InputError(f"the method {method} has no paired test; use robust with --paired")
    statistic = statistic.resolve(data)
    size = len(design.groups) ** 2 * len(statistic.r) // 2 + len(design.subjects)
    require_draws(permutations, size, "permutations")
    generator = np.random.default_rng(rng)
    summary = summarize(samples, statistic, weights=weights, rng=generator)
    subjects = _subjects(summary, paired, on_k_scale=method == "robust")
    sizes = np.bincount(subjects.groups).tolist()
    known = ~np.isnan(subjects.values)
    usable = np.min([known[subjects.groups == group].sum(axis=0) for group in range(len(sizes))], axis=0) > 1
    if usable.sum() < 1 + method.startswith("studentised"):
        raise InputError(f"{statistic.name} is defined at too few distances to compare; give more, or shorter ones")
    if method == "robust":
        usable &= _enough_pairs(summary, data, usable)
    r, values = statistic.r[usable], subjects.values[:, usable]
    shares = weigh(subjects.counts, weights if method == "robust" else "equal")
    centre = shares @ np.nan_to_num(values) / (shares @ known[:, usable])
    residuals = np.nan_to_num(values - centre)
    # Where all subjects agree, what is left is rounding error, which must not be ranked or scaled up.
    residuals[:, np.ptp(residuals, axis=0) <= 1e-12 * np.nanmax(np.abs(values))] = 0

    wild = method == "robust" and (subjects.paired or _needs_bootstrap(subjects, alpha))
    if wild:
        labels, signs = subjects.groups[None], generator.choice(np.array([-1.0, 1.0]), (permutations + 1, len(values)))
        signs = signs[:, subjects.units]  # a subject's curves in all groups turn together
        signs[0] = 1
    else:
        labels, signs = relabel(subjects.groups, permutations, generator), np.ones((1, 1))
    envelope, observed = None, None
    if method.startswith("studentised"):
        totals = hahn_statistic(group_moments(residuals, shares, labels), r, method.endswith("mean"))
        p_value, observed = float(np.mean(totals >= totals[0] * (1 - 10.0**-DECIMALS))), float(totals[0])
    else:
        if method == "robust":
            curves = studentised_contrasts(residuals, shares, labels, signs, subjects.names)
        else:
            curves = anova_curves(residuals + centre, labels, subjects.names, contrasts=method == "anova")
        tested = [Curve(r, draws[0], draws[0], 0, name) for name, draws in curves.items()]
        envelope = envelope_test(tested, [draws[1:] for draws in curves.values()], measure=measure, alpha=alpha)
        p_value = envelope.p_value

    draws = max(len(labels), len(signs)) - 1
    notes = (*_notes(summary, subjects, wild, draws, alpha), *recurring)
    for note in notes:
        logging.getLogger(__name__).warning("%s", note)
    resampling, counted = "wild bootstrap" if wild else "permutation", dict(zip(subjects.names, sizes, strict=True))
    return Comparison(p_value, method, resampling, draws, counted, summary, envelope, observed, notes)


def studentised_contrasts(
    residuals: Floats, weights: Floats, labels: Ints, signs: Floats, names: Sequence[str]
) -> dict[str, Floats]:
    """For each pair of groups, the (draws, r) difference of their means in standard errors."""
    spread = np.abs(residuals).max(axis=0)
    scaled = residuals / (spread + (spread == 0))
    groups = zip(names, group_moments(scaled, weights, labels, signs), strict=True)
    return {f"{a} − {b}": welch_scores(x, y).round(DECIMALS) for (a, x), (b, y) in combinations(groups, 2)}


def anova_curves(values: Floats, labels: Ints, names: Sequence[str], *, contrasts: bool) -> dict[str, Floats]:
    """The (draws, r) mean of each group, or the difference of each pair."""
    # On a grid of one power of two, sums are exact in any order, so that equal means tie.
    step = 2.0 ** (np.frexp(np.abs(values).max() * len(values))[1] - 52)
    exact = np.round(values / step) * step
    means = {name: (labels == group) @ exact / (labels[0] == group).sum() for group, name in enumerate(names)}
    return {f"{a} − {b}": means[a] - means[b] for a, b in combinations(names, 2)} if contrasts else means


def _check_design(design: Design) -> None:
    if len(sites := dict.fromkeys(key.site for key in design.groups)) > 1:
        raise InputError(
            f"the samples come from several sites ({listing(map(repr, sites))}), which are never pooled; "
            f"compare one at a time, as with --where site={max(sites)}"
        )
    if len(design.groups) < 2:
        raise InputError(
            "a comparison needs two or more groups; add a column group, use --column group=NAME, "
            "or list the group of each result folder in a table given as --groups"
        )


def _subjects(summary: Summary, paired: bool | None, on_k_scale: bool) -> _Subjects:
    statistic, curves = summary.statistic, list(summary.subjects.values())
    values, poisson = np.array([c.values for c in curves]), np.array([c.poisson for c in curves])
    if statistic.neighbourhood.ndim == 1:  # short dendrites have a lower K, whatever their spines do
        values = values - poisson
    elif statistic.function == "L":  # L is biased low in noisy subjects, and K is not
        values = statistic.neighbourhood.volume(values) if on_k_scale else values - statistic.r
    counts = np.array([curve.count for curve in curves], float)
    present, groups = np.unique(summary.design.group_of[counts > 0], return_inverse=True)
    names = [list(summary.groups)[group] for group in present]
    if len(names) < 2:
        raise InputError("fewer than two groups have a sample with two points, so there is nothing to compare")
    if lone := [name for name, size in zip(names, np.bincount(groups), strict=True) if size < 2]:
        raise InputError(
            f"group {listing(lone)} has one subject with enough points, which is too few for any p below 0.05: "
            "subjects, not samples, are the unit of a test; add subjects, or leave the group out with --where"
        )
    people = np.array(individuals(summary.design.subjects, paired))[counts > 0].tolist()
    numbers = {person: number for number, person in enumerate(dict.fromkeys(people))}
    return _Subjects(values[counts > 0], counts[counts > 0], groups, names, np.array([numbers[p] for p in people]))


def _enough_pairs(summary: Summary, data: Batch, usable: Bools) -> Bools:
    """The distances at which, if groups are alike, the sparsest can expect `FEWEST_PAIRS`; or the best there is."""
    statistic, design = summary.statistic, summary.design
    around, volumes = point_counts(data, statistic), data.volumes
    counted = around - 1 if statistic.types is None else 2 * point_counts(data, statistic, 1)
    density = np.bincount(design.group_of[design.subject_of], around * counted / 2 / (volumes + (volumes == 0)))
    volume, r = statistic.neighbourhood.volume, statistic.r
    if statistic.function in ("K", "L"):
        curves = list(summary.groups.values())
        values = np.array([volume(c.values) if statistic.function == "L" else c.values for c in curves])
        region = np.average(np.nan_to_num(values), axis=0, weights=[curve.count for curve in curves])
    else:
        width = statistic.bandwidth
        region = volume(r + width) - volume(np.maximum(r - width, 0)) if width else volume(r)
    pairs = region * density[density > 0].min(initial=np.inf if density.any() else 0)
    return np.asarray(pairs >= min(FEWEST_PAIRS, pairs[usable].max()))


def _needs_bootstrap(subjects: _Subjects, alpha: float) -> bool:
    sizes = np.bincount(subjects.groups)
    points = np.bincount(subjects.groups, subjects.counts) / sizes
    if smallest_p(sizes.tolist()) >= max(alpha, 0.05):
        return False
    return bool(sizes.min() >= FEWEST_FOR_BOOTSTRAP or points.max() > ALIKE * points.min())


def _notes(summary: Summary, subjects: _Subjects, wild: bool, draws: int, alpha: float) -> tuple[str, ...]:
    design, sizes, notes = summary.design, np.bincount(subjects.groups).tolist(), []
    if not wild and smallest_p(sizes) >= alpha:
        notes.append(
            f"The groups are too small for any p below {alpha:g}: with {listing(sizes)} subjects, "
            f"the smallest possible is {smallest_p(sizes):.2g}."
        )
    elif (draws + 1) * alpha <= 1:
        notes.append(f"{draws} permutations are too few for any p below {alpha:g}.")
    if wild and not subjects.paired and min(sizes) < FEWEST_FOR_BOOTSTRAP:
        notes.append(f"With a group of {min(sizes)} subjects and unequal noise, only a large difference can be found.")
    if any(
        curve.count and not key.subject for key, curve in zip(design.samples, summary.samples.values(), strict=True)
    ):
        notes.append("No subject is named, so each sample counts as one. If samples share a subject, p is too small.")
    if subjects.paired and (least := 2.0 ** -subjects.units.max()) > alpha / 5:
        notes.append(f"A paired test of {subjects.units.max() + 1} subjects gives no p below about {least:.2g}.")
    if absent := [name for name, curve in summary.subjects.items() if not curve.count]:
        notes.append(f"Subject {listing(absent)} has no sample with two points, and is left out.")
    if absent := [name for name in summary.groups if name not in subjects.names]:
        notes.append(f"Group {listing(absent)} has no subject left, and is not compared.")
    if summary.statistic.function in ("G", "F", "J"):
        notes.append(
            f"{summary.statistic.function} depends on the density of points, which alone can set groups apart."
        )
    return tuple(notes)
