"""Tables as people save them, and CSV that is safe to open in a spreadsheet."""

from __future__ import annotations

import csv
import re
import unicodedata
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nervure.core.arrays import Array, Floats, Ints
from nervure.core.errors import InputError, about, listing

if TYPE_CHECKING:
    import pandas as pd

# The header is looked for this far down, below titles and notes.
HEADER_ROWS = 60
# Rows become compact arrays in blocks, which spares memory and keeps the garbage collector idle.
BLOCK_ROWS = 500
DELIMITERS = ",;\t|"
TEXT = np.dtypes.StringDType()
_FLOATS = (float, np.floating)
csv.field_size_limit(2**31 - 1)  # the outline of a whole section is one cell
MISSING = ("", "na", "n/a", "nan", "#n/a", "null", "-")
# What people, and Fiji's Summarize, call a row that they add below the data, and how far from the end it may be.
SUMMARY_WORDS = ("total", "totals", "grand total", "sum", "mean", "average")
SUMMARY_ROWS = 8

# A spreadsheet runs a cell that starts like this. Leading apostrophes match too, so that escaping can be undone.
_FORMULA = re.compile(r"['\s]*[=+\-@]")
_NUMBER = r"[+-]?(?:(?:[1-9]\d{{0,2}}(?:[{0} ']\d{{3}})+|\d+)(?:[{1}]\d*)?|[{1}]\d+)(?:[eE][+-]?\d+)?"
_NUMERIC = re.compile(r"[-+\d.,' eE]*|NaN")
_WITH_MARK = {".": re.compile(_NUMBER.format(",", ".")), ",": re.compile(_NUMBER.format(".", ","))}


def column_key(header: str) -> str:
    """The name by which a column is asked for: ``"X (µm)"`` is ``"x_um"``."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", header).casefold().replace("μ", "u")).strip("_")


@dataclass(frozen=True, eq=False)
class Table:
    """The cells of a table as text, without surrounding blanks. Columns are found by `column_key`.

    Attributes
    ----------
    headers : tuple of str
        As written in the file.
    cells : tuple of (n,) arrays of str
        One for each header.
    rows : (n,) array
        The number that a spreadsheet shows beside each row, for messages.
    delimiter : str
        Empty for a workbook.
    """

    path: Path
    headers: tuple[str, ...]
    cells: tuple[Array, ...]
    rows: Ints
    delimiter: str

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, name: str) -> bool:
        return column_key(name) in self.columns

    @property
    def columns(self) -> list[str]:
        return [column_key(header) for header in self.headers]

    def text(self, name: str) -> Array:
        """A column's cells. An empty cell is an empty string."""
        found = [cells for key, cells in zip(self.columns, self.cells, strict=True) if key == column_key(name)]
        if not found:
            raise InputError(f"{self.path}: no column {name!r}; its columns are {listing(self.headers, 20)}")
        if len(found) > 1:
            raise InputError(f"{self.path}: {len(found)} columns are named {name!r}; rename all but one")
        return found[0]

    def numbers(self, name: str, *, missing: bool = False) -> Floats:
        """A column's finite numbers, with decimal points or commas. With `missing`, blanks and NA become NaN."""
        cells = self.text(name)
        try:
            values = cells.astype(float)
        except ValueError:
            values = self._parse(name, cells)
        else:
            values[np.strings.find(cells, "_") >= 0] = np.nan  # Python would read 1_2 as 12
            if self.delimiter not in ("", ",") and self._decimal_marks(self._head()) == {","}:
                values = self._parse(name, cells)
        bad = ~np.isfinite(values)
        if missing and bad.any():
            bad &= ~np.isin(np.strings.lower(cells), MISSING)
        if bad.any():
            raise InputError(
                f"{self.path}: column {name!r} needs a number in row {listing(self.rows[bad])}, "
                f"not {cells[bad][0][:40]!r}; correct or delete those rows"
            )
        return values

    def to_pandas(self) -> pd.DataFrame:
        """The text of the named columns under their keys, indexed by `rows`."""
        import pandas as pd

        return pd.DataFrame({key: self.text(key).tolist() for key in self.columns if key}, self.rows, dtype=str)

    def _head(self) -> list[str]:
        return [cell for cells in self.cells for cell in cells[:200].tolist()]

    @staticmethod
    def _decimal_marks(cells: Iterable[str]) -> set[str]:
        """The marks that some cell can only be using for decimals."""
        fits = ([mark for mark, form in _WITH_MARK.items() if form.fullmatch(cell)] for cell in cells)
        return {marks[0] for marks in fits if len(marks) == 1}

    def _parse(self, name: str, column: Array) -> Floats:
        cells = [unicodedata.normalize("NFKC", cell).replace("−", "-").replace("’", "'") for cell in column.tolist()]
        marks = self._decimal_marks(cells) or self._decimal_marks(self._head())
        numeric = [(row, c) for row, c in enumerate(cells) if any(form.fullmatch(c) for form in _WITH_MARK.values())]
        commas, points = ([row for row, cell in numeric if mark in cell] for mark in ",.")
        if not marks and self.delimiter == ";" and not points:
            marks = {","}
        # Beside decimal commas, 1.234 is as likely pasted from elsewhere as grouped, unless a 1.234,5 settles it.
        doubtful = commas if len(marks) != 1 else points if marks == {","} and not {*commas} & {*points} else []
        if doubtful:
            raise InputError(
                f"{self.path}: in column {name!r}, row {self.rows[doubtful[0]]}, {cells[doubtful[0]]!r} may "
                "mark decimals or thousands; save the table with one decimal mark and no thousands separator"
            )
        mark = marks.pop() if len(marks) == 1 else "."
        plain = str.maketrans({**dict.fromkeys(",. '"), mark: "."})
        return np.array([float(c.translate(plain)) if _WITH_MARK[mark].fullmatch(c) else np.nan for c in cells])


