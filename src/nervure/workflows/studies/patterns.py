"""The spatial comparison and the models of one stratum."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from nervure.core.errors import InputError
from nervure.core.pattern import PointPattern
from nervure.core.study import Sample, Study, shared_subjects
from nervure.core.windows import Window
from nervure.groups.family import Hypothesis
from nervure.groups.measures import Measure, Stratum
from nervure.io.networks import read_network_pattern
from nervure.io.points import read_points
from nervure.workflows.studies.analysing import kept_notices

if TYPE_CHECKING:
    from nervure.models.fitting import Fit
    from nervure.spatial.batch import Pattern
    from nervure.spatial.comparison import Comparison

# Enough that a spatial test can still reject after the adjustment for some tens of other tests.
PERMUTATIONS = 9999
SIMULATIONS = 199
# With fewer, the jackknife that compares the groups' parameters does not hold its level.
FEWEST_SUBJECTS, FEWEST_TREES = 4, 30
# The parameters that are compared, of the planar model and of the model of depths.
COMPARED = {
    "two-step": (
        Measure("size_mean", "number of ends per whole tree"),
        Measure("trunk_mean", "trunk length", "µm"),
        Measure("twig_mean", "twig length", "µm"),
        Measure("kappa", "tendency to grow away from the nearest tree (κ)"),
    ),
    "markov": (Measure("gamma_in_common_cylinder", "attraction between the depths of ends (γ)"),),
}


class Source(NamedTuple):
    """Where a sample's points are. `window` is for an SWC file, whose result has none."""

    folder: Path
    window: Window | None = None
    on_dendrites: bool = False


@dataclass
class Findings:
    """What one task of a study's statistics found: tests, remarks, and facts for the report's text."""

    hypotheses: list[Hypothesis] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)


def compare_patterns(
    stratum: Stratum, sources: Mapping[Sample, Source], folder: Path, seed: int, paired: bool
) -> Findings:
    """Compare the arrangement of ends in the plane, or of spines along their dendrites, and write the result."""
    from nervure.workflows.points import write_comparison

    with kept_notices():
        try:
            patterns = {key: _ends_or_spines(source) for key, source in sources.items()}
            hypothesis, comparison = spatial_hypothesis(stratum, patterns, seed, paired)
        except InputError as error:
            return Findings(notes=[f"No spatial comparison: {_cause(error)}"])
    folder.mkdir(parents=True, exist_ok=True)
    record = write_comparison(folder, comparison)
    return Findings(
        [hypothesis], list(comparison.notes), record | {"most_r": float(comparison.summary.statistic.r[-1])}
    )


def spatial_hypothesis(
    stratum: Stratum, patterns: Mapping[Sample, Pattern], seed: int, paired: bool = False
) -> tuple[Hypothesis, Comparison]:
    from nervure.spatial.comparison import compare

    comparison = compare(
        patterns, paired=paired and bool(shared_subjects(patterns)), permutations=PERMUTATIONS, rng=seed
    )
    what = "spines along their dendrites" if stratum.analysis == "spines" else "end points"
    groups, subjects = tuple(comparison.subjects), tuple(comparison.subjects.values())
    departures = comparison.envelope.departures() if comparison.envelope else []
    measure = Measure("L", f"arrangement of {what}")
    return Hypothesis(
        stratum, "spatial", measure, groups, subjects, comparison.p_value, departures=departures
    ), comparison


def fit_models(
    stratum: Stratum,
    sources: Mapping[Sample, Source],
    pairs: Sequence[tuple[str, str]],
    folder: Path,
    seed: int,
    paired: bool,
) -> Findings:
    """Fit the models of skin seen from above to each group, check them, and write both."""
    from nervure.models.checking import check
    from nervure.workflows.check import write_checks
    from nervure.workflows.models import write_fit

    with kept_notices():
        try:
            study = Study({key: _points(source) for key, source in sources.items()})
        except InputError as error:
            return Findings(notes=[f"No model was fitted: {_cause(error)}"])
        found, fits = model_hypotheses(stratum, study, pairs, paired)
        for name, fitted in fits.items():
            (folder / name).mkdir(parents=True, exist_ok=True)
            write_fit(folder / name, fitted)
            try:
                tested = check(fitted.study, fitted, simulations=SIMULATIONS, rng=seed)
                found.facts[name] = write_checks(folder / name, {fitted.model.title: tested})["p_value"]
            except InputError as error:
                found.notes.append(f"The {name} model was not checked: {_cause(error)}")
    return found


def model_hypotheses(
    stratum: Stratum, study: Study, pairs: Sequence[tuple[str, str]], paired: bool = False
) -> tuple[Findings, dict[str, Fit]]:
    from nervure.models.fitting import fit

    found, fits = Findings(), {}
    enough: dict[Sample, PointPattern] = {}
    for group in dict.fromkeys(key.group for key in study.patterns):
        own = study.where(group=group).patterns
        trees = {key: len(pattern.of_kind("base")) for key, pattern in own.items() if len(pattern)}
        if len({key.subject for key in trees if trees[key]}) >= FEWEST_SUBJECTS and sum(trees.values()) >= FEWEST_TREES:
            enough |= own
        else:
            least = f"{FEWEST_TREES} trees from {FEWEST_SUBJECTS} subjects"
            found.notes.append(f"No model was fitted to {group}, since that takes {least}.")
    usable, paired = Study(enough), paired and bool(shared_subjects(enough))
    has_depths = all(pattern.ndim == 3 for pattern in enough.values())
    for name in COMPARED if enough else ():
        try:
            if name == "two-step" or has_depths:
                points = usable if name == "markov" else usable.map(PointPattern.project)
                fits[name] = fit(points, name, by_group=True, paired=paired)
        except InputError as error:
            found.notes.append(f"The {name} model was not fitted: {_cause(error)}")
    for name, fitted in fits.items():
        found.notes += [
            f"{name.capitalize()} model, {g}: {_cause(note)}" for g, own in fitted.groups.items() for note in own.notes
        ]
        found.hypotheses += _differences(stratum, fitted, COMPARED[name], pairs)
    return found, fits


def _differences(
    stratum: Stratum, fitted: Fit, measures: Sequence[Measure], pairs: Sequence[tuple[str, str]]
) -> list[Hypothesis]:
    hypotheses = []
    for measure, row in product(measures, fitted.differences):
        turn = 1 if (row.first, row.second) in pairs else -1
        pair, values = (row.first, row.second)[::turn], (row.first_value, row.second_value)[::turn]
        if row.parameter != measure.name or pair not in pairs:
            continue
        fits, gap = [fitted.groups[group] for group in pair], turn * row.difference
        reach = (row.high - row.low) / 2
        subjects = tuple(own.facts["subjects"] for own in fits)
        estimate = (values[0], values[1]), gap, (gap - reach, gap + reach)
        hypotheses.append(Hypothesis(stratum, "model", measure, pair, subjects, row.p_value, *estimate))
    return hypotheses


def _cause(message: object) -> str:
    """A message without its remedy, which names options of other commands."""
    return str(message).partition(";")[0].rstrip(".") + "."


def _points(source: Source, *, flat: bool = False) -> PointPattern:
    window = source.window and source.window.project()
    study = read_points(source.folder, window=window, project=flat or window is not None)
    return next(iter(study.patterns.values()))


def _ends_or_spines(source: Source) -> Pattern:
    if source.on_dendrites:
        return read_network_pattern(source.folder)
    pattern = _points(source, flat=True)
    return pattern.of_kind("end") if len(pattern) else pattern
