"""A table that says whose each result folder is."""

import logging
from collections.abc import Collection, Mapping
from pathlib import Path

from nervure.core.errors import InputError, about, listing
from nervure.core.study import Sample
from nervure.io.point_tables import LEVELS, Selection, find_roles
from nervure.io.tables import read_table


class Groups:
    """The `group`, `subject` and `site` of each sample, by its `name`. A study's samples.csv is such a table."""

    def __init__(self, path: str | Path, columns: Mapping[str, str]) -> None:
        self.table = read_table(path, ["name", *LEVELS, *columns.values()])
        with about(path):
            self._roles = find_roles(self.table, columns)
            key = "name" if "name" in self.table else self._roles.get("sample")
            if key is None or not {"group", "subject"} & {*self._roles}:
                raise InputError("this needs a column name, for the result folders, and a column group or subject")
            names = self.table.text(key).tolist()
            if blank := self.table.rows[self.table.text(key) == ""].tolist():
                raise InputError(f"row {listing(blank)} has no name; give that of a result folder")
            self._rows = {name: row for row, name in enumerate(names)}
            if repeated := [name for row, name in enumerate(names) if self._rows[name] != row]:
                raise InputError(f"{listing(map(repr, repeated))} is listed twice; keep one row for each sample")

    def has(self, column: str) -> bool:
        return self._roles.get(column, column) in self.table

    def assign[T](self, found: Mapping[Sample, T], where: Mapping[str, Collection[str]]) -> dict[Sample, T]:
        """The samples that `where` lets through, under the names that the table gives them."""
        levels = {level: self.table.text(self._roles[level]) for level in LEVELS[:-1] if level in self._roles}
        selection, names, assigned = Selection(where), [key.sample for key in found], {}
        with about(self.table.path):
            if len(set(names)) < len(names) or "" in names:
                raise InputError("the samples have no names of their own; give a folder of result folders")
            if absent := [name for name in names if name not in self._rows]:
                raise InputError(f"no row has the name {listing(absent)}; list every sample")
            chosen = selection.rows(self.table, self._roles)
            selection.check()
            for key, item in found.items():
                if chosen[row := self._rows[key.sample]]:
                    own = {level: str(cells[row]) for level, cells in levels.items()}
                    if blank := [level for level, name in own.items() if not name and level != "site"]:
                        raise InputError(f"row {self.table.rows[row]} has no {blank[0]}; fill in every cell")
                    assigned[key._replace(**own)] = item
        if lost := sorted({name for name, row in self._rows.items() if chosen[row]} - set(names)):
            logging.getLogger(__name__).warning("%s: there is no result for %s.", self.table.path.name, listing(lost))
        return assigned
