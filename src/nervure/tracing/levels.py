"""Bring an image to the fibres' scale, and measure what counts as noise and as bright in it."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from nervure.core.arrays import Floats, Ints, set_fields
from nervure.core.image import Image
from nervure.core.kernels import in_threads
from nervure.imaging.background import measure_tiles, photon_height, roughness, subtract_ground, tile_of
from nervure.imaging.filters import bin_image, gaussian, gaussian_taps
from nervure.tracing.profiles import Profiles, crests, measure_profiles

# µm. Fibres are about a micrometre wide in the light microscope; finer pixels than these only add noise.
FINEST_UNIT = 0.3
COARSEST_BIN = 0.38
# Axial distances count for this much, since the point-spread function is longer along z.
AXIAL = 0.6
SQUASH = np.array([1, 1, AXIAL])
# Units. Enough to round off the pixel grid; it grows, at most to twice this, until fibres are CLEAN times the noise.
BLUR = 0.8
CLEAN = 42.0
# A fibre stands out from its flanks by this many standard deviations of noise, and this share of the brightness.
SIGNIFICANT = 2.8
VISIBLE = 0.10
# Units. Faint ridges are thin; only above WIDE times the brightness is any width believed.
THIN_REACH = 6.0
WIDE_REACH = 100.0
WIDE = 0.6
# Bright tissue is up to this many times noisier than the rest; a dense arbor only seems more so.
NOISIEST = 3.0


@dataclass(frozen=True)
class Tally:
    """Weighted values, reduced to a few that have the same quantiles, so that those of blocks can be pooled."""

    values: Floats
    weights: Floats

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> Tally:
        if not len(values):
            return cls(np.empty(0), np.empty(0))
        shares, weights = (np.arange(101) + 0.5) / 101, weights.astype(float)
        kept = np.quantile(values, shares, weights=weights, method="inverted_cdf")
        return cls(kept, np.full(len(kept), weights.sum() / len(kept)))

    @classmethod
    def pool(cls, parts: Sequence[Tally]) -> Tally:
        return cls.of(
            np.concatenate([[], *(p.values for p in parts)]), np.concatenate([[], *(p.weights for p in parts)])
        )

    @property
    def median(self) -> float:
        return float(self.values[len(self.values) // 2]) if len(self.values) else 0.0


@dataclass(frozen=True)
class Levels:
    """What is estimated from the whole image, and shared by its blocks. Intensities are those after the blur.

    Attributes
    ----------
    blur : float
        The Gaussian's lateral standard deviation, in units.
    noise : float
        The background's typical standard deviation.
    peaks, ridges : Tally
        The heights of the tiles' maxima, and the contrasts of thin structures. The higher weigh more, so that
        many faint specks do not outvote the fibres.
    """

    blur: float
    noise: float
    peaks: Tally
    ridges: Tally

    @classmethod
    def pool(cls, blocks: Sequence[Levels]) -> Levels:
        """The levels of an image, from those of its blocks at one blur."""
        filled = [block for block in blocks if block.noise or block.peak] or blocks
        noise = float(np.median([block.noise for block in filled]))
        peaks, ridges = Tally.pool([b.peaks for b in blocks]), Tally.pool([b.ridges for b in blocks])
        return cls(blocks[0].blur, noise, peaks, ridges)

    @property
    def peak(self) -> float:
        """The height of the bright structures, cell bodies included."""
        return self.peaks.median

    @property
    def brightness(self) -> float:
        """The typical contrast of a fibre. Where all are thick, ripples on them must not set it."""
        return max(self.ridges.median or self.peak, self.peak / 20)

    @property
    def needed_blur(self) -> float:
        """Blurring twice as far halves the noise, but dims thin fibres too; the root is the compromise."""
        shortfall = CLEAN * self.noise / self.brightness if self.brightness else 4.0
        return self.blur * float(np.clip(np.sqrt(shortfall), 1, 2))


@dataclass(frozen=True)
class Working:
    """The working image: binned, blurred, in float32, with its ground at zero."""

    image: Image
    levels: Levels
    noise: Floats  # by tile
    roughness: Floats  # of the ground, by tile
    tops: Floats  # the largest value of each row

    @property
    def unit(self) -> float:
        """The tracer's unit of length, in µm."""
        return unit_of(self.image.spacing)

    def noise_at(self, indices: Ints) -> Floats:
        return self.noise[tile_of(indices, self.image.volume.shape, self.noise.shape)]

    def threshold(self, indices: Ints) -> Floats:
        """The contrast at which a ridge at each of these voxels starts to count."""
        return np.asarray(
            np.maximum(SIGNIFICANT * self.noise_at(indices), VISIBLE * self.levels.brightness), np.float32
        )

    def bright(self, indices: Ints) -> Floats:
        """The value above which a structure at each of these voxels is believed, however wide it is."""
        uneven = self.roughness[tile_of(indices, self.image.volume.shape, self.roughness.shape)]
        return np.maximum(uneven, WIDE * self.levels.brightness)

    def profiles(self, indices: Ints) -> Profiles:
        volume = self.image.volume
        values = volume[tuple(indices.T)]
        reach = np.where(values > self.bright(indices), WIDE_REACH, THIN_REACH) * self.unit
        reach[values < self.threshold(indices) / 2] = 0
        return measure_profiles(volume, indices, self.image.spacing, reach)


