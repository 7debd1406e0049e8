"""The files of a `spines` result, written and read back. What a person did to spines.csv counts."""

from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from skimage.measure import find_contours

from nervure.core.arrays import Array, Floats, Ints
from nervure.core.errors import InputError, listing
from nervure.core.image import Image
from nervure.io.networks import SPINES
from nervure.io.rois import Roi, write_rois
from nervure.io.tables import Table, read_table, write_table
from nervure.io.tiff_writer import write_image
from nervure.io.traces import DIGITS, TraceResult, read_trace
from nervure.spines.dendrites import Dendrites
from nervure.spines.labels import label_spines
from nervure.spines.mdl import ModelCost
from nervure.spines.result import Spines
from nervure.spines.shapes import VALUES, SpineShapes, dendrite_columns

CANDIDATES = "candidates.csv"
SAME_PLACE = 0.01  # µm: a row this near a candidate is that candidate, rounded by a spreadsheet
_HEADERS = ["x_um", "y_um", "tip_x_um", "tip_y_um", "x", "y"]


def write_spine_files(folder: Path, spines: Spines, image: Image) -> dict[str, Any]:
    """Write spines.csv, candidates.csv, dendrites.csv, labels.tif and rois.zip. Returns entries for summary.json."""
    shapes, length = spines.shapes, spines.backbone.length
    write_table(folder / SPINES, spines.columns(), digits=DIGITS)
    weighed = {
        "evidence_bits": spines.evidence,
        "distance_um": spines.distances,
        "bits_saved": spines.bits_saved,
        "selected": spines.selected.astype(int),
        "verdict": spines.verdicts,
    }
    write_table(folder / CANDIDATES, spines.candidates.columns() | weighed, digits=DIGITS)
    write_table(folder / "dendrites.csv", dendrite_columns(spines.backbone, shapes), digits=DIGITS)
    labels = replace(image, pixels=label_spines(image, spines.backbone, shapes))
    write_image(folder / "labels.tif", labels)
    write_rois(folder / "rois.zip", [_outline(labels, shapes, row) for row in range(len(shapes))], image.voxel_size)
    return {
        "spines": len(spines),
        "spine_density_per_um": len(spines) / length if length else None,
        "spine_classes": dict(zip(*np.unique(shapes.classes, return_counts=True), strict=True)),
        "candidates": len(spines.candidates),
        "model_cost": asdict(spines.cost),
    }


def _outline(labels: Image, shapes: SpineShapes, row: int) -> Roi:
    """A spine's outline seen from above, on the plane of its head."""
    ends = np.array([shapes.heads[row], np.where(np.isnan(shapes.bases[row]), shapes.heads[row], shapes.bases[row])])
    margin = np.array([1.5, 1.5, 2.0])
    low = np.maximum(labels.to_index(ends.min(axis=0) - margin).astype(int), 0)
    block = labels.volume[
        tuple(map(slice, low, labels.to_index(ends.max(axis=0) + margin).astype(int) + 2, strict=True))
    ]
    rings = find_contours(np.pad((block == row + 1).any(axis=0), 1), 0.5, fully_connected="high")
    parts = [(ring[:-1] + low[1:] - 1)[:, ::-1] * labels.voxel_size[:2] for ring in rings]
    plane = int(np.rint(labels.to_index(ends[0])[0])) if labels.ndim == 3 else None
    name = f"spine-{row + 1:04}"
    return Roi("area", parts, name, plane) if parts else Roi("points", [ends[:1, :2]], name, plane)


def read_spines(folder: str | PathLike[str], *, corrected: bool = True) -> Spines:
    """Read a result folder, or its `corrected` copy. The selected spines are the rows of spines.csv, in their order.

    A row that a person deleted becomes a rejected candidate. One that was added, or moved, becomes a candidate
    without evidence, with only the measurements that the row gives.
    """
    result = read_trace(folder, corrected=corrected)
    stored = _read_candidates(result)
    table = read_table(result.folder / SPINES, _HEADERS)
    heads, tips = _marks(table, result)
    rows = _recognised(stored.candidates, heads, tips)
    new = rows < 0
    added = _placed(_shapes(table, heads, tips).select(new), result)
    rows[new] = len(stored.candidates) + np.arange(new.sum())
    spines = stored.with_added(added)
    listed = np.isin(np.arange(len(spines.candidates)), rows)
    changed = np.flatnonzero(listed != spines.selected)
    spines = spines.with_verdicts(changed, np.where(listed[changed], 1, -1))
    if "class" in table:
        classes, typed = spines.candidates.classes.astype(object), np.strings.lower(table.text("class")).astype(object)
        classes[rows] = np.where(typed == "", classes[rows], typed)
        spines = replace(spines, candidates=replace(spines.candidates, classes=classes))
    order = np.arange(len(listed))
    order[listed] = rows
    return spines.reordered(order)


