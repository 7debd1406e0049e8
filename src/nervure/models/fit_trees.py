"""Likelihoods of the NOC, UCC and two-step models for trees that a window cuts.

An end is visible with a probability, `kept`, that depends on where its stem starts and points. The number of visible
ends then follows the thinned size law, and their positions the step's density over `kept`. Every likelihood is
conditional on what makes a tree enter it, so that no tree's absence from the table can bias a fit.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, i0e

from nervure.core.arrays import Bools, Floats, Ints
from nervure.core.errors import InputError
from nervure.models.estimates import Estimate, Likelihood, maximise
from nervure.models.observed import ObservedTrees, polar
from nervure.models.planar import NOC, UCC, PlanarModel, TwoStep
from nervure.models.rays import ANGLES, DIRECTIONS, Rays, von_mises_weights
from nervure.models.sizes import LARGEST_TREE, Jonquiere, NegativeBinomial

type SizeLaw = Jonquiere | NegativeBinomial

FEWEST_TREES = 5
TINY = 1e-12
# Bounds on the working scales: the log of a gamma shape and of a mean length over the observed one, asinh of kappa,
# the log of the mean number of ends beyond the first, and log(1 + 1/dispersion).
MOST_KAPPA, MOST_DISPERSION = 1000.0, 10_000.0
GAMMA_BOUNDS = [(np.log(0.02), np.log(1e4)), (-3.0, 3.0)]
KAPPA_BOUNDS = (0.0, float(np.arcsinh(MOST_KAPPA)))
SIZE_BOUNDS = [(np.log(1e-6), np.log(LARGEST_TREE - 1)), (np.log1p(1 / MOST_DISPERSION), np.log(100))]
# Ends longer than this quantile are too rare for a tree's unknown direction to change how many are lost.
REACH_QUANTILE = 0.99


@dataclass(frozen=True, eq=False)
class Steps:
    """Steps from one origin per tree, reduced to the sums that their likelihood needs."""

    counts: Floats
    totals: Floats
    log_totals: Floats
    resultants: np.typing.NDArray[np.complex128]
    mean: float
    shape: float

    @classmethod
    def of(cls, lengths: Floats, angles: Floats, owners: Ints, what: str) -> Steps:
        """`owners` number the trees from 0, and each tree has a step."""
        positive = lengths[lengths > 0]
        if len(positive) < FEWEST_TREES or np.ptp(positive) < 1e-2 * positive.mean():
            raise InputError(f"the {len(lengths)} {what} are too few or too alike to fit a law of their length to")
        # A fibre that runs straight along z has no direction in the plane, and a length below the resolution.
        turns, lengths = np.exp(1j * angles) * (lengths > 0), np.maximum(lengths, positive.min() / 2)
        counts, totals, logs, x, y = (
            np.bincount(owners, values).astype(float)
            for values in (np.ones(len(owners)), lengths, np.log(lengths), turns.real, turns.imag)
        )
        return cls(counts, totals, logs, x + 1j * y, float(lengths.mean()), float(lengths.mean() ** 2 / lengths.var()))

    @property
    def start(self) -> list[float]:
        return [np.log(self.shape), 0.0]

    def gamma(self, theta: Floats) -> tuple[Floats, Floats]:
        """Shape and scale from the first two working parameters."""
        return np.exp(theta[0]), self.mean * np.exp(theta[1] - theta[0])

    def log_density(self, shape: float, scale: float) -> Floats:
        """Of each tree's positions in the plane, were their angles uniform."""
        constant = gammaln(shape) + shape * np.log(scale) + np.log(2 * np.pi)
        result: Floats = (shape - 2) * self.log_totals - self.totals / scale - self.counts * constant
        return result

    def named(self, theta: Floats, prefix: str) -> dict[str, Floats]:
        shape, scale = self.gamma(theta)
        return {f"{prefix}_shape": shape, f"{prefix}_scale": scale, f"{prefix}_mean": shape * scale}


