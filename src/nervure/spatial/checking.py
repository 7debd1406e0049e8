"""Test samples against simulations: of complete spatial randomness, or of any model."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nervure.core.arrays import Floats, Ints, Rng
from nervure.core.curve import Curve
from nervure.core.errors import InputError
from nervure.core.kernels import in_threads
from nervure.core.study import Design
from nervure.spatial.batch import Batch, Samples, unpack
from nervure.spatial.envelopes import Envelope, check_test, envelope_test, require_draws
from nervure.spatial.estimate import Estimator
from nervure.spatial.marks import check_types
from nervure.spatial.pooling import pool_groups
from nervure.spatial.statistic import Resolved, Statistic

if TYPE_CHECKING:
    import pandas as pd

# Given k and a generator, makes k replicates of a study in its windows. Several threads may call it at once.
type Simulator = Callable[[int, np.random.Generator], Batch]

SIMULATIONS = 2499
# Replicates are made in chunks whose size depends on the data alone, so any number of threads gives one result.
POINTS_PER_CHUNK = 100_000
PATTERNS_PER_CHUNK = 1000
MOST_SIMULATED_POINTS = 2e10  # about an hour on one core


@dataclass(frozen=True, eq=False)
class Check:
    """How data compare with a model's simulations.

    Attributes
    ----------
    p_value : float
        Of one test over all groups and curves.
    groups : mapping of name to Envelope
        Each group's own test over its curves.
    """

    p_value: float
    groups: Mapping[str, Envelope]

    def to_pandas(self) -> pd.DataFrame:
        """`Envelope.to_pandas`, after a column ``group``."""
        import pandas as pd

        tables = {name: envelope.to_pandas() for name, envelope in self.groups.items()}
        return pd.concat(tables, names=["group"]).reset_index(0).reset_index(drop=True)


def randomness(samples: Samples) -> Simulator:
    """Complete spatial randomness: each sample's points, with their marks, scattered evenly over its window."""
    _, data = unpack(samples)

    def simulate(replicates: int, rng: np.random.Generator) -> Batch:
        parts = [
            window.uniform(replicates * count, rng).reshape(replicates, count, data.ndim)
            for window, count in zip(data.windows, data.counts.tolist(), strict=True)
        ]
        marks = {name: np.tile(values, replicates) for name, values in data.marks.items()}
        return Batch(
            np.concatenate(parts, axis=1).reshape(-1, data.ndim), _offsets(data, replicates), data.windows, marks
        )

    return simulate


def random_labelling(samples: Samples) -> Simulator:
    """The points stay, and their marks are shuffled within each sample."""
    _, data = unpack(samples)

    def simulate(replicates: int, rng: np.random.Generator) -> Batch:
        rows = np.argsort(data.owners + rng.random((replicates, len(data.points))), axis=1).ravel()
        marks = {name: values[rows] for name, values in data.marks.items()}
        return Batch(np.tile(data.points, (replicates, 1)), _offsets(data, replicates), data.windows, marks)

    return simulate


def _offsets(data: Batch, replicates: int) -> Ints:
    return np.concatenate([[0], np.cumsum(np.tile(data.counts, replicates))])


def simulate_curves(
    samples: Samples,
    statistics: Sequence[Statistic],
    simulator: Simulator,
    simulations: int,
    rng: Rng = None,
    weights: str = "count",
) -> list[Floats]:
    """Each statistic's (simulations, groups, r) pooled curves. The statistics' defaults come from `samples`."""
    design, data = unpack(samples)
    resolved = [statistic.resolve(data) for statistic in statistics]
    require_draws(simulations, len(design.groups) * sum(len(statistic.r) for statistic in resolved), "simulations")
    if simulations * len(data.points) > MOST_SIMULATED_POINTS:
        raise InputError(f"that is over {MOST_SIMULATED_POINTS:.0e} simulated points; use fewer simulations")
    estimator = Estimator(data, resolved, simulations)
    step = max(min(POINTS_PER_CHUNK // max(len(data.points), 1), PATTERNS_PER_CHUNK // len(data)), 1)
    sizes = [min(step, simulations - start) for start in range(0, simulations, step)]

    def run(chunk: tuple[int, np.random.Generator]) -> list[Floats]:
        batch = simulator(*chunk)
        if len(batch) != chunk[0] * len(data) or batch.ndim != data.ndim:
            raise InputError(f"the simulations do not match the data's {len(data)} samples in {data.ndim}D")
        return pool_groups(estimator, batch, design, weights)

    chunks = in_threads(run, zip(sizes, np.random.default_rng(rng).spawn(len(sizes)), strict=True))
    return [np.concatenate(parts) for parts in zip(*chunks, strict=True)]


def check_curves(
    design: Design,
    statistics: Sequence[Resolved],
    observed: Sequence[Floats],
    simulated: Sequence[Floats],
    *,
    measure: str = "erl",
    alpha: float = 0.05,
) -> Check:
    """Test each statistic's (groups, r) observed curves against its (simulations, groups, r) simulated ones."""
    envelopes, every_curve, every_draw = {}, [], []
    for group, name in enumerate(design.names("group")):
        curves = [Curve(s.r, o[group], o[group], 0, s.label) for s, o in zip(statistics, observed, strict=True)]
        draws = [values[:, group] for values in simulated]
        if len(design.groups) > 1 and all(np.isnan(curve.values).all() for curve in curves):
            logging.getLogger(__name__).warning("Group %s has no sample with two points, and is not tested.", name)
            continue
        envelopes[name] = envelope_test(curves, draws, measure=measure, alpha=alpha)
        every_curve += curves
        every_draw += draws
    if not envelopes:
        raise InputError("no sample has the two points that a test needs")
    if len(envelopes) == 1:
        return Check(next(iter(envelopes.values())).p_value, envelopes)
    return Check(envelope_test(every_curve, every_draw, measure=measure, alpha=alpha).p_value, envelopes)


def check(
    samples: Samples,
    statistics: Statistic | Sequence[Statistic] = Statistic(),  # noqa: B008
    simulator: Simulator | None = None,
    *,
    simulations: int = SIMULATIONS,
    measure: str = "erl",
    alpha: float = 0.05,
    weights: str = "count",
    rng: Rng = None,
) -> Check:
    """A global envelope test of each group's pooled curves against a simulator's.

    With no simulator the null hypothesis is `randomness`, or `random_labelling` for mark correlation.
    """
    check_test(measure, alpha)
    design, data = unpack(samples)
    chosen = [statistics] if isinstance(statistics, Statistic) else statistics
    resolved = [statistic.resolve(data) for statistic in chosen]
    for statistic in resolved:
        check_types(data, statistic)
    if simulator is None:
        simulator = (random_labelling if any(s.function == "markcorr" for s in resolved) else randomness)(samples)
    if data.counts.max() < 2:
        raise InputError("no sample has the two points that a test needs")
    simulated = simulate_curves(samples, resolved, simulator, simulations, rng, weights)
    observed = [curves[0] for curves in pool_groups(Estimator(data, resolved), data, design, weights)]
    if (simulations + 1) * alpha < 1:
        logging.getLogger(__name__).warning("%d simulations are too few for any p below %g.", simulations, alpha)
    return check_curves(design, resolved, observed, simulated, measure=measure, alpha=alpha)