def read_marks(result: TraceResult) -> tuple[Floats, Floats]:
    """The (n, 3) heads and tips of a folder's spines.csv. Each row has one or both; the other is NaN."""
    return _marks(read_table(result.folder / SPINES, _HEADERS), result)


def _marks(table: Table, result: TraceResult) -> tuple[Floats, Floats]:
    path = result.folder / SPINES
    deep = len(result.field.low) == 3 if result.field else bool(result.forest.positions[:, 2].any())

    def points(prefix: str) -> Floats:
        places = np.full((len(table), 3), np.nan if deep else 0.0)
        for column, axis in enumerate("xyz" if deep else "xy"):
            names = [name for name in (f"{prefix}{axis}_um", f"{prefix}{axis}") if name in table]
            places[:, column] = table.numbers(names[0], missing=True) if names else np.nan
        return np.where(np.isfinite(places).all(axis=1, keepdims=True), places, np.nan)

    heads, tips = points(""), points("tip_")
    places, rows = np.where(np.isnan(heads), tips, heads), np.asarray(table.rows)
    axes = "x_um, y_um and z_um" if deep else "x_um and y_um"
    if (blank := np.isnan(places[:, 0])).any():
        raise InputError(f"{path}: rows {listing(rows[blank])} have no position; give {axes}, or the same with tip_")
    if result.field:
        low, high = np.array(result.field.low) - 1, np.array(result.field.high) + 1
        if (outside := ((places[:, : len(low)] < low) | (places[:, : len(low)] > high)).any(axis=1)).any():
            raise InputError(f"{path}: rows {listing(rows[outside])} lie outside the image; give positions in µm")
    return heads, tips


def _shapes(table: Table, heads: Floats, tips: Floats) -> SpineShapes:
    columns: dict[str, Array] = {}
    for name, blank in [*VALUES.values(), *((f"base_{axis}_um", np.nan) for axis in "xyz")]:
        if name in table and isinstance(blank, str):
            columns[name] = np.array(table.text(name).tolist(), str)
        elif name in table:
            columns[name] = np.where(np.isnan(values := table.numbers(name, missing=True)), np.array(blank), values)
    for prefix, own, other in (("", heads, tips), ("tip_", tips, heads)):
        columns |= {f"{prefix}{axis}_um": np.where(np.isnan(own), other, own)[:, k] for k, axis in enumerate("xyz")}
    return SpineShapes.from_columns(columns)


def _placed(shapes: SpineShapes, result: TraceResult) -> SpineShapes:
    """Put spines on their nearest dendrite."""
    dendrites = Dendrites.of(result.forest)
    if not len(dendrites) or not len(shapes):
        return shapes
    numbers, positions = dendrites.nearest(shapes.heads)
    return replace(shapes, dendrites=numbers + 1, positions=positions)


def _read_candidates(result: TraceResult) -> Spines:
    path = result.folder / CANDIDATES
    if not path.exists():
        return Spines(result.forest, SpineShapes.empty(), np.empty(0), np.empty(0), ModelCost(0), np.empty(0, int))
    table = read_table(path, _HEADERS)
    try:
        cost = ModelCost(**result.summary["model_cost"])
    except (KeyError, TypeError) as error:
        raise InputError(f"{result.folder}: its summary has no model cost; run `nervure spines` again") from error
    evidence, distances = (table.numbers(name, missing=True) for name in ("evidence_bits", "distance_um"))
    shapes = _shapes(table, *_marks(table, result))
    return Spines(result.forest, shapes, evidence, distances, cost, table.numbers("verdict").astype(int))


def _recognised(candidates: SpineShapes, heads: Floats, tips: Floats) -> Ints:
    """For each row its candidate, or −1. A candidate goes to one row only."""
    rows = np.full(len(heads), -1)
    if len(candidates) and len(heads):
        by_head, by_tip = (
            KDTree(theirs).query(np.nan_to_num(ours))[1]
            for theirs, ours in ((candidates.heads, heads), (candidates.tips, tips))
        )
        nearest = np.where(np.isnan(heads[:, 0]), by_tip, by_head)
        gaps = np.abs(np.hstack([heads - candidates.heads[nearest], tips - candidates.tips[nearest]]))
        same = np.flatnonzero(~(gaps > SAME_PLACE).any(axis=1))
        same = same[np.unique(nearest[same], return_index=True)[1]]
        rows[same] = nearest[same]
    return rows
