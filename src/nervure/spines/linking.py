"""Which spine of one day is which of another. All positions here are registered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from nervure.core.arrays import Bools, Floats, Ints
from nervure.spines.registration import SQUASH

CHANGE = 0.15  # the share of spines expected to be lost, and to be gained, between two sessions
# The most that one day's image can say against a spine: about one in twenty leaves no trace that a detector takes up.
MISS_BITS = float(np.log2(20))
SURE_BITS = 1e4  # a person's word
REACH = 4.5  # µm; no tip moves farther
BAND = (4.0, 4.0)  # µm across the shaft and in depth over which the tips of new spines are spread
ASIDE = 0.6  # µm from the axis; a tip farther out than this does not change sides
LEAST_SCALE = 0.1  # µm, about a pixel
SWEEPS = 3
LONGEST_GAP = 3  # sightings missed in a row

# Pairs of spines, numbered through all days, and whether a person says that they are the same.
type Decisions = Mapping[tuple[int, int], bool]


@dataclass(frozen=True, eq=False)
class Tips:
    """(n, 3) positions, the direction of the shaft beside each, and its offset from the shaft in the plane."""

    positions: Floats
    along: Floats
    offsets: Floats

    @classmethod
    def concatenate(cls, parts: Sequence[Tips]) -> Tips:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.positions)

    def select(self, rows: Bools | Ints) -> Tips:
        return Tips(self.positions[rows], self.along[rows], self.offsets[rows])


@dataclass(frozen=True)
class Movement:
    """How tips move between sessions: by Student's law on each axis, so that most stay and a few swing far.

    Parameters
    ----------
    lateral, axial : float
        The scales in µm, in the plane and along z, from which fitting starts.
    breadth : float
        The scales over those that the links show, which favour short steps.
    tails : float
        The degrees of freedom.
    memory : float
        The weight of a track's other sightings against its nearest one, in the place where it is expected.
    density : float
        Spines per µm of dendrite, unless backbones tell.
    """

    lateral: float = 0.5
    axial: float = 1.1
    breadth: float = 1.5
    tails: float = 8.0
    memory: float = 0.6
    density: float = 1.0

    def fitted(self, steps: Floats) -> Movement:
        """With the scales that these (m, 3) steps of linked tips show. The present scales count as five steps."""
        if not len(steps):
            return self
        # Medians, so that wrong links do not widen the scales and let in more. The factors are a Gaussian's.
        shown = np.median([np.linalg.norm(steps[:, :2], axis=1) / 1.177, np.abs(steps[:, 2]) / 0.674], axis=1)
        lateral, axial = (len(steps) * self.breadth * shown + 5 * np.array([self.lateral, self.axial])) / (
            len(steps) + 5
        )
        lateral = max(lateral, LEAST_SCALE)
        return replace(self, lateral=lateral, axial=max(axial, lateral))

    def links(self, one: Tips, other: Tips) -> tuple[Ints, Floats]:
        """The (m, 2) pairs that are more likely one spine than a loss and a gain, and by how many bits."""
        trees = [KDTree(tips.positions * SQUASH) for tips in (one, other)]
        close = trees[0].sparse_distance_matrix(trees[1], REACH, output_type="ndarray")
        pairs, axes = np.column_stack([close["i"], close["j"]]), 3 if one.positions[:, 2].any() else 2
        one, other = one.select(pairs[:, 0]), other.select(pairs[:, 1])
        moves, scales = other.positions - one.positions, np.array([self.lateral, self.lateral, self.axial])[:axes]
        steps = np.column_stack([(moves * one.along).sum(axis=1), np.cross(moves, one.along)[:, 2], moves[:, 2]])
        law = (1 + (steps[:, :axes] / scales) ** 2 / self.tails) ** (-(self.tails + 1) / 2) / (
            np.sqrt(2 * np.pi) * scales
        )
        bits = np.log2((1 - CHANGE) * law.prod(axis=1) / (CHANGE**2 * self.density / np.prod(BAND[: axes - 1])))
        likely = (bits > 0) & ((one.offsets * other.offsets).sum(axis=1) > -(ASIDE**2))
        return pairs[likely], bits[likely]


def chain(tips: Tips, days: Ints, watched: Ints, movement: Movement, decisions: Decisions) -> tuple[Ints, Movement]:
    """Each spine's next sighting, or −1, and the movement that was fitted.

    Spines are in the order of their `days`. `watched[i, d]` counts the days up to d on which spine i's place was in
    view. Consecutive days are matched several times over, since each link sharpens where the track lies. The ends
    that are left are then joined across gaps.
    """
    after, before = np.full(len(tips), -1), np.full(len(tips), -1)
    free_end, free_start = np.ones(len(tips), bool), np.ones(len(tips), bool)
    for (a, b), same in decisions.items():
        if same:
            after[a], before[b], free_end[a], free_start[b] = b, a, False, False
    parted = [a * len(tips) + b for (a, b), same in decisions.items() if not same]
    by_day = [np.flatnonzero(days == day) for day in range(watched.shape[1])]
    past, future = replace(tips, positions=tips.positions.copy()), replace(tips, positions=tips.positions.copy())

    def remember(means: Tips, rows: Ints, partners: Ints) -> None:
        others = np.where(partners[rows, None] >= 0, means.positions[partners[rows]], tips.positions[rows])
        means.positions[rows] = (1 - movement.memory) * tips.positions[rows] + movement.memory * others

    def join(ends: Ints, starts: Ints, fitted: Movement) -> None:
        pairs, bits = fitted.links(past.select(ends), future.select(starts))
        a, b = ends[pairs[:, 0]], starts[pairs[:, 1]]
        misses = watched[a, days[b] - 1] - watched[a, days[a]]
        bits = bits - MISS_BITS * misses - 0.1 * (days[b] - days[a] - 1)
        usable = (days[a] < days[b]) & (misses <= LONGEST_GAP) & (bits > 0) & ~np.isin(a * len(tips) + b, parted)
        a, b = best_matching(np.column_stack([a, b])[usable], bits[usable]).T
        after[a], before[b] = b, a

    fitted = movement
    for _ in range(SWEEPS):
        for today, tomorrow in pairwise(by_day):
            ends, starts = today[free_end[today]], tomorrow[free_start[tomorrow]]
            after[ends] = before[starts] = -1
            join(ends, starts, fitted)
            remember(past, tomorrow, before)
        for rows in reversed(by_day):
            remember(future, rows, after)
        fitted = movement.fitted((tips.positions[after] - tips.positions)[after >= 0])
    join(np.flatnonzero(after < 0), np.flatnonzero(before < 0), fitted)
    return after, fitted


def best_matching(pairs: Ints, gains: Floats) -> Ints:
    """The (m, 2) `pairs`, no two with a row or a column in common, whose positive `gains` have the largest sum."""
    if not len(pairs):
        return pairs
    rows, columns = pairs.max(axis=0) + 1
    # Each row has a column of its own in which to stay single.
    single = np.arange(rows)
    places = np.r_[pairs[:, 0], single], np.r_[pairs[:, 1], columns + single]
    matrix = coo_array((np.r_[gains, np.zeros(rows)] + 1, places)).tocsr()
    chosen = np.column_stack(min_weight_full_bipartite_matching(matrix, maximize=True))
    matched: Ints = chosen[chosen[:, 1] < columns]
    return matched
