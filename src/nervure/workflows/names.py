"""Names for the result folders of inputs, distinct on any file system."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path


def unique_names(paths: Sequence[Path]) -> list[str]:
    """Each file's name without its extension. Equal names gain their folders, then their extensions, then a number."""
    whole = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100 (a link keeps its own name)
    names = [_stem(path) for path in whole]
    groups: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        groups.setdefault(name_key(name), []).append(at)
    for rows in groups.values():
        if len(rows) == 1:
            continue
        common = len(Path(os.path.commonpath([whole[row].parent for row in rows])).parts)
        for row in rows:
            names[row] = "_".join([*whole[row].parent.parts[common:], names[row]])
        counts = Counter(name_key(names[row]) for row in rows)
        for row in rows:
            if counts[name_key(names[row])] > 1:
                names[row] += whole[row].suffix.replace(".", "_")
    return numbered(names)


def _stem(path: Path) -> str:
    stem = path.name if path.is_dir() and path.suffix.lower() != ".zarr" else path.stem
    name = re.sub(r"\.ome$", "", stem, flags=re.IGNORECASE)
    return name.lstrip(". ") or "image"  # readers of results pass over hidden folders


def name_key(name: str) -> str:
    """Names that a case-blind file system takes for one."""
    return unicodedata.normalize("NFC", name).casefold()


def numbered(names: list[str]) -> list[str]:
    """Add a number to each name that repeats an earlier one."""
    reserved, taken, result = set(map(name_key, names)), set(), []
    for name in names:
        unique, number = name, 1
        while name_key(unique) in taken or (number > 1 and name_key(unique) in reserved):
            number += 1
            unique = f"{name}_{number}"
        taken.add(name_key(unique))
        result.append(unique)
    return result
