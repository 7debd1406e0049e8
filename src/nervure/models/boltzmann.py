"""A Markov chain on graphs in a periodic box, whose equilibrium is a Boltzmann law."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nervure.core.arrays import Floats, Ints
from nervure.core.forest import Graph
from nervure.core.kernels import inlined, kernel
from nervure.models.splitmix import two_uniforms

MOST_EDGES = 15  # at one node; with the node's degree they fill one line of the cache


class Triple(NamedTuple):
    """One number for each statistic: the degree of nodes, the angle at nodes in degrees, the length of edges in µm."""

    degree: float
    angle: float
    length: float


@dataclass(frozen=True)
class Energy:
    """The sum of weight × (value − centre)² over all nodes' degrees, all angles at nodes and all edges' lengths.

    A graph's probability is proportional to exp(−energy / `temperature`), and zero with an edge over `radius`.
    """

    weights: Triple
    centres: Triple
    temperature: float
    radius: float

    @property
    def packed(self) -> tuple[float, ...]:
        return (
            *(float(w / self.temperature) for w in self.weights),
            *map(float, self.centres),
            float(self.radius) ** 2,
        )


class Chain:
    """The state of the sampler. It starts with no edges."""

    def __init__(self, positions: ArrayLike, period: ArrayLike) -> None:
        self.period = np.array(period, float)
        self.positions = np.array(positions, float) % self.period
        # Each row is a node's degree, and then its linked nodes.
        self._links = np.zeros((len(self.positions), 1 + MOST_EDGES), np.int32)

    @property
    def graph(self) -> Graph:
        own, linked = np.arange(len(self._links))[:, None], self._links[:, 1:]
        nodes, slots = np.nonzero((np.arange(MOST_EDGES) < self._links[:, :1]) & (linked > own))
        return Graph(self.positions.copy(), np.column_stack([nodes, linked[nodes, slots]]), self.period)

    def resample_edges(self, energy: Energy, tries: int, rng: np.random.Generator) -> int:
        """Draw pairs of nearby nodes; redraw the edge of each pair within the radius, and return how many were.

        A pair's chance of being drawn depends on the positions alone, which stay fixed here. That keeps detailed
        balance however the neighbourhoods differ or change between calls.
        """
        width = max(energy.radius, (self.period.prod() / len(self.positions) / 4) ** (1 / 3))
        shape = np.clip(self.period // width, 1, 4 * len(self.positions)).astype(np.int64)
        cells = np.minimum((self.positions / self.period * shape).astype(np.int64), shape - 1)
        numbers = np.ravel_multi_index(tuple(cells.T), tuple(shape))
        first = np.concatenate([[0], np.cumsum(np.bincount(numbers, minlength=shape.prod()))])
        grid = cells, shape, first, np.argsort(numbers, kind="stable")
        return _resample_edges(self.positions, self._links, tuple(self.period), energy.packed, *grid, tries, _seed(rng))

    def move_nodes(self, energy: Energy, steps: int, reach: float, rng: np.random.Generator) -> None:
        """Offer `steps` random nodes a move to a uniform point of the ball of radius `reach`."""
        _move_nodes(self.positions, self._links, tuple(self.period), energy.packed, steps, float(reach), _seed(rng))


def _seed(rng: np.random.Generator) -> np.uint64:
    return np.uint64(rng.integers(2**64, dtype=np.uint64))


type Point = tuple[float, float, float]
type Index = int | np.int64


@inlined
def _towards(point: Point, positions: Floats, node: Index, period: tuple[float, ...]) -> Point:
    """The step from a point to the nearest image of a node."""
    x, y, z = positions[node, 0] - point[0], positions[node, 1] - point[1], positions[node, 2] - point[2]
    return (
        x - period[0] * np.rint(x * (1 / period[0])),
        y - period[1] * np.rint(y * (1 / period[1])),
        z - period[2] * np.rint(z * (1 / period[2])),
    )


@kernel
def _angles(
    point: Point,
    arm: Point,
    positions: Floats,
    links: Ints,
    node: Index,
    start: Index,
    skip: Index,
    period: Point,
    centre: float,
) -> float:
    """Σ (angle − centre)² at `point`, between `arm` and the node's edges from slot `start` on, but that to `skip`."""
    total, square = 0.0, arm[0] * arm[0] + arm[1] * arm[1] + arm[2] * arm[2]
    for slot in range(start, links[node, 0] + 1):
        if links[node, slot] != skip:
            x, y, z = _towards(point, positions, links[node, slot], period)
            cosine = (x * arm[0] + y * arm[1] + z * arm[2]) / math.sqrt(square * (x * x + y * y + z * z) + 1e-300)
            gap = math.degrees(math.acos(max(-1.0, min(1.0, cosine)))) - centre
            total += gap * gap
    return total


