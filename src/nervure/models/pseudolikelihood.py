"""The exact log pseudo-likelihood of the Markov model of depths.

Given the other points, point i's count s(z) of interacting neighbours is a step function of its own depth z. If L[k] is
the length of depth on which s = k and the hard core holds, its normaliser is c = Σ L[k] γ^k.
"""

from dataclasses import dataclass

import numpy as np

from nervure.core.arrays import Floats, Ints
from nervure.core.kernels import inlined, kernel
from nervure.models.markov import core_heights
from nervure.models.neighbours import find_neighbours

LOG_GAMMA_LIMIT = float(np.log(1000))
NEWTON_STEPS, NEWTON_TOLERANCE = 60, 1e-6


@dataclass(frozen=True, eq=False)
class Conditionals:
    """The surroundings of the points that the pseudo-likelihood sums over, ready for any cylinder within `reach`.

    Point i's neighbours are rows ``first[i]:first[i + 1]`` of `levels` (their z, ascending) and `distances` (planar).
    Its forbidden depths are rows ``first_core[i]:first_core[i + 1]`` of `cores`, as (low, high) by ascending low.
    """

    z: Floats
    limits: Floats
    first: Ints
    levels: Floats
    distances: Floats
    first_core: Ints
    cores: Floats

    @classmethod
    def of(
        cls, points: Floats, starts: Ints, limits: Floats, rows: Ints, reach: float, hard_core: float
    ) -> Conditionals:
        """For the ascending `rows` of the (n, 3) `points`, whose samples begin at `starts` and span `limits` in z."""
        links = find_neighbours(points, starts, max(reach, hard_core))
        place = np.full(len(points), -1)
        place[rows] = np.arange(len(rows))
        owners, levels = np.repeat(place, links.counts), points[links.others, 2]
        order = np.lexsort((levels, owners))[(owners < 0).sum() :]
        owners, levels, distances = owners[order], levels[order], links.distances[order]
        heights = core_heights(distances, hard_core)
        close = np.flatnonzero(heights >= 0)
        close = close[np.lexsort(((levels - heights)[close], owners[close]))]
        cores = np.column_stack([(levels - heights)[close], (levels + heights)[close]])
        first, first_core = (np.searchsorted(own, np.arange(len(rows) + 1)) for own in (owners, owners[close]))
        own_limits = np.repeat(limits, np.diff(starts), axis=0)[rows]
        return cls(points[rows, 2], own_limits, first, levels, distances, first_core, cores)

    def polynomials(self, radius: float, half_height: float) -> tuple[Ints, Ints, Floats]:
        """Each point's observed count; and its L, as rows ``offsets[i]:offsets[i + 1]`` of the last array."""
        counts, offsets = np.zeros(len(self.z), np.int64), np.zeros(len(self.z) + 1, np.int64)
        lengths = np.zeros(len(self.levels) + len(self.z))
        surroundings = self.z, self.limits, self.first, self.levels, self.distances, self.first_core, self.cores
        nearby = np.empty(np.diff(self.first).max(initial=0))
        _polynomials(*surroundings, float(radius), float(half_height), nearby, counts, offsets, lengths)
        return counts, offsets, lengths

    def maximise(self, radius: float, half_height: float, subjects: Ints) -> tuple[float, Floats]:
        """The best log γ for one cylinder, and there each subject's log pseudo-likelihood, score and information."""
        polynomials = self.polynomials(radius, half_height)
        sums, theta, low, high = np.zeros((subjects.max() + 1, 3)), 0.0, -np.inf, np.inf
        # The score falls with log γ, so each step narrows a bracket that keeps Newton's method safe.
        for _ in range(NEWTON_STEPS):
            _moments(*polynomials, subjects, theta, False, sums)
            _, score, information = sums.sum(axis=0)
            if information < 1e-9 * abs(score) or abs(score) < 1e-9:
                step = 0.0 if abs(score) < 1e-9 else float(np.sign(score))
            else:
                step = float(np.clip(score / information, -1.5, 1.5))
            low, high = (theta, high) if score > 0 else (low, theta)
            target = theta + step if low <= theta + step <= high else (low + high) / 2
            previous, theta = theta, float(np.clip(target, -LOG_GAMMA_LIMIT, LOG_GAMMA_LIMIT))
            if (theta - previous) ** 2 < NEWTON_TOLERANCE:  # convergence is quadratic
                break
        _moments(*polynomials, subjects, theta, True, sums)
        return theta, sums


@inlined
def _allowed(cores: Floats, start: int, stop: int, low: float, z: float) -> float:
    """The length from `low` to `z` that no hard core covers."""
    length, covered = z - low, low
    for row in range(start, stop):
        length -= max(min(cores[row, 1], z) - max(cores[row, 0], covered), 0.0)
        covered = max(covered, cores[row, 1])
    return length


@kernel
def _polynomials(
    z: Floats,
    limits: Floats,
    first: Ints,
    levels: Floats,
    distances: Floats,
    first_core: Ints,
    cores: Floats,
    radius: float,
    half_height: float,
    nearby: Floats,
    counts: Ints,
    offsets: Ints,
    lengths: Floats,
) -> None:
    for i in range(len(z)):
        size = 0
        for link in range(first[i], first[i + 1]):
            nearby[size] = levels[link]
            size += distances[link] <= radius
        for j in range(size):
            counts[i] += abs(nearby[j] - z[i]) <= half_height
        # Walk up the depth: a neighbour enters half a height below its level, and leaves as far above it.
        low, high, row = limits[i, 0], limits[i, 1], offsets[i]
        entered, left, done, most = 0, 0, 0.0, 0
        for _ in range(2 * size + 1):
            enter = nearby[entered] - half_height if entered < size else np.inf
            leave = nearby[left] + half_height if left < entered else np.inf
            reached = _allowed(cores, first_core[i], first_core[i + 1], low, max(low, min(enter, leave, high)))
            lengths[row + entered - left] += max(reached - done, 0.0)
            done, most = reached, max(most, entered - left)
            entered, left = entered + (enter <= leave), left + (enter > leave)
        offsets[i + 1] = row + most + 1


@kernel
def _moments(
    counts: Ints, offsets: Ints, lengths: Floats, subjects: Ints, theta: float, with_value: bool, sums: Floats
) -> None:
    """Fill `sums` with each subject's log pseudo-likelihood, if asked, and its two derivatives in log γ."""
    for subject in range(len(sums)):
        sums[subject, 0] = sums[subject, 1] = sums[subject, 2] = 0.0
    # Powers are taken from the end where they are largest, so that none overflows.
    factor, direction = np.exp(-abs(theta)), -1 if theta > 0 else 1
    for i in range(len(counts)):
        k = offsets[i + 1] - offsets[i] - 1 if theta > 0 else 0
        origin, weight, total, mean, square = k, 1.0, 1e-300, 0.0, 0.0
        for _ in range(offsets[i + 1] - offsets[i]):
            mass, gap = weight * lengths[offsets[i] + k], k - counts[i]
            total, mean, square = total + mass, mean + mass * gap, square + mass * gap * gap
            weight, k = weight * factor, k + direction
        mean /= total
        sums[subjects[i], 1] -= mean
        sums[subjects[i], 2] += square / total - mean * mean
        if with_value:
            sums[subjects[i], 0] += theta * (counts[i] - origin) - np.log(total)
