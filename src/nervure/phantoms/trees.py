"""Random fibres and branching trees."""

from collections import deque
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from nervure.core.arrays import Floats, Rng
from nervure.core.forest import Forest, Kind
from nervure.core.vectors import unit_vectors

STEP = 0.5  # µm between nodes
CLEARANCE = 3.0  # µm that a tree's branches keep from each other and from the box, so that its image has one reading


def wander(
    start: ArrayLike, heading: ArrayLike, length: float, *, bend: ArrayLike = 0.1, step: float = STEP, rng: Rng = None
) -> Floats:
    """The (n, 3) points of a smooth random curve, `step` µm apart.

    `bend` is the change of direction in radians per √µm; give three numbers to bend less, or not at all, along z.
    """
    rng = np.random.default_rng(rng)
    count = max(round(length / step), 1)
    turns = rng.normal(size=(count, 3)) * np.asarray(bend) * np.sqrt(step)
    directions = unit_vectors(unit_vectors(np.asarray(heading, float)) + turns.cumsum(axis=0))
    return np.asarray(np.add(start, step * np.vstack([np.zeros(3), directions.cumsum(axis=0)])))


def random_tree(
    size: Sequence[float] = (80.0, 80.0, 16.0),
    *,
    tips: int = 12,
    branch_length: float = 14.0,
    radius: float = 0.6,
    rng: Rng = None,
) -> Forest:
    """A tree that grows along x into the box from the origin to `size`, with branches that never touch.

    It has `tips` ends if there is room for them. Its trunk has this `radius` in µm, and each fork thins the branches,
    down to half of it. A `size` of (x, y) gives a flat tree.
    """
    rng = np.random.default_rng(rng)
    box = np.array([*size, 0.0][:3])
    slope = np.array([1, 1, min(box[2] / box[:2].max(), 1)])
    margin = np.minimum(CLEARANCE, box / 4)
    positions, radii, parents = np.array([[margin[0], *box[1:] / 2]]), [radius], [-1]

    def sprout(node: int, heading: Floats) -> Floats | None:
        length = branch_length * rng.uniform(0.6, 1.4)
        points = wander(positions[node], heading, length, bend=0.08 * slope, rng=rng)[1:]
        free = points[round(1.5 * CLEARANCE / STEP) :]
        near = positions[np.abs(positions[:, 0] - positions[node, 0]) < length + STEP + CLEARANCE]
        near = near[np.abs(near[:, 1] - positions[node, 1]) < length + STEP + CLEARANCE]
        crowded = (np.linalg.norm(free[:, None] - near, axis=2) < CLEARANCE).any()
        return None if crowded or ((points < margin) | (points > box - margin)).any() else points

    # Each entry is an end that may still grow: its node, its direction, and the tries that it has left.
    growing, ends = deque([(0, np.array([1.0, 0, 0]), 20)]), 0
    while growing and ends < tips:
        node, heading, tries = growing.popleft()
        aside = unit_vectors(np.cross(heading, [0, 0, 1]) + rng.normal(0, 0.7, 3) * [0, 0, slope[2]])
        turns = rng.uniform(0.45, 0.9, 2) * [1, -1] if node else np.zeros(1)
        branches = [points for turn in turns if (points := sprout(node, heading + np.tan(turn) * aside)) is not None]
        if len(branches) < len(turns):
            growing.extend([(node, heading, tries - 1)] * (tries > 0))
            continue
        for points in branches:
            parents += [node, *range(len(positions), len(positions) + len(points) - 1)]
            radii += [max(radii[node] * (0.85 if node else 1), radius / 2)] * len(points)
            positions = np.vstack([positions, points])
            growing.append((len(positions) - 1, unit_vectors(points[-1] - positions[parents[-1]]), 20))
        ends += 1
    return Forest(positions, np.array(radii), np.full(len(radii), Kind.DENDRITE), np.array(parents))
