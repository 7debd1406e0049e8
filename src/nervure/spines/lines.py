"""Putting a rough line on the axis of its shaft, where spines cannot pull it aside."""

import numpy as np
from scipy import ndimage

from nervure.core.arrays import Bools, Floats
from nervure.core.image import Image
from nervure.core.vectors import arc_lengths
from nervure.spines.paths import interpolate, resample, smooth_line
from nervure.spines.strips import PIXEL, SQUASH, STEP, Sections, centred_grid, clipped, make_strip

# A spine shows for less than half of this many µm along the shaft, so a running median over them ignores it.
SPAN = 3.25
ACROSS, UP = centred_grid(25, PIXEL), centred_grid(9, 0.5)
TOP = 0.6  # of a section's peak: the light above this level gives its centre
STIFFNESS = 1.0  # µm of smoothing, which takes a tracer's detours through spines out of the first guess
# A traced end may curl into a spine or stop short. So much is cut off in µm, and so much grown again where it shines.
CUT, GROWTH, DIMMEST = 1.25, 4.0, 0.4


def centred(image: Image, line: Floats, free: Bools) -> Floats:
    """Centre a line in a working image. Its `free` ends, start and finish, are found afresh."""
    line = resample(line * SQUASH, STEP) / SQUASH
    cut = np.asarray(free) * min(round(CUT / STEP), len(line) // 5)
    line = smooth_line(line[cut[0] : len(line) - cut[1]], STIFFNESS / STEP)
    for growth in (0, GROWTH, 0):
        strip = make_strip(image, line, np.arange(0))
        if strip is None:
            break
        before, after = np.asarray(free) * round(growth / STEP)
        count = int(strip.length / STEP) + 2
        sections = strip.at(strip.length / (count - 1) * np.arange(-before, count + after))
        line, light = _centres(image, sections)
        dark = np.flatnonzero(~(light > DIMMEST))
        start = dark[dark < before].max(initial=-1) + 1
        line = line[start : dark[dark >= before + count].min(initial=len(line))]
    return clipped(image, line)


def _centres(image: Image, sections: Sections) -> tuple[Floats, Floats]:
    """The middle of the shaft in each section, and the light there; NaN beside the image."""
    up = UP if image.ndim == 3 else np.zeros(1)
    values = sections.read(image, ACROSS, up)
    whole = np.isfinite(values[:, 6:-6]).all(axis=(1, 2))
    smooth = ndimage.uniform_filter(np.nan_to_num(values), (3, 3, 1))
    shaft = ndimage.median_filter(smooth, (int(SPAN / STEP) | 1, 1, 1), mode="mirror")
    # A brighter neighbour at the rim must not take the line over.
    shaft *= np.exp(-0.5 * ((ACROSS[:, None] / 2.0) ** 2 + (up / 3.0) ** 2))
    mass = (shaft - TOP * shaft.max(axis=(1, 2), keepdims=True)).clip(0)
    # A section that the image's border cuts has a lopsided profile, so its neighbours decide for it.
    mass *= np.where(whole, 1, 1e-3)[:, None, None]
    moments = np.column_stack([mass.sum(axis=(1, 2)) + 1e-12, mass.sum(axis=2) @ ACROSS, mass.sum(axis=1) @ up])
    moments = ndimage.gaussian_filter1d(moments, 2, axis=0)
    offsets = moments / moments[:, :1] * [0, 1, 1]
    centres = sections.to_world(offsets)
    light = Sections(centres, sections.axes, sections.ground, sections.shaft).read(image, ACROSS[11:14], np.zeros(1))
    return centres, light.mean(axis=(1, 2))


def lifted(image: Image, line: Floats) -> Floats:
    """An (x, y) line at the depth where a stack is brightest under it, brief crossings aside."""
    arcs = arc_lengths(line)
    even = resample(line, STEP)
    upright = np.broadcast_to(np.eye(3), (len(even), 3, 3)).copy()
    upright[:, 1] = np.cross([0, 0, 1], np.gradient(even, axis=0)) / STEP
    depths = image.spacing[0] * np.arange(len(image.volume))
    sections = Sections(even, upright, np.zeros(len(even)), np.ones(len(even)))
    light = np.nan_to_num(sections.read(image, centred_grid(7, 2 * PIXEL), depths)).mean(axis=1)
    light = ndimage.median_filter(light, (int(2 * SPAN / STEP) | 1, 1), mode="mirror")
    best = depths[ndimage.gaussian_filter1d(light, 1, axis=1).argmax(axis=1)]
    best = ndimage.gaussian_filter1d(best, SPAN / 2 / STEP, mode="nearest")
    return line + interpolate(arcs, np.linspace(0, arcs[-1], len(even)), np.outer(best, [0, 0, 1]))
