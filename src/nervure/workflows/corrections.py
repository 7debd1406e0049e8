"""Store a person's corrections in a result folder, and keep its corrected copy up to date."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nervure.core.errors import listing
from nervure.io.corrected import CORRECTED, exclusion, fingerprint, is_applied, is_corrected, sample_of
from nervure.io.networks import SPINES
from nervure.io.results import (
    MANIFEST,
    SUMMARY,
    command_of,
    edited_files,
    file_hash,
    read_summary,
    result_folder,
    write_json,
)

if TYPE_CHECKING:
    from nervure.edits.types import Edit

# In a summary that follows a spines.csv which a person changed: that file's hash, and the count before.
EDITED_TABLE = "edited_table"
# What is made from spines.csv, beside the summary.
_FROM_TABLE = ("dendrites.csv", "labels.tif", "rois.zip", "overlay.png")

logger = logging.getLogger(__name__)


def correct(folder: str | PathLike[str], edits: Iterable[Edit]) -> dict[str, Any] | None:
    """Add edits to a sample's corrections and apply them. Returns what `apply_corrections` does."""
    from nervure.io.corrections import corrections_for, write_corrections

    folder = sample_of(Path(folder))
    source = read_summary(folder)["provenance"]["inputs"].get("image", {})
    stored = corrections_for(folder)
    write_corrections(folder, replace(stored, edits=(*stored.edits, *edits), image_sha256=source.get("sha256")))
    return apply_corrections(folder)


def apply_corrections(folder: str | PathLike[str], *, images: Path | None = None) -> dict[str, Any] | None:
    """Bring ``folder/corrected`` up to date, and return its summary.

    Returns None for a sample that has no corrections or is excluded, which keeps no such copy. In either folder, the
    files made from spines.csv follow an edit of that table. An image that has moved is looked for in `images`.
    """
    folder = Path(folder)
    if not (excluded := exclusion(folder) is not None):
        _follow_table(folder, images)
    if excluded or not is_corrected(folder):
        _remove_copy(folder)
        if excluded:
            logger.info("%s: this sample is excluded, as decided in review.", folder)
        return None
    if not is_applied(folder):
        _write_copy(folder, images)
    _follow_table(folder / CORRECTED, images)
    return read_summary(folder / CORRECTED)


def _follow_table(folder: Path, images: Path | None) -> None:
    """Write again what is made from spines.csv, if a person changed it. The table itself is left as they saved it."""
    if not (folder / SPINES).is_file() or (command := command_of(folder)) is None:
        return
    before = read_summary(folder)
    followed = before.pop(EDITED_TABLE, {"sha256": None, "automatic_spines": before["spines"]})
    table = file_hash(folder / SPINES) if edited_files(folder, [SPINES]) else None
    if table == followed["sha256"]:
        return
    from nervure.workflows.reopening import reopen

    sample = reopen(folder, images)
    # A file that a person changed too stays theirs.
    wanted = set(_FROM_TABLE) - set(edited_files(folder, _FROM_TABLE))
    with result_folder(folder, command, update=True) as staging:
        summary = before | sample.write(staging, sample.automatic)
        for path in [path for path in staging.iterdir() if path.name not in wanted]:
            path.unlink()
        write_json(staging / SUMMARY, summary | ({EDITED_TABLE: followed | {"sha256": table}} if table else {}))
    logger.info("%s: its summary and pictures now follow %s, with %d spines.", folder, SPINES, summary["spines"])


def _write_copy(folder: Path, images: Path | None) -> None:
    # Every analysis imports this module, and these load all three.
    from nervure.io.corrections import read_corrections
    from nervure.workflows.reopening import reopen

    # Taken first, so that a change to the folder from now on leaves the copy marked as out of date.
    made_from = fingerprint(folder)
    corrections, sample = read_corrections(folder), reopen(folder, images)
    corrected = sample.editor(corrections).current
    changed = corrections.image_sha256 not in (None, sample.blank.image_sha256)
    counts: dict[str, Any] = corrected.summary() | {"image_changed": changed, "made_from": made_from}
    with result_folder(folder / CORRECTED, "review") as staging:
        summary = sample.stored.summary | sample.write(staging, corrected.result)
        summary.pop(EDITED_TABLE, None)
        write_json(staging / SUMMARY, summary | {"corrections": counts})
    logger.info("%s: %d of %d corrections applied, in %s/", folder, counts["applied"], counts["made"], CORRECTED)
    for each in counts["unfit"]:
        place = f" at {listing(f'{value:.1f}' for value in each['at'])} µm" if each["at"] else ""
        logger.warning(
            "%s: correction %d (%s%s) no longer fits: %s.", folder, each["number"], each["edit"], place, each["reason"]
        )
    if "set-conciseness" in counts["kinds"]:
        logger.info("%s: the conciseness is %g bits, as set in review.", folder, summary["model_cost"]["conciseness"])
    if changed:
        logger.warning("%s: the corrections were made on another image file; check them with `nervure review`.", folder)


def _remove_copy(folder: Path) -> None:
    copy = folder / CORRECTED
    if not (copy / MANIFEST).exists() or sample_of(copy) != folder:
        return
    with result_folder(copy, "review"):
        pass  # an empty result replaces nervure's own files, and no others
    (copy / MANIFEST).unlink()
    if not any(copy.iterdir()):
        copy.rmdir()
