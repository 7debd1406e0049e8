"""The tissue's own glow, told apart from the thin things that lie in it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import fft

from nervure.core.arrays import Array, Floats
from nervure.core.image import Image
from nervure.core.kernels import in_threads, kernel
from nervure.imaging.filters import bin_image

COARSE = 1.3  # µm: about a fibre's width, and fine enough for the edges between layers
MEDIAN_WIDTH = 9.0  # µm: over twice the thickest bundle, and less than a rete ridge
DIRECTIONS = 12  # in which lines are looked for
MAD = 1.4826  # standard deviations per median absolute deviation


@dataclass(frozen=True, eq=False)
class Ground:
    """A coarse copy of an image, and its `level`: a running median that drops fibres and keeps edges."""

    coarse: Image
    level: Image

    @classmethod
    def of(cls, image: Image) -> Ground:
        coarse = coarsen(image)
        return cls(coarse, running_median(coarse, MEDIAN_WIDTH))

    @property
    def thin(self) -> Image:
        """What stands out of the level."""
        return replace(self.coarse, pixels=self.coarse.pixels - self.level.pixels)

    @cached_property
    def dark(self) -> float:
        """The level where there is no tissue, or the least."""
        return float(np.quantile(thinned(self.level.volume), 0.01))

    @cached_property
    def noise(self) -> float:
        """The standard deviation of the coarse image about its level."""
        return spread(thinned(self.coarse.volume) - thinned(self.level.volume))

    def noise_by_level(self) -> tuple[Floats, Floats, Floats]:
        """Rising levels, and the median and standard deviation of the coarse image about each: noise and texture."""
        level, coarse = thinned(self.level.volume), thinned(self.coarse.volume)
        order = np.argsort(level, kind="stable")
        groups = np.array_split(order, int(np.clip(len(order) // 500, 1, 24)))
        levels = np.array([np.median(level[rows]) for rows in groups])
        rests = [coarse[rows] - level[rows] for rows in groups]
        # Fibres only add light, so the darker half tells the noise.
        low, middle = np.array([np.quantile(rest, [0.16, 0.5]) for rest in rests]).T
        return levels, middle, middle - low


def coarsen(image: Image, size: float = COARSE) -> Image:
    """A float32 copy with voxels of about `size` µm, or the image's own if they are larger."""
    binned = bin_image(image, np.maximum(np.floor(size / image.spacing + 0.35), 1).astype(int))
    return replace(binned, pixels=np.array(binned.pixels, np.float32, order="C"))


def thinned(values: Array, most: int = 200_000) -> Array:
    """An even sample that is large enough for quantiles."""
    flat = values.reshape(-1)
    if len(flat) <= most:
        return flat
    turns = np.arange(most) * 0.6180339887498949
    return np.asarray(flat[((turns - np.floor(turns)) * len(flat)).astype(int)])  # several times quicker than %


def spread(values: Array) -> float:
    """A standard deviation that outliers leave alone."""
    some = thinned(values)
    return MAD * float(np.median(np.abs(some - np.median(some)))) if some.size else 0.0


def places_in(image: Image, grid: Image) -> list[Floats]:
    """For each axis, where an image's voxels lie among those of a coarser one."""
    first, step = grid.to_index(np.array(image.origin)), image.spacing / grid.spacing
    return [
        np.clip(first[axis] + step[axis] * np.arange(size), 0, grid.volume.shape[axis] - 1)
        for axis, size in enumerate(image.volume.shape)
    ]


def erode(volume: Floats, spans: Floats) -> Floats:
    """The minimum over a box that spans about this many (z, y, x) voxels from centre to centre."""
    for axis, reach in enumerate(np.rint(spans / 2).astype(int)):
        for _ in range(reach):
            before, volume = np.moveaxis(volume, axis, 0), volume.copy()
            after = np.moveaxis(volume, axis, 0)
            np.minimum(after[1:], before[:-1], out=after[1:])
            np.minimum(after[:-1], before[1:], out=after[:-1])
    return volume


def dilate(volume: Floats, spans: Floats) -> Floats:
    return -erode(-volume, spans)


def opened(volume: Floats, spans: Floats) -> Floats:
    """Without what is bright but narrower than the box."""
    return dilate(erode(volume, spans), spans)


def along_lines(image: Image, along: float, across: float) -> Image:
    """A 2D image blurred by these many µm along and across whichever direction leaves each pixel brightest."""
    margin = np.ceil(3 * along / image.spacing[1:]).astype(int)
    padded = np.pad(image.pixels, margin[:, None].repeat(2, axis=1), "symmetric")
    shape = [fft.next_fast_len(size, real=True) for size in padded.shape]
    spectrum, best = fft.rfft2(padded, shape), np.full(shape, -np.inf, np.float32)
    y = (2 * np.pi * fft.fftfreq(shape[0], image.spacing[1])).astype(np.float32)[:, None]
    x = (2 * np.pi * fft.rfftfreq(shape[1], image.spacing[2])).astype(np.float32)
    for angle in np.linspace(0, np.pi, DIRECTIONS, endpoint=False, dtype=np.float32):
        lengthwise = (x * np.cos(angle) + y * np.sin(angle)) ** 2
        gain = np.exp(-0.5 * (across**2 * (x**2 + y**2) + (along**2 - across**2) * lengthwise))
        np.maximum(best, fft.irfft2(spectrum * gain, shape), out=best)
    return replace(image, pixels=best[margin[0] :, margin[1] :][: image.shape[0], : image.shape[1]].copy())


def running_median(image: Image, width: float) -> Image:
    """The median over `width` µm along x, and then along y."""
    down, across = np.maximum(np.rint(width / image.spacing[1:] / 2 - 0.5), 1).astype(int)
    out = np.empty_like(image.volume)

    def smooth(z: int) -> None:
        turned = _column_medians(np.ascontiguousarray(image.volume[z].T), int(across))
        out[z] = _column_medians(np.ascontiguousarray(turned.T), int(down))

    in_threads(smooth, range(len(out)))
    return replace(image, pixels=out)


@kernel
def _column_medians(plane: Array, reach: int) -> Array:
    """Bubble whole rows at once, which has no branches and so is vectorised."""
    height, width = plane.shape
    out, rows = np.empty_like(plane), np.empty((2 * reach + 1, width), np.float32)
    for y in range(height):
        for k in range(2 * reach + 1):
            at = abs(y + k - reach)
            source, row = plane[max(min(at, 2 * height - 2 - at), 0)], rows[k]
            for x in range(width):
                row[x] = source[x]
        for done in range(reach + 1):
            for k in range(2 * reach - done):
                a, b = rows[k], rows[k + 1]
                for x in range(width):
                    a[x], b[x] = min(a[x], b[x]), max(a[x], b[x])
        for x in range(width):
            out[y, x] = rows[reach, x]
    return out
