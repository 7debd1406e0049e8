"""Trees and networks as arrays."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from nervure.core.arrays import Array, Bools, Floats, Ints, set_fields
from nervure.core.errors import InputError, listing


class Kind(IntEnum):
    """The SWC node types. Files may hold other numbers, which are kept."""

    UNDEFINED = 0
    SOMA = 1
    AXON = 2
    DENDRITE = 3
    APICAL_DENDRITE = 4


@dataclass(frozen=True, eq=False)
class Graph:
    """A network that may hold cycles, or lie in a periodic box.

    Parameters
    ----------
    positions : (n, 3) array
        (x, y, z) in µm. Two columns mean z = 0.
    edges : (m, 2) array
        Rows of `positions`.
    period : (3,) array, optional
        The sides of the periodic box. An edge then joins the nearest images of its nodes.
    """

    positions: Floats
    edges: Ints
    period: Floats | None = None

    def __post_init__(self) -> None:
        positions, edges = _as_positions(self.positions), np.asarray(self.edges, np.int64).reshape(-1, 2)
        bad = ((edges < 0) | (edges >= len(positions))).any(axis=1) | (edges[:, 0] == edges[:, 1])
        if bad.any():
            raise InputError(f"edges {listing(np.flatnonzero(bad))} do not join two different nodes")
        period = None if self.period is None else np.asarray(self.period, float)
        set_fields(self, positions=positions, edges=edges, period=period)

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def vectors(self) -> Floats:
        """The (m, 3) steps from each edge's first node to its second."""
        steps: Floats = self.positions[self.edges[:, 1]] - self.positions[self.edges[:, 0]]
        return steps if self.period is None else steps - self.period * np.round(steps / self.period)

    @property
    def lengths(self) -> Floats:
        lengths: Floats = np.linalg.norm(self.vectors, axis=1)
        return lengths

    @property
    def degrees(self) -> Ints:
        return np.bincount(self.edges.ravel(), minlength=len(self))


