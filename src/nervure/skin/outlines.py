"""The epidermis as a person outlined it: tell its junction from its top and its sides."""

from dataclasses import replace

import numpy as np
import shapely
from scipy import ndimage
from shapely.geometry.base import BaseGeometry

from nervure.core.arrays import Bools, Floats
from nervure.core.errors import InputError
from nervure.core.image import Image
from nervure.imaging.filters import gaussian
from nervure.morphometry.field import Field
from nervure.skin.epidermis import Epidermis, Geometry, areas_of, covers, field_outline, from_lines, middle_z
from nervure.skin.ground import Ground, coarsen
from nervure.skin.sheets import THROUGH, Columns, fair, geometry_of
from nervure.skin.strata import Strata, cells_outline
from nervure.skin.surfaces import Surface

SMALLEST_PIECE = 200.0  # µm²; less is a slip of the pen or of a threshold
AT_BORDER = 2.0  # µm or pixels: an outline this close to the image's border follows it


def mask_outline(mask: Image, z: int = 0) -> BaseGeometry:
    """One plane of a mask as polygons, without the staircase that would lengthen its edges."""
    from skimage.measure import find_contours

    plane = coarsen(Image(mask.volume[z] != 0, mask.voxel_size[:2], mask.origin), 0.8)
    smooth = gaussian(plane.volume, (0, 1.2, 1.2))[0]
    shape: BaseGeometry = shapely.Polygon()
    # The first frame carries the mask past the image's border, and the second closes its contours.
    for contour in find_contours(np.pad(np.pad(smooth, 1, "edge"), 1), 0.5):
        if len(contour) > 3:
            ring = plane.to_world(np.pad(contour - 2, ((0, 0), (1, 0))))[:, :2]
            shape = shape.symmetric_difference(areas_of(shapely.Polygon(ring).simplify(0.05)))
    return shape


def from_mask(mask: Image, field: Field, geometry: Geometry | None) -> list[Epidermis]:
    """The epidermis with either of its two faces as the junction; with none, if the mask shows no face."""
    if mask.ndim == 2:
        return from_polygons({middle_z(field): mask_outline(mask)}, field)
    coarse = coarsen(replace(mask, pixels=mask.pixels != 0))
    if (geometry or geometry_of(coarse)) == "above":
        return _from_above(coarse, field)
    filled = np.flatnonzero(mask.volume.any(axis=(1, 2)))
    count = int(np.clip(len(filled) * mask.spacing[0] / THROUGH, 1, len(filled)))
    planes = filled[((np.arange(count) + 0.5) * len(filled) / count).astype(int)]
    return from_polygons({float(mask.to_world((z, 0, 0))[2]): mask_outline(mask, z) for z in planes}, field)


def _from_above(mask: Image, field: Field) -> list[Epidermis]:
    columns = Columns.over(mask, "above")
    filled = columns.read(mask)[0]
    valid, thickness = filled.max(axis=2) > 0.5, filled.sum(axis=2)
    if not valid.any():
        return []
    middle = (filled * np.arange(columns.shape[2])).sum(axis=2) / np.maximum(thickness, 1e-6)
    faces = [
        columns.surface(fair(middle + way * thickness / 2, 1.0 * valid, columns.sizes, 1.5), valid) for way in (-1, 1)
    ]
    outline = areas_of(cells_outline(valid, columns.origin[:2], columns.sizes[:2]).intersection(field_outline(field)))
    low, high = ((filled[valid][:, end] > 0.5).mean() > 0.5 for end in (0, -1))
    options = [(faces[0], faces[1], low, high), (faces[1].reversed(), faces[0].reversed(), high, low)]
    return [
        Epidermis("above", junction, None if no_top else top, outline, "given")
        for junction, top, no_junction, no_top in options
        if not no_junction
    ]


