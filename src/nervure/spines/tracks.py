"""What tracking takes and gives: time points, a person's links, and tracks with their tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nervure.core.arrays import Array, Bools, Floats, Ints, quotient, set_fields
from nervure.core.errors import InputError
from nervure.core.forest import Forest
from nervure.spines.registration import Warp
from nervure.spines.result import Spines
from nervure.spines.shapes import SpineShapes

MEASURES = ("length_um", "head_diameter_um", "head_volume_um3", "intensity", "second_intensity", "saturated")


@dataclass(frozen=True, eq=False)
class TimePoint:
    """The spines of one imaging session.

    Parameters
    ----------
    shapes : SpineShapes
        The spines, and any candidates that were not selected.
    bits : (n,) array
        The log₂ odds that each is a spine: positive for the selected, and ±infinity for a person's verdict. One
        number stands for all; ``np.inf`` suits a list of clicks.
    backbone : Forest, optional
        The shafts that were searched.
    bounds : (low, high), optional
        The (x, y, z) corners of the image.
    name, day
        For the tables.
    """

    shapes: SpineShapes
    bits: Floats
    backbone: Forest | None = None
    bounds: tuple[Floats, Floats] | None = None
    name: str = ""
    day: float | None = None

    def __post_init__(self) -> None:
        bits = np.asarray(self.bits, float)
        if (
            bits.shape not in [(), (len(self.shapes),)]
            or np.isnan(bits).any()
            or not np.isfinite(self.shapes.tips).all()
        ):
            raise InputError("a time point needs a finite tip and a number of bits for each spine")
        set_fields(self, bits=np.broadcast_to(bits, len(self.shapes)))

    @classmethod
    def of(
        cls, spines: Spines, bounds: tuple[Floats, Floats] | None = None, *, name: str = "", day: float | None = None
    ) -> TimePoint:
        """From what `find_spines` gives, and the `bounds` of its image."""
        # A candidate on the very edge of selection stays on the side that was chosen.
        bits = np.where(spines.selected, np.maximum(spines.bits_saved, 1e-9), np.minimum(spines.bits_saved, 0))
        bits = np.where(spines.verdicts == 0, bits, np.copysign(np.inf, spines.verdicts))
        return cls(spines.candidates, bits, spines.backbone, bounds, name, day)

    @property
    def flat(self) -> bool:
        """Whether the spines come from a 2D image."""
        return len(self.shapes) > 0 and not self.shapes.tips[:, 2].any()


@dataclass(frozen=True)
class Link:
    """A person's word that two spines are the `same`, or are not.

    Each is named by its time point, from 0, and the (x, y, z) of its head or tip there, so that the link outlasts a
    new detection.
    """

    first_time: int
    first_point: tuple[float, float, float]
    second_time: int
    second_point: tuple[float, float, float]
    same: bool = True


@dataclass(frozen=True, eq=False)
class Tracks:
    """Spines over time. The arrays are (tracks, time points).

    Attributes
    ----------
    times : tuple of TimePoint
    warps : tuple of Warp
        From each time point's coordinates to the first's.
    rows
        The track's row in that time point's `shapes`, or −1.
    present
        Whether the spine was there, judging by all days. It is one unbroken run in each track.
    in_view
        Whether it could have been seen.
    places : (tracks, time points, 3)
        Where its tip is, or would be, in the first time point's coordinates.
    unmatched : tuple of Link
        The links that name no spine.
    """

    times: tuple[TimePoint, ...]
    warps: tuple[Warp, ...]
    rows: Ints
    present: Bools
    in_view: Bools
    places: Floats
    unmatched: tuple[Link, ...] = ()

    @classmethod
    def of(
        cls,
        times: Sequence[TimePoint],
        warps: Sequence[Warp],
        rows: Ints,
        present: Bools,
        in_view: Bools,
        places: Floats,
        unmatched: tuple[Link, ...],
    ) -> Tracks:
        """One track for each run of presence at a site, from its first sighting to its last."""
        edges = np.diff(present.astype(int), axis=1, prepend=0, append=0)
        (sites, starts), stops, days = np.nonzero(edges > 0), np.nonzero(edges < 0)[1], np.arange(len(times))
        rows = np.where((starts[:, None] <= days) & (days < stops[:, None]), rows[sites], -1)
        seen = rows >= 0
        runs = np.logical_or.accumulate(seen, axis=1) & np.logical_or.accumulate(seen[:, ::-1], axis=1)[:, ::-1]
        order = np.flatnonzero(seen.any(axis=1))
        order = order[np.argsort(seen[order].argmax(axis=1), kind="stable")]
        arrays = rows[order], runs[order], in_view[sites[order]], places[sites[order]]
        return cls(tuple(times), tuple(warps), *arrays, unmatched)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def statuses(self) -> Array:
        """(tracks, time points) words; empty before a track begins and after it is lost."""
        seen, was = self.rows >= 0, _earlier(self.present)
        begun = np.logical_or.accumulate(self.present, axis=1)
        missing = begun & ~self.present & self.in_view
        over = _earlier(np.logical_or.accumulate(missing, axis=1))
        cases = [~begun | over, missing, ~seen, was, _earlier(self.in_view)]
        return np.select(cases, ["", "lost", "not_visible", "stable", "gained"], "present")

    def measure(self, name: str) -> Floats:
        """One numeric column of spines.csv as (tracks, time points), NaN where the spine was not seen."""
        columns = (np.r_[time.shapes.columns()[name], np.nan] for time in self.times)
        return np.column_stack([column[rows] for column, rows in zip(columns, self.rows.T, strict=True)])

    @cached_property
    def volumes(self) -> Floats:
        """The head volumes that can be compared between days: those measured without saturation."""
        return np.where(self.measure("saturated") == 0, self.measure("head_volume_um3"), np.nan)

    def columns(self) -> dict[str, Array]:
        """The columns of tracks.csv: a row for each track at each time point from its first sighting to its loss."""
        tracks, times = np.nonzero(self.statuses != "")
        rows, volumes = self.rows[tracks, times], self.volumes
        first = volumes[np.arange(len(self)), self.present.argmax(axis=1)]
        numbers, classes, sources = (np.full(len(rows), "", object) for _ in range(3))
        tips = np.column_stack([self.measure(f"tip_{axis}_um")[tracks, times] for axis in "xyz"])
        for index, (time, warp) in enumerate(zip(self.times, self.warps, strict=True)):
            seen, unseen = (times == index) & (rows >= 0), (times == index) & (rows < 0)
            selected = time.bits > 0
            numbers[seen] = np.where(selected, selected.cumsum().astype(str), "")[rows[seen]]
            classes[seen], sources[seen] = (
                time.shapes.classes[rows[seen]],
                np.where(selected, "spine", "candidate")[rows[seen]],
            )
            sources[unseen] = np.where(self.in_view[tracks[unseen], index], "nothing", "out_of_view")
            tips[unseen] = warp.inverse(self.places[tracks[unseen], index])
        return {
            "track": tracks + 1,
            "time": times + 1,
            "name": self._names[times],
            "day": self._days[times],
            "status": self.statuses[tracks, times],
            "seen_as": sources,
            "spine": numbers,
            **{f"{axis}_um": self.measure(f"{axis}_um")[tracks, times] for axis in "xyz"},
            **{f"tip_{axis}_um": tips[:, k] for k, axis in enumerate("xyz")},
            **{name: self.measure(name)[tracks, times] for name in MEASURES},
            "volume_ratio": quotient(volumes[tracks, times], first[tracks]),
            "class": classes,
        }

    def turnover(self) -> dict[str, Array]:
        """The columns of turnover.csv: a row for each two consecutive time points.

        Only spines that were in view at both count.
        """
        before, after = self.present[:, :-1], self.present[:, 1:]
        watched = self.in_view[:, :-1] & self.in_view[:, 1:]
        stable, gained, lost = (
            (watched & case).sum(axis=0) for case in (before & after, ~before & after, before & ~after)
        )
        unseen = (self.rows[:, :-1] < 0) | (self.rows[:, 1:] < 0)
        volumes = self.volumes
        changes = [column[np.isfinite(column)] for column in quotient(volumes[:, 1:], volumes[:, :-1]).T]
        return {
            "from": self._names[:-1],
            "to": self._names[1:],
            "from_day": self._days[:-1],
            "to_day": self._days[1:],
            "spines_before": stable + lost,
            "spines_after": stable + gained,
            "stable": stable,
            "gained": gained,
            "lost": lost,
            "not_visible": (~watched & (before | after)).sum(axis=0),
            "inferred": (watched & before & after & unseen).sum(axis=0),
            "gained_fraction": quotient(gained, stable + gained),
            "lost_fraction": quotient(lost, stable + lost),
            "turnover": quotient(gained + lost, 2 * stable + gained + lost),
            "survival": self.survival()[1:],
            "volume_ratio": np.array([np.median(change) if len(change) else np.nan for change in changes]),
        }

    def survival(self) -> Floats:
        """The share of the first time point's spines that is left at each (Kaplan and Meier's estimate).

        A spine that leaves the view is followed up to then.
        """
        statuses = self.statuses[self.present[:, 0], 1:]
        lost, stayed = (statuses == "lost").sum(axis=0), self.present[self.present[:, 0], 1:].sum(axis=0)
        # When none is left to follow, the share is unknown, unless all were lost.
        shares = np.cumprod(np.r_[1, np.nan_to_num(quotient(stayed, stayed + lost), nan=1)])
        return np.where((np.r_[1, stayed + lost] > 0) | (shares == 0), shares, np.nan)

    @property
    def unconfirmed(self) -> Ints:
        """For each time point, how many selected spines are in no track, because the other days outweigh them."""
        return np.array(
            [len(np.setdiff1d(np.flatnonzero(t.bits > 0), r)) for t, r in zip(self.times, self.rows.T, strict=True)]
        )

    @property
    def _names(self) -> Array:
        return np.array([time.name or str(number) for number, time in enumerate(self.times, 1)])

    @property
    def _days(self) -> Floats:
        return np.array([time.day for time in self.times], float)


def _earlier(values: Bools) -> Bools:
    """Each entry's value at the time point before; false at the first."""
    return np.pad(values, ((0, 0), (1, 0)))[:, :-1]
