"""Trace an image too large for memory in overlapping blocks, and join them into one forest."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product
from typing import Any, Protocol

import numpy as np
from scipy.spatial import KDTree

from nervure.core.arrays import Array, Floats, Ints
from nervure.core.forest import Forest
from nervure.core.image import Image
from nervure.imaging.background import TILE
from nervure.imaging.filters import bin_image
from nervure.tracing.levels import BLUR, SQUASH, Levels, bin_factors, prepare, unit_of
from nervure.tracing.ridge import trace_ridges
from nervure.tracing.roots import checked_root, root_at, root_at_trunks
from nervure.tracing.spanning import join

type Run = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

# Voxels of the working image in a block with its margins. They take about 0.5 GB, and their foreground as much again.
BLOCK_VOXELS = 48_000_000
# Units. A block sees this far beyond its core: more than a bridge and the shortest tree, so that both sides of a
# seam judge a fibre alike.
_MARGIN = 64
# Units. Two blocks' traces of one fibre lie closer than this.
_SEAM = 4.0
# Voxels read from disk at a time, since a block is far larger before it is binned.
_SLAB_VOXELS = 2**26


class Source(Protocol):
    """An `Image`, or one that is left on disk."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def voxel_size(self) -> Sequence[float]: ...

    def crop(self, low: Sequence[int] | Array, high: Sequence[int] | Array) -> Image: ...


@dataclass(frozen=True)
class Block:
    """(z, y, x) indices of the source: the core that a block answers for, and what it reads."""

    core_low: Ints
    core_high: Ints
    low: Ints
    high: Ints


def trace_blocks(
    source: Source, *, root: Sequence[float] | None = None, run: Run = map, block_voxels: int = BLOCK_VOXELS
) -> Forest:
    """Trace as `trace` does, holding one block at a time in each worker.

    Parameters
    ----------
    source : Image or LazyImage
    root : (x, y, z), optional
    run : callable
        Maps a picklable function over items and gives the results in order, like `map`.
    block_voxels : int
        The size of a block after binning.
    """
    shape, corner = _grid(source)
    bounds = corner.to_world(np.full(3, -0.5)), corner.to_world(shape - 0.5)
    place = None if root is None else checked_root(root, bounds, len(source.shape))
    factors = bin_factors(corner.spacing)
    blocks = _plan(shape, factors, corner.spacing * factors, block_voxels)
    levels = Levels.pool(list(run(partial(_measure, source, BLUR), blocks)))
    if levels.needed_blur > levels.blur:
        levels = Levels.pool(list(run(partial(_measure, source, levels.needed_blur), blocks)))
    pieces = list(run(partial(_trace_core, source, levels), blocks))
    forest = root_at_trunks(_stitch(pieces, _SEAM * unit_of(corner.spacing * factors)))
    return (forest if place is None else root_at(forest, place)).sorted()


def overview(source: Source, longest: int = 1500) -> Image:
    """A binned copy to draw on, with at most `longest` voxels along x and y, and a tenth of that along z."""
    shape = _grid(source)[0]
    lateral = -(-max(shape[1:]) // longest)
    return _read_binned(source, np.zeros(3, int), shape, np.array([-(-10 * shape[0] // longest), lateral, lateral]))


def _grid(source: Source) -> tuple[Ints, Image]:
    """The (z, y, x) shape, and a corner of the image that converts between indices and µm."""
    return np.array((1, *source.shape)[-3:]), source.crop((0, 0, 0), (2, 2, 2))


def _plan(shape: Ints, factors: Ints, spacing: Floats, block_voxels: int) -> list[Block]:
    """Split the axis with the longest cores until a block fits. Edges fall on whole bins and background tiles."""
    grain = factors * TILE
    margin = np.ceil(_MARGIN * unit_of(spacing) / spacing / TILE).astype(int) * grain
    counts = np.ones(3, int)
    while np.ceil(np.minimum(shape / counts + 2 * margin, shape) / factors).prod() > block_voxels:
        roominess = shape / counts / margin
        if roominess.max() < 2:
            break
        counts[roominess.argmax()] += 1
    cuts = [
        np.unique([*(np.arange(count) * size // count // step * step), size])
        for size, count, step in zip(shape, counts, grain, strict=True)
    ]
    cores = (np.transpose(core) for core in product(*map(pairwise, cuts)))
    return [Block(low, high, np.maximum(low - margin, 0), np.minimum(high + margin, shape)) for low, high in cores]


def _read_binned(source: Source, low: Ints, high: Ints, factors: Ints) -> Image:
    depth, _, width = high - low
    rows = max(_SLAB_VOXELS // (depth * width * factors[1]), 2) * factors[1]
    # A last slab of a few rows would be binned differently, so it goes with the one before.
    edges = [*range(low[1], max(high[1] - 2 * factors[1], low[1] + 1), rows), high[1]]
    slabs = [
        bin_image(source.crop((low[0], top, low[2]), (high[0], bottom, high[2])), factors)
        for top, bottom in pairwise(edges)
    ]
    return Image(np.concatenate([slab.volume for slab in slabs], axis=1), slabs[0].voxel_size, slabs[0].origin)


def _measure(source: Source, blur: float, block: Block) -> Levels:
    factors = bin_factors(_grid(source)[1].spacing)
    return prepare(_read_binned(source, block.core_low, block.core_high, factors), blur=blur).levels


def _trace_core(source: Source, levels: Levels, block: Block) -> tuple[Forest, Ints, Floats]:
    """The trace within a block's core, the nodes from which it leaves the core, and the places that it leaves for."""
    corner = _grid(source)[1]
    forest = trace_ridges(_read_binned(source, block.low, block.high, bin_factors(corner.spacing)), levels=levels)
    indices = corner.to_index(forest.positions) + 0.5
    inside = np.asarray(((indices >= block.core_low) & (indices < block.core_high)).all(axis=1))
    edges = np.concatenate([forest.graph.edges, forest.graph.edges[:, ::-1]])
    exits = edges[inside[edges[:, 0]] & ~inside[edges[:, 1]]]
    return forest.select(inside), (np.cumsum(inside) - 1)[exits[:, 0]], forest.positions[exits[:, 1]]


def _stitch(pieces: list[tuple[Forest, Ints, Floats]], tolerance: float) -> Forest:
    """Join each exit to the nearest node of another block."""
    forests, exits, targets = zip(*pieces, strict=True)
    forest, sizes = Forest.concatenate(forests), [len(part) for part in forests]
    starts = np.concatenate([rows + first for rows, first in zip(exits, np.cumsum([0, *sizes[:-1]]), strict=True)])
    if not len(starts):
        return forest
    # The spare entry stands for "no node within the tolerance".
    block_of = np.append(np.repeat(np.arange(len(sizes)), sizes), -1)
    index = KDTree(forest.positions * SQUASH)
    gaps, near = map(np.asarray, index.query(np.concatenate(targets) * SQUASH, 16, distance_upper_bound=tolerance))
    gaps[block_of[near] == block_of[starts, None]] = np.inf
    nearest = np.arange(len(starts)), gaps.argmin(axis=1)
    order = np.argsort(gaps[nearest], kind="stable")[: np.isfinite(gaps[nearest]).sum()]
    return join(forest, np.column_stack([starts, near[nearest]])[order])
