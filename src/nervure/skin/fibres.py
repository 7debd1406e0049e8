"""Trace the nerves of a biopsy, once the tissue's glow, the horny layer and the plexus' glare are out of the way."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from nervure.core.arrays import Array, Floats
from nervure.core.forest import Forest, Kind
from nervure.core.image import Image
from nervure.core.kernels import in_threads, kernel
from nervure.imaging.filters import bin_image, gaussian
from nervure.imaging.sampling import sample
from nervure.morphometry.field import Field
from nervure.skin.cells import find_cells, without_sheaves
from nervure.skin.epidermis import Epidermis
from nervure.skin.ground import COARSE, Ground, coarsen, erode, places_in, thinned
from nervure.skin.twigs import with_hidden_twigs, without_granules
from nervure.tracing.centring import relax
from nervure.tracing.methods import trace

FINEST = 0.5  # µm: pixels are binned up to this, half an epidermal fibre's width
DEEPEST = 50.0  # µm of dermis that are traced
MOST_GAIN = 3.0  # the quietest tissue is raised no further than this over the epidermis
WIDEST_GAP = 6.0  # µm between two beads
DARK = 0.1  # of a typical fibre
# Standard deviations of the coarse noise, under which fibres are traced again with the noise held down.
WEAK = 7.0
TOO_WEAK = 5.0  # and under which their count cannot be trusted
BUNDLE = 2.5  # the plexus is about this many times brighter than a single fibre
QUIETED = 0.3  # the share of its noise that empty tissue keeps


@dataclass(frozen=True, eq=False)
class Fibres:
    """All that was traced in an image, in the dermis too.

    `cells` are the stained cell bodies, as (x, y, z, radius) rows. `pigmented` says that melanin shows as the
    stain does, which it does in bright-field. `contrast` is how many standard deviations of noise a fibre stands
    out by, in voxels of about its width: 0 if no nerve was seen, and infinite if that was not measured.
    """

    forest: Forest
    cells: Floats
    field: Field
    pigmented: bool = False
    contrast: float = np.inf


def trace_fibres(image: Image, ground: Ground, epidermis: Epidermis | None, pigmented: bool = False) -> Fibres:
    """Trace in and just under the epidermis, or everywhere if it is not known."""
    heights, wanted = _reach(ground.level, epidermis)
    levels, biases, noises = ground.noise_by_level()
    living = (heights > 2) & (wanted > 0.9)
    living = living if living.any() else np.ones_like(living)
    usual = float(np.interp(np.median(thinned(ground.level.volume[living])), levels, noises))
    # An image without noise has no need of the division.
    gains = usual / np.maximum(noises, usual / MOST_GAIN) if usual else np.ones_like(noises)
    gain = np.interp(ground.level.volume, levels, gains).astype(np.float32) * wanted
    level = ground.level.volume + np.float32(np.median(biases))
    thin = (ground.coarse.volume - level) * gain
    typical = _typical_peak(thin * living, usual)
    # The tracer judges what is faint against the brightest fibres, so the plexus is dimmed to the epidermis' level.
    glare = -erode(-gaussian(thin, 0.5), 2 * COARSE / ground.level.spacing)
    gain /= gaussian(np.maximum(glare / np.float32(typical), 1), 0.7)
    flat = _flatten(image, ground.level, level, gain / np.float32(typical))
    forest = _without_long_bridges(trace(flat), flat)
    contrast = np.inf
    if epidermis is not None and usual:
        excess = replace(ground.coarse, pixels=(ground.coarse.volume - level) / np.float32(usual))
        contrast = _contrast(forest, excess, epidermis)
        if 0 < contrast < WEAK:
            forest = _without_long_bridges(trace(_quieted(flat)), flat)
    cells = find_cells(image, ground, living, max(3 * usual, 0.15 * typical))
    if epidermis is not None and image.ndim == 2 and len(forest):
        stain = _flatten(image, ground.level, level, np.ones_like(level))
        if pigmented:
            forest = without_granules(forest, stain, epidermis.junction.height(forest.positions))
        if contrast >= WEAK:
            rises = epidermis.junction.height(forest.positions)
            cells, forest = without_sheaves(cells, forest, stain, rises), with_hidden_twigs(forest, stain, rises)
    # Rounded as in an SWC file, so that counting again from a result folder gives the same trees.
    forest = replace(forest, positions=forest.positions.round(4), kinds=np.full(len(forest), Kind.AXON)).sorted()
    return Fibres(forest, cells, Field.of(image), pigmented, contrast)


def without_horny_layer(image: Image, epidermis: Epidermis) -> Image:
    """A copy to look at, which is dark over the living epidermis."""
    grid = coarsen(image, 2.6)
    wanted = _reach(grid, epidermis)[1] > 0.9
    z, y, x = (np.rint(places).astype(int) for places in places_in(image, grid))
    dark = np.quantile(thinned(image.volume), 0.05).astype(image.pixels.dtype)
    planes = [np.where(wanted[k][y][:, x], plane, dark) for k, plane in zip(z, image.volume, strict=True)]
    return replace(image, pixels=np.array(planes))


def _reach(grid: Image, epidermis: Epidermis | None) -> tuple[Floats, Floats]:
    """Each voxel's height over the junction, and a weight that falls to 0 in the horny layer and deep dermis."""
    if epidermis is None:
        return np.full(grid.volume.shape, np.inf, np.float32), np.ones(grid.volume.shape, np.float32)
    # Distances vary slowly, so a few are measured and the rest interpolated.
    counts = np.maximum(np.ceil(np.array(grid.volume.shape) * grid.spacing / 5), 2).astype(int)
    axes = [
        np.linspace(0, size - 1, count if size > 1 else 1)
        for size, count in zip(grid.volume.shape, counts, strict=True)
    ]
    places = grid.to_world(np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1))

    def everywhere(values: Floats) -> Floats:
        values = values.reshape(places.shape[:3]).astype(np.float32)
        for axis in (2, 1, 0):
            at = np.interp(np.arange(grid.volume.shape[axis]), axes[axis], np.arange(len(axes[axis])))
            share = np.expand_dims((at % 1).astype(np.float32), [other for other in range(3) if other != axis])
            low, high = (values.take(rows.astype(int), axis) for rows in (np.floor(at), np.ceil(at)))
            values = low + share * (high - low)
        return values

    heights = everywhere(epidermis.junction.height(places.reshape(-1, 3), slack=0.5))
    room = heights + DEEPEST
    if epidermis.top is not None:
        room = np.minimum(room, -everywhere(epidermis.top.height(places.reshape(-1, 3), slack=0.5)))
    return heights, np.clip(room / 2, 0, 1)


