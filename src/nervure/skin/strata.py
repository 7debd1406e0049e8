"""The layers of the skin in an image: the edges between them, and the epidermis that lies over a junction."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import shapely
from scipy import ndimage
from shapely.geometry.base import BaseGeometry

from nervure.core.arrays import Bools, Floats
from nervure.core.image import Image
from nervure.core.kernels import in_threads
from nervure.imaging.filters import gaussian
from nervure.morphometry.field import Field
from nervure.skin.epidermis import THICKEST, Epidermis, Source, areas_of, field_outline
from nervure.skin.ground import Ground, opened, spread
from nervure.skin.sheets import Columns, at_heights, best_sheet, crest, fair, is_inside

FAINTEST = 0.3  # a sheet is seen where it has this share of its usual strength
WIDEST_GAP = 100.0  # µm of junction that are bridged; a longer stretch is left out
THINNEST = 12.0  # µm of living epidermis, which is two layers of cells
# Two layers differ by this share of the brighter one, and by this many standard deviations of the coarse noise.
CONTRAST, DISTINCT = 0.25, 0.5
GLARE = 12.0  # µm of the junction's own slope in level, which is about three times its whole step
BESIDE = (3.0, 7.0)  # µm from an edge, between which the layers on its two sides are measured


@dataclass(frozen=True, eq=False)
class Sheet:
    """A height in each column, where it was seen, and the levels under and over it."""

    heights: Floats
    seen: Bools
    under: float = 0.0
    over: float = 0.0


@dataclass(frozen=True, eq=False)
class Strata:
    """The tissue's level in columns."""

    columns: Columns
    levels: Floats
    inside: Bools
    dark: float
    noise: float

    @classmethod
    def of(cls, ground: Ground, columns: Columns) -> Strata:
        # Beside a thick bundle the median is too high, and the image itself is the better guess.
        lower = np.minimum(
            ground.level.volume, gaussian(ground.coarse.volume, 0.7 / ground.coarse.spacing) + ground.noise / 2
        )
        levels, inside = columns.read(replace(ground.level, pixels=lower))
        dark = ground.dark
        if columns.geometry == "section":
            # Undo the dimming from plane to plane.
            means = np.maximum(np.array([(levels[:, b] - dark).mean() for b in range(levels.shape[1])]), 0)
            gains = means.max() / np.maximum(means, means.max() / 4) if means.max() else np.ones_like(means)
            levels = (levels - dark) * gains[:, None].astype(np.float32) + dark
        return cls(columns, gaussian(levels, np.array([2.0, 2.0, 1.0]) / columns.sizes), inside, dark, ground.noise)

    def reversed(self) -> Strata:
        columns, levels, inside = self.columns.reversed(), self.levels[..., ::-1], self.inside[..., ::-1]
        return replace(self, columns=columns, levels=levels, inside=inside)

    def without_bundles(self, width: float = THINNEST + 2) -> Strata:
        """Without what is bright but thinner than `width` µm. The plexus' halo would pass for an edge."""
        span = np.array([0, 0, width]) / self.columns.sizes
        return replace(self, levels=opened(self.levels, span))

    def band(self, heights: Floats, low: float, high: float) -> Floats:
        """Each column's mean level between two distances in µm over a sheet."""
        offsets = np.linspace(low, high, 5) / self.columns.sizes[2]
        return np.asarray(at_heights(self.levels, heights[..., None] + offsets).mean(axis=2))

    def median(self, sheet: Sheet, low: float, high: float) -> float:
        """The usual level between two distances over a sheet; NaN if that is mostly outside the image."""
        rows = sheet.heights + high / self.columns.sizes[2]
        in_view = sheet.seen & at_heights(self.inside, rows) & (rows < self.columns.shape[2])
        is_known = in_view.sum() > sheet.seen.sum() / 4
        return float(np.median(self.band(sheet.heights, low, high)[in_view])) if is_known else np.nan

    def edge(self, sign: int, allowed: Bools, where: Bools | None = None) -> Sheet | None:
        """The strongest rise (+1) or fall (−1) among the allowed samples, if it parts two layers."""
        sizes = self.columns.sizes
        slopes = sign * np.gradient(self.levels, axis=2) * (allowed & self.inside)
        peaks = slopes.max(axis=2)
        typical = float(np.quantile(peaks[peaks > 0], 0.6)) if (peaks > 0).any() else 0.0
        if not typical:
            return None
        scores = np.clip(slopes / typical, 0, 1.5) - ~allowed
        path = best_sheet(scores, sizes)
        # The two edges of a layer lie at different levels, and that keeps the sheet from changing between them.
        halfway, rise = np.median(at_heights(self.levels, path)[peaks > 0]), 4 * typical / sizes[2]
        path = best_sheet(scores * (0.3 + 0.7 / (1 + ((self.levels - halfway) / rise) ** 4)), sizes)
        strength, within = at_heights(slopes, path), at_heights(self.inside & allowed, path)
        within = within if where is None else within & where
        if within.sum() < 8:
            return None
        seen = within & (strength > FAINTEST * np.quantile(strength[within], 0.7))
        if not seen.any():
            return None
        heights = fair(crest(slopes, path, 3), 1.0 * seen, sizes, 3.0)

        def level(low: float, high: float) -> float:
            return float(np.median(self.band(heights, low, high)[within]))

        near, far = BESIDE
        under, over = level(-far, -near), level(near, far)
        # Dimming with depth makes a ramp, which goes on at both sides. An edge does not.
        ramp = min(sign * (under - level(-far - 5, -near - 5)), sign * (level(near + 5, far + 5) - over))
        step = sign * (over - under) - 2 * max(ramp, 0)
        distinct = step > max(CONTRAST * (max(under, over) - self.dark), DISTINCT * self.noise)
        return Sheet(heights, seen, under, over) if distinct else None

    def edge_like(self, sheet: Floats, seen: Bools, image: Image) -> Floats | None:
        """From 0 to 1, how much each sample looks like the step in level along a sheet, if it has a clear one."""
        if not seen.any():
            return None
        slopes = np.gradient(self.levels, axis=2)
        usual = float(np.median(at_heights(slopes, sheet)[seen]))
        if abs(usual) <= 1.3 * spread(at_heights(slopes, sheet)[seen]):
            return None
        halfway = np.median(at_heights(self.levels, sheet)[seen])
        off = (self.levels - halfway) * self.columns.sizes[2] / (4 * usual)
        likeness = np.clip(slopes / usual, 0, 1.2) * self.inside / (1 + off**4)
        # A bundle close under the junction makes such a step on its far side, so one with glare behind it is void.
        sizes = self.columns.sizes
        surplus = gaussian(self.columns.read(image)[0], np.array([2.0, 0, 1.0]) / sizes) - self.levels
        glare = surplus > max(GLARE * abs(usual) / sizes[2], 3 * self.noise)
        reach = round(BESIDE[1] / sizes[2] / 2)
        behind = ndimage.maximum_filter1d(glare, 2 * reach + 1, axis=2, origin=-reach if usual > 0 else reach)
        return np.asarray(likeness * ~behind, np.float32)

    def over(self, sheet: Floats, distance: float) -> Bools:
        return np.asarray(np.arange(self.columns.shape[2]) > sheet[..., None] + distance / self.columns.sizes[2])

    def top(self, floor: Floats, valid: Bools) -> Sheet | None:
        """The lowest edge over the junction: the start of a bright or pale horny layer, or of the air."""
        allowed, top = self.over(floor, THINNEST) & ~self.over(floor, 2 * THICKEST), None
        for _ in range(3):
            edges = list(filter(None, in_threads(partial(self.edge, allowed=allowed, where=valid), (1, -1))))
            if not edges:
                break
            top = min(edges, key=lambda edge: float(np.median(edge.heights[valid])))
            allowed = allowed & ~self.over(top.heights, -BESIDE[1])
        return top

    def epidermis(self, floor: Sheet, source: Source, field: Field, image: Image) -> Epidermis | None:
        """What lies over a junction."""
        columns = self.columns
        valid = self._holds_tissue(floor) & is_inside(image, columns.place(floor.heights))
        if valid.sum() < 8:
            return None
        top = self.top(floor.heights, valid)
        thinnest, thickest = floor.heights + np.array([THINNEST / 2, THICKEST])[:, None, None] / columns.sizes[2]
        roof = thickest if top is None else np.maximum(top.heights, thinnest)
        outline = areas_of(_outline(columns, floor.heights, roof, valid).intersection(field_outline(field)))
        junction, seen = columns.surface(floor.heights, valid), float(floor.seen[valid].mean())
        surface = None if top is None else columns.surface(roof, np.ones_like(valid))
        return Epidermis(columns.geometry, junction, surface, outline, source, seen)

    def _holds_tissue(self, floor: Sheet) -> Bools:
        """Where the junction was seen, and the gaps in its stain; not the air beside the biopsy or in a tear."""
        sizes, glow = self.columns.sizes[:2], self.band(floor.heights, 3, THINNEST) - self.dark
        typical = float(np.median(glow[floor.seen]))
        near = ndimage.distance_transform_edt(~floor.seen, sizes) <= WIDEST_GAP / 2
        if typical > DISTINCT * self.noise:
            near &= ndimage.uniform_filter(glow, 5) > typical / 4
        if self.columns.geometry == "section":
            # A long blank is left out whole, and not only its middle.
            blanks, _ = ndimage.label(~floor.seen, [[0, 1, 0], [0, 1, 0], [0, 1, 0]])
            lost = ~near & ~floor.seen.any(axis=1, keepdims=True) & (typical <= DISTINCT * self.noise)
            near &= ~np.isin(blanks, blanks[lost])
        return np.asarray(floor.seen | near)


