"""Rows that name a table of points, and the numbers of all that was traced by hand."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from nervure.core.errors import InputError, listing
from nervure.core.pattern import PointPattern
from nervure.core.study import Sample, Study
from nervure.core.windows import Window
from nervure.io.points import WINDOWS, read_points, write_points
from nervure.io.results import SUMMARY, provenance, result_folder, write_json
from nervure.io.sheets import Row
from nervure.report.colours import KINDS
from nervure.report.layers import Marks
from nervure.report.overlay import save_overlay
from nervure.workflows.studies.stamps import signature


def windows_beside(row: Row, path: Path) -> dict[str, Path]:
    """The windows.csv that `read_points` takes for a points.csv when it is given none."""
    implied = row.source == "points" and path.stem == "points" and not {"window", "windows"} & {*row.options}
    return {"windows": path.with_name(WINDOWS)} if implied and path.with_name(WINDOWS).exists() else {}


def import_points(row: Row, inputs: Mapping[str, Path], folder: Path) -> None:
    """Write a row's points as a result folder."""
    path, window = inputs["file"], row.options.get("window")
    if window is None and "windows" not in inputs:
        raise InputError("points need the window in which they were looked for; add a column window or windows")
    study = _read(path, window, inputs.get("windows"), tuple(map(signature, inputs.values())))
    key = _own_sample(study, row)
    pattern = study.patterns[key]
    kinds = pattern.marks.get("kind", np.full(len(pattern), "end"))
    pattern = PointPattern(pattern.points, pattern.window, {**pattern.marks, "kind": kinds})
    counts = {kind: int((kinds == kind).sum()) for kind in KINDS}
    summary: dict[str, Any] = {"name": folder.name, "window_mm2": pattern.window.project().volume / 1e6}
    if row.analysis == "spines":
        summary["spines"] = len(pattern)
    else:
        summary["ends"] = counts["end"]
        if counts["base"] or not len(pattern):  # a table of ends alone says nothing of the trees
            summary |= {"trees": counts["base"], "branch_points": counts["branch"]}
    options = {"window": window and [window.low, window.high], "sample": key.name}
    summary["provenance"] = provenance("study", inputs, options)
    layers = [Marks(pattern.points[kinds == kind], colour, label=kind) for kind, (colour, _) in KINDS.items()]
    with result_folder(folder, "study") as staging:
        write_points(staging, pattern, name=folder.name)
        shown = [layer for layer in layers if len(layer.positions)]
        save_overlay(staging / "overlay.png", None, shown, title=f"{folder.name}: {len(pattern):,} points")
        write_json(staging / SUMMARY, summary)


@lru_cache(maxsize=2)
def _read(path: Path, window: Window | None, windows: Path | None, signatures: tuple[str, ...]) -> Study:
    """Many rows may name one table."""
    return read_points(path, window=window, windows=windows)


def _own_sample(study: Study, row: Row) -> Sample:
    """The only sample of a table, or else the one with the row's names."""
    wanted = row.key if row.named else row.key._replace(sample="")

    def fits(key: Sample) -> bool:
        return all(ours == theirs for ours, theirs in zip(wanted, key, strict=True) if ours and theirs)

    keys = [key for key in study.patterns if len(study) == 1 or fits(key)]
    if len(keys) != 1:
        offered = listing(key.name for key in keys or study.patterns)
        raise InputError(f"{len(keys)} of its samples fit {wanted.name}; name one of {offered} in the sheet's row")
    return keys[0]
