"""One table of points, joined to its windows."""

import logging
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from nervure.core.arrays import Array, Bools, Floats, Ints
from nervure.core.errors import InputError, about, listing
from nervure.core.pattern import PointPattern, repeats
from nervure.core.study import Sample
from nervure.core.windows import Window
from nervure.io.results import MANIFEST
from nervure.io.tables import Table, column_key, read_table
from nervure.io.windows import BOUNDS, roi_windows, windows_in

logger = logging.getLogger(__name__)

LEVELS = Sample._fields
_SUBJECT_WORDS = ("subject", "patient", "participant", "donor", "animal", "mouse", "rat")
# Other headers that fill a role whose own column is absent. Missing a subject column would treat samples as
# independent, so its usual names are all known.
ALIASES = {
    **{axis: [f"{axis}_{unit}" for unit in ("um", "micron", "microns")] for axis in "xyz"},
    **{level: [f"{level}_id", f"{level}id"] for level in LEVELS},
    "subject": [word + end for word in _SUBJECT_WORDS for end in ("", "_id", "id")][1:],
    **{mark: [] for mark in ("kind", "tree", "order")},
}
# Headers of columns that tell one image from another. Points of several images must not be laid over each other.
_IMAGE_WORDS = ("image", "file", "filename", "stack", "section", "biopsy", "label", "day", "time", "timepoint")


class Selection:
    """The values asked of each column. It remembers what the tables held, so that a mistyped value is noticed."""

    def __init__(self, where: Mapping[str, Collection[str]]) -> None:
        self.where = where
        self._held: dict[str, set[str]] = {name: set() for name in where}

    def rows(self, table: Table, roles: Mapping[str, str], among: Collection[str] | None = None) -> Bools:
        """The rows that match in those of the columns that the table has."""
        chosen = np.ones(len(table), bool)
        for name in self.where if among is None else among:
            if roles.get(name, name) in table:
                cells = table.text(roles.get(name, name))
                cells = np.strings.lower(cells) if name == "kind" else cells
                self._held[name].update(cells.tolist())
                chosen &= np.any([cells == value for value in self._values(name)], axis=0)
        return chosen

    def check(self) -> None:
        """Refuse a value that no row had."""
        for name, held in self._held.items():
            if held and (absent := [value for value in self._values(name) if value not in held]):
                raise InputError(f"no row has {name} {absent[0]!r}; give --where one of {listing(sorted(held))}")

    def _values(self, name: str) -> list[str]:
        return [value.lower() if name == "kind" else value for value in self.where[name]]


@dataclass(frozen=True)
class Reading:
    """How to read a table of points: see `read_points`."""

    selection: Selection
    window: Window | None = None
    windows: Path | None = None
    pixel_size: Sequence[float] | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    marks: Sequence[str] = ()
    sizes: Sequence[str] = ()
    project: bool = False
    outside: Literal["refuse", "drop"] = "refuse"
    duplicates: Literal["refuse", "keep", "drop"] = "refuse"

    @property
    def where(self) -> Mapping[str, Collection[str]]:
        return self.selection.where


class _Part(NamedTuple):
    """A sample's rows in the table, their points and its window, with equally many axes."""

    rows: Ints
    points: Floats
    window: Window


def read_point_table(path: Path, how: Reading) -> dict[Sample, PointPattern]:
    """The patterns of one table, with an empty one for each sample that only its windows list."""
    table = read_table(path, _expected(how, "xyz"))
    with about(path):
        roles = find_roles(table, how.columns)
        _check_roles(table, roles, how)
        listed, windows, wanted = _listed_windows(how, roles)
        if unknown := [name for name in how.where if roles.get(name, name) not in table and name not in listed]:
            raise InputError(f"no column {listing(unknown)} to select by; the columns are {listing(table.headers, 20)}")
        chosen = how.selection.rows(table, roles)
        axes = [table.numbers(roles[axis], missing=how.project and axis == "z") for axis in "xyz" if axis in roles]
        points, marks = np.column_stack(axes), _marks(table, roles, how)
        samples = _join(table, roles, listed, len(windows), chosen)
        # A column such as "day" describes whole samples: those that it rules out are absent, and not empty.
        whole = [name for name in how.where if _describes_samples(name, table, samples)]
        present, parts = how.selection.rows(table, roles, whole), {}
        for key, row, members in samples:
            named = all(getattr(key, level) in how.where[level] for level in LEVELS if level in how.where)
            if named and wanted[row] and present[members].all():
                rows = members[chosen[members]]
                with about(f"sample {key.name}") if any(key) else nullcontext():
                    parts[key] = _Part(rows, *_matched(points[rows], how.window or windows[row], how.project))
        used = {*roles.values(), *map(column_key, [*how.marks, *how.sizes, *how.where]), "z", "z_um", "height_um", ""}
        unused = [header for header in table.headers if column_key(header) not in used]
        _refuse_overlaid(table, unused, parts.values())
        kept = _kept(table, points, marks, parts.values(), how)
    if unused and not ("sample" in roles and "subject" in roles) and not path.with_name(MANIFEST).exists():
        logger.info("%s: not using %s; --column can name a subject or sample.", path.name, listing(unused))
    if roles.get("subject", "subject") != "subject" and "subject" not in how.columns:
        logger.info("%s: column %s names the subjects.", path.name, roles["subject"])
    return {
        key: PointPattern(own[kept[rows]], window, {name: values[rows[kept[rows]]] for name, values in marks.items()})
        for key, (rows, own, window) in parts.items()
    }