def bin_factors(spacing: Floats) -> Ints:
    return np.asarray(np.maximum(COARSEST_BIN / spacing, 1), int)


def unit_of(spacing: Floats) -> float:
    return max(float(spacing[1:].max()), FINEST_UNIT)


def prepare(image: Image, levels: Levels | None = None, blur: float | None = None) -> Working:
    """Make the working image. `levels` are measured unless given, and the blur follows the noise unless given."""
    binned = bin_image(image, bin_factors(image.spacing))
    work = _flatten(binned, levels.blur if levels else blur or BLUR, levels)
    if levels or blur or (needed := work.levels.needed_blur) == BLUR:
        return work
    del work
    return _flatten(binned, needed, None)


def _flatten(image: Image, blur: float, known: Levels | None) -> Working:
    sigma = np.where(np.array(image.volume.shape) > 1, blur * unit_of(image.spacing) / SQUASH[::-1] / image.spacing, 0)
    volume = gaussian(image.volume, sigma)
    tiles = measure_tiles(volume)
    broad = tiles.broad_ground
    if known:
        levels = known
    else:
        # It takes three photons in one place to be significant.
        photon = photon_height(image.volume) * np.prod([gaussian_taps(s)[0] for s in sigma])
        noise = max(tiles.typical_noise, 3 * float(photon) / SIGNIFICANT)
        levels = Levels(blur, noise, _peaks(volume, broad, noise), Tally.pool([]))
    # A cell body or a thick trunk can fill whole tiles, and is not ground.
    ground = np.where(tiles.ground < broad + max(levels.peak / 4, 6 * levels.noise), tiles.ground, broad)
    tops = subtract_ground(volume, ground)
    local_noise = np.clip(tiles.local_noise, levels.noise, NOISIEST * levels.noise)
    flat = copy(image)  # not a new Image, whose search for NaN would be one more pass over the volume
    set_fields(flat, pixels=volume.reshape(image.shape))
    work = Working(flat, levels, local_noise, roughness(ground), tops)
    return work if known else replace(work, levels=replace(levels, ridges=_ridges(work)))


def _peaks(volume: Floats, ground: Floats, noise: float) -> Tally:
    planes, tops, lefts = (-(-np.arange(n) * size // n) for n, size in zip(ground.shape, volume.shape, strict=True))

    def tile_maxima(slab: Floats) -> Floats:
        rows = np.array([band.max(axis=(0, 1)) for band in np.split(slab, tops[1:], axis=1)])
        return np.maximum.reduceat(rows, lefts, axis=1)

    heights = np.array(in_threads(tile_maxima, np.split(volume, planes[1:])), float) - ground
    # The second term is float32's rounding, which is all the "signal" that a constant image has.
    heights = heights[heights > 6 * noise + 1e-5 * np.abs(ground)]
    return Tally.of(heights, heights**2)


def _ridges(work: Working) -> Tally:
    levels, volume = work.levels, work.image.volume
    floor = max(5 * levels.noise, 0.02 * levels.peak) if levels.peak else np.inf
    indices = crests(volume, work.tops, floor)
    found = measure_profiles(volume, indices, work.image.spacing, np.full(len(indices), THIN_REACH * work.unit))
    needed = np.maximum(5 * work.noise_at(indices), 0.3 * volume[tuple(indices.T)])
    thin = found.contrast[found.contrast > needed].astype(float)
    return Tally.of(thin, thin**1.25)
