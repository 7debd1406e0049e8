"""SWC files: every dialect in, the standard out."""

import logging
import re
from os import PathLike
from pathlib import Path

import numpy as np

from nervure.core.arrays import Array, Bools, Floats, Ints
from nervure.core.errors import InputError, about, listing
from nervure.core.forest import Forest, Kind, in_cycles

COLUMNS = "id type x y z radius parent"
# MorphIO, and NeuroM through it, know no higher type.
HIGHEST_TYPE = 19
LARGEST = 1e12  # µm; no unit makes a neuron this large
_STANDARD_ROW = np.dtype([("id", "i8"), ("type", "i8"), ("lengths", "f8", 4), ("parent", "i8")])
# A comment that keeps the true type of the nodes from one id to another, where strict readers would refuse it.
_TRUE_TYPE = re.compile(r"# nervure: nodes (\d{1,15}) to (\d{1,15}) have type (-?\d{1,15})\n")

logger = logging.getLogger(__name__)


def read_swc(path: str | PathLike[str]) -> Forest:
    """Read an SWC file, whose coordinates are taken to be in µm. Nodes keep the order of their lines.

    Fields may be parted by spaces, tabs, commas or semicolons. Ids may come in any order, and columns after
    the seventh are ignored.
    """
    with about(path):
        text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
        if not text.strip():
            raise InputError("the file is empty; export it again")
        table = _table(text)
        if not len(table):
            return Forest.empty()

        def refuse(bad: Bools, fault: str) -> None:
            if bad.any():
                lines = _tidied(text)[1][bad.reshape(len(bad), -1).any(axis=1)]
                raise InputError(f"{'lines' if len(lines) > 1 else 'line'} {listing(lines)}: {fault}")

        refuse(~np.isfinite(table), "a value is NaN or infinite; correct it")
        refuse(np.abs(table[:, 2:6]) > LARGEST, f"a length is over {LARGEST:g} µm; correct it")
        whole = table[:, [0, 1, 6]]
        refuse(
            (whole != np.round(whole)) | (np.abs(whole) >= 2**53),
            f"id, type and parent must be whole numbers of up to 15 digits; the columns are: {COLUMNS}",
        )
        ids, kinds, parent_ids = whole.T.astype(np.int64, order="C")
        order = np.argsort(ids, kind="stable")
        rising = ids[order]
        refuse(
            np.isin(ids, rising[1:][np.diff(rising) == 0]), "the same id is used more than once; give each node its own"
        )
        parents = order[np.searchsorted(rising, parent_ids).clip(max=len(ids) - 1)]
        found = ids[parents] == parent_ids
        # Some programs mark a root by parent 0, which they can do only if no node has that id.
        refuse(~found & (parent_ids > 0), "the parent is not in the file, which may be cut short; use -1 for a root")
        parents = np.where(found & (parent_ids >= 0), parents, -1)
        refuse(in_cycles(parents), "the parents run in a cycle and reach no root; give one node the parent -1")
        radii = table[:, 5]
        refuse((radii < 0) & (radii != -1), "the radius is negative; correct it")
        if (radii < 0).any():
            logger.warning("%s: the radius -1, which stands for unknown, is read as 0", path)
        for first, last, kind in _TRUE_TYPE.findall(text):
            kinds[order[slice(*np.searchsorted(rising, [int(first), int(last) + 1]))]] = int(kind)
        return Forest(table[:, 2:5], radii.clip(min=0), kinds, parents)


def _table(text: str) -> Floats:
    """The first seven columns. A file that is not in the standard form is tidied and read again."""
    if not re.search(r"^[ \t]*[0-9]", text, re.MULTILINE):
        return _tidied(text)[0]
    try:
        rows = np.loadtxt(text.split("\n"), _STANDARD_ROW, usecols=range(7), ndmin=1)
    except ValueError:
        return _tidied(text)[0]
    return np.column_stack([rows[name] for name in ("id", "type", "lengths", "parent")])