class Aimed:
    """Steps from bases at von Mises angles about "away": the ends of NOC, or the trunks of the two-step model.

    Where "away" may point from a hidden base, only the lengths given their directions enter.
    """

    def __init__(self, trees: ObservedTrees, targets: Floats, owners: Ints, what: str) -> None:
        self.rows, local = np.unique(owners, return_inverse=True)
        self.known = trees.away_known[self.rows]
        self.lengths, angles = polar(targets - trees.bases[owners])
        self.steps = Steps.of(self.lengths, angles - trees.away[owners], local, what)
        self._fan = _fan(trees, trees.bases, self.rows, trees.away[self.rows])
        unsure = np.flatnonzero(~self.known[local])
        unsure = unsure[np.argsort(owners[unsure], kind="stable")]
        stems, self._unsure_owners = owners[unsure], local[unsure]
        self._own = Rays.cast(trees.bases[stems], angles[unsure, None], trees.samples[stems], trees.windows)

    def kappa_start(self) -> float:
        if self.known.sum() < FEWEST_TREES:
            raise InputError(
                f"only {self.known.sum()} trees are closer to another base than to the window's outline, too few to "
                'tell which way is "away"; pool more samples of skin seen from above, or use a model with no '
                "preferred direction"
            )
        return _kappa_from(self.steps.resultants.real[self.known].sum() / self.steps.counts[self.known].sum())

    def terms(self, theta: Floats, kappa: float) -> tuple[Floats, Floats]:
        """Each tree's log density of its visible positions given their number, and its `kept`."""
        shape, scale = map(float, self.steps.gamma(theta))
        kept = np.clip(self._fan.inside(shape, scale) @ von_mises_weights(kappa), TINY, 1)
        aimed = kappa * self.steps.resultants.real - self.steps.counts * (_log_i0(kappa) + np.log(kept))
        along = np.log(np.maximum(self._own.inside(shape, scale)[:, 0], TINY))
        given = -np.bincount(self._unsure_owners, along, len(self.rows))
        return self.steps.log_density(shape, scale) + np.where(self.known, aimed, given), kept


def fit_noc(trees: ObservedTrees, subjects: Ints) -> Estimate:
    trees.require(bases=True)
    based = trees.has_base[trees.owners]
    ends = Aimed(trees, trees.ends[based], trees.owners[based], "ends with a base")
    seen = (trees.sizes + trees.axial_cuts)[ends.rows]
    sized = ends.known | (trees.margins[ends.rows] > np.quantile(ends.lengths, REACH_QUANTILE))

    def terms(theta: Floats) -> Floats:
        total, kept = ends.terms(theta, np.sinh(theta[2]))
        total[sized] += _log_count(Jonquiere(np.exp(theta[3]), theta[4]), seen[sized], kept[sized])
        return total

    start = [*ends.steps.start, np.arcsinh(ends.kappa_start()), np.log(max(1 - 1 / seen.mean(), 0.01)), 0.0]
    bounds = [*GAMMA_BOUNDS, KAPPA_BOUNDS, (np.log(1e-12), 0.0), (-100.0, 30.0)]
    theta = maximise(terms, subjects[trees.samples[ends.rows]], start, bounds).T
    values = {"size_base": np.exp(theta[3]), "size_exponent": theta[4], **ends.steps.named(theta, "length")}
    values["kappa"] = np.sinh(theta[2])
    laws = zip(np.minimum(values["size_base"], 1), values["size_exponent"], strict=True)
    values["size_mean"] = np.array([np.nan if np.isnan(z) else Jonquiere(max(z, TINY), s).mean for z, s in laws])
    likelihood = _shared_likelihood(trees, ends.rows, terms(theta[:, 0]))
    return _estimate(NOC, values, likelihood, trees=len(ends.rows), trees_with_known_away=int(ends.known.sum()))


