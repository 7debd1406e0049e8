"""Everything that a study writes beside its samples: tables, comparisons and the report."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nervure.groups.measures import Stratum
from nervure.groups.subjects import Subjects, grouped
from nervure.report.findings import findings, quantity
from nervure.report.methods import methods
from nervure.report.page import Card, Page, thumbnail, write_page
from nervure.report.sections import Section
from nervure.workflows.studies.patterns import SIMULATIONS
from nervure.workflows.studies.results import SampleResult
from nervure.workflows.studies.tables import sample_rows, subject_rows, write_rows
from nervure.workflows.workers import Workers

REPORT = "report.html"
TABLES = ("samples.csv", "subjects.csv", "differences.csv")
MOST_CARDS = 120  # of about 40 kB each, so that the report can still be sent by mail


def write_tables(staging: Path, results: Sequence[SampleResult], sections: Sequence[Section]) -> None:
    differences = [hypothesis.row() for section in sections for hypothesis in section.hypotheses]
    write_rows(staging / TABLES[0], sample_rows(results), ())
    write_rows(staging / TABLES[1], subject_rows(results), ("group", "subject"))
    write_rows(staging / TABLES[2], differences, ("measure", "first", "second", "p_value", "p_adjusted", "differs"))
    rows = []
    for section in sections:
        if found := section.agreement:
            cells = {"samples": len(found.manual), "subjects": found.subjects, "bias": found.bias}
            cells |= {"bias_low": found.bias_interval[0], "bias_high": found.bias_interval[1]}
            cells |= {"limit_low": found.limits[0], "limit_high": found.limits[1], "icc": found.icc}
            cells |= {"icc_low": found.icc_interval[0], "icc_high": found.icc_interval[1]}
            rows.append(section.stratum._asdict() | cells)
    if rows:
        write_rows(staging / "agreement.csv", rows, ())


def write_report(
    staging: Path,
    results: Sequence[SampleResult],
    sections: Sequence[Section],
    workers: Workers,
    *,
    title: str,
    groups: Sequence[str],
    cautions: Sequence[str],
    failures: Mapping[str, str],
    seed: int,
    tracks: Path,
) -> list[str]:
    """Write report.html, and return its findings."""
    usable = [each for each in results if each.status == "ok"]
    primary = {section.stratum: section.measures[0] for section in sections if section.measures}
    shown = _for_gallery(usable)
    pictures = workers.map(thumbnail, [each.folder / "overlay.png" for each in shown])
    made = grouped(usable, lambda each: each.stratum)
    provenances = {stratum: [each.summary["provenance"] for each in own] for stratum, own in made.items() if stratum}
    page = Page(
        title=title,
        samples=len(usable),
        individuals=len({each.job.row.individual for each in usable}),
        groups=groups,
        subjects=Counter(group for group, _ in dict.fromkeys(each.job.row.key[:2] for each in usable)),
        findings=findings(sections),
        cautions=cautions,
        sections=sections,
        cards=[_card(each, picture, primary) for each, picture in zip(shown, pictures, strict=True)],
        doubtful=sum(bool(each.doubts) for each in usable),
        failed=[_left_out(each) for each in results if each.status == "failed"],
        failed_steps=failures,
        excluded=[_left_out(each) for each in results if each.status == "excluded"],
        corrected={each.job.name: each.corrections for each in usable if "corrections" in each.summary},
        methods=methods(sections, provenances, seed, SIMULATIONS),
        tracks=tracks,
    )
    write_page(staging / REPORT, page)
    return [finding.text for finding in page.findings]


def _for_gallery(usable: Sequence[SampleResult]) -> list[SampleResult]:
    """The doubtful samples, and then as many of each group as there is room for."""
    doubtful = sorted((each for each in usable if each.doubts), key=lambda each: -len(each.doubts))[:MOST_CARDS]
    others = [each for each in usable if not each.doubts]
    room = min(MOST_CARDS - len(doubtful), len(others))
    return doubtful + [others[at * len(others) // room] for at in range(room)]


def _card(each: SampleResult, picture: str, primary: Mapping[Stratum, Subjects]) -> Card:
    row, stratum = each.job.row, each.observation.stratum
    measure = primary[stratum].measure if stratum in primary else None
    value = (
        f"{measure.label} {quantity(each.values[measure.name], measure.unit)}"
        if measure and measure.name in each.values
        else ""
    )
    labels = [*filter(None, row.key[:3]), *([f"day {row.day:g}"] if row.day == row.day else [])]
    return Card(each.job.name, labels, value, each.doubts, each.corrections["applied"], picture)


def _left_out(each: SampleResult) -> dict[str, Any]:
    row = each.job.row
    return {"row": row.number, "file": row.file, "name": each.job.name, "key": row.key, "reason": each.reason}
