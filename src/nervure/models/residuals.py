"""Lengths, sizes and angles of the observed trees, beside those of a fitted model seen through the same windows."""

from typing import NamedTuple

import numpy as np

from nervure.core.arrays import Floats, Rng
from nervure.core.pattern import PointPattern
from nervure.models.fitting import Fit
from nervure.models.observed import ObservedTrees, polar
from nervure.models.planar import UCC, PlanarModel, TwoStep
from nervure.models.simulation import simulate_study

# Enough simulated trees for smooth histograms, and the most copies of a small study made to get them.
SIMULATED_TREES, MOST_COPIES = 10_000, 300


class Marginal(NamedTuple):
    name: str
    unit: str
    observed: Floats
    fitted: Floats


def marginals(fit: Fit, rng: Rng = 0) -> list[Marginal]:
    """For a fitted model of trees. Sizes count visible ends, and angles come from trees whose "away" is known."""
    assert isinstance(fit.model, PlanarModel)
    study = fit.study.map(PointPattern.project)
    trees = ObservedTrees.of(study)
    copies = min(-(-SIMULATED_TREES // len(trees)), MOST_COPIES)
    simulated = ObservedTrees.of(simulate_study(fit.model, bases=study, samples=copies, rng=rng).study)
    observed, fitted = _measure(trees, fit.model), _measure(simulated, fit.model)
    return [Marginal(name, unit, values, fitted[name, unit]) for (name, unit), values in observed.items()]


def _measure(trees: ObservedTrees, model: PlanarModel) -> dict[tuple[str, str], Floats]:
    centres = trees.centres(model.stems_from)
    rooted = ~np.isnan(centres[:, 0])
    own = rooted[trees.owners]
    lengths, angles = polar(trees.ends - centres[trees.owners])
    sizes = {("Visible ends per tree", ""): trees.sizes[rooted & (trees.sizes > 0)].astype(float)}
    if isinstance(model, TwoStep):
        trunks, turns = polar(trees.forks - trees.bases)
        forked = rooted & trees.has_fork
        twigs = polar(trees.ends - trees.forks[trees.owners])[0][forked[trees.owners]]
        aims = _degrees(turns - trees.away)[forked & trees.away_known]
        lengths_of = {("Trunk length", "µm"): trunks[forked], ("Twig length", "µm"): twigs}
        return lengths_of | sizes | {('Trunk angle from "away"', "°"): aims}
    found = {(f"Distance from {model.stems_from} to end", "µm"): lengths[own & (lengths > 0)]} | sizes
    if model.stems_from == "base":
        found['Angle from "away"', "°"] = _degrees(angles - trees.away[trees.owners])[trees.away_known[trees.owners]]
    if isinstance(model, UCC):
        order = np.flatnonzero(own)[np.argsort(trees.owners[own], kind="stable")]
        siblings = np.diff(trees.owners[order]) == 0
        found["Angle between sibling ends", "°"] = np.abs(_degrees(np.diff(angles[order])[siblings]))
    return found


def _degrees(radians: Floats) -> Floats:
    result: Floats = (np.degrees(radians) + 180) % 360 - 180
    return result