def _tidied(text: str) -> tuple[Floats, Ints]:
    """The first seven columns of any dialect, and each row's line number."""
    every = [line.partition("#")[0].strip(' \t,;"\x1a') for line in text.split("\n")]
    numbers = np.flatnonzero([bool(line.strip()) for line in every])
    if len(numbers) and _is_header(every[numbers[0]]):
        numbers = numbers[1:]
    if not len(numbers):
        return np.empty((0, 7)), numbers
    fields = every[numbers[0]].replace(";", " ").split()
    # Where seven fields stand apart without any comma, a comma is a decimal mark.
    comma = "." if len(fields) >= 7 and all(field == field.strip(",") for field in fields) else " "
    body = "\n".join([every[number] for number in numbers.tolist()]).replace('"', "")
    if gap := re.search(r"[,;] *[,;]", body) if "," in body or ";" in body else None:
        start = body.rfind("\n", 0, gap.start()) + 1
        if len(re.split(r"[,;]", body[start : gap.start()])) < 7:
            line = numbers[body.count("\n", 0, start)] + 1
            raise InputError(f"line {line}: a field is empty; the columns are: {COLUMNS}")
    rows = body.replace(";", " ").replace(",", comma).split("\n")
    try:
        return _parse(rows), numbers + 1
    except ValueError:
        low, high = 0, len(rows)
        while high - low > 1:  # halve the rows until the first bad one is left
            middle = (low + high) // 2
            try:
                _parse(rows[low:middle])
                low = middle
            except ValueError:
                high = middle
        raise InputError(
            f"line {numbers[low] + 1}: expected seven numbers ({COLUMNS}), not {every[numbers[low]][:60]!r}; "
            "correct the line, or save the file again as SWC in UTF-8"
        ) from None


def _parse(rows: list[str]) -> Floats:
    return np.loadtxt(rows, usecols=range(7), ndmin=2, comments=None)


def _is_header(line: str) -> bool:
    names = re.split(r'[\s,;"]+', line.lower())
    return len(names) >= 7 and [name[:1] for name in names[2:6]] == ["x", "y", "z", "r"]


def write_swc(path: str | PathLike[str], forest: Forest) -> None:
    """Write standard SWC: ids from 1, parents before their children, seven columns, µm.

    Strict readers allow one soma in a file, at a root, and one type along a branch. Other types are written
    as those readers need them, with the true ones in comments from which `read_swc` restores them.
    """
    forest = forest.sorted()
    kinds = _standard_kinds(forest)
    ids = np.arange(1, len(forest) + 1)
    parents = np.where(forest.parents < 0, -1, forest.parents + 1)
    columns: list[Array] = [ids, kinds, *(forest.positions + 0.0).T, forest.radii, parents]
    # Runs of rows that have one true type and were changed.
    changed = kinds != forest.kinds
    starts = np.flatnonzero(np.r_[True, (np.diff(changed) | (np.diff(forest.kinds) != 0))][: len(forest)])
    with Path(path).open("w", encoding="ascii", newline="\n") as file:
        file.write(f"# Written by nervure. Lengths are in micrometres.\n# {COLUMNS}\n")
        for start, stop in zip(starts, [*starts[1:], len(forest)], strict=False):
            if changed[start]:
                file.write(f"# nervure: nodes {start + 1} to {stop} have type {forest.kinds[start]}\n")
        rows = zip(*(column.tolist() for column in columns), strict=True)
        file.writelines(map("%d %d %.4f %.4f %.4f %.4f %d\n".__mod__, rows))


def _standard_kinds(forest: Forest) -> Ints:
    if not len(forest):
        return forest.kinds
    is_soma, parents = forest.kinds == Kind.SOMA, forest.parents
    soma = np.zeros(len(forest), bool)
    for root in forest.roots[is_soma[forest.roots]][:1]:
        soma = (forest.trees == forest.trees[root]) & (forest.accumulate(~is_soma) == 0)
        forks = np.bincount(parents[soma & (parents >= 0)], minlength=len(forest)) > 1
        # A soma is a point, a chain, or NeuroMorpho's three points.
        if forks.any() and not (soma.sum() == 3 and forks[root]):
            soma = np.arange(len(forest)) == root
    usable = ~is_soma & (forest.kinds > 0) & (forest.kinds <= HIGHEST_TYPE)
    kinds = np.where(usable, forest.kinds, Kind.DENDRITE)
    # A branch takes the type of its first node that has a usable one.
    begins = (parents < 0) | soma[parents] | (forest.child_counts[parents] > 1)
    branches = Forest(forest.positions, forest.radii, kinds, np.where(begins, -1, parents))
    first = np.flatnonzero(usable)[::-1]
    of_branch = np.full(len(branches.roots), Kind.DENDRITE)
    of_branch[branches.trees[first]] = kinds[first]
    return np.where(soma, Kind.SOMA, of_branch[branches.trees])
