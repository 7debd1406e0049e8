"""A planar model, its parents and its depths, set up to fill a list of windows again and again."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nervure.core.arrays import Bools, Floats, Ints
from nervure.core.errors import InputError
from nervure.core.pattern import PointPattern
from nervure.core.windows import Window
from nervure.models.frames import Frames
from nervure.models.markov import Convergence, Markov
from nervure.models.planar import PlanarModel, Poisson
from nervure.models.trees import Trees, away_directions

log = logging.getLogger(__name__)

# A Poisson point's nearest neighbour is within this many times intensity^(−1/2), but for one in 10,000.
NEIGHBOUR_RANGE = 1.7
# Hidden neighbours are drawn anew for about this many observed bases of a batch, and reused for the rest.
FRESH_NEIGHBOURS = 5000
# "Grows" each point into itself, for a model of depths on observed positions.
UNMOVED = Poisson(1.0)
MOST_SWEEPS = 100_000  # twenty times as many as the diagnostic ever asks for


@dataclass(frozen=True, eq=False)
class Scattered:
    """Parents from a stationary `model`, in and around the windows."""

    model: PlanarModel

    def draw(
        self, bearing: PlanarModel, frames: Frames, rng: np.random.Generator
    ) -> tuple[Floats, Ints, Floats | None]:
        """The parents, frame by frame; the frame of each; and "away" if the `bearing` model uses it."""
        intensity = self.model.own_intensity or 0.0
        seeds, homes = frames.uniform(intensity, _margin(bearing, intensity) + self.model.reach, self.model, rng)
        grown = self.model.grow(seeds, rng=rng)
        points, homes = grown.ends, homes[grown.owners]
        if not bearing.uses_away:
            return points, homes, None
        near = frames.near(points, homes, bearing.reach)
        return points[near], homes[near], away_directions(points, homes)[0][near]


@dataclass(frozen=True, eq=False)
class Observed:
    """Each window's observed parents.

    More can be scattered outside it, at its own intensity. They bear trees if `outside`; if only `hidden`, they just
    turn the trees near the outline.
    """

    points: Sequence[Floats]
    outside: bool = False
    hidden: bool = False

    def draw(
        self, bearing: PlanarModel, frames: Frames, rng: np.random.Generator
    ) -> tuple[Floats, Ints, Floats | None]:
        """As `Scattered.draw`."""
        if self.outside:
            points, homes, _ = self._surrounded(bearing, frames, rng)
            return points, homes, away_directions(points, homes)[0] if bearing.uses_away else None
        points, homes = self._tiled(frames)
        if not bearing.uses_away or not len(points):
            return points, homes, None
        few = replace(frames, copies=min(frames.copies, -(-FRESH_NEIGHBOURS * frames.copies // len(points))))
        if not self.hidden:
            return points, homes, np.resize(away_directions(*self._tiled(few))[0], len(points))
        around, around_homes, seen = self._surrounded(bearing, few, rng)
        return points, homes, np.resize(away_directions(around, around_homes)[0][seen], len(points))

    def _tiled(self, frames: Frames) -> tuple[Floats, Ints]:
        counts = np.tile([len(own) for own in self.points], frames.copies)
        return np.tile(np.concatenate(self.points), (frames.copies, 1)), np.repeat(np.arange(len(frames)), counts)

    def _surrounded(self, bearing: PlanarModel, frames: Frames, rng: np.random.Generator) -> tuple[Floats, Ints, Bools]:
        """The observed parents with others outside, their frames, and which are the observed ones."""
        points, homes = self._tiled(frames)
        areas = np.tile([window.project().volume for window in frames.windows], frames.copies)
        margin = _margin(bearing, max(len(points), 1) / areas.sum()) - (0 if self.outside else bearing.reach)
        extra, extra_homes = frames.uniform(np.bincount(homes, minlength=len(frames)) / areas, margin, bearing, rng)
        beyond = ~frames.contains(extra, extra_homes)
        every = np.concatenate([homes, extra_homes[beyond]])
        order = np.argsort(every, kind="stable")
        return np.concatenate([points, extra[beyond]]).take(order, axis=0), every[order], order < len(points)


@dataclass(frozen=True, eq=False)
class Source:
    """Ends of `model` around `parents`, or its own. In 3D windows they get `depths`, or uniform ones."""

    model: PlanarModel
    parents: Scattered | Observed | None
    windows: tuple[Window, ...]
    depths: Markov | None = None
    convergence: Convergence | None = None

    def settled(self, sweeps: int | None, rng: np.random.Generator) -> Source:
        """Run the depth sampler's diagnostic, which sets its number of sweeps unless that is given."""
        if self.depths is None:
            return self
        if any(window.ndim == 2 for window in self.windows):
            raise InputError("the markov model needs depths: a column z_um, a window with Z0,Z1, and no --project")
        if sweeps is not None and not 1 <= sweeps <= MOST_SWEEPS:
            raise InputError(f"--sweeps must be at least 1 and at most {MOST_SWEEPS:,}, not {sweeps:,}")
        frames = Frames(self.windows, -(-20 // len(self.windows)))  # one sample alone may lack the larger trees
        _, ends, homes = _visible(*self._grow(frames, rng), frames)
        found = self.depths.convergence(ends, frames.depths, starts=frames.starts(homes), rng=rng)
        if sweeps is not None:
            if sweeps < found.sweeps:
                log.warning("The depths need about %d sweeps to settle, and get %d.", found.sweeps, sweeps)
            found = replace(found, sweeps=sweeps, converged=found.converged and sweeps >= found.sweeps)
        return replace(self, convergence=found)

    def ends(self, copies: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
        """The visible ends in `copies` of all windows, and the frame of each."""
        frames = Frames(self.windows, copies)
        _, ends, homes = _visible(*self._grow(frames, rng), frames)
        return np.column_stack([ends, self._z(ends, homes, frames, rng)]) if self._solid else ends, homes

    def forks(self, copies: int, rng: np.random.Generator, fewest_ends: int) -> tuple[Floats, Ints]:
        """As `ends`, for the first branching points of trees with at least so many ends, in the plane."""
        frames = Frames(self.windows, copies)
        trees, homes = self._grow(frames, rng)
        assert trees.forks is not None
        shown = frames.contains(trees.forks, homes) & (trees.sizes >= fewest_ends)
        return trees.forks[shown], homes[shown]

    def patterns(self, rng: np.random.Generator) -> list[PointPattern]:
        """One sample in each window, with every kind of point."""
        frames = Frames(self.windows)
        trees, homes = self._grow(frames, rng)
        if self._solid:
            rows, ends, end_homes = _visible(trees, homes, frames)
            z = _uniform(frames.depths, homes[trees.owners], rng)
            z[rows] = self._z(ends, end_homes, frames, rng)
            trees = trees.lift(z, frames.depths[homes, 0])
        starts, shown = frames.starts(homes), None if self.model.own_intensity else self.model.stems_from
        return [trees.part(starts[i], starts[i + 1]).to_pattern(w, shown) for i, w in enumerate(self.windows)]

    @property
    def _solid(self) -> bool:
        return self.windows[0].ndim == 3

    def _grow(self, frames: Frames, rng: np.random.Generator) -> tuple[Trees, Ints]:
        parents = self.parents or Scattered(Poisson(self.model.own_intensity or 0.0))
        points, homes, away = parents.draw(self.model, frames, rng)
        return self.model.grow(points, away=away, rng=rng), homes

    def _z(self, ends: Floats, homes: Ints, frames: Frames, rng: np.random.Generator) -> Floats:
        limits = frames.depths
        if self.depths is None:
            return _uniform(limits, homes, rng)
        sweeps = self.convergence.sweeps if self.convergence else None
        return self.depths.depths(ends, limits, starts=frames.starts(homes), sweeps=sweeps, rng=rng)


def _visible(trees: Trees, homes: Ints, frames: Frames) -> tuple[Ints, Floats, Ints]:
    """The rows, positions and frames of the ends inside their frame."""
    end_homes = homes[trees.owners]
    rows = np.flatnonzero(frames.contains(trees.ends, end_homes))
    return rows, trees.ends.take(rows, axis=0), end_homes[rows]


def _uniform(limits: Floats, homes: Ints, rng: np.random.Generator) -> Floats:
    z: Floats = limits[homes, 0] + np.diff(limits)[homes, 0] * rng.random(len(homes))
    return z


def _margin(model: PlanarModel, intensity: float) -> float:
    return model.reach + (NEIGHBOUR_RANGE / float(np.sqrt(intensity)) if model.uses_away else 0.0)
