"""Put branching points where the fibres part, and not where the blur first lets them be seen apart."""

from dataclasses import replace

import numpy as np

from nervure.core.arrays import Floats
from nervure.core.forest import Forest
from nervure.core.vectors import unit_vectors

# µm from a fork between which a branch's own course is taken. Nearer, the tracer bends it towards its sister.
BENT, STRAIGHT = 1.2, 10.0
FURTHEST = 16.0  # µm that a fork may move back
# Moving a µm costs as much as missing a branch's line by this many µm, so that parallel branches move nothing.
RELUCTANCE = 0.12
# Twigs that have parted but still touch make one fibre that widens. What that weighs against the lines' misses,
# the µm of even fibre that show its own width, and the variance of that width as a share of it.
WIDENING, EVEN, UNEVEN = 12.0, 6.0, 0.005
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

    def behind(fork: int, reach: float) -> list[int]:
        """The nodes from a fork back to the one before it, or to the root."""
        nodes = [fork]
        while (
            nodes[-1] and (nodes[-1] == fork or len(children[nodes[-1]]) == 1) and arcs[fork] - arcs[nodes[-1]] < reach
        ):
            nodes.append(int(parents[nodes[-1]]))
        return nodes

    for fork in np.flatnonzero(tree.child_counts > 1)[::-1].tolist():
        way = np.array(behind(fork, FURTHEST + EVEN))
        back = way[(arcs[fork] - arcs[way] <= FURTHEST) & (way > 0) | (way == fork)]
        centres, directions = np.array([course(fork, child) for child in children[fork]]).swapaxes(0, 1)
        misses = np.cross(positions[back, None] - centres, directions)
        costs = (misses**2).sum(axis=(1, 2)) + (RELUCTANCE * (arcs[fork] - arcs[back])) ** 2
        costs -= WIDENING * _widening(arcs[way], tree.radii[way], arcs[back])
        if (target := int(back[costs.argmin()])) != fork:
            # The branch most in line with the way here keeps that way.
            kept = children[fork][int((directions @ (positions[fork] - positions[target])).argmax())]
            moved = [child for child in children[fork] if child != kept]
            parents[moved], children[fork] = target, [kept]
            children[target] += moved
    shifts = np.zeros_like(positions)
    for fork in [node for node, below in enumerate(children) if len(below) > 1 and node]:
        stem = behind(fork, STRAIGHT)
        lines = [_line(positions[stem], arcs[fork] - arcs[stem]), *(course(fork, child) for child in children[fork])]
        across = np.array([np.eye(3) - np.outer(direction, direction) for _, direction in lines])
        pulls = np.einsum("kij,kj->i", across, [centre - positions[fork] for centre, _ in lines])
        shift = np.linalg.solve(across.sum(axis=0) + ANCHOR * np.eye(3), pulls)
        # The nodes around follow, so that no kink adds length.
        nearness = np.maximum(1 - np.linalg.norm(positions - positions[fork], axis=1) / (2 * ROUNDED), 0) ** 2
        shifts += nearness[:, None] * shift / max(float(np.linalg.norm(shift)) / ROUNDED, 1)
    shifts[tree.graph.degrees == 1] = shifts[0] = 0
    return replace(tree, positions=positions + shifts, parents=parents)


def _widening(arcs: Floats, radii: Floats, starts: Floats) -> Floats:
    """For each start, how much of a fibre's radii is explained if it widens steadily from there, over what is not."""
    if len(arcs) < 8:
        return np.zeros(len(starts))
    ramps = np.maximum(arcs - starts[:, None], 0)
    ramps -= ramps.mean(axis=1, keepdims=True)
    radii = (radii - radii.mean()) / max(float(np.quantile(radii, 0.3)), 1e-3)
    explained = np.maximum(ramps @ radii, 0) ** 2 / ((ramps**2).sum(axis=1) + 1e-9)
    return np.asarray(explained / (radii @ radii - explained.max() + UNEVEN * len(arcs)))


def _line(points: Floats, arcs: Floats) -> tuple[Floats, Floats]:
    """A point on, and the direction of, a branch whose points lie `arcs` from a fork."""
    points = points[arcs >= BENT] if (arcs >= BENT).sum() > 3 else points
    half = len(points) // 2
    return points.mean(axis=0), unit_vectors(points[-half:].mean(axis=0) - points[:half].mean(axis=0))
