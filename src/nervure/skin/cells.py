"""Stained cell bodies in the epidermis, such as Langerhans cells, whose dendrites pass for nerves."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from nervure.core.arrays import Bools, Floats
from nervure.core.image import Image
from nervure.imaging.filters import gaussian
from nervure.imaging.sampling import sample
from nervure.skin.ground import Ground, coarsen, dilate, erode, places_in, running_median

SMALLEST, LARGEST = 2.0, 8.0  # µm, of a body's radius
SURROUND = 24.0  # µm over which the tissue around a body is measured
WIDEST_FIBRE = 3.0  # µm, blur included
SMALLEST_IN_2D = 2.4  # µm of radius in the narrowest direction; a few twigs side by side are no wider
LONG = 1.8  # times its least radius; a sheaf of twigs is longer than this
_TURN = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_RADII = np.arange(0, LARGEST + 3, 0.25)
_RAYS = _RADII[:, None, None] * np.column_stack([np.cos(_TURN), np.sin(_TURN), 0 * _TURN])


def find_cells(image: Image, ground: Ground, living: Bools, faintest: float) -> Floats:
    """Round, evenly filled blobs where `living` holds on the ground's grid, as (x, y, z, radius) rows."""
    coarse = ground.coarse
    wide = coarsen(coarse, 2.6)
    nearest = [np.rint(places).astype(int) for places in places_in(coarse, wide)]
    around = running_median(wide, SURROUND).volume[np.ix_(*nearest)]
    smooth = gaussian(coarse.volume, np.array([0.8, 0.5, 0.5]) / coarse.spacing)
    cores = (erode(smooth, np.array([0, 2.6, 2.6]) / coarse.spacing) - around) * living
    # The tissue's own texture is a share of its glow.
    least = np.maximum(faintest, (around - ground.dark) / 2)
    peaks = np.argwhere((cores > least) & (cores >= dilate(cores, 4 / coarse.spacing)))
    cells: list[list[float]] = []
    for peak in peaks[np.argsort(-cores[tuple(peaks.T)], kind="stable")]:
        centre = coarse.to_world(peak)
        if not any(np.linalg.norm(centre - cell[:3]) < cell[3] + 2 for cell in cells):
            cells += _body(image, centre, float(around[tuple(peak)]))
    return np.reshape(cells, (-1, 4))


def _body(image: Image, centre: Floats, around: float) -> list[list[float]]:
    """The cell at a candidate's place, if the image there is a disc with a sharp rim, and in focus."""
    reach = np.array([LARGEST + 4, LARGEST + 4, 7.0])
    near = image.crop(*(np.rint(image.to_index(centre + way * reach)).astype(int) + (way > 0) for way in (-1, 1)))
    near = replace(near, pixels=gaussian(near.volume, np.array([0.8, 0.4, 0.4]) / near.spacing) - np.float32(around))
    # In a projection, fibres lie over the body and spoil its outline.
    bare = near if image.ndim == 3 else _without_fibres(near)
    for _ in range(3):
        profiles = sample(bare, centre + _RAYS)
        inside = float(np.median(profiles[_RADII <= 1.5]))
        radii = np.minimum.accumulate(profiles > inside / 2, axis=0).sum(axis=0) * _RADII[1]
        low, radius, high, longest = np.quantile(radii, [0.1, 0.5, 0.7, 0.9])
        centre = centre + 2 * (np.minimum(radii, radius + 1)[:, None] * _RAYS[_RADII == 1][0]).mean(axis=0)
    rim = np.median(profiles[np.searchsorted(_RADII, min(radius, LARGEST) + 1.25)])
    if not (SMALLEST <= radius < LARGEST and high < 1.9 * low and rim < inside / 4):
        return []
    if image.ndim == 3:
        # Haze is round too, but it lies over or under something brighter.
        column = sample(near, centre + _RAYS[_RADII == 1] + np.arange(-5, 6)[:, None, None] * np.array([0, 0, 1]))
        is_body = column.mean(axis=1).max() < 1.3 * inside
    else:
        # The halo of a bright fork is round too, but it is darker than all that it surrounds.
        is_filled = np.quantile(sample(near, centre + _RAYS[max(radius - 0.5, 1) > _RADII]), 0.1) < 1.05 * inside
        is_body = is_filled and low >= SMALLEST_IN_2D and longest < LONG * low
    return [[*centre, radius]] if is_body else []


def _without_fibres(image: Image) -> Image:
    y, x = (np.arange(-int(reach), int(reach) + 1) / reach for reach in 0.51 * WIDEST_FIBRE / image.spacing[1:])
    return replace(image, pixels=ndimage.grey_opening(image.pixels, footprint=np.hypot(y[:, None], x) <= 1))
