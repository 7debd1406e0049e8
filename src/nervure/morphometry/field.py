"""The imaged region, which tells a fibre that ends from one that leaves the image."""

from dataclasses import dataclass

import numpy as np

from nervure.core.arrays import Bools
from nervure.core.forest import Forest
from nervure.core.image import Image

# A trace stops short of the border that its fibre crosses: by this many voxels in x, y and z, or by this
# many µm, about one blur width, where voxels are finer than that.
BORDER_VOXELS = (2.0, 2.0, 1.25)
BORDER_UM = 0.75
# The border takes no more than this share of an axis. In a stack of under four planes every fibre lies near
# a face, and no end is cut by one.
BORDER_SHARE = 1 / 8


@dataclass(frozen=True)
class Field:
    """A box with its voxel size, each as (x, y, z) in µm, or as (x, y) for a 2D image."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    voxel_size: tuple[float, ...]

    @classmethod
    def of(cls, image: Image | Field) -> Field:
        if isinstance(image, Field):
            return image
        low, high = (tuple(corner[: image.ndim].tolist()) for corner in image.bounds)
        return cls(low, high, tuple(image.voxel_size))

    @property
    def ndim(self) -> int:
        return len(self.low)


def at_border(forest: Forest, field: Image | Field) -> Bools:
    """The nodes so near the border of the image that an end there is a cut."""
    box = Field.of(field)
    low, high = np.array(box.low), np.array(box.high)
    margins = np.maximum(np.multiply(box.voxel_size, BORDER_VOXELS[: box.ndim]), BORDER_UM)
    # A thick fibre's centre line also stops a radius short of the side that it meets.
    margins = np.minimum(margins + np.outer(forest.radii, [1, 1, 0][: box.ndim]), BORDER_SHARE * (high - low))
    positions = forest.positions[:, : box.ndim]
    return np.asarray((np.minimum(positions - low, high - positions) <= margins).any(axis=1))
