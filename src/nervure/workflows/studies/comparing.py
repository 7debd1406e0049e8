"""The statistics of a study: every stratum's tests and figures, adjusted as one family."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from nervure.core.errors import InputError, listing
from nervure.core.study import Sample
from nervure.groups.agreement import agreement
from nervure.groups.family import adjust, compare_measures, group_pairs
from nervure.groups.measures import COUNTED, Stratum
from nervure.groups.subjects import Subjects, grouped
from nervure.report.sections import Section
from nervure.workflows.studies.analysing import stop_if_disk_full
from nervure.workflows.studies.patterns import Source, compare_patterns, fit_models
from nervure.workflows.studies.planning import distinct, safe_name
from nervure.workflows.studies.results import SampleResult, explain
from nervure.workflows.workers import Task, Workers

COMPARISONS = "comparisons"


def compare_strata(
    strata: Mapping[Stratum, list[SampleResult]],
    measures: Mapping[Stratum, list[Subjects]],
    groups: Sequence[str],
    staging: Path,
    workers: Workers,
    *,
    reference: str | None,
    models: bool,
    seed: int,
) -> tuple[list[Section], dict[str, str]]:
    """Write each stratum's figures and tables under ``staging/comparisons``.

    Returns the report's sections, and why each step that failed did so.
    """
    names = distinct(safe_name(stratum.title.lower()) for stratum in strata)
    sections, tasks = [], []
    for name, (stratum, results) in zip(names, strata.items(), strict=True):
        section = _describe(stratum, results, measures[stratum], groups, staging / COMPARISONS / name)
        pairs = group_pairs(section.subjects, reference)
        section.hypotheses, notes = compare_measures(stratum, section.measures, pairs)
        section.notes += notes
        sections.append(section)
        tasks += [(section, *step) for step in _steps(section, results, groups, pairs, models, seed).items()]
    failures, ends = {}, dict(workers.completed([task for _, _, task in tasks]))
    for index, (section, step, _) in enumerate(tasks):
        if isinstance(error := ends[index].exception(), Exception):
            stop_if_disk_full(error)
            failures[f"{section.stratum.title}, {step}"] = explain(error)
        elif found := ends[index].result():
            section.hypotheses += found.hypotheses
            section.remarks[step], section.facts[step] = found.notes, found.facts
    adjusted = iter(adjust([hypothesis for section in sections for hypothesis in section.hypotheses]))
    for section in sections:
        section.hypotheses = [next(adjusted) for _ in section.hypotheses]
    return sections, failures


def _describe(
    stratum: Stratum, results: Sequence[SampleResult], measures: list[Subjects], groups: Sequence[str], folder: Path
) -> Section:
    members = grouped(results, lambda each: each.job.row.key.group)
    subjects = {
        group: len({each.job.row.key.subject for each in members[group]}) for group in groups if group in members
    }
    series = sorted({each.series for each in results if each.series})
    section = Section(stratum, folder, subjects, len(results), measures, series)
    with suppress(InputError):  # too few samples were counted by hand
        counts = [(each.automatic_count, each.job.row.manual_count, each.job.row.individual) for each in results]
        section.agreement = agreement(*zip(*counts, strict=True))
    return section


def _steps(
    section: Section,
    results: Sequence[SampleResult],
    groups: Sequence[str],
    pairs: Sequence[tuple[str, str]],
    models: bool,
    seed: int,
) -> dict[str, Task]:
    """The slowest comes first."""
    stratum, steps = section.stratum, {}
    ordered = sorted(results, key=lambda each: groups.index(each.job.row.key.group))
    on_dendrites = stratum.analysis == "spines" and any(each.job.row.source == "image" for each in results)
    sources = {
        Sample(row.key.group, row.key.subject, "", each.job.name): Source(
            each.folder, row.options.get("window"), on_dendrites
        )
        for each in ordered
        if (row := each.job.row).source == "image"
        or (not on_dendrites and (row.source != "swc" or "window" in row.options))
    }
    subjects = {(each.job.row.key.group, each.job.row.individual) for each in results}
    paired = len({individual for _, individual in subjects}) < len(subjects)
    if models and stratum.geometry == "above" and sources:
        steps["models"] = partial(fit_models, stratum, sources, pairs, section.folder, seed, paired)
    members = grouped(sources, lambda key: key.group)
    able = [group for group, keys in members.items() if len({key.subject for key in keys}) > 1]
    if len(able) > 1:
        compared = {key: source for key, source in sources.items() if key.group in able}
        steps["spatial"] = partial(compare_patterns, stratum, compared, section.folder, seed, paired)
    placed = {key.sample for key in sources}
    if len(section.subjects) > 1 and (absent := [each.job.name for each in results if each.job.name not in placed]):
        section.notes.append(f"No spatial statistics for {listing(absent)}, for lack of a window or a traced dendrite.")
    return {**steps, "figures": partial(_draw, section, groups)}


def _draw(section: Section, groups: Sequence[str]) -> None:
    from nervure.report.groups import draw_agreement, draw_measures, draw_visits
    from nervure.report.style import save_figure

    section.folder.mkdir(parents=True, exist_ok=True)
    if section.measures and sum(section.subjects.values()) > 1:
        save_figure(draw_measures(section.measures, groups), section.folder / "measures")
    if visited := [each for each in section.measures if any(len(course) > 1 for course in each.courses)]:
        shown = [each for each in visited if each.primary or each.measure.name == "turnover"]
        save_figure(draw_visits(shown or visited[:1], groups), section.folder / "visits")
    if section.agreement:
        save_figure(
            draw_agreement(section.agreement, COUNTED[section.stratum.analysis][1]), section.folder / "agreement"
        )
