"""Keep the trees, and the parts of trees, whose evidence outweighs their gaps.

Debris can be as bright as a fibre, and a beaded fibre as broken as a chain of debris. What tells them apart is
that a fibre holds its course through its faint stretches.
"""

import numpy as np

from nervure.core.arrays import Array, Bools, Floats, Ints
from nervure.core.forest import Forest, Kind
from nervure.core.kernels import kernel
from nervure.imaging.sampling import sample
from nervure.morphometry.branches import find_branches
from nervure.tracing.centring import relax, tangents
from nervure.tracing.erosion import support
from nervure.tracing.levels import SQUASH, Working

# A tree must show this much clear fibre: SHORTEST µm, and no fewer than FEWEST units, which noise can supply.
SHORTEST = 7.5
FEWEST = 15.0
# A stretch is a gap where it falls under the threshold, or under this share of the fibre on both sides.
SUNKEN = 0.15
# Costs per unit of length: of a straight gap, and per crookedness of a gap and of a dim stretch.
GAP = 0.3
CROOKED_GAP = 10.0
CROOKED_DIM = 5.0
# And of a dim stretch along z, which is how the microscope draws any speck.
STEEP_DIM = 0.5
# A fibre stands out by this many times the clutter around it, up to three times the usual threshold.
CLUTTER = 5.0
# Share of the best tree's evidence. The main trees are spared, since a thick one is its own clutter.
MINOR = 0.1
# Rounds of `relax` that smooth over about five nodes each way, and nodes each way within which a dip is a gap.
_COURSE = 50
_BETWEEN = 12


def weed(forest: Forest, work: Working) -> Forest:
    indices = np.rint(work.image.to_index(forest.positions)).astype(np.int32)
    values, threshold = work.image.volume[tuple(indices.T)], work.threshold(indices)
    contrast, dimness = work.profiles(indices).contrast, 1 - values / work.bright(indices)
    steepness = tangents(forest, relax(forest, forest.positions, 12))[:, 2] ** 2
    strictness = np.clip(CLUTTER * _clutter(forest, work, indices) / threshold, 1, 3)
    rates = support(contrast, strictness * threshold)
    rates -= STEEP_DIM * steepness * dimness.clip(0, 1)
    # A bright stretch counts even on a plateau. A dim one must fall by half on both sides, as a cloud does not.
    sharpness = 3 * (contrast / np.maximum(values, threshold) - 0.5)
    rates = np.where(dimness < 0, np.maximum(rates, 0.3), np.maximum(np.minimum(rates, sharpness), -0.3))
    beside = -_spread(forest.graph.edges, -_spread(forest.graph.edges, values))
    gap = np.clip(1.5 * (1 - values / np.maximum(threshold, SUNKEN * beside)), 0, 1)
    steps, crooked = _course(forest, work.unit)
    gains = steps * (rates * (1 - gap) - GAP * gap - crooked * (CROOKED_GAP * gap + CROOKED_DIM * dimness.clip(0, 1)))
    price = max(SHORTEST / work.unit, FEWEST)
    # The dearer price keeps the faint links between large pieces, which the cheaper one would cut.
    kept = best_subforest(forest, gains, price) | best_subforest(forest, gains, 3 * price)
    forest = forest.select(kept)
    # In clutter, specks line up by chance for longer, so a minor tree there must earn more.
    earned = np.bincount(forest.trees, gains[kept])
    asked = price * np.bincount(forest.trees, strictness[kept]) / np.bincount(forest.trees)
    return forest.select((earned >= np.minimum(asked, MINOR * earned.max(initial=0)))[forest.trees])


def drop_stubs(forest: Forest, unit: float) -> Forest:
    """Remove the terminal branches that barely leave the fibre or cell body that they sit on."""
    branches, degrees = find_branches(forest), forest.graph.degrees
    is_hub = (degrees > 2) | (forest.kinds == Kind.SOMA)
    hubs = np.where(is_hub[branches.start], branches.start, branches.end)
    tips = branches.start + branches.end - hubs
    stubs = (
        is_hub[hubs] & ~is_hub[tips] & (degrees[tips] == 1) & (branches.lengths < 1.3 * forest.radii[hubs] + 2 * unit)
    )
    keep = np.ones(len(forest), bool)
    keep[branches.graph.edges[stubs[branches.of_edge]]] = False
    return forest.select(keep | is_hub)


def _clutter(forest: Forest, work: Working, indices: Ints) -> Floats:
    """How uneven the ground is, beyond its noise, on a ring of nine units around each node of a stack."""
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    ring = 9 * work.unit * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    around = np.sort(np.abs(sample(work.image, forest.positions[:, None] + ring)))[:, 9]
    # In a projection, what surrounds a fibre is mostly other fibres.
    clutter: Floats = (around - work.noise_at(indices) / 2) * (work.image.ndim == 3)
    return clutter


def _course(forest: Forest, unit: float) -> tuple[Floats, Floats]:
    """Each node's step in units, and its crookedness: the share of length that smoothing takes away there."""
    fine = relax(forest, forest.positions * SQUASH / unit, 3)
    steps, chords = (
        np.where(forest.parents < 0, 0, np.linalg.norm(line - line[forest.parents], axis=1))
        for line in (fine, relax(forest, fine, _COURSE))
    )
    ratio = relax(forest, chords, 8, hold_ends=False) / (relax(forest, steps, _COURSE + 8, hold_ends=False) + 1e-9)
    return steps, np.clip(1 - ratio, 0, 0.3)  # a right angle gives 0.3


def _spread(edges: Ints, values: Floats) -> Floats:
    """The largest value within reach of each node."""
    for _ in range(_BETWEEN):
        values, before = values.copy(), values
        np.maximum.at(values, edges.ravel(), before[edges[:, ::-1].ravel()])
    return values


def best_subforest(forest: Forest, gains: Floats, price: float) -> Bools:
    """The nodes with the largest sum of gains, less `price` for each tree that they form. Exact."""
    keep = np.zeros(len(forest), np.bool_)
    order = np.argsort(forest.accumulate(np.ones(len(forest))), kind="stable")
    _choose(forest.parents, order, np.array(gains, float), np.zeros(len(forest)), price, keep)
    return keep


@kernel
def _choose(parents: Array, order: Array, inside: Array, outside: Array, price: float, keep: Array) -> None:
    """`inside` and `outside` become each subtree's best sum with its top node kept, and left out."""
    for k in range(len(order) - 1, -1, -1):
        v = order[k]
        if parents[v] >= 0:
            inside[parents[v]] += max(inside[v], outside[v])
            outside[parents[v]] += max(inside[v] - price, outside[v])
    for v in order:
        attached = parents[v] >= 0 and keep[parents[v]]
        keep[v] = inside[v] - (0.0 if attached else price) > outside[v]
