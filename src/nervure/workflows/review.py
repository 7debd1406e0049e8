"""A review without its window: which samples there are, and their edits until they are saved."""

import hashlib
import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from nervure.core.errors import InputError, listing
from nervure.core.study import Sample
from nervure.edits.editor import Result
from nervure.edits.types import Corrections, ExcludeSample
from nervure.io.corrected import exclusion, sample_of
from nervure.io.corrections import corrections_for, read_corrections, read_links, store_edits
from nervure.io.points import natural_order
from nervure.io.results import SUMMARY, read_json
from nervure.io.tables import read_table
from nervure.io.time_points import read_time_point
from nervure.io.traces import TRACE
from nervure.spines.result import Spines
from nervure.spines.tracking import track_spines
from nervure.spines.tracks import TimePoint, Tracks
from nervure.workflows.corrections import apply_corrections
from nervure.workflows.inputs import Paths
from nervure.workflows.reopening import reopen

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    """A sample to review. `days` are the folders of its time series in order, its own among them."""

    folder: Path
    label: str
    days: tuple[Path, ...] = ()


def find_samples(folders: Paths, *, series: bool = False) -> list[Entry]:
    """The samples of result folders, of folders of them, of studies and of `track` results.

    With `series`, they are the time points of one series, in the order given or of their names.
    """
    entries: dict[Path, Entry] = {}
    for folder in map(Path, [folders] if isinstance(folders, str | os.PathLike) else folders):
        if not folder.is_dir():
            raise InputError(f"{folder}: this is no folder; name a result folder, a folder of them, or a study")
        folder = sample_of(folder).resolve()
        found = _of_study(folder) or _of_tracks(folder) or [Entry(each, "") for each in _below(folder)]
        if not found:
            raise InputError(f"{folder}: no result of trace, measure, spines or skin is in this folder or below it")
        entries |= {entry.folder: entry for entry in found}
    paths = tuple(entries)
    home = os.path.commonpath([path.parent for path in paths])
    return [
        Entry(path, entry.label or path.relative_to(home).as_posix(), paths if series else entry.days)
        for path, entry in entries.items()
    ]


def _is_sample(folder: Path) -> bool:
    return (folder / TRACE).is_file() and (folder / SUMMARY).is_file() and sample_of(folder) == folder


def _below(folder: Path) -> list[Path]:
    if _is_sample(folder):
        return [folder]
    found = (file.parent.relative_to(folder) for file in folder.rglob(TRACE))
    visible = [path for path in found if not any(part.startswith(".") for part in path.parts)]
    visible.sort(key=lambda path: natural_order(Sample(sample=path.as_posix())))
    return [folder / path for path in visible if _is_sample(folder / path)]


def _of_study(folder: Path) -> list[Entry]:
    if not ((folder / "samples.csv").is_file() and (folder / "samples").is_dir()):
        return []
    table = read_table(folder / "samples.csv", ["name", "group", "subject"])
    present = {path.name: path for path in _below(folder / "samples")}
    names, groups, subjects, series = (
        table.text(key).tolist() if key in table else [""] * len(table)
        for key in ("name", "group", "subject", "series")
    )
    days = table.numbers("day", missing=True).tolist() if "day" in table else [0.0] * len(table)
    rows = [row for row, name in enumerate(names) if name in present]
    members: dict[str, list[Path]] = {}
    for row in sorted((row for row in rows if series[row]), key=days.__getitem__):
        members.setdefault(series[row], []).append(present[names[row]])
    return [
        Entry(
            present[names[row]], f"{names[row]} ({groups[row]}, {subjects[row]})", tuple(members.get(series[row], ()))
        )
        for row in rows
    ]


def _of_tracks(folder: Path) -> list[Entry]:
    made = read_json(folder / SUMMARY).get("provenance", {}) if (folder / SUMMARY).is_file() else {}
    if made.get("command") != "track":
        return []
    days = tuple(sample_of(Path(source["path"]).parent) for source in made["inputs"].values())
    if missing := [day for day in days if not _is_sample(day)]:
        raise InputError(
            f"{folder}: its time points {listing(missing)} are gone; name them where they are, with --series"
        )
    return [Entry(day, "", days) for day in days]


def apply_all(folders: Paths, *, images: Path | None = None) -> list[Path]:
    """Apply the stored corrections of every sample, and return the corrected ones. One with a fault fails alone."""
    corrected, failed = [], []
    for entry in find_samples(folders):
        try:
            corrected += [entry.folder] * bool(apply_corrections(entry.folder, images=images))
        except InputError as error:
            logger.error("%s", error)
            failed.append(entry.label)
    if failed:
        raise InputError(f"the corrections of {listing(failed)} could not be applied, for the reasons above")
    return corrected


