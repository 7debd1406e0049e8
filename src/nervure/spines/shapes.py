"""The measurements of spines, as arrays and as the columns of a table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import ArrayLike

from nervure.core.arrays import Array, Bools, Floats, Ints, set_fields
from nervure.core.errors import InputError
from nervure.core.forest import Forest
from nervure.spines.dendrites import Dendrites

# Field: the prefix of its three columns.
POINTS = {"heads": "", "tips": "tip_", "bases": "base_"}
# Field: its column, and the value that stands in where a table lacks it.
VALUES: dict[str, tuple[str, object]] = {
    "dendrites": ("dendrite", 0),
    "positions": ("position_um", np.nan),
    "lengths": ("length_um", np.nan),
    "neck_lengths": ("neck_length_um", np.nan),
    "head_diameters": ("head_diameter_um", np.nan),
    "head_volumes": ("head_volume_um3", np.nan),
    "intensities": ("intensity", np.nan),
    "second_intensities": ("second_intensity", np.nan),
    "saturated": ("saturated", 0),
    "classes": ("class", ""),
}


@dataclass(frozen=True, eq=False)
class SpineShapes:
    """One row per spine, in µm.

    Attributes
    ----------
    heads, tips, bases : (n, 3) arrays
        The head's centre, the spine's far end, and where its neck leaves the shaft's surface.
    dendrites, positions
        The dendrite's number from 1 (see `dendrite_columns`), and the distance along it.
    lengths, neck_lengths, head_diameters, head_volumes
        With the microscope's blur taken out. A head with no light of its own has NaN for its diameter and volume.
    intensities, second_intensities
        The head's brightness over the shaft's, both above the background; NaN without a second channel.
    saturated
        1 where the head or its shaft reaches the detector's limit, so that sizes and intensities are rough.
    classes
        "stubby", "thin", "mushroom" or "filopodium".
    """

    heads: Floats
    tips: Floats
    bases: Floats
    dendrites: Ints
    positions: Floats
    lengths: Floats
    neck_lengths: Floats
    head_diameters: Floats
    head_volumes: Floats
    intensities: Floats
    second_intensities: Floats
    saturated: Ints
    classes: Array

    def __post_init__(self) -> None:
        points = {name: np.asarray(getattr(self, name), float).reshape(-1, 3) for name in POINTS}
        set_fields(self, classes=np.asarray(self.classes).tolist())  # NumPy casts no variable-width text to fixed
        values = {name: np.asarray(getattr(self, name), type(blank)) for name, (_, blank) in VALUES.items()}
        if len({len(column) for column in (points | values).values()}) > 1:
            raise InputError("every measurement needs one value for each spine")
        set_fields(self, **points, **values)

    @classmethod
    def empty(cls) -> SpineShapes:
        columns: list[Array] = [np.empty(0) for _ in fields(cls)]
        return cls(*columns)

    @classmethod
    def concatenate(cls, parts: Iterable[SpineShapes]) -> SpineShapes:
        every = [cls.empty(), *parts]
        return cls(*(np.concatenate([getattr(part, field.name) for part in every]) for field in fields(cls)))

    @classmethod
    def from_columns(cls, columns: Mapping[str, ArrayLike]) -> SpineShapes:
        """The inverse of `columns`. Heads or tips are needed, and stand in for each other; z may be absent."""
        given = [prefix for prefix in POINTS.values() if f"{prefix}x_um" in columns and f"{prefix}y_um" in columns]
        if not {"", "tip_"} & set(given):
            raise InputError("spines need the columns x_um and y_um, or tip_x_um and tip_y_um")
        count = np.size(columns[f"{given[0]}x_um"])

        def column(name: str, blank: object) -> Array:
            return np.asarray(columns[name]) if name in columns else np.full(count, blank)

        def point(prefix: str) -> Floats:
            source = prefix if prefix in given else given[0]
            return np.column_stack([column(f"{source}{axis}_um", 0.0) for axis in "xyz"])

        bases = point("base_") if "base_" in given else np.full((count, 3), np.nan)
        return cls(point(""), point("tip_"), bases, *(column(*entry) for entry in VALUES.values()))

    def __len__(self) -> int:
        return len(self.heads)

    def select(self, rows: Bools | Ints) -> SpineShapes:
        return SpineShapes(*(getattr(self, field.name)[rows] for field in fields(self)))

    def columns(self) -> dict[str, Array]:
        """The columns of spines.csv."""
        points = {
            f"{prefix}{axis}_um": getattr(self, name)[:, k]
            for name, prefix in POINTS.items()
            for k, axis in enumerate("xyz")
        }
        return points | {column: getattr(self, name) for name, (column, _) in VALUES.items()}


def dendrite_columns(backbone: Forest, shapes: SpineShapes) -> dict[str, Array]:
    """The columns of dendrites.csv: each dendrite's length, spines, density, and where it starts and ends.

    A dendrite starts at a root or a fork, and at every later fork takes the way to the farthest end.
    """
    dendrites = Dendrites.of(backbone)
    numbers, lengths = np.arange(len(dendrites)), dendrites.lengths
    counts = np.bincount(shapes.dendrites, minlength=len(dendrites) + 1)[1 : len(dendrites) + 1]
    columns = {"dendrite": numbers + 1, "length_um": lengths, "spines": counts, "density_per_um": counts / lengths}
    for name, positions in {"start": 0 * lengths, "end": lengths}.items():
        points = dendrites.at(numbers, positions) if len(dendrites) else np.empty((0, 3))
        columns |= {f"{name}_{axis}_um": points[:, k] for k, axis in enumerate("xyz")}
    return columns
