"""The image around a backbone, straightened: the one view of the data that both data costs have.

A strip's axes run along the dendrite, across it in the image plane, and up. Its grid is the same in µm for every
microscope, and its unit of brightness is the shaft's. A 2D image looks the same in all planes.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from nervure.core.arrays import Array, Bools, Floats, Ints
from nervure.core.forest import Forest
from nervure.core.image import Image
from nervure.core.kernels import in_threads, kernel
from nervure.core.vectors import arc_lengths
from nervure.imaging.filters import bin_image, kernel_ready
from nervure.imaging.sampling import value_at
from nervure.spines.paths import interpolate, resample, smooth_line, straight_paths

PIXEL = 0.125  # µm: three or four across the smallest heads
PLANES = 0.5 * np.arange(-7.0, 8.0)  # µm above the backbone
HALF_WIDTH = 5.0  # µm: room for a filopodium
STEP = 0.25  # µm between a strip's stored sections
# Smoothing in µm. Directions are smoothed more than places, or sections would cross on the inside of bends.
PLACE_SMOOTHING, DEPTH_SMOOTHING, DIRECTION_SMOOTHING = 0.6, 1.5, 2.0
# A strip heeds only part of a dendrite's climb, since a microscope's blur stays upright and a backbone's z is rough.
SQUASH = np.array([1, 1, 0.4])
LEVEL_SPAN = 15.0  # µm of dendrite over which ground and shaft brightness are taken


@dataclass(frozen=True, eq=False)
class Sections:
    """Cuts across a dendrite: (n, 3) centres, (n, 3, 3) axes as rows, and the grey levels of ground and shaft."""

    centres: Floats
    axes: Floats
    ground: Floats
    shaft: Floats

    def read(self, image: Image, columns: Floats, planes: Floats = PLANES) -> Floats:
        """(section, column, plane) brightness, from 0 for the ground to 1 for the shaft; NaN beside the image."""
        out = np.empty((len(self.centres), len(columns), len(planes)), np.float32)
        steps = np.ascontiguousarray(self.axes[..., ::-1] / image.spacing)
        _read(
            kernel_ready(image.volume), np.ascontiguousarray(image.to_index(self.centres)), steps, columns, planes, out
        )
        out -= self.ground.astype(np.float32)[:, None, None]
        out /= (self.shaft - self.ground).astype(np.float32)[:, None, None]
        return out

    def to_world(self, offsets: Floats) -> Floats:
        """The points at one (along, across, up) offset from each centre."""
        return np.asarray(self.centres + np.einsum("ni,nij->nj", offsets, self.axes))


@dataclass(frozen=True, eq=False)
class Strip:
    """A path of a backbone (its `nodes`), with a section at each of `arcs`, in µm from its start."""

    nodes: Ints
    arcs: Floats
    sections: Sections

    @property
    def length(self) -> float:
        return float(self.arcs[-1])

    def at(self, arcs: Floats) -> Sections:
        """Sections anywhere; beyond the ends the strip goes straight on."""
        own = self.sections
        rows = np.searchsorted(self.arcs, arcs).clip(1, len(self.arcs) - 1)
        share = ((arcs - self.arcs[rows - 1]) / (self.arcs[rows] - self.arcs[rows - 1])).clip(0, 1)[:, None]
        axes = own.axes[rows - 1] * (1 - share[..., None]) + own.axes[rows] * share[..., None]
        beyond = (arcs - arcs.clip(0, self.length))[:, None] * axes[:, 0]
        centres = own.centres[rows - 1] * (1 - share) + own.centres[rows] * share + beyond
        return Sections(centres, axes, own.ground[rows], own.shaft[rows])


def centred_grid(count: int, step: float) -> Floats:
    return (np.arange(count) - (count - 1) / 2) * step


def nearest_place(strips: list[Strip], point: Floats) -> tuple[Strip, float]:
    """The strip that passes nearest a point, and the arc at which it does."""
    gaps = [np.linalg.norm(strip.sections.centres - point, axis=1) for strip in strips]
    nearest = int(np.argmin([gap.min() for gap in gaps]))
    return strips[nearest], float(strips[nearest].arcs[gaps[nearest].argmin()])


def within(image: Image, points: Floats) -> Bools:
    """Which points lie in an image. In z, which is known less well, they may be 1 µm outside."""
    (low, high), play = image.bounds, np.array([0, 0, 1])
    return np.asarray(((low - play <= points) & (points <= high + play)).all(axis=1))


def clipped(image: Image, points: Floats) -> Floats:
    """Points moved, where needed, to between the outer voxels' centres."""
    return points.clip(image.to_world(np.zeros(3)), image.to_world(np.subtract(image.volume.shape, 1)))


