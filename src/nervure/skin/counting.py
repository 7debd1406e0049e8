"""From traced fibres and a junction to one tree for each crossing. This is quick, so corrections can repeat it."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
from shapely.geometry.base import BaseGeometry

from nervure.core.arrays import Bools, Floats, Ints
from nervure.core.errors import InputError
from nervure.core.forest import Forest, Kind
from nervure.core.vectors import unit_vectors
from nervure.morphometry.field import Field, at_border
from nervure.skin.epidermis import Epidermis, areas_of, covers
from nervure.skin.fibres import Fibres
from nervure.skin.forks import sharpen_forks
from nervure.skin.innervation import Innervation
from nervure.skin.pieces import in_long_runs
from nervure.skin.splitting import Start, assemble, split
from nervure.skin.twigs import PIGMENTED

# All in µm. The junction is known to about DIP, so a fibre must pass it by more on both sides.
DIP, RISE = 1.5, 3.5
# A fibre that is first seen within this of the junction is taken to cross it, if it then rises twice as far.
FOOT = 2.5
SHORTEST_FRAGMENT = 5.0
STUB = 0.5  # the shortest trunk
ARCH = 10.0  # a fibre that comes out of the dermis and goes back, with no end, must rise this far
GLOW = 1.0  # around a cell body
CLICK = 5.0  # how far from a fibre or crossing a correction may be placed
# What a start costs in `split`, against 1 for a right angle: a fibre that is not seen in the dermis, and a cell.
UNSEEN, CELL = 0.7, 1.2


def count_nerves(
    fibres: Fibres,
    epidermis: Epidermis | None,
    *,
    excluded: BaseGeometry | None = None,
    added: ArrayLike = (),
    removed: ArrayLike = (),
) -> Innervation:
    """Find where fibres cross the junction, and give each crossing its tree.

    Parameters
    ----------
    fibres : Fibres
    epidermis : Epidermis or None
        Without one, nothing has a base.
    excluded : shapely polygon, optional
        In xy, what to leave out of both the count and the length or area.
    added, removed : (n, 3) arrays, optional
        Crossings that a person set or struck out. A crossing is added even where no fibre was traced.
    """
    forest, field = fibres.forest, fibres.field
    added, removed = (np.reshape(np.asarray(places, float), (-1, 3)) for places in (added, removed))
    excluded = None if excluded is None else areas_of(excluded)
    in_view = ~covers(excluded, forest.positions)
    if epidermis is None:
        kept = forest.select(in_view).sorted()
        cut = _nearest(kept.positions, forest.positions[_beside(forest, ~in_view)]) == 0
        return Innervation(fibres, None, excluded, kept, Forest.empty(), cut, np.concatenate([added, removed]))
    if covers(excluded, epidermis.junction.points).all():
        raise InputError("the excluded region covers the whole junction; exclude less, or leave this image out")

    heights = epidermis.junction.height(forest.positions)
    in_view &= covers(epidermis.outline.buffer(RISE), forest.positions) | (heights < 0)
    tangle = _Tangle.of(replace(fibres, cells=fibres.cells[:0]), epidermis, heights, in_view)
    grown, reached = tangle.grow(tangle.starts)
    if len(fibres.cells):
        is_fan = _are_fans(fibres.cells, Forest.concatenate(tree for _, tree in grown), epidermis)
        fibres = replace(fibres, cells=fibres.cells[~is_fan])
        tangle = _Tangle.of(fibres, epidermis, heights, in_view)
        grown, reached = tangle.grow(tangle.starts)

    bare, unmatched = added[:0], removed[:0]
    if len(added) or len(removed):
        struck, unmatched = _match(np.reshape([tree.positions[0] for _, tree in grown], (-1, 3)), removed)
        hidden = covers(excluded, added) | ~covers(epidermis.outline.buffer(CLICK), added)
        unmatched = np.concatenate([unmatched, added[hidden]])
        kept_starts = [start for number, (start, _) in enumerate(grown) if number not in struck]
        grown, reached, bare = tangle.grow_corrected(kept_starts, added[~hidden])

    trees = [sharpen_forks(tree) for _, tree in grown]
    trees += [Forest(place[None], np.zeros(1), np.array([Kind.AXON]), np.array([-1])) for place in bare]
    whole = Forest.concatenate(sorted(trees, key=lambda tree: tuple(tree.positions[0])))
    whole = replace(whole, positions=np.clip(whole.positions, [*field.low, 0][:3], [*field.high, 0][:3]))
    loose = tangle.forest.select(
        in_long_runs(tangle.forest, ~reached & (tangle.rises > FOOT), SHORTEST_FRAGMENT)
    ).sorted()
    cut = _nearest(whole.positions, tangle.forest.positions[tangle.edge]) == 0
    return Innervation(fibres, epidermis, excluded, whole, loose, cut, unmatched, added, removed)


@dataclass(frozen=True, eq=False)
class _Tangle:
    """The fibres in the living epidermis, each node's height, where they leave the view, and where trees may start."""

    forest: Forest
    rises: Floats
    edge: Bools
    at_cell: Bools
    starts: list[Start]
    proof: float  # µm that a tree must rise if its start is in doubt

    @classmethod
    def of(cls, fibres: Fibres, epidermis: Epidermis, heights: Floats, in_view: Bools) -> _Tangle:
        whole = fibres.forest
        is_alone, in_cell = epidermis.source == "stack", _in_cells(whole.positions, fibres.cells, GLOW)
        dermal = _on_face(whole, heights, fibres.field) if is_alone else _dermal(whole, heights, DIP)
        rows = np.flatnonzero(in_view & ~dermal & ~in_cell & epidermis.is_under_top(whole.positions))
        forest, rises, at_cell = whole.select(rows), heights[rows], _beside(whole, in_cell)[rows]
        edge = (_beside(whole, ~in_view) | at_border(whole, fibres.field))[rows]
        crossing, tips = _beside(whole, dermal)[rows], forest.graph.degrees == 1
        feet = tips & (rises < FOOT) & ~crossing & ~edge
        if is_alone:
            lowest, as_low = _basal_ends(forest, rises, crossing | tips & ~at_cell, fibres.field)
            crossing, feet = crossing | lowest, as_low & ~crossing & ~lowest
        doubt, proof = UNSEEN, 2 * RISE
        if fibres.pigmented:
            # A chain of granules neither comes from the dermis nor leaves the basal layers.
            feet |= crossing & ~_beside(whole, _dermal(whole, heights, RISE))[rows]
            # A cell's dendrite may reach the junction, but no dermal fibre comes to meet it.
            feet &= is_alone | np.isfinite(_nearest(forest.positions, whole.positions[dermal]))
            doubt, proof = 2 * UNSEEN, PIGMENTED
        starts = [Start(node, doubt * feet[node]) for node in np.flatnonzero(crossing | feet).tolist()]
        starts += [Start(node, CELL, is_cell=True) for node in np.flatnonzero(at_cell).tolist()]
        return cls(forest, rises, edge, at_cell, starts, proof)

    def grow(self, starts: list[Start], *, trusted: bool = False) -> tuple[list[tuple[Start, Forest]], Bools]:
        """A start whose tree is too low to count gives its fibres back to the others."""
        while True:
            seeds, reached = split(self.forest, self.rises, starts)
            grown = [(seed.start, *assemble(self.forest, seed, self.at_cell)) for seed in seeds]
            low = {start for start, _, nodes in grown if not trusted and not self._counts(start, nodes)}
            if not low:
                return [(start, _from_junction(tree, self.rises[nodes])) for start, tree, nodes in grown], reached
            starts = [start for start in starts if start not in low]

    def _counts(self, start: Start, nodes: Ints) -> bool:
        rises = self.rises[nodes]
        if start.cost:
            return bool(rises.max() - max(rises[0], 0) >= self.proof)
        # A fibre that crosses on its own and then runs into another is still a crossing.
        pieces = self.forest.trees
        joins = self.forest.graph.degrees[nodes[-1]] > 2 and self.rises[pieces == pieces[nodes[0]]].max() >= 2 * RISE
        return bool(rises.max() - max(rises[0], 0) >= (DIP / 3 if joins else DIP if self.edge[nodes[-1]] else RISE))

    def grow_corrected(self, kept: list[Start], added: Floats) -> tuple[list[tuple[Start, Forest]], Bools, Floats]:
        """Also returns the added crossings that won no fibre. They count all the same."""
        nodes = _match(self.forest.positions, added)[0]
        taken, starts = {start.node for start in kept}, [*kept, *(start for start in self.starts if start.is_cell)]
        new = {node: row for row, node in enumerate(nodes) if node >= 0 and node not in taken}
        grown, reached = self.grow([*map(Start, new), *starts], trusted=True)
        won = {start.node for start, _ in grown}
        lost = self.forest.positions[sorted(taken - won)]
        return grown, reached, np.concatenate([np.delete(added, [new[n] for n in won & set(new)], axis=0), lost])


