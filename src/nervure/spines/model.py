"""A spine model: a data cost, with its scale in bits and a model cost for stacks and for 2D images."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, fields, replace
from functools import cache
from importlib.resources import files
from typing import Literal

import numpy as np

from nervure.core.arrays import Array, Floats
from nervure.core.errors import InputError
from nervure.core.image import Image
from nervure.spines.gaussians import GaussianCost
from nervure.spines.learned import LearnedCost
from nervure.spines.mdl import ModelCost

type CostName = Literal["learned", "gaussian"]
DATA_COSTS: dict[str, type[LearnedCost] | type[GaussianCost]] = {"learned": LearnedCost, "gaussian": GaussianCost}
# Changes whenever stored parameters would mean something else: the strip's grid, the features or the layers.
MODEL_FORMAT = 1


@dataclass(frozen=True)
class Calibration:
    """A candidate's evidence in bits is ``slope × its score + offset``, and is weighed against `cost`."""

    slope: float
    offset: float
    cost: ModelCost

    def evidence(self, scores: Floats) -> Floats:
        return self.slope * scores + self.offset


@dataclass(frozen=True, eq=False)
class SpineModel:
    """All that was fitted. The same score means other odds in a stack than in a flat image."""

    data_cost: LearnedCost | GaussianCost
    stack: Calibration
    flat: Calibration

    def calibration(self, image: Image) -> Calibration:
        return self.flat if image.ndim == 2 else self.stack

    def without(self, *, distance_prior: bool = False, neighbour_penalty: bool = False) -> SpineModel:
        """The same model with these terms of the model cost switched off."""

        def reduced(own: Calibration) -> Calibration:
            beta, bits = own.cost.beta * (not distance_prior), own.cost.neighbour_bits * (not neighbour_penalty)
            return replace(own, cost=replace(own.cost, beta=beta, neighbour_bits=bits))

        return replace(self, stack=reduced(self.stack), flat=reduced(self.flat))

    def arrays(self) -> dict[str, Array]:
        return {
            "format_version": np.array(MODEL_FORMAT),
            "data_cost": np.array(self.data_cost.name),
            "scale": np.array([[own.slope, own.offset] for own in (self.stack, self.flat)]),
            "model_cost": np.array([astuple(own.cost) for own in (self.stack, self.flat)]),
            **self.data_cost.arrays(),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> SpineModel:
        if "format_version" not in arrays or str(arrays.get("data_cost")) not in DATA_COSTS:
            raise InputError("this is not a spine model; name the model.npz that `nervure train` wrote")
        if arrays["format_version"].tolist() != MODEL_FORMAT:
            raise InputError(
                f"the model's format version is {arrays['format_version']}, and this nervure reads {MODEL_FORMAT}; "
                "upgrade nervure, or train the model again"
            )
        kind = DATA_COSTS[str(arrays["data_cost"])]
        for name, shape in ({"scale": (2, 2), "model_cost": (2, len(fields(ModelCost)))} | kind.shapes()).items():
            array = arrays.get(name, np.empty(0))
            if array.shape != shape or array.dtype.kind != "f" or not np.isfinite(array).all():
                raise InputError(f"the model's {name} is missing or damaged; restore the file, or train it again")
        rows = zip(arrays["scale"].tolist(), arrays["model_cost"].tolist(), strict=True)
        stack, flat = (Calibration(slope, offset, ModelCost(*cost)) for (slope, offset), cost in rows)
        return cls(kind.from_arrays(arrays), stack, flat)


@cache
def shipped_model(name: str = "learned") -> SpineModel:
    """The "learned" or the "gaussian" model that comes with nervure."""
    if name not in DATA_COSTS:
        raise InputError(f"the shipped spine models are learned and gaussian, not {name!r}")
    with files("nervure.spines").joinpath(f"{name}.npz").open("rb") as file, np.load(file) as arrays:
        return SpineModel.from_arrays(dict(arrays))
