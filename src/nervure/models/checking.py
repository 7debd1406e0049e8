"""Global envelope tests of a study against simulations of a model in the study's own windows."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nervure.core.arrays import Floats, Rng
from nervure.core.errors import InputError
from nervure.core.kernels import in_threads
from nervure.core.pattern import PointPattern
from nervure.core.study import Study
from nervure.models.base import Model
from nervure.models.fitting import as_study
from nervure.models.heights import over_junction
from nervure.models.markov import Convergence
from nervure.models.simulation import split_models
from nervure.models.sources import Source
from nervure.models.spec import ModelSpec
from nervure.models.trials import Trial
from nervure.spatial.batch import unpack
from nervure.spatial.checking import SIMULATIONS, Check, check_curves, simulate_curves
from nervure.spatial.envelopes import check_test
from nervure.spatial.estimate import Estimator
from nervure.spatial.pooling import pool_groups
from nervure.spatial.statistic import Resolved, Statistic

log = logging.getLogger(__name__)

# The two-stage test simulates (refits + 1) × simulations studies, so its defaults are smaller.
REFITS, TWO_STAGE_SIMULATIONS = 99, 199
MOST_REFITS, MOST_STUDIES = 10_000, 10_000_000


@dataclass(frozen=True, eq=False)
class ModelCheck(Check):
    """A `Check` of a model.

    Attributes
    ----------
    statistics : tuple of Resolved
    simulations : int
    plain_p_value : float
        Before the two-stage correction, if there was one.
    convergence : mapping of group to Convergence
        Of the depth sampler.
    """

    statistics: tuple[Resolved, ...]
    simulations: int
    plain_p_value: float
    convergence: dict[str, Convergence]


def check(
    data: Study | PointPattern,
    *models: Model | ModelSpec,
    statistics: Statistic | Sequence[Statistic] | None = None,
    kind: str | None = None,
    simulated_bases: bool = False,
    simulations: int | None = None,
    two_stage: bool = False,
    refits: int = REFITS,
    sweeps: int | None = None,
    measure: str = "erl",
    alpha: float = 0.05,
    weights: str = "count",
    rng: Rng = None,
) -> ModelCheck:
    """Test whether each group's pooled curves could have come from a model.

    Parameters
    ----------
    data : Study or PointPattern
        With all kinds of points. The mark ``height_um`` stands for z, where there is one.
    *models
        A planar model, a `Markov` model of depths, or one of each. A `Markov` model alone keeps the observed planar
        positions. A planar model alone is tested in the plane, or with uniform depths by a cylindrical statistic.
    statistics : Statistic or sequence of Statistic, optional
        By default L, or with a `Markov` model the cylindrical L along x, y and z.
    kind : str, optional
        The points tested; by default those fitted, or the ends.
        Models of trees describe ends, and two-step also "first-branch".
    simulated_bases : bool
        Grow trees from the fit's model of base points, and not from the observed ones.
    simulations : int, optional
        2,499, or 199 in each stage of a two-stage test.
    two_stage : bool
        Correct for the model having been fitted to these data, by fitting and testing `refits` simulated studies.
    """
    check_test(measure, alpha)
    rng, (planar, depths) = np.random.default_rng(rng), split_models(models)
    if two_stage and (refits + 1) * alpha < 1:
        raise InputError(f"{refits} refits are too few for any p below {alpha:g}; use more")
    chosen = statistics or ([Statistic("L", axis=axis) for axis in "xyz"] if depths else Statistic("L"))
    chosen = [chosen] if isinstance(chosen, Statistic) else chosen
    if any(statistic.mark for statistic in chosen):
        raise InputError("the models simulate no marks; choose a function that needs none")
    study = as_study(data)
    if planar and not depths and all(statistic.axis is None for statistic in chosen):
        if any(pattern.ndim == 3 for pattern in study.patterns.values()):
            log.info("The %s model has no depths, so it is tested in the plane.", planar.model.title)
        study = study.map(PointPattern.project)
    kind = kind.lower() if kind else next((spec.kind for spec in (planar, depths) if spec and spec.kind), None)
    trial = Trial(over_junction(study, kind), planar, depths, kind, simulated_bases)
    count = (TWO_STAGE_SIMULATIONS if two_stage else SIMULATIONS) if simulations is None else simulations
    if two_stage and not (refits <= MOST_REFITS and refits * count <= MOST_STUDIES):
        raise InputError(f"use at most {MOST_REFITS:,} refits, and at most {MOST_STUDIES:,} simulations in all of them")
    if count > 0 and (count + 1) * alpha < 1:
        log.warning("%d simulations are too few for any p below %g.", count, alpha)
    resolved = tuple(statistic.resolve(unpack(trial.tested)[1]) for statistic in chosen)
    test = _Test(resolved, count, measure, alpha, weights, sweeps)
    sources = trial.sources(sweeps, rng)
    curves = test.curves(trial, sources, rng)
    result = plain = test.judge(trial, curves, alpha)
    if two_stage and not trial.is_randomness:
        result = _two_stage(trial, sources, test, curves, refits, rng)
    convergence = {name: source.convergence for name, source in sources.items() if source.convergence}
    return ModelCheck(result.p_value, result.groups, resolved, count, plain.p_value, convergence)


@dataclass(frozen=True, eq=False)
class _Test:
    statistics: tuple[Resolved, ...]
    simulations: int
    measure: str
    alpha: float
    weights: str
    sweeps: int | None

    def curves(
        self, trial: Trial, sources: dict[str, Source], rng: np.random.Generator
    ) -> tuple[list[Floats], list[Floats]]:
        """The observed and the simulated curves."""
        design, data = unpack(trial.tested)
        observed = [own[0] for own in pool_groups(Estimator(data, self.statistics), data, design, self.weights)]
        if all(np.isnan(curves).all() for curves in observed):
            raise InputError("no sample has the two points that a test needs")
        simulator = trial.simulator(sources)
        return observed, simulate_curves(trial.tested, self.statistics, simulator, self.simulations, rng, self.weights)

    def judge(self, trial: Trial, curves: tuple[list[Floats], list[Floats]], alpha: float) -> Check:
        return check_curves(trial.study.design, self.statistics, *curves, measure=self.measure, alpha=alpha)


def _two_stage(
    trial: Trial,
    sources: dict[str, Source],
    test: _Test,
    curves: tuple[list[Floats], list[Floats]],
    refits: int,
    rng: np.random.Generator,
) -> Check:
    """Rank the data's p among those of studies that the model made, each tested against its own fit."""

    def second_stage(own: np.random.Generator) -> Check | InputError:
        try:
            again = trial.replicate(sources, own)
            return test.judge(again, test.curves(again, again.sources(test.sweeps, own), own), test.alpha)
        except InputError as error:
            return error

    outcomes = in_threads(second_stage, rng.spawn(refits))
    checks = [outcome for outcome in outcomes if isinstance(outcome, Check)]
    if failures := [outcome for outcome in outcomes if isinstance(outcome, InputError)]:
        if len(failures) > refits / 4:
            raise InputError(f"{len(failures)} of {refits} simulated studies could not be fitted: {failures[0]}")
        log.warning("%d of %d simulated studies could not be fitted, and are left out.", len(failures), refits)

    def ranked(p: float, others: Sequence[float]) -> float:
        return (1 + sum(other <= p for other in others)) / (1 + len(others))

    plain, envelopes = test.judge(trial, curves, test.alpha), {}
    for name, envelope in plain.groups.items():
        others = sorted(own.groups[name].p_value for own in checks if name in own.groups)
        # The corrected test rejects exactly the plain p-values below this one, so the band is drawn at that level.
        bound = [*others, 1.0][max(int(test.alpha * (len(others) + 1) + 1e-9) - 1, 0)]
        band = test.judge(trial, curves, bound - 0.5 / (test.simulations + 1)).groups[name]
        envelopes[name] = replace(band, p_value=ranked(envelope.p_value, others), alpha=test.alpha)
    return Check(ranked(plain.p_value, [own.p_value for own in checks]), envelopes)
