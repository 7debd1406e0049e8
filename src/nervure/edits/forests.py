"""Edits of a trace. `reach` is how far from the trace, in µm, a position may lie."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from nervure.core.arrays import Bools, Floats, Ints
from nervure.core.forest import Forest, Kind
from nervure.core.vectors import arc_lengths
from nervure.edits.places import DEPTH_WEIGHT, gaps, in_3d, weights_for
from nervure.edits.types import Point, Points, Unfit
from nervure.morphometry.branches import in_soma
from nervure.spines.paths import resample

REACH = 1.0  # µm; two analyses of one fibre lie closer together than this
NODE_STEP = 0.3  # µm between the nodes of a drawn fibre, as between the tracer's; a cut leaves a gap of this size
# A branch is the one that was deleted if its length is within this factor, give or take a ragged tip of some µm.
LENGTH_FACTOR, LENGTH_PLAY = 1.5, 3.0
LONGEST_PATH = 2e4  # µm


class Spot(NamedTuple):
    """A place on the edge from a node's parent (`share` 0) to the node (1), `gap` µm from where it was sought."""

    node: int
    share: float
    gap: float


def locate(forest: Forest, at: Point, reach: float = REACH) -> Spot:
    """The place on the trace that is nearest to a position."""
    starts = forest.positions[np.where(forest.parents < 0, np.arange(len(forest)), forest.parents)]
    ways, offsets = (forest.positions - starts) * weights_for(at), (in_3d(at) - starts) * weights_for(at)
    shares = np.clip((ways * offsets).sum(axis=1) / np.maximum((ways**2).sum(axis=1), 1e-30), 0, 1)
    distances = np.linalg.norm(offsets - shares[:, None] * ways, axis=1)
    distances[(forest.parents < 0) & (forest.child_counts > 0)] = np.inf  # such a root is the end of an edge
    if not (distances <= reach).any():
        raise Unfit("no traced fibre lies there")
    node = int(distances.argmin())
    return Spot(node, float(shares[node]), float(distances[node]))


def branch_from(forest: Forest, node: int) -> Bools:
    """The nodes of the branch that leads to this node, and of all that grows from it."""
    parents, stops = forest.parents, (forest.child_counts > 1) | in_soma(forest)
    while parents[node] >= 0 and not stops[parents[node]]:
        node = parents[node]
    if parents[node] < 0:
        return np.asarray(forest.trees == forest.trees[node])
    return forest.accumulate(np.arange(len(forest)) == node) > 0


def delete_branch(forest: Forest, at: Point, *, length_um: float | None = None, reach: float = REACH) -> Forest:
    """Delete the branch through a point and all that grows from it. A trunk takes its whole tree along."""
    gone = branch_from(forest, locate(forest, at, reach).node)
    found = float(forest.steps[gone].sum())
    if length_um is not None and max(found, length_um) > LENGTH_FACTOR * min(found, length_um) + LENGTH_PLAY:
        raise Unfit(f"the branch there now carries {found:.1f} µm, and the deleted one carried {length_um:.1f} µm")
    return forest.select(~gone)


def cut(forest: Forest, at: Point, *, reach: float = REACH) -> Forest:
    """Part a fibre at a point. What lies beyond becomes a tree of its own."""
    node, share, _ = locate(forest, at, reach)
    if forest.parents[node] < 0:
        raise Unfit("there is only a single node to cut")
    length = forest.steps[node]
    before, after = share * length - NODE_STEP / 2, (1 - share) * length - NODE_STEP / 2
    # The long edges of a trace made by hand keep all but the gap.
    if before > NODE_STEP:
        forest = _split(forest, node, before / length)
    if after > NODE_STEP:
        forest, node = _split(forest, node, 1 - after / forest.steps[node]), len(forest)
    ends = [node, forest.parents[node]]
    forest = replace(forest, parents=np.where(np.arange(len(forest)) == node, -1, forest.parents))
    alone = np.isin(np.arange(len(forest)), ends) & (forest.graph.degrees == 0) & (forest.kinds != Kind.SOMA)
    return forest.select(~alone)


def set_root(forest: Forest, at: Point, *, reach: float = REACH) -> Forest:
    """Make a point the root of its tree. An end or fork within reach is preferred, which leaves no stub."""
    forest, node = _node_at(forest, locate(forest, at, reach))
    marked = (forest.graph.degrees != 2) | (forest.kinds == Kind.SOMA)
    distances = np.where(marked & (forest.trees == forest.trees[node]), gaps(forest.positions, at), np.inf)
    return _rerooted(forest, int(distances.argmin()) if distances.min() <= reach else node)


def join(forest: Forest, path: Points, *, reach: float = REACH) -> Forest:
    """Connect the trees at the two ends of a path. The one with a cell body, or else the longer, keeps its root."""
    if not all(touches(forest, end, reach) for end in (path[0], path[-1])):
        raise Unfit("an end of the join lies on no traced fibre")
    return draw_fibre(forest, path, reach=reach)


def touches(forest: Forest, at: Point, reach: float = REACH) -> bool:
    return len(forest) > 0 and locate(forest, at, np.inf).gap <= reach