def from_polygons(planes: dict[float, BaseGeometry], field: Field) -> list[Epidermis]:
    """As `from_mask`, for the outlines of a section at each z."""
    box = field_outline(field)
    planes = {z: areas_of(shape.intersection(box)) for z, shape in planes.items()}
    pieces = [(z, part) for z, shape in planes.items() for part in shapely.get_parts(shape)]
    pieces = [(z, part) for z, part in pieces if part.area > SMALLEST_PIECE]
    if not pieces:
        raise InputError("the outline of the epidermis covers none of the image; draw it on the same image")
    inner = box.buffer(-AT_BORDER * max(1.0, *field.voxel_size[:2]), join_style="mitre")
    faces, holes = [], []
    for z, part in pieces:
        oriented = shapely.orient_polygons(part, exterior_cw=True)  # normals then point inwards
        ring, *rings = (
            Surface.along(shapely.get_coordinates(line), z, 1 / len(planes))
            for line in (oriented.exterior, *oriented.interiors)
        )
        faces += _faces(ring, covers(inner, ring.points), part.area, box)
        # A hole is a papilla of the dermis, cut across.
        holes += [hole for hole in rings if len(hole) > 15]
    if not faces:
        return []
    direction = max(faces, key=len).direction
    groups = [[face for face in faces if (face.direction @ direction > 0) == way] for way in (True, False)]
    outline = areas_of(shapely.union_all([part for _, part in pieces]))
    return [
        Epidermis(
            "section",
            Surface.concatenate([*junction, *holes]),
            Surface.concatenate(top).reversed() if top else None,
            outline,
            "given",
        )
        for junction, top in (groups, groups[::-1])
        if junction
    ]


def _faces(ring: Surface, free: Bools, area: float, box: BaseGeometry) -> list[Surface]:
    """The long sides of a band, without its two ends and without what runs along the image's border."""
    count, points = len(ring), ring.points[:, :2]
    if not free.any():
        return []
    centred = points - points.mean(axis=0)
    across, along = np.linalg.eigh(centred.T @ centred)[1].T
    thickness, keep = area / np.ptp(centred @ along), np.ones(count, bool)
    runs = np.count_nonzero(free & ~np.roll(free, 1))
    for way in (1, -1):
        reach = way * centred @ along
        end = reach > reach.max() - 1.5 * thickness
        if runs < 2 and (~free & end).sum() < thickness / 3:
            keep &= ~_end_of(ring, end & (reach > 0), way * along, across, thickness)
    # The faces run on to the border itself, as long as they head for it.
    gaps = shapely.distance(box.boundary, shapely.points(points))
    free = free | ndimage.binary_dilation(free, iterations=4) & (np.abs(np.gradient(gaps)) > 0.4)
    rows = np.roll(np.arange(count), -int(np.argmin(keep & free)))
    turned = Surface(ring.points[rows], ring.normals[rows], ring.weights[rows], ring.strands).select(
        (keep & free)[rows]
    )
    faces = [turned.select(turned.strands == strand) for strand in np.unique(turned.strands)]
    return [face for face in faces if len(face) > 5]


def _end_of(ring: Surface, near: Bools, outward: Floats, across: Floats, thickness: float) -> Bools:
    """The stretch of a ring between the two corners at one end of a band: far out, and sharply turning."""
    count, points = len(ring), ring.points[:, :2]
    before, after = points - np.roll(points, 4, axis=0), np.roll(points, -4, axis=0) - points
    turn = np.arctan2(before[:, 1] * after[:, 0] - before[:, 0] * after[:, 1], (before * after).sum(axis=1))
    first, second = sorted(
        int(np.where(near, points @ (outward + 0.7 * side * across) + thickness / 3 * turn, -np.inf).argmax())
        for side in (1, -1)
    )
    between = (np.arange(count) >= first) & (np.arange(count) <= second)
    return between if second - first < count / 2 else ~between


def from_line(line: BaseGeometry, tissue: Ground, field: Field) -> list[Epidermis]:
    """The epidermis on either side of a junction that a person drew in a section."""
    lines = [shapely.get_coordinates(part) for part in shapely.get_parts(line)]
    direction = from_lines(lines[:1], np.array([0.01, -1, 0]), field).junction.direction
    options = []
    for way in (direction, -direction):
        strata = Strata.of(tissue, Columns.over(tissue.level, "section", way))
        columns = strata.columns
        along, _, up = (
            (from_lines(lines, way, field).junction.points - columns.origin) @ np.linalg.inv(columns.steps)
        ).T
        rows, order = np.arange(columns.shape[0])[:, None].repeat(columns.shape[1], axis=1), np.argsort(along)
        top = strata.top(np.interp(rows, along[order], up[order]), (rows >= along.min()) & (rows <= along.max()))
        options.append(
            from_lines(lines, way, field, columns.surface(top.heights, np.ones(rows.shape, bool)) if top else None)
        )
    return options
