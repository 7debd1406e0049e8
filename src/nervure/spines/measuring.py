"""Measure given spines.

A head is often smaller than the blur, so its outline says little about its size. Its light does: the shaft tells how
bright a µm³ of dye is, and the head is the ball that would shine as the head does.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from nervure.core.arrays import Floats, Ints
from nervure.core.errors import InputError, listing
from nervure.core.forest import Forest
from nervure.core.image import Image
from nervure.core.kernels import in_threads
from nervure.core.vectors import unit_vectors
from nervure.imaging.filters import bin_image, kernel_ready
from nervure.imaging.sampling import sample
from nervure.spines.classes import classify
from nervure.spines.dendrites import Dendrites
from nervure.spines.optics import Optics
from nervure.spines.shafts import ShaftProfiles, estimate_optics
from nervure.spines.shapes import SpineShapes

FINEST = (0.3, 0.12, 0.12)  # µm along (z, y, x); finer voxels are averaged, so that the grids below see every photon
STATION_STEP = 1.0  # µm between the cross-sections of the shaft
OPTICS_STATIONS = 40
WINDOW_XY, WINDOW_Z = 0.24, 0.3  # µm; standard deviations of the window that weighs a head: about a typical head's own
CENTRING_XY = 0.17  # µm; a narrower window finds the centre, so that close heads stay apart
HEAD_PLAY = 0.3  # µm that a head may move from where it was given; more, and it slides into a brighter neighbour
TIP_TO_HEAD = 0.4  # µm, give or take as much; people click on the outer edge of the blur
SLANTS = np.radians(np.arange(-45, 46, 15))  # of a neck, from the perpendicular to the shaft
SLANT_SPREAD = np.radians(40)
SIZES = np.geomspace(0.05, 1.0, 100)  # µm; the radii that heads and necks can have
BATCH = 128


def measure_spines(
    image: Image,
    backbone: Forest,
    heads: ArrayLike | None = None,
    *,
    tips: ArrayLike | None = None,
    anchors: ArrayLike | None = None,
    second: Image | None = None,
) -> SpineShapes:
    """Measure spines at given places, each independently of the others and in the order given.

    Parameters
    ----------
    image : Image
        Of a dye that fills the cell.
    backbone : Forest
        The centre lines of the shafts. Their radii are not used.
    heads, tips : (n, 3) arrays, optional
        At least one of them, in µm. Heads are centred, within 0.3 µm; tips are kept as given.
    anchors : (n, 3) array, optional
        Points on the backbone that say which shaft each spine belongs to. By default the nearest.
    second : Image, optional
        Another channel, for `second_intensities`.

    To measure spines of one image again and again, keep a `Gauge`.
    """
    if not any(np.size(points) for points in (heads, tips) if points is not None):
        return SpineShapes.empty()
    return Gauge.of(image, backbone, second=second).measure(heads, tips=tips, anchors=anchors)


@dataclass(frozen=True, eq=False)
class Gauge:
    """What is estimated once per image. With it a spine is measured in milliseconds.

    `ceiling` is the grey level at which the image saturates, or infinity.
    """

    image: Image
    second: Image | None
    dendrites: Dendrites
    optics: Optics
    ceiling: float

    @classmethod
    def of(cls, image: Image, backbone: Forest, *, second: Image | None = None, optics: Optics | None = None) -> Gauge:
        """Prepare an image. Its blur is estimated from the shafts, unless `optics` gives it."""
        if second is not None and second.pixels.shape != image.pixels.shape:
            raise InputError(f"the second channel has shape {second.pixels.shape}, the first {image.pixels.shape}")
        dendrites = Dendrites.of(replace(backbone, positions=_in_space_of(image, backbone.positions)))
        if not len(dendrites):
            raise InputError("spines cannot be measured without a dendrite; give a backbone of two or more nodes")
        factors = np.maximum(np.round(FINEST / image.spacing - 0.01), 1).astype(int)
        ceiling = _ceiling(image, dendrites)
        image, second = _binned(image, factors), second and _binned(second, factors)
        if optics is None:
            numbers, positions = dendrites.spaced(STATION_STEP)
            some = np.unique(np.linspace(0, len(numbers) - 1, OPTICS_STATIONS).astype(int))
            optics = estimate_optics(ShaftProfiles.cut(image, dendrites, numbers[some], positions[some]), ceiling)
        return cls(image, second, dendrites, optics, ceiling)

    def measure(
        self, heads: ArrayLike | None = None, *, tips: ArrayLike | None = None, anchors: ArrayLike | None = None
    ) -> SpineShapes:
        """See `measure_spines`."""
        if heads is None and tips is None:
            raise InputError("give the heads or the tips of the spines to measure")
        heads, tips, anchors = (None if p is None else _in_space_of(self.image, p) for p in (heads, tips, anchors))
        if len({len(points) for points in (heads, tips, anchors) if points is not None}) > 1:
            raise InputError("give as many tips and anchors as heads")
        starts = np.asarray(tips if heads is None else heads)
        low, high = self.image.bounds
        if len(outside := np.flatnonzero(((starts < low - 1) | (starts > high + 1)).any(axis=1))):
            raise InputError(f"spines {listing(outside + 1)} lie outside the image; give their positions in µm")
        numbers, positions = self.dendrites.nearest(starts if anchors is None else anchors)
        # Neighbours go into one batch, where they share their cross-sections.
        order = np.lexsort((positions, numbers))
        batches = [order[start : start + BATCH] for start in range(0, len(order), BATCH)]
        parts = in_threads(
            lambda rows: self._measure(starts[rows], numbers[rows], positions[rows], heads is None), batches
        )
        shapes = SpineShapes.concatenate(parts).select(np.argsort(order))
        return shapes if tips is None else replace(shapes, tips=tips)

    def _measure(self, starts: Floats, numbers: Ints, positions: Floats, are_tips: bool) -> SpineShapes:
        along = self.dendrites.frames(numbers, positions)[:, 0]
        positions = positions + ((starts - self.dendrites.at(numbers, positions)) * along).sum(axis=1)
        shafts = _Shafts.beside(self, numbers, np.clip(positions, 0, self.dendrites.lengths[numbers]))
        heads = self._centre_heads(_behind_tips(starts, shafts) if are_tips else starts, shafts)
        light = self._head_light(heads, shafts)
        radii = np.interp(light / shafts.dye, self.optics.balls(SIZES, WINDOW_XY, self._window_z), SIZES)
        bases, slides = _find_bases(heads, shafts)

        outward = unit_vectors(heads - shafts.axes - slides[:, None] * along)
        spans = np.linalg.norm(heads - bases, axis=1) * np.sign(((heads - bases) * outward).sum(axis=1))
        lengths = np.maximum(spans + radii, radii / 2)
        middles = shafts.excess(np.stack([(heads + bases) / 2, heads], axis=1)) / shafts.dye[:, None]
        widths = np.interp(middles, self.optics.cylinders(SIZES, np.zeros(1), np.zeros(1)).ravel(), SIZES)
        classes = classify(lengths / (2 * radii), widths[:, 0] / widths[:, 1], lengths)
        at_heads = sample(self.image, heads)
        clipped = shafts.sections.clipped(self.ceiling)[shafts.rows] | (at_heads >= 0.98 * self.ceiling)
        measured = np.where(radii > SIZES[0], radii, np.nan)
        return SpineShapes(
            heads=heads,
            tips=heads
            + radii[:, None] * np.where(spans[:, None] > radii[:, None] / 2, unit_vectors(heads - bases), outward),
            bases=bases,
            dendrites=numbers + 1,
            positions=np.clip(positions + slides, 0, self.dendrites.lengths[numbers]),
            lengths=lengths,
            neck_lengths=np.where(classes == "stubby", 0, np.maximum(lengths - 2 * radii, 0)),
            head_diameters=2 * measured,
            head_volumes=4 / 3 * np.pi * measured**3,
            intensities=shafts.relative(self.image, shafts.sections, heads),
            second_intensities=np.full(len(heads), np.nan)
            if self.second is None
            else shafts.relative(self.second, ShaftProfiles.cut(self.second, self.dendrites, *shafts.stations), heads),
            saturated=clipped.astype(int),
            classes=classes,
        )

    @property
    def _window_z(self) -> float:
        return max(WINDOW_Z, 0.7 * self.image.spacing[0]) if self.image.ndim == 3 else 0.0

    def _window(self, width: float) -> tuple[Floats, Floats]:
        """The (k, 3) offsets at which a Gaussian window is sampled, and its standard deviations."""
        widths = np.array([width, width, self._window_z])
        plane, depth = 0.8 * np.arange(-3, 4), 1.25 * np.arange(-2, 3) if self._window_z else np.zeros(1)
        offsets = np.stack(np.meshgrid(plane, plane, depth, indexing="ij"), axis=-1).reshape(-1, 3) * widths
        return offsets, np.where(widths > 0, widths, 1)

    def _centre_heads(self, starts: Floats, shafts: _Shafts) -> Floats:
        """Climb to the centre of each head's own light."""
        offsets, widths = self._window(CENTRING_XY)
        light = np.maximum(shafts.excess(starts[:, None] + offsets), 0).astype(float) ** 2 + 1e-200
        steps = offsets / widths
        light, shifts = light * np.exp(-0.5 * (steps**2).sum(axis=1)), np.zeros_like(starts)
        for _ in range(6):
            mass = light * np.exp(shifts @ steps.T)  # the window, moved by `shifts`
            shifts = mass @ steps / mass.sum(axis=1, keepdims=True)
            shifts /= np.maximum(np.linalg.norm(shifts, axis=1, keepdims=True) * CENTRING_XY / HEAD_PLAY, 1)
        return starts + shifts * widths

    def _head_light(self, heads: Floats, shafts: _Shafts) -> Floats:
        """The mean under the window. Of two opposite points the dimmer counts: necks and neighbours drop out."""
        offsets, widths = self._window(WINDOW_XY)
        light, weights = shafts.excess(heads[:, None] + offsets), np.exp(-0.5 * ((offsets / widths) ** 2).sum(axis=1))
        return np.asarray(np.average(np.minimum(light, light[:, ::-1]), axis=1, weights=weights))