@inlined
def _at(positions: Floats, node: Index) -> Point:
    return positions[node, 0], positions[node, 1], positions[node, 2]


@inlined
def _allowance(chance: float) -> float:
    """A change with Δ = Δenergy / T below this is accepted, which happens with probability 1 / (1 + exp Δ)."""
    return math.log((1 - chance) / (chance + 1e-300))


@kernel
def _resample_edges(
    positions: Floats,
    links: Ints,
    period: Point,
    energy: tuple[float, ...],
    cells: Ints,
    shape: Ints,
    first: Ints,
    members: Ints,
    tries: int,
    state: np.uint64,
) -> int:
    per_degree, per_angle, per_length, degree, angle, length, radius_squared = energy
    steps = 0
    for _ in range(tries):
        # A node, one of the 27 cells around it, and a node of that cell.
        state, which, where = two_uniforms(state)
        u, around, cell = int(which * len(positions)), int(where * 27), 0
        for axis in range(3):
            index = cells[u, axis] + around % 3 - 1
            index += shape[axis] * (int(index < 0) - int(index == shape[axis]))
            cell, around = cell * shape[axis] + index, around // 3
        if first[cell] == first[cell + 1]:
            continue
        state, which, chance = two_uniforms(state)
        v = members[first[cell] + int(which * (first[cell + 1] - first[cell]))]
        x, y, z = _towards(_at(positions, u), positions, v, period)
        if u == v or x * x + y * y + z * z > radius_squared:
            continue
        steps += 1
        present = 0
        for slot in range(1, links[u, 0] + 1):
            present += links[u, slot] == v
        # The energy with the edge, less that without. Angles only add to it, so most new edges fail before them.
        others = links[u, 0] + links[v, 0] - 2 * present
        cost = per_length * (math.sqrt(x * x + y * y + z * z) - length) ** 2 + 2 * per_degree * (
            others + 1 - 2 * degree
        )
        allowance = _allowance(chance)
        wanted = cost < allowance and max(links[u, 0], links[v, 0]) - present < MOST_EDGES
        if wanted:
            bends = _angles(_at(positions, u), (x, y, z), positions, links, u, np.int64(1), v, period, angle)
            bends += _angles(_at(positions, v), (-x, -y, -z), positions, links, v, np.int64(1), u, period, angle)
            wanted = cost + per_angle * bends < allowance
        if wanted != bool(present):
            for a, b in ((u, v), (v, u)):
                if wanted:
                    links[a, 0] += 1
                    links[a, links[a, 0]] = b
                else:
                    for slot in range(1, links[a, 0]):
                        if links[a, slot] == b:
                            links[a, slot] = links[a, links[a, 0]]
                    links[a, 0] -= 1
    return steps


@kernel
def _move_nodes(
    positions: Floats, links: Ints, period: Point, energy: tuple[float, ...], steps: int, reach: float, state: np.uint64
) -> None:
    _, per_angle, per_length, _, angle, length, radius_squared = energy
    for _step in range(steps):
        state, which, chance = two_uniforms(state)
        u, a, b, c = int(which * len(positions)), 1.0, 1.0, 1.0
        while a * a + b * b + c * c > 1:
            state, a, b = two_uniforms(state)
            state, c, _spare = two_uniforms(state)
            a, b, c = 2 * a - 1, 2 * b - 1, 2 * c - 1
        old = _at(positions, u)
        new = (old[0] + reach * a) % period[0], (old[1] + reach * b) % period[1], (old[2] + reach * c) % period[2]
        change = 0.0
        for point, sign in ((new, 1.0), (old, -1.0)):
            for slot in range(1, links[u, 0] + 1):
                v = np.int64(links[u, slot])
                x, y, z = _towards(point, positions, v, period)
                if sign > 0 and x * x + y * y + z * z > radius_squared:
                    change = np.inf
                bends = _angles(point, (x, y, z), positions, links, u, slot + 1, v, period, angle)
                bends += _angles(_at(positions, v), (-x, -y, -z), positions, links, v, np.int64(1), u, period, angle)
                change += sign * (per_length * (math.sqrt(x * x + y * y + z * z) - length) ** 2 + per_angle * bends)
        if change < _allowance(chance):
            positions[u, 0], positions[u, 1], positions[u, 2] = new