def read_table(path: str | Path, expected: Collection[str] = ()) -> Table:
    """Read a CSV, TSV or xlsx table.

    The delimiter, the sheet and the header's row are those that give most of the `expected` column names, or
    else most columns. Rows above the header and empty rows are skipped.
    """
    path, keys = Path(path), {column_key(name) for name in expected}
    with about(path):
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            return _collect(path, _sheet_rows(path, keys), keys, "")
        if path.suffix.lower() in (".xls", ".ods", ".numbers"):
            raise InputError("this kind of workbook is not read; save it as xlsx or CSV")
        try:
            with path.open(encoding="utf-8-sig", newline="") as file:
                head = list(islice(file, HEADER_ROWS))
                delimiter = max(DELIMITERS, key=lambda d: _find_header(csv.reader(head, delimiter=d), keys)[0])
                rows = csv.reader(chain(head, file), delimiter=delimiter, skipinitialspace=True, strict=True)
                return _collect(path, rows, keys, delimiter)
        except UnicodeDecodeError as error:
            raise InputError("this is not UTF-8 text; save it as 'CSV UTF-8' or xlsx") from error
        except csv.Error as error:
            raise InputError(f"this is not a well-formed table ({error}); look for a stray quotation mark") from error


def _find_header(rows: Iterable[Sequence[str]], keys: set[str]) -> tuple[tuple[int, int], int]:
    """The first of the rows most like a header: its score and its index."""
    scores = []
    for row in islice(rows, HEADER_ROWS):
        known = len(keys.intersection(map(column_key, row)))
        scores.append((known, 0 if known else len(row) * (sum(bool(cell.strip()) for cell in row) > 1)))
    if not any(map(any, scores)):
        return (0, 0), -1
    return max(scores), scores.index(max(scores))


