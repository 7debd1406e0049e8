"""The shaft beside a spine: its light, to be subtracted, and its radius and dye, to measure the spine against."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product

import numpy as np

from nervure.core.arrays import Bools, Floats, Ints
from nervure.core.image import Image
from nervure.imaging.sampling import sample_volume
from nervure.spines.dendrites import Dendrites
from nervure.spines.optics import Optics

# µm along the shaft. Spines cover less than half of these cuts at any one place, so the median is the bare shaft.
CUTS = np.linspace(-2, 2, 11)
HALF_WIDTH = 2.2  # µm; holds the thickest spiny shafts and some background
MISS = (0.6, 1.25)  # µm across and in depth by which a backbone may miss its shaft
RADII = np.geomspace(0.15, 2.0, 64)  # µm, of the cylinders that are fitted
# The blurs that are tried, from an oil objective to two photons in vivo, and a shaft's peak over the clipping level.
PSF_XY, PSF_RATIOS, HAZES = (
    np.geomspace(0.07, 0.4, 15).tolist(),
    (1.8, 2.3, 3.0, 3.8, 4.8, 6.0),
    (0.0, 0.15, 0.3, 0.45, 0.6),
)
OVEREXPOSURES = (1.0, 1.4, 2.0, 3.0)
# Under a wide blur a thin bright shaft looks like a thick dim one. The usual radius of spiny shafts then decides: in
# µm, with the standard deviation of its logarithm, against a section that counts as FREEDOM independent values.
USUAL_RADIUS, RADIUS_SPREAD, FREEDOM = 0.45, 0.35, 6


@dataclass(frozen=True, eq=False)
class ShaftProfiles:
    """Median cross-sections of shafts: `values[n, i, j]` lies at `depth[i]` and `across[j]` µm from the backbone."""

    values: Floats
    depth: Floats
    across: Floats

    @classmethod
    def cut(cls, image: Image, dendrites: Dendrites, numbers: Ints, positions: Floats) -> ShaftProfiles:
        step, step_z = max(float(image.spacing[1:].min()), 0.12), max(image.spacing[0], 0.35)
        across = _symmetric(HALF_WIDTH, step)
        depth = _symmetric(max(1.6, 3 * step_z), step_z) if image.ndim == 3 else np.zeros(1)
        # Near an end the cuts move inwards, or the end's own cut would fill half of them.
        lengths = dendrites.lengths[numbers]
        half = np.minimum(lengths / 2, CUTS[-1])
        places = numbers[:, None], np.clip(positions, half, lengths - half)[:, None] + np.outer(half / CUTS[-1], CUTS)
        axes = (dendrites.frames(*places)[..., ::-1] / image.spacing)[:, :, None, None]
        centres = image.to_index(dendrites.at(*places))[:, :, None, None]
        indices = centres + depth[:, None, None] * axes[..., 2, :] + across[:, None] * axes[..., 1, :]
        return cls(np.median(sample_volume(image.volume, indices), axis=1).astype(np.float32), depth, across)

    def at(self, rows: Ints, depth: Floats, across: Floats) -> Floats:
        """The light of these sections at these offsets in µm. All three arguments broadcast."""
        levels = np.interp(depth, self.depth, np.arange(len(self.depth)))
        columns = (across - self.across[0]) / (self.across[1] - self.across[0])
        return sample_volume(self.values, np.stack(np.broadcast_arrays(rows, levels, columns), axis=-1))

    @cached_property
    def backgrounds(self) -> Floats:
        """The lower of the two sides' levels, since the other may hold a neighbour."""
        return np.asarray(
            np.minimum(*(np.median(side, axis=(1, 2)) for side in (self.values[..., :3], self.values[..., -3:])))
        )

    @cached_property
    def centres(self) -> Floats:
        """The (n, 2) depth and across of each shaft's axis, which a line drawn by hand misses."""
        light = self.values - self.backgrounds[:, None, None]
        near = light * np.exp(-0.5 * (self.across / MISS[0]) ** 2 - 0.5 * (self.depth[:, None] / MISS[1]) ** 2)
        peaks = np.unravel_index(near.reshape(len(near), -1).argmax(axis=1), near.shape[1:])
        core = np.maximum(light - 0.5 * light[np.arange(len(light)), *peaks][:, None, None], 0) + 1e-30
        # Only the run of bright columns around the peak belongs to this shaft.
        runs = (core.max(axis=1) <= 1e-30).cumsum(axis=1)
        core = core.astype(float) * (runs == runs[np.arange(len(runs)), peaks[1], None])[:, None]
        return np.asarray(
            np.column_stack([core.sum(axis=2) @ self.depth, core.sum(axis=1) @ self.across])
            / core.sum(axis=(1, 2))[:, None]
        )

    @cached_property
    def quadrants(self) -> Floats:
        """Each section centred, folded about both axes and flattened."""
        depth, across = self.depth[self.depth >= 0, None], self.across[self.across >= 0]
        rows, (up, aside) = np.arange(len(self.values))[:, None, None], self.centres.T[..., None, None]
        folds = [self.at(rows, up + a * depth, aside + b * across) for a in (-1, 1) for b in (-1, 1)]
        return np.median(folds, axis=0).reshape(len(self.values), -1)

    def clipped(self, ceiling: float) -> Bools:
        return np.asarray(self.quadrants[:, 0] - self.backgrounds >= 0.95 * (ceiling - self.backgrounds))

    def fit(self, optics: Optics, ceiling: float) -> tuple[Floats, Floats, Floats]:
        """The radius and dye of the blurred cylinder behind each section (posterior means), and the cost of the fit."""
        shapes = optics.cylinders(RADII, self.across[self.across >= 0], self.depth[self.depth >= 0])
        shapes, clipped = shapes.reshape(len(RADII), -1), self.clipped(ceiling)
        gains = np.array(OVEREXPOSURES if clipped.any() else OVEREXPOSURES[:1])[:, None] / shapes[:, 0]
        models = np.minimum(gains[..., None] * shapes, 1).reshape(-1, shapes.shape[1])
        models, data = (rows - rows.mean(axis=1, keepdims=True) for rows in (models, self.quadrants.astype(float)))
        products, norms = data @ models.T, (models**2).sum(axis=1)
        misfits = 1 - np.maximum(products, 0) ** 2 / norms / np.maximum((data**2).sum(axis=1, keepdims=True), 1e-300)
        radii = np.tile(np.log(RADII), len(gains))
        costs = FREEDOM / 2 * np.log(misfits + 1e-4) + 0.5 * ((radii - np.log(USUAL_RADIUS)) / RADIUS_SPREAD) ** 2
        costs[~clipped, len(RADII) :] = np.inf
        least = costs.min(axis=1)
        weights = np.exp(least[:, None] - costs)
        weights /= weights.sum(axis=1, keepdims=True)
        dye = np.log(np.maximum(products, 1e-300) / norms * gains.ravel())
        return np.exp(weights @ radii), np.exp((weights * dye).sum(axis=1)), least


