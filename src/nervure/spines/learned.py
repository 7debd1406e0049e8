"""The learned data cost: a network draws a heat map of spine heads over a strip."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import ndimage
from scipy.special import expit

from nervure.core.arrays import Array, Floats
from nervure.core.image import Image
from nervure.spines.network import INPUTS, Weights, forward, weight_shapes
from nervure.spines.proposals import Proposals, find_peaks, place
from nervure.spines.strips import HALF_WIDTH, PIXEL, Strip, centred_grid

CELL = 2 * PIXEL
# The network gives the logit of the heat at each of these heights in µm, then the step from head to tip.
LEVEL_STEP = 0.5
LEVELS = centred_grid(13, LEVEL_STEP)
MIDDLE = len(LEVELS) // 2
# Heat under which a peak is no candidate: fewer than one in fifty of those are spines.
FLOOR = 0.03
# Brightness is compressed like a square root above this share of the shaft's, which evens out shot noise.
KNEE = 0.03
FINE_STEP, COARSE_STEP = 0.5, 1.0  # µm between planes
# The standard deviations of a head's heat in µm, in the plane and in z. Fine ones part heads that lie above each other.
FINE_SPREADS, COARSE_SPREADS = (0.19, 0.36), (0.3, 1.0)
FLAT_SPREADS = (0.27, LEVEL_STEP / (2 * np.pi) ** 0.5)  # in z, that of heat which fills one level
# µm along, across and up by which a head's place is in doubt: in stacks with coarse steps, and in 2D.
COARSE_DOUBT, FLAT_DOUBT = (0.23, 0.23, 1.4), (0.2, 0.2, 0.0)
# Mirror images whose answers are averaged, as signs along and across.
VIEWS = ((1, 1), (-1, -1), (-1, 1), (1, -1))


def encode(values: Floats, columns: Floats, image: Image) -> Floats:
    """The network's input for (row, column, plane) values: 2 × 2 pixels of all planes in a cell, and its setting."""
    rows, width, planes = values.shape
    missing = np.isnan(values)
    light = np.where(missing, np.float32(0), values).clip(-1, 6)
    light /= np.sqrt(np.abs(light) + np.float32(KNEE))
    cells = np.empty((rows // 2, width // 2, INPUTS), np.float32)
    cells[..., :-4] = light.reshape(rows // 2, 2, width // 2, 2 * planes).swapaxes(1, 2).reshape(*cells.shape[:2], -1)
    cells[..., :-4] *= 1.5
    cells[..., -4] = np.abs(columns[::2] + columns[1::2]) / HALF_WIDTH - 0.75
    cells[..., -3] = missing[::2, ::2, planes // 2] | missing[1::2, 1::2, planes // 2]
    cells[..., -2] = image.ndim == 2
    cells[..., -1] = _coarseness(image)
    return cells


def _coarseness(image: Image) -> float:
    """From 0 for fine z steps, which go with sharp optics, to 1 for coarse ones."""
    return float(np.interp(image.spacing[0], [FINE_STEP, COARSE_STEP], [0, 1])) * (image.ndim == 3)


def heat_spreads(image: Image) -> tuple[float, float]:
    """The standard deviations in µm of a head's heat, in the plane and in z."""
    if image.ndim == 2:
        return FLAT_SPREADS
    lateral, axial = FINE_SPREADS + _coarseness(image) * np.subtract(COARSE_SPREADS, FINE_SPREADS)
    return float(lateral), float(axial)


def pooled(heat: Floats, image: Image) -> Floats:
    """Gather the heat around each place, so that doubt about where a spine is does not count against its being one.

    The peak of a head whose place is certain keeps its height.
    """
    lateral, axial = heat_spreads(image)
    blur = np.multiply(COARSE_DOUBT, _coarseness(image)) if image.ndim == 3 else np.array(FLAT_DOUBT)
    gain = np.float32(np.hypot(1, blur / [lateral, lateral, axial]).prod())
    return np.asarray(gain * ndimage.gaussian_filter(heat, blur / [CELL, CELL, LEVEL_STEP], mode="constant"))


@dataclass(frozen=True, eq=False)
class LearnedCost:
    """Candidates are the peaks of the heat map, and their scores the log odds of its height."""

    name: ClassVar[str] = "learned"
    weights: Weights

    def propose(self, image: Image, strip: Strip, arcs: Floats) -> tuple[Floats, Proposals]:
        columns = centred_grid(round(2 * HALF_WIDTH / PIXEL), PIXEL)
        values = strip.at(arcs).read(image, columns)
        heats, steps = zip(*(self._look(values, columns, image, view) for view in VIEWS), strict=True)
        heat, levels = np.mean(heats, axis=0), LEVELS
        if image.ndim == 2:
            heat, levels = heat[..., MIDDLE, None], LEVELS[MIDDLE, None]
        # A Gaussian peak is a parabola in logarithms.
        index, places, heights = find_peaks(np.log(pooled(heat, image) + 1e-9), np.log(FLOOR))
        at = arcs[0] + PIXEL / 2 + CELL * places[:, 0]
        across, up = columns[0] + PIXEL / 2 + CELL * places[:, 1], levels[0] + LEVEL_STEP * places[:, 2]
        # Room above 1 keeps the odds of the surest peaks finite and in order.
        height = np.exp(heights).clip(max=1.1) / 1.15
        offsets, to_tips = np.column_stack([0 * at, across, up]), np.mean(steps, axis=0)[index[:2]]
        return at, place(strip.at(at), offsets, to_tips, np.log2(height / (1 - height)), height[:, None])

    def _look(self, values: Floats, columns: Floats, image: Image, view: tuple[int, ...]) -> tuple[Floats, Floats]:
        along, across = view
        out = forward(self.weights, encode(values[::along, ::across], columns, image)[None])[-1][0]
        out = out[::along, ::across]
        return expit(out[..., : len(LEVELS)]), out[..., len(LEVELS) :] * (*view, 1)

    def as_stored(self) -> LearnedCost:
        """With the weights rounded to half precision, as a file holds them."""
        return self.from_arrays(self.arrays())

    def arrays(self) -> dict[str, Array]:
        return {f"weights_{index:02}": array.astype(np.float16) for index, array in enumerate(self.weights)}

    @classmethod
    def shapes(cls) -> dict[str, tuple[int, ...]]:
        return {f"weights_{index:02}": shape for index, shape in enumerate(weight_shapes())}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> LearnedCost:
        return cls([arrays[name].astype(np.float32) for name in cls.shapes()])
