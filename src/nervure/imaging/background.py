"""The slowly varying background and noise of an image, measured in tiles."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nervure.core.arrays import Array, Floats, Ints
from nervure.core.kernels import in_threads, kernel, spans, thread_count

# A tile is several fibre widths across, so that most of it is ground, and deep enough to hold 128 samples.
TILE = (4, 32, 32)
_SAMPLES = {True: (2, 8, 8), False: (1, 16, 16)}  # by whether the image is a stack
# Noise is read from differences this many pixels apart, beyond the reach of the blur that correlates it.
LAG = 4
_LOWER_QUARTILE = 0.674  # below the mean of a normal law, in standard deviations
_SMALL_DIFFERENCE = 0.319 * np.sqrt(2)  # the lower quartile of |a − b| for two standard normal values


# Tiles. A bright region narrower than this, about 65 µm, may be a cell body; a wider one is ground.
_WIDEST_BODY = 7


@dataclass(frozen=True)
class Tiles:
    """The `ground` level of each tile of a volume, and its `noise`, a standard deviation."""

    ground: Floats
    noise: Floats
    typical_noise: float

    @property
    def local_noise(self) -> Floats:
        """The median over each tile and its neighbours, which a fibre through one of them does not raise."""
        around = sliding_window_view(np.pad(self.noise, 1, "edge"), (3, 3, 3))
        return np.sort(around.reshape(*self.noise.shape, 27))[..., 13]

    @property
    def broad_ground(self) -> Floats:
        """The ground without anything that could be a cell body: a morphological opening, which keeps slopes."""
        rim = _WIDEST_BODY - 1
        wider = np.pad(self.ground, ((0, 0), (rim, rim), (rim, rim)), "edge")
        # Or a body in a corner would be padded out into a plain.
        wider[:, [[0], [-1]], [0, -1]] = self.ground.min()
        return _in_windows(np.maximum, _in_windows(np.minimum, wider, _WIDEST_BODY), _WIDEST_BODY)


def roughness(ground: Floats) -> Floats:
    """How much the ground varies around each tile, which bounds what subtracting it can leave behind at an edge."""
    wider = np.pad(ground, ((0, 0), (1, 1), (1, 1)), "edge")
    return _in_windows(np.maximum, wider, 3) - _in_windows(np.minimum, wider, 3)


def _in_windows(extreme: np.ufunc, grid: Floats, size: int) -> Floats:
    for axis in (1, 2):
        grid = extreme.reduce(np.moveaxis(sliding_window_view(grid, size, axis), -1, 0))
    return grid


def measure_tiles(volume: Floats) -> Tiles:
    """Measure ground and noise from low quantiles, which fibres and debris leave alone."""
    samples = _SAMPLES[len(volume) > 1]
    z, y, x = (_sample_rows(n, size, count) for n, size, count in zip(volume.shape, TILE, samples, strict=True))
    shape = (len(z), len(y), len(x), int(np.prod(samples)))
    values, differences = np.empty(shape, np.float32), np.empty(shape, np.float32)

    def sort_tiles(span: tuple[int, int]) -> None:
        part = slice(*span)
        _gather(volume, z[part], y, x, values[part], differences[part])
        values[part].sort()
        differences[part].sort()

    in_threads(sort_tiles, spans(len(z), thread_count()))
    quartile = shape[-1] // 4
    noise = differences[..., quartile] / _SMALL_DIFFERENCE
    # Padding and masks are constant. Few noisy tiles among many partly constant ones are dense arbors in a mask.
    noisy, varied = noise > 0, values[..., 0] < values[..., -1]
    if noisy.sum() <= varied.sum() / 4:
        return Tiles(values[..., quartile], noise, 0.0)
    typical = float(np.median(noise[noisy]))
    ground = values[..., quartile] + _LOWER_QUARTILE * np.minimum(noise, typical)
    return Tiles(np.where(noisy, ground, np.maximum(ground, np.median(ground[noisy]))), noise, typical)


def photon_height(volume: Array) -> float:
    """The height of lone pixels on a flat ground, or 0 if they are rare. Quantiles do not see such sparse noise."""
    if min(volume.shape[1:]) < 3:
        return 0.0
    step = max(int(np.sqrt(volume[:: len(volume) // 4 + 1].size / 20_000)), 1)
    patches = sliding_window_view(volume[:: len(volume) // 4 + 1], (3, 3), (1, 2))[:, ::step, ::step].reshape(-1, 9)
    around = np.delete(patches, 4, axis=1).T.astype(np.float32, order="C")
    heights = (patches[:, 4] - around[0])[around.min(axis=0) == around.max(axis=0)]
    return float(np.quantile(heights[heights > 0], 0.75)) if np.sum(heights > 0) > 0.001 * len(patches) else 0.0


def _sample_rows(size: int, tile: int, count: int) -> Ints:
    """For each tile along an axis, the indices of its evenly spread samples."""
    tiles = max(round(size / tile), 1)
    return ((np.arange(tiles * count) + 0.5) * size / (tiles * count)).astype(np.int64).reshape(tiles, count)


@kernel
def _gather(volume: Array, zs: Array, ys: Array, xs: Array, values: Array, differences: Array) -> None:
    height, width = volume.shape[1:]
    for a in range(len(zs)):
        for b in range(len(ys)):
            for c in range(len(xs)):
                k = 0
                for z in zs[a]:
                    for y in ys[b]:
                        y2 = y + LAG if y + LAG < height else max(y - LAG, 0)
                        for x in xs[c]:
                            x2 = x + LAG if x + LAG < width else max(x - LAG, 0)
                            values[a, b, c, k] = volume[z, y, x]
                            differences[a, b, c, k] = abs(volume[z, y, x] - volume[z, y2, x2])
                            k += 1


def tile_of(indices: Ints, shape: tuple[int, ...], grid: tuple[int, ...]) -> tuple[Ints, ...]:
    """The tile that holds each of the (n, 3) voxels, as an index into a `Tiles` array."""
    return tuple(indices[:, axis].astype(np.int64) * grid[axis] // shape[axis] for axis in range(3))


def subtract_ground(volume: Floats, ground: Floats) -> Floats:
    """Subtract the tiles' values in place, interpolated linearly. Returns the largest value left in each row."""
    (z0, z1, wz), (y0, y1, wy), (x0, x1, wx) = map(_between_tiles, volume.shape, ground.shape, strict=True)
    rows = np.ascontiguousarray(ground[..., x0] * (1 - wx) + ground[..., x1] * wx, np.float32)
    tops = np.empty(volume.shape[:2], np.float32)

    def subtract(span: tuple[int, int]) -> None:
        for z in range(*span):
            _subtract_plane(volume[z], rows[z0[z]] * (1 - wz[z]) + rows[z1[z]] * wz[z], y0, y1, wy)
            volume[z].max(axis=1, out=tops[z])

    in_threads(subtract, spans(len(volume), thread_count()))
    return tops


def _between_tiles(size: int, tiles: int) -> tuple[Ints, Ints, Floats]:
    place = np.clip((np.arange(size) + 0.5) * tiles / size - 0.5, 0, tiles - 1)
    low = place.astype(np.int64)
    return low, np.minimum(low + 1, tiles - 1), (place - low).astype(np.float32)


@kernel
def _subtract_plane(plane: Array, rows: Array, low: Array, high: Array, weights: Array) -> None:
    for y in range(len(plane)):
        row, a, b, weight = plane[y], rows[low[y]], rows[high[y]], weights[y]
        for x in range(len(row)):
            row[x] -= a[x] + weight * (b[x] - a[x])
