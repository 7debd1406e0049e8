"""Fitting the scale of the evidence and the model cost, so that bits saved are the log odds of being a spine."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from nervure.core.arrays import Bools, Floats, Ints
from nervure.spines.examples import Example
from nervure.spines.gaussians import GaussianCost
from nervure.spines.learned import LearnedCost
from nervure.spines.mdl import ModelCost, chosen_neighbours, distances_to, minimise
from nervure.spines.model import Calibration, SpineModel
from nervure.spines.proposals import DataCost, Proposals, propose
from nervure.spines.scores import SHIFTS
from nervure.spines.sparsity import sparsity_bits

FEWEST_SPINES = 20
SITES = 64  # per µm of dendrite: the 0.5 µm cubes in a section 4 µm wide and 2 µm high
NEIGHBOUR_DISTANCES = (0.5, 0.7, 0.9, 1.2)  # µm
# Slope, offset, β, γ, μ and the neighbour penalty: where the search starts, how far a few dozen spines should not
# move them from there, and their bounds.
START = np.array([1.0, 0.0, 0.1, 1.1, 2.0, 1.0])
SPREAD = np.array([1.0, 3.0, 0.3, 0.3, 1.0, 2.0])
BOUNDS = [(0.05, 10), (-30, 30), (0, 3), (1.01, 5), (1, 4), (0, 20)]


@dataclass(frozen=True, eq=False)
class Trial:
    """A data cost's candidates in an example. `hits` match a marked spine; the `judged` could have."""

    example: Example
    found: Proposals
    distances: Floats
    hits: Bools
    judged: Bools

    @classmethod
    def of(cls, cost: DataCost, example: Example) -> Trial:
        found = propose(cost, example.image, example.backbone, example.strips)
        verdicts = example.judge(found.heads, found.tips, found.scores)
        return cls(example, found, distances_to(example.backbone, found.heads), *verdicts)

    def counts(self, model: SpineModel) -> Ints:
        """At each of the `SHIFTS`, the spines that are both selected and marked, selected, and marked."""
        fitted = model.calibration(self.example.image)
        gains = fitted.evidence(self.found.scores) - fitted.cost.of_each(self.distances)
        gains -= sparsity_bits(self.example.backbone, self.found.heads, gains)
        pairs, rows = fitted.cost.neighbours(self.found.heads), []
        for shift in SHIFTS:
            chosen = self.found.select(minimise(gains - shift, pairs, fitted.cost.neighbour_bits))
            hits, judged = self.example.judge(chosen.heads, chosen.tips, chosen.scores)
            rows.append((hits.sum(), judged.sum(), len(self.example.heads)))
        return np.array(rows)


def calibrate(data_cost: LearnedCost | GaussianCost, trials: Sequence[Trial]) -> SpineModel:
    """Fit stacks and 2D images each on their own. A kind with too few spines is fitted to all the trials."""

    def fitted(ndim: int) -> Calibration:
        own = [trial for trial in trials if trial.example.image.ndim == ndim]
        return fit_calibration(own if sum(trial.hits.sum() for trial in own) >= FEWEST_SPINES else trials)

    return SpineModel(data_cost, fitted(3), fitted(2))


def fit_calibration(trials: Sequence[Trial]) -> Calibration:
    """Maximise the pseudo-likelihood of the hits: that of each candidate, given the truth about its neighbours.

    The conciseness is the bits that it takes to say which of the possible sites a spine is at.
    """
    judged = np.concatenate([trial.judged for trial in trials])
    hits = np.concatenate([trial.hits for trial in trials])[judged]
    scores = np.concatenate([trial.found.scores for trial in trials])[judged]
    distances = np.concatenate([trial.distances for trial in trials])[judged]

    def fit(reach: float) -> tuple[float, float, list[float]]:
        near = ModelCost(0, neighbour_bits=1, neighbour_distance=reach)
        crowd = np.concatenate([chosen_neighbours(t.hits, near.neighbours(t.found.heads)) for t in trials])[judged]

        def bits(values: Floats) -> float:
            slope, offset, beta, gamma, mu, penalty = values
            saved = slope * scores + offset - ModelCost(0, beta, gamma, mu).of_each(distances) - penalty * crowd
            return float(
                np.logaddexp2(0, np.where(hits, -saved, saved)).sum() + (((values - START) / SPREAD) ** 2).sum()
            )

        best = minimize(bits, START, method="L-BFGS-B", bounds=BOUNDS)
        return float(best.fun), reach, best.x.round(4).tolist()

    _, reach, (slope, offset, beta, gamma, mu, penalty) = min(map(fit, NEIGHBOUR_DISTANCES))
    length = sum(
        strip.length * t.example.covers(strip.sections.centres).mean() for t in trials for strip in t.example.strips
    )
    conciseness = round(float(np.log2(SITES * (length + 1) / (hits.sum() + 1))), 1)
    return Calibration(slope, offset + conciseness, ModelCost(conciseness, beta, gamma, mu, penalty, reach))