def _expected(how: Reading, roles: Collection[str]) -> list[str]:
    return [name for role in [*roles, *LEVELS] for name in [role, *ALIASES.get(role, [])]] + [*how.columns.values()]


def find_roles(table: Table, columns: Mapping[str, str]) -> dict[str, str]:
    """The key of the column that plays each role."""
    roles = {role: column_key(name) for role, name in columns.items() if name in table}
    for role, aliases in ALIASES.items():
        free = [name for name in [role, *aliases] if name in table and name not in roles.values()]
        if role in roles or not free:
            continue
        if role in "xyz" and len(free) > 1:  # beside x_um, a plain x is in pixels
            free = free[1:]
        if len(free) > 1 and role not in free:
            raise InputError(f"{listing(free)} could each be the {role}; choose with --column {role}={free[0]}")
        if len(table) == 0 or (table.text(free[0]) != "").any():
            roles[role] = free[0]
    return roles


def _check_roles(table: Table, roles: Mapping[str, str], how: Reading) -> None:
    if unknown := [role for role in how.columns if role not in ALIASES]:
        raise InputError(f"a column cannot stand for {listing(unknown)}; choose from {listing(ALIASES, 20)}")
    if absent := [name for role, name in how.columns.items() if name not in table and role not in LEVELS]:
        raise InputError(f"no column {listing(absent)}; the columns are {listing(table.headers, 20)}")
    if "x" not in roles or "y" not in roles:
        raise InputError(
            f"no columns x_um and y_um (or x and y) among {listing(table.headers, 20)}; "
            "name them, in µm, with --column x=NAME --column y=NAME"
        )
    if "z" not in roles and not how.project and (depths := [key for key in table.columns if key.startswith("z_")]):
        raise InputError(f"if {depths[0]} is the depth in µm, give --column z={depths[0]}; if not, --project")


def _listed_windows(how: Reading, roles: Mapping[str, str]) -> tuple[dict[str, list[str]], Sequence[Window], Bools]:
    """The text columns that say whose the windows are, the windows, and which of them `how.where` lets through."""
    listed: dict[str, list[str]] = {}
    windows: Sequence[Window]
    wanted = None
    if how.windows is None:
        if how.window is None:
            raise InputError(
                "the window in which points were looked for is not known, and is never guessed; "
                "give --window X0,X1,Y0,Y1[,Z0,Z1] or --windows FILE"
            )
        windows = [how.window]
    elif how.windows.suffix.lower() in (".roi", ".zip"):
        if how.pixel_size is None:
            raise InputError(f"{how.windows.name} is in pixels; give their size in µm with --pixel-size")
        named = roi_windows(how.windows, how.pixel_size)
        listed, windows = {"sample": list(named)} if len(named) > 1 else {}, list(named.values())
    else:
        table = read_table(how.windows, _expected(how, [*BOUNDS, "wkt"]))
        own = find_roles(table, how.columns)
        listed = {level: table.text(own[level]).tolist() for level in LEVELS if level in own}
        listed |= {name: [] for name in how.where if name in table and name not in listed}
        windows, wanted = windows_in(table), how.selection.rows(table, own)
    if absent := [name for role, name in how.columns.items() if role not in roles and role not in listed]:
        raise InputError(f"no column {listing(absent)} here or among the windows; check its spelling")
    return listed, windows, np.ones(len(windows), bool) if wanted is None else wanted


def _describes_samples(name: str, table: Table, samples: Sequence[tuple[Sample, int, Ints]]) -> bool:
    if name in ALIASES or name not in table:
        return False
    cells = table.text(name)
    return all((cells[members] == cells[members[:1]]).all() for _, _, members in samples)


