"""Phantoms as examples."""

from dataclasses import replace

import numpy as np

from nervure.core.arrays import Floats
from nervure.core.image import Image
from nervure.phantoms.dendrites import random_shaft, random_spines
from nervure.phantoms.drawing import blank, draw
from nervure.phantoms.microscope import Microscope, blur, brightness_at, expose
from nervure.phantoms.spiny import SpinyPhantom, Tissue, random_spiny_phantom, spiny_phantom
from nervure.phantoms.trees import wander
from nervure.phantoms.tubes import Tubes
from nervure.spines.examples import Example
from nervure.spines.marking import as_marked
from nervure.spines.paths import line_forest
from nervure.spines.strips import PIXEL

FIELD = (17.0, 13.0, 6.0)  # µm
LARGEST_PIXEL = 0.2  # µm
RESOLVING = 0.55  # µm: an axial blur (standard deviation) under which spines above a shaft can be seen


def random_examples(count: int, rng: np.random.Generator) -> list[Example]:
    """Phantoms of all optics. Enlarging some gives the big, soft spines of two-photon images of slices."""
    examples = []
    for child in rng.spawn(count):
        phantom = random_spiny_phantom(size=FIELD, rng=child)
        zoom = child.uniform(1, 1.6) if child.random() < (0.35 if phantom.image.ndim == 3 else 0.6) else 1.0
        zoom = max(min(zoom, LARGEST_PIXEL / phantom.image.voxel_size[0]), 1)
        examples.append(as_marked(phantom_example(phantom, zoom), child))
    return examples


def close_ups(count: int, rng: np.random.Generator) -> list[Example]:
    """Fields about 10 µm wide, as taken for uncaging and lifetime imaging: one plane, or a few projected."""
    examples, step = [], 0.6
    for child in rng.spawn(count):
        phantom = random_spiny_phantom((0.08, 0.08, step), size=(7, 7, 4.8), rng=child)
        planes, depth = int(child.integers(1, 9)), np.median(phantom.backbone.positions[:, 2])
        first = max(round(depth / step - (planes - 1) / 2), 0)
        slab = Image(phantom.image.pixels[first : first + planes].max(axis=0), phantom.image.voxel_size[:2])
        examples.append(as_marked(phantom_example(replace(phantom, image=slab), child.uniform(1, 1.55)), child))
    return examples


def confocal_examples(count: int, rng: np.random.Generator, *, littered: bool = False) -> list[Example]:
    """Sharp stacks with what other phantoms seldom have: many filopodia, and spines all around the shaft.

    `littered` ones are mostly smooth dendrites, among many axons and specks.
    """
    examples = []
    for child in rng.spawn(count):
        between = child.uniform
        psf_xy, photons, pixel = between(0.08, 0.17), np.exp(between(np.log(20), np.log(400))), between(0.08, 0.13)
        microscope = Microscope(
            psf_xy=psf_xy,
            psf_z=psf_xy * between(2.2, 3.5),
            haze=between(0, 0.2),
            photons=photons,
            background=photons * between(0.003, 0.05),
        )
        tissue = Tissue(
            size=(16, 11, 7),
            density=between(0.6, 2),
            mix=child.dirichlet([2, 3, 3, 2.5]).tolist(),
            head_scale=between(0.8, 1.4),
            neck_scale=between(0.8, 1.4),
            elevation=min(between(30, 130), 90),
            radius=between(0.25, 0.7),
            swelling=between(0.02, 0.15),
            axons=int(child.integers(3)),
            debris=between(0, 30),
        )
        if littered:
            tissue = replace(
                tissue,
                size=(20, 11, 6),
                axons=tissue.axons + 1,
                debris=between(10, 70),
                clutter=between(0, 150),
                density=tissue.density * (child.random() < 0.25),
            )
        size = (pixel, pixel, between(0.25, 0.5))[: 3 if child.random() < (0.7 if littered else 0.85) else 2]
        phantom = spiny_phantom(size, tissue=tissue, microscope=microscope, rng=child)
        examples.append(as_marked(phantom_example(phantom), child))
    return examples


