"""A backbone as unbranched dendrites, along which spines have a position."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from nervure.core.arrays import Floats, Ints
from nervure.core.forest import Forest
from nervure.core.vectors import unit_vectors

FINE_STEP = 0.1  # µm between the points that a nearest place is chosen from
CHORD = 0.75  # µm to each side over which a direction is taken, so that a jagged line does not turn it


@dataclass(frozen=True, eq=False)
class Dendrites:
    """A dendrite starts at a root or a fork, and at every later fork takes the way to the farthest end.

    They are numbered from 0 here and from 1 in tables. `arcs` lays them end to end on one scale, 1 µm apart.
    """

    points: Floats
    arcs: Floats
    starts: Floats
    lengths: Floats

    @classmethod
    def of(cls, backbone: Forest) -> Dendrites:
        forest = backbone.sorted()
        parents, steps = forest.parents.tolist(), forest.steps.tolist()
        heights, heirs = [0.0] * len(forest), [-1] * len(forest)
        for node in reversed(range(len(forest))):
            if (parent := parents[node]) >= 0 and heights[node] + steps[node] >= heights[parent]:
                heights[parent], heirs[parent] = heights[node] + steps[node], node
        paths = []
        for node, parent in enumerate(parents):
            if parent >= 0 and (parents[parent] < 0 or heirs[parent] != node) and heights[node] + steps[node] > 0:
                paths.append([parent, node])
                while (heir := heirs[paths[-1][-1]]) >= 0:
                    paths[-1].append(heir)
        along = [np.r_[0, forest.steps[path[1:]].cumsum()] for path in paths]
        lengths = np.array([arcs[-1] for arcs in along])
        starts = (lengths + 1).cumsum() - lengths - 1
        arcs = np.concatenate([[], *(start + arcs for start, arcs in zip(starts, along, strict=True))])
        return cls(forest.positions[[node for path in paths for node in path]], arcs, starts, lengths)

    def __len__(self) -> int:
        return len(self.lengths)

    def at(self, dendrites: Ints, positions: Floats) -> Floats:
        """The (..., 3) points at these distances along these dendrites, or at their ends."""
        arcs = self.starts[dendrites] + np.clip(positions, 0, self.lengths[dendrites])
        return np.stack([np.interp(arcs, self.arcs, column) for column in self.points.T], axis=-1)

    def frames(self, dendrites: Ints, positions: Floats) -> Floats:
        """(..., 3, 3) unit vectors: along the dendrite, across it in the image plane, and across it in depth."""
        along = unit_vectors(self.at(dendrites, positions + CHORD) - self.at(dendrites, positions - CHORD))
        across = unit_vectors(np.cross(along, [0, 0, 1]) + np.array([1e-9, 0, 0]))
        return np.stack([along, across, np.cross(across, along)], axis=-2)

    def spaced(self, step: float) -> tuple[Ints, Floats]:
        """The dendrites and positions of the middles of equal pieces, each at most `step` µm long."""
        counts = np.ceil(self.lengths / step).astype(int)
        dendrites = np.repeat(np.arange(len(self)), counts)
        places = np.arange(len(dendrites)) - (counts.cumsum() - counts)[dendrites] + 0.5
        return dendrites, places * (self.lengths / counts)[dendrites]

    def nearest(self, points: Floats) -> tuple[Ints, Floats]:
        """The dendrite and position closest to each of (n, 3) points."""
        dendrites, positions, index = self._index
        rows = index.query(points)[1]
        return dendrites[rows], positions[rows]

    @cached_property
    def _index(self) -> tuple[Ints, Floats, KDTree]:
        places = self.spaced(FINE_STEP)
        return *places, KDTree(self.at(*places))
