"""The stretches of fibre that leave each fork and end, for the decisions that depend on direction."""

from dataclasses import dataclass

import numpy as np

from nervure.core.arrays import Floats, Ints
from nervure.core.forest import Forest, next_half_edges
from nervure.core.vectors import unit_vectors

# Nodes. About 3 µm: long enough to average out the voxel grid, short enough to follow a bend.
_SPAN = 10


@dataclass(frozen=True)
class Arms:
    """One for each edge at a fork or an end.

    Attributes
    ----------
    nodes : (m, k) array
        The nodes that an arm passes, from its own. It stops at the next fork or end, which is then repeated.
    directions : (m, 3) array
        Unit vectors from the first node to the last.
    bends : (m,) array
        At a fork of three, how far the other two arms are from a straight line: the length of the sum of their
        directions, from 0 to 2. Elsewhere 2.
    """

    nodes: Ints
    directions: Floats
    bends: Floats


def follow_arms(forest: Forest) -> Arms:
    edges, degrees = forest.graph.edges, forest.graph.degrees
    tails, heads = edges.ravel(), edges[:, ::-1].ravel()
    onward = next_half_edges(heads, degrees != 2)
    ways: Ints = np.flatnonzero(degrees[tails] != 2)
    nodes = [tails[ways]]
    for _ in range(_SPAN):
        nodes.append(heads[ways])
        ways = onward[ways]
    own = nodes[0]
    directions = unit_vectors(forest.positions[nodes[-1]] - forest.positions[own])
    pull = np.column_stack([np.bincount(own, component, len(forest)) for component in directions.T])
    bends = np.where(degrees[own] == 3, np.linalg.norm(pull[own] - directions, axis=1), 2.0)
    return Arms(np.column_stack(nodes), directions, bends)