class Revision:
    """One sample under review. Its `editor` makes the edits, and nothing is written before `save`."""

    def __init__(self, folder: Path, images: Path | None = None) -> None:
        self.folder, self._images = folder, images
        self.sample = reopen(folder, images)
        stored = read_corrections(folder).at_voxel_size(self.sample.blank.voxel_size)
        self._saved = replace(stored, image_sha256=self.sample.blank.image_sha256)
        self.editor = self.sample.editor(self._saved)
        self.editor.prepare()

    @property
    def result(self) -> Result:
        return self.editor.current.result

    @property
    def corrections(self) -> Corrections:
        return replace(self._saved, edits=self.editor.current.edits)

    @property
    def unsaved(self) -> bool:
        return self.editor.current.edits != self._saved.edits

    def include(self) -> None:
        """Take back the exclusion of the sample."""
        for index, edit in reversed(list(enumerate(self.editor.current.edits))):
            if isinstance(edit, ExcludeSample):
                self.editor.forget(index)

    def save(self) -> None:
        """Store the edits, and then write the corrected result."""
        if self.unsaved:
            stored = store_edits(self.folder, self._saved, self.corrections)
            if stored.edits != self.corrections.edits:
                self.editor = self.sample.editor(stored)
            self._saved = stored
        apply_corrections(self.folder, images=self._images)


class Review:
    """Samples to go through. `blind` hides their names, and shuffles them into an order that only `seed` changes."""

    def __init__(
        self, folders: Paths, *, blind: bool = False, seed: int = 0, series: bool = False, images: Path | None = None
    ) -> None:
        if images is not None and not images.is_dir():
            raise InputError(f"{images}: this is no folder; give --images the folder that holds the images")
        self.entries, self.blind, self._images = find_samples(folders, series=series), blind, images
        if blind:
            self.entries.sort(key=lambda entry: hashlib.sha256(f"{seed} {entry.label}".encode()).digest())
            self.entries = [replace(entry, label=f"Sample {number}") for number, entry in enumerate(self.entries, 1)]
        self.index = 0
        self.current: Revision | None = None
        self.before: Revision | None = None

    @property
    def entry(self) -> Entry:
        return self.entries[self.index]

    @property
    def revisions(self) -> list[Revision]:
        """The open samples, from left to right."""
        return [revision for revision in (self.before, self.current) if revision]

    @property
    def unsaved(self) -> bool:
        return any(revision.unsaved for revision in self.revisions)

    def open(self, index: int) -> None:
        """Go to a sample, and to the day before it in a series of spines. Unsaved edits are dropped."""
        self.index, self.current, self.before = index, None, None
        with self.discretion():
            self.current = Revision(self.entry.folder, self._images)
            days = self._days() if isinstance(self.current.result, Spines) else []
            if days and (at := days.index(self.entry.folder)):
                before = Revision(days[at - 1], self._images)
                _time_point(before)  # refuses a result of another analysis
                self.before = before

    def save(self) -> None:
        with self.discretion():
            for revision in self.revisions:
                revision.save()

    def tracker(self) -> Tracker:
        """What `track` would be given if the edits so far were saved."""
        with self.discretion():
            return Tracker(self._days(), [(r.folder, r.corrections, _time_point(r)) for r in self.revisions])

    def _days(self) -> list[Path]:
        shown = [self.entry.folder, *(revision.folder for revision in self.revisions)]
        return [day for day in self.entry.days if day in shown or exclusion(day) is None]

    @contextmanager
    def discretion(self) -> Iterator[None]:
        """In a blind review, keep notices and errors from naming a file."""
        if not self.blind:
            yield
            return
        notices = logging.getLogger("nervure")
        level = notices.level
        notices.setLevel(logging.CRITICAL)
        try:
            yield
        except OSError as error:
            raise InputError(f"a file of this sample cannot be read or written ({error.strerror})") from None
        except InputError:
            raise InputError(
                "this sample has a fault, and its message would name a file; have someone open it without --blind"
            ) from None
        finally:
            notices.setLevel(level)


class Tracker:
    """A series as it stood at one moment, so that it can be tracked on another thread while editing goes on."""

    def __init__(self, days: list[Path], shown: Iterable[tuple[Path, Corrections, TimePoint]]) -> None:
        self.days, self._shown = days, {folder: rest for folder, *rest in shown}

    def run(self) -> Tracks:
        stored = {day: self._shown.get(day) or (corrections_for(day), read_time_point(day)) for day in self.days}
        corrections, times = zip(*stored.values(), strict=True)
        return track_spines(times, links=read_links(self.days, corrections))


def _time_point(revision: Revision) -> TimePoint:
    spines, image = revision.result, revision.sample.image
    if not isinstance(spines, Spines) or image is None:
        raise InputError(f"{revision.folder}: only results of `nervure spines` can be followed over time")
    return TimePoint.of(spines, image.bounds)
