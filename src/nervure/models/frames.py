"""Points in many windows at once, as flat arrays: envelopes simulate half a million samples."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nervure.core.arrays import Bools, Floats, Ints
from nervure.core.windows import Polygon, Window
from nervure.models.planar import PlanarModel


@dataclass(frozen=True, eq=False)
class Frames:
    """`copies` of a list of windows, one after the other: frame i is ``windows[i % len(windows)]``."""

    windows: tuple[Window, ...]
    copies: int = 1

    def __len__(self) -> int:
        return self.copies * len(self.windows)

    @cached_property
    def _corners(self) -> Floats:
        """Rows x0, y0, x1 and y1."""
        return np.tile(np.array([(*w.box.low[:2], *w.box.high[:2]) for w in self.windows]).T, self.copies)

    @property
    def depths(self) -> Floats:
        return np.tile([(window.box.low[2], window.box.high[2]) for window in self.windows], (self.copies, 1))

    def starts(self, frames: Ints) -> Ints:
        """The first row of each frame and then the number of rows, given each row's frame in ascending order."""
        return np.searchsorted(frames, np.arange(len(self) + 1))

    def near(self, points: Floats, frames: Ints, margin: float) -> Bools:
        """The points within `margin` of their frame's bounding box, along each axis."""
        x0, y0, x1, y1 = (row[frames] for row in self._corners + margin * np.array([[-1], [-1], [1], [1]]))
        near: Bools = (points[:, 0] >= x0) & (points[:, 0] <= x1) & (points[:, 1] >= y0) & (points[:, 1] <= y1)
        return near

    def contains(self, points: Floats, frames: Ints) -> Bools:
        inside = self.near(points, frames, 0.0)
        polygons = [(index, window) for index, window in enumerate(self.windows) if isinstance(window, Polygon)]
        if polygons:
            own = frames % len(self.windows)
            order = np.argsort(own, kind="stable")
            rows = np.split(order, np.searchsorted(own[order], np.arange(1, len(self.windows))))
            for index, window in polygons:
                inside[rows[index]] &= window.project().contains(points[rows[index], :2])
        return inside

    def uniform(
        self, intensity: float | Floats, margin: float, model: PlanarModel, rng: np.random.Generator
    ) -> tuple[Floats, Ints]:
        """Poisson parents for `model` in the bounding boxes grown by `margin`, and the frame of each."""
        lows, sides = self._corners[:2].T - margin, (self._corners[2:] - self._corners[:2]).T + 2 * margin
        means = intensity * sides.prod(axis=1)
        model.require_room(float(means.sum()))
        frames = np.repeat(np.arange(len(self)), rng.poisson(means))
        return lows.take(frames, axis=0) + sides.take(frames, axis=0) * rng.random((len(frames), 2)), frames
