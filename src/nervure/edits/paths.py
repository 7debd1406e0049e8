"""The brightest way between two points."""

import numpy as np
from scipy.ndimage import gaussian_filter, uniform_filter1d
from skimage.graph import MCP_Geometric

from nervure.core.arrays import Floats
from nervure.core.image import Image
from nervure.edits.places import in_image
from nervure.edits.types import Point
from nervure.imaging.filters import bin_image
from nervure.spines.paths import resample

# The search box reaches this many µm beyond the two points, or half their distance if that is more.
MARGIN = 5.0
FINEST = 0.3  # µm; a fibre's own scale, below which voxels only add noise
MOST_VOXELS = 80_000  # a larger box is searched in coarser voxels, so that the answer comes at once
DARKNESS = 0.05  # of the brightness at the ends: the least that a voxel counts for, so that a gap can be crossed
KEPT_EVERY = 3  # voxels between the points that are returned, which smooths the staircase and keeps files short


def brightest_path(image: Image, start: Point, end: Point) -> Floats:
    """The (n, 3) line from `start` to `end`, in µm, with the least sum of length over squared brightness."""
    ends = np.array([in_image(image, start), in_image(image, end)])
    margin = max(MARGIN, float(np.linalg.norm(ends[1] - ends[0])) / 2)
    reach = np.array([margin, margin, MARGIN])
    low, high = image.to_index([ends.min(axis=0) - reach, ends.max(axis=0) + reach])
    box = _coarsened(image.crop(np.floor(low).astype(int), np.ceil(high).astype(int) + 1))

    step = box.spacing[1:].max()
    light = gaussian_filter(box.volume.astype(float), 0.7 * np.minimum(step / box.spacing, 1))
    light -= np.median(light)
    first, last = map(tuple, np.rint(box.to_index(ends)).astype(int).clip(0, np.subtract(light.shape, 1)))
    # Nothing counts as brighter than the fibre itself, or a bright neighbour would be worth a long detour.
    level = max(light[first], light[last], DARKNESS * light.max(), 1e-30)
    search = MCP_Geometric(np.clip(light / level, DARKNESS, 1.5) ** -2.0, sampling=tuple(box.spacing))
    search.find_costs([first], [last])
    inner = uniform_filter1d(box.to_world(search.traceback(last)), 3, axis=0, mode="nearest")[1:-1]
    return resample(np.r_[ends[:1], inner, ends[1:]], KEPT_EVERY * float(step))


def _coarsened(box: Image) -> Image:
    size, shape = FINEST, np.array(box.volume.shape)
    while np.prod(shape // (factors := np.clip(np.round(size / box.spacing), 1, shape).astype(int))) > MOST_VOXELS:
        size *= 1.1
    return bin_image(box, factors)