def estimate_optics(sections: ShaftProfiles, ceiling: float) -> Optics:
    """The one blur under which all these sections look most like cylinders. A projection shows no depth to fit."""

    @cache
    def misfit(point: tuple[int, int, int]) -> float:
        return float(sections.fit(optics(point), ceiling)[2].sum())

    def optics(point: tuple[int, int, int]) -> Optics:
        width, ratio, haze = point
        return Optics(PSF_XY[width], PSF_XY[width] * PSF_RATIOS[ratio], HAZES[haze])

    # A thin shaft under a wide blur is a second minimum, so a coarse grid comes before the descent.
    ratios = range(len(PSF_RATIOS)) if len(sections.depth) > 1 else [PSF_RATIOS.index(3.0)]
    grid = set(product(range(len(PSF_XY)), ratios, range(len(HAZES))))
    best, last = min(product(range(1, len(PSF_XY), 3), ratios[len(ratios) // 4 :: 2], [1]), key=misfit), None
    while best != last:
        near = {(best[0] + a, best[1] + b, best[2] + c) for a, b, c in product((-1, 0, 1), repeat=3)}
        best, last = min(sorted(near & grid), key=misfit), best
    return optics(best)


def _symmetric(reach: float, step: float) -> Floats:
    count = max(round(reach / step), 3)
    return step * np.arange(-count, count + 1.0)
