"""Fits of the Poisson, Thomas and Matérn models."""

from dataclasses import dataclass

import numpy as np

from nervure.core.arrays import Floats, Ints
from nervure.core.curve import Curve
from nervure.core.errors import InputError
from nervure.core.study import Study
from nervure.models.estimates import Estimate, Likelihood, totals_and_rest
from nervure.models.observed import ObservedTrees, polar
from nervure.models.planar import NeymanScott, Parents, Poisson, Thomas
from nervure.models.rays import ANGLES, Rays, visible_shares

# As in spatstat's kppm: K to this power, at this many distances, up to a quarter of the shortest side or to the
# distance within which a point has this many neighbours.
CONTRAST_POWER, CONTRAST_DISTANCES, MOST_NEIGHBOURS = 0.25, 513, 1000
FEWEST_POINTS = 10
# Below this many ends per parent the best contrast is the Poisson limit, in which the scale has no meaning.
LEAST_CLUSTERING = 0.02
# Bounds on the logs of the scale over the largest r, and of the area per parent over that r squared.
CONTRAST_BOUNDS = (np.log([1e-4, 1e-9]), np.log([5.0, 1e5]))


@dataclass(frozen=True, eq=False)
class Contrast:
    """The estimated K that a Neyman–Scott model was fitted to, and that model's K at the same distances."""

    observed: Curve
    fitted: Floats


def fit_poisson(study: Study, subjects: Ints) -> Estimate:
    counts, areas = totals_and_rest(_counts_and_areas(study), subjects).T
    if not counts[0]:
        raise InputError("there are no points to fit; check --kind and --where")
    intensities = _ratio(counts, areas)
    about = f"{counts[0]:.0f} points in the plane"
    likelihood = Likelihood(float(counts[0] * (np.log(intensities[0]) - 1)), 1, about)
    model = Poisson(intensities[0])
    return Estimate(model, {"intensity": intensities[1:]}, likelihood=likelihood, facts={"points": int(counts[0])})


def fit_neyman_scott(kind: type[NeymanScott], study: Study, subjects: Ints, r: Floats | None = None) -> Estimate:
    """Minimum contrast on Ripley's K, with one intensity for all samples."""
    from nervure.spatial.batch import Batch
    from nervure.spatial.estimate import estimate
    from nervure.spatial.statistic import Statistic

    sizes = _counts_and_areas(study)
    count, area = sizes.sum(axis=0)
    if count < FEWEST_POINTS or sizes[:, 0].max() < 2:
        raise InputError(f"{count:.0f} points are too few to fit clusters to; check --kind and --where")
    batch = Batch.of([pattern.project() for pattern in study.patterns.values()])
    if r is None:
        side = min(float(pattern.window.box.sides[:2].min()) for pattern in study.patterns.values())
        r = np.linspace(0, min(side / 4, np.sqrt(MOST_NEIGHBOURS * area / (np.pi * count))), CONTRAST_DISTANCES)
    elif len(r) < 3:
        raise InputError("minimum contrast needs at least 3 distances in --r")
    own = estimate(batch, [Statistic("K", r=r, correction="isotropic").resolve(batch)])[0]
    # Each sample's own intensity is taken out of its K again: with it, samples rich in clusters would count for less.
    pairs = np.where(sizes[:, :1] > 1, own * (sizes[:, :1] * (sizes[:, :1] - 1) / sizes[:, 1:]), 0)
    if not np.isfinite(pairs).all():
        raise InputError(f"K is undefined up to {r[-1]:g} µm in some windows; give a shorter range with --r")
    counts, areas = totals_and_rest(sizes, subjects).T
    curves = totals_and_rest(pairs, subjects) * _ratio(areas, counts * (counts - 1))[:, None]
    parents, scale, objective = minimum_contrast(kind, r, curves[0])
    if count / area / parents < LEAST_CLUSTERING or scale > 0.99 * r[-1] * np.exp(CONTRAST_BOUNDS[1][0]):
        raise InputError(
            f"these points show no clusters within {r[-1]:.3g} µm, so the {kind.name} model has no best fit; "
            "try --model poisson"
        )
    again = np.array([_contrast_again(kind, r, curve, (parents, scale)) for curve in curves[1:]])
    left_out = {
        "parent_intensity": again[:, 0],
        "scale": again[:, 1],
        "size_mean": _ratio(counts, areas)[1:] / again[:, 0],
    }
    notes = ["The clusters are wider than the distances fitted, so their scale is uncertain."] * bool(scale > r[-1])
    details = Contrast(Curve(r, curves[0], np.pi * r**2, int(count), "K"), cluster_k(kind, r, parents, scale))
    facts = {"points": int(count), "contrast": objective, "r_max": float(r[-1])}
    return Estimate(kind(parents, scale, count / area / parents), left_out, facts=facts, notes=notes, details=details)


def cluster_k(kind: type[NeymanScott], r: Floats, parent_intensity: float, scale: float) -> Floats:
    result: Floats = np.pi * r**2 + kind.sibling_cdf(r / scale) / parent_intensity
    return result


