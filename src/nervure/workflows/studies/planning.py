"""From the rows of a sheet to jobs, each with a result folder that it keeps from run to run."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from nervure.core.errors import InputError
from nervure.io.corrected import CORRECTIONS
from nervure.io.images import ALL, ImageOptions
from nervure.io.results import (
    MANIFEST,
    SUMMARY,
    check_format,
    command_of,
    file_hash,
    read_json,
    read_summary,
    replace_json,
)
from nervure.io.sheets import Row, Sheet
from nervure.workflows.inputs import expand
from nervure.workflows.names import name_key, unique_names
from nervure.workflows.studies.stamps import STATE

SAMPLES = "samples"
READING = tuple(asdict(ImageOptions()))
LONGEST_NAME = 150  # bytes; file systems stop at 255


@dataclass(frozen=True)
class Job:
    """One sample. The `row`'s options are complete, and its key names the sample."""

    row: Row
    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def reading(self) -> ImageOptions:
        return _reading(self.row)


def plan(sheet: Sheet, out: Path, defaults: ImageOptions) -> list[Job]:
    """A job for each row, or for each of its scenes and time points under "all"."""
    given = {name: value for name, value in asdict(defaults).items() if value not in (None, False)}
    rows = [part for row in sheet.rows for part in _expanded(_complete(row, given))]
    paths = list(dict.fromkeys(row.path for row in rows))
    stems, uses = dict(zip(paths, unique_names(paths), strict=True)), Counter(row.path for row in rows)
    wishes = []
    for at, row in enumerate(rows):
        scene, time = (_suffix(row, name) * (uses[row.path] > 1) for name in ("scene", "time"))
        chosen = "_".join(filter(None, row.key)) if row.source == "points" and uses[row.path] > 1 else ""
        wishes.append(_shorten(safe_name(chosen) if chosen else stems[row.path] + scene + time))
        # The time points of one scene show one sample, unless they are pooled on one day.
        sample = (row.key.sample or (wishes[-1] if chosen else stems[row.path])) + scene * (not row.key.sample)
        rows[at] = replace(row, key=row.key._replace(sample=sample), named=bool(row.key.sample))
    names = _keep_names(rows, wishes, sheet.path.parent, out)
    return [Job(row, out / SAMPLES / name) for row, name in zip(rows, names, strict=True)]


def safe_name(text: str) -> str:
    """Users' text as one harmless part of a path."""
    return _shorten(re.sub(r"[^\w-]+", "_", text).strip("_-")) or "_"