def draw_fibre(forest: Forest, path: Points, *, reach: float = REACH) -> Forest:
    """Add a fibre along a path, attached at each end that touches the trace."""
    line = np.array([in_3d(point) for point in path])
    if not 0 < arc_lengths(line)[-1] < LONGEST_PATH:
        raise Unfit(f"a path is longer than 0 and shorter than {LONGEST_PATH:g} µm")
    if len(path[0]) == 2 and forest.positions[:, 2].any():
        raise Unfit("it was drawn without depth, and the trace has depth")
    line, ends = resample(line, NODE_STEP), []
    for end in (line[0], line[-1]):
        forest, node = _node_at(forest, locate(forest, end, reach)) if touches(forest, end, reach) else (forest, -1)
        ends.append(node)
    if min(ends) >= 0 and forest.trees[ends[0]] == forest.trees[ends[1]]:
        raise Unfit("both ends lie on one tree, which may have no loop")
    lengths = np.bincount(forest.trees, forest.steps)
    somata = forest.kinds[forest.roots] == Kind.SOMA
    ranks = [(somata[forest.trees[end]], lengths[forest.trees[end]]) if end >= 0 else (False, -1) for end in ends]
    if ranks[1] > ranks[0]:
        line, ends = line[::-1], ends[::-1]

    first, before = _leave(forest, ends[0], line, reach / 2)
    last, beyond = _leave(forest, ends[1], line[::-1], reach / 2)
    line = line[before : len(line) - beyond]
    doubled = _nearest(forest.positions, line)[0] <= reach / 2 if len(forest) else np.zeros(len(line), bool)
    if doubled.sum() > max(len(line) / 2, reach / NODE_STEP) or (last < 0 and not len(line)):
        raise Unfit("this fibre is traced already")
    return _connect(forest, first, line, last)


def _leave(forest: Forest, node: int, line: Floats, touch: float) -> tuple[int, int]:
    """The node at which a line leaves this node's tree, and after how many points. People click behind the tip."""
    if node < 0:
        return node, 0
    own = np.flatnonzero(forest.trees == forest.trees[node])
    distances, rows = _nearest(forest.positions[own], line)
    count = int(np.r_[distances <= touch, False].argmin())
    return int(own[rows[count - 1]]) if count else node, count


def _nearest(positions: Floats, line: Floats) -> tuple[Floats, Ints]:
    weights = [1, 1, DEPTH_WEIGHT]
    distances, rows = KDTree(positions * weights, balanced_tree=False).query(line * weights)
    return np.asarray(distances), np.asarray(rows)


def _connect(forest: Forest, first: int, line: Floats, last: int) -> Forest:
    """Hang a chain of new nodes from node `first`, and the tree of node `last` from the chain; −1 for neither."""
    fibres = [node for node in (first, last) if node >= 0 and forest.kinds[node] != Kind.SOMA]
    usual = np.median(forest.radii) if len(forest) else NODE_STEP
    widths = forest.radii[fibres] if fibres else np.array([usual])
    radii = np.linspace(widths[0], widths[-1], len(line))
    kinds = np.full(len(line), forest.kinds[fibres[0]] if fibres else Kind.DENDRITE)
    chain = np.r_[first, len(forest) + np.arange(len(line))]
    if last >= 0:
        forest = _rerooted(forest, last, keep_soma=False)
    parents = np.r_[np.where(np.arange(len(forest)) == last, chain[-1], forest.parents), chain[:-1]]
    return Forest(np.r_[forest.positions, line], np.r_[forest.radii, radii], np.r_[forest.kinds, kinds], parents)


def _rerooted(forest: Forest, node: int, keep_soma: bool = True) -> Forest:
    """SWC allows a cell body only at the root, so one that ends up elsewhere becomes part of the fibre."""
    lost = (forest.trees == forest.trees[node]) & (forest.kinds == Kind.SOMA)
    lost &= not (keep_soma and forest.kinds[node] == Kind.SOMA)
    return replace(forest.reroot([node]), kinds=np.where(lost, Kind.DENDRITE, forest.kinds))


def _node_at(forest: Forest, spot: Spot) -> tuple[Forest, int]:
    """The node at a spot, which is inserted if the edge there is long."""
    length, parent = forest.steps[spot.node], int(forest.parents[spot.node])
    if min(spot.share, 1 - spot.share) * length > NODE_STEP:
        return _split(forest, spot.node, spot.share), len(forest)
    return forest, parent if spot.share < 0.5 and parent >= 0 else spot.node


def _split(forest: Forest, node: int, share: float) -> Forest:
    """Append a node that lies on the edge to this one."""
    parent = forest.parents[node]
    position = forest.positions[parent] + share * (forest.positions[node] - forest.positions[parent])
    parents = np.r_[np.where(np.arange(len(forest)) == node, len(forest), forest.parents), parent]
    radii, kinds = np.r_[forest.radii, forest.radii[node]], np.r_[forest.kinds, forest.kinds[node]]
    return Forest(np.r_[forest.positions, [position]], radii, kinds, parents)