def fit_ucc(trees: ObservedTrees, subjects: Ints) -> Estimate:
    trees.require(bases=True)
    based = trees.has_base[trees.owners]
    rows, local = np.unique(trees.owners[based], return_inverse=True)
    steps = Steps.of(*polar(trees.ends[based] - trees.bases[trees.owners[based]]), local, "ends with a base")
    if (steps.counts > 1).sum() < FEWEST_TREES:
        raise InputError(f"only {(steps.counts > 1).sum()} trees have two ends or more, too few to estimate kappa")
    extra, pull = trees.axial_cuts[rows], np.abs(steps.resultants)
    seen = trees.sizes[rows] + extra
    fan, cut = _fan(trees, trees.bases, rows, np.angle(steps.resultants)), np.flatnonzero(extra)
    offsets = np.subtract.outer(np.arange(DIRECTIONS), np.arange(DIRECTIONS))

    def terms(theta: Floats) -> Floats:
        (shape, scale), kappa, law = map(float, steps.gamma(theta)), _ucc_kappa(theta[2]), _size_law(theta[3:])
        # One column for each mean direction, counted from the direction in which the tree's ends point.
        kept = np.clip(fan.inside(shape, scale) @ von_mises_weights(kappa)[offsets], TINY, 1)
        sizes = law.log_seen(seen[:, None], kept)
        sizes[cut] += extra[cut, None] * np.log(kept[cut])
        top = sizes.max(axis=1)
        mixed = np.einsum("ij,ij->i", von_mises_weights(kappa * pull), np.exp(sizes - top[:, None]))
        angles = _log_i0(kappa * pull) - steps.counts * _log_i0(kappa)
        visible = 1 - law.none_seen(kept).mean(axis=1)
        result: Floats = steps.log_density(shape, scale) + angles + top + _log(mixed) - _log(visible)
        return result

    # Two ends of one tree have a mean cosine between them that is the square of one end's about the mean direction.
    agreement = (pull**2 - steps.counts).sum() / (steps.counts * (steps.counts - 1)).sum()
    start = [*steps.start, np.log1p(_kappa_from(np.sqrt(max(agreement, 0))) ** 2), *_size_start(seen)]
    bounds = [*GAMMA_BOUNDS, (0.0, np.log1p(MOST_KAPPA**2)), *SIZE_BOUNDS]
    theta = maximise(terms, subjects[trees.samples[rows]], start, bounds).T
    values = {**_named_sizes(theta[3:]), **steps.named(theta, "length"), "kappa": _ucc_kappa(theta[2])}
    return _estimate(UCC, values, _shared_likelihood(trees, rows, terms(theta[:, 0])), trees=len(rows))


def fit_two_step(trees: ObservedTrees, subjects: Ints, *, uniform: bool = False) -> Estimate:
    """Trunks and twigs share no parameter, so each part has its own maximum."""
    trees.require(bases=True, forks=True)
    rows = np.flatnonzero(trees.has_base & trees.has_fork)
    trunks = Aimed(trees, trees.forks[rows], rows, "trunks from a base to a first branching point")

    def trunk_terms(theta: Floats) -> Floats:
        return trunks.terms(theta, 0.0 if uniform else np.sinh(theta[2]))[0]

    start, bounds = trunks.steps.start, GAMMA_BOUNDS
    if not uniform:
        start, bounds = [*start, np.arcsinh(trunks.kappa_start())], [*bounds, KAPPA_BOUNDS]
    first = maximise(trunk_terms, subjects[trees.samples[rows]], start, bounds).T
    twigs, twig_terms, twig_rows, start = _twig_likelihood(trees)
    second = maximise(twig_terms, subjects[trees.samples[twig_rows]], start, [*GAMMA_BOUNDS, *SIZE_BOUNDS]).T
    values = trunks.steps.named(first, "trunk") | {"kappa": np.zeros(1) if uniform else np.sinh(first[2])}
    values |= twigs.named(second, "twig") | _named_sizes(second[2:])
    total = trunk_terms(first[:, 0]).sum() + twig_terms(second[:, 0]).sum() + gammaln(twigs.counts + 1).sum()
    about = f"the first branching points and ends of {len(np.union1d(rows, twig_rows))} trees, given their bases"
    likelihood = Likelihood(float(total), len(first) + len(second), about)
    facts = {"trees": int(trees.has_base.sum()), "trees_with_known_away": int(trunks.known.sum())}
    return _estimate(TwoStep, values, likelihood, **facts, one_end_trees_have_no_fork=trees.singles_lack_forks)


