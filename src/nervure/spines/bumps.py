"""What sticks out of a shaft, found without learning."""

import numpy as np
from scipy import ndimage

from nervure.core.arrays import Floats
from nervure.core.image import Image
from nervure.spines.strips import HALF_WIDTH, PIXEL, PLANES, Strip, centred_grid, nearest_place

COLUMNS = centred_grid(round(2 * HALF_WIDTH / PIXEL), PIXEL)
AROUND = centred_grid(49, PIXEL)  # µm along a strip, enough to estimate the bare shaft at one place
HEAD_SCALE = 0.2  # µm: the blur at which heads stand out best
PROFILE_SPAN = 6.0  # µm of dendrite from which the bare shaft is estimated
PROFILE_PERCENTILE = 35  # below the median, since spines only add light


def planes_of(image: Image) -> Floats:
    return PLANES if image.ndim == 3 else np.zeros(1)


def excess_light(image: Image, strip: Strip, arcs: Floats) -> tuple[Floats, Floats]:
    """A smoothed (arc, column, plane) piece of a strip, and the same less the bare shaft's profile."""
    values = np.nan_to_num(strip.at(arcs).read(image, COLUMNS, planes_of(image)))
    smooth = ndimage.gaussian_filter(values, (HEAD_SCALE / PIXEL, HEAD_SCALE / PIXEL, 0.7))
    stride = 4
    window = (int(PROFILE_SPAN / PIXEL / stride) | 1, 1, 1)
    bare = ndimage.percentile_filter(smooth[::stride], PROFILE_PERCENTILE, window)
    bare = ndimage.uniform_filter1d(bare.repeat(stride, axis=0)[: len(smooth)], 2 * stride, axis=0)
    return smooth, smooth - bare


def heads_behind(image: Image, strips: list[Strip], tips: Floats) -> Floats:
    """The head that belongs to each clicked tip: the excess light a little nearer the shaft."""
    heads = tips.copy()
    for head in heads if strips else ():
        strip, arc = nearest_place(strips, head)
        arcs = arc + AROUND
        sections, excess = strip.at(arcs), excess_light(image, strip, arcs)[1]
        inward = (sections.centres[len(arcs) // 2] - head) * [1, 1, 0]
        head += inward * min(0.5 / max(float(np.linalg.norm(inward)), 1e-9), 0.35)
        near = slice(len(arcs) // 2 - 12, len(arcs) // 2 + 13)
        grid = np.stack(np.meshgrid([0.0], COLUMNS, planes_of(image), indexing="ij"), axis=-1)[0]
        points = (sections.centres[near, None, None] + grid @ sections.axes[near, None]).reshape(-1, 3)
        closeness = np.exp(-0.5 * (((points - head) / [0.4, 0.4, 1.0]) ** 2).sum(axis=1))
        # Cubing lets the top of a bump count, and not its skirt on the shaft.
        mass = (np.sqrt(excess[near].ravel().clip(0)) * closeness) ** 3
        if mass.sum() > 1e-9:
            head[:] = mass @ points / mass.sum()
    return heads
