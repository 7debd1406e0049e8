"""The poster's data cost: one multivariate Gaussian for the features of spines, and one for all other bumps."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from nervure.core.arrays import Array, Bools, Floats
from nervure.core.errors import InputError
from nervure.core.image import Image
from nervure.spines.bumps import COLUMNS, HEAD_SCALE, excess_light, planes_of
from nervure.spines.proposals import Proposals, find_peaks, place
from nervure.spines.strips import PIXEL, PLANES, Strip

FEATURES = ("intensity", "length", "vesselness", "contrast", "sharpness", "neck", "depth")
FLOOR = 0.02  # of the shaft's brightness, under which a bump is no candidate
HEAD_TO_TIP = 0.4  # µm
# Covariances are drawn towards their diagonal as by this many examples, so that a few dozen labels suffice.
SHRINKAGE = 8.0


@dataclass(frozen=True, eq=False)
class BumpFeatures:
    """Proposes every bump on a shaft, with its `FEATURES` in place of a score."""

    def propose(self, image: Image, strip: Strip, arcs: Floats) -> tuple[Floats, Proposals]:
        smooth, excess = excess_light(image, strip, arcs)
        (row, column, plane), places, heights = find_peaks(excess, FLOOR)
        at, across = arcs[0] + PIXEL * places[:, 0], COLUMNS[0] + PIXEL * places[:, 1]
        up = planes_of(image)[0] + (PLANES[1] - PLANES[0]) * places[:, 2]

        def beside(rows: int, columns: int) -> Floats:
            along, aside = (row + rows).clip(0, len(excess) - 1), (column + columns).clip(0, len(COLUMNS) - 1)
            return np.asarray(excess[along, aside, plane])

        reach = round(2 * HEAD_SCALE / PIXEL)
        falls = [1 - (beside(*step) + beside(*-step)) / (2 * heights) for step in reach * np.eye(2, dtype=int)]
        halfway = smooth[row, (column + len(COLUMNS) // 2) // 2, (plane + smooth.shape[2] // 2) // 2]
        features = np.column_stack(
            [
                np.log(heights),
                np.log(np.abs(across) + 0.2),
                # A spine is a short vessel across the shaft: its light falls off along the dendrite.
                falls[0].clip(-1, 2),
                (heights / np.maximum(smooth[row, column, plane], FLOOR)).clip(0, 1.5),
                falls[1].clip(-1, 2),
                np.sqrt(halfway.clip(0)),
                np.sqrt(np.abs(up)),
            ]
        )
        offsets = np.column_stack([0 * at, across, up])
        return at, place(strip.at(at), offsets, np.outer(np.sign(across), [0, HEAD_TO_TIP, 0]), heights, features)


@dataclass(frozen=True, eq=False)
class GaussianCost:
    """The (2, k) means and (2, k, k) covariances of the `FEATURES`: first of other bumps, then of spines."""

    name: ClassVar[str] = "gaussian"
    means: Floats
    covariances: Floats

    def __post_init__(self) -> None:
        if np.linalg.eigvalsh(self.covariances).min() <= 0:
            raise InputError("the model's covariances are not positive definite; train it again")

    @classmethod
    def fit(cls, features: Floats, are_spines: Bools) -> GaussianCost:
        classes = features[~are_spines], features[are_spines]
        if min(map(len, classes)) < 5:
            raise InputError("too few marked spines lie on a bump of the image; check that their positions are in µm")
        prior = SHRINKAGE * np.diag(features.var(axis=0) + 1e-3)
        covariances = [(len(part) * np.cov(part.T, ddof=0) + prior) / (len(part) + SHRINKAGE) for part in classes]
        return cls(np.array([part.mean(axis=0) for part in classes]), np.array(covariances))

    def bits(self, features: Floats) -> Floats:
        """−log₂ of the density of each row of features, as (n, 2): as another bump, and as a spine."""
        offsets = features[:, None] - self.means
        squares = np.einsum("nci,cij,ncj->nc", offsets, np.linalg.inv(self.covariances), offsets)
        return np.asarray((squares + np.linalg.slogdet(2 * np.pi * self.covariances)[1]) / (2 * np.log(2)))

    def propose(self, image: Image, strip: Strip, arcs: Floats) -> tuple[Floats, Proposals]:
        at, found = BumpFeatures().propose(image, strip, arcs)
        scores = self.bits(found.features) @ [1, -1]
        return at[scores > -8], Proposals(found.heads, found.tips, scores, found.features).select(scores > -8)

    def arrays(self) -> dict[str, Array]:
        return {"means": self.means, "covariances": self.covariances}

    @classmethod
    def shapes(cls) -> dict[str, tuple[int, ...]]:
        return {"means": (2, len(FEATURES)), "covariances": (2, len(FEATURES), len(FEATURES))}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> GaussianCost:
        return cls(arrays["means"].astype(float), arrays["covariances"].astype(float))
