"""The edits that a person can make. Each names its object by position, so that it outlasts a new analysis.

Positions are (x, y, z) in µm. One without z stands for any depth.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from nervure.core.arrays import Floats, set_fields
from nervure.core.errors import InputError

type Point = Sequence[float] | Floats
type Points = Sequence[Sequence[float]] | Floats

SPINE_CLASSES = ("stubby", "thin", "mushroom", "filopodium")
DECIMALS = 3  # a nanometre
LARGEST = 1e7  # µm or bits; more is a typing error


class Unfit(InputError):
    """An edit finds nothing to work on in this result."""


@dataclass(frozen=True)
class Edit:
    """What all edits share. Positions are checked, rounded and stored as tuples, so that edits compare equal."""

    fewest_points: ClassVar[int] = 2

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type is str:
                if not isinstance(value, str):
                    raise InputError(f"{field.name} is a text in quotes, not {value!r}")
            elif value is not None or field.default is not None:
                set_fields(self, **{field.name: self._numbers(field.name, field.type, value)})

    def _numbers(self, name: str, form: object, value: Any) -> Any:
        forms: dict[object, tuple[int, str]] = {
            Point: (1, "[x, y, z] or [x, y] in µm"),
            Points: (2, f"a list of {self.fewest_points} or more points [x, y, z] or [x, y] in µm"),
        }
        rank, wanted = forms.get(form, (0, "a number"))
        try:
            array = np.asarray(value, float)
        except TypeError, ValueError, OverflowError:
            array = np.array(np.nan)
        fits = array.ndim == rank and array.shape[-1:] in [(), (2,), (3,)] and (np.abs(array) < LARGEST).all()
        if not fits or (rank == 2 and len(array) < self.fewest_points):
            raise InputError(f"{name} is {wanted}, not {str(value)[:60]}")
        rounded = (array.round(DECIMALS) + 0.0).tolist()
        return rounded if rank == 0 else tuple(rounded if rank == 1 else map(tuple, rounded))

    @classmethod
    def kind(cls) -> str:
        """The edit's name in files, such as "add-spine"."""
        return re.sub(r"(?<=.)([A-Z])", r"-\1", cls.__name__).lower()

    @property
    def place(self) -> tuple[float, ...] | None:
        """The edit's first position, if it has any."""
        for value in self._positions().values():
            return tuple(np.atleast_2d(value)[0].tolist())
        return None

    def scaled(self, factors: Sequence[float]) -> Self:
        """With its positions multiplied by (x, y, z) factors. Two factors drop z."""
        return replace(
            self,
            **{
                name: value[..., : len(factors)] * factors[: value.shape[-1]]
                for name, value in self._positions().items()
            },
        )

    def _positions(self) -> dict[str, Any]:
        return {f.name: np.array(getattr(self, f.name)) for f in fields(self) if f.type in (Point, Points)}


@dataclass(frozen=True)
class AddSpine(Edit):
    """A spine has its head here. A candidate at this place is accepted, and otherwise a new spine is measured."""

    at: Point


@dataclass(frozen=True)
class DeleteSpine(Edit):
    """The candidate here is no spine, at any conciseness."""

    at: Point


@dataclass(frozen=True)
class MoveSpine(Edit):
    """The spine `at` one place has its head at another, where it is measured and classed anew."""

    at: Point
    to: Point


@dataclass(frozen=True)
class ReclassifySpine(Edit):
    at: Point
    shape: str

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shape not in SPINE_CLASSES:
            raise InputError(f"shape is one of {', '.join(SPINE_CLASSES)}, not {self.shape!r}")


@dataclass(frozen=True)
class SetConciseness(Edit):
    """Select again, at this cost per spine. A person's verdicts stand."""

    bits: float


@dataclass(frozen=True)
class LinkSpines(Edit):
    """The spine here is the one at `other_at` in the result folder `other`, a path from this sample's folder."""

    at: Point
    other: str
    other_at: Point


@dataclass(frozen=True)
class UnlinkSpines(LinkSpines):
    """The two are different spines."""


@dataclass(frozen=True)
class DeleteBranch(Edit):
    """Delete the branch through this point, and all that grows from it.

    `length_um` is how much that was. It keeps a new analysis, which lacks the twig, from losing the trunk beside it.
    """

    at: Point
    length_um: float | None = None

    def scaled(self, factors: Sequence[float]) -> Self:
        return replace(super().scaled(factors), length_um=self.length_um and self.length_um * factors[0])


@dataclass(frozen=True)
class Cut(Edit):
    at: Point


@dataclass(frozen=True)
class Join(Edit):
    """Connect the two trees at the ends of this path, along it. See `brightest_path`."""

    path: Points


@dataclass(frozen=True)
class DrawFibre(Edit):
    """Add a fibre along this path. An end that touches the trace is attached to it."""

    path: Points


@dataclass(frozen=True)
class SetRoot(Edit):
    at: Point


@dataclass(frozen=True)
class RedrawJunction(Edit):
    """The junction of a section runs along this line."""

    line: Points


@dataclass(frozen=True)
class AddCrossing(Edit):
    at: Point


@dataclass(frozen=True)
class RemoveCrossing(Edit):
    at: Point


@dataclass(frozen=True)
class ExcludeRegion(Edit):
    """Take this polygon out of a skin sample's count, and out of its length or area."""

    fewest_points: ClassVar[int] = 3
    outline: Points


@dataclass(frozen=True)
class ExcludeSample(Edit):
    """Leave the whole sample out of all statistics."""

    reason: str = ""


SPINE_EDITS = (AddSpine, DeleteSpine, MoveSpine, ReclassifySpine, SetConciseness, LinkSpines, UnlinkSpines)
TRACE_EDITS = (DeleteBranch, Cut, Join, DrawFibre, SetRoot)
SKIN_EDITS = (RedrawJunction, AddCrossing, RemoveCrossing, ExcludeRegion)
EDITS: dict[str, type[Edit]] = {edit.kind(): edit for edit in (*SPINE_EDITS, *TRACE_EDITS, *SKIN_EDITS, ExcludeSample)}


@dataclass(frozen=True)
class Corrections:
    """A sample's edits in the order in which they were made, with the voxel size and hash of the image then."""

    edits: tuple[Edit, ...] = ()
    voxel_size: tuple[float, ...] | None = None
    image_sha256: str | None = None

    @property
    def exclusion(self) -> str | None:
        """Why the sample is excluded, which may be empty; None if it is not."""
        return next((edit.reason for edit in reversed(self.edits) if isinstance(edit, ExcludeSample)), None)

    def at_voxel_size(self, voxel_size: Sequence[float] | None) -> Corrections:
        """The same edits on the same voxels, after the voxel size was put right."""
        if self.voxel_size is None or voxel_size is None:
            return replace(self, voxel_size=self.voxel_size or tuple(voxel_size or ()) or None)
        factors = [*(new / old for new, old in zip(voxel_size, self.voxel_size, strict=False)), 1.0][:3]
        edits = self.edits if factors == [1, 1, 1] else tuple(edit.scaled(factors) for edit in self.edits)
        return replace(self, edits=edits, voxel_size=(*voxel_size, *self.voxel_size[len(voxel_size) :]))
