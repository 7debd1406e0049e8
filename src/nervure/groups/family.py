"""All the tests of one study, adjusted together."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from nervure.core.errors import InputError, listing
from nervure.groups.differences import Contrast, contrast
from nervure.groups.measures import Measure, Stratum
from nervure.groups.multiplicity import ALPHA, error_shares, holm
from nervure.groups.subjects import Subjects, grouped


@dataclass(frozen=True)
class Hypothesis:
    """That groups do not differ in one respect.

    Attributes
    ----------
    kind : {"measure", "spatial", "model"}
    groups : tuple of str
        Two, or all those of a spatial test. A `difference` is the second less the first.
    values : tuple of float
        Of the two groups.
    interval : (float, float)
        At 95%, for this difference taken alone.
    plain_p_value : float
        With no covariates.
    departures : sequence of mappings
        Of a spatial test: see `Envelope.departures`.
    share : float
        Its share of the family's error rate.
    """

    stratum: Stratum
    kind: str
    measure: Measure
    groups: tuple[str, ...]
    subjects: tuple[int, ...]
    p_value: float
    values: tuple[float, float] = (np.nan, np.nan)
    difference: float = np.nan
    interval: tuple[float, float] = (np.nan, np.nan)
    primary: bool = False
    contrast: Contrast | None = None
    plain_p_value: float = np.nan
    departures: Sequence[Mapping[str, Any]] = field(default_factory=tuple)
    share: float = np.nan
    p_adjusted: float = np.nan

    @property
    def rejected(self) -> bool:
        """Whether the study shows this difference."""
        return self.p_adjusted < ALPHA

    def row(self) -> dict[str, Any]:
        """As in differences.csv."""
        found, absent = self.contrast, (np.nan, np.nan)
        of_two = self.kind != "spatial"
        columns = {
            ("first", "second"): self.groups if of_two else ("", ""),
            ("first_subjects", "second_subjects"): self.subjects if of_two else absent,
            ("pairs",): (found.pairs if found else np.nan,),
            ("first_value", "second_value"): self.values,
            ("difference", "low", "high"): (self.difference, *self.interval),
            ("low_adjusted", "high_adjusted"): found.interval(ALPHA * self.share) if found else absent,
            ("hedges_g", "g_low", "g_high"): (found.hedges_g, *found.g_interval) if found else (np.nan, *absent),
            ("covariates", "p_without_covariates"): ("; ".join(found.covariates) if found else "", self.plain_p_value),
            ("p_value", "p_adjusted", "differs"): (self.p_value, self.p_adjusted, "yes" if self.rejected else "no"),
        }
        about = {
            "kind": self.kind,
            "measure": self.measure.name,
            "unit": self.measure.unit,
            "primary": int(self.primary),
        }
        cells = {name: value for names, values in columns.items() for name, value in zip(names, values, strict=True)}
        return self.stratum._asdict() | about | cells


def group_pairs(groups: Iterable[str], reference: str | None = None) -> list[tuple[str, str]]:
    """Every two groups, or else the `reference` with each other."""
    names = list(dict.fromkeys(groups))
    if reference is None:
        return list(combinations(names, 2))
    return [(reference, name) for name in names if name != reference and reference in names]


def compare_measures(
    stratum: Stratum, measures: Sequence[Subjects], pairs: Iterable[tuple[str, str]]
) -> tuple[list[Hypothesis], list[str]]:
    """Test each measure between each pair of groups. The notes say what could not be tested or allowed for."""
    hypotheses: list[Hypothesis] = []
    notes: list[str] = []
    for pair in pairs:
        remarks: list[tuple[str, str]] = []
        for subjects in measures:
            try:
                hypothesis = _test(stratum, subjects, pair)
            except InputError as error:
                remarks.append((f"not tested, since {error}", subjects.measure.label))
                continue
            hypotheses.append(hypothesis)
            assert hypothesis.contrast
            said = [f"not adjusted for {name}, since {why}" for name, why in hypothesis.contrast.unused.items()]
            if lacking := np.isfinite(subjects.values[np.isin(subjects.groups, pair)]).sum() - sum(hypothesis.subjects):
                said.append(f"tested without the {lacking} subject{'s' * (lacking != 1)} with a missing covariate")
            remarks += [(remark, subjects.measure.label) for remark in said]
        for remark, own in grouped(remarks, lambda entry: entry[0]).items():
            which = "every measure" if len(own) == len(measures) else listing((label for _, label in own), 20)
            notes.append(f"Between {pair[0]} and {pair[1]}, {which}: {remark}.")
    return hypotheses, notes


def _test(stratum: Stratum, subjects: Subjects, pair: tuple[str, str]) -> Hypothesis:
    rows = np.isin(subjects.groups, pair)
    data = subjects.values[rows], subjects.groups[rows] == pair[1]
    exposures = None if subjects.exposures is None else subjects.exposures[rows]
    test = partial(contrast, *data, exposures=exposures, names=subjects.individuals[rows])
    plain, found = test(), test({name: column[rows] for name, column in subjects.covariates.items()})
    estimate = found.means, found.difference, found.interval(), subjects.primary
    return Hypothesis(
        stratum, "measure", subjects.measure, pair, found.subjects, found.p_value, *estimate, found, plain.p_value
    )


def adjust(hypotheses: Sequence[Hypothesis]) -> list[Hypothesis]:
    """Fill in `share` and `p_adjusted`, so that the chance of any false rejection is at most `ALPHA`."""
    shares = error_shares([each.primary for each in hypotheses])
    adjusted = holm([each.p_value for each in hypotheses], shares)
    rows = zip(hypotheses, shares.tolist(), adjusted.tolist(), strict=True)
    return [replace(each, share=share, p_adjusted=p) for each, share, p in rows]
