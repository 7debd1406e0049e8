"""From voxel staircases to smooth centre lines with radii."""

from dataclasses import replace

import numpy as np

from nervure.core.arrays import Array, Floats
from nervure.core.forest import Forest, Kind
from nervure.core.image import Image
from nervure.core.kernels import kernel
from nervure.core.vectors import unit_vectors
from nervure.imaging.filters import kernel_ready
from nervure.imaging.sampling import value_at

# The middle is taken between the places where the profile falls to this share: high enough to escape neighbours.
CENTRE_LEVEL = 0.7
# Rounds of `relax` that remove the voxel staircase, which would inflate lengths, and leave bends alone.
SMOOTHING = 3
_HALF_WIDTH = np.sqrt(2 * np.log(2))  # of a Gaussian at half its maximum, in standard deviations


def relax(forest: Forest, values: Floats, rounds: int, hold_ends: bool = True) -> Floats:
    """Average (n, k) values with those of each node's neighbours, `rounds` times."""
    out = np.array(values[:, None] if values.ndim == 1 else values, float, order="C")
    degrees = forest.graph.degrees
    rates = np.where((degrees == 1) & hold_ends, 0.0, 0.5 / np.maximum(degrees, 1))
    _relax(out, forest.graph.edges, rates, rounds, np.empty_like(out))
    return out.reshape(values.shape)


@kernel
def _relax(values: Array, edges: Array, rates: Array, rounds: int, pull: Array) -> None:
    for _ in range(rounds):
        pull.fill(0.0)
        for e in range(len(edges)):
            a, b = edges[e, 0], edges[e, 1]
            for c in range(values.shape[1]):
                pull[a, c] += values[b, c] - values[a, c]
                pull[b, c] += values[a, c] - values[b, c]
        for i in range(len(values)):
            for c in range(values.shape[1]):
                values[i, c] += rates[i] * pull[i, c]


def tangents(forest: Forest, positions: Floats) -> Floats:
    """Unit vectors along each node's edge to its parent; a root takes a child's."""
    along = positions - positions[forest.parents]
    edges = forest.graph.edges
    first = edges[forest.parents[edges[:, 0]] < 0]
    along[forest.roots] = (1, 0, 0)
    along[first[:, 0]] = along[first[:, 1]]
    return unit_vectors(along)


def centre(forest: Forest, image: Image, blur: float) -> Forest:
    """Move each node to the middle of its cross-section, and measure its half-width at half maximum.

    `forest.radii` are rough radii that limit the search. `blur` is the standard deviation, in µm, of the
    tracer's own smoothing, which is taken out again. Cell bodies stay as they are.
    """
    fibre = forest.kinds != Kind.SOMA
    positions, radii = forest.positions.copy(), forest.radii.copy()
    if fibre.any():
        positions[fibre], radii[fibre] = _centre_lines(forest.select(fibre), image, blur)
    return replace(forest, positions=positions, radii=radii)


def _centre_lines(forest: Forest, image: Image, blur: float) -> tuple[Floats, Floats]:
    pixel = image.spacing[2]
    positions = relax(forest, forest.positions, 2)
    along = tangents(forest, relax(forest, positions, 6))
    across = np.cross(along, (0, 0, 1))
    across = unit_vectors(np.where(np.linalg.norm(across, axis=1, keepdims=True) < 0.1, (1, 0, 0), across))
    reach = 2 * relax(forest, forest.radii, 4, hold_ends=False) + 2 * pixel

    def widths(direction: Floats, level: float, limit: Floats) -> Floats:
        out = np.empty((len(forest), 2))
        stride = np.ascontiguousarray(direction[:, ::-1] * (pixel / 2) / image.spacing)
        starts = np.ascontiguousarray(image.to_index(positions))
        _edges(kernel_ready(image.volume), starts, stride, 2 * limit / pixel, level, out)
        return out * float(pixel / 2)

    for direction in [across, np.cross(along, across)][: image.ndim - 1]:
        sides = widths(direction, CENTRE_LEVEL, reach if direction is across else 2 * reach + image.spacing[0])
        shift = np.nan_to_num(sides[:, 1] - sides[:, 0]) / 2
        positions = positions + relax(forest, shift[:, None] * direction, 1, hold_ends=False)
    positions = relax(forest, positions, SMOOTHING)
    sides = widths(across, 0.5, reach)
    # A side that runs into a neighbour says nothing, so the other stands for both.
    sides = np.where(np.isnan(sides), sides[:, ::-1], sides).mean(axis=1)
    half_width = relax(forest, np.where(np.isnan(sides), forest.radii, sides), 4, hold_ends=False)
    radii = np.sqrt(np.maximum(half_width**2 - (_HALF_WIDTH * blur) ** 2, (pixel / 4) ** 2))
    first, last = image.to_world((0, 0, 0)), image.to_world(np.array(image.volume.shape) - 1)
    return np.clip(positions, first, last), radii


@kernel
def _edges(volume: Array, starts: Array, strides: Array, limits: Array, level: float, out: Array) -> None:
    """The strides to where the profile falls to `level` of its start, backwards and forwards; NaN if it never does."""
    for i in range(len(starts)):
        z, y, x = starts[i, 0], starts[i, 1], starts[i, 2]
        start = value_at(volume, z, y, x)
        for side in range(2):
            out[i, side], previous, lowest = np.nan, start, start
            for k in range(1, int(limits[i]) + 1):
                t = k * (2 * side - 1)
                value = value_at(volume, z + t * strides[i, 0], y + t * strides[i, 1], x + t * strides[i, 2])
                lowest = min(lowest, value)
                if start <= 0 or value > 1.3 * start or (value > lowest + 0.1 * start and lowest < 0.95 * start):
                    break
                if value < level * start:
                    out[i, side] = k - (level * start - value) / (previous - value)
                    break
                previous = value
