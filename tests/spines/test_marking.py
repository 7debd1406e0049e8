from dataclasses import replace

import numpy as np
import pytest

from nervure.core.image import Image
from nervure.spines.bumps import HEAD_SCALE
from nervure.spines.examples import Example
from nervure.spines.marking import as_marked, prominence
from nervure.spines.paths import line_forest

SPREAD = 0.3
# A bright head, a middling one, one that hardly shows, and a bright one over the shaft.
HEADS = np.array([[4, 7.5, 0], [10, 2.5, 0], [16, 7.5, 0], [22, 5.1, 0]])
LIGHTS = np.array([0.8, 0.04, 0.002, 0.8])


@pytest.fixture(scope="module")
def example():
    y, x = 0.1 * np.indices((100, 260))
    light = np.exp(-0.5 * ((y - 5) / 0.5) ** 2)
    for head, peak in zip(HEADS, LIGHTS, strict=True):
        light += peak * np.exp(-0.5 * ((x - head[0]) ** 2 + (y - head[1]) ** 2) / SPREAD**2)
    backbone = line_forest(np.linspace([0, 5, 0], [25.9, 5, 0], 100))
    return Example(Image(1000 * light + 50, (0.1, 0.1)), backbone, HEADS, HEADS)


def test_prominence_is_the_root_of_a_free_heads_blurred_light(example):
    blurred = LIGHTS * SPREAD**2 / (SPREAD**2 + HEAD_SCALE**2)
    assert prominence(example, HEADS) == pytest.approx([*np.sqrt(blurred[:3]), 0], abs=0.03)


def test_only_strictness_decides_on_a_middling_head(example):
    marked = {tuple(as_marked(example, np.random.default_rng(seed)).heads[:, 0]) for seed in range(12)}
    assert marked == {(4,), (4, 10)}


def test_a_stack_keeps_all_its_spines(example):
    stack = replace(example, image=Image(np.stack([example.image.pixels] * 3), (0.1, 0.1, 0.5)))
    assert len(as_marked(stack, np.random.default_rng(0)).heads) == len(HEADS)
