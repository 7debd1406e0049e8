"""Simulated nerve trees, and their conversion to point patterns and forests."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from nervure.core.arrays import Floats, Ints
from nervure.core.forest import Forest, Kind
from nervure.core.pattern import PointPattern
from nervure.core.windows import Window

FIBRE_RADIUS = 0.5  # µm; epidermal fibres are about 1 µm thick
# The models give no depth to a first branching point. It is put this share of the way from base to nearest end.
FORK_HEIGHT = 0.5


@dataclass(frozen=True, eq=False)
class Trees:
    """Whole trees, not yet cut to a window. All positions have two columns, or all have three.

    Parameters
    ----------
    bases : (n, d) array
    forks : (n, d) array or None
        The first branching points, in models that have them. A tree with one end has one too, as a bend.
    ends : (m, d) array
    owners : (m,) array
        The tree of each end, in ascending order.
    """

    bases: Floats
    forks: Floats | None
    ends: Floats
    owners: Ints

    def __len__(self) -> int:
        return len(self.bases)

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.owners, minlength=len(self))

    def part(self, start: int, stop: int) -> Trees:
        """The trees from `start` up to `stop`."""
        rows = slice(*np.searchsorted(self.owners, [start, stop]))
        forks = None if self.forks is None else self.forks[start:stop]
        return Trees(self.bases[start:stop], forks, self.ends[rows], self.owners[rows] - start)

    def lift(self, end_z: ArrayLike, base_z: ArrayLike = 0.0) -> Trees:
        """Give planar trees a z. Each fork lies halfway between its base and its tree's closest end in z."""
        ends_z = np.broadcast_to(np.asarray(end_z, float), len(self.ends))
        bases_z = np.broadcast_to(np.asarray(base_z, float), len(self))
        forks = None
        if self.forks is not None:
            rises = ends_z - bases_z[self.owners]
            least = np.zeros(len(self))
            falling = np.argsort(-np.abs(rises), kind="stable")
            least[self.owners[falling]] = rises[falling]  # the last value written to a row stays
            forks = np.column_stack([self.forks[:, :2], bases_z + FORK_HEIGHT * least])
        bases, ends = np.column_stack([self.bases[:, :2], bases_z]), np.column_stack([self.ends[:, :2], ends_z])
        return Trees(bases, forks, ends, self.owners)

    def to_forest(self, radius: float = FIBRE_RADIUS) -> Forest:
        """Straight fibres. The rows are the bases, then the forks if there are any, then the ends."""
        positions, kinds, trees = self._rows()
        stems = 0 if self.forks is None else len(self)
        parents = np.where(kinds == "base", -1, np.where(kinds == "end", trees + stems, trees))
        return Forest(positions, np.full(len(parents), radius), np.full(len(parents), Kind.AXON), parents)

    def to_pattern(self, window: Window, bases_as: str | None = "base") -> PointPattern:
        """The points inside a window, tree by tree, marked with `kind`, `tree` (from 1) and `order`.

        `bases_as` is "base", "first-branch", or None to leave out parents that nobody could observe.
        """
        positions, kinds, trees = self._rows()
        rows = np.flatnonzero(window.contains(positions) & ((kinds != "base") | (bases_as is not None)))
        if bases_as == "first-branch":
            kinds[: len(self)] = "branch"
        rows = rows[np.argsort(trees[rows], kind="stable")]
        numbers = np.unique(trees[rows], return_inverse=True)[1] + 1
        marks = {"kind": kinds[rows], "tree": numbers, "order": (kinds[rows] == "branch").astype(int)}
        return PointPattern(positions[rows], window, marks)

    def _rows(self) -> tuple[Floats, np.typing.NDArray[np.str_], Ints]:
        forks = self.bases[:0] if self.forks is None else self.forks
        kinds = np.repeat(["base", "branch", "end"], [len(self), len(forks), len(self.ends)])
        trees = np.concatenate([np.arange(len(self)), np.arange(len(forks)), self.owners])
        return np.concatenate([self.bases, forks, self.ends]), kinds, trees


def away_directions(bases: Floats, samples: Ints | None = None) -> tuple[Floats, Floats]:
    """The angle from each base's nearest neighbour in its sample through the base, and that neighbour's distance.

    A base with no neighbour has the angle NaN and an infinite distance.
    """
    from scipy.spatial import KDTree

    if len(bases) < 2:
        return np.full(len(bases), np.nan), np.full(len(bases), np.inf)
    flat = bases[:, :2]
    span = 2 * float(np.ptp(flat, axis=0).sum()) or 1.0
    # One search serves all samples when they lie in planes further apart than any two bases of one sample.
    stacked = flat if samples is None else np.column_stack([flat, 2 * span * samples])
    distances, rows = map(np.asarray, KDTree(stacked).query(stacked, k=[2]))
    steps, alone = flat - flat[rows[:, 0].astype(int, copy=False)], distances[:, 0] > span
    return np.where(alone, np.nan, np.arctan2(steps[:, 1], steps[:, 0])), np.where(alone, np.inf, distances[:, 0])
