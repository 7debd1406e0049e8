"""Windows in tables and in ImageJ ROIs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nervure.core.errors import InputError, about
from nervure.core.windows import Box, Polygon, Window
from nervure.io.tables import Table

BOUNDS = ("x0", "x1", "y0", "y1", "z0", "z1")


def window_columns(window: Window) -> dict[str, Any]:
    """A window as a row of windows.csv."""
    box = window.box
    bounds = dict(zip(BOUNDS, np.column_stack([box.low, box.high]).ravel().tolist(), strict=False))
    if isinstance(window, Box):
        return bounds
    import shapely

    depth = {name: bound for name, bound in bounds.items() if name[0] == "z"}
    # With no precision set, shapely stops at 16 digits, and a point on the outline could end up outside.
    return {"wkt": shapely.to_wkt(window.shape, rounding_precision=40), **depth}


def windows_in(table: Table) -> list[Window]:
    """Each row's window: its polygon if it has one, else its box."""
    names = [f"{name}_um" if f"{name}_um" in table else name for name in BOUNDS]
    bounds = np.column_stack(
        [table.numbers(name, missing=True) if name in table else np.full(len(table), np.nan) for name in names]
    )
    outlines = table.text("wkt").tolist() if "wkt" in table else [""] * len(table)
    windows: list[Window] = []
    for row, outline, limits in zip(table.rows, outlines, bounds, strict=True):
        with about(table.path), about(f"row {row}"):
            flat = np.isnan(limits[4:]).all()
            if outline:
                windows.append(Polygon(_parse_outline(outline), None if flat else tuple(limits[4:].tolist())))
            elif np.isnan(limits[:4]).any():
                raise InputError("a window needs x0, x1, y0 and y1 (and z0, z1 in 3D), or a polygon in a column wkt")
            else:
                windows.append(Box(limits[0 : 4 if flat else 6 : 2], limits[1 : 4 if flat else 6 : 2]))
    return windows


def _parse_outline(text: str) -> Any:
    import shapely

    try:
        with np.errstate(all="ignore"):
            return shapely.force_2d(shapely.from_wkt(text))
    except (shapely.errors.ShapelyError, NotImplementedError) as error:
        raise InputError(f"wkt is not a polygon such as POLYGON ((0 0, 9 0, 0 9, 0 0)): {error}") from error


def roi_windows(path: Path, pixel_size: Sequence[float]) -> dict[str, Window]:
    """The areas of an ImageJ ROI or ROI set by name, in the frame of Fiji's measurements."""
    import shapely.affinity

    from nervure.io.rois import read_rois

    width, height = pixel_size[0], pixel_size[-1]
    if not (0 < width < np.inf and 0 < height < np.inf):
        raise InputError("a pixel size is a length above 0")
    areas = [roi for roi in read_rois(path, (width, height)) if roi.kind == "area"]
    with about(path):
        if not areas or len({roi.name for roi in areas}) < len(areas):
            raise InputError("windows need ROIs that enclose an area, each with a name of its own")
        # Fiji measures from the corner of the first pixel, and nervure's ROIs from its centre.
        shapes: list[Any] = [shapely.affinity.translate(roi.polygon, width / 2, height / 2) for roi in areas]
        return {roi.name: Polygon(shape) for roi, shape in zip(areas, shapes, strict=True)}