def _outline(columns: Columns, floor: Floats, roof: Floats, valid: Bools) -> BaseGeometry:
    if columns.geometry == "above":
        return cells_outline(valid, columns.origin[:2], columns.sizes[:2])
    low, high = np.where(valid, floor, np.inf).min(axis=1), np.where(valid, roof, -np.inf).max(axis=1)
    bands = []
    for start, stop in np.flatnonzero(np.diff(valid.any(axis=1), prepend=False, append=False)).reshape(-1, 2):
        rows = np.r_[start, start:stop, stop - 1]
        # A band that the image's border cuts runs on past it, and is clipped afterwards.
        along = np.r_[start - 1, start:stop, stop]
        ring = np.column_stack([np.r_[along, along[::-1]], np.r_[low[rows], high[rows][::-1]]])
        bands.append(shapely.Polygon(columns.origin[:2] + ring @ columns.steps[::2, :2]))
    return shapely.union_all(bands).simplify(0.1)


def cells_outline(filled: Bools, origin: Floats, sizes: Floats) -> BaseGeometry:
    """The union of the filled cells of an (x, y) grid."""
    rows, ends = np.nonzero(np.diff(filled, axis=1, prepend=False, append=False))
    boxes = shapely.box(rows[::2] - 0.5, ends[::2] - 0.5, rows[::2] + 0.5, ends[1::2] - 0.5)
    cells = shapely.union_all(boxes).simplify(0).buffer(1e-6, join_style="mitre")
    return shapely.transform(cells, lambda corners: origin + corners * sizes)
