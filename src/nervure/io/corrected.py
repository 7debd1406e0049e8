"""Which folder holds a sample's result as it stands: the automatic one, or its corrected copy.

Every reader of result folders asks here, so that none uses an uncorrected, outdated or excluded result unawares.
"""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from nervure.core.errors import InputError, listing
from nervure.io.results import MANIFEST, SUMMARY, check_format, file_hash, read_json, replace_json

if TYPE_CHECKING:
    from nervure.edits.types import Corrections

CORRECTIONS, CORRECTED = "corrections.json", "corrected"
# In a study's folder of samples: the names of those whose result is current.
IN_USE = ".nervure-in-use.json"
# The files from which a result is read back. Pictures, labels and ROIs are made from them.
_SOURCES = {".csv", ".json", ".npz", ".swc"}

logger = logging.getLogger(__name__)


def current_result(folder: str | PathLike[str]) -> Path:
    """The folder to read: ``folder/corrected`` if a person corrected this sample, and else `folder` itself.

    Raises `InputError` if the sample was excluded, or if its corrections have not been applied to this very result.
    """
    folder = sample_of(Path(folder))
    if (reason := exclusion(folder)) is not None:
        raise InputError(
            f"{folder}: this sample was excluded in review ({reason or 'no reason given'}); "
            "leave it out, or include it again with `nervure review`"
        )
    if not is_corrected(folder):
        return folder
    if not is_applied(folder):
        raise InputError(
            f"{folder}: the result or its {CORRECTIONS} changed since the corrections were applied; "
            "run `nervure review --apply` on this folder"
        )
    return folder / CORRECTED


def current_file(path: str | PathLike[str]) -> Path:
    """The corrected copy of a file of a corrected result, such as its trace.swc. Any other path comes back as it is."""
    path = Path(path)
    sample = sample_of(path.parent)
    if sample == path.parent and not ((sample / CORRECTIONS).exists() and path.is_file()):
        return path
    current = current_result(sample) / path.name
    if current == path or not current.is_file():
        return path
    logger.info("%s: using %s, which follows the corrections made in review.", path, current)
    return current


def included(folders: Iterable[Path]) -> list[Path]:
    """The folders whose samples nobody excluded. Each of the others gets a notice."""
    kept = []
    for folder in folders:
        if (reason := exclusion(folder)) is None:
            kept.append(folder)
        else:
            logger.warning("%s is left out: it was excluded in review (%s).", folder, reason or "no reason given")
    return kept


def record_in_use(home: Path, names: Iterable[str]) -> None:
    replace_json(home / IN_USE, {"names": sorted(names)})


def in_use(folders: list[Path]) -> list[Path]:
    """Leave out, with a notice, what a study keeps of rows that have since failed or left its sheet."""
    current = {}
    for home in {folder.parent for folder in folders}:
        if (home / IN_USE).is_file():
            stored = read_json(home / IN_USE)
            check_format(home / IN_USE, stored.get("format_version"))
            current[home] = set(stored.get("names", ()))
    outdated = dict.fromkeys(f for f in folders if f.parent in current and f.name not in current[f.parent])
    if outdated:
        logger.warning("%s is left out: it failed in the study's last run, or was not in its sheet.", listing(outdated))
    return [folder for folder in folders if folder not in outdated]


def exclusion(folder: Path) -> str | None:
    """Why a person excluded this sample, which may be empty; None if nobody did."""
    stored = _stored(sample_of(folder))
    return None if stored is None else stored.exclusion


def is_corrected(folder: Path) -> bool:
    return (stored := _stored(folder)) is not None and bool(stored.edits)


def _stored(folder: Path) -> Corrections | None:
    if not (folder / CORRECTIONS).exists():
        return None
    from nervure.io.corrections import read_corrections  # most runs meet no corrections, and start sooner without

    return read_corrections(folder)


def is_applied(folder: Path) -> bool:
    """Whether ``folder/corrected`` was made from the result and the corrections that are in `folder` now."""
    summary = folder / CORRECTED / SUMMARY
    return summary.is_file() and read_json(summary).get("corrections", {}).get("made_from") == fingerprint(folder)


def fingerprint(folder: Path) -> str:
    """A hash of the automatic result together with its corrections."""
    files = sorted(path for path in folder.iterdir() if path.suffix in _SOURCES and not path.name.startswith("."))
    return hashlib.sha256("".join(f"{path.name}\0{file_hash(path)}" for path in files).encode()).hexdigest()


def sample_of(folder: Path) -> Path:
    """The sample's own folder, given that or the corrected copy in it."""
    whole = folder.resolve() if folder.name in ("", "..") else folder
    if whole.name != CORRECTED or not any((whole.parent / name).is_file() for name in (SUMMARY, CORRECTIONS)):
        return folder
    # An image may be called corrected.tif, and a copy that was cut short has no summary.
    is_copy = "corrections" in read_json(whole / SUMMARY) if (whole / SUMMARY).exists() else (whole / MANIFEST).exists()
    return whole.parent if is_copy else folder
