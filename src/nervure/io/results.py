"""Result folders: whole or absent, and never at the cost of a person's file or of another command's result."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from nervure.core.errors import InputError, listing
from nervure.core.version import FORMAT_VERSION, __version__

SUMMARY = "summary.json"
# Records which command wrote a folder, and the hashes of its files.
MANIFEST = ".nervure.json"
STAGING_PREFIX = ".nervure-partial-"


@contextmanager
def result_folder(folder: Path, command: str, *, update: bool = False) -> Iterator[Path]:
    """Give an empty folder to write into, and publish it as `folder` if no exception is raised.

    A new folder appears by one rename. In an existing one, the last result's files are replaced and all others
    stay; summary.json goes first and comes back last, so that it marks a whole result. An `update` replaces only
    the files that it writes.
    """
    require_room(folder, command)
    staging = (folder if folder.is_dir() else folder.parent) / _staging_name()
    new_parents = list(takewhile(lambda parent: not parent.exists(), staging.parents))
    try:
        staging.mkdir(parents=True)
        yield staging
        written = {name: [file_hash(staging / name)] for name in _files(staging)}
        if folder.is_dir():
            _replace(folder, staging, written, command, update)
        else:
            replace_json(staging / MANIFEST, {"command": command, "files": written})
            staging.rename(folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        with suppress(OSError):  # they are not empty once a result is in them
            for parent in new_parents:
                parent.rmdir()


def require_room(folder: Path, command: str) -> None:
    """Refuse a path that is a file, or that holds the result of another command. Slow commands ask this first."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: this is a file; name a folder for the results")
    if (other := command_of(folder)) not in (None, command):
        raise InputError(f"{folder}: this holds a result of `nervure {other}`; choose another output folder")


def command_of(folder: Path) -> str | None:
    """The command whose result is in a folder."""
    return _manifest(folder)[0]


def written_files(folder: Path) -> dict[str, list[str]]:
    """The files of a folder's result, each with the hashes that count as nervure's own."""
    return _manifest(folder)[1]


def edited_files(folder: Path, names: Iterable[str]) -> list[str]:
    """Those of the named files that exist, and are not as nervure wrote them."""
    known = written_files(folder)
    return [name for name in names if (folder / name).exists() and file_hash(folder / name) not in known.get(name, [])]


def _manifest(folder: Path) -> tuple[str | None, dict[str, list[str]]]:
    if not (folder / MANIFEST).is_file():
        return None, {}
    content = read_json(folder / MANIFEST)
    check_format(folder / MANIFEST, content.get("format_version"))
    if not (isinstance(content.get("command"), str) and isinstance(content.get("files"), dict)):
        raise InputError(f"{folder / MANIFEST}: this is damaged; restore it, or choose another output folder")
    return content["command"], content["files"]


def _replace(folder: Path, staging: Path, written: dict[str, list[str]], command: str, update: bool) -> None:
    require_room(folder, command)
    known, home = written_files(folder), folder.resolve()
    # A manifest from elsewhere may name any path.
    inside = [name for name in known if (home / name).is_file() and (home / name).resolve().is_relative_to(home)]
    stale = [] if update else [name for name in inside if name not in written]
    if foreign := edited_files(folder, [*written, *stale]):
        raise InputError(
            f"{folder}: {listing(foreign)} would be replaced, but nervure did not write it or it was edited since; "
            "move it or choose another output folder"
        )
    # Until the last file has moved, old and new content both count as nervure's, so a killed run can be repeated.
    both = {name: [*hashes, *known.get(name, [])] for name, hashes in written.items()}
    replace_json(folder / MANIFEST, {"command": command, "files": known | both})
    for name in [] if update else [SUMMARY] * (SUMMARY in inside) + stale:
        (folder / name).unlink(missing_ok=True)
    for name in sorted(written, key=lambda name: name == SUMMARY):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (staging / name).replace(folder / name)
    replace_json(folder / MANIFEST, {"command": command, "files": known | written if update else written})


def _files(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def _staging_name() -> str:
    return f"{STAGING_PREFIX}{uuid.uuid4().hex[:12]}"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a file to write, which then takes the place of `path` in one step."""
    partial = path.with_name(_staging_name())
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def replace_json(path: Path, content: Mapping[str, Any]) -> None:
    """Write a file that is never seen in part, with its format version."""
    with replacing(path) as partial:
        write_json(partial, {"format_version": FORMAT_VERSION, **content})


def file_hash(path: Path) -> str:
    """The SHA-256 of a file, or of the names and contents of the files in a folder."""
    if path.is_dir():
        contents = "".join(f"{name}\0{file_hash(path / name)}" for name in _files(path))
        return hashlib.sha256(contents.encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def provenance(command: str, inputs: Mapping[str, Path], options: Mapping[str, Any], **more: Any) -> dict[str, Any]:
    """What is needed to repeat a result. `inputs` maps a role, such as "image", to its file."""
    return {
        "version": __version__,
        "format_version": FORMAT_VERSION,
        "command": command,
        "inputs": {role: {"path": str(path.resolve()), "sha256": file_hash(path)} for role, path in inputs.items()},
        "options": dict(options),
        **more,
    }


def check_format(path: Path, version: object) -> None:
    """Refuse a stored file whose format this release does not know."""
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path}: its format version is {version}, and nervure {__version__} reads {FORMAT_VERSION}; "
            "check that nervure wrote it, or upgrade nervure"
        )


def read_summary(folder: Path) -> dict[str, Any]:
    """The summary.json of a whole result folder."""
    if not (folder / SUMMARY).is_file():
        raise InputError(f"{folder}: no {SUMMARY} here; name a result folder that nervure wrote")
    summary = read_json(folder / SUMMARY)
    check_format(folder / SUMMARY, summary.get("provenance", {}).get("format_version"))
    return summary


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON ({error}); restore it or write it again") from error
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected a JSON object, as nervure writes")
    return content


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """Write standard JSON: NumPy values become plain ones, and NaN and infinity become null."""
    path.write_text(json.dumps(_plain(content), indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def _plain(value: Any) -> Any:
    match value:
        case Mapping():
            return {str(key): _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case np.ndarray() | np.generic():
            return _plain(value.tolist())
        case float() if not np.isfinite(value):
            return None
        case Path():
            return str(value)
    return value
