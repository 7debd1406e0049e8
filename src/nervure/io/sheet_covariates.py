"""Which further columns of a sample sheet are adjusted for, and each subject's value in them."""

import math
import re
from collections.abc import Sequence

from nervure.core.errors import listing
from nervure.io.sheet_table import SheetTable
from nervure.io.tables import MISSING, column_key

type Covariate = float | str
type Subject = tuple[str, ...]

# No disease or treatment changes these. Any other column may follow from the group, and would then hide its effect.
_BY_DEFAULT = re.compile(r"(age|sex|gender)(_in|_years?|_yrs?|_y|_months?|_weeks?|_days?|_m_f|_f_m)*")
_SEXES = {"female": "f", "male": "m"}


def read_covariates(
    table: SheetTable, visits: Sequence[tuple[Subject, float]], named: Sequence[str] | None
) -> dict[str, dict[Subject, Covariate]]:
    """The `named` columns, or else age and sex, by subject. `visits` holds each row's subject and day."""
    filled = [key for key in table.extras if any(table.text(key))]
    keys = list(filter(_BY_DEFAULT.fullmatch, filled) if named is None else dict.fromkeys(map(column_key, named)))
    for key in keys:
        if key not in filled:
            table.fault(f"no further column {key} to use as a covariate; it has {listing(filled) or 'none'}")
    if named is None and (unused := [table.headers[key] for key in filled if key not in keys]):
        table.notes.append(f"Column {listing(unused)} was not used; --covariates names the columns to adjust for.")
    return {key: _by_subject(table, visits, key) for key in keys if key in filled}


def _by_subject(table: SheetTable, visits: Sequence[tuple[Subject, float]], key: str) -> dict[Subject, Covariate]:
    """A number may change from day to day, and gives its mean. NaN or "" stand for no value."""

    def fault(doubt: str, *rows: int) -> None:
        table.fault(f"{table.headers[key]} {doubt}; correct it, or leave it out with --covariates", *rows)

    texts = ["" if cell.casefold() in MISSING else cell.casefold() for cell in table.text(key)]
    numbers, bad = table.quantities(key)
    numeric = 2 * len(bad) <= sum(map(bool, texts))
    if numeric and bad:
        fault("mixes numbers and text", *bad)
    cells: Sequence[Covariate] = numbers if numeric else [_SEXES.get(text, text) for text in texts]
    by_day: dict[Subject, dict[str, Covariate]] = {subject: {} for subject, _ in visits}
    for number, (subject, day), cell in zip(table.numbers, visits, cells, strict=True):
        if cell == cell and cell != "" and by_day[subject].setdefault(str(day) * numeric, cell) != cell:
            fault("differs between the rows of one subject", number)
    if not numeric:
        return {subject: own.get("", "") for subject, own in by_day.items()}
    return {s: math.fsum(map(float, own.values())) / len(own) if own else math.nan for s, own in by_day.items()}
