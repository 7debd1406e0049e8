"""The tables and totals that describe a forest."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from nervure.core.arrays import Array, Bools, Floats, quotient
from nervure.core.forest import Forest
from nervure.core.image import Image
from nervure.morphometry.branches import Branches, find_branches, in_soma
from nervure.morphometry.field import Field, at_border
from nervure.morphometry.sholl import SHOLL_STEP, sholl_profile
from nervure.morphometry.statistics import network_statistics

type Columns = dict[str, Array]


@dataclass(frozen=True, eq=False)
class Measurements:
    """Three tables, each a dictionary of columns that ``pandas.DataFrame`` accepts, and the totals.

    Trees, branches and nodes are numbered from 1, nodes by their row in the forest.
    """

    branches: Columns
    points: Columns
    sholl: Columns
    summary: dict[str, Any]


def measure(
    forest: Forest,
    field: Image | Field | None = None,
    *,
    cut: Bools | None = None,
    bases: Bools | None = None,
    sholl_step: float = SHOLL_STEP,
) -> Measurements:
    """Measure the branches, points and Sholl profiles of a forest.

    Parameters
    ----------
    field : Image or Field, optional
        Where the forest was traced. Ends at its border are of kind ``cut``.
    cut : (nodes,) array, optional
        Further nodes at which an end is a cut.
    bases : (trees,) array, optional
        False for a tree whose root is an arbitrary node and not a base.
    """
    is_base = np.zeros(len(forest), bool)
    is_base[forest.roots if bases is None else forest.roots[bases]] = True
    trees = forest.trees + 1
    forest = _rooted_at_tips(forest, ~is_base)
    branches = find_branches(forest)
    soma = in_soma(forest)
    is_cut = np.zeros(len(forest), bool) if field is None else at_border(forest, field)
    is_cut = is_cut if cut is None else is_cut | cut
    is_tip = (branches.graph.degrees == 1) & ~soma
    kinds = np.select([is_base, branches.is_fork, is_tip & is_cut, is_tip], ["base", "branch", "cut", "end"], "")
    # The branching points passed on the way from the root, a node's own included.
    orders = forest.accumulate(branches.is_fork)
    distances = forest.accumulate(np.where(soma, 0, forest.steps))

    nodes = np.flatnonzero(kinds != "")
    flat = Field.of(field).ndim == 2 if field else len(forest) and not forest.positions[:, 2].any()
    points = {
        **{f"{axis}_um": forest.positions[nodes, at] for at, axis in enumerate("xy" if flat else "xyz")},
        "tree": trees[nodes],
        "kind": kinds[nodes],
        "order": np.where(kinds[nodes] == "branch", orders[nodes], np.nan),
        "path_um": distances[nodes],
        "node": nodes + 1,
    }
    table = _branch_table(forest, branches, soma, orders)
    table |= {"tree": trees[branches.end], "end_kind": kinds[branches.end], "path_um": distances[branches.end]}
    summary = {
        "length_um": forest.length,
        "neurite_length_um": float(branches.lengths.sum() - table["soma_link_um"].sum()),
        "trees": len(forest.roots),
        "branches": len(branches),
        "branch_points": int(branches.is_fork.sum()),
        "ends": int((kinds == "end").sum()),
        "cut_ends": int((kinds == "cut").sum()),
        **asdict(network_statistics(branches)),
    }
    sholl = sholl_profile(forest, sholl_step)
    sholl["tree"] = trees[forest.roots][sholl["tree"] - 1]
    return Measurements(table, points, sholl, summary)


def _rooted_at_tips(forest: Forest, is_free: Bools) -> Forest:
    """Move a root that means nothing to a tip, so that it neither splits a branch nor hides a branching point."""
    moved = (is_free & (forest.child_counts > 1))[forest.roots]
    tips = np.flatnonzero((forest.child_counts == 0) & moved[forest.trees])
    return forest.reroot(tips[np.unique(forest.trees[tips], return_index=True)[1]]) if len(tips) else forest


def _branch_table(forest: Forest, branches: Branches, soma: Bools, orders: Floats) -> Columns:
    def total(per_edge: Floats) -> Floats:
        return np.bincount(branches.of_edge, per_edge, len(branches)).astype(float)

    parents, children = branches.graph.edges.T
    lengths = branches.graph.lengths
    # A soma's radius is not that of the fibres that leave it.
    radii = (forest.radii[np.where(soma[parents], children, parents)] + forest.radii[children]) / 2
    ending_at = np.full(len(forest), np.nan)
    ending_at[branches.end] = np.arange(1, len(branches) + 1)
    chords = np.linalg.norm(branches.chords, axis=1)
    return {
        "branch": np.arange(1, len(branches) + 1),
        "tree": forest.trees[branches.end] + 1,
        "parent": ending_at[branches.start],
        "order": orders[branches.start].astype(int),
        "length_um": branches.lengths,
        "radius_um": quotient(total(radii * lengths), branches.lengths),
        "tortuosity": quotient(branches.lengths, chords),
        "chord_um": chords,
        "soma_link_um": total(lengths * soma[parents]),
        "swc_type": forest.kinds[branches.end],
        "start_node": branches.start + 1,
        "end_node": branches.end + 1,
    }
