"""Where each tree starts."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nervure.core.arrays import Floats
from nervure.core.errors import InputError
from nervure.core.forest import Forest, Kind
from nervure.morphometry.branches import find_branches
from nervure.tracing.levels import SQUASH

# µm. A click is this imprecise; among the trees that near to it, the longest is meant.
_CLICK = 2.0


def root_at_trunks(forest: Forest) -> Forest:
    """Root each tree at its cell body or, with none, at the end of its most voluminous terminal branch."""
    if not len(forest.graph.edges):
        return forest
    branches, edges = find_branches(forest), forest.graph.edges
    volumes = np.bincount(branches.of_edge, forest.graph.lengths * forest.radii[edges].prod(axis=1))
    merit = np.zeros(len(forest))
    merit[branches.start] = merit[branches.end] = volumes
    # The radius decides between the two ends of an unbranched fibre.
    merit = np.where(forest.graph.degrees == 1, merit * (1 + 1e-6 * forest.radii), -1.0)
    merit[forest.kinds == Kind.SOMA] = merit.max() + 1 + forest.radii[forest.kinds == Kind.SOMA]
    order = np.lexsort((-merit, forest.trees))
    return _rooted(forest, order[np.searchsorted(forest.trees[order], np.arange(len(forest.roots)))].tolist())


def checked_root(root: Sequence[float], bounds: tuple[Floats, Floats], ndim: int) -> Floats:
    """The (x, y, z) of a root given for an image with these bounds. A flat image ignores z."""
    if not ndim <= len(root) <= 3:
        raise InputError(f"the root takes {'X,Y,Z' if ndim == 3 else 'X,Y'} in µm, not {tuple(root)}")
    place, (low, high) = np.array([*root[:ndim], 0.0][:3], float), bounds
    if not ((low <= place) & (place <= high))[:ndim].all():
        extent = ", ".join(f"{axis} {a:.4g} to {b:.4g}" for axis, a, b in zip("xyz"[:ndim], low, high, strict=False))
        raise InputError(f"the root {tuple(root)} lies outside the image ({extent} µm); give it in µm, not pixels")
    return place


def root_at(forest: Forest, place: Floats) -> Forest:
    """Make the node at `place` the root of its tree, and that tree the first. A cell body there moves to it."""
    if not len(forest):
        return forest
    is_soma = forest.kinds == Kind.SOMA
    distances = np.linalg.norm((forest.positions - place) * SQUASH, axis=1)
    gaps = np.where(is_soma, np.maximum(distances - 2 * forest.radii, 0), distances)
    lengths = forest.tree_totals(forest.steps) + 1
    tree = forest.trees[np.argmax(lengths * (gaps <= gaps.min() + _CLICK))]
    node = int(np.argmin(np.where(forest.trees == tree, gaps, np.inf)))
    if is_soma[node] and not gaps[node]:
        forest = replace(forest, positions=np.where(np.arange(len(forest))[:, None] == node, place, forest.positions))
    elif gaps[node] > 2 * _CLICK + forest.radii[node]:
        logging.getLogger(__name__).warning(
            "The fibre nearest the root is %.1f µm away; it is rooted there.", gaps[node]
        )
    return _rooted(forest, [node]).select(np.argsort(forest.trees != tree, kind="stable"))


def _rooted(forest: Forest, nodes: list[int]) -> Forest:
    forest = forest.reroot(nodes)
    # SWC readers refuse a soma that has a parent.
    return replace(
        forest, kinds=np.where((forest.kinds == Kind.SOMA) & (forest.parents >= 0), Kind.DENDRITE, forest.kinds)
    )
