"""Points that can lie only on a network of lines, as spines do on dendrites."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from nervure.core.arrays import Array, Floats, Ints, set_fields
from nervure.core.errors import InputError, listing
from nervure.core.forest import Graph, next_half_edges


@dataclass(frozen=True, eq=False)
class Network:
    """A graph as a window with one coordinate: its unbranched chains, laid end to end from 0 to `volume`.

    Attributes
    ----------
    steps : (m, 2) array
        The graph's edges as pairs of nodes, in the order and direction of that coordinate.
    step_bounds : (m + 1,) array
        The coordinate at which each step starts, and the total length.
    chains : (c, 2) array
        The nodes, forks or tips, at which each chain starts and ends.
    chain_bounds : (c + 1,) array
    """

    graph: Graph
    steps: Ints = field(init=False)
    step_bounds: Floats = field(init=False)
    chains: Ints = field(init=False)
    chain_bounds: Floats = field(init=False)

    def __post_init__(self) -> None:
        if self.graph.period is not None:
            raise InputError("a network in a periodic box cannot be a window")
        darts, firsts = _walk_chains(self.graph)
        steps = self.graph.edges.ravel()[np.column_stack([darts, darts ^ 1])]
        bounds = np.concatenate([[0.0], np.cumsum(self.graph.lengths[darts // 2])])
        chains = np.column_stack([steps[firsts[:-1], 0], steps[firsts[1:] - 1, 1]])
        set_fields(self, steps=steps, step_bounds=bounds, chains=chains, chain_bounds=bounds[firsts])

    @property
    def ndim(self) -> int:
        return 1

    @property
    def volume(self) -> float:
        """The total length."""
        return float(self.step_bounds[-1])

    def uniform(self, count: int, rng: np.random.Generator) -> Floats:
        """Independent uniform points."""
        return rng.uniform(0, self.volume, (count, 1))

    def positions(self, points: Floats) -> Floats:
        """The (n, 3) positions in space of (n, 1) coordinates."""
        step = np.minimum(np.searchsorted(self.step_bounds, points[:, 0], "right"), len(self.steps)) - 1
        start, end = self.graph.positions[self.steps[step].T]
        lengths = np.diff(self.step_bounds)[step, None]
        positions: Floats = start + (end - start) * (points - self.step_bounds[step, None]) / (lengths + (lengths == 0))
        return positions

    def nearest(self, positions: ArrayLike) -> Floats:
        """The (n, 1) coordinates of the places nearest to (n, 2) or (n, 3) positions."""
        from scipy.spatial import KDTree

        targets = Graph(np.asarray(positions, float), np.empty((0, 2), int)).positions
        if not len(targets):
            return np.empty((0, 1))
        if not self.volume:
            raise InputError("points cannot be placed on a network that has no length")
        # The nearest step has a probe within one spacing of the nearest probe's distance.
        spacing = self.volume / len(self.steps)
        probes = np.union1d(self.step_bounds[:-1], np.arange(0, self.volume, spacing))
        probe_steps = np.searchsorted(self.step_bounds[:-1], probes, "right") - 1
        tree = KDTree(self.positions(probes[:, None]))
        near = tree.query_ball_point(targets, tree.query(targets)[0] + 1.01 * spacing)
        target, step = (
            np.repeat(np.arange(len(near)), [np.size(found) for found in near]),
            probe_steps[np.concatenate(near)],
        )
        start, end = self.graph.positions[self.steps[step].T]
        lengths = np.diff(self.step_bounds)[step]
        direction = (end - start) / (lengths + (lengths == 0))[:, None]
        along = np.clip(((targets[target] - start) * direction).sum(axis=1), 0, lengths)
        misses = np.linalg.norm(start + along[:, None] * direction - targets[target], axis=1)
        best = np.lexsort((misses, target))[np.searchsorted(target, np.arange(len(near)))]
        # Stay short of the step's end, whose coordinate may be the start of an unrelated chain.
        ends = np.nextafter(self.step_bounds[step + 1], 0)
        return np.asarray(np.minimum(self.step_bounds[step] + along, ends)[best, None])


def _walk_chains(graph: Graph) -> tuple[Ints, Ints]:
    """Directed edges (2·edge, plus 1 if reversed) chain by chain, and the index at which each chain starts."""
    stops = graph.degrees != 2
    following, walked = next_half_edges(graph.edges[:, ::-1].ravel(), stops).tolist(), [False] * len(graph.edges)
    passing = ~stops[graph.edges.ravel()]
    darts, firsts = [], [0]
    for dart in np.argsort(passing, kind="stable").tolist():  # what is left after forks and tips is closed rings
        while not walked[dart // 2]:
            walked[dart // 2] = True
            darts.append(dart)
            dart = following[dart]
        if len(darts) > firsts[-1]:
            firsts.append(len(darts))
    return np.array(darts, np.int64), np.array(firsts)


@dataclass(frozen=True, eq=False)
class NetworkPattern:
    """Points on a network, as (n, 1) coordinates along it. `on` makes one from positions in space."""

    points: Floats
    window: Network
    marks: Mapping[str, Array] = field(default_factory=dict)

    def __post_init__(self) -> None:
        points = np.ascontiguousarray(self.points, float).reshape(-1, 1)
        if len(off := np.flatnonzero(~((points >= 0) & (points <= self.window.volume)))):
            raise InputError(f"points {listing(off)} (from 0) lie off the network")
        set_fields(self, points=points)

    @classmethod
    def on(cls, graph: Graph, positions: ArrayLike) -> NetworkPattern:
        """Move each of the (n, 2) or (n, 3) positions to the nearest place on the graph."""
        network = Network(graph)
        return cls(network.nearest(positions), network)

    def __len__(self) -> int:
        return len(self.points)
