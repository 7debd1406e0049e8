"""Finding again what an edit's position means."""

import numpy as np

from nervure.core.arrays import Floats
from nervure.core.image import Image
from nervure.edits.types import Point, Unfit

# Depth is about a third as sure as position in the plane, both for the microscope and for a person.
DEPTH_WEIGHT = 1 / 3


def weights_for(at: Point) -> Floats:
    """What to multiply (x, y, z) offsets from this position by. Without a z, depth counts for nothing."""
    return np.array([1, 1, DEPTH_WEIGHT * (len(at) == 3)])


def in_3d(at: Point) -> Floats:
    return np.array([*at, 0.0][:3], float)


def gaps(positions: Floats, at: Point) -> Floats:
    """How far (..., 3) positions are from one, in µm, with depth weighed down."""
    return np.asarray(np.linalg.norm((positions - in_3d(at)) * weights_for(at), axis=-1))


def in_image(image: Image, at: Point) -> Floats:
    """The (x, y, z) of a position in this image. One without z lies at the brightest depth."""
    place, (low, high) = in_3d(at), image.bounds
    axes = min(len(at), image.ndim)
    if not ((low <= place) & (place <= high))[:axes].all():
        raise Unfit("it lies outside the image")
    if axes == 3:
        return place
    _, row, column = np.rint(image.to_index(place)).astype(int)
    around = image.volume[:, max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2]
    return np.array([*place[:2], image.to_world([int(around.mean(axis=(1, 2)).argmax()), 0, 0])[2]])
