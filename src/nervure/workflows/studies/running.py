"""`study`: from a sample sheet to a report."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from filelock import FileLock, Timeout

from nervure.core.errors import InputError, listing
from nervure.groups.subjects import grouped, subject_measures
from nervure.io.corrected import record_in_use
from nervure.io.images import ALL, ImageOptions
from nervure.io.results import MANIFEST, SUMMARY, provenance, read_summary, require_room, result_folder, write_json
from nervure.io.sheets import Sheet, read_sheet
from nervure.report.findings import default_title
from nervure.workflows.studies.analysing import analyse_all, stop_if_disk_full
from nervure.workflows.studies.cautions import flag_copies, flag_outliers, study_cautions
from nervure.workflows.studies.comparing import compare_strata
from nervure.workflows.studies.planning import SAMPLES, plan
from nervure.workflows.studies.reporting import REPORT, TABLES, write_report, write_tables
from nervure.workflows.studies.results import SampleResult, collect, fail_repeats
from nervure.workflows.studies.series import TRACKS, track_all
from nervure.workflows.studies.stamps import STATE, clear_stamp, digest, read_stamp, sweep, write_stamp
from nervure.workflows.studies.tables import sample_rows
from nervure.workflows.workers import Workers, start_workers

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class StudyOptions:
    """The options of `nervure study`.

    Attributes
    ----------
    image : ImageOptions
        For the images whose cells in the sheet are empty.
    covariates : sequence of str, optional
        The columns to adjust for; by default age and sex.
    paired : bool, optional
        One subject name in several groups is one subject. By default it is not, and the report says so.
    reference : str, optional
        Compares each group with this one alone. By default every two groups are compared.
    models : bool
        Fits and checks the nerve models where the data allow.
    title : str, optional
        Of the report. By default it names the groups.
    remarks : sequence of str
        Added to the report's cautions.
    """

    image: ImageOptions = ImageOptions()  # noqa: RUF009 (it is frozen)
    covariates: Sequence[str] | None = None
    paired: bool | None = None
    reference: str | None = None
    models: bool = True
    seed: int = 0
    title: str | None = None
    remarks: Sequence[str] = ()


@dataclass(frozen=True)
class StudyResult:
    """`failures` maps each sample or step that failed to the cause. `status` is the command's exit status."""

    report: Path
    findings: tuple[str, ...]
    failures: Mapping[str, str]
    status: int


def run_study(
    sheet: str | PathLike[str],
    out: str | PathLike[str],
    options: StudyOptions | None = None,
    *,
    jobs: int | None = 1,
    scheduler: str | None = None,
    workers: Workers | None = None,
) -> StudyResult:
    """Analyse what changed since the last run, compare the groups, and write the tables and report.html to `out`.

    The work is shared among `jobs` local processes, those of a Dask `scheduler`, or `workers` that already run.
    A fault in the sheet raises `SheetError` before any work. A sample that fails is in the result's `failures`.
    """
    options, folder = options or StudyOptions(), Path(out).resolve()
    table = read_sheet(sheet, options.covariates, paired=options.paired)
    _check_call(table, Path(out), options)
    for note in table.notes:
        logger.warning("%s", note)
    if table.covariates:
        logger.info("Adjusting for %s; --covariates chooses others, or none.", listing(table.covariates, 20))
    try:
        with nullcontext(workers) if workers else start_workers(jobs, scheduler) as team, _alone_in(folder):
            (folder / SAMPLES).mkdir(exist_ok=True)
            planned = plan(table, folder, options.image)
            results = list(map(collect, planned, analyse_all(planned, team), strict=True))
            fail_repeats(results)
            record_in_use(folder / SAMPLES, (each.job.name for each in results if each.status != "failed"))
            notes, failures = track_all(results, folder, team)
            sweep(folder)
            logger.info("Comparing the groups.")
            _summarise(table, folder, results, [*options.remarks, *table.notes, *notes], failures, options, team)
            summary = read_summary(folder)
    except OSError as error:
        stop_if_disk_full(error)
        raise
    failed = [each for each in results if each.status == "failed"]
    for each in failed:
        logger.error("Row %d, %s: %s", each.job.row.number, each.job.row.file, each.reason)
    for step, reason in summary["failed_steps"].items():
        logger.error("%s: %s", step, reason)
    status = 1 if summary["failed_steps"] or not all(each.expected for each in failed) else 2 if failed else 0
    reasons = {each.job.name: each.reason for each in failed} | summary["failed_steps"]
    return StudyResult(Path(out, REPORT), tuple(summary["findings"]), reasons, status)