def minimum_contrast(
    kind: type[NeymanScott], r: Floats, k: Floats, start: tuple[float, float] | None = None
) -> tuple[float, float, float]:
    """The parent intensity and the scale that minimise the mean of (K̂^¼ − K^¼)², and that mean."""
    from scipy.optimize import least_squares

    unit = r[-1]  # in units of the range, tolerances hold at any scale
    distances, target = r / unit, (np.maximum(k, 0) / unit**2) ** CONTRAST_POWER

    def residuals(theta: Floats) -> Floats:
        fitted = cluster_k(kind, distances, np.exp(-theta[1]), np.exp(theta[0]))
        return np.asarray(fitted**CONTRAST_POWER - target)

    if start is None:
        excess = max((k / unit**2 - np.pi * distances**2).max(), 1e-4)
        guesses = np.log([(scale, excess) for scale in np.geomspace(0.003, 1, 12)])
        first = min(guesses, key=lambda theta: np.square(residuals(theta)).sum())
    else:
        first = np.log([start[1] / unit, 1 / (start[0] * unit**2)])
    tolerance = 1e-13 if start is None else 1e-7
    found = least_squares(
        residuals, np.clip(first, *CONTRAST_BOUNDS), bounds=CONTRAST_BOUNDS, ftol=tolerance, xtol=tolerance, gtol=1e-12
    )
    objective = np.mean(found.fun**2) * unit ** (4 * CONTRAST_POWER)
    return float(np.exp(-found.x[1]) / unit**2), float(np.exp(found.x[0]) * unit), float(objective)


def fit_around_parents(kind: type[NeymanScott], trees: ObservedTrees, subjects: Ints, parents: Parents) -> Estimate:
    """Match the number of ends per parent and their mean squared distance from it.

    Each end counts for one over the visible share of its circle, which makes up for the ends outside the window.
    """
    centres = trees.centres(parents)
    present = ~np.isnan(centres[:, 0])
    ends = np.flatnonzero(present[trees.owners])
    ends = ends[np.argsort(trees.owners[ends], kind="stable")]
    owners = trees.owners[ends]
    distances = polar(trees.ends[ends] - centres[owners])[0]
    measured = trees.has_fork[owners] | (parents == "base")  # an end that is its own centre has no distance
    if (distances[measured] > 0).sum() < FEWEST_POINTS:
        raise InputError(
            f"fewer than {FEWEST_POINTS} ends lie apart from a {parents} point of their tree; pool more samples"
        )
    weights = np.where(
        measured, 1 / visible_shares(centres[owners], distances, trees.samples[owners], trees.windows), 1
    )
    columns = [
        np.bincount(trees.samples[owners], values, len(subjects))
        for values in (weights, weights * measured, weights * distances**2)
    ]
    columns += [np.bincount(trees.samples, values, len(subjects)) for values in (present, present * trees.axial_cuts)]
    sums = totals_and_rest(np.column_stack([*columns, [window.volume for window in trees.windows]]), subjects)
    total, spread, squares, count, axial, area = sums.T
    mean_square = _ratio(squares, spread)
    values = {
        "parent_intensity": _ratio(count, area),
        "scale": np.sqrt(mean_square * (0.5 if kind is Thomas else 2)),
        "size_mean": _ratio(total + axial, count),
        "rms_distance": np.sqrt(mean_square),
    }
    model = kind(values["parent_intensity"][0], values["scale"][0], values["size_mean"][0], parents)
    return Estimate(
        model,
        {name: column[1:] for name, column in values.items()},
        {"rms_distance": float(values["rms_distance"][0])},
        _thomas_likelihood(model, trees, centres) if isinstance(model, Thomas) else None,
        {"trees": int(count[0])},
    )


def _thomas_likelihood(model: Thomas, trees: ObservedTrees, centres: Floats) -> Likelihood | None:
    """On the trees that have both kinds of parent, if any has, so that the two choices compare."""
    both = trees.has_base & trees.has_fork
    rows = np.flatnonzero(both if both.any() else ~np.isnan(centres[:, 0]))
    ends = np.isin(trees.owners, rows)
    squares = polar(trees.ends[ends] - centres[trees.owners[ends]])[0] ** 2
    fan = Rays.cast(centres[rows], np.tile(ANGLES, (len(rows), 1)), trees.samples[rows], trees.windows)
    variance = model.scale**2
    kept = fan.inside_with(-np.expm1(-(fan.knots**2) / (2 * variance))).mean()
    value = (np.log(model.size_mean / (2 * np.pi * variance)) - squares / (2 * variance)).sum()
    about = f"the {ends.sum()} ends of {len(rows)} trees, given their parents"
    return Likelihood(float(value - model.size_mean * kept * len(rows)), 2, about)


def _contrast_again(kind: type[NeymanScott], r: Floats, k: Floats, start: tuple[float, float]) -> tuple[float, float]:
    return minimum_contrast(kind, r, k, start)[:2] if np.isfinite(k).all() else (np.nan, np.nan)


def _counts_and_areas(study: Study) -> Floats:
    return np.array([(len(pattern), pattern.window.project().volume) for pattern in study.patterns.values()])


def _ratio(top: Floats, bottom: Floats) -> Floats:
    ratio: Floats = np.divide(top, bottom, out=np.full(len(top), np.nan), where=bottom > 0)
    return ratio
