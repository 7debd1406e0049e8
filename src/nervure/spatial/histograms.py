"""Sums of weights by distance, for runs of items that each belong to one pattern."""

import numpy as np

from nervure.core.arrays import Floats, Ints
from nervure.core.kernels import kernel

# Distances within this fraction of r count as r. Points on a pixel grid then fall in the same bin in any unit.
TIE = 1e-10
LANES = 4  # copies of a histogram, so that successive additions to one bin need not wait for each other
STRIDE = 4  # distances that a pair is spread over at a time, so that the loop's length seldom changes
LOOKUP = 512  # slots in the table that leads from a distance to its bin


def bin_edges(r: Floats) -> Floats:
    """The largest squared distance that counts as within each r."""
    edges: Floats = np.square(r * (1 + TIE))
    return edges


@kernel
def count_within(keys: Floats, weights: Floats, bounds: Ints, edges: Floats, sums: Floats) -> None:
    """Add each weight to ``sums[run, k]`` for every k at which the rising `edges` are not below its key."""
    bins, lanes = np.empty(bounds[-1], np.int32), np.zeros((len(edges) + 1, LANES))
    _find_bins(keys, edges, bins)
    for run in range(len(bounds) - 1):
        for item in range(np.uint64(bounds[run]), np.uint64(bounds[run + 1])):
            lanes[np.uint32(bins[item]), item % np.uint64(LANES)] += weights[item]
        total = 0.0
        for k in range(len(edges)):
            for lane in range(LANES):
                total += lanes[k, lane]
                lanes[k, lane] = 0.0
            sums[run, k] += total


@kernel
def _find_bins(keys: Floats, edges: Floats, bins: Ints) -> None:
    """The number of edges below each key: by arithmetic if r is evenly spaced, and else through a table."""
    size, first, last = len(edges), np.sqrt(edges[0]), np.sqrt(edges[-1])
    step, even = (last - first) / max(size - 1, 1), size > 1
    for k in range(size):
        even &= abs(np.sqrt(edges[k]) - first - k * step) <= 2e-15 * last
    if even:
        per_step = 1 / step
        for item in range(np.uint64(len(bins))):
            place = np.ceil((np.sqrt(keys[item]) - first) * per_step)
            place = place if place > 0 else 0.0
            bins[item] = np.int32(place if place < size else size)
        return
    scale = (LOOKUP - 1) / edges[-1] if edges[-1] > 1e-300 else 0.0
    lookup, k = np.zeros(LOOKUP, np.uint32), 0
    for slot in range(1, LOOKUP):
        while k < size - 1 and edges[k] * scale < slot:
            k += 1
        lookup[slot] = k
    for item in range(len(bins)):
        key, k = keys[item], size
        if key <= edges[-1]:
            k = lookup[np.uint32(key * scale)]
            while key > edges[k]:
                k += 1
        bins[item] = k


@kernel
def smooth(
    squared: Floats, weights: Floats, bounds: Ints, r: Floats, edges: Floats, bandwidth: float, sums: Floats
) -> None:
    """Add each weight to ``sums[run]``, spread by Epanechnikov's kernel over those of `r` that have `edges`.

    The `edges` are those of r plus the kernel's half-width, `bandwidth`.
    """
    size, firsts = len(edges), np.empty(bounds[-1], np.int32)
    centres, totals = np.empty(size + STRIDE), np.zeros(size + STRIDE)
    for k in range(size + STRIDE):
        centres[k] = r[k] if k < size else np.inf
    _find_bins(squared, edges, firsts)
    for run in range(len(bounds) - 1):
        for item in range(np.uint64(bounds[run]), np.uint64(bounds[run + 1])):
            distance, weight, first = np.sqrt(squared[item]), weights[item], np.uint64(firsts[item])
            while centres[first] < distance + bandwidth:
                for step in range(STRIDE):
                    slot = first + np.uint64(step)
                    height = bandwidth * bandwidth - (centres[slot] - distance) ** 2
                    totals[slot] += weight * max(height, 0.0)
                first += np.uint64(STRIDE)
        for k in range(size):
            sums[run, k] += totals[k] * (0.75 / bandwidth**3)
            totals[k] = 0.0


@kernel
def cylinder_keys(steps: Floats, size: int, axis: Floats, half_width: float, capped: bool, keys: Floats) -> None:
    """The squared r at which each pair enters a cylindrical neighbourhood: never, if it lies beside it."""
    limit, ux, uy, uz = (half_width * (1 + TIE)) ** 2, axis[0], axis[1], axis[2]
    for pair in range(size):
        along = (steps[0, pair] * ux + steps[1, pair] * uy + steps[2, pair] * uz) ** 2
        key = steps[3, pair] if capped else along
        keys[pair] = key if steps[3, pair] - along <= limit else np.inf