def _sheet_rows(path: Path, keys: set[str]) -> Iterator[Sequence[str]]:
    from zipfile import BadZipFile

    import openpyxl

    sheets = {}
    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:  # it warns of styles that it skips
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some programs store a wrong size, which would cut the table short
                sheets[sheet.title] = [[_cell_text(cell) for cell in row] for row in sheet.iter_rows()]
    except (BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise InputError(f"this is not a readable xlsx workbook ({error}); save it again") from error
    scores = {title: _find_header(rows, keys)[0] for title, rows in sheets.items() if any(map(any, rows))}
    most = max((known for known, _ in scores.values()), default=0)
    titles = [title for title, (known, _) in scores.items() if known >= min(most, 2)]
    if len(titles) > 1:
        raise InputError(f"sheets {listing(titles)} each hold a table; join them, or save the one you mean as CSV")
    return iter(sheets[titles[0]] if titles else [])


def _cell_text(cell: Any) -> str:
    if cell.value is None:
        return ""
    if isinstance(cell.value, int) and set(cell.number_format) == {"0"}:  # an id shown as 007
        return str(cell.value).zfill(len(cell.number_format))
    return str(cell.value).removesuffix(" 00:00:00") if cell.is_date else str(cell.value)


def _collect(path: Path, rows: Iterator[Sequence[str]], keys: set[str], delimiter: str) -> Table:
    head = list(islice(rows, HEADER_ROWS))
    filled = [index for index, row in enumerate(head) if any(cell.strip() for cell in row)]
    if not filled:
        raise InputError("the table is empty; it needs a row of column names")
    start = max(_find_header(head, keys)[1], filled[0])
    headers = tuple(_unescape(np.strings.strip(np.array(head[start], TEXT))).tolist())
    body, first = chain(head[start + 1 :], rows), start + 2
    blocks: list[list[Array]] = [[np.empty(0, TEXT)] for _ in headers]
    numbers = [np.empty(0, int)]
    while block := list(islice(body, BLOCK_ROWS)):
        wide = [first + i for i, row in enumerate(block) if len(row) > len(headers) and any(row[len(headers) :])]
        if wide:
            raise InputError(
                f"row {listing(wide)} has more cells than the header in row {start + 1}; "
                "name every column, and put quotation marks around cells that hold the delimiter"
            )
        columns = islice(zip_longest(headers, *block, fillvalue=""), len(headers))
        cells = [np.strings.strip(np.array(column[1:], TEXT)) for column in columns]
        kept = np.flatnonzero(np.any([column != "" for column in cells], axis=0))
        for parts, column in zip(blocks, cells, strict=True):
            parts.append(_unescape(column if len(kept) == len(block) else column[kept]))
        numbers.append(first + kept)
        first += len(block)
    joined = tuple(np.concatenate(blocks.pop(0)) for _ in headers)  # each column's blocks are freed in turn
    table = Table(path, headers, joined, np.concatenate(numbers), delimiter)
    _refuse_summary(table)
    return table


def _refuse_summary(table: Table) -> None:
    """A last row of totals or means would pass for one more point or window."""
    for row in range(max(len(table) - SUMMARY_ROWS, 1), len(table)):
        words = [cells for cells in table.cells if cells[row] and not _NUMERIC.fullmatch(cells[row])]
        if len(words) != 1 or (word := words[0][row]).lower().rstrip(":") not in SUMMARY_WORDS:
            continue
        if np.count_nonzero(words[0] == word) == 1:  # an image of that name would stand beside each of its points
            raise InputError(
                f"row {table.rows[row]}, {word!r}, seems to sum up the rows above it; "
                "delete the rows that are not data, or else choose another name"
            )


def _unescape(cells: Array) -> Array:
    quoted = np.strings.startswith(cells, "'")
    if quoted.any():
        cells[quoted] = [cell[1:] if _FORMULA.match(cell) else cell for cell in cells[quoted].tolist()]
    return cells


def _escape(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    text = cell.replace("\r\n", "\n").replace("\r", "\n")  # an unquoted carriage return would start a row
    return f"'{text}" if _FORMULA.match(text) and not _WITH_MARK["."].fullmatch(text) else text


def write_table(path: str | Path, table: pd.DataFrame | Mapping[str, Any], *, digits: int | None = None) -> None:
    """Write columns as UTF-8 CSV, with no index and with NaN as an empty cell.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, which `read_table` removes.
    Floats read back exactly, unless rounded to `digits` significant digits.
    """
    columns = [_as_array(column) for _, column in table.items()]
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_escape, table))
        for start in range(0, max(map(len, columns), default=0), BLOCK_ROWS):
            cells = (_as_cells(column[start : start + BLOCK_ROWS], digits) for column in columns)
            writer.writerows(zip(*cells, strict=True))


def _as_array(column: Any) -> Array:
    # pandas has several kinds of missing value.
    if hasattr(column, "isna") and column.dtype not in (np.float32, np.float64):
        return np.where(column.isna(), np.array(None), column.astype(object))
    return np.asarray(column, object if isinstance(column, list | tuple) else None)


def _as_cells(values: Array, digits: int | None) -> Iterable[Any]:
    if values.dtype.kind in "iub":
        return list(values.tolist())
    if values.dtype.kind in "UT":
        texts = values.tolist()
        return map({text: _escape(text) for text in set(texts)}.get, texts)
    form = str if digits is None else f"{{:.{digits}g}}".format
    cells = values.tolist() if values.dtype == float else values
    return [(form(c) if c == c else "") if isinstance(c, _FLOATS) else _escape(c) for c in cells]