def _without_long_bridges(forest: Forest, flat: Image) -> Forest:
    """The tracer joins pieces that point at each other. In skin, where fibres are many, only over short gaps."""
    if not len(forest):
        return forest
    dark = relax(forest, sample(flat, forest.positions), 3, hold_ends=False) < DARK
    gaps = forest.select(dark)
    dark[dark] = (np.bincount(gaps.trees, gaps.steps) > WIDEST_GAP)[gaps.trees]
    return forest.select(~dark)


def _contrast(forest: Forest, excess: Image, epidermis: Epidermis) -> float:
    """How bright the fibres that come from the dermis are. Denervated skin has none, and is judged by its plexus."""
    if not len(forest):
        return 0.0
    values, heights = sample(excess, forest.positions), epidermis.junction.height(forest.positions)
    is_rooted = np.bincount(forest.trees, heights < 0)[forest.trees] > 0
    for nodes, scale in ((is_rooted & (heights > 2), 1.0), (heights < 0, BUNDLE), (heights > 2, 1.0)):
        if forest.steps[nodes].sum() > 50:
            return max(float(np.median(values[nodes])) / scale, 0.0)
    return 0.0


def _quieted(flat: Image) -> Image:
    """Dim what does not stand out of the noise even when blurred, so that the tracer can lower its threshold."""
    smooth = gaussian(flat.volume, 1 / flat.spacing)
    some = thinned(smooth)
    if not some.any():
        return flat
    middle, upper = np.quantile(some[some != 0], [0.5, 0.84])
    weights = np.clip((smooth - middle) / max(3 * (upper - middle), 1e-30), QUIETED, 1)
    return replace(flat, pixels=(flat.volume * weights).astype(np.float32))


def _typical_peak(thin: Floats, noise: float) -> float:
    """How far the epidermal fibres stand out in the coarse image."""
    tops = np.concatenate([thin.max(axis=1).ravel(), thin.max(axis=2).ravel()])
    tops = tops[tops > 6 * noise]
    return max(float(np.quantile(tops, 0.7)) if len(tops) else 0.0, 8 * noise, 1e-30)


def _flatten(image: Image, grid: Image, level: Floats, gain: Floats) -> Image:
    """(image − level) × gain in pixels no finer than a fibre needs."""
    fine = bin_image(image, np.maximum(FINEST / image.spacing, 1).astype(int))
    z, y, x = places_in(fine, grid)
    out = np.empty(fine.volume.shape, np.float32)

    def flatten_plane(plane: int) -> None:
        low, high, share = int(z[plane]), int(np.ceil(z[plane])), np.float32(z[plane] % 1)
        left, right, part = x.astype(int), np.ceil(x).astype(int), (x % 1).astype(np.float32)
        maps = [each[low] + share * (each[high] - each[low]) for each in (level, gain)]
        wide = [np.ascontiguousarray(each[:, left] + part * (each[:, right] - each[:, left])) for each in maps]
        out[plane] = fine.volume[plane]
        _flatten_plane(out[plane], wide[0], wide[1], y)

    in_threads(flatten_plane, range(len(out)))
    return replace(fine, pixels=out)


@kernel
def _flatten_plane(plane: Array, level: Array, gain: Array, rows: Array) -> None:
    for y in range(len(plane)):
        low = int(rows[y])
        high, share, row = min(low + 1, len(level) - 1), np.float32(rows[y] - low), plane[y]
        for x in range(len(row)):
            value = row[x] - level[low, x] - share * (level[high, x] - level[low, x])
            row[x] = value * (gain[low, x] + share * (gain[high, x] - gain[low, x]))
