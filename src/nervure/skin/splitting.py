"""Share out a tangle of fibres between the places where they can start.

Trees grow from all starts at once, always by the step that is likeliest for a nerve fibre: straight on rather
than round a corner, and upwards rather than back to the dermis. So two fibres that cross keep their own tips.
"""

import heapq
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from nervure.core.arrays import Bools, Floats, Ints
from nervure.core.forest import Forest, Kind
from nervure.core.vectors import arc_lengths, unit_vectors
from nervure.skin.pieces import paths_between

COURSE = 6.0  # µm over which a fibre's direction is taken
HUB = 3.0  # µm: forks this close are one meeting of fibres, since blur parts an X into two Ys
SHORTEST_TWIG = 3.0  # µm
STEEPEST = 0.5  # µm per µm. A side branch that falls faster is another fibre, which ends here.
# A step costs 1 per right angle of turning, and these on top.
FORKING, DESCENDING, LEAPING, PER_LEAP_UM, PER_PATH_UM = 0.35, 1.0, 0.25, 0.05, 0.003
# A tip may leap to a fibre this near, to one that it points at, to a tip ahead, and to one that points back (µm).
TOUCHING, SIDE, AHEAD, FACING = 2.0, 3.5, 5.0, 8.0
AIM = np.cos(np.radians(35))


@dataclass(frozen=True)
class Start:
    """A node from which a tree may grow, at a cost if there is doubt. Cells compete, but give no tree."""

    node: int
    cost: float = 0.0
    is_cell: bool = False


@dataclass(eq=False)
class Limb:
    """A stretch of a growing tree. `trail` holds the positions of its last few µm, from the start on."""

    nodes: Ints
    start: Start
    trail: Floats
    distance: float = 0.0
    parent: Limb | None = None
    children: list[Limb] = field(default_factory=list)


def split(forest: Forest, heights: Floats, starts: list[Start]) -> tuple[list[Limb], Bools]:
    """Grow a tree from each start that wins a fibre. Returns their first limbs, and the nodes that were reached."""
    leaps = _leaps(forest)
    stops = forest.graph.degrees != 2
    stops[[start.node for start in starts]] = stops[leaps.ravel()] = True
    paths = paths_between(forest, stops)
    lengths = [_length(forest.positions[path]) for path in paths]
    hubs, inner = _hubs(forest, paths, lengths, starts)
    exits: dict[int, list[tuple[int, Ints, float]]] = defaultdict(list)
    for number in np.flatnonzero(~inner).tolist():
        for path in (paths[number], paths[number][::-1]):
            exits[hubs[path[0]]].append((number, path, 0.0))
    ways = {hub: list(found) for hub, found in exits.items()}
    for a, b in [*leaps, *leaps[:, ::-1]]:
        toll = LEAPING + PER_LEAP_UM * float(np.linalg.norm(forest.positions[a] - forest.positions[b]))
        ways.setdefault(hubs[a], []).extend((number, path, toll) for number, path, _ in exits[hubs[b]])

    queue: list[tuple[float, int, Limb, int, Ints, bool]] = []
    taken, serial = np.zeros(len(paths), bool), iter(range(2**62))

    def offer(limb: Limb) -> None:
        heading = -_course(limb.trail[::-1])
        for number, path, toll in ways.get(hubs[limb.nodes[-1]], ()):
            if taken[number] or (toll and limb.parent is None):
                continue
            line = np.vstack([limb.trail[-1], forest.positions[path]])
            ahead = min(int(np.searchsorted(arc_lengths(line[1:]), 2 * COURSE)), len(path) - 1)
            fall = (heights[path[0]] - heights[path[ahead]]) / max(min(lengths[number], 2 * COURSE), HUB)
            turn = np.arccos(np.clip(heading @ _course(line[1:]), -1, 1)) / (np.pi / 2) if heading.any() else 0.0
            cost = (turn if limb.parent else limb.start.cost) + DESCENDING * max(fall, 0) + toll
            heapq.heappush(queue, (float(cost + PER_PATH_UM * limb.distance), next(serial), limb, number, path, False))

    seeds = [Limb(np.array([start.node]), start, forest.positions[[start.node]]) for start in starts]
    for seed in seeds:
        offer(seed)
    while queue:
        cost, _, parent, number, path, forks = heapq.heappop(queue)
        if taken[number]:
            continue
        if parent.children and not forks:
            heapq.heappush(queue, (cost + FORKING, next(serial), parent, number, path, True))
            continue
        is_aside = (parent.children or parent.nodes[-1] != path[0]) and not parent.start.is_cell
        if is_aside and lengths[number] > HUB and heights[path[0]] - heights[path[-1]] > STEEPEST * lengths[number]:
            continue
        taken[number] = True
        trail = np.vstack([parent.trail, forest.positions[path]])
        trail = trail[max(int(np.searchsorted(arc_lengths(trail), _length(trail) - COURSE)) - 1, 0) :]
        limb = Limb(path, parent.start, trail, parent.distance + lengths[number], parent)
        parent.children.append(limb)
        offer(limb)
    reached = np.zeros(len(forest), bool)
    for number in np.flatnonzero(taken).tolist():
        reached[paths[number]] = True
    for number in np.flatnonzero(inner).tolist():
        reached[paths[number]] = reached[hubs == hubs[paths[number][0]]].any()
    return [seed for seed in seeds if seed.children and not seed.start.is_cell], reached


