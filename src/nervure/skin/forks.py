"""Put branching points where the fibres part, and not where the blur first lets them be seen apart."""

from dataclasses import replace

import numpy as np

from nervure.core.arrays import Floats
from nervure.core.forest import Forest
from nervure.core.vectors import unit_vectors

# µm from a fork between which a branch's own course is taken. Nearer, the tracer bends it towards its sister.
BENT, STRAIGHT = 2.0, 10.0
FURTHEST = 10.0  # µm that a fork may move back
# Moving a µm costs as much as missing a branch's line by this many µm, so that parallel branches move nothing.
RELUCTANCE = 0.12
# Smoothing rounds a fork off by up to this many µm. Putting it back is resisted by this share of one line's pull.
ROUNDED, ANCHOR = 3.0, 0.15


def sharpen_forks(tree: Forest) -> Forest:
    """Move each fork back along its parent to where the lines of its branches meet. Parents must come first."""
    parents, positions = tree.parents.copy(), tree.positions
    arcs = tree.accumulate(tree.steps)
    children: list[list[int]] = [[] for _ in parents]
    for parent, child in tree.graph.edges.tolist():
        children[parent].append(child)

    def course(fork: int, node: int) -> tuple[Floats, Floats]:
        nodes = [node]
        while len(children[nodes[-1]]) == 1 and arcs[nodes[-1]] - arcs[node] < STRAIGHT:
            nodes.append(children[nodes[-1]][0])
        return _line(positions[[fork, *nodes]], arcs[[node, *nodes]] - arcs[node])

    for fork in np.flatnonzero(tree.child_counts > 1)[::-1].tolist():
        back = [fork]
        while parents[back[-1]] > 0 and arcs[fork] - arcs[parents[back[-1]]] <= FURTHEST:
            back.append(int(parents[back[-1]]))
            if len(children[back[-1]]) > 1:
                break
        centres, directions = np.array([course(fork, child) for child in children[fork]]).swapaxes(0, 1)
        misses = np.cross(positions[back, None] - centres, directions)
        costs = (misses**2).sum(axis=(1, 2)) + (RELUCTANCE * (arcs[fork] - arcs[back])) ** 2
        if (target := back[int(costs.argmin())]) != fork:
            # The branch most in line with the way here keeps that way.
            kept = children[fork][int((directions @ (positions[fork] - positions[target])).argmax())]
            moved = [child for child in children[fork] if child != kept]
            parents[moved], children[fork] = target, [kept]
            children[target] += moved
    shifts = np.zeros_like(positions)
    for fork in [node for node, below in enumerate(children) if len(below) > 1 and node]:
        back = [fork, int(parents[fork])]
        while len(children[back[-1]]) == 1 and back[-1] and arcs[fork] - arcs[back[-1]] < STRAIGHT:
            back.append(int(parents[back[-1]]))
        lines = [_line(positions[back], arcs[fork] - arcs[back]), *(course(fork, child) for child in children[fork])]
        across = np.array([np.eye(3) - np.outer(direction, direction) for _, direction in lines])
        pulls = np.einsum("kij,kj->i", across, [centre - positions[fork] for centre, _ in lines])
        shift = np.linalg.solve(across.sum(axis=0) + ANCHOR * np.eye(3), pulls)
        # The nodes around follow, so that no kink adds length.
        nearness = np.maximum(1 - np.linalg.norm(positions - positions[fork], axis=1) / (2 * ROUNDED), 0) ** 2
        shifts += nearness[:, None] * shift / max(float(np.linalg.norm(shift)) / ROUNDED, 1)
    shifts[tree.graph.degrees == 1] = shifts[0] = 0
    return replace(tree, positions=positions + shifts, parents=parents)


def _line(points: Floats, arcs: Floats) -> tuple[Floats, Floats]:
    """A point on, and the direction of, a branch whose points lie `arcs` from a fork."""
    points = points[arcs >= BENT] if (arcs >= BENT).sum() > 3 else points
    half = len(points) // 2
    return points.mean(axis=0), unit_vectors(points[-half:].mean(axis=0) - points[:half].mean(axis=0))
