"""The living epidermis: the space between the junction and the horny layer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from nervure.core.arrays import Bools, Floats
from nervure.core.errors import InputError
from nervure.morphometry.field import Field
from nervure.skin.surfaces import Surface

type Geometry = Literal["section", "above"]
type Side = Literal["top", "bottom", "left", "right", "first", "last"]
type Source = Literal["membrane", "autofluorescence", "counterstain", "given", "drawn", "stack"]

# Where the epidermis lies from the dermis: in the picture, or among the planes of a stack.
SIDES: dict[Side, tuple[int, int, int]] = {
    "top": (0, -1, 0),
    "bottom": (0, 1, 0),
    "left": (-1, 0, 0),
    "right": (1, 0, 0),
    "first": (0, 0, -1),
    "last": (0, 0, 1),
}
THICKEST = 150.0  # µm of living epidermis that are assumed where its top cannot be seen
NOT_FOUND = "outline the epidermis in Fiji and give it with --epidermis"


@dataclass(frozen=True, eq=False)
class Epidermis:
    """Where the epidermis is.

    Attributes
    ----------
    geometry : "section" or "above"
    junction : Surface
        With `source` "stack" the image holds epidermis alone, and this is its basal face.
    top : Surface or None
        Where the living epidermis ends, if that can be seen.
    outline : shapely polygon
        Its projection on the xy plane, in µm.
    source : str
        What the junction was found from.
    seen : float
        The share of the junction that showed in the image. The rest is bridged.
    """

    geometry: Geometry
    junction: Surface
    top: Surface | None
    outline: BaseGeometry
    source: Source
    seen: float = 1.0

    @property
    def side(self) -> Side:
        direction = self.junction.direction
        return max(SIDES, key=lambda side: float(direction @ SIDES[side]))

    def is_under_top(self, positions: Floats) -> Bools:
        return np.ones(len(positions), bool) if self.top is None else self.top.height(positions, 0.3) <= 0

    def redrawn(self, line: Floats, field: Field) -> Epidermis:
        """With an (n, 2) line as the junction in every plane of a section. The side and the top stay."""
        if self.geometry != "section":
            raise InputError("a junction can be drawn only in a section; give a mask of the stack with --epidermis")
        return from_lines([line], self.junction.direction, field, self.top, self.outline)


def field_outline(field: Field) -> BaseGeometry:
    return shapely.box(field.low[0], field.low[1], field.high[0], field.high[1])


def middle_z(field: Field) -> float:
    return (field.low[2] + field.high[2]) / 2 if field.ndim == 3 else 0.0


def areas_of(shape: BaseGeometry) -> BaseGeometry:
    """The valid polygons in a geometry, without the lines and points that clipping leaves."""
    return shapely.make_valid(shape, method="structure", keep_collapsed=False).buffer(0)


def covers(area: BaseGeometry | None, positions: Floats) -> Bools:
    """Which positions lie in an area, or on its border, in xy."""
    if area is None:
        return np.zeros(len(positions), bool)
    shapely.prepare(area)
    return np.asarray(shapely.intersects_xy(area, positions[:, 0], positions[:, 1]))


def from_lines(
    lines: Sequence[Floats],
    direction: Floats,
    field: Field,
    top: Surface | None = None,
    within: BaseGeometry | None = None,
) -> Epidermis:
    """The epidermis that lies in `direction` from drawn lines, up to `top`, whose old outline was `within`."""
    box, parts, bands = field_outline(field), [], []
    for line in map(np.asarray, lines):
        if len(line) < 2 or not shapely.LineString(line[:, :2]).intersection(box).length:
            raise InputError("the junction's line needs two or more points, and must pass through the image")
        part = Surface.along(line, middle_z(field)).facing(direction)
        parts.append(part.select(covers(box, part.points)))
        shift = THICKEST * part.direction[:2] / (np.linalg.norm(part.direction) or 1.0)
        sides = np.stack([line[:-1, :2], line[1:, :2], line[1:, :2] + shift, line[:-1, :2] + shift], axis=1)
        bands.append(shapely.union_all(shapely.make_valid(shapely.polygons(sides))))
    outline = areas_of(shapely.union_all(bands).intersection(box))
    if top is not None:
        middle = top.points[np.abs(top.points[:, 2] - middle_z(field)).argmin(), 2]
        roof = [line[:, :2] for line in top.select(top.points[:, 2] == middle).lines()]
        beyond = from_lines(roof, direction, field).outline
        outline = areas_of(outline.difference(beyond if within is None else beyond.difference(within)))
    return Epidermis("section", Surface.concatenate(parts), top, outline, "drawn")
