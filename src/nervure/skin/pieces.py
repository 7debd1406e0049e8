"""The stretches and pieces of traced fibre, and their lengths."""

import numpy as np

from nervure.core.arrays import Bools, Ints
from nervure.core.forest import Forest


def paths_between(forest: Forest, stops: Bools) -> list[Ints]:
    """The nodes from each stop down to the next, both included."""
    first = (forest.parents < 0) | (stops | (forest.parents < 0))[forest.parents]
    pieces = Forest(forest.positions, forest.radii, forest.kinds, np.where(first, -1, forest.parents))
    order = np.lexsort((pieces.accumulate(np.ones(len(forest))), pieces.trees))
    runs = np.split(order, np.flatnonzero(first[order])[1:])
    return [np.r_[forest.parents[run[0]], run] for run in runs if len(run) and forest.parents[run[0]] >= 0]


def in_long_runs(forest: Forest, marked: Bools, length: float) -> Bools:
    """The marked nodes that hang together with others over more than `length` µm."""
    runs, long = forest.select(marked), marked.copy()
    long[marked] = runs.tree_totals(runs.steps) > length
    return long