def _are_fans(blobs: Floats, trees: Forest, epidermis: Epidermis) -> Bools:
    """The blobs that are no cells but branches too close to be seen apart: on a trunk, or with all arms rising."""
    on_trunk = trees.accumulate(trees.child_counts[trees.parents] > 1) == 0
    fans = np.zeros(len(blobs), bool)
    for row in np.flatnonzero(np.isfinite(KDTree(trees.positions).query(blobs[:, :3], distance_upper_bound=8)[0])):
        inside = _in_cells(trees.positions, blobs[[row]], GLOW)
        tips = trees.positions[(trees.child_counts == 0) & (trees.accumulate(inside) > 0) & ~inside]
        rises = epidermis.junction.height(tips) - epidermis.junction.height(blobs[[row], :3])
        slopes = rises / np.linalg.norm(tips - blobs[row, :3], axis=1)
        fewest, flattest = (1, 0.1) if (inside & on_trunk).any() else (2, 0.55)
        fans[row] = len(tips) >= fewest and slopes.mean() > flattest
    return fans


def _beside(forest: Forest, marked: Bools) -> Bools:
    """The unmarked nodes next to a marked one."""
    edges, beside = forest.graph.edges, np.zeros(len(forest), bool)
    beside[edges[marked[edges[:, ::-1]]]] = True
    return beside & ~marked