def _check_call(sheet: Sheet, out: Path, options: StudyOptions) -> None:
    groups = dict.fromkeys(row.key.group for row in sheet.rows)
    if options.reference not in (None, *groups):
        raise InputError(f"--reference {options.reference} is no group of the sheet; choose from {listing(groups)}")
    if options.seed < 0:
        raise InputError("--seed takes a number from 0")
    if str(options.image.channel).casefold() == ALL:
        raise InputError("--channel all would pool different stains; name one channel")
    require_room(out, "study")
    # The check of the finished result would find this too, but only after all the work.
    if not (out / MANIFEST).exists() and (
        taken := [name for name in (*TABLES, REPORT, SUMMARY) if (out / name).exists()]
    ):
        raise InputError(f"{out}: nervure did not write its {listing(taken)}; choose another output folder")


@contextmanager
def _alone_in(out: Path) -> Iterator[None]:
    """The system releases this lock when its process ends, however that happens."""
    (out / STATE).mkdir(parents=True, exist_ok=True)
    lock = FileLock(out / STATE / "lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        logger.warning("Another run is writing to %s; waiting for it to end.", out)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _summarise(
    sheet: Sheet,
    out: Path,
    results: Sequence[SampleResult],
    notes: Sequence[str],
    failed_series: Mapping[str, str],
    options: StudyOptions,
    workers: Workers,
) -> None:
    """Write the tables, comparisons and report, unless they were made from these very results."""
    usable = [each for each in results if each.status == "ok"]
    strata = grouped(usable, lambda each: each.observation.stratum)
    measures = {
        stratum: subject_measures([each.observation for each in own], options.paired) for stratum, own in strata.items()
    }
    for stratum, own in strata.items():
        flag_copies(own)
        for primary in measures[stratum][:1]:
            flag_outliers(own, primary.measure)
    cautions = [*notes, *study_cautions(strata, results, out)]
    settings = {"covariates": sheet.covariates} | {n: getattr(options, n) for n in ("paired", "reference", "models")}
    made = provenance("study", {"sheet": sheet.path}, settings, seed=options.seed)
    request = digest(made, options.title, cautions, sample_rows(results), [each.fingerprint for each in usable])
    if not failed_series and read_stamp(out, request):
        return
    clear_stamp(out)
    groups = list(dict.fromkeys([*filter(None, [options.reference]), *(row.key.group for row in sheet.rows)]))
    with result_folder(out, "study") as staging:
        sections, failures = compare_strata(
            strata,
            measures,
            groups,
            staging,
            workers,
            reference=options.reference,
            models=options.models,
            seed=options.seed,
        )
        failures = {f"Tracking {name}": reason for name, reason in failed_series.items()} | failures
        write_tables(staging, results, sections)
        title = options.title or default_title(groups)
        found = write_report(
            staging,
            results,
            sections,
            workers,
            title=title,
            groups=groups,
            cautions=cautions,
            failures=failures,
            seed=options.seed,
            tracks=out / TRACKS,
        )
        summary = {
            "findings": found,
            "differences": sum(hypothesis.rejected for section in sections for hypothesis in section.hypotheses),
            "tests": sum(len(section.hypotheses) for section in sections),
            "cautions": cautions,
            "samples": len(results),
            **{
                status: [each.job.name for each in results if each.status == status]
                for status in ("failed", "excluded")
            },
            "failed_steps": failures,
            "corrections": sum(each.corrections["applied"] for each in usable),
        }
        write_json(staging / SUMMARY, summary | {"provenance": made})
    if not failures:
        write_stamp(out, request)
