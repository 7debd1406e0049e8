"""Follow a wavy sheet through an image, as a height over a plane."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from nervure.core.arrays import Array, Bools, Floats, Ints
from nervure.core.image import Image
from nervure.core.kernels import kernel
from nervure.imaging.filters import gaussian
from nervure.imaging.sampling import sample
from nervure.skin.epidermis import Geometry
from nervure.skin.ground import coarsen
from nervure.skin.surfaces import Surface

# µm between columns along a section, through its planes and from above, and between the samples of a column.
ALONG, THROUGH, FROM_ABOVE, UP = 1.5, 3.0, 2.6, 1.0
STEEPEST = 5.0  # the largest slope of a sheet
# Going a µm out of the way costs this share of what a µm of clear sheet earns.
DETOUR = 0.2
BAND_SCALE = 12.0  # µm of blur, which makes a straight band of a wavy junction


@dataclass(frozen=True, eq=False)
class Columns:
    """An (a, b, h) grid whose last axis runs across the skin's layers. `steps` has a row (x, y, z) for each axis."""

    geometry: Geometry
    origin: Floats
    steps: Floats
    shape: tuple[int, ...]

    @classmethod
    def over(cls, image: Image, geometry: Geometry, direction: Floats | None = None) -> Columns:
        """Cover an image. In a section the columns run in `direction`, by default across its bright band."""
        low, high = image.bounds
        if geometry == "above":
            axes, wanted = np.eye(3), np.array([FROM_ABOVE, FROM_ABOVE, UP])
        else:
            x, y = (across_band(image) if direction is None else direction / np.linalg.norm(direction))[:2]
            axes, wanted = np.array([(-y, x, 0), (0, 0, 1), (x, y, 0)]), np.array([ALONG, THROUGH, UP])
        sides = np.abs(axes) @ (high - low)
        shape = np.maximum(np.rint(sides / wanted), [2, 1, 4]).astype(int)
        shape[1] = shape[1] if image.ndim == 3 else 1
        steps = axes * (sides / shape)[:, None]
        return cls(geometry, (low + high) / 2 - (shape - 1) / 2 @ steps, steps, tuple(shape.tolist()))

    @property
    def sizes(self) -> Floats:
        return np.asarray(np.linalg.norm(self.steps, axis=1))

    def reversed(self) -> Columns:
        origin = self.origin + (self.shape[2] - 1) * self.steps[2]
        return replace(self, origin=origin, steps=self.steps * [[1], [1], [-1]])

    def place(self, heights: Floats) -> Floats:
        """The (a, b, 3) positions of a height in each column, counted in samples."""
        return np.asarray(self.origin + np.dstack([*np.indices(self.shape[:2]), heights]) @ self.steps)

    def read(self, image: Image) -> tuple[Floats, Bools]:
        """Sample a float32 image, and tell which samples lie in it. The others repeat its border."""
        gaps = np.abs(self.steps[:2]).max(axis=0)[::-1] / image.spacing
        smooth = replace(image, pixels=gaussian(image.volume, np.sqrt(np.maximum(gaps**2 - 1, 0) / 8)))
        values, inside = np.empty(self.shape, np.float32), np.empty(self.shape, bool)
        feet, rises = self.place(np.zeros(self.shape[:2])), np.arange(self.shape[2])[:, None] * self.steps[2]
        rows = max(100_000 // (self.shape[1] * self.shape[2]), 1)
        for part in (slice(start, start + rows) for start in range(0, len(values), rows)):
            places = feet[part, :, None] + rises
            values[part], inside[part] = sample(smooth, places), is_inside(image, places)
        return values, inside

    def surface(self, heights: Floats, keep: Bools) -> Surface:
        """The kept columns of a sheet."""
        points = self.place(heights)
        along = np.gradient(points, axis=0)
        through = np.gradient(points, axis=1) if self.shape[1] > 1 else self.steps[1]
        normals = np.cross(along, through) * np.sign(np.linalg.det(self.steps))
        normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
        if self.geometry == "above":
            weights = np.full(keep.shape, self.sizes[:2].prod())
        else:
            # The length is a mean over the planes that hold tissue.
            planes = keep.sum(axis=1)
            weights = np.linalg.norm(along, axis=-1) / (np.median(planes[planes > 0]) if keep.any() else 1)
        strands = np.repeat(np.arange(self.shape[1]), self.shape[0])
        points, normals = (each.swapaxes(0, 1).reshape(-1, 3) for each in (points, normals))
        return Surface(points, normals, weights.T.ravel(), strands).select(keep.T.ravel())


def is_inside(image: Image, places: Floats) -> Bools:
    low, high = image.bounds
    inside = np.ones(places.shape[:-1], bool)
    for axis in range(image.ndim):
        inside &= (places[..., axis] >= low[axis]) & (places[..., axis] <= high[axis])
    return inside


def _structure(image: Image, scale: float) -> Floats:
    """The sum of the outer products of the gradients, in (x, y, z)."""
    small = coarsen(image, scale / 1.5)
    smooth = gaussian(small.volume, scale / small.spacing)
    slopes = [
        np.gradient(smooth, small.spacing[axis], axis=axis).ravel() if smooth.shape[axis] > 1 else 0 * smooth.ravel()
        for axis in (2, 1, 0)
    ]
    return np.asarray(np.array(slopes, float) @ np.array(slopes, float).T)


def across_band(image: Image) -> Floats:
    """The direction in the xy plane in which an image changes most."""
    flat = Image(image.volume.mean(axis=0), image.voxel_size[:2])
    x, y = np.linalg.eigh(_structure(flat, BAND_SCALE)[:2, :2])[1][:, 1]
    return np.array([-x, -y, 0] if y > 0 else [x, y, 0])


def geometry_of(image: Image) -> Geometry:
    """Whether a membrane, or the edge of a mask, faces along z or lies across the planes."""
    if image.ndim == 2:
        return "section"
    tensor = _structure(image, 3.0)
    return "above" if tensor[2, 2] > np.linalg.eigvalsh(tensor[:2, :2])[1] else "section"


def best_sheet(scores: Floats, sizes: Floats, detour: float | Floats = DETOUR) -> Ints:
    """The height in each column that gathers the most score, about 1 on a clear sheet, for the least detour.

    `detour` may differ from sample to sample. Exact for one row of columns. For several, each sample's best total
    along the first axis is its score along the second, as in semi-global matching.
    """
    used = np.flatnonzero((scores > 0).any(axis=(0, 1)))
    first, last = (used[0], used[-1]) if len(used) else (0, 0)
    total, tolls = (
        np.array(each[..., first : last + 1], np.float32, order="C") for each in np.broadcast_arrays(scores, detour)
    )
    for axis in (0, 1):
        if total.shape[0] > 1:
            rises = np.arange(int(STEEPEST * sizes[axis] / sizes[2]) + 1) * sizes[2] / sizes[axis]
            total = _best_totals(total, tolls, (np.hypot(1, rises) - 1).astype(np.float32))
            # Capped, so that a row which went astray can be outvoted by its neighbours.
            total = np.maximum(total - total.max(axis=2, keepdims=True), np.float32(-3))
        total, tolls = (np.ascontiguousarray(each.swapaxes(0, 1)) for each in (total, tolls))
    return np.asarray(first + total.argmax(axis=2))


@kernel
def _best_totals(scores: Array, tolls: Array, extras: Array) -> Array:
    """A step that rises by k samples costs `extras[k]` times the larger toll of its two ends."""
    count, rows, height = scores.shape
    totals, best, reached = scores.copy(), np.empty(height, np.float32), np.empty(height, np.float32)
    for row in range(rows):
        for backwards in range(2):
            best.fill(0)
            for step in range(count):
                at = count - 1 - step if backwards else step
                here, there = tolls[at, row], tolls[max(at - 1, 0) if backwards else min(at + 1, count - 1), row]
                peak = best.max()
                for h in range(height):
                    totals[at, row, h] += best[h] - peak
                    reached[h] = best[h] = best[h] - peak + scores[at, row, h]
                for rise in range(1, min(len(extras), height)):
                    above, below, extra = best[rise:], reached[rise:], extras[rise]
                    up, down = there[rise:], here[rise:]
                    for h in range(height - rise):
                        above[h] = max(above[h], reached[h] - extra * max(here[h], up[h]))
                    for h in range(height - rise):
                        best[h] = max(best[h], below[h] - extra * max(down[h], there[h]))
    return totals


def at_heights(values: Array, heights: Array) -> Array:
    """The nearest sample of each column to (a, b) or (a, b, k) heights."""
    rows = np.clip(np.rint(heights), 0, values.shape[2] - 1).astype(int)
    return np.take_along_axis(values, np.atleast_3d(rows), axis=2).reshape(heights.shape)


def crest(strength: Floats, heights: Array, reach: int) -> Floats:
    """Move each height to the centre of the upper half of the peak within `reach` samples of it."""
    near = np.rint(heights)[..., None] + np.arange(-reach, reach + 1)
    values = at_heights(strength, near)
    mass = np.maximum(values - values.max(axis=2, keepdims=True) / 2, 1e-12)
    return np.asarray((near * mass).sum(axis=2) / mass.sum(axis=2))


def fair(heights: Floats, weights: Floats, sizes: Floats, scale: float) -> Floats:
    """A thin-plate spline that smooths over about `scale` µm, and bends least where the weights are zero."""
    a, b = ((2 - 2 * np.cos(np.pi * np.arange(n) / n)) / step**2 for n, step in zip(heights.shape, sizes, strict=False))
    bending = a[:, None] + b
    # A little tension keeps the spline from swinging out in a wide gap.
    stiffness = scale**4 * bending**2 + 0.01 * scale**2 * bending

    def filtered(values: Floats, gain: Floats) -> Floats:
        return np.asarray(fft.idctn(fft.dctn(values, norm="ortho") * gain, norm="ortho"))

    # Conjugate gradients, preconditioned by the solution for even weights.
    fit = filtered(heights, 1 / (1 + stiffness))
    rest = weights * (heights - fit) - filtered(fit, stiffness)
    way, before = np.zeros_like(fit), 1.0
    for _ in range(150):
        guess = filtered(rest, 1 / (1 + stiffness))
        size = float((rest * guess).sum())
        if size < 1e-8 * fit.size:
            break
        way, before = guess + size / before * way, size
        change = weights * way + filtered(way, stiffness)
        stride = size / float((way * change).sum())
        fit, rest = fit + stride * way, rest - stride * change
    return fit
