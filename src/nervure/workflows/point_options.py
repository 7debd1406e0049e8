"""Which points a command works on, and which functions of them it computes."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from nervure.core.errors import InputError, about, listing
from nervure.core.study import Sample, Study
from nervure.core.windows import Window
from nervure.io.networks import SPINES, read_network_patterns
from nervure.io.points import POINTS, WINDOWS, find_results, read_points
from nervure.io.results import MANIFEST, SUMMARY, provenance, read_json
from nervure.io.windows import window_columns
from nervure.spatial.statistic import Statistic

if TYPE_CHECKING:
    from nervure.spatial.batch import Pattern

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PointOptions:
    """The options of `read_points`, and two more.

    Attributes
    ----------
    kind : str, optional
        The kind of point to use, "first-branch" or "all". By default "end", if points have kinds.
    network : bool
        Reads the spines of `spines` results, on their dendrites.
    """

    window: Window | None = None
    windows: Path | None = None
    kind: str | None = None
    project: bool = False
    where: Mapping[str, str | Collection[str]] = field(default_factory=dict)
    columns: Mapping[str, str] = field(default_factory=dict)
    pixel_size: Sequence[float] | None = None
    outside: Literal["refuse", "drop"] = "refuse"
    duplicates: Literal["refuse", "keep", "drop"] | None = None
    network: bool = False
    groups: Path | None = None

    def read(self, path: Path, statistics: Sequence[Statistic] = ()) -> Study:
        """Points of every kind, with the marks that the statistics need."""
        if self.network:
            raise InputError("this works on points in a window, and not on a network")
        if path.is_dir() and any(path.rglob(SPINES)):
            logger.info("Using the ends and forks of the dendrites. For their spines, add --network.")
        options = {name: value for name, value in vars(self).items() if name not in ("kind", "network")}
        marks = [s.mark for s in statistics if s.mark and s.types]
        sizes = [s.mark for s in statistics if s.mark and not s.types]
        return read_points(path, **options, marks=marks, sizes=sizes)

    def select(self, study: Study) -> Study:
        """The points of the chosen kind."""
        kinds = {str(kind) for pattern in study.patterns.values() for kind in np.unique(pattern.marks.get("kind", []))}
        if self.kind == "all" or (self.kind is None and not kinds):
            return study
        kind = (self.kind or "end").lower()
        chosen = study.map(lambda pattern: pattern.of_kind(kind) if len(pattern) else pattern)
        if kinds and not any(map(len, chosen.patterns.values())):
            raise InputError(f"no point is of kind {kind!r}; give --kind one of {listing(sorted(kinds))}, or all")
        if others := kinds - {kind, "base", "branch", "end", "cut"}:  # "ends" or "tip" may have been meant too
            logger.warning("Using the points of kind %s, and not those of kind %s.", kind, listing(sorted(others)))
        return chosen

    def samples(self, path: Path, statistics: Sequence[Statistic]) -> Mapping[Sample, Pattern]:
        """What the statistics are to be computed on."""
        if self.network:
            naming: dict[str, Any] = {"groups": self.groups, "where": self.where, "columns": self.columns}
            if self != PointOptions(network=True, **naming):
                raise InputError("--network takes every spine on the traced dendrites; leave out windows and kinds")
            if not path.is_dir():
                raise InputError(f"{path}: --network needs a result folder of `nervure spines`")
            return read_network_patterns(path, **naming)
        across_kinds = self.kind is None and any(statistic.mark == "kind" for statistic in statistics)
        study = self.read(path, statistics)
        with about(path):
            chosen = (replace(self, kind="all") if across_kinds else self).select(study)
            for key, pattern in chosen.patterns.items():
                if pattern.ndim == 3 and len(pattern) > 20 and not np.ptp(pattern.points[:, 2]):
                    raise InputError(f"all points of {key.name} share one z, in a 3D window; use --project")
        return chosen.patterns

    def provenance(self, command: str, path: Path, options: Mapping[str, Any]) -> dict[str, Any]:
        """Records the files read, these options and the command's own."""
        inputs, second = {}, "trace.swc" if self.network else WINDOWS
        for name, table in find_results(path, SPINES if self.network else POINTS).items():
            inputs[f"points {name}".strip()] = table
            if table.stem in ("points", "spines") and table.with_name(second).exists():
                inputs[f"windows {name}".strip()] = table.with_name(second)
        inputs |= {name: Path(file) for name, file in [("windows", self.windows), ("groups", self.groups)] if file}
        own = vars(self) | {"window": self.window and window_columns(self.window)}
        return provenance(command, inputs, own | dict(options))


def refuse_sections(path: Path, what: str) -> None:
    """Refuse the results of vertical skin sections, whose plane is not the one in which nerves are scattered."""
    folders = (table.parent for table in find_results(path, POINTS).values() if table.name == POINTS)
    results = (folder for folder in folders if (folder / MANIFEST).is_file() and (folder / SUMMARY).is_file())
    if sections := [folder.name for folder in results if read_json(folder / SUMMARY).get("geometry") == "section"]:
        raise InputError(
            f"{path}: {what} needs skin seen from above, and {listing(sections)} shows a vertical section; "
            "leave the sections out, or compare their densities with `nervure study`"
        )
