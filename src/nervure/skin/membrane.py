"""Find the junction from a stain of the basement membrane."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from nervure.core.arrays import Bools, Floats
from nervure.core.errors import InputError
from nervure.core.image import Image
from nervure.imaging.filters import gaussian
from nervure.morphometry.field import Field
from nervure.skin.epidermis import NOT_FOUND, Epidermis, Geometry
from nervure.skin.ground import Ground, along_lines, coarsen, spread, thinned
from nervure.skin.plexus import beyond_plexus
from nervure.skin.sheets import DETOUR, Columns, at_heights, best_sheet, crest, fair, geometry_of
from nervure.skin.strata import FAINTEST, Sheet, Strata

CLEAR = 3.0  # standard deviations over the noise, at which a membrane is seen
DIM, ALONG = 10.0, 3.0  # a membrane under this many standard deviations is averaged along itself, over this many µm
# A detour costs this much more where nothing is stained. The sheet climbs a rete ridge, but does not jump to a vessel.
BLIND = 2.0
LEAST_SEEN = 0.4  # of the junction; with less, most of it would be a guess


def from_membrane(membrane: Image, ground: Ground, field: Field, geometry: Geometry | None) -> list[Epidermis]:
    """The epidermis on either side of the basement membrane."""
    coarse = coarsen(membrane)
    # Vessels are stained too. Clipping keeps their brightness from counting for more than the junction's length.
    clipped = replace(coarse, pixels=np.minimum(coarse.pixels, np.quantile(thinned(coarse.volume), 0.995)))
    columns = Columns.over(clipped, geometry or geometry_of(clipped))
    strata, found = Strata.of(ground, columns), []
    floor = _membrane(strata, coarse, ground)
    if floor is not None:
        mirrored = replace(floor, heights=columns.shape[2] - 1 - floor.heights)
        sides = ((strata, floor), (strata.reversed(), mirrored))
        found = [one for tissue, sheet in sides if (one := tissue.epidermis(sheet, "membrane", field, membrane))]
    found = [epidermis for epidermis in found if epidermis.seen >= LEAST_SEEN]
    if not found:
        raise InputError(f"no junction was found in the junction channel; check --junction-channel, or {NOT_FOUND}")
    return found


def _membrane(strata: Strata, image: Image, nerves: Ground) -> Sheet | None:
    columns = strata.columns
    values, inside = columns.read(image)
    sizes = columns.sizes
    wide = gaussian(values, np.array([0.7, 0, 5]) / sizes)
    ridge = (gaussian(values, np.array([0.7, 0, 0.8]) / sizes) - wide) * inside
    if image.ndim == 2 and np.median(ridge.max(axis=2)) < DIM * spread(ridge[ridge != 0]):
        ridge = columns.read(along_lines(image, ALONG, 0.7))[0] - gaussian(wide, np.array([ALONG, 0, 0]) / sizes)
        ridge = (ridge - np.median(ridge[inside])) * inside
    noise = spread(ridge[ridge != 0])
    peaks = ridge.max(axis=2)
    clear = peaks > 1.5 * CLEAR * noise
    if clear.mean() < 0.1:
        return None
    typical = np.full((1, columns.shape[1]), np.median(peaks[clear]))
    if columns.geometry == "section":
        typical = np.maximum(np.quantile(peaks, 0.6, axis=0, keepdims=True), typical / 2)
    scores = np.clip(ridge / (0.7 * typical[..., None]), 0, 1)

    def follow(scores: Floats) -> tuple[Floats, Bools]:
        path = best_sheet(scores, sizes, DETOUR + BLIND * np.clip(1 - scores / 0.7, 0, 1))
        seen = at_heights(ridge, path) > np.maximum(CLEAR * noise, FAINTEST * typical)
        # Lone specks are noise.
        return 1.0 * path, ndimage.binary_opening(np.pad(seen, ((3, 3), (0, 0)), "edge"), np.ones((3, 1), bool))[3:-3]

    path, seen = follow(scores)
    if seen.sum() < 8:
        return None
    beyond = beyond_plexus(nerves, columns, path)
    if at_heights(beyond, path).any():
        path, seen = follow(scores - beyond)
    edge = strata.without_bundles().edge_like(path, seen, nerves.coarse)
    trust: Floats
    if edge is None:
        seen &= ~_strays(path * sizes[2], seen, sizes)
        # A gap is bridged freely, unless the bridge would dip into the plexus.
        fill, trust = path, 0.1 * at_heights(beyond, fair(path, 1.0 * seen, sizes, 1.8))
    else:
        # The step in the tissue's glow runs on through the gaps, and past the vessels under them.
        path, seen = follow(0.7 * (scores + edge) - beyond)
        fill, trust = crest(edge, path, 3), 0.1 * (at_heights(edge, path) > 0.5)
        fill = fill + (float(np.median((crest(ridge, path, 3) - fill)[seen])) if seen.any() else 0.0)
    if seen.sum() < 8:
        return None
    heights = np.where(seen, crest(ridge, path, 3), fill)
    weights = np.where(seen, np.minimum(at_heights(ridge, path) / typical, 1), trust)
    weights /= 1 + ((heights - fair(heights, weights, sizes, 1.8)) * sizes[2] / 0.7) ** 2
    return Sheet(fair(heights, weights, sizes, 1.8), seen)


def _strays(heights: Floats, seen: Bools, sizes: Floats) -> Bools:
    """The small patches of a sheet that lie far from where the large ones lead."""
    cliffs = np.zeros_like(seen)
    for axis in (0, 1):
        cliffs |= np.abs(np.diff(heights, axis=axis, prepend=heights.take([0], axis))) > 2.5 * sizes[axis]
    patches, count = ndimage.label(seen & ~cliffs)
    areas = np.bincount(patches.ravel(), minlength=count + 1)
    small = (areas < (30 / sizes[0]) * min(seen.shape[1], 4))[patches] | (patches == 0)
    if small.all():
        return np.zeros_like(seen)
    guide = fair(heights, 1.0 * ~small, sizes, 2.0)
    reach = ndimage.distance_transform_edt(small, sizes[:2])
    return np.asarray(small & (np.abs(heights - guide) > 3 + 0.6 * reach))
