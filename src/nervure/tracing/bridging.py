"""Join the pieces of a fibre across gaps, by direction and faint signal."""

import numpy as np

from nervure.core.arrays import Floats, Ints
from nervure.core.forest import Forest
from nervure.core.vectors import unit_vectors
from nervure.imaging.sampling import sample
from nervure.tracing.arms import follow_arms
from nervure.tracing.levels import SQUASH, Working
from nervure.tracing.nearby import pairs_within
from nervure.tracing.spanning import join

# A bridge costs its length in units, times 1/2 + TURN × its mean turn (1 − cos) at the two ends, less the share
# SIGNAL if it lies wholly on faint signal. So a dark straight gap is crossed up to 24 units, about 7 µm.
BUDGET = 12.0
TURN = 3.0
SIGNAL = 0.7
WIDEST = 24.0
# The turn charged for meeting the side of a fibre, and at a bead, which has no direction.
SIDE = 0.6
BEAD = 0.3
# Two ends that point at each other, within about 35°, may be up to twice as far apart if both pieces are LONG units.
ALIGNED = 0.2
LONG = 100.0
# Faint signal is this share of what a ridge needs.
FAINT = 0.4


def bridge_gaps(forest: Forest, work: Working) -> Forest:
    """Join ends to other trees, cheapest bridge first."""
    unit, is_end = work.unit, forest.graph.degrees <= 1
    ends, squashed = np.flatnonzero(is_end), forest.positions * SQUASH
    rows, b = pairs_within(squashed[ends], squashed, WIDEST * unit, forest.trees[ends], forest.trees)
    i, j = pairs_within(squashed[ends], squashed[ends], 2 * WIDEST * unit, forest.trees[ends], forest.trees[ends])
    a, b = ends[np.concatenate([rows, i])], np.concatenate([b, ends[j]])
    arms, outward = follow_arms(forest), np.zeros((len(forest), 3))
    outward[arms.nodes[:, 0]] = -arms.directions
    sizes = forest.tree_totals(forest.steps) / unit
    directed = np.minimum(sizes / 10, 1)
    across = unit_vectors(forest.positions[b] - forest.positions[a])

    def turn(nodes: Ints, heading: Floats) -> Floats:
        turns: Floats = BEAD + directed[nodes] * (1 - (outward[nodes] * heading).sum(axis=1) - BEAD)
        return turns

    turns = (turn(a, across) + np.where(is_end[b], np.minimum(turn(b, -across), SIDE), SIDE)) / 2
    costs = np.linalg.norm(squashed[b] - squashed[a], axis=1) / unit * (0.5 + TURN * turns)
    costs /= 1 + (is_end[b] & (turns < ALIGNED)) * np.minimum(np.minimum(sizes[a], sizes[b]) / LONG, 1)
    hopeful = costs * (1 - SIGNAL) < BUDGET
    pairs, costs = np.column_stack([a, b])[hopeful], costs[hopeful]
    faint = FAINT * work.threshold(np.rint(work.image.to_index(forest.positions[pairs[:, 0]])).astype(int))
    costs *= 1 - SIGNAL * np.clip(_along(forest, work, pairs) / faint[:, None], 0, 1).mean(axis=1)
    return join(forest, pairs[np.argsort(costs, kind="stable")[: np.count_nonzero(costs < BUDGET)]])


def _along(forest: Forest, work: Working, pairs: Ints) -> Floats:
    """The image at eight places between the nodes of each pair."""
    t = np.linspace(0.15, 0.85, 8)[:, None]
    return sample(work.image, forest.positions[pairs[:, :1]] * (1 - t) + forest.positions[pairs[:, 1:]] * t)


def subdivide(forest: Forest, spacing: Floats) -> Forest:
    """Add nodes, after the others, along each edge that is longer than a step between voxels of this `spacing`."""
    moves = np.abs(forest.positions - forest.positions[forest.parents])[:, ::-1]
    counts = np.where(forest.parents < 0, 0, np.rint((moves / spacing).max(axis=1)).astype(int) - 1)
    children = np.flatnonzero(counts > 0)
    counts = counts[children]
    edge, first = np.repeat(np.arange(len(children)), counts), np.cumsum(counts) - counts
    rank = np.arange(len(edge)) - first[edge]
    child, parent = children[edge], forest.parents[children[edge]]
    t = ((rank + 1) / (counts[edge] + 1))[:, None]
    parents = np.concatenate([forest.parents, np.where(rank == 0, parent, len(forest) + np.arange(len(edge)) - 1)])
    parents[children] = len(forest) + first + counts - 1
    return Forest(
        np.concatenate([forest.positions, forest.positions[parent] * (1 - t) + forest.positions[child] * t]),
        np.concatenate([forest.radii, np.minimum(forest.radii[parent], forest.radii[child])]),
        np.concatenate([forest.kinds, forest.kinds[child]]),
        parents,
    )
