"""Joining heads to the backbone, also those whose neck is too faint to see."""

import numpy as np
from scipy.spatial import KDTree

from nervure.core.arrays import Floats
from nervure.core.forest import Forest
from nervure.core.image import Image
from nervure.imaging.sampling import sample

CHOICES = 32  # nearest backbone nodes: 4 µm of shaft to each side, or less of two shafts
LINKS = 10  # edges in the chain from a head to a node
DARKNESS = 0.05  # of the shaft's brightness: the least density, so that a dark gap costs much but not everything


def attach(image: Image, backbone: Forest, heads: Floats) -> Floats:
    """The backbone node that each head reaches most cheaply, where an edge weighs d · 2 / (fᵢ + fⱼ).

    d is the edge's length and f the image's density at its ends. A neck with any light in it thus wins over a
    shorter way through the dark.
    """
    if not len(heads):
        return np.empty((0, 3))
    rows = np.asarray(KDTree(backbone.positions).query(heads, range(1, min(CHOICES, len(backbone)) + 1))[1])
    ways = backbone.positions[rows] - heads[:, None]
    points = heads[:, None, None] + ways[:, :, None] * np.linspace(0, 1, LINKS + 1)[:, None]
    light = sample(image, points)
    light -= np.quantile(image.pixels[..., ::4, ::4], 0.25)
    density = np.maximum(light, DARKNESS * np.median(light[..., -1], axis=1).clip(1e-30)[:, None, None])
    weights = np.linalg.norm(ways, axis=2) / LINKS * (2 / (density[..., 1:] + density[..., :-1])).sum(axis=2)
    return np.asarray(backbone.positions[rows[np.arange(len(heads)), weights.argmin(axis=1)]])
