"""Take the tissue's glow, the horny layer and the plexus' glare out of an image, and even out its noise."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from nervure.core.arrays import Array, Bools, Floats
from nervure.core.image import Image
from nervure.core.kernels import in_threads, kernel
from nervure.imaging.filters import bin_image, gaussian
from nervure.skin.epidermis import Epidermis
from nervure.skin.ground import COARSE, Ground, along_lines, coarsen, dilate, opened, places_in, thinned

FINEST = 0.5  # µm: pixels are binned up to this, half an epidermal fibre's width
DEEPEST = 50.0  # µm of dermis that are traced
MOST_GAIN = 3.0  # the quietest tissue is raised no further than this over the epidermis
STAINED = 5.0  # standard deviations of noise
FINER = 0.36  # µm. The tracer's blur and its shortest twig go by the pixel.
DETAIL = 1.0  # µm, the scale of the unsharp mask
# Its weight is 0 up to this contrast, rises by 1 for each so much more, and stops at this.
NOISY, PER_WEIGHT, SHARPEST = 10.0, 5.0, 3.0
SHEAF = 18.0  # µm; fibres that lie side by side are narrower than this
QUIETED = 0.3  # the share of its noise that empty tissue keeps
ALONG, ACROSS = 3.0, 0.55  # µm over which a dim fibre is averaged in 2D


@dataclass(frozen=True, eq=False)
class Flattening:
    """On the ground's grid: the `level` to subtract, the `gain` to apply then, and where the epidermis is `living`.

    `noise` is the standard deviation there, texture included.
    """

    image: Image
    ground: Ground
    level: Floats
    gain: Floats
    living: Bools
    noise: float

    @classmethod
    def of(cls, image: Image, ground: Ground, epidermis: Epidermis | None) -> Flattening:
        heights, wanted = _reach(ground.level, epidermis)
        levels, biases, noises = ground.noise_by_level()
        living = (heights > 2) & (wanted > 0.9)
        living = living if living.any() else np.ones_like(living)
        noise = float(np.interp(np.median(thinned(ground.level.volume[living])), levels, noises))
        # An image without noise has no need of the division.
        gains = noise / np.maximum(noises, noise / MOST_GAIN) if noise else np.ones_like(noises)
        level = _under_sheaves(ground, noise) if image.ndim == 2 else ground.level.volume
        gain = np.interp(level, levels, gains).astype(np.float32) * wanted
        return cls(image, ground, level + np.float32(np.median(biases)), gain, living, noise)

    @property
    def excess(self) -> Image:
        """The coarse image less its level."""
        return replace(self.ground.coarse, pixels=self.ground.coarse.volume - self.level)

    @cached_property
    def peak(self) -> float:
        """How far the epidermal fibres stand out in the coarse image, if that is well clear of the noise."""
        thin = self.excess.volume * self.gain * self.living
        tops = np.concatenate([thin.max(axis=1).ravel(), thin.max(axis=2).ravel()])
        tops = tops[tops > 6 * self.noise]
        return max(float(np.quantile(tops, 0.7)) if len(tops) else 0.0, 8 * self.noise, 1e-30)

    def stain(self) -> Image:
        """The image less its level, in its own units."""
        return self._apply(np.ones_like(self.level))

    def evened(self, peak: float) -> Image:
        """In units of `peak`. The tracer judges what is faint by the brightest fibres, so none is left brighter."""
        glare = dilate(gaussian(self.excess.volume * self.gain, 0.5), 2 * COARSE / self.ground.level.spacing)
        return self._apply(self.gain / gaussian(np.maximum(glare, np.float32(peak)), 0.7))

    def _apply(self, gain: Floats) -> Image:
        """(image − level) × gain in pixels no finer than a fibre needs."""
        fine = to_fibre_scale(self.image)
        z, y, x = places_in(fine, self.ground.level)
        out = np.empty(fine.volume.shape, np.float32)

        def flatten_plane(plane: int) -> None:
            low, high, share = int(z[plane]), int(np.ceil(z[plane])), np.float32(z[plane] % 1)
            left, right, part = x.astype(int), np.ceil(x).astype(int), (x % 1).astype(np.float32)
            maps = [each[low] + share * (each[high] - each[low]) for each in (self.level, gain)]
            wide = [np.ascontiguousarray(each[:, left] + part * (each[:, right] - each[:, left])) for each in maps]
            out[plane] = fine.volume[plane]
            _flatten_plane(out[plane], wide[0], wide[1], y)

        in_threads(flatten_plane, range(len(out)))
        return replace(fine, pixels=out)


def _under_sheaves(ground: Ground, noise: float) -> Floats:
    """In a projection fibres lie so close that they raise the median. There the level comes from around them."""
    level, spans = ground.level.volume, np.array([0, SHEAF, SHEAF]) / ground.level.spacing
    around = opened(level, spans)
    is_stained = ground.coarse.volume - around > STAINED * noise
    return np.where(gaussian(is_stained, 2 / ground.level.spacing) > 0.15, np.minimum(level, around + noise), level)


def to_fibre_scale(image: Image) -> Image:
    return bin_image(image, np.maximum(FINEST / image.spacing, 1).astype(int))


def sharpened(flat: Image, contrast: float) -> Image:
    """In a projection the tracer's blur would merge twigs that lie side by side. Undo it as far as noise allows."""
    amount = np.float32(np.clip((contrast - NOISY) / PER_WEIGHT, 0, SHARPEST))
    if flat.ndim == 3 or not amount:
        return flat
    sharp = flat.pixels + amount * (flat.pixels - gaussian(flat.volume, DETAIL / flat.spacing)[0])
    sizes = np.array(sharp.shape)
    counts = np.rint((sizes - 1) * np.clip(flat.spacing[1:] / FINER, 1, 2)).astype(int) + 1
    if (counts < 1.1 * sizes).any():
        return replace(flat, pixels=sharp)
    down, across = map(_cubic, sizes, counts, strict=True)
    spacing = flat.spacing[1:] * (sizes - 1) / (counts - 1)
    return Image(down @ (sharp @ across.T), spacing[::-1].tolist(), flat.origin[:2])


