"""Directions."""

import numpy as np

from nervure.core.arrays import Floats


def unit_vectors(vectors: Floats) -> Floats:
    """Each (..., k) vector scaled to length 1. A zero vector stays zero."""
    unit: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
    return unit