def _nearest(positions: Floats, others: Floats) -> Floats:
    return np.asarray(KDTree(others).query(positions, distance_upper_bound=CLICK)[0])


def _match(targets: Floats, places: Floats) -> tuple[list[int], Floats]:
    """The nearest target of each place, −1 where none is near; and those places."""
    gaps, rows = KDTree(targets).query(places, distance_upper_bound=CLICK)
    return np.where(np.isfinite(gaps), rows, -1).tolist(), places[~np.isfinite(gaps)]


def _lowest(pieces: Forest, heights: Floats) -> Floats:
    """For each node, the least height in its tree."""
    lowest = np.full(len(pieces.roots), np.inf)
    np.minimum.at(lowest, pieces.trees, heights)
    return lowest[pieces.trees]


def _dermal(forest: Forest, heights: Floats, dip: float) -> Bools:
    """The nodes under the junction, but for those of a fibre that goes no more than `dip` µm into it."""
    dermal = heights < 0
    dermal[dermal] = _lowest(forest.select(dermal), heights[dermal]) < -dip
    # A low arch with no free end is a dermal bundle, under which the junction was drawn too deep.
    over = forest.select(~dermal)
    has_end = over.tree_totals(forest.graph.degrees[~dermal] <= 1) > 0
    dermal[~dermal] = ~has_end & (-_lowest(over, -heights[~dermal]) < ARCH)
    return dermal


def _on_face(forest: Forest, heights: Floats, field: Field) -> Bools:
    """In a stack of epidermis alone, the stretches along the first plane that link one tree's base to another's."""
    low = heights < 0.75 * field.voxel_size[2]
    low[low] = forest.select(low).tree_totals(_beside(forest, ~low)[low]) > 1
    return low


def _in_cells(positions: Floats, cells: Floats, glow: float) -> Bools:
    """The nodes in a cell body or its glow, which reaches further along z."""
    squash, inside = np.array([1, 1, 0.75]), np.zeros(len(positions), bool)
    for rows in KDTree(positions * squash).query_ball_point(cells[:, :3] * squash, cells[:, 3] + glow):
        inside[rows] = True
    return inside


def _basal_ends(tangle: Forest, rises: Floats, tips: Bools, field: Field) -> tuple[Bools, Bools]:
    """In a stack of epidermis alone: each piece's lowest end, and ends as low, which belong to touching trees."""
    lowest = _lowest(tangle, np.where(tips, rises, np.inf))
    tips = tips & ~at_border(tangle, Field(field.low[:2], field.high[:2], field.voxel_size[:2]))
    is_lowest = tips & (rises == lowest)
    if not is_lowest.any():
        return is_lowest, is_lowest
    # Pieces that start well over the others have lost their base, or are not nerves.
    level = np.quantile(rises[is_lowest], 0.25)
    basal = tips & (rises < level + (field.high[2] - field.low[2]) / 3)
    return basal & is_lowest, basal & (rises < np.maximum(lowest, level) + FOOT)


def _from_junction(tree: Forest, rises: Floats) -> Forest:
    """Root a tree where its trunk meets the junction, which lies between two nodes."""
    first = int(np.argmax((rises >= 0) | (tree.child_counts != 1)))
    tree, rises = tree.select(np.arange(first, len(tree))), rises[first:]
    if tree.child_counts[0] > 1:
        # A fork right at the junction still needs a trunk, or each of its branches would pass for the first.
        foot = tree.positions[0] - STUB * unit_vectors(tree.positions.mean(axis=0) - tree.positions[0])
        rows = np.r_[0, : len(tree)]
        return Forest(
            np.vstack([foot, tree.positions]), tree.radii[rows], tree.kinds[rows], np.r_[-1, tree.parents + 1]
        )
    ahead = min(int(np.argmax(tree.child_counts != 1)), int(np.searchsorted(tree.steps.cumsum(), RISE)))
    if not 0 < rises[0] < min(rises[ahead], DIP):
        return tree
    back = (tree.positions[0] - tree.positions[ahead]) * rises[0] / (rises[ahead] - rises[0])
    positions = tree.positions.copy()
    positions[0] += back / max(np.linalg.norm(back) / DIP, 1)
    return replace(tree, positions=positions)
