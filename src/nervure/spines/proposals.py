"""What a data cost offers, and the search along all strips that every data cost shares."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Protocol

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from threadpoolctl import threadpool_limits

from nervure.core.arrays import Bools, Floats, Ints
from nervure.core.forest import Forest
from nervure.core.image import Image
from nervure.core.kernels import in_threads
from nervure.spines.strips import PIXEL, Sections, Strip, clipped, within

TILE = 32.0  # µm of dendrite looked at in one piece
CONTEXT = 3.0  # µm added at both ends of a tile
OVERHANG = 1.5  # µm past the end of a backbone in which spines still count
CORE = 0.3  # µm: a bump this near the axis, and within a plane of it, is a swelling of the shaft
# Near a fork two strips show the same spine. Each keeps what is at most this much nearer to the other, in µm,
SHARED_ZONE = 0.75
# and of two heads this close, in µm, the better one stays. In z, a little over one plane counts as close.
SAME_HEAD = 0.45


@dataclass(frozen=True, eq=False)
class Proposals:
    """Possible spines: (n, 3) heads and tips, scores that rise with the odds of a spine, and (n, k) features."""

    heads: Floats
    tips: Floats
    scores: Floats
    features: Floats

    def __len__(self) -> int:
        return len(self.scores)

    def select(self, rows: Bools | Ints) -> Proposals:
        return Proposals(self.heads[rows], self.tips[rows], self.scores[rows], self.features[rows])

    @classmethod
    def concatenate(cls, parts: Iterable[Proposals]) -> Proposals:
        every = list(parts) or [cls(np.empty((0, 3)), np.empty((0, 3)), np.empty(0), np.empty((0, 0)))]
        return cls(*(np.concatenate([getattr(part, field.name) for part in every]) for field in fields(cls)))


class DataCost(Protocol):
    """Finds the candidates in a piece of a strip, and scores them."""

    def propose(self, image: Image, strip: Strip, arcs: Floats) -> tuple[Floats, Proposals]:
        """The candidates in the sections at `arcs`, which are `PIXEL` apart, and the arc at which each lies."""


def tiles(strip: Strip) -> list[tuple[float, float, Floats]]:
    """For each piece of a strip: the arcs between which its candidates count, and those of its sections."""
    edges = np.linspace(-OVERHANG, strip.length + OVERHANG, int(strip.length / TILE) + 2)
    rows = 8 * int(np.ceil((edges[1] - edges[0] + 2 * CONTEXT) / PIXEL / 8))
    offsets = (np.arange(rows) - (rows - 1) / 2) * PIXEL
    return [(low, high, (low + high) / 2 + offsets) for low, high in pairwise(edges)]


def propose(cost: DataCost, image: Image, backbone: Forest, strips: list[Strip]) -> Proposals:
    """The candidates along all strips of a working image, each once, in order along the strips."""
    if not strips:
        return Proposals.concatenate([])
    nodes = KDTree(backbone.positions)

    def search(job: tuple[Strip, float, float, Floats]) -> Proposals:
        strip, start, stop, arcs = job
        at, found = cost.propose(image, strip, arcs)
        own = KDTree(backbone.positions[strip.nodes]).query(found.heads)[0]
        keep = (start <= at) & (at < stop) & (own <= nodes.query(found.heads)[0] + SHARED_ZONE)
        keep &= within(image, found.heads)
        found = found.select(np.flatnonzero(keep)[np.argsort(at[keep], kind="stable")])
        return replace(found, heads=clipped(image, found.heads), tips=clipped(image, found.tips))

    with threadpool_limits(1, "blas"):
        found = Proposals.concatenate(in_threads(search, [(s, *tile) for s in strips for tile in tiles(s)]))
    offsets = found.heads - backbone.positions[nodes.query(found.heads)[1]]
    found = found.select(np.linalg.norm(offsets * [1, 1, min(CORE / image.spacing[0], 1)], axis=1) > CORE)
    reach = [SAME_HEAD, SAME_HEAD, 1.2 * max(image.spacing[0], SAME_HEAD)]
    pairs = KDTree(found.heads / reach).query_pairs(1, output_type="ndarray")
    worse = pairs[np.arange(len(pairs)), found.scores[pairs].argmin(axis=1)]
    return found.select(np.setdiff1d(np.arange(len(found)), worse))


def find_peaks(heat: Floats, floor: float) -> tuple[tuple[Ints, ...], Floats, Floats]:
    """The local maxima above `floor`: their indices, and their places and heights by a parabola along each axis."""
    index = np.nonzero((heat == ndimage.maximum_filter(heat, 3)) & (heat > floor))
    places, heights = np.column_stack(index).astype(float), heat[index].astype(float)
    for axis, size in enumerate(heat.shape):
        before, after = (
            heat[(*index[:axis], (index[axis] + step).clip(0, size - 1), *index[axis + 1 :])] for step in (-1, 1)
        )
        slope = (after - before) / 2 * ((index[axis] > 0) & (index[axis] < size - 1))
        shift = slope / np.maximum(2 * heat[index] - before - after, 1e-9)
        places[:, axis] += shift
        heights += slope * shift / 2
    return index, places, heights


def place(sections: Sections, offsets: Floats, to_tips: Floats, scores: Floats, features: Floats) -> Proposals:
    """Proposals from heads and tips given in the axes of one section each."""
    return Proposals(sections.to_world(offsets), sections.to_world(offsets + to_tips), scores, features)
