"""Which of the spines in a 2D image a person marks.

A stack or a phantom knows of spines that its projection barely shows. A network taught with those takes every faint
bump for a spine.
"""

from dataclasses import replace

import numpy as np

from nervure.core.arrays import Floats
from nervure.spines.bumps import AROUND, COLUMNS, excess_light
from nervure.spines.examples import Example
from nervure.spines.strips import nearest_place

# The least prominence that a person marks: the 5th percentile in each of the two public training sets.
LEAST_PROMINENCE = (0.068, 0.32)
OVER_SHAFT = 0.5  # share of the shaft's light from which a place belongs to the shaft


def prominence(example: Example, heads: Floats) -> Floats:
    """How far each head in a 2D example rises over the bare shaft, in square roots of the shaft's light.

    A head that lies over the shaft has none.
    """
    rises = np.zeros(len(heads))
    for row, head in enumerate(heads if example.strips else ()):
        strip, arc = nearest_place(example.strips, head)
        section = strip.at(np.array([arc]))
        column = np.abs(COLUMNS - (head - section.centres[0]) @ section.axes[0, 1]).argmin()
        light, excess = (each[len(AROUND) // 2, column, 0] for each in excess_light(example.image, strip, arc + AROUND))
        bare = max(light - excess, 0)
        rises[row] = (max(light, 0) ** 0.5 - bare**0.5) * (bare < OVER_SHAFT)
    return rises


def as_marked(example: Example, rng: np.random.Generator) -> Example:
    """A 2D example with only the spines that a person of random strictness marks. A stack stays as it is."""
    if example.image.ndim == 3:
        return example
    least = np.exp(rng.uniform(*np.log(LEAST_PROMINENCE)))
    marked, doubtful = (prominence(example, heads) > least for heads in (example.heads, example.doubtful))
    return replace(example, heads=example.heads[marked], tips=example.tips[marked], doubtful=example.doubtful[doubtful])
