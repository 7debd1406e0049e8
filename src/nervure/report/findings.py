"""A study's results in plain sentences."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from nervure.groups.differences import mean_interval
from nervure.groups.family import Hypothesis
from nervure.groups.measures import COUNTED
from nervure.groups.multiplicity import ALPHA
from nervure.groups.subjects import grouped
from nervure.report.sections import Section


class Finding(NamedTuple):
    """`kind` is "difference", "none" (no difference was shown) or "description"."""

    kind: str
    stratum: str
    lead: str
    detail: str = ""

    @property
    def text(self) -> str:
        return " ".join(filter(None, [self.stratum and f"{self.stratum}:", self.lead, self.detail]))


def number(value: float, signed: bool = False) -> str:
    """Three significant digits, never as a power of ten."""
    if not math.isfinite(value):
        return "–"
    rounded = float(f"{value:.3g}")
    decimals = min(max(2 - math.floor(math.log10(abs(rounded))), 0), 8) if rounded else 0
    return f"{value:{'+' * (signed and rounded != 0)},.{decimals}f}".replace("-", "−")


def quantity(value: float, unit: str) -> str:
    return number(value) + (unit if unit in ("", "°") else f" {unit}")


def span(interval: Sequence[float]) -> str:
    return " to ".join(map(number, interval)) if all(map(math.isfinite, interval)) else "–"


def p_number(p_value: float) -> str:
    """With enough digits to show on which side of 0.05 it lies."""
    return (
        "< 0.001" if p_value < 0.001 else f"{p_value:.{4 if 0.049 < p_value < 0.051 else 3 if p_value < 0.1 else 2}f}"
    )


def joined(words: Iterable[str]) -> str:
    *most, last = words
    return f"{', '.join(most)} and {last}" if most else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def sentence_case(label: str) -> str:
    return label[:1].upper() + label[1:]


def default_title(groups: Sequence[str]) -> str:
    names = joined(groups) if len(groups) < 5 else f"{len(groups)} groups"
    return f"{'Comparison' if len(groups) > 1 else 'Study'} of {names}"


def findings(sections: Sequence[Section]) -> list[Finding]:
    """A difference is claimed only for a hypothesis that is rejected after the adjustment for all tests."""
    found = [Finding(kind, each.stratum.title, *words) for each in sections for kind, *words in _sentences(each)]
    return found or [Finding("description", "", "No sample could be analysed.")]


def _sentences(section: Section) -> Iterator[tuple[str, str, str]]:
    shown = [each for each in section.hypotheses if each.rejected]
    for each in sorted(section.hypotheses, key=lambda each: not each.rejected):
        if each.kind == "spatial" and each.rejected:
            yield "difference", f"The {each.measure.label} differs between the groups.", _where(each)
        elif each.rejected:
            subject = f"In the fitted model, the {each.measure.label}" if each.kind == "model" else each.measure.label
            direction = "higher" if each.difference > 0 else "lower"
            lead = f"{sentence_case(subject)} is {direction} in {each.groups[1]} than in {each.groups[0]}."
            yield "difference", lead, _estimate(each)
        elif each.primary:
            yield (
                "none",
                f"No difference was shown in {each.measure.label} between {joined(each.groups)}.",
                _estimate(each),
            )
    if others := [each for each in section.hypotheses if not each.rejected and not each.primary]:
        labels = dict.fromkeys(each.measure.label for each in others)
        rest = f"the {counted(len(others), 'other test')}" if len(others) < len(section.hypotheses) else "any test"
        doubt = "" if shown else " That is no proof of equality: the intervals say how large a difference may remain."
        yield "none", f"No difference was shown in {rest}.", f"These cover {joined(labels)}.{doubt}"
    if not section.hypotheses:
        yield from _described(section)
    if found := section.agreement:
        noun = COUNTED[section.stratum.analysis][1]
        interval = f" (95% interval {span(found.icc_interval)})" if math.isfinite(found.icc_interval[0]) else ""
        icc = f" The intraclass correlation is {number(found.icc)}{interval}." if math.isfinite(found.icc) else ""
        side = "above" if found.bias >= 0 else "below"
        yield (
            "description",
            f"Automatic counts of {noun} lie {number(abs(found.bias))} {side} the manual ones on average.",
            f"In {len(found.manual)} samples, the limits of agreement are {span(found.limits)}.{icc}",
        )


def _adjusted(hypothesis: Hypothesis) -> str:
    text = p_number(hypothesis.p_adjusted)
    return f"adjusted p {text}" if text.startswith("<") else f"adjusted p = {text}"


def _estimate(each: Hypothesis) -> str:
    (first, second), unit = each.values, each.measure.unit
    allowed = each.contrast.covariates if each.contrast else ()
    is_near = each.p_value < ALPHA and not each.rejected
    doubt = " Taken alone this would count, but not among all the tests; more subjects could settle it." * is_near
    opening = f"Allowing for {joined(allowed)}, the" if allowed else "The"
    if each.contrast and each.contrast.pairs:
        opening += " paired"
    if each.contrast and each.contrast.apart:
        doubt += (
            f" The groups do not overlap in {joined(each.contrast.apart)}, so allowing for it can hide their "
            f"difference: with no covariates, p alone is {p_number(each.plain_p_value)}."
        )
    return (
        f"{quantity(second, unit)} in {each.groups[1]} ({counted(each.subjects[1], 'subject')}) against "
        f"{number(first)} in {each.groups[0]} ({each.subjects[0]}). {opening} difference is "
        f"{number(each.difference, True)} (95% interval {span(each.interval)}; {_adjusted(each)}).{doubt}"
    )


def _where(each: Hypothesis) -> str:
    parts = []
    for (curve, side), own in grouped(each.departures, lambda entry: (entry["curve"], entry["side"])).items():
        # Names may hold the minus sign that joins them, so each pair is tried.
        pairs = [(a, b) for a in each.groups for b in each.groups if curve == f"{a} − {b}"]
        more, less = pairs[0][:: 1 if side == "above" else -1]
        reach = joined(dict.fromkeys(" to ".join(dict.fromkeys(f"{e[k]:.3g}" for k in ("from", "to"))) for e in own))
        parts.append(f"more clustered in {more} than in {less} at {reach} µm")
    caveat = " Ends cluster in their trees, so fewer trees alone can do this." * (each.stratum.analysis != "spines")
    return f"They are {'; '.join(parts)} ({_adjusted(each)}).{caveat}" if parts else f"The {_adjusted(each)}."


def _described(section: Section) -> Iterator[tuple[str, str, str]]:
    parts = []
    for subjects in (
        each for each in section.measures if each is section.measures[0] or each.measure.name == "turnover"
    ):
        means = {group: mean_interval(subjects.values[subjects.groups == group])[0] for group in section.subjects}
        values = [
            f"{quantity(mean, subjects.measure.unit)}{f' in {g}' * (len(means) > 1)}" for g, mean in means.items()
        ]
        parts.append(f"{subjects.measure.label} is {joined(values)}")
    why = "There is one group" if len(section.subjects) < 2 else "A test needs two groups of two subjects that vary"
    lead = f"{sentence_case(joined(parts))}." if parts else "Nothing could be measured."
    yield "description", lead, f"{why}, so nothing was compared."
