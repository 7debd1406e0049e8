"""Each sample's numbers as they stand: read from its result folder, with a person's corrections."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from nervure.core.errors import InputError, listing
from nervure.groups.measures import COUNTED, SPINE_CLASSES, SPINE_SIZES, Stratum
from nervure.groups.subjects import Observation, grouped
from nervure.io.corrected import current_result, exclusion, fingerprint
from nervure.io.networks import SPINES
from nervure.io.points import POINTS
from nervure.io.results import edited_files, read_summary
from nervure.io.tables import read_table
from nervure.io.traces import TRACE
from nervure.workflows.corrections import EDITED_TABLE, apply_corrections
from nervure.workflows.studies.analysing import Stamp, kept_notices, stop_if_disk_full, without_paths
from nervure.workflows.studies.planning import Job

# Taken from summary.json as they are.
FIGURES = (
    *("length_um", "trees", "branches", "branch_points", "ends", "base_points", "spines"),
    *("mean_branch_length_um", "mean_angle_deg", "mean_degree", "junction_length_mm", "area_mm2", "density"),
    *("length_per_volume_mm_per_mm3", "territory_share", "epidermal_thickness_um"),
)
SATURATED_SHARE = 0.2  # of the traced fibres
FAINT = 2.0  # noise deviations: below this the tracer starts to lose fibres


@dataclass
class SampleResult:
    """One sample of a study.

    Attributes
    ----------
    status : {"ok", "failed", "excluded"}
    reason : str
        Why it failed or was excluded.
    expected : bool
        False for a failure that is no fault of the input.
    folder : Path
        Of the result as it stands, corrected or not.
    fingerprint : str
        Changes with the result and with its corrections.
    doubts : list of str
        Reasons to look at its overlay.
    automatic_count : float
        What `manual_count` is compared with, before any correction.
    series : str
        The name of the time series that it was tracked in.
    edited_table : bool
        Whether a person changed its spines.csv.
    """

    job: Job
    folder: Path
    status: str = "ok"
    reason: str = ""
    expected: bool = True
    stratum: Stratum | None = None
    values: dict[str, float] = field(default_factory=dict)
    summary: Mapping[str, Any] = field(default_factory=dict)
    fingerprint: str = ""
    doubts: list[str] = field(default_factory=list)
    automatic_count: float = math.nan
    series: str = ""
    edited_table: bool = False

    @property
    def observation(self) -> Observation:
        row = self.job.row
        assert self.stratum
        return Observation(row.key, self.stratum, self.values, None if math.isnan(row.day) else row.day, row.covariates)

    @property
    def corrections(self) -> Mapping[str, Any]:
        return self.summary.get("corrections") or {"applied": 0, "kinds": {}, "unfit": []}


def collect(job: Job, outcome: Stamp | Exception) -> SampleResult:
    """Never raises for a fault of this one sample."""
    try:
        if (reason := exclusion(job.folder)) is not None:
            return SampleResult(job, job.folder, "excluded", reason or "no reason given")
        if isinstance(outcome, Exception):
            raise outcome
        with kept_notices():  # the summary has them too
            corrected = apply_corrections(job.folder)
        return _read(job, outcome, corrected)
    except Exception as error:
        stop_if_disk_full(error)
        return SampleResult(job, job.folder, "failed", without_paths(explain(error), job), is_expected(error))


def fail_repeats(results: list[SampleResult]) -> None:
    """Fail the rows that take one and the same sample from a table of points, which would count it several times."""
    rows = [at for at, each in enumerate(results) if each.status == "ok" and each.job.row.source == "points"]

    def taken(at: int) -> tuple[Path, str, str]:
        row = results[at].job.row
        return row.path, row.analysis, results[at].summary["provenance"]["options"]["sample"]

    for same in grouped(rows, taken).values():
        numbers = listing(results[at].job.row.number for at in same)
        reason = f"rows {numbers} would all take the same points; give the table a column subject or sample to match"
        for at in same if len(same) > 1 else ():
            results[at] = SampleResult(results[at].job, results[at].folder, "failed", reason)


def is_expected(error: Exception) -> bool:
    return isinstance(error, InputError | FileNotFoundError | IsADirectoryError | PermissionError | MemoryError)


def explain(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "out of memory; crop the image, or use fewer --jobs"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) if isinstance(error, InputError | OSError) else f"{type(error).__name__}: {error}"


def _read(job: Job, stamp: Stamp, corrected: Mapping[str, Any] | None) -> SampleResult:
    row, automatic, folder = job.row, read_summary(job.folder), current_result(job.folder)
    summary = corrected or automatic
    values = {name: float(summary[name]) for name in FIGURES if summary.get(name) is not None}
    geometry = ""
    if area := _area(job, summary):
        values["field_mm2"] = area
    if row.analysis == "spines":
        values |= _spine_values(folder) if row.source == "image" else {}
        values |= {"length_um": row.options["dendrite_length_um"]} if "dendrite_length_um" in row.options else {}
    elif row.analysis == "skin":
        geometry = summary.get("geometry") or _complete_by_hand(job, values)
    values |= ratios(values, row.analysis, geometry, row.source)
    values |= {name: stamp[name] for name in ("saturated_share", "signal_to_noise") if stamp.get(name) is not None}
    dark_fibres = summary.get("bright_field") or row.options.get("invert") or row.options.get("bright_field")
    stratum = Stratum(row.analysis, row.key.site, "bright-field" if dark_fibres else "fluorescence", geometry)
    result = SampleResult(job, folder, stratum=stratum, values=values, summary=summary)
    result.fingerprint = fingerprint(job.folder) + (fingerprint(folder) if corrected else "")
    counted = COUNTED[row.analysis][0]
    count = automatic.get(counted, values.get(counted, math.nan))
    result.automatic_count = automatic.get(EDITED_TABLE, {}).get("automatic_spines", count)
    result.edited_table = any(EDITED_TABLE in each for each in (automatic, summary))
    result.doubts = _doubts(result, stamp)
    return result


def _area(job: Job, summary: Mapping[str, Any]) -> float | None:
    """In mm², of the field seen from above."""
    if box := summary.get("field"):
        return float(np.prod(np.subtract(box["high"], box["low"])[:2])) / 1e6
    window = job.row.options.get("window")
    return job.row.options.get("area_mm2") or (window.project().volume / 1e6 if window else summary.get("window_mm2"))


def _spine_values(folder: Path) -> dict[str, float]:
    """The mean sizes, and the shares of the classes."""
    table = read_table(folder / SPINES, ["x_um", "y_um"])
    values = {}
    for column, measure in SPINE_SIZES.items():
        if column in table and np.isfinite(sizes := table.numbers(column, missing=True)).any():
            values[measure.name] = float(np.nanmean(sizes))
    if "class" in table and (classes := [name.casefold() for name in table.text("class").tolist() if name]):
        values |= {measure.name: classes.count(name) / len(classes) for name, measure in SPINE_CLASSES.items()}
    return values


def _complete_by_hand(job: Job, values: dict[str, float]) -> str:
    """Take each root of a hand-made trace for a crossing, and the extent from the sheet. Returns the geometry."""
    if "trees" in values:
        values["base_points"] = values["trees"]
    if "junction_length_mm" in job.row.options:
        values["junction_length_mm"] = job.row.options["junction_length_mm"]
        return "section"
    if "field_mm2" in values:
        values["area_mm2"] = values["field_mm2"]
        return "above"
    return "flat"


def ratios(values: Mapping[str, float], analysis: str, geometry: str, source: str) -> dict[str, float]:
    """The measures that are one total over another."""
    extent = {"section": "junction_length_mm", "above": "area_mm2"}.get(geometry, "field_mm2")
    parts = {
        "end_density": ("ends", extent, 1),
        "branching_density": ("branch_points", "length_um", 100),
        "length_density": ("length_um", "field_mm2", 1e-3),
    }
    if analysis == "spines":
        parts = {"density": ("spines", "length_um", 1)}
    elif analysis == "skin":
        parts |= {
            "ends_per_tree": ("ends", "base_points", 1),
            "length_per_tree_um": ("length_um", "base_points", 1),
            "branch_points_per_tree": ("branch_points", "base_points", 1),
        }
        if source != "image":  # an image's own analysis knows when there is no density
            parts["density"] = ("base_points", extent, 1)
        elif geometry != "flat" and "density" not in values:
            del parts["end_density"]
    return {
        name: scale * values[above] / values[below]
        for name, (above, below, scale) in parts.items()
        if above in values and values.get(below)
    }


def _doubts(result: SampleResult, stamp: Stamp) -> list[str]:
    values, row, unfit = result.values, result.job.row, len(result.corrections["unfit"])
    saturated, signal = values.get("saturated_share", 0), values.get("signal_to_noise", math.inf)
    changed = listing(edited_files(result.folder, [TRACE, POINTS]))
    checks = {
        f"its {changed} was changed by hand, which its measures do not follow; correct it in review": changed,
        f"saturated: {saturated:.0%} of the traced fibres are at the brightest value": saturated > SATURATED_SHARE,
        f"low signal: fibres stand {signal:.1f} noise deviations above the ground": signal < FAINT,
        "nothing was traced: the sample may be empty, or its signal too low": values.get("length_um") == 0,
        f"{unfit} of its corrections no longer fit": unfit > 0,
        "its corrections were made on another image file": result.corrections.get("image_changed"),
        "its coordinates were taken as voxels": row.source == "swc" and "voxel_size" in row.options,
    }
    return [doubt for doubt, applies in checks.items() if applies] + list(stamp["notices"])
