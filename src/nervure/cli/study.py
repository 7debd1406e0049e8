"""The commands `study`, `sheet` and `demo`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from nervure.cli.image_options import NO_FLAGS, ImageFlags
from nervure.cli.options import Jobs, Out, Paired, Scheduler, Seed
from nervure.core.errors import listing

if TYPE_CHECKING:
    from nervure.workflows.studies.running import StudyResult


def study(
    sheet: Annotated[Path, Parameter(help="A CSV or xlsx table with the columns file, group, subject and analysis.")],
    /,
    *,
    out: Out,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    covariates: Annotated[
        str | None, Parameter(help="Columns to adjust for, as age,sex, or none. By default age and sex.")
    ] = None,
    paired: Paired = None,
    reference: Annotated[str | None, Parameter(help="Compare each group with this one alone.")] = None,
    no_models: Annotated[bool, Parameter(help="Fit no nerve models.")] = False,
    title: Annotated[str | None, Parameter(help="The report's title.")] = None,
    seed: Seed = 0,
    reading: ImageFlags = NO_FLAGS,
) -> int:
    """Analyse every image of a sample sheet, compare the groups, and write OUT/report.html.

    Run it again to take in new rows and corrections: only what changed is done. Image options fill empty cells.
    """
    from nervure.io.sheet_table import SheetError
    from nervure.workflows.studies.running import StudyOptions, run_study

    named = None if covariates is None else [name for name in covariates.split(",") if name.strip() not in ("", "none")]
    options = StudyOptions(reading.options(), named, paired, reference, not no_models, seed, title)
    try:
        return _show(run_study(sheet, out, options, jobs=jobs, scheduler=scheduler))
    except SheetError as error:
        print(*(f"nervure: {fault}" for fault in error.faults), sep="\n", file=sys.stderr)
        return 2


def sheet(
    folder: Annotated[Path, Parameter(help="Holds GROUP/SUBJECT/FILE, or GROUP/SUBJECT/SITE/FILE.")],
    /,
    *,
    out: Annotated[Path, Parameter(name=["--out", "-o"], help="A new CSV file, or a folder for sheet.csv.")],
    analysis: Annotated[Literal["trace", "spines", "skin"] | None, Parameter(help="Fills that column.")] = None,
) -> None:
    """Draft a sample sheet from a group/subject/file folder tree."""
    from nervure.workflows.studies.drafting import draft_sheet

    draft_sheet(folder, out, analysis)


def demo(*, out: Out = Path("nervure-demo"), jobs: Jobs = None, seed: Seed = 0) -> int:
    """Render a synthetic study of skin and spines, analyse it, and write OUT/report.html."""
    from nervure.workflows.studies.demo import run_demo

    return _show(run_demo(out, seed=seed, jobs=jobs))


def _show(result: StudyResult) -> int:
    print(*result.findings, f"Report: {result.report}", sep="\n")
    if result.failures:
        print(f"nervure: failed, for the reasons above: {listing(result.failures)}", file=sys.stderr)
    return result.status
