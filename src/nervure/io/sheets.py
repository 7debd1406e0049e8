"""The sample sheet of a study, checked whole."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

from nervure.core.errors import InputError, about, listing
from nervure.core.study import Sample, check_pairing, individuals, spelling
from nervure.io.sheet_cells import ANALYSES, OPTIONS, existing_path
from nervure.io.sheet_covariates import Covariate, read_covariates
from nervure.io.sheet_table import REQUIRED, SheetTable
from nervure.io.tables import MISSING, column_key

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")


@dataclass(frozen=True)
class Row:
    """One row of a sheet.

    Attributes
    ----------
    number : int
        As a spreadsheet shows it.
    file : str
        As written; `path` is where it was found.
    source : {"image", "swc", "points"}
    day, manual_count : float
        NaN where absent.
    options : mapping
        Those of `OPTIONS` that are filled in and apply to this row.
    individual : str
        Equal in all rows of one person or animal, and in no others.
    covariates : mapping
        The subject's; NaN or "" where unknown.
    named : bool
        False once a sample that the sheet does not name is called after its file.
    """

    number: int
    file: str
    path: Path
    source: str
    analysis: str
    key: Sample
    day: float
    manual_count: float
    options: Mapping[str, Any]
    individual: str
    covariates: Mapping[str, Covariate] = field(default_factory=dict)
    named: bool = True


@dataclass(frozen=True)
class Sheet:
    """`notes` says what a reader of the results must know, such as which columns were not used."""

    path: Path
    rows: tuple[Row, ...]
    covariates: tuple[str, ...]
    notes: tuple[str, ...]


def read_sheet(
    path: str | PathLike[str], covariates: Sequence[str] | None = None, *, paired: bool | None = None
) -> Sheet:
    """Read a CSV or xlsx sample sheet, or raise `SheetError` with all its faults.

    By default the `covariates` are age and sex. One subject name in several groups is one subject only if `paired`.
    """
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path}: this is a folder; draft a sample sheet for it with `nervure sheet`")
    table = SheetTable(path)
    rows = _rows(table)
    _check_spellings(rows, table)
    _check_repeats(rows, table)
    _check_gaps(rows, table)
    columns = read_covariates(table, [(row.key[:2], row.day) for row in rows], covariates)
    table.raise_faults()
    keys = [row.key for row in rows]
    with about(path):
        table.notes += check_pairing(keys, paired)
    filled = (
        replace(row, individual=individual, covariates={name: own[row.key[:2]] for name, own in columns.items()})
        for row, individual in zip(rows, individuals(keys, paired), strict=True)
    )
    return Sheet(path, tuple(filled), tuple(columns), tuple(table.notes))


def _rows(table: SheetTable) -> list[Row]:
    names = {name: [unicodedata.normalize("NFC", cell) for cell in table.text(name)] for name in Sample._fields}
    cells = {name: table.text(name) for name in (*REQUIRED, *OPTIONS) if name in table.headers}
    (days, bad_days), (counts, bad_counts) = table.quantities("day"), table.quantities("manual_count")
    for name, bad in (("day", bad_days), ("manual_count", bad_counts)):
        if bad:
            table.fault(f"{name} is not a number; give one, or leave the cell empty", *bad)
    rows = []
    idle: dict[str, bool] = {}
    for at, number in enumerate(table.numbers):
        own = {name: column[at] for name, column in cells.items()}
        for name in REQUIRED:
            if own.get(name) == "":
                table.fault(f"no {name}; fill in every cell, also where cells were merged", number)
        if counts[at] < 0:
            table.fault("manual_count is below 0", number)
        file, analysis = own.get("file", ""), _analysis(table, own.get("analysis", ""), number)
        path, source = _file(table, file, number)
        if (source, analysis) == ("swc", "spines"):
            table.fault("an SWC file holds no spines; name the image, and the SWC file under backbone", number)
        options = {}
        for name, option in OPTIONS.items():
            if own.get(name, "").casefold() in MISSING:
                continue
            idle.setdefault(name, True)
            if (analysis if source == "image" else source) in option.rows:
                idle[name], options[name] = False, _option(table, name, own[name], number)
            elif name == "exclude" and analysis != "skin":
                table.fault("exclude names a region of skin; to leave a sample out, delete its row", number)
        key = Sample(*(column[at] for column in names.values()))
        rows.append(Row(number, file, path, source, analysis, key, days[at], counts[at], options, key.subject))
    if unused := [table.headers[name] for name in idle if idle[name]]:
        table.notes.append(f"Column {listing(unused)} names an option that applies to no row, and was not used.")
    return rows


def _analysis(table: SheetTable, cell: str, number: int) -> str:
    analysis = {"spine": "spines"}.get(cell.casefold(), cell.casefold())
    if cell and analysis not in ANALYSES:
        table.fault(f"analysis {cell!r} is not one of {listing(ANALYSES)}", number)
    return analysis


def _file(table: SheetTable, cell: str, number: int) -> tuple[Path, str]:
    path = table.path.parent / cell.replace("\0", "")
    try:
        path = existing_path(cell, table.path.parent)
    except InputError as error:
        table.fault(f"file {error}", number)
    suffix = path.suffix.lower()
    return path, "swc" if suffix == ".swc" else "points" if suffix in TABLE_SUFFIXES else "image"


def _option(table: SheetTable, name: str, cell: str, number: int) -> Any:
    header = table.headers[name]
    if name == "channel" and cell.casefold() == "all":
        table.fault("channel all would pool different stains; name one channel", number)
    if column_key(header) == "side" and cell.casefold() in ("left", "right", "l", "r"):
        table.fault("side may be the body's or the picture's; name the column body_side or epidermis_side", number)
        return None
    try:
        return OPTIONS[name].read(cell, table.path.parent)
    except InputError as error:
        table.fault(f"{header} {error}", number)
        return None


def _check_spellings(rows: Iterable[Row], table: SheetTable) -> None:
    seen: dict[tuple[str, ...], str] = {}
    for row in rows:
        for level in ("group", "site", "subject"):
            name, within = getattr(row.key, level), row.key.group if level == "subject" else ""
            if (other := seen.setdefault((level, within, spelling(name)), name)) != name:
                table.fault(
                    f"{level} {name!r} differs from {other!r} only in case, spacing or a full stop; spell both alike",
                    row.number,
                )


def _check_gaps(rows: Sequence[Row], table: SheetTable) -> None:
    """A blank below a merged cell would pass for one more visit or site."""
    for name in ("day", "site"):
        cells = [(row, cell.casefold() not in MISSING) for row, cell in zip(rows, table.text(name), strict=True)]
        having = {(row.key[:2], row.analysis) for row, filled in cells if filled}
        if gaps := [row.number for row, filled in cells if not filled and (row.key[:2], row.analysis) in having]:
            table.fault(f"no {name}, though other rows of this subject have one; fill in every cell", *gaps)


def _check_repeats(rows: Iterable[Row], table: SheetTable) -> None:
    inputs: dict[object, int] = {}
    names: dict[object, int] = {}
    for row in rows:
        parts = [row.options.get(name) for name in ("channel", "time", "scene", "backbone", "epidermis", "root")]
        # One table may hold the points of many samples.
        what = (row.file and row.path.resolve(), row.analysis, *parts, row.source == "points" and row.key)
        name = (row.key, row.analysis, str(row.day))
        if row.file and (first := inputs.setdefault(what, row.number)) != row.number:
            table.fault(f"{row.file} is in row {first} too, and would count twice; delete one row", row.number)
        elif row.key.sample and (first := names.setdefault(name, row.number)) != row.number:
            table.fault(f"sample {row.key.name} is in row {first} too; give each sample its own name", row.number)
