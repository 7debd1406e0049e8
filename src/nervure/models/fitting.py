"""`fit`: any model, to one sample, to pooled samples or to each group."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from itertools import combinations
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from nervure.core.errors import InputError, about, listing
from nervure.core.pattern import PointPattern
from nervure.core.study import Sample, Study, check_pairing, individuals
from nervure.models.base import Model
from nervure.models.estimates import Estimate, Likelihood, subjects_of
from nervure.models.fit_clusters import fit_around_parents, fit_neyman_scott, fit_poisson
from nervure.models.fit_trees import fit_noc, fit_two_step, fit_ucc
from nervure.models.heights import is_uneven, over_junction
from nervure.models.intervals import Difference, Uncertain, differences, jackknife
from nervure.models.markov import Markov
from nervure.models.observed import ObservedTrees, points_of
from nervure.models.planar import NOC, UCC, NeymanScott, Parents, PlanarModel, Poisson, TwoStep
from nervure.models.spec import ModelSpec, model_kind, require_scatter

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

COMMON_GAMMA = "gamma_in_common_cylinder"


@dataclass(frozen=True, eq=False)
class FitOptions:
    """See `fit`."""

    kind: str | None = None
    parents: Parents | None = None
    direction: Literal["away", "uniform"] = "away"
    r: ArrayLike | None = None
    radii: ArrayLike | None = None
    half_heights: ArrayLike | None = None
    paired: bool | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit(ModelSpec):
    """A fitted model. It can be simulated, checked and saved like any `ModelSpec`.

    Attributes
    ----------
    measures : mapping of name to float
        Quantities derived from the parameters, such as mean lengths.
    uncertain : mapping of name to Uncertain
        The parameters and measures that have an interval.
    groups : mapping of name to Fit
    differences : tuple of Difference
        Between each two groups at one site.
    notes : tuple of str
        Reasons to doubt the fit.
    """

    study: Study = field(repr=False)
    options: FitOptions = field(repr=False)
    measures: Mapping[str, float]
    uncertain: Mapping[str, Uncertain]
    likelihood: Likelihood | None
    facts: Mapping[str, Any]
    notes: tuple[str, ...]
    details: Any = field(repr=False)
    groups: Mapping[str, Fit] = field(default_factory=dict)
    differences: tuple[Difference, ...] = ()

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """95% intervals, from leaving out each subject in turn."""
        return {name: (entry.low, entry.high) for name, entry in self.uncertain.items()}

    def to_pandas(self) -> pd.DataFrame:
        """One row for each parameter and measure: first of all samples together, with no group, then of each group."""
        import pandas as pd

        rows = [
            (group, name, value, *(own.uncertain[name][1:4] if name in own.uncertain else [np.nan] * 3))
            for group, own in [("", self), *self.groups.items()]
            for name, value in (own.parameters | dict(own.measures)).items()
        ]
        return pd.DataFrame(rows, columns=["group", "parameter", "estimate", "standard_error", "low", "high"])

    def differences_table(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(map(asdict, self.differences), columns=[entry.name for entry in fields(Difference)])


def fit(
    data: Study | PointPattern,
    model: str,
    *,
    by_group: bool = False,
    paired: bool | None = None,
    kind: str | None = None,
    parents: Parents | None = None,
    direction: Literal["away", "uniform"] = "away",
    base_model: str = "poisson",
    r: ArrayLike | None = None,
    radii: ArrayLike | None = None,
    half_heights: ArrayLike | None = None,
) -> Fit:
    """Fit a model to all samples together, and to each group if asked. Nothing in a fit is random.

    Parameters
    ----------
    data : Study or PointPattern
        With all kinds of points. Models of trees need the marks ``kind`` and ``tree``. The Markov model takes the
        mark ``height_um`` for z, where there is one.
    model : {"poisson", "noc", "ucc", "two-step", "thomas", "matern", "markov"}
    paired : bool, optional
        One subject name in several groups is one subject. By default it is not, and a note says so.
    kind : str, optional
        The points that a model without trees describes; by default the ends.
    parents : {"base", "first-branch"}, optional
        For Thomas and Matérn: these observed points are the cluster centres.
    direction : {"away", "uniform"}
        Of the two-step model's trunks. Uniform fixes kappa at 0.
    base_model : {"poisson", "thomas", "matern"}
        Fitted to the points that trees start from, for simulation.
    r : array, optional
        The distances of a minimum contrast, in µm.
    radii, half_heights : array, optional
        The Markov model's coarse grid of cylinders, in µm.
    """
    study = as_study(data)
    chosen = model_kind(model)
    options = FitOptions(kind and kind.lower(), parents, direction, r, radii, half_heights, paired)
    _refuse_idle(chosen, options, base_model)
    doubts = (*_doubts(study, chosen), *check_pairing(study.patterns, paired))
    result = _fit_together(
        over_junction(study, options.kind) if chosen is Markov else study, chosen, options, base_model
    )
    result = replace(result, notes=(*result.notes, *doubts))
    if by_group:
        result = _with_groups(result, chosen, base_model)
    for name, own in [("", result), *result.groups.items()]:
        for note in own.notes:
            log.warning("%s%s", name and f"{name}: ", note)
    return result


def _doubts(study: Study, chosen: type[Model]) -> Iterator[str]:
    if len(sites := dict.fromkeys(key.site for key in study.patterns)) > 1:
        yield f"The fit to all samples pools the sites {listing(sites)}; --where site=... or --by group parts them."
    if len(study) > 1 and not all(key.subject for key in study.patterns):
        yield "A sample with no subject counts as one; if samples share a subject, the intervals are too narrow."
    if chosen is Markov and is_uneven(study):
        yield (
            "The base points show an uneven junction, whose waves pass for attraction; "
            "add a column height_um with each point's height over it."
        )


def as_study(data: Study | PointPattern) -> Study:
    study = Study({Sample(): data}) if isinstance(data, PointPattern) else data
    if not len(study):
        raise InputError("there are no samples; check --where")
    return study


def groups_of(study: Study) -> dict[str, Study]:
    """The samples of each group, with sites kept apart."""
    design = study.design
    return {
        name: study.where(group=key.group, site=key.site)
        for name, key in zip(design.names("group"), design.groups, strict=True)
    }


def estimate(study: Study, chosen: type[Model], options: FitOptions, *, jackknifed: bool = True) -> Estimate:
    subjects = subjects_of(study, options.paired) if jackknifed else np.zeros(len(study), np.int64)
    if chosen is NOC:
        return fit_noc(ObservedTrees.of(study), subjects)
    if chosen is UCC:
        return fit_ucc(ObservedTrees.of(study), subjects)
    if chosen is TwoStep:
        return fit_two_step(ObservedTrees.of(study), subjects, uniform=options.direction == "uniform")
    if issubclass(chosen, NeymanScott) and options.parents:
        return fit_around_parents(chosen, ObservedTrees.of(study), subjects, options.parents)
    points = study.map(lambda pattern: points_of(pattern, options.kind))
    if issubclass(chosen, NeymanScott):
        return fit_neyman_scott(chosen, points, subjects, None if options.r is None else np.asarray(options.r, float))
    if chosen is Poisson:
        return fit_poisson(points, subjects)
    from nervure.models.fit_markov import fit_markov

    return fit_markov(points, subjects, options.radii, options.half_heights)


def _fit_together(study: Study, chosen: type[Model], options: FitOptions, base_model: str) -> Fit:
    found = estimate(study, chosen, options)
    subjects = int(subjects_of(study, options.paired).max()) + 1
    notes = [*found.notes, *["There are no intervals, since they need two subjects or more."] * (subjects < 2)]
    return Fit(
        found.model,
        _fit_bases(study, found.model, options, base_model),
        tuple(dict.fromkeys(pattern.window.box for pattern in study.patterns.values())),
        kind=options.kind,
        study=study,
        options=options,
        measures=found.measures,
        uncertain=_uncertain(found, study, options),
        likelihood=found.likelihood,
        facts={"subjects": subjects, "samples": len(study), **found.facts},
        notes=tuple(notes),
        details=found.details,
    )


def _uncertain(found: Estimate, study: Study, options: FitOptions) -> dict[str, Uncertain]:
    values = found.model.parameters | dict(found.measures)
    units = dict.fromkeys(individuals(study.patterns, options.paired))
    every = {n: jackknife(n, values[n], found.left_out[n], units) for n in values if n in found.left_out}
    return {name: entry for name, entry in every.items() if entry}


def _fit_bases(study: Study, model: Model, options: FitOptions, base_model: str) -> PlanarModel | None:
    if not isinstance(model, PlanarModel):
        return require_scatter(estimate(study, Poisson, FitOptions(options.kind)).model)
    if model.own_intensity is not None:
        return None
    if isinstance(model, NeymanScott) and model_kind(base_model) is Poisson:
        return Poisson(model.parent_intensity)
    with about(f"{model.stems_from} points"):
        return require_scatter(
            estimate(study, model_kind(base_model), FitOptions(model.stems_from), jackknifed=False).model
        )


def _with_groups(pooled: Fit, chosen: type[Model], base_model: str) -> Fit:
    design = pooled.study.design
    if not any(key.group for key in design.groups):
        raise InputError("a fit by group needs the column group; add it, or name it with --column")
    groups, values = {}, {}
    for name, study in groups_of(pooled.study).items():
        with about(f"group {name}"):
            groups[name] = _fit_together(study, chosen, pooled.options, base_model)
            values[name] = dict(groups[name].uncertain)
            if isinstance(pooled.model, Markov):
                values[name] |= _common_gamma(study, pooled.model, pooled.options)
    keys = dict(zip(groups, design.groups, strict=True))
    pairs = [(a, b) for a, b in combinations(groups, 2) if keys[a].site == keys[b].site]
    return replace(pooled, groups=groups, differences=differences(values, pairs))


def _common_gamma(study: Study, pooled: Markov, options: FitOptions) -> dict[str, Uncertain]:
    """γ depends on the cylinder, so groups compare best in the one that fits them together."""
    found = estimate(study, Markov, replace(options, radii=[pooled.radius], half_heights=[pooled.half_height]))
    return dict.fromkeys([COMMON_GAMMA], own["gamma"]) if (own := _uncertain(found, study, options)) else {}


def _refuse_idle(chosen: type[Model], options: FitOptions, base_model: str) -> None:
    """An option that the model would ignore is a mistake in the call."""
    if options.direction not in ("away", "uniform") or options.parents not in (None, "base", "first-branch"):
        raise InputError("direction is away or uniform, and parents is base or first-branch")
    if not issubclass(model_kind(base_model), Poisson | NeymanScott):
        raise InputError(f"--base-model is poisson, thomas or matern, not {base_model}")
    clusters = issubclass(chosen, NeymanScott)
    of_trees = chosen in (NOC, UCC, TwoStep) or (clusters and options.parents is not None)
    idle = {
        "--kind": of_trees and options.kind not in (None, "end"),
        "--parents": not clusters and options.parents is not None,
        "--direction": chosen is not TwoStep and options.direction != "away",
        "--base-model": not of_trees and model_kind(base_model) is not Poisson,
        "--r": (of_trees or not clusters) and options.r is not None,
        "--radii": chosen is not Markov and options.radii is not None,
        "--half-heights": chosen is not Markov and options.half_heights is not None,
    }
    if names := [name for name, given in idle.items() if given]:
        raise InputError(f"{listing(names)} has no part in this fit of the {chosen.name} model; leave it out")