def assemble(forest: Forest, seed: Limb, at_cell: Bools) -> tuple[Forest, Ints]:
    """One tree, parents first, without stubs or twigs that end at a cell; and each node's row in `forest`."""
    rows, parents, pending = [int(seed.nodes[0])], [-1], [(child, 0) for child in seed.children]
    while pending:
        limb, parent = pending.pop()
        nodes = limb.nodes[int(limb.nodes[0] == rows[parent]) :].tolist()
        assert limb.parent is not None
        is_false = limb.distance - limb.parent.distance < SHORTEST_TWIG or at_cell[limb.nodes[-1]]
        if is_false and not limb.children and len(limb.parent.children) > 1:
            continue
        parents += [parent, *range(len(rows), len(rows) + len(nodes) - 1)]
        rows += nodes
        pending += [(child, len(rows) - 1) for child in limb.children]
    tree = Forest(forest.positions[rows], forest.radii[rows], np.full(len(rows), Kind.AXON), np.array(parents))
    return tree, np.array(rows)


def _length(line: Floats) -> float:
    return float(arc_lengths(line)[-1])


def _course(line: Floats) -> Floats:
    """The direction in which a line sets out; zero for a single point."""
    return unit_vectors(line[min(int(np.searchsorted(arc_lengths(line), COURSE)), len(line) - 1)] - line[0])


def _hubs(forest: Forest, paths: list[Ints], lengths: list[float], starts: list[Start]) -> tuple[Ints, Bools]:
    """Each node's meeting, and the paths that lie within one."""
    ends = np.array([path[[0, -1]] for path in paths], int).reshape(-1, 2)
    joins = forest.graph.degrees >= 2
    joins[[start.node for start in starts]] = False
    inner = joins[ends].all(axis=1) & (np.array(lengths) < HUB)
    links = coo_array((np.ones(inner.sum()), tuple(ends[inner].T)), shape=(len(forest),) * 2)
    return connected_components(links, directed=False)[1], inner


def _leaps(forest: Forest) -> Ints:
    """(tip, node) pairs across which a fibre may go on: gaps between beads, and loops that the tracer had to open."""
    degrees, positions = forest.graph.degrees, forest.positions
    paths = [way for path in paths_between(forest, degrees != 2) for way in (path, path[::-1]) if degrees[way[0]] == 1]
    if not paths:
        return np.empty((0, 2), int)
    outward = np.zeros((len(forest), 3))
    for path in paths:
        outward[path[0]] = -_course(positions[path])
    index, pairs = KDTree(positions), set()
    for path in paths:
        tip = int(path[0])
        near = np.setdiff1d(index.query_ball_point(positions[tip], FACING), path)
        steps = positions[near] - positions[tip]
        gaps, ways = np.linalg.norm(steps, axis=1), unit_vectors(steps)
        aim, back = ways @ outward[tip], -(ways * outward[near]).sum(axis=1)
        for fits in (
            (back > 0) & (aim > 0) & ((gaps < AHEAD) & (aim + back > 1) | (np.minimum(aim, back) > AIM + gaps / 120)),
            (aim > 0) & (gaps < TOUCHING) | (aim > AIM) & (gaps < SIDE),
        ):
            if fits.any():
                other = int(near[fits][(gaps * (2 - aim))[fits].argmin()])
                pairs.add((min(tip, other), max(tip, other)))
                break
    return np.array(sorted(pairs), int).reshape(-1, 2)