@dataclass(frozen=True, eq=False)
class Forest:
    """Rooted trees. Nodes may come in any order.

    Parameters
    ----------
    positions : (n, 3) array
        (x, y, z) in µm. Two columns mean z = 0.
    radii : (n,) array
        In µm.
    kinds : (n,) array
        SWC types, see `Kind`.
    parents : (n,) array
        The row of each node's parent, or −1 for a root.
    """

    positions: Floats
    radii: Floats
    kinds: Ints
    parents: Ints

    def __post_init__(self) -> None:
        positions = _as_positions(self.positions)
        radii = np.ascontiguousarray(self.radii, float)
        kinds, parents = (np.ascontiguousarray(column, np.int64) for column in (self.kinds, self.parents))
        if not radii.shape == kinds.shape == parents.shape == (len(positions),):
            raise InputError("a forest needs one position, radius, kind and parent for each node")
        _refuse((parents < -1) | (parents >= len(parents)), "have a parent that does not exist")
        _refuse(~np.isfinite(radii) | (radii < 0), "have a negative or undefined radius")
        _refuse(in_cycles(parents), "lie on a cycle of parents, or hang from one")
        set_fields(self, positions=positions, radii=radii, kinds=kinds, parents=parents)

    @classmethod
    def empty(cls) -> Forest:
        return cls(np.empty((0, 3)), np.empty(0), np.empty(0, int), np.empty(0, int))

    @classmethod
    def concatenate(cls, forests: Iterable[Forest]) -> Forest:
        """All the trees of several forests, in order."""
        parts = [cls.empty(), *forests]
        starts = np.cumsum([0, *map(len, parts[:-1])])
        return cls(
            np.concatenate([part.positions for part in parts]),
            np.concatenate([part.radii for part in parts]),
            np.concatenate([part.kinds for part in parts]),
            np.concatenate([np.where(p.parents < 0, -1, p.parents + s) for p, s in zip(parts, starts, strict=True)]),
        )

    def __len__(self) -> int:
        return len(self.parents)

    @property
    def roots(self) -> Ints:
        return np.flatnonzero(self.parents < 0)

    @cached_property
    def trees(self) -> Ints:
        """Each node's tree, numbered from 0 in the order of `roots`."""
        return np.searchsorted(self.roots, _climb(self.parents, np.zeros(len(self)))[0])

    @cached_property
    def child_counts(self) -> Ints:
        return np.bincount(self.parents[self.parents >= 0], minlength=len(self))

    @cached_property
    def steps(self) -> Floats:
        """Each node's distance from its parent; 0 for a root."""
        lengths = np.linalg.norm(self.positions - self.positions[self.parents], axis=1)
        return np.where(self.parents < 0, 0.0, lengths)

    @property
    def length(self) -> float:
        return float(self.steps.sum())

    @cached_property
    def graph(self) -> Graph:
        """The same nodes, with an edge (parent, child) for each node that is not a root."""
        children = np.flatnonzero(self.parents >= 0)
        return Graph(self.positions, np.column_stack([self.parents[children], children]))

    def tree_totals(self, values: Array) -> Floats:
        """For each node, the sum of a value over the nodes of its tree."""
        return np.asarray(np.bincount(self.trees, values)[self.trees])

    def accumulate(self, values: ArrayLike) -> Floats:
        """Sum a value per node along the way from the root to each node, the root's own left out."""
        return _climb(self.parents, np.asarray(values, float))[1]

    def select(self, nodes: Bools | Ints) -> Forest:
        """Keep some nodes, given as a mask or as rows in their new order. Orphans become roots."""
        rows = np.arange(len(self))[nodes]
        new_row = np.full(len(self) + 1, -1)  # the spare entry maps a root's −1 to −1
        new_row[rows] = np.arange(len(rows))
        return Forest(self.positions[rows], self.radii[rows], self.kinds[rows], new_row[self.parents[rows]])

    def reroot(self, nodes: Iterable[int]) -> Forest:
        """Make each of these nodes the root of its tree. Rows keep their order."""
        parents = self.parents.tolist()
        for node in nodes:
            previous = -1
            while node >= 0:
                parents[node], previous, node = previous, node, parents[node]
        return Forest(self.positions, self.radii, self.kinds, np.array(parents, int))

    def sorted(self) -> Forest:
        """The same forest tree by tree, with every parent before its children."""
        if (self.parents < np.arange(len(self))).all() and (np.diff(self.trees) >= 0).all():
            return self
        return self.select(np.lexsort((self.accumulate(np.ones(len(self))), self.trees)))


def next_half_edges(heads: Ints, stops: Bools) -> Ints:
    """The half-edge that follows each, or itself at a stop. Half-edge 2e runs along edge e, and 2e + 1 against it."""
    own = np.arange(len(heads))
    # Two half-edges arrive at a node that is passed through, so their sum gives the other.
    arrivals = np.bincount(heads, own, len(stops)).astype(int)
    return np.where(stops[heads], own, (arrivals[heads] - own) ^ 1)


def in_cycles(parents: Ints) -> Bools:
    """The nodes from which no root is reached."""
    if (parents < np.arange(len(parents))).all():
        return np.zeros(len(parents), bool)
    return parents[_climb(parents, np.zeros(len(parents)))[0]] >= 0


def _climb(parents: Ints, values: Floats) -> tuple[Ints, Floats]:
    """Each node's root, and the sum of values on the way, by pointer doubling: no recursion on long chains."""
    above = np.where(parents < 0, np.arange(len(parents)), parents)
    total = np.where(parents < 0, 0.0, values)
    for _ in range(len(parents).bit_length()):
        if (parents[above] < 0).all():
            break
        total, above = total + total[above], above[above]
    return above, total


def _as_positions(values: ArrayLike) -> Floats:
    positions = np.asarray(values, float)
    if positions.ndim != 2 or positions.shape[1] not in (2, 3):
        raise InputError(f"positions are an (n, 2) or (n, 3) array, not {positions.shape}")
    if not np.isfinite(positions).all():
        _refuse(~np.isfinite(positions).all(axis=1), "have an undefined position")
    padded = np.zeros((len(positions), 3))
    padded[:, : positions.shape[1]] = positions
    return padded


def _refuse(bad: Array, fault: str) -> None:
    if bad.any():
        raise InputError(f"nodes {listing(np.flatnonzero(bad))} {fault}")
