"""Directions and lengths."""

import numpy as np

from nervure.core.arrays import Floats


def unit_vectors(vectors: Floats) -> Floats:
    """Each (..., k) vector scaled to length 1. A zero vector stays zero."""
    unit: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
    return unit


def arc_lengths(line: Floats) -> Floats:
    """The distance along a line of (n, k) points to each of them."""
    return np.concatenate([[0], np.linalg.norm(line[1:] - line[:-1], axis=1).cumsum()])
