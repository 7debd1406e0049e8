"""`sheet`: draft a sample sheet from a tree of folders."""

import logging
import os
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

from nervure.core.errors import InputError, listing
from nervure.core.study import Sample
from nervure.io.points import WINDOWS, natural_order
from nervure.io.results import MANIFEST
from nervure.io.sheet_cells import ANALYSES
from nervure.io.tables import write_table

_MICROSCOPES = (".lsm", ".czi", ".lif", ".nd2", ".oib", ".oif", ".ims")
SUFFIXES = (".tif", ".tiff", ".btf", *_MICROSCOPES, ".zarr", ".png", ".jpg", ".jpeg", ".swc")

logger = logging.getLogger(__name__)


def draft_sheet(folder: str | PathLike[str], out: str | PathLike[str], analysis: str | None = None) -> Path:
    """List the samples in ``folder/GROUP/SUBJECT/[SITE/]FILE`` in a new CSV file, or in ``out/sheet.csv``."""
    folder, out = Path(folder), Path(out)
    sheet = out if out.suffix.lower() == ".csv" else out / "sheet.csv"
    if analysis not in (None, *ANALYSES):
        raise InputError(f"the analysis is one of {listing(ANALYSES)}, not {analysis}")
    if out.suffix.lower() in (".xlsx", ".xls"):
        raise InputError(f"{out}: a draft is written as CSV, which a spreadsheet opens; end its name in .csv")
    if sheet.exists():
        raise InputError(f"{sheet}: this exists, and may hold your edits; name a new file")
    found = {path: path.relative_to(folder).parts[:-1] for path in _samples(folder, 0)}
    keys = {path: Sample(p[0], p[1], "".join(p[2:]), path.name) for path, p in found.items() if len(p) > 1}
    if not keys:
        raise InputError(f"{folder}: no images in GROUP/SUBJECT/ folders here; name the folder that holds the groups")
    if strays := sorted(path.relative_to(folder).as_posix() for path in found.keys() - keys.keys()):
        logger.warning("Left out, since they are in no subject's folder: %s.", listing(strays))
    paths = sorted(keys, key=lambda path: natural_order(keys[path]))
    sheet.parent.mkdir(parents=True, exist_ok=True)
    home, levels = sheet.parent.resolve(), ["group", "subject", *["site"] * any(key.site for key in keys.values())]
    columns = {
        "file": [Path(os.path.relpath(folder.resolve() / path.relative_to(folder), home)).as_posix() for path in paths],
        **{level: [getattr(keys[path], level) for path in paths] for level in levels},
        "analysis": [analysis or ""] * len(paths),
    }
    write_table(sheet, columns)
    subjects, groups = (len({key[:depth] for key in keys.values()}) for depth in (2, 1))
    todo = "Check it." if analysis else f"Fill in its column analysis with one of {listing(ANALYSES)}."
    logger.info("%s: %d samples of %d subjects in %d groups. %s", sheet, len(paths), subjects, groups, todo)
    return sheet


def _samples(folder: Path, depth: int) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name.startswith(".") or path.name == "__MACOSX":
            continue
        if path.suffix.lower() in SUFFIXES or (path.name == "points.csv" and path.with_name(WINDOWS).exists()):
            yield path
        elif path.is_dir() and not (path / MANIFEST).exists() and not path.name.endswith(".oif.files"):
            if depth < 3:
                yield from _samples(path, depth + 1)
            else:
                logger.warning("Left out, since it lies below GROUP/SUBJECT/SITE: %s.", path)
