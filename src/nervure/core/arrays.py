"""Names for the array types, and the few operations on arrays that NumPy lacks."""

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Bools = NDArray[np.bool_]
type Rng = np.random.Generator | int | None


def quotient(top: Array, bottom: Array) -> Floats:
    """NaN where the divisor is not above 0."""
    return top / np.where(bottom > 0, bottom, np.nan)


def stack_tables(tables: Iterable[Mapping[str, Any]]) -> dict[str, Array]:
    """Join tables of arrays end to end, leaving empty the cells of columns that some lack."""
    parts = list(tables)
    sizes = [len(next(iter(part.values()))) for part in parts]

    def column(name: str) -> Array:
        pieces = [
            np.asarray(part[name]) if name in part else np.full(size, None)
            for part, size in zip(parts, sizes, strict=True)
        ]
        alike = len({piece.dtype.kind for piece in pieces}) == 1
        return np.concatenate(pieces, dtype=None if alike else object)

    return {name: column(name) for name in dict.fromkeys(chain(*parts))}


def set_fields(instance: object, **values: object) -> None:
    """Store the validated form of a frozen dataclass's fields, from its ``__post_init__``."""
    for name, value in values.items():
        object.__setattr__(instance, name, value)