def detached_heads(count: int, rng: np.random.Generator) -> list[Example]:
    """Heads up to the size of the largest mushrooms, few or many, on necks that are faint or do not show at all."""
    examples, size = [], np.array([20.0, 10.0, 6.0])
    for child in rng.spawn(count):
        between = child.uniform
        psf_xy, photons = between(0.08, 0.22), np.exp(between(np.log(20), np.log(400)))
        microscope = Microscope(psf_xy=psf_xy, psf_z=3 * psf_xy, haze=between(0, 0.3), photons=photons)
        shaft = random_shaft(size, radius=between(0.25, 0.8), branches=0, bend=0.06, swelling=0.08, rng=child)
        heads, lengths = between(0.9, 1.9), between(0.7, 1.8)
        spines = random_spines(
            shaft, between(0.1, 1.1), mix=(0.1, 0.35, 0.55, 0), head_scale=heads, neck_scale=lengths, rng=child
        )
        necks = spines.neck_radii * np.where(spines.classes == "stubby", 1, max(between(-0.3, 1), 0.05))
        spines = replace(spines, neck_radii=necks, brightness=spines.brightness * between(0.6, 1.3))
        tubes = Tubes.concatenate([Tubes.of(shaft), spines.tubes])
        image = _imaged(tubes, size, between(0.25, 0.5), microscope, shaft.positions, child)
        image = image.project() if child.random() < 0.4 else image
        spines = spines.select(np.flatnonzero(((spines.heads > 0) & (spines.heads < size)).all(axis=1)))
        shaft = shaft.select(np.flatnonzero(((shaft.positions >= 0) & (shaft.positions <= size)).all(axis=1)))
        seen = [1, 1, image.ndim == 3]
        backbone = replace(shaft, positions=shaft.positions * seen)
        examples.append(as_marked(Example(image, backbone, spines.heads * seen, spines.tips * seen, "phantom"), child))
    return examples


def _imaged(
    tubes: Tubes, size: Floats, step: float, microscope: Microscope, axis: Floats, rng: np.random.Generator
) -> Image:
    canvas = blank((0, 0, 0), size, (PIXEL, PIXEL, step))
    draw(tubes, canvas)
    light = blur(canvas, microscope)
    return expose(light, microscope, reference=brightness_at(light, axis), rng=rng)


def beaded_axons(count: int, rng: np.random.Generator) -> list[Example]:
    """Axons as backbones, so that a bead on the line is not taken for a head."""
    examples, none = [], np.empty((0, 3))
    for child in rng.spawn(count):
        psf_xy, radius = child.uniform(0.1, 0.25), child.uniform(0.08, 0.25)
        microscope = Microscope(psf_xy=psf_xy, psf_z=3.5 * psf_xy, haze=0.2, photons=child.uniform(10, 150))
        points = wander(np.array([0, 5, 2.5]), np.array([1.0, 0, 0]), 20, bend=(0.08, 0.08, 0.02), step=0.25, rng=child)
        beads = points[np.flatnonzero(child.random(len(points)) < 0.07)]
        swellings = Tubes.balls(beads, radius + child.uniform(0.08, 0.35, len(beads)), 1.0)
        tubes = Tubes.concatenate([Tubes.along(points, np.full(len(points), radius), 1.0), swellings])
        image = _imaged(tubes, np.array([20, 10, 5]), min(5 * psf_xy, 1.0), microscope, points, child)
        if child.random() < 0.4:
            image, points = image.project(), points * [1, 1, 0]
        examples.append(Example(image, line_forest(points), none, none, "phantom"))
    return examples


def phantom_example(phantom: SpinyPhantom, zoom: float = 1.0) -> Example:
    """People mark a spine that is visible, and either lies beside the shaft or is resolved in z.

    One that meets only one of the two conditions is doubtful.
    """
    image, spines, visible = phantom.image, phantom.spines, phantom.visible
    seen = zoom * np.array([1, 1, image.ndim == 3])
    radii = np.linalg.norm(spines.bases - spines.anchors, axis=1)
    beside = np.linalg.norm((spines.heads - spines.anchors)[:, :2], axis=1) > radii
    markable = beside | (image.ndim == 3 and zoom * phantom.microscope.psf_z < RESOLVING)
    visible, doubtful = visible & markable, visible ^ markable
    return Example(
        Image(image.pixels, [zoom * step for step in image.voxel_size]),
        replace(phantom.backbone, positions=phantom.backbone.positions * seen),
        spines.heads[visible] * seen,
        spines.tips[visible] * seen,
        "phantom",
        doubtful=spines.heads[doubtful] * seen,
    )