@dataclass(frozen=True, eq=False)
class _Shafts:
    """The shaft beside each of some spines. Spine i uses section `rows[i]`, which was cut at one of the `stations`."""

    image: Image
    stations: tuple[Ints, Floats]
    sections: ShaftProfiles
    rows: Ints
    frames: Floats
    lines: Floats
    axes: Floats
    radii: Floats
    dye: Floats

    @classmethod
    def beside(cls, gauge: Gauge, numbers: Ints, positions: Floats) -> _Shafts:
        keys = np.column_stack([numbers, np.rint(positions / STATION_STEP).astype(int)])
        keys, rows = np.unique(keys, axis=0, return_inverse=True)
        stations = keys[:, 0], keys[:, 1] * STATION_STEP
        sections = ShaftProfiles.cut(gauge.image, gauge.dendrites, *stations)
        radii, dye, _ = sections.fit(gauge.optics, gauge.ceiling)
        lines, frames = gauge.dendrites.at(numbers, positions), gauge.dendrites.frames(numbers, positions)
        axes = lines + np.einsum("nk,nkj->nj", sections.centres[rows], frames[:, [2, 1]])
        return cls(
            gauge.image,
            stations,
            sections,
            rows,
            frames,
            lines,
            axes,
            radii[rows],
            np.where(dye > 1e-100, dye, np.inf)[rows],
        )

    def excess(self, points: Floats) -> Floats:
        """The light at (n, k, 3) points that is neither the shaft's nor background."""
        local = (points - self.lines[:, None]) @ self.frames.transpose(0, 2, 1)
        shaft = self.sections.at(self.rows[:, None], local[..., 2], local[..., 1])
        return sample(self.image, points) - shaft

    def relative(self, image: Image, sections: ShaftProfiles, heads: Floats) -> Floats:
        """The brightness of one channel in the middle of each head over that on the shaft's axis."""
        around = 0.08 * np.array([[1, 1, 0], [1, -1, 0], [-1, 1, 0], [-1, -1, 0]])
        head = sample(image, heads[:, None] + around).mean(axis=1)
        shaft, ground = sections.at(self.rows, *self.sections.centres[self.rows].T), sections.backgrounds[self.rows]
        return np.asarray((head - ground) / np.where(shaft > ground, shaft - ground, np.nan), float)


