"""Cut a forest or a network into branches: the paths between branching points, ends and roots."""

from dataclasses import dataclass

import numpy as np

from nervure.core.arrays import Bools, Floats, Ints
from nervure.core.forest import Forest, Graph, Kind, next_half_edges


@dataclass(frozen=True, eq=False)
class Branches:
    """The b branches of a graph with n nodes and m edges. In a forest each runs away from its root.

    Attributes
    ----------
    graph : Graph
        For a forest, its edges without those inside a soma.
    start, end : (b,) arrays
        Nodes.
    of_edge : (m,) array
        The branch that each edge of `graph` lies on.
    lengths : (b,) array
        Along the path, in µm.
    chords : (b, 3) array
        From start to end, following the path across periodic borders.
    is_fork : (n,) array
        The branching points: nodes outside a soma where three or more branches meet.
    """

    graph: Graph
    start: Ints
    end: Ints
    of_edge: Ints
    lengths: Floats
    chords: Floats
    is_fork: Bools

    def __len__(self) -> int:
        return len(self.start)


def find_branches(network: Forest | Graph, *, every_node: bool = False) -> Branches:
    """Find the branches. With `every_node`, each node counts as a branching point and each edge as a branch."""
    if isinstance(network, Forest):
        soma = in_soma(network)
        edges = network.graph.edges
        graph = Graph(network.positions, edges[~soma[edges[:, 1]]])
        stops = soma | (network.parents < 0)
    else:
        graph, soma, stops = network, np.zeros(len(network), bool), np.zeros(len(network), bool)
    degrees = graph.degrees
    heads = graph.edges[:, ::-1].ravel()
    last = _walk(heads, stops | (degrees != 2) | every_node).reshape(-1, 2)
    # All edges of a branch must agree on its direction. An even half-edge wins, so that a forest's is kept.
    rank = last + (last % 2) * last.size
    against = rank[:, 1] < rank[:, 0]
    final, first = np.where(against[:, None], last[:, ::-1], last).T
    is_final = np.zeros(last.size, bool)
    is_final[final] = True
    of_edge = (np.cumsum(is_final) - 1)[final]
    count = int(is_final.sum())
    start = np.empty(count, int)
    start[of_edge] = heads[first]
    vectors = graph.vectors * np.where(against, -1, 1)[:, None]
    chords = np.column_stack([np.bincount(of_edge, column, count) for column in vectors.T]).astype(float)
    lengths = np.bincount(of_edge, graph.lengths, count).astype(float)
    return Branches(graph, start, heads[is_final], of_edge, lengths, chords, ((degrees > 2) & ~soma) | every_node)


def in_soma(forest: Forest) -> Bools:
    """The nodes that describe a cell body at a root: one point, NeuroMorpho's three, or an outline."""
    is_soma = forest.kinds == Kind.SOMA
    soma: Bools = is_soma & (forest.parents < 0)
    if soma.sum() == is_soma.sum():
        return soma
    soma = is_soma[forest.roots][forest.trees] & (forest.accumulate(~is_soma) == 0)
    # Some programs give the soma's type to a whole neuron.
    counts = np.bincount(forest.trees, soma)
    is_mistyped = (counts > 3) & (counts > 0.9 * np.bincount(forest.trees))
    return np.asarray(soma & ((forest.parents < 0) | ~is_mistyped[forest.trees]))


def _walk(heads: Ints, stops: Bools) -> Ints:
    """The last half-edge reached from each, going on through nodes that are not stops, by pointer doubling."""
    ahead, lowest, moving = next_half_edges(heads, stops), heads.copy(), np.arange(len(heads))
    for _ in range(len(heads).bit_length() + 1):
        moving = moving[~stops[heads[ahead[moving]]]]
        lowest[moving] = np.minimum(lowest[moving], lowest[ahead[moving]])
        ahead[moving] = ahead[ahead[moving]]
    if not len(moving):
        return ahead
    # What still moves is on a ring with no stop. Its lowest node becomes one.
    stops = stops.copy()
    stops[lowest[moving]] = True
    return _walk(heads, stops)
