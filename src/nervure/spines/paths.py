"""A backbone as a few long, smooth lines."""

from itertools import combinations

import numpy as np
from scipy import ndimage

from nervure.core.arrays import Floats, Ints
from nervure.core.forest import Forest, Kind
from nervure.core.vectors import arc_lengths

# A path runs on through a fork if it turns by less than 60°, judged this many nodes from the fork.
STRAIGHT = 0.5
LOOK_AHEAD = 10
NOMINAL_RADIUS = 0.5  # µm, for lines that come with none


def straight_paths(forest: Forest) -> list[Ints]:
    """Cover each edge once with paths of nodes that go straight on at forks, whichever node is the root."""
    neighbours: list[list[int]] = [[] for _ in range(len(forest))]
    for a, b in forest.graph.edges.tolist():
        neighbours[a].append(b)
        neighbours[b].append(a)
    onward = {(a, node): b for node, pair in enumerate(neighbours) if len(pair) == 2 for a, b in (pair, pair[::-1])}

    def walk(start: int, first: int, most: int) -> list[int]:
        path = [start, first]
        while len(path) < most and (path[-2], path[-1]) in onward:
            path.append(onward[path[-2], path[-1]])
        return path

    for fork in np.flatnonzero(forest.graph.degrees > 2).tolist():
        arms = {n: forest.positions[walk(fork, n, LOOK_AHEAD)[-1]] - forest.positions[fork] for n in neighbours[fork]}
        arms = {n: arm / max(np.linalg.norm(arm), 1e-9) for n, arm in arms.items()}
        for cosine, a, b in sorted((float(arms[a] @ arms[b]), a, b) for a, b in combinations(arms, 2)):
            if cosine < -STRAIGHT and (a, fork) not in onward and (b, fork) not in onward:
                onward[a, fork], onward[b, fork] = b, a
    starts = [(node, n) for node, around in enumerate(neighbours) for n in around if (n, node) not in onward]
    paths = (walk(*start, len(forest)) for start in starts)
    return [np.array(path) for path in paths if path[0] < path[-1]]


def line_forest(points: Floats) -> Forest:
    """One unbranched dendrite through these points."""
    count = len(points)
    return Forest(points, np.full(count, NOMINAL_RADIUS), np.full(count, Kind.DENDRITE), np.arange(count) - 1)


def interpolate(at: Floats, arcs: Floats, values: Floats) -> Floats:
    """Linear interpolation of each column of (n, k) values."""
    return np.column_stack([np.interp(at, arcs, column) for column in values.T])


def resample(points: Floats, step: float) -> Floats:
    """The same line with even steps of at most `step`."""
    arcs = arc_lengths(points)
    return interpolate(np.linspace(0, arcs[-1], int(arcs[-1] / step) + 2), arcs, points)


def smooth_line(points: Floats, sigma: float) -> Floats:
    """Smooth evenly spaced points over `sigma` steps. The line keeps its ends and does not shrink."""
    reach = int(4 * sigma) + 1
    padded = np.pad(points, ((reach, reach), (0, 0)), "reflect", reflect_type="odd")
    return np.asarray(ndimage.gaussian_filter1d(padded, sigma, axis=0)[reach:-reach])