def _behind_tips(tips: Floats, shafts: _Shafts) -> Floats:
    """The brightest place on the way from each tip to the shaft, with a preference for the usual distance."""
    inward, steps = shafts.axes - tips, TIP_TO_HEAD * np.linspace(0, 2.5, 8)
    reach = np.maximum(np.linalg.norm(inward, axis=1) - shafts.radii, 0)
    points = tips[:, None] + np.minimum(steps, 0.7 * reach[:, None])[..., None] * unit_vectors(inward)[:, None]
    light = np.maximum(shafts.excess(points) / shafts.dye[:, None], 1e-6)
    best = (light * np.exp(-0.5 * (steps / TIP_TO_HEAD - 1) ** 2)).argmax(axis=1)
    return np.asarray(points[np.arange(len(tips)), best])


def _find_bases(heads: Floats, shafts: _Shafts) -> tuple[Floats, Floats]:
    """Where each neck meets the shaft's surface, and how far along the shaft that is.

    Each slant counts by the light at the dimmest place of its straight neck, and less the more it slants.
    """
    along, offsets = shafts.frames[:, 0], heads - shafts.axes
    ahead = (offsets * along).sum(axis=1, keepdims=True)
    radial = offsets - ahead * along
    feet = shafts.axes + unit_vectors(radial) * shafts.radii[:, None]
    heights = np.maximum(np.linalg.norm(radial, axis=1) - shafts.radii, 0)
    slides = ahead + np.outer(heights, np.tan(SLANTS))
    bases = feet[:, None] + slides[..., None] * along[:, None]
    points = bases[:, :, None] + np.array([[0.2], [0.4], [0.6]]) * (heads[:, None] - bases)[:, :, None]
    light = shafts.excess(points.reshape(len(heads), -1, 3)).reshape(points.shape[:3]).min(axis=2)
    votes = (np.maximum(light / shafts.dye[:, None], 0) + 1e-3) * np.exp(-0.5 * (SLANTS / SLANT_SPREAD) ** 2)
    slide = np.average(slides, axis=1, weights=votes**4)
    return feet + slide[:, None] * along, slide