def _join(
    table: Table, roles: Mapping[str, str], listed: Mapping[str, list[str]], windows: int, chosen: Bools
) -> list[tuple[Sample, int, Ints]]:
    """Each sample, with its row among the windows and its rows in the table."""
    own, theirs = [level for level in LEVELS if level in roles], [level for level in LEVELS if listed.get(level)]
    shared = [level for level in own if level in theirs]
    rows_by_name: dict[tuple[str, ...], list[int]] = {}
    for row in range(windows):
        rows_by_name.setdefault(tuple(listed[level][row] for level in shared), []).append(row)
    joined, unused = [], set(range(windows))
    for members in _split([table.text(roles[level]) for level in own], len(table)):
        names = {level: str(table.text(roles[level])[members[0]]) for level in own}
        rows = rows_by_name.get(tuple(names[level] for level in shared), [])
        blank = [level for level in own if not names[level] and level != "site" and not (rows and level in shared)]
        if len(rows) == 1 and not blank:
            unused.discard(rows[0])
            joined.append((Sample(**{level: listed[level][rows[0]] for level in theirs} | names), rows[0], members))
        elif chosen[members].any():
            place = f"row {listing(table.rows[members], 4)}"
            if blank:
                raise InputError(f"{place} has no {blank[0]}; fill in every cell, also where cells were merged")
            if rows:
                raise InputError(f"{place} matches {len(rows)} windows; give both tables a sample column")
            raise InputError(
                f"{place} belongs to {Sample(**names).name}, which has no window; add one, or spell the names alike"
            )
    groups = {key.subject: key.group for key, _, _ in joined if key.subject}
    for row in sorted(unused):
        key = Sample(**{level: listed[level][row] for level in theirs})
        if "group" not in theirs:
            key = key._replace(group=groups.get(key.subject, ""))
        if len(table) and any(level != "site" and not getattr(key, level) for level in own):
            logger.warning("%s has a window but no points; give the windows its group and subject.", key.name)
        joined.append((key, row, np.empty(0, int)))
    if len({key for key, _, _ in joined}) < len(joined):
        raise InputError("two windows are listed for one sample; keep one row for each")
    return joined


def _split(columns: Sequence[Array], size: int) -> list[Ints]:
    """The rows of each combination of names."""
    codes = np.zeros(size, np.int64)
    if columns and size:
        # Samples mostly come in runs of rows, so only the first row of each run is looked up.
        starts = np.flatnonzero(np.append(True, np.any([cells[1:] != cells[:-1] for cells in columns], axis=0)))
        seen: dict[tuple[str, ...], int] = {}
        names = zip(*(cells[starts].tolist() for cells in columns), strict=True)
        codes = np.repeat([seen.setdefault(name, len(seen)) for name in names], np.diff(starts, append=size))
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1]) if size else []


def _marks(table: Table, roles: Mapping[str, str], how: Reading) -> dict[str, Array]:
    def text(name: str) -> Array:
        cells = table.text(name)
        return cells.astype(f"U{np.strings.str_len(cells).max(initial=1)}")

    marks = {role: text(roles[role]) for role in ("kind", "tree") if role in roles}
    if "kind" in marks:
        if (blank := marks["kind"] == "").any():
            raise InputError(f"row {listing(table.rows[blank])} has no kind; fill in base, branch, end or cut")
        marks["kind"] = np.strings.lower(marks["kind"])
    if "order" in roles:
        marks["order"] = table.numbers(roles["order"], missing=True)
    if "height_um" in table and (table.text("height_um") != "").all():  # over the junction, for the model of depths
        marks["height_um"] = table.numbers("height_um")
    return {name: text(name) for name in how.marks} | {name: table.numbers(name) for name in how.sizes} | marks


def _matched(points: Floats, window: Window, project: bool) -> tuple[Floats, Window]:
    flat = points.shape[1] == 3 and bool((points[:, 2] == points[:1, 2]).all())
    if project or (flat and window.ndim == 2):
        points, window = points[:, :2], window.project()
    if len(points) and points.shape[1] != window.ndim:
        raise InputError(f"{points.shape[1]}D points have a {window.ndim}D window; match them, or use --project")
    return points.reshape(len(points), window.ndim), window


def _refuse_overlaid(table: Table, unused: Sequence[str], parts: Collection[_Part]) -> None:
    """Refuse a sample whose rows an unused column assigns to several images."""
    for header in unused:
        if column_key(header).removesuffix("_id").removesuffix("_name") in _IMAGE_WORDS:
            cells = table.text(header)
            for part in parts:
                names = sorted(set(cells[part.rows].tolist()) - {""})
                if 1 < len(names) <= len(part.rows) / 2:  # Fiji may give each point a label of its own
                    raise InputError(
                        f"one sample has points of {header} {listing(names, 3)}; part them with --column "
                        f"sample={header}, choose with --where, or rename the column if they share one image"
                    )


def _kept(table: Table, points: Floats, marks: Mapping[str, Array], parts: Collection[_Part], how: Reading) -> Bools:
    """The rows left once points outside their window and repeated ones are dealt with, in all samples at once."""
    outside, repeated = np.zeros((2, len(table)), bool)
    labels = [marks[name] for name in ("kind", "tree") if name in marks]
    for rows, own, window in parts:
        outside[rows] = ~window.contains(own)
        repeated[rows] = repeats(points[rows], *(label[rows] for label in labels)) & ~outside[rows]
    away = f"row {listing(table.rows[outside], 20)} lies outside the window"
    twice = f"row {listing(table.rows[repeated], 20)} duplicates an earlier point"
    if outside.any() and how.outside == "refuse":
        raise InputError(f"{away}; check the window and the units, or use --outside drop")
    if repeated.any() and how.duplicates == "refuse":
        raise InputError(f"{twice}; delete it, or use --duplicates keep or --duplicates drop")
    if outside.any():
        logger.warning("Left out: %s.", away)
    if repeated.any():
        logger.warning("%s: %s.", "Left out" if how.duplicates == "drop" else "Kept", twice)
    return np.asarray(~outside & ~(repeated & (how.duplicates == "drop")))
