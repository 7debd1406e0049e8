"""The voxels of each spine."""

import numpy as np

from nervure.core.arrays import Array, Floats, Ints
from nervure.core.forest import Forest
from nervure.core.image import Image
from nervure.core.vectors import unit_vectors
from nervure.spines.dendrites import Dendrites
from nervure.spines.shapes import SpineShapes

BLUR = 0.25  # µm beyond its surface to which a head's light may count
NECK_RADIUS = 0.1  # µm
DEPTH_RATIO = 2.5  # microscopes blur at least this much more along z
LEVEL = 0.4  # of the head's brightness above its surroundings


def label_spines(image: Image, backbone: Forest, shapes: SpineShapes) -> Array:
    """An integer array like the image's pixels, in which spine i has the label i + 1 and all else 0.

    A spine is the bright part of its head and a thin line for its neck, outside the shaft. A voxel that two spines
    claim goes to the nearer head.
    """
    labels = np.zeros(image.pixels.shape, np.uint16 if len(shapes) < 2**16 else np.uint32)
    if not len(shapes):
        return labels
    bases = np.where(np.isnan(shapes.bases), shapes.heads, shapes.bases)
    dendrites, outward = Dendrites.of(backbone), np.zeros_like(bases)
    if len(dendrites):
        outward = unit_vectors((bases - dendrites.at(*dendrites.nearest(bases))) * [1, 1, image.ndim == 3])
    radii = np.nan_to_num(shapes.head_diameters / 2, nan=BLUR)
    claims = [_claim(image, *spine) for spine in zip(shapes.heads, bases, outward, radii, strict=True)]
    voxels, distances = (np.concatenate(column) for column in zip(*claims, strict=True))
    owners = np.repeat(np.arange(1, len(shapes) + 1), [len(claim[0]) for claim in claims])
    order = np.argsort(distances, kind="stable")
    voxels, first = np.unique(voxels[order], return_index=True)
    labels.reshape(-1)[voxels] = owners[order[first]]
    return labels


def _claim(image: Image, head: Floats, base: Floats, outward: Floats, radius: float) -> tuple[Ints, Floats]:
    """The flat indices of one spine's voxels, and their distances from its head."""
    shape = np.array(image.volume.shape)
    reach = radius + BLUR * np.array([DEPTH_RATIO, 1, 1])
    centre, foot = image.to_index([head, base]).clip(0, shape - 1)
    low = np.floor(np.minimum(centre - reach / image.spacing, foot - 1)).astype(int).clip(0)
    high = np.minimum(np.ceil(np.maximum(centre + reach / image.spacing, foot + 1)).astype(int) + 1, shape)
    indices = np.indices(high - low).reshape(3, -1).T + low
    values = image.volume[tuple(indices.T)].astype(float)
    offsets, neck = (indices - centre) * image.spacing, (foot - centre) * image.spacing

    distances = np.linalg.norm(offsets / reach, axis=1)
    in_head = (distances <= 1) & ((offsets - neck) @ outward[::-1] >= 0)
    middle = distances.argmin()
    ground, peak = np.quantile(values, 0.1), values[distances <= max(0.35, distances[middle])].mean()
    widths = np.maximum(NECK_RADIUS, 0.6 * image.spacing)
    share = (offsets / widths) @ (neck / widths) / max(((neck / widths) ** 2).sum(), 1e-12)
    in_neck = (share >= 0) & (share <= 1) & (np.linalg.norm((offsets - share[:, None] * neck) / widths, axis=1) <= 1)
    mine = (in_head & (values >= ground + LEVEL * (peak - ground))) | in_neck
    mine[middle], distances[middle] = True, -1
    return np.ravel_multi_index(tuple(indices[mine].T), image.volume.shape), distances[mine]