def _binned(image: Image, factors: Ints) -> Image:
    binned = bin_image(image, factors)
    return replace(binned, pixels=kernel_ready(binned.pixels))


def _in_space_of(image: Image, points: ArrayLike) -> Floats:
    """(n, 3) points from (n, 2) or (n, 3); those of a 2D image lie in its plane."""
    given = np.atleast_2d(np.asarray(points, float)) if np.size(points) else np.empty((0, 3))
    if given.ndim != 2 or not image.ndim <= given.shape[1] <= 3 or not np.isfinite(given).all():
        raise InputError(f"positions in this image are rows of {image.ndim} finite numbers in µm")
    return given if image.ndim == 3 else np.column_stack([given[:, :2], np.full(len(given), image.origin[2])])


def _ceiling(image: Image, dendrites: Dendrites) -> float:
    """The image's highest grey level if many voxels on the shafts have it, which noise would not allow otherwise."""
    indices = np.rint(image.to_index(dendrites.at(*dendrites.spaced(image.spacing[2])))).astype(int)
    values = image.volume[tuple(np.unique(indices.clip(0, np.subtract(image.volume.shape, 1)), axis=0).T)]
    top = image.pixels.max()
    return float(top) if np.count_nonzero(values == top) > max(2, 0.005 * len(values)) else np.inf