def _twig_likelihood(trees: ObservedTrees) -> tuple[Steps, Callable[[Floats], Floats], Ints, list[float]]:
    """The twigs, their terms with those of the sizes, the tree of each term, and a start.

    Where trees with one end show no fork, the sizes of forked trees are conditional on two visible ends, and the share
    of unforked trees among the deep ones gives the chance of size 1.
    """
    traced = trees.singles_lack_forks
    forked = (trees.has_base & trees.has_fork)[trees.owners]
    rows, local = np.unique(trees.owners[forked], return_inverse=True)
    twigs = Steps.of(*polar(trees.ends[forked] - trees.forks[trees.owners[forked]]), local, "twigs")
    fan = _fan(trees, trees.forks, rows, np.zeros(len(rows)))
    seen = (trees.sizes + trees.axial_cuts)[rows]
    sized = seen > 1 if traced else seen > 0
    voters = np.flatnonzero(trees.deep & (trees.has_fork | (trees.sizes + trees.cuts == 1)) & traced)

    def terms(theta: Floats) -> Floats:
        (shape, scale), law = map(float, twigs.gamma(theta)), _size_law(theta[2:])
        kept = np.clip(fan.inside(shape, scale).mean(axis=1), TINY, 1)
        total = twigs.log_density(shape, scale) - twigs.counts * np.log(kept)
        total[sized] += _log_count(law, seen[sized], kept[sized], at_least_two=traced)
        one = law.log_seen(np.ones(1, int), np.ones(1))
        return np.concatenate([total, np.where(trees.has_fork[voters], _log(-np.expm1(one)), one)])

    sizes = np.concatenate([seen, np.ones((~trees.has_fork[voters]).sum(), int)])
    return twigs, terms, np.concatenate([rows, voters]), [*twigs.start, *_size_start(sizes)]


def _fan(trees: ObservedTrees, origins: Floats, rows: Ints, turns: Floats) -> Rays:
    return Rays.cast(origins[rows], turns[:, None] + ANGLES, trees.samples[rows], trees.windows)


def _log_count(law: SizeLaw, seen: Ints, kept: Floats, *, at_least_two: bool = False) -> Floats:
    """The log probability of `seen` visible ends, given at least one, or at least two."""
    enough = 1 - law.none_seen(kept)
    if at_least_two:
        enough -= kept * np.exp(law.log_seen(np.ones_like(seen), kept))
    return law.log_seen(seen, kept) + seen * np.log(kept) - _log(enough)


def _shared_likelihood(trees: ObservedTrees, rows: Ints, terms: Floats) -> Likelihood | None:
    """The likelihood of the trees that both NOC and UCC describe in full, so that their AICs compare."""
    known: Bools = trees.away_known[rows]
    value = (terms + gammaln(trees.sizes[rows] + 1))[known].sum()
    about = f'the ends of the {known.sum()} trees whose "away" is known, given their bases'
    return Likelihood(float(value), 5, about) if known.any() else None


def _estimate(
    kind: type[PlanarModel], values: Mapping[str, Floats], likelihood: Likelihood | None, **facts: object
) -> Estimate:
    best = {name: float(column[0]) for name, column in values.items()}
    notes = []
    if best.get("size_dispersion", 0) > 0.99 * MOST_DISPERSION:
        notes.append("Tree sizes vary no more than Poisson counts, so size_dispersion is at its upper limit.")
    if best["size_mean"] < 1.001:
        notes.append("Every tree has one end, so the data say nothing about the shape of the size law.")
    if best["kappa"] > 0.99 * MOST_KAPPA:
        notes.append("The angles hardly vary, so kappa is at its upper limit.")
    model = kind(**{name: best.pop(name) for name in kind.parameter_names()})
    left_out = {name: column[1:] for name, column in values.items()}
    return Estimate(model, left_out, best, likelihood, facts, notes)


def _size_law(theta: Floats) -> NegativeBinomial:
    return NegativeBinomial(*map(float, _named_sizes(theta).values()))


def _named_sizes(theta: Floats) -> dict[str, Floats]:
    return {"size_mean": 1 + np.exp(theta[0]), "size_dispersion": 1 / np.expm1(theta[1])}


def _size_start(sizes: Ints) -> list[float]:
    extra = max(sizes.mean() - 1, 0.01)
    return [np.log(extra), np.log1p(np.clip((sizes.var() - extra) / extra**2, 0.02, 5))]


def _ucc_kappa(working: Floats) -> Floats:
    """The likelihood is even in kappa, and so has no slope at 0; in kappa² it has one."""
    squares = np.expm1(working)
    result: Floats = np.sign(squares) * np.sqrt(np.abs(squares))
    return result


def _kappa_from(mean_cosine: float) -> float:
    """An approximate inverse of I₁/I₀."""
    c = min(max(mean_cosine, 0.01), 0.999)
    return c * (2 - c**2) / (1 - c**2)


def _log_i0(values: float | Floats) -> Floats:
    result: Floats = np.log(i0e(values)) + np.abs(values)
    return result


def _log(values: Floats) -> Floats:
    return np.log(np.maximum(values, 1e-300))
