"""Drawn stain along an upright fibre at x = 20, over a junction at y = 50."""

import numpy as np
import pytest

from nervure.core.forest import Forest
from nervure.core.image import Image
from nervure.skin.twigs import with_hidden_twigs, without_granules

Y, X = np.mgrid[:70:0.5, :40:0.5]
UPRIGHT = np.column_stack([np.full(101, 20.0), np.linspace(60, 10, 101)])
STAIN = np.exp(-2 * (X - 20) ** 2)


def apply(rule, points, parents, pixels):
    forest = Forest(points, np.full(len(points), 0.4), np.zeros(len(points)), np.array(parents))
    return rule(forest, Image(pixels.astype(np.float32), (0.5, 0.5)), 50 - points[:, 1])


@pytest.mark.parametrize(("extra", "tips"), [(1.0, [10, 25]), (0.3, [10])])
def test_a_doubled_stretch_is_a_twig(extra, tips):
    forest = apply(with_hidden_twigs, UPRIGHT, range(-1, 100), STAIN * (1 + extra * (abs(Y - 32) < 7)))
    assert sorted(forest.positions[forest.child_counts == 0, 1]) == pytest.approx(tips, abs=1)
    assert forest.positions[forest.child_counts > 1, 1] == pytest.approx([39] * (len(tips) - 1), abs=1)


@pytest.mark.parametrize(("length", "tips"), [(14, [10, 25]), (2, [10])])
def test_a_wide_stretch_is_a_twig_and_a_swelling_is_not(length, tips):
    beside = np.exp(-2 * (X - 20.9) ** 2) * (abs(Y - 25 - length / 2) < length / 2)
    forest = apply(with_hidden_twigs, UPRIGHT, range(-1, 100), np.maximum(STAIN, beside))
    assert sorted(forest.positions[forest.child_counts == 0, 1]) == pytest.approx(tips, abs=1)


@pytest.mark.parametrize(("is_grainy", "length"), [(True, 50), (False, 60)])
def test_a_basal_twig_of_grains_is_melanin(is_grainy, length):
    twig = np.column_stack([np.linspace(20.5, 30, 20), np.full(20, 45.0)])
    along = np.cos(np.pi * X / 3) ** 8 if is_grainy else 1
    pixels = np.maximum(STAIN, np.exp(-2 * (Y - 45) ** 2) * along)
    forest = apply(without_granules, np.vstack([UPRIGHT, twig]), [*range(-1, 100), 30, *range(101, 120)], pixels)
    assert forest.length == pytest.approx(length, abs=0.6)