def distinct(wishes: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """Number the names that a case-blind file system would take for an earlier one, or for one `taken`."""
    used, names = set(map(name_key, taken)), []
    for wish in wishes:
        name, number = wish, 1
        while name_key(name) in used:
            number += 1
            name = f"{wish}_{number}"
        used.add(name_key(name))
        names.append(name)
    return names


def _shorten(name: str) -> str:
    return name.encode(errors="replace")[-LONGEST_NAME:].decode(errors="ignore")


def _reading(row: Row) -> ImageOptions:
    return ImageOptions(**{name: row.options[name] for name in READING if name in row.options})


def _complete(row: Row, given: Mapping[str, Any]) -> Row:
    """Fill empty cells from the command line, and make paths absolute for workers that start elsewhere."""
    options = {name: value.absolute() if isinstance(value, Path) else value for name, value in row.options.items()}
    options = {**given, **options} if row.source == "image" else options
    return replace(row, path=Path(os.path.normpath(row.path.parent.resolve() / row.path.name)), options=options)


def _expanded(row: Row) -> list[Row]:
    wanted = [name for name in ("scene", "time") if str(row.options.get(name)).casefold() == ALL]
    if wanted:
        with suppress(InputError, OSError):  # it then fails alone, when it is read
            parts = expand(row.path, _reading(row)).values()
            count = row.manual_count if len(parts) == 1 else float("nan")
            chosen = ({name: str(getattr(part, name) or 1) for name in wanted} for part in parts)
            return [replace(row, options={**row.options, **own}, manual_count=count) for own in chosen]
    return [row]


def _suffix(row: Row, option: str) -> str:
    return f"_{option[0]}{safe_name(str(row.options[option]))}" if option in row.options else ""


def _keep_names(rows: Sequence[Row], wishes: Sequence[str], home: Path, out: Path) -> list[str]:
    """Corrections live in a sample's folder, so no edit of the sheet may rename it or give it to another image."""
    register = out / STATE / "names.json"
    known: dict[str, str] = {}
    if register.exists():
        stored = read_json(register)
        check_format(register, stored.get("format_version"))
        known = {identity: name for identity, name in stored["names"].items() if name == Path(name).name != ".."}
    identities = _identities(rows, home.resolve())
    names = {identity: known[identity] for identity in identities if identity in known}
    corrected = {path.parent.name for path in out.glob(f"{SAMPLES}/*/{CORRECTIONS}")}
    strays = {identity: row for identity, row in zip(identities, rows, strict=True) if identity not in names}
    names |= _adopt(strays, [out / SAMPLES / name for name in sorted(corrected - {*names.values()})])
    new = {key: (wish, row) for key, wish, row in zip(identities, wishes, rows, strict=True) if key not in names}
    # The result of an image that moved may be replaced by its new one, but not by another analysis.
    reusable = {wish for wish, row in new.values() if command_of(out / SAMPLES / wish) == _command(row)} - corrected
    present = {path.parent.name for path in out.glob(f"{SAMPLES}/*/{MANIFEST}")} - reusable if new else set()
    names |= zip(
        new, distinct((wish for wish, _ in new.values()), [*names.values(), *corrected, *present]), strict=True
    )
    in_use = set(map(name_key, names.values()))
    kept = {identity: name for identity, name in known.items() if name_key(name) not in in_use} | names
    if kept != known:
        replace_json(register, {"names": dict(sorted(kept.items()))})
    return [names[identity] for identity in identities]


def _identities(rows: Sequence[Row], home: Path) -> list[str]:
    """What each row shows. Rows that show the same are told apart by their channel, regions or names."""

    def place(value: Any) -> Any:
        inside = isinstance(value, Path) and value.is_relative_to(home)
        return value.relative_to(home).as_posix() if inside else value

    shown = [(place(row.path), row.analysis, row.options.get("scene"), row.options.get("time")) for row in rows]
    counts, identities = Counter(shown), []
    for row, what in zip(rows, shown, strict=True):
        details = [place(row.options.get(name)) for name in ("channel", "backbone", "epidermis", "root")]
        more = [] if counts[what] == 1 else [*row.key] if row.source == "points" else details
        identities.append(json.dumps([*what, *more], default=str, ensure_ascii=False))
    return distinct(identities)


def _adopt(rows: Mapping[str, Row], orphans: Sequence[Path]) -> dict[str, str]:
    """Give each corrected folder to the row that shows its very image, which may have been moved or renamed."""
    made = {folder.name: read_summary(folder)["provenance"] for folder in orphans if (folder / SUMMARY).is_file()}
    hashed, matches = cache(file_hash), []
    for (identity, row), (name, own) in product(rows.items(), made.items()):
        with suppress(OSError):
            if (likeness := _likeness(row, own, hashed)) is not None:
                matches.append((likeness, identity, name))
    adopted: dict[str, str] = {}
    for _, identity, name in sorted(matches, key=lambda match: -match[0]):
        if identity not in adopted and name not in adopted.values():
            adopted[identity] = name
    return adopted


def _likeness(row: Row, made: Mapping[str, Any], hashed: Callable[[Path], str]) -> int | None:
    """In how many of channel, root and regions a row agrees with a result of its image; None for another image."""
    options, hashes = made["options"], {role: entry["sha256"] for role, entry in made["inputs"].items()}

    def agrees(name: str) -> bool:
        return str(row.options.get(name) or 1) == str(options.get(name) or 1)

    if made["command"] != _command(row) or not (agrees("scene") and agrees("time")):
        return None
    if next(iter(hashes.values())) != hashed(row.path):
        return None
    regions = (
        role in row.options and hashed(row.options[role]) == hashes.get(role) for role in ("backbone", "epidermis")
    )
    return agrees("channel") + (list(row.options.get("root", ())) == (options.get("root") or [])) + sum(regions)


def _command(row: Row) -> str:
    """The one that writes a row's result."""
    return {"swc": "measure", "points": "study"}.get(row.source, row.analysis)
