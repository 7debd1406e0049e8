"""What every model shares: named, validated parameters."""

import math
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

import numpy as np

from nervure.core.arrays import set_fields
from nervure.core.errors import InputError

# No parameter in µm or counts comes near this; the limit keeps squares and products finite.
LARGEST = 1e12


def parameter(low: float = 0.0, high: float = LARGEST, *, closed: bool = False) -> Any:
    """A dataclass field that holds a number above `low`, or equal to it if `closed`, and at most `high`."""
    return field(metadata={"range": (low, high, closed)})


@dataclass(frozen=True)
class Model:
    """A generative model. Its `parameters` are the fields that model.json stores under that key."""

    name: ClassVar[str]

    def __post_init__(self) -> None:
        for entry in fields(self):
            if "range" not in entry.metadata:
                continue
            low, high, closed = entry.metadata["range"]
            value = getattr(self, entry.name)
            if isinstance(value, bool) or not isinstance(value, int | float | np.integer | np.floating):
                raise InputError(f"{entry.name} must be a number, not {value!r}")
            number = float(value) if -LARGEST <= value <= LARGEST else math.nan
            if not (low < number <= high or (closed and number == low)):
                raise InputError(
                    f"{entry.name} must be {'at least' if closed else 'above'} {low:g} and at most {high:g}, "
                    f"not {value!r:.30}"
                )
            set_fields(self, **{entry.name: number})

    @classmethod
    def parameter_names(cls) -> list[str]:
        return [entry.name for entry in fields(cls) if "range" in entry.metadata]

    @property
    def title(self) -> str:
        """The name, with whatever tells variants of one model apart."""
        return self.name

    @property
    def parameters(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in self.parameter_names()}
