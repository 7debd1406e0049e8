"""Studies of points, from tables and result folders, and as points.csv with windows.csv."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from nervure.core.arrays import stack_tables
from nervure.core.errors import InputError, about
from nervure.core.pattern import PointPattern
from nervure.core.study import Sample, Study, spelling
from nervure.core.windows import Window
from nervure.io.corrected import current_file, current_result, in_use, included, sample_of
from nervure.io.groups import Groups
from nervure.io.point_tables import LEVELS, Reading, Selection, read_point_table
from nervure.io.results import MANIFEST
from nervure.io.tables import column_key, write_table
from nervure.io.windows import window_columns

POINTS = "points.csv"
WINDOWS = "windows.csv"


def read_points(
    path: str | Path,
    *,
    window: Window | None = None,
    windows: str | Path | None = None,
    groups: str | Path | None = None,
    pixel_size: Sequence[float] | None = None,
    where: Mapping[str, str | Collection[str]] | None = None,
    columns: Mapping[str, str] | None = None,
    marks: Sequence[str] = (),
    sizes: Sequence[str] = (),
    project: bool = False,
    outside: Literal["refuse", "drop"] = "refuse",
    duplicates: Literal["refuse", "keep", "drop"] | None = None,
) -> Study:
    """Read points of every kind from a table, a result folder, or a folder of result folders.

    Samples come in the order of their names. Columns ``kind``, ``tree`` and ``order`` become marks.

    Parameters
    ----------
    window : Box or Polygon, optional
        One window for all samples.
    windows : path, optional
        A table of windows, or an ImageJ ROI or ROI set with `pixel_size`. By default the windows.csv beside a
        points.csv.
    groups : path, optional
        A table with the ``group``, ``subject`` and ``site`` of each result folder, by its ``name``.
    where : mapping of column to one value or several, optional
        Keeps the rows that match.
    columns : mapping of role to header, optional
        Such as ``{"x": "XM", "subject": "Cage"}``.
    marks, sizes : sequence of str
        More columns to keep as marks, of text and of numbers.
    project : bool
        Drops z.
    outside, duplicates : str
        What to do with points outside their window, and with repeated ones. Both are refused, except that
        repeats in nervure's own results are kept.
    """
    path, windows = Path(path), current_file(windows) if windows else None
    if outside not in ("refuse", "drop") or duplicates not in ("refuse", "keep", "drop", None):
        raise InputError("outside is 'refuse' or 'drop', and duplicates 'refuse', 'keep' or 'drop'")
    if window is not None and windows is not None:
        raise InputError("give one window or a file of windows, not both")
    wanted, roles = as_selection(where or {}), as_roles(columns or {})
    table_of_groups = None if groups is None else Groups(groups, roles)
    of_samples = {name: wanted.pop(name) for name in [*wanted] if table_of_groups and table_of_groups.has(name)}
    how = Reading(
        Selection(wanted),
        window=window,
        pixel_size=pixel_size,
        columns={role: name for role, name in roles.items() if not (table_of_groups and table_of_groups.has(name))},
        marks=marks,
        sizes=sizes,
        project=project,
        outside=outside,
    )
    patterns: dict[Sample, PointPattern] = {}
    for folder_name, table in find_results(path, POINTS).items():
        beside = table.with_name(WINDOWS) if table.stem == "points" and table.with_name(WINDOWS).exists() else None
        repeats = duplicates or ("keep" if table.with_name(MANIFEST).exists() else "refuse")
        found = read_point_table(table, replace(how, windows=windows or beside, duplicates=repeats))
        for key, pattern in found.items():
            name = folder_name if len(found) == 1 and folder_name else "/".join(filter(None, [folder_name, key.sample]))
            patterns[key._replace(sample=name)] = pattern
    with about(path):
        how.selection.check()
    return Study(in_order(path, table_of_groups.assign(patterns, of_samples) if table_of_groups else patterns))


def as_selection(where: Mapping[str, str | Collection[str]]) -> dict[str, Collection[str]]:
    return {column_key(name): [values] if isinstance(values, str) else values for name, values in where.items()}


def as_roles(columns: Mapping[str, str]) -> dict[str, str]:
    return {column_key(role).removesuffix("_um"): name for role, name in columns.items()}


def in_order[T](path: Path, samples: Mapping[Sample, T]) -> dict[Sample, T]:
    """The samples read from `path`, with their names checked and sorted."""
    with about(path):
        if not samples:
            raise InputError("no sample matches the selection; check the values given to --where")
        _check_names(samples)
    return {key: samples[key] for key in sorted(samples, key=natural_order)}


def find_results(path: Path, name: str) -> dict[str, Path]:
    """A file itself, the file `name` in a folder, or else those below it, by their folders' relative paths.

    A corrected sample gives its corrected file, and an excluded or outdated one none.
    """
    if not path.is_dir():
        return {"": current_file(path)}
    if (path / name).is_file():
        return {"": current_result(path) / name}
    below = (file.parent.relative_to(path) for file in sorted(path.rglob(name)))
    visible = (path / folder for folder in below if not any(part.startswith(".") for part in folder.parts))
    if not (folders := [folder for folder in visible if sample_of(folder) == folder]):
        raise InputError(f"{path}: no {name} in this folder or below it; name a table or a result folder")
    if not (folders := included(in_use(folders))):
        raise InputError(
            f"{path}: every sample here is left out; include some again with `nervure review`, or in the sheet"
        )
    return {folder.relative_to(path).as_posix(): current_result(folder) / name for folder in folders}


def natural_order(key: Sample) -> list[tuple[list[str], str]]:
    """Sorts "s2" before "s10"."""
    return [([part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)], name) for name in key]


def _check_names(keys: Collection[Sample]) -> None:
    for level in ("group", "site", "subject"):
        spellings: dict[tuple[str, ...], str] = {}
        for key in keys:
            name, within = getattr(key, level), key.group if level == "subject" else ""
            if (other := spellings.setdefault((within, spelling(name)), name)) != name:
                raise InputError(
                    f"{level}s {other!r} and {name!r} differ only in case, spacing or a full stop; spell them alike"
                )


def write_points(folder: Path, points: Study | PointPattern, *, name: str = "") -> None:
    """Write points.csv, with a column for each mark, and windows.csv. `name` is a lone pattern's sample."""
    patterns = points.patterns if isinstance(points, Study) else {Sample(sample=name or "1"): points}
    levels = [level for level in LEVELS if level == "sample" or any(getattr(key, level) for key in patterns)]
    tables, windows = [], []
    for key, pattern in patterns.items():
        names = {level: getattr(key, level) for level in levels}
        axes = {f"{axis}_um": column for axis, column in zip("xyz", pattern.points.T, strict=False)}
        tables.append({**axes, **{level: np.full(len(pattern), names[level]) for level in names}, **pattern.marks})
        windows.append({column: [value] for column, value in (names | window_columns(pattern.window)).items()})
    write_table(folder / POINTS, stack_tables(tables))
    write_table(folder / WINDOWS, stack_tables(windows))