def working_image(image: Image) -> Image:
    """Bin voxels that are finer than a strip's, so that no photon is lost between its samples."""
    grid = np.array([PLANES[1] - PLANES[0], PIXEL, PIXEL])
    work = bin_image(image, np.maximum(1.25 * grid / image.spacing, 1).astype(int))
    return replace(work, pixels=kernel_ready(work.pixels))


def make_strips(image: Image, backbone: Forest) -> list[Strip]:
    """The strips of a working image. A path with no length, or no light on it, has none."""
    strips = in_threads(lambda nodes: make_strip(image, backbone.positions[nodes], nodes), straight_paths(backbone))
    return [strip for strip in strips if strip is not None]


def make_strip(image: Image, line: Floats, nodes: Ints) -> Strip | None:
    if arc_lengths(line * SQUASH)[-1] < STEP:
        return None
    line = resample(line * SQUASH, STEP) / SQUASH
    centres = np.column_stack(
        [smooth_line(line[:, :2], PLACE_SMOOTHING / STEP), smooth_line(line[:, 2:], DEPTH_SMOOTHING / STEP)]
    )
    raw = Sections(centres, _axes(centres), np.zeros(len(line)), np.ones(len(line)))
    around = raw.read(image, centred_grid(21, HALF_WIDTH / 10), PLANES[1::3].copy()).reshape(len(line), -1)
    core = replace(raw, centres=line).read(image, centred_grid(3, PIXEL), PLANES[6:9].copy()).mean(axis=1).max(axis=1)
    seen = np.flatnonzero(np.isfinite(core) & np.isfinite(around).any(axis=1))
    if not len(seen):
        return None
    quartiles = np.sort(around[seen], axis=1)[np.arange(len(seen)), np.isfinite(around[seen]).sum(axis=1) // 4]
    levels = ndimage.median_filter(np.column_stack([quartiles, core[seen]]), (int(LEVEL_SPAN / STEP) | 1, 1))
    levels = ndimage.gaussian_filter1d(levels.astype(float), 2 / STEP, axis=0)
    ground, shaft = interpolate(np.arange(float(len(line))), seen.astype(float), levels).T
    # Where a dendrite fades, full gain would turn noise into spines.
    least = np.percentile(shaft - ground, 75) / 3
    if least <= 1e-6 * np.abs(shaft).max():
        return None
    sections = replace(raw, ground=ground, shaft=np.maximum(shaft, ground + least))
    return Strip(nodes, arc_lengths(centres * SQUASH), sections)


def _axes(centres: Floats) -> Floats:
    along = np.gradient(smooth_line(centres, DIRECTION_SMOOTHING / STEP), axis=0)
    along = along * SQUASH + [1e-9, 0, 0]
    across = np.cross([0, 0, 1], along)
    axes = np.stack([along, across, np.cross(along, across)], axis=1)
    return np.asarray(axes / np.linalg.norm(axes, axis=2, keepdims=True))


@kernel
def _read(volume: Array, centres: Array, steps: Array, columns: Array, planes: Array, out: Array) -> None:
    height, width = volume.shape[1:]
    for r in range(len(centres)):
        for c in range(len(columns)):
            z0 = centres[r, 0] + columns[c] * steps[r, 1, 0]
            y0 = centres[r, 1] + columns[c] * steps[r, 1, 1]
            x0 = centres[r, 2] + columns[c] * steps[r, 1, 2]
            for p in range(len(planes)):
                y, x = y0 + planes[p] * steps[r, 2, 1], x0 + planes[p] * steps[r, 2, 2]
                inside = -0.5 <= y <= height - 0.5 and -0.5 <= x <= width - 0.5
                out[r, c, p] = value_at(volume, z0 + planes[p] * steps[r, 2, 0], y, x) if inside else np.nan
