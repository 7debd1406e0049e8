"""A mark in a result folder that says from what it was made, so that a rerun can skip it."""

import hashlib
import json
import shutil
from pathlib import Path
from typing import Any

from nervure.core.errors import InputError
from nervure.core.version import __version__
from nervure.io.results import (
    STAGING_PREFIX,
    SUMMARY,
    edited_files,
    read_json,
    read_summary,
    replace_json,
    written_files,
)

STAMP = ".nervure-stamp.json"
# In a study's folder: its locks, and which sample has which name.
STATE = ".nervure-study"


def digest(*parts: object) -> str:
    """A hash of plain values and of nervure's version."""
    return hashlib.sha256(json.dumps([__version__, *parts], default=str, sort_keys=True).encode()).hexdigest()


def signature(path: Path) -> str:
    """Changes whenever a file or a folder's files do, and is quick where hashing the content is not."""
    files = sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]
    # The time of the last change of status cannot be set back, as that of modification can.
    return digest([(file.name, (s := file.stat()).st_size, s.st_mtime_ns, s.st_ctime_ns) for file in files])


def read_stamp(folder: Path, request: str) -> dict[str, Any] | None:
    """The stamp, if the folder holds the whole result of this request."""
    try:
        stamp = read_json(folder / STAMP)
        fits = (stamp.get("request"), stamp.get("provenance")) == (request, _provenance(folder))
        whole = all((folder / name).exists() for name in written_files(folder)) and not edited_files(folder, [SUMMARY])
    except FileNotFoundError, NotADirectoryError, InputError:
        return None
    return stamp if fits and whole else None


def _provenance(folder: Path) -> str:
    """It changes if the single command is run into this folder with other options."""
    return digest(read_summary(folder)["provenance"])


def write_stamp(folder: Path, request: str, **more: Any) -> dict[str, Any]:
    """Mark a result as whole. Returns the stamp as it will be read back."""
    replace_json(folder / STAMP, {**more, "request": request, "provenance": _provenance(folder)})
    return read_json(folder / STAMP)


def clear_stamp(folder: Path) -> None:
    (folder / STAMP).unlink(missing_ok=True)


def sweep(out: Path) -> None:
    """Remove what killed runs left half-written."""
    for level in ("", f"{STATE}/", "samples/", "samples/*/", "samples/*/corrected/", "tracks/", "tracks/*/"):
        for path in out.glob(f"{level}{STAGING_PREFIX}*"):
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)
