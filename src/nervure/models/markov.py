"""The pairwise interaction model of depths given planar positions, and its Metropolis sampler."""

import logging
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from nervure.core.arrays import Array, Floats, Ints, Rng
from nervure.core.errors import InputError
from nervure.core.kernels import kernel
from nervure.models.base import Model, parameter
from nervure.models.neighbours import find_neighbours
from nervure.models.splitmix import two_uniforms

log = logging.getLogger(__name__)

FEWEST_SWEEPS, MOST_SWEEPS = 20, 10_240
# Pilot chains run on about this many points, so that their pair counts are precise to about 1%.
PILOT_POINTS = 10_000
START_TRIES = 2000


@dataclass(frozen=True, eq=False)
class Convergence:
    """Interacting pairs per point after each sweep, in chains from a uniform and from a clumped start.

    The chains approach equilibrium from opposite sides. `sweeps` is twice the number that they take to meet.
    """

    uniform: Floats
    clumped: Floats
    sweeps: int
    converged: bool


@dataclass(frozen=True)
class Markov(Model):
    """The density of depths is `gamma` to the number of interacting pairs, and zero within the `hard_core`.

    Two points interact when they are within `radius` in the plane and within `half_height` in z, all in µm.
    """

    name = "markov"
    gamma: float = parameter()
    hard_core: float = parameter(closed=True)
    radius: float = parameter()
    half_height: float = parameter()

    def depths(
        self,
        points: ArrayLike,
        limits: ArrayLike,
        *,
        starts: Ints | None = None,
        sweeps: int | None = None,
        rng: Rng = None,
    ) -> Floats:
        """Draw a z for each planar point.

        Parameters
        ----------
        points : (n, 2) array
        limits : (2,) or (samples, 2) array
            The lowest and highest z.
        starts : (samples + 1,) array, optional
            The first row of each independent sample, and then n.
        sweeps : int, optional
            Updates of each point. By default as many as `convergence` asks for.
        """
        rng = np.random.default_rng(rng)
        if sweeps is None:
            sweeps = self.convergence(points, limits, starts=starts, rng=rng).sweeps
        return self._run(*_batch(points, limits, starts), sweeps, rng)[0]

    def convergence(
        self, points: ArrayLike, limits: ArrayLike, *, starts: Ints | None = None, rng: Rng = None
    ) -> Convergence:
        """Find how many sweeps such samples need. The arguments are those of `depths`."""
        rng = np.random.default_rng(rng)
        pilot = _pilot(*_batch(points, limits, starts), rng)
        sweeps = 2 * FEWEST_SWEEPS
        while True:
            uniform, clumped = (self._run(*pilot, sweeps, rng, clump)[1] for clump in (False, True))
            met = np.flatnonzero(clumped[: sweeps // 2] <= uniform[: sweeps // 2])
            if len(met):
                return Convergence(uniform, clumped, max(2 * int(met[0] + 1), FEWEST_SWEEPS), True)
            if sweeps >= MOST_SWEEPS:
                log.warning(
                    "The depths had not settled after %d sweeps: gamma = %.3g freezes clusters of this size, "
                    "so the simulated attraction is weaker than the model's.",
                    sweeps,
                    self.gamma,
                )
                return Convergence(uniform, clumped, sweeps, False)
            sweeps *= 4

    def _run(
        self, points: Floats, limits: Floats, starts: Ints, sweeps: int, rng: np.random.Generator, clump: bool = False
    ) -> tuple[Floats, Floats]:
        links = find_neighbours(points, starts, max(self.radius, self.hard_core))
        # The gaps in z up to which a pair interacts and is forbidden; −1 where it never is.
        heights = np.where(links.distances <= self.radius, self.half_height, -1.0)
        cores = core_heights(links.distances, self.hard_core)
        most = int(links.counts.max(initial=0))
        odds = np.exp(np.minimum(np.arange(-most, most + 1) * np.log(self.gamma), 0))
        seeds = rng.integers(2**64, size=len(limits), dtype=np.uint64)
        z, pairs = np.empty(len(points)), np.zeros(sweeps)
        band = self.half_height if clump else np.inf
        if not _metropolis(z, pairs, starts, limits, links.first, links.others, heights, cores, odds, band, seeds):
            raise InputError(
                f"a hard core of {self.hard_core:g} µm leaves no room for these points in the window's depth; "
                "use a smaller hard_core or a deeper window"
            )
        return z, pairs / max(len(points), 1)


def core_heights(distances: Floats, hard_core: float) -> Floats:
    """The gap in z that the hard core demands at each planar distance, or −1 where it demands none."""
    heights, close = np.full(len(distances), -1.0), np.flatnonzero(distances < hard_core)
    heights[close] = np.sqrt(hard_core**2 - distances[close] ** 2)
    return heights


def _batch(points: ArrayLike, limits: ArrayLike, starts: Ints | None) -> tuple[Floats, Floats, Ints]:
    flat = np.asarray(points, float)
    rows = np.array([0, len(flat)]) if starts is None else np.asarray(starts, np.int64)
    depths = np.broadcast_to(np.asarray(limits, float), (len(rows) - 1, 2)).copy()
    if not (np.isfinite(depths).all() and (depths[:, 0] < depths[:, 1]).all() and np.isfinite(flat).all()):
        raise InputError("depths need finite points, and limits in z that run from low to high")
    if rows[0] != 0 or rows[-1] != len(flat) or (np.diff(rows) < 0).any():
        raise InputError("starts must rise from 0 to the number of points")
    return flat, depths, rows


def _pilot(points: Floats, limits: Floats, starts: Ints, rng: np.random.Generator) -> tuple[Floats, Floats, Ints]:
    """Repeat or thin the samples to about `PILOT_POINTS` points."""
    filled = rng.permutation(np.flatnonzero(np.diff(starts)))
    if not len(filled):
        return points, limits, starts
    chosen = np.resize(filled, -(-PILOT_POINTS * len(filled) // len(points)))
    rows = np.concatenate([np.arange(starts[sample], starts[sample + 1]) for sample in chosen])
    return points[rows], limits[chosen], np.concatenate([[0], np.cumsum(np.diff(starts)[chosen])])


@kernel
def _metropolis(
    z: Floats,
    pairs: Floats,
    starts: Ints,
    limits: Floats,
    first: Ints,
    others: Ints,
    heights: Floats,
    cores: Floats,
    odds: Floats,
    band: float,
    seeds: Array,
) -> bool:
    """Fill `z`, and add each sweep's count of interacting pairs to `pairs`. False if no start was found.

    The start is uniform in the lowest `band` of the depth, which widens where the hard core needs room.
    """
    level = len(odds) // 2
    for sample in range(len(seeds)):
        state, low, depth = seeds[sample], limits[sample, 0], limits[sample, 1] - limits[sample, 0]
        count = 0
        for i in range(starts[sample], starts[sample + 1]):
            blocked, tries, gained = True, 0, 0
            while blocked:
                if tries == START_TRIES:
                    return False
                state, place, _ = two_uniforms(state)
                z[i] = low + place * min(depth, band * (1 + tries))
                blocked, tries, gained = False, tries + 1, 0
                for link in range(first[i], first[i + 1]):
                    if others[link] < i:
                        blocked |= abs(z[i] - z[others[link]]) <= cores[link]
                        gained += abs(z[i] - z[others[link]]) <= heights[link]
            count += gained
        for sweep in range(len(pairs)):
            # Unsigned indices spare the checks for negative ones, which would double the time.
            for row in range(np.uint64(starts[sample]), np.uint64(starts[sample + 1])):
                state, place, chance = two_uniforms(state)
                old, new = z[row], low + place * depth
                blocked, change = False, 0
                for link in range(np.uint64(first[row]), np.uint64(first[row + np.uint64(1)])):
                    other = z[np.uint32(others[link])]
                    blocked |= abs(new - other) <= cores[link]
                    change += int(abs(new - other) <= heights[link]) - int(abs(old - other) <= heights[link])
                accepted = (chance < odds[np.uint64(level + change)]) & (not blocked)
                z[row] = new if accepted else old
                count += change * accepted
            pairs[sweep] += count
    return True
