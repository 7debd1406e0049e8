"""Pixels with their place in space."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from nervure.core.arrays import Array, Floats, set_fields
from nervure.core.errors import InputError


@dataclass(frozen=True, eq=False)
class Image:
    """One channel of one time point.

    Parameters
    ----------
    pixels : (z, y, x) or (y, x) array
        Real numbers of any type. A stack of one plane becomes a 2D image.
    voxel_size : (x, y, z) or (x, y)
        In µm. Note the order: coordinates are (x, y, z) everywhere outside pixel arrays.
    origin : (x, y, z)
        The centre of the first voxel, in µm.
    """

    pixels: Array
    voxel_size: Sequence[float]
    origin: Sequence[float] = (0.0, 0.0, 0.0)

    def __post_init__(self) -> None:
        pixels = np.asarray(self.pixels)
        if pixels.ndim == 3 and len(pixels) == 1:
            pixels = pixels[0]
        if pixels.ndim not in (2, 3) or not pixels.size or pixels.dtype.kind not in "buif":
            raise InputError(
                f"an image is a (y, x) or (z, y, x) array of real numbers, not {pixels.dtype} {pixels.shape}"
            )
        if pixels.dtype.kind == "f" and (
            bad := sum(part.size - np.count_nonzero(np.isfinite(part)) for part in pixels)
        ):
            raise InputError(f"{bad} pixels are NaN or infinite; replace them with the background level")
        size = tuple(float(step) for step in np.ravel(self.voxel_size))
        if not pixels.ndim <= len(size) <= 3 or not all(0 < step < np.inf for step in size):
            axes = "X,Y,Z" if pixels.ndim == 3 else "X,Y"
            raise InputError(f"this image needs a voxel size {axes} of positive numbers in µm, not {size}")
        origin = (*map(float, self.origin), 0.0)[:3]
        if len(origin) < 3 or not np.isfinite(origin).all():
            raise InputError(f"an image's origin is a finite (x, y, z), not {self.origin}")
        set_fields(self, pixels=pixels, voxel_size=size[: pixels.ndim], origin=origin)

    @property
    def ndim(self) -> int:
        return self.pixels.ndim

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.shape

    @property
    def volume(self) -> Array:
        """The pixels as (z, y, x), with one plane for a 2D image, so that 2D and 3D share their code."""
        return self.pixels if self.ndim == 3 else self.pixels[None]

    @property
    def spacing(self) -> Floats:
        """The voxel size in the (z, y, x) order of `volume`. A 2D image's z step is set to its y step."""
        x, y, *z = self.voxel_size
        return np.array([z[0] if z else y, y, x])

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        """The low and high (x, y, z) corners of the imaged region, half a voxel beyond the outer centres."""
        return self.to_world(np.full(3, -0.5)), self.to_world(np.array(self.volume.shape) - 0.5)

    def to_world(self, indices: ArrayLike) -> Floats:
        """Convert (..., 3) indices into `volume`, whole or not, to (x, y, z) in µm."""
        world: Floats = (np.asarray(indices) * self.spacing)[..., ::-1] + np.array(self.origin)
        return world

    def to_index(self, positions: ArrayLike) -> Floats:
        """Convert (..., 3) positions (x, y, z) in µm to fractional indices into `volume`."""
        indices: Floats = (np.asarray(positions) - np.array(self.origin))[..., ::-1] / self.spacing
        return indices

    def crop(self, low: Sequence[int] | Array, high: Sequence[int] | Array) -> Image:
        """The block of `volume` from index `low` up to `high`, clipped to the image, in its true place."""
        start = np.maximum(low, 0)
        block = self.volume[tuple(map(slice, start, high, strict=True))]
        return Image(block, self.spacing[::-1].tolist(), self.to_world(start).tolist())

    def project(self) -> Image:
        """The maximum along z."""
        return Image(self.volume.max(axis=0), self.voxel_size[:2], self.origin[:2])
