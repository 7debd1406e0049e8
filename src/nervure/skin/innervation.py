"""The nerves of one biopsy, and what is measured on them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from scipy.special import gammaincinv
from shapely.geometry.base import BaseGeometry

from nervure.core.arrays import Bools, Floats
from nervure.core.forest import Forest
from nervure.core.pattern import PointPattern
from nervure.core.windows import Box, Polygon, Window
from nervure.morphometry.measurements import Columns, Measurements, measure
from nervure.skin.epidermis import Epidermis, areas_of, covers, field_outline
from nervure.skin.fibres import Fibres
from nervure.skin.surfaces import Surface

_AXES = ("x_um", "y_um", "z_um")
VOLUME_SAMPLES = 20_000  # for an error under 1%


@dataclass(frozen=True, eq=False)
class Innervation:
    """The result of a skin analysis.

    Attributes
    ----------
    fibres : Fibres
    epidermis : Epidermis or None
        None for a flat image with no junction. `trees` then holds all that was traced, and nothing is a base.
    excluded : shapely polygon or None
    trees : Forest
        One tree for each crossing, rooted there.
    fragments : Forest
        Fibres in the epidermis that reach no crossing.
    cut : (nodes,) array
        The nodes of `trees` at which a fibre leaves the region analysed.
    unmatched : (n, 3) array
        The corrections that fitted nothing.
    added, removed : (n, 3) arrays
        The crossings that a person set and struck out, as given to `count_nerves`.
    """

    fibres: Fibres
    epidermis: Epidermis | None
    excluded: BaseGeometry | None
    trees: Forest
    fragments: Forest
    cut: Bools
    unmatched: Floats
    added: Floats = field(default_factory=lambda: np.empty((0, 3)))
    removed: Floats = field(default_factory=lambda: np.empty((0, 3)))

    @property
    def bases(self) -> Floats:
        return self.trees.positions[self.trees.roots if self.epidermis else []]

    @cached_property
    def measurements(self) -> Measurements:
        has_base = np.full(len(self.trees.roots), self.epidermis is not None)
        measured = measure(self.trees, self.fibres.field, cut=self.cut, bases=has_base)
        if self.epidermis:
            measured.points["height_um"] = self._heights[measured.points["node"] - 1]
        return measured

    @cached_property
    def _heights(self) -> Floats:
        assert self.epidermis
        heights = self.epidermis.junction.height(self.trees.positions)
        # Without a junction in view, a tree's own base stands for it.
        return heights - heights[self.trees.roots][self.trees.trees] * (self.epidermis.source == "stack")

    @cached_property
    def junction(self) -> Surface | None:
        """What is counted of the junction."""
        if self.epidermis is None or self.excluded is None:
            return self.epidermis.junction if self.epidermis else None
        whole = self.epidermis.junction
        return whole.select(~covers(self.excluded, whole.points))

    @cached_property
    def outline(self) -> BaseGeometry:
        """The region analysed, in xy."""
        whole = self.epidermis.outline if self.epidermis else field_outline(self.fibres.field)
        return whole if self.excluded is None else areas_of(whole.difference(self.excluded))

    @cached_property
    def points(self) -> PointPattern:
        """Base, branching, end and cut points, with the epidermis as their window."""
        table = self.measurements.points
        places = np.column_stack([table[axis] for axis in _AXES if axis in table])
        marks = {name: column for name, column in table.items() if name not in _AXES}
        return PointPattern(places, self._window(places), marks)

    def _window(self, places: Floats) -> Window:
        field, outline = self.fibres.field, self.outline
        # Base points lie on the outline, and rounding puts half of them just outside.
        strays = [shapely.Point(place[:2]) for place in places[~covers(outline, places)]]
        if len(strays):
            patches = shapely.buffer(shapely.shortest_line(strays, outline), 0.25, quad_segs=1)
            outline = areas_of(shapely.union_all([outline, *patches]).intersection(field_outline(field)))
        depth = None
        if field.ndim == 3:
            depth = field.low[2], field.high[2]
            if self.epidermis and self.epidermis.geometry == "above":
                junction, top = self.epidermis.junction, self.epidermis.top
                far = depth[int(junction.direction[2] > 0)]
                z = np.concatenate([junction.points[:, 2], top.points[:, 2] if top else [far], places[:, 2]])
                depth = max(float(z.min()), depth[0]), min(float(z.max()), depth[1])
        assert isinstance(outline, shapely.Polygon | shapely.MultiPolygon)
        window = Polygon(outline, depth)
        box: Box = window.box
        return box if np.isclose(window.volume, box.volume, rtol=1e-6) else window

    @cached_property
    def territories(self) -> list[BaseGeometry]:
        """The convex hull of each tree's base and ends, in xy."""
        points = self.points
        corners, owners = points.points[:, :2], np.where(points.marks["kind"] == "branch", 0, points.marks["tree"])
        return [shapely.multipoints(corners[owners == tree + 1]).convex_hull for tree in range(len(self.trees.roots))]

    def tree_columns(self) -> Columns:
        """The columns of trees.csv."""
        forest, marks, count = self.trees, self.points.marks, len(self.trees.roots)
        is_first = (marks["kind"] == "branch") & (marks["order"] == 1)
        bases, forks = np.full((2, count, self.points.ndim), np.nan)
        trunks, heights = np.full((2, count), np.nan)
        if self.epidermis:
            bases, rows = self.bases[:, : self.points.ndim], marks["tree"][is_first] - 1
            forks[rows], trunks[rows] = self.points.points[is_first], marks["path_um"][is_first]
            np.fmax.at(heights, forest.trees, self._heights)

        def counted(kind: str) -> Any:
            return np.bincount(marks["tree"][marks["kind"] == kind] - 1, minlength=count)

        return {
            "tree": np.arange(1, count + 1),
            **{f"base_{axis}": column for axis, column in zip(_AXES, bases.T, strict=False)},
            "length_um": np.bincount(forest.trees, forest.steps, count),
            "ends": counted("end"),
            "cut_ends": counted("cut"),
            "branch_points": counted("branch"),
            **{f"first_branch_{axis}": column for axis, column in zip(_AXES, forks.T, strict=False)},
            "trunk_length_um": trunks,
            "height_um": heights,
            "territory_um2": np.array([territory.area for territory in self.territories]),
        }

    @property
    def extent(self) -> float:
        """What the crossings are counted per: mm of junction in a section, mm² from above; NaN for a flat image."""
        if self.epidermis is None or self.junction is None:
            return np.nan
        return (
            self.outline.area / 1e6 if self.epidermis.geometry == "above" else float(self.junction.weights.sum()) / 1e3
        )

    @property
    def density(self) -> float:
        """Crossings per `extent`. NaN where there is neither a junction nor a fibre to show that this is skin."""
        is_blank = self.epidermis is not None and self.epidermis.source == "stack" and not len(self.bases)
        return np.nan if is_blank else len(self.bases) / self.extent

    @property
    def thickness(self) -> float:
        """The mean distance in µm from the junction to the top of the living epidermis, if that was seen."""
        if self.epidermis is None or self.epidermis.top is None or self.junction is None:
            return np.nan
        some = slice(None, None, len(self.junction) // 2000 + 1)
        depths = -self.epidermis.top.height(self.junction.points[some], slack=0)
        return float(np.average(depths, weights=self.junction.weights[some]))

    @property
    def volume(self) -> float:
        """Of the epidermis analysed, in µm³; NaN in 2D."""
        if self.epidermis is None or self.fibres.field.ndim == 2:
            return np.nan
        window = self.points.window
        places = window.uniform(VOLUME_SAMPLES, np.random.default_rng(0))
        inside = (self.epidermis.junction.height(places, slack=0.5) >= 0) & self.epidermis.is_under_top(places)
        return window.volume * float(inside.mean())

    def summary(self) -> dict[str, Any]:
        """The sample's figures, as in summary.json. What does not apply is NaN or None."""
        epidermis, count = self.epidermis, len(self.bases)
        geometry = epidermis.geometry if epidermis else "flat"
        # Garwood's exact 95% interval for a Poisson count.
        limits = np.array([gammaincinv(count, 0.025) if count else 0.0, gammaincinv(count + 1, 0.975)]) / self.extent
        low, high = limits if np.isfinite(self.density) else (np.nan, np.nan)
        covered = shapely.union_all([each for each in self.territories if each.area]).intersection(self.outline).area
        length = self.trees.length + self.fragments.length
        return {
            **self.measurements.summary,
            "base_points": count,
            "geometry": geometry,
            "density": self.density,
            "density_unit": {"section": "per mm", "above": "per mm²"}.get(geometry),
            "density_low": low,
            "density_high": high,
            "junction_length_mm": self.extent if geometry == "section" else None,
            "area_mm2": self.extent if geometry == "above" else None,
            "junction_source": epidermis and epidermis.source,
            "junction_seen": epidermis and epidermis.seen,
            "epidermis_side": epidermis and epidermis.side,
            "epidermal_thickness_um": self.thickness,
            "length_per_volume_mm_per_mm3": 1e6 * length / self.volume,
            "length_per_area_mm_per_mm2": 1e3 * length / self.outline.area,
            "territory_share": covered / self.outline.area if epidermis else None,
            "ends_per_tree": self.measurements.summary["ends"] / count if count else None,
            "fragments": len(self.fragments.roots),
            "fragment_length_um": self.fragments.length,
            "cell_bodies": len(self.fibres.cells),
        }
