"""Dense filters on (z, y, x) volumes."""

import numpy as np
from numpy.typing import ArrayLike

from nervure.core.arrays import Array, Floats
from nervure.core.image import Image
from nervure.core.kernels import in_threads, kernel, spans, thread_count

# The dtypes that microscopes write are read in place; each further one would cost a compilation.
_NATIVE = (np.dtype(np.uint8), np.dtype(np.uint16), np.dtype(np.float32))


def kernel_ready(pixels: Array) -> Array:
    """A read-only view of the pixels, or a float32 copy if kernels are not compiled for their type or layout."""
    view = np.ascontiguousarray(pixels, pixels.dtype if pixels.dtype in _NATIVE else np.float32).view()
    view.flags.writeable = False
    return view


def gaussian(volume: Array, sigma: ArrayLike) -> Floats:
    """Blur a (z, y, x) volume into float32, with `sigma` in voxels for each axis and mirrored borders."""
    source = kernel_ready(volume)
    taps = [gaussian_taps(s if n > 1 else 0.0) for s, n in zip(np.broadcast_to(sigma, 3), source.shape, strict=True)]
    mirrors = [np.pad(np.arange(n), len(t) - 1, "symmetric") for t, n in zip(taps, source.shape, strict=True)]
    out = np.empty(source.shape, np.float32)
    (tz, ty, tx), (mz, my, mx) = taps, mirrors
    in_threads(lambda span: _blur(source, tz, ty, tx, mz, my, mx, *span, out), spans(len(out), thread_count()))
    return out


def gaussian_taps(sigma: float) -> Floats:
    """The centre and one side of a Gaussian that reaches three standard deviations."""
    taps = np.exp(-0.5 * (np.arange(int(3 * sigma + 0.5) + 1) / max(sigma, 1e-6)) ** 2)
    return np.asarray(taps / (2 * taps.sum() - 1), np.float32)


@kernel
def _blur(
    source: Array, tz: Array, ty: Array, tx: Array, mz: Array, my: Array, mx: Array, start: int, stop: int, out: Array
) -> None:
    """One plane at a time, so that all three passes stay in the cache."""
    height, width = source.shape[1:]
    rz, ry, rx = len(tz) - 1, len(ty) - 1, len(tx) - 1
    plane, padded = np.empty((height, width), np.float32), np.empty(width + 2 * rx, np.float32)
    middle = padded[rx : rx + width]
    for z in range(start, stop):
        for y in range(height):
            row, centre, weight = plane[y], source[z, y], tz[0]
            for x in range(width):
                row[x] = weight * np.float32(centre[x])
            for k in range(1, rz + 1):
                below, above, weight = source[mz[z + rz - k], y], source[mz[z + rz + k], y], tz[k]
                for x in range(width):
                    row[x] += weight * (np.float32(below[x]) + np.float32(above[x]))
        for y in range(height):
            row, weight = plane[y], ty[0]
            for x in range(width):
                middle[x] = weight * row[x]
            for k in range(1, ry + 1):
                a, b, weight = plane[my[y + ry - k]], plane[my[y + ry + k]], ty[k]
                for x in range(width):
                    middle[x] += weight * (a[x] + b[x])
            for k in range(rx):
                padded[k], padded[rx + width + k] = middle[mx[k]], middle[mx[rx + width + k]]
            row, weight = out[z, y], tx[0]
            for x in range(width):
                row[x] = weight * middle[x]
            for k in range(1, rx + 1):
                a, b, weight = padded[rx - k :], padded[rx + k :], tx[k]
                for x in range(width):
                    row[x] += weight * (a[x] + b[x])


def bin_image(image: Image, factors: ArrayLike) -> Image:
    """Average blocks of (z, y, x) `factors` voxels. Blocks at the far borders average what they have."""
    volume = image.volume
    steps = np.minimum(np.broadcast_to(factors, 3), np.maximum(np.array(volume.shape) // 2, 1))
    if (steps == 1).all():
        return image
    fz, fy, fx = steps.tolist()
    counts = [np.bincount(np.arange(n) // f).astype(np.float32) for n, f in zip(volume.shape, steps, strict=True)]
    out = np.zeros([len(count) for count in counts], np.float32)
    area = np.outer(counts[1], counts[2])

    def bin_plane(z: int) -> None:
        rows = np.zeros((out.shape[1], volume.shape[2]), np.float32)
        for plane in volume[z * fz : (z + 1) * fz]:
            for k in range(fy):
                rows[: len(plane[k::fy])] += plane[k::fy]
        for k in range(fx):
            out[z, :, : rows[:, k::fx].shape[1]] += rows[:, k::fx]
        out[z] /= area * counts[0][z]

    in_threads(bin_plane, range(len(out)))
    return Image(out, (image.spacing * steps)[::-1].tolist(), image.to_world((steps - 1) / 2).tolist())