def _cubic(size: int, count: int) -> csr_array:
    """The matrix that interpolates `count` values from `size`, by Keys' cubic. It is far quicker than a spline."""
    places = np.linspace(0, size - 1, count)[:, None]
    near = places.astype(int) + np.arange(-1, 3)
    x = np.abs(near - places)
    weights = np.where(x < 1, 1 - x**2 * (2.5 - 1.5 * x), -0.5 * (x - 1) * (x - 2) ** 2).astype(np.float32)
    return csr_array((weights.ravel(), near.clip(0, size - 1).ravel(), 4 * np.arange(count + 1)), (count, size))


def quieted(flat: Image) -> Image:
    """Dim what does not stand out of the noise even when blurred, so that the tracer can lower its threshold."""
    smooth = along_lines(flat, ALONG, ACROSS).volume if flat.ndim == 2 else gaussian(flat.volume, 1 / flat.spacing)
    some = thinned(smooth)[thinned(flat.volume) != 0]
    if not some.any():
        return flat
    middle, upper = np.quantile(some, [0.5, 0.84])
    weights = np.clip((smooth - middle) / max(3 * (upper - middle), 1e-30), QUIETED, 1)
    return replace(flat, pixels=(flat.volume * weights).astype(np.float32))


def without_horny_layer(image: Image, epidermis: Epidermis) -> Image:
    """A copy to look at, which is dark over the living epidermis."""
    grid = coarsen(image, 2.6)
    wanted = _reach(grid, epidermis)[1] > 0.9
    z, y, x = (np.rint(places).astype(int) for places in places_in(image, grid))
    dark = np.quantile(thinned(image.volume), 0.05).astype(image.pixels.dtype)
    planes = [np.where(wanted[k][y][:, x], plane, dark) for k, plane in zip(z, image.volume, strict=True)]
    return replace(image, pixels=np.array(planes))


def _reach(grid: Image, epidermis: Epidermis | None) -> tuple[Floats, Floats]:
    """Each voxel's height over the junction, and a weight that falls to 0 in the horny layer and deep dermis."""
    if epidermis is None:
        return np.full(grid.volume.shape, np.inf, np.float32), np.ones(grid.volume.shape, np.float32)
    # Distances vary slowly, so a few are measured and the rest interpolated.
    counts = np.maximum(np.ceil(np.array(grid.volume.shape) * grid.spacing / 5), 2).astype(int)
    axes = [
        np.linspace(0, size - 1, count if size > 1 else 1)
        for size, count in zip(grid.volume.shape, counts, strict=True)
    ]
    places = grid.to_world(np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1))

    def everywhere(values: Floats) -> Floats:
        values = values.reshape(places.shape[:3]).astype(np.float32)
        for axis in (2, 1, 0):
            at = np.interp(np.arange(grid.volume.shape[axis]), axes[axis], np.arange(len(axes[axis])))
            share = np.expand_dims((at % 1).astype(np.float32), tuple({0, 1, 2} - {axis}))
            low, high = (values.take(rows.astype(int), axis) for rows in (np.floor(at), np.ceil(at)))
            values = low + share * (high - low)
        return values

    heights = everywhere(epidermis.junction.height(places.reshape(-1, 3), slack=0.5))
    room = heights + DEEPEST
    if epidermis.top is not None:
        room = np.minimum(room, -everywhere(epidermis.top.height(places.reshape(-1, 3), slack=0.5)))
    return heights, np.clip(room / 2, 0, 1)


@kernel
def _flatten_plane(plane: Array, level: Array, gain: Array, rows: Array) -> None:
    for y in range(len(plane)):
        low = int(rows[y])
        high, share, row = min(low + 1, len(level) - 1), np.float32(rows[y] - low), plane[y]
        for x in range(len(row)):
            value = row[x] - level[low, x] - share * (level[high, x] - level[low, x])
            row[x] = value * (gain[low, x] + share * (gain[high, x] - gain[low, x]))
