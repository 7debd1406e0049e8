"""Cell bodies: one root each, with no tangle inside."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from nervure.core.arrays import Bools, Floats, Ints
from nervure.core.forest import Forest, Kind
from nervure.imaging.sampling import sample
from nervure.tracing.levels import SQUASH, WIDE, Working
from nervure.tracing.spanning import orient, with_edges

# A cell body is bright, at least SMALLEST µm and SWELLING times a thin fibre in radius, and ends within LONGEST radii.
SMALLEST = 2.0
SWELLING = 2.5
LONGEST = 3.0
# Inside, its values vary by less than this share of their mean; at twice its radius, this share of a ring is dark.
EVEN = 0.12
DARK = 0.55
# A second body in one tree is another cell if it is this large, in µm and as a share of the first.
SECOND = 3.5
SECOND_SHARE = 0.7


def find_somata(forest: Forest, work: Working) -> Forest:
    """Replace each cell body by one soma node, the root of a tree of its own."""
    values = sample(work.image, forest.positions)
    least = max(SMALLEST, SWELLING * float(np.quantile(forest.radii, 0.25)))
    candidates = np.flatnonzero((forest.radii >= least) & (values > WIDE * work.levels.brightness))
    candidates = candidates[_is_solid(work, forest.positions[candidates], forest.radii[candidates])]
    if not len(candidates):
        return forest
    index = KDTree(forest.positions * SQUASH)
    positions, kinds, body_of = forest.positions.copy(), forest.kinds.copy(), np.arange(len(forest))
    tried, needed = np.zeros(len(forest), bool), np.zeros(len(forest.roots))
    for node in candidates[np.argsort(-forest.radii[candidates], kind="stable")]:
        radius, tree = forest.radii[node], forest.trees[node]
        if tried[node] or radius < needed[tree]:
            continue
        near = np.sort(index.query_ball_point(index.data[node], (LONGEST + 2) * radius))
        inside, centre = _body(forest.select(near), int(np.searchsorted(near, node)))
        body = near[inside]
        if centre is not None and not tried[body].any():
            body_of[body], kinds[node], positions[node] = node, Kind.SOMA, centre
            needed[tree] = max(needed[tree], SECOND, SECOND_SHARE * radius)
        tried[body] = True
    edges = body_of[forest.graph.edges]
    parents = orient(edges[edges[:, 0] != edges[:, 1]], np.lexsort((forest.parents >= 0, kinds != Kind.SOMA)))[0]
    kept = body_of == np.arange(len(forest))
    return _part_cells(Forest(positions, forest.radii, kinds, parents).select(kept), values[kept])


def _is_solid(work: Working, centres: Floats, radii: Floats) -> Bools:
    """Even inside and mostly dark around, unlike a dense tuft of fibres."""
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    rings = np.array([0.3, 0.5, 0.7, 2.0])[:, None, None] * np.column_stack(
        [np.cos(angles), np.sin(angles), 0 * angles]
    )
    values = sample(work.image, centres[:, None, None] + radii[:, None, None, None] * rings)
    level = values[:, :3].mean(axis=(1, 2))
    solid: Bools = (values[:, :3].std(axis=(1, 2)) < EVEN * level) & (
        (values[:, 3] < 0.4 * level[:, None]).mean(axis=1) > DARK
    )
    return solid


def _body(forest: Forest, node: int) -> tuple[Bools, Floats | None]:
    """The nodes inside the swelling at `node`, and its centre, or None if it runs on like a thick tube."""
    radius, places = forest.radii[node], forest.positions * SQUASH
    distances = np.linalg.norm(places - places[node], axis=1)
    thick = forest.radii > radius / 2
    core = thick & _reached(forest, node, thick | (distances < radius))
    covered = np.zeros(len(forest), bool)
    for rows in KDTree(places).query_ball_point(places[core], forest.radii[core]):
        covered[rows] = True
    centre = np.average(forest.positions[core], axis=0, weights=forest.radii[core] ** 4)
    return _reached(forest, node, covered), centre if distances[core].max() < LONGEST * radius else None


def _reached(forest: Forest, node: int, allowed: Bools) -> Bools:
    """The nodes that are joined to `node` through allowed ones."""
    pieces = np.full(len(forest), -1)
    pieces[allowed] = forest.select(allowed).trees
    reached: Bools = pieces == pieces[node]
    return reached


def _part_cells(forest: Forest, values: Floats) -> Forest:
    """Cut the faintest edge on the way between any two somata."""
    somata: Ints = np.flatnonzero(forest.kinds == Kind.SOMA)
    if (forest.parents[somata] < 0).all():
        return forest
    # With all somata tied together first, the brightest spanning tree leaves out exactly those edges.
    edges, ties = forest.graph.edges, np.column_stack([somata[:-1], somata[1:]])
    tied = with_edges(forest, np.concatenate([ties, edges[np.argsort(-values[edges].sum(axis=1), kind="stable")]]))
    edges = tied.graph.edges[(forest.kinds[tied.graph.edges] != Kind.SOMA).any(axis=1)]
    return replace(forest, parents=orient(edges, np.argsort(forest.kinds != Kind.SOMA, kind="stable"))[0])
