"""A sample sheet's table under nervure's column names, and the faults found in it."""

import math
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from nervure.core.errors import InputError, listing
from nervure.core.study import Sample
from nervure.io.point_tables import ALIASES
from nervure.io.sheet_cells import OPTIONS
from nervure.io.tables import Table, read_table

REQUIRED = ("file", "group", "subject", "analysis")
COLUMNS = (*REQUIRED, "site", "sample", "day", "manual_count", *OPTIONS)
OTHER_HEADERS = {
    **{level: ALIASES[level] for level in Sample._fields},
    "file": ["filename", "file_name", "file_path", "path", "image"],
    "day": ["days"],
    "voxel_size": ["voxel_size_um", "voxel_um", "pixel_size", "pixel_size_um"],
    "epidermis_side": ["side"],
}
_NO_SLIPS = ("strain", "mode")  # columns in their own right, however like stain and model


class SheetError(InputError):
    """Every fault of a sheet. `faults` has a line for each."""

    def __init__(self, *faults: str) -> None:
        super().__init__("\n".join(faults))
        self.faults = faults


class SheetTable:
    """Collects `notes`, and faults until `raise_faults`. `numbers` are the rows', and `extras` the unknown columns."""

    def __init__(self, path: Path) -> None:
        table = read_table(path, [*COLUMNS, *(name for names in OTHER_HEADERS.values() for name in names)])
        self.path, self.numbers = path, table.rows.tolist()
        self.notes: list[str] = []
        self._faults: dict[str, list[int]] = {}
        keys = table.columns
        for name, others in OTHER_HEADERS.items():
            if name not in keys and (found := [key for key in others if key in keys]):
                keys[keys.index(found[0])] = name
        self.headers = dict(zip(keys, table.headers, strict=True))
        for key in dict.fromkeys(key for key in keys if key and keys.count(key) > 1):
            self.fault(f"{keys.count(key)} columns are named {self.headers[key]!r}; rename all but one")
        cells = {key: column for key, column in zip(keys, table.cells, strict=True) if key}
        self._table = replace(table, headers=tuple(cells), cells=tuple(cells.values()))
        self.extras = [key for key in cells if key not in COLUMNS]
        self._check_headers()

    def _check_headers(self) -> None:
        absent = [name for name in COLUMNS if name not in self.headers]
        meant = {key: get_close_matches(key, absent, 1, 0.84) for key in self.extras}
        for key, names in meant.items():
            if names and key not in _NO_SLIPS:
                self.fault(f"column {self.headers[key]!r} is not known; spell it {names[0]}, or give it another name")
        for name in REQUIRED:
            if name in absent and [name] not in meant.values():
                self.fault(f"no column {name}; a sheet needs {listing(REQUIRED)}")
        if not self.numbers:
            self.fault("it has no rows under its header; add one for each image")

    def fault(self, message: str, *rows: int) -> None:
        self._faults.setdefault(message, []).extend(rows)

    def raise_faults(self) -> None:
        lines = []
        for message, rows in sorted(self._faults.items(), key=lambda fault: min(fault[1], default=0)):
            place = f"row {listing(sorted(set(rows)), len(rows))}: " if rows else ""
            lines.append(" ".join(f"{self.path}: {place}{message}".split()))
        if lines:
            raise SheetError(*lines)

    def text(self, name: str) -> list[str]:
        return self._table.text(name).tolist() if name in self._table else [""] * len(self.numbers)

    def quantities(self, name: str) -> tuple[list[float], list[int]]:
        """A column's numbers, with NaN for blanks, and the rows whose cells are not numbers."""
        if name not in self._table:
            return [math.nan] * len(self.numbers), []
        try:
            return self._table.numbers(name, missing=True).tolist(), []
        except InputError as error:
            whole = str(error).removeprefix(f"{self.path}: ")
        cells, bad = self._table.text(name), []
        for at, number in enumerate(self.numbers):
            try:
                Table(self.path, (name,), (cells[at : at + 1],), self._table.rows[:1], ";").numbers(name, missing=True)
            except InputError:
                bad.append(number)
        if not bad:
            self.fault(whole)
        return [math.nan] * len(self.numbers), bad
