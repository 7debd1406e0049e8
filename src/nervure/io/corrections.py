"""corrections.json: a person's edits, one to a line."""

from __future__ import annotations

import json
import logging
import math
import os
from collections.abc import Sequence
from dataclasses import MISSING, asdict, fields, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nervure.core.errors import InputError, about, listing
from nervure.core.version import FORMAT_VERSION
from nervure.edits.types import EDITS, Corrections, Edit, LinkSpines, UnlinkSpines
from nervure.io.corrected import CORRECTIONS
from nervure.io.results import SUMMARY, check_format, read_json, read_summary, replacing

if TYPE_CHECKING:
    from nervure.spines.tracks import Link

logger = logging.getLogger(__name__)


def read_corrections(folder: str | PathLike[str]) -> Corrections:
    """The corrections of a sample's result folder, as they are stored; empty if it has none."""
    path = Path(folder, CORRECTIONS)
    if not path.exists():
        return Corrections()
    content = read_json(path)
    check_format(path, content.get("format_version"))
    with about(path):
        size, entries = content.get("voxel_size_um"), content.get("edits")
        if not isinstance(entries, list):
            raise InputError('"edits" must be a list; restore the file')
        if size is not None and not (isinstance(size, list) and len(size) in (2, 3) and all(map(_is_length, size))):
            raise InputError(f'"voxel_size_um" is two or three positive numbers, or null, not {size}')
        edits = tuple(_edit(number, entry) for number, entry in enumerate(entries, 1))
    return Corrections(edits, tuple(size) if size else None, content.get("image_sha256"))


def _is_length(value: object) -> bool:
    return isinstance(value, int | float) and 0 < value < math.inf


def _edit(number: int, entry: Any) -> Edit:
    with about(f"edit {number}"):
        values = dict(entry) if isinstance(entry, dict) else {}
        if (kind := str(values.pop("edit", None))) not in EDITS:
            raise InputError(f'"edit" is one of {listing(EDITS, len(EDITS))}, not {kind}')
        known = fields(EDITS[kind])
        if not {f.name for f in known if f.default is MISSING} <= set(values) <= {f.name for f in known}:
            raise InputError(f"{kind} takes {listing(f.name for f in known)}, not {listing(values) or 'nothing'}")
        return EDITS[kind](**values)


def write_corrections(folder: str | PathLike[str], corrections: Corrections) -> None:
    """Replace a folder's corrections in one step, so that a crash leaves either the old or the new."""
    heading = {
        "format_version": FORMAT_VERSION,
        "voxel_size_um": corrections.voxel_size,
        "image_sha256": corrections.image_sha256,
    }
    lines = [f"  {json.dumps(key)}: {json.dumps(value)}," for key, value in heading.items()]
    edits = ",\n".join(
        f"    {json.dumps({'edit': e.kind(), **asdict(e)}, ensure_ascii=False)}" for e in corrections.edits
    )
    with replacing(Path(folder, CORRECTIONS)) as partial, partial.open("w", encoding="utf-8", newline="\n") as file:
        file.write("\n".join(filter(None, ["{", *lines, '  "edits": [', edits, "  ]", "}\n"])))
        file.flush()
        os.fsync(file.fileno())


def store_edits(folder: Path, before: Corrections, now: Corrections) -> Corrections:
    """Store the edits of a review that began with `before`, and keep whatever others have stored since."""
    stored = read_corrections(folder).at_voxel_size(now.voxel_size)
    if stored.edits != before.edits:
        theirs = [edit for edit in stored.edits if edit not in before.edits and edit not in now.edits]
        ours = [edit for edit in now.edits if edit in stored.edits or edit not in before.edits]
        now = replace(now, edits=(*ours, *theirs))
    now = replace(now, voxel_size=stored.voxel_size)
    write_corrections(folder, now)
    return now


def corrections_for(folder: Path) -> Corrections:
    """A folder's corrections at the voxel size of the result that is in it now."""
    field = read_summary(folder).get("field") if (folder / SUMMARY).exists() else None
    return read_corrections(folder).at_voxel_size(field and field["voxel_size"])


def read_links(folders: Sequence[Path], corrections: Sequence[Corrections] | None = None) -> list[Link]:
    """The links that people made between these time points, from their folders or from unsaved `corrections`."""
    from nervure.spines.tracks import Link

    times, links, outside = {folder.resolve(): time for time, folder in enumerate(folders)}, [], 0
    for time, (folder, own) in enumerate(zip(folders, corrections or map(corrections_for, folders), strict=True)):
        for edit in (edit for edit in own.edits if isinstance(edit, LinkSpines)):
            if (other := times.get((folder / edit.other).resolve())) is None:
                outside += 1
                continue
            here, there = ((point[0], point[1], [*point, 0.0][2]) for point in (edit.at, edit.other_at))
            links.append(Link(other, there, time, here, same=not isinstance(edit, UnlinkSpines)))
    if outside:
        logger.warning("%d links made in review lead to folders outside this series, and were left out.", outside)
    return links
