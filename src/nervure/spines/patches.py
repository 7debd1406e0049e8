"""Random pieces of examples, distorted as other microscopes and tracers would, with what the network should say."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from nervure.core.arrays import Floats, Ints
from nervure.spines.examples import Example
from nervure.spines.learned import CELL, LEVEL_STEP, LEVELS, MIDDLE, encode, heat_spreads
from nervure.spines.strips import PIXEL, PLANES, Sections, Strip, centred_grid

ROWS, COLUMNS = 64, 56  # pixels


class Patch(NamedTuple):
    """The network's input, the heat and the steps to tips that it should give, and the weights of both."""

    cells: Floats
    heat: Floats
    heat_weight: Floats
    steps: Floats
    step_weight: Floats


class Source:
    """Draws patches from sets of examples: from each set by its share, and within a set by length of dendrite.

    `upright` patches are never mirrored in z, so that a real microscope's lopsided blur can be learned.
    """

    def __init__(self, sets: Sequence[tuple[float, Sequence[Example]]], *, upright: bool = True) -> None:
        self.upright = upright
        self.strips: list[tuple[Example, Strip]] = []
        chances: list[float] = []
        for share, examples in sets:
            pairs = [(example, strip) for example in examples for strip in example.strips]
            lengths = np.array([strip.length for _, strip in pairs])
            self.strips += pairs
            chances += (share * lengths / lengths.sum()).tolist()
        self.limits = np.cumsum(chances)

    def draw(self, rng: np.random.Generator) -> Patch:
        example, strip = self.strips[int(np.searchsorted(self.limits, rng.random() * self.limits[-1]))]
        sections = _distorted(strip, example.image.ndim == 3, self.upright, rng)
        columns = centred_grid(COLUMNS, PIXEL) + np.clip(rng.normal(0, 1.1), -1.5, 1.5)
        values = sections.read(example.image, columns, PLANES if example.image.ndim == 3 else np.zeros(1))
        values = np.broadcast_to(_degraded(values, rng), (ROWS, COLUMNS, len(PLANES)))
        cells = encode(values, columns, example.image)
        return Patch(cells, *_targets(example, sections, columns, inside=1 - cells[..., -3]))


def _distorted(strip: Strip, deep: bool, upright: bool, rng: np.random.Generator) -> Sections:
    """Sections at a random place: mirrored, stretched, slanted, and off centre as an imperfect backbone is."""
    scales = np.exp(rng.normal(0, 0.1) + rng.normal(0, [0.07, 0.06, 0.1])) * rng.choice([-1, 1], 3)
    scales[2] = abs(scales[2]) if upright else scales[2]
    along = centred_grid(ROWS, PIXEL)
    margin = min(2.0, strip.length / 2)
    sections = strip.at(rng.uniform(margin, strip.length - margin) + scales[0] * along)
    mix = np.diag(scales)
    mix[1, 0] = rng.normal(0, 0.12)
    waves = np.sin(along[:, None] * rng.uniform(0.2, 1.2, 3) + rng.uniform(0, 2 * np.pi, 3))
    wobble = waves * rng.normal(0, [0, 0.17, 0.3 * deep]) + rng.normal(0, [0, 0.08, 0.2 * deep])
    return replace(sections, centres=sections.to_world(wobble), axes=mix @ sections.axes)


@cache
def _noise() -> list[Floats]:
    """White and blotchy noise to cut from, since drawing it afresh would cost as much as the rest of a patch."""
    white = np.random.default_rng(0).standard_normal((3 * ROWS, 3 * COLUMNS, len(PLANES)), np.float32)
    kinds = [ndimage.gaussian_filter(white, sigma) for sigma in ((0.4, 0.4, 0), (0.5, 0.5, 0.8), (0.9, 0.9, 0.5))]
    return [kind / kind.std() for kind in kinds]


def _degraded(values: Floats, rng: np.random.Generator) -> Floats:
    """Another response, noise, saturation, gain and ground."""
    if rng.random() < 0.5:
        values = values * (np.abs(values) + 0.02) ** rng.uniform(-0.2, 0.3)
    if rng.random() < 0.4:
        row, column = rng.integers(2 * ROWS), rng.integers(2 * COLUMNS)
        noise = _noise()[rng.integers(3)][row : row + ROWS, column : column + COLUMNS, : values.shape[2]]
        values = values + noise * np.sqrt(np.abs(values) + rng.uniform(0.01, 0.15)) * rng.uniform(0, 0.12)
    if rng.random() < 0.15:
        values = np.minimum(values / rng.uniform(0.5, 1), 1)
    return values * rng.lognormal(0, 0.2) + rng.normal(0, 0.008)


def _targets(example: Example, sections: Sections, columns: Floats, inside: Floats) -> tuple[Floats, ...]:
    centres = (sections.centres[::2] + sections.centres[1::2]) / 2
    across, axes = columns[::2] + CELL / 4, sections.axes[::2]
    inverse = np.linalg.inv(axes)
    spread, depth = heat_spreads(example.image)

    def heats(points: Floats) -> tuple[Ints, Floats, Floats]:
        """The points near the patch, and the heat of each in the plane and by level."""
        rows = np.flatnonzero(np.linalg.norm(points - centres[len(centres) // 2], axis=1) < 8)
        local = np.einsum("nri,rij->nrj", points[rows, None] - centres, inverse).astype(np.float32)
        flat = local[..., :1] ** 2 + (local[..., 1:2] - across.astype(np.float32)) ** 2
        up = (local[..., 2:].clip(LEVELS[0] - depth / 2, LEVELS[-1] + depth / 2) - LEVELS.astype(np.float32)) / depth
        # The caps keep clear of denormal numbers, which are slow.
        return rows, np.exp(-np.minimum(flat / (2 * spread**2), 20)), np.exp(-np.minimum(up**2 / 2, 20))

    def overall(flat: Floats, up: Floats) -> Floats:
        return np.asarray((flat[..., None] * up[:, :, None].astype(np.float32)).max(axis=0, initial=0))

    rows, flat, up = heats(example.heads)
    heat = overall(flat, up)
    weight = inside * example.covers(centres[:, None] + across[:, None] * axes[:, None, 1])
    # A head weighs the same however many levels it warms.
    by_level = LEVEL_STEP / depth * ((np.arange(len(LEVELS)) == MIDDLE) | (example.image.ndim == 3))
    heat_weight = weight[..., None] * by_level.astype(np.float32)
    if len(example.doubtful):
        heat_weight *= overall(*heats(example.doubtful)[1:]) < np.maximum(heat, 0.1)
    steps, step_weight = np.zeros((*weight.shape, 3)), np.zeros(weight.shape)
    if len(rows):
        steps = (example.tips - example.heads)[rows[flat.argmax(axis=0)]] @ inverse
        step_weight = weight * flat.max(axis=0) ** 2 * np.isfinite(steps).all(axis=2)
    return heat, heat_weight, np.nan_to_num(steps), step_weight
