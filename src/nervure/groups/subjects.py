"""From samples to visits to one value for each subject."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from nervure.core.arrays import Array, Floats
from nervure.core.study import Sample, individuals
from nervure.groups.measures import TURNOVER, Measure, Stratum, measures_of


@dataclass(frozen=True)
class Observation:
    """One sample's numbers. `day` is None in a study with no visits."""

    key: Sample
    stratum: Stratum
    values: Mapping[str, float]
    day: float | None = None
    covariates: Mapping[str, float | str] = field(default_factory=dict)

    def value(self, name: str) -> float:
        return self.values.get(name, np.nan)


@dataclass(frozen=True, eq=False)
class Subjects:
    """One measure, with an entry of each array for each subject.

    Attributes
    ----------
    individuals : array
        Equal for one subject in several groups.
    exposures : array or None
        For a count, the count that a value of 1 stands for.
    courses : tuple of (visits, 2) arrays
        Each subject's days and values.
    """

    measure: Measure
    groups: Array
    names: Array
    individuals: Array
    values: Floats
    exposures: Floats | None
    covariates: Mapping[str, Array]
    courses: tuple[Floats, ...]
    primary: bool = False


def grouped[Item, Key: Hashable](items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """In order of first appearance."""
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def pool(samples: Sequence[Observation], measure: Measure) -> tuple[float, float]:
    """The weighted mean over the samples that have the measure, and their total weight."""
    pairs = [(each.value(measure.name), each.value(measure.weight) if measure.weight else 1.0) for each in samples]
    known = [(value, weight) for value, weight in pairs if value == value and weight > 0]
    total = sum(weight for _, weight in known)
    return (sum(value * weight for value, weight in known) / total if known else np.nan), total


def subject_measures(samples: Sequence[Observation], paired: bool | None = None) -> list[Subjects]:
    """Every measure that the samples of one stratum have, the primary one first."""
    catalogue = measures_of(samples[0].stratum)
    columns = {measure: np.array([each.value(measure.name) for each in samples]) for measure in catalogue}
    common = [measure for measure in catalogue if np.isfinite(columns[measure]).mean() > 0.5]
    chosen = dict.fromkeys([*common[:1], *(m for m in catalogue if np.nan_to_num(columns[m]).any())])
    subjects = [grouped(own, lambda each: each.day) for own in grouped(samples, lambda each: each.key[:2]).values()]
    found = [_levels(subjects, measure, measure in common[:1], paired) for measure in chosen]
    if common and sum(len(course) > 1 for course in found[0].courses) > 1:
        found.insert(1, _slopes(found[0]))
    return found


def _levels(
    subjects: Sequence[Mapping[float | None, list[Observation]]], measure: Measure, primary: bool, paired: bool | None
) -> Subjects:
    """Each subject's mean over its visits. Its mean day becomes a covariate, since visits may be missed."""
    firsts = [next(iter(visits.values()))[0] for visits in subjects]
    rows, courses = np.full((len(subjects), 4), np.nan), []
    for row, visits in zip(rows, subjects, strict=True):
        table = np.array([(day, *pool(own, measure), pool(own, _INTERVAL)[0]) for day, own in visits.items()], float)
        days, values, weights, intervals = table[np.isfinite(table[:, 1])].T
        courses.append(np.column_stack([days, values])[np.argsort(days)][: np.isfinite(days).sum()])
        if len(values):
            row[:] = values.mean(), len(values) ** 2 / (1 / weights).sum(), days.mean(), intervals.mean()
    covariates = {name: np.array([each.covariates[name] for each in firsts]) for name in firsts[0].covariates}
    timing = {"day": rows[:, 2]} | ({"days between visits": rows[:, 3]} if measure in TURNOVER else {})
    covariates |= {
        name: days.round(9) for name, days in timing.items() if np.isfinite(days[np.isfinite(rows[:, 0])]).all()
    }
    exposures = None if measure.counts is None else rows[:, 1] * measure.counts
    groups, names = np.array([each.key[:2] for each in firsts]).T
    units = np.array(individuals((each.key for each in firsts), paired))
    return Subjects(measure, groups, names, units, rows[:, 0], exposures, covariates, tuple(courses), primary)


_INTERVAL = Measure("interval_days", "days between visits", weight="spines_watched")


def _slopes(levels: Subjects) -> Subjects:
    """Each subject's least-squares change per day."""
    slopes = np.array([np.polyfit(c[:, 0], c[:, 1], 1)[0] if len(c) > 1 else np.nan for c in levels.courses])
    slopes[np.abs(slopes) < 1e-12 * np.nanmax(np.abs(levels.values))] = 0  # rounding error is no change
    name, label, unit = levels.measure[:3]
    measure = Measure(f"{name}_change_per_day", f"daily change in {label}", unit)
    covariates = {name: column for name, column in levels.covariates.items() if name != "day"}
    return replace(
        levels, measure=measure, values=slopes, exposures=None, covariates=covariates, courses=(), primary=True
    )
