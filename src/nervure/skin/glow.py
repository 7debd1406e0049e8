"""Find the junction from autofluorescence or a counterstain, which are stronger in the epidermis."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from nervure.core.arrays import Bools, Floats
from nervure.core.errors import InputError
from nervure.core.image import Image
from nervure.imaging.filters import gaussian
from nervure.morphometry.field import Field
from nervure.skin.epidermis import NOT_FOUND, SIDES, THICKEST, Epidermis, Geometry, Side, Source
from nervure.skin.ground import Ground, dilate, spread
from nervure.skin.plexus import beyond_plexus
from nervure.skin.sheets import Columns, at_heights, best_sheet, fair, is_inside
from nervure.skin.strata import BESIDE, THINNEST, Sheet, Strata

SHORTEST = 300.0  # µm of junction, for a section that does not fill the image
LEEWAY = 22.0  # µm by which an edge may be moved when it is settled
EVEN = 60.0  # µm along a section over which the two layers' levels are taken as steady
# In units of log likelihood: what a µm of detour costs, and the most that one column can hold against a line.
STIFFNESS, DOUBT = 4.0, 8.0


def from_glow(
    tissue: Ground, nerves: Ground, field: Field, geometry: Geometry | None, source: Source, side: Side | None
) -> list[Epidermis]:
    """The epidermis as a layer that is brighter than the dermis. Empty if the image has no layers at all."""
    # A section is tried first, since a stack seen from above has no edge that runs through all its planes.
    tried: list[Geometry] = ["section", "above"]
    is_layered = False
    for option in [geometry] if geometry else tried[: field.ndim - 1]:
        strata = Strata.of(tissue, Columns.over(tissue.level, option))
        ways = [way for way in (strata, strata.reversed()) if not side or way.columns.steps[2] @ SIDES[side] > 0]
        needs_top = not geometry and option == "section"
        # A horny layer of about the first width is only half removed, and misleads the search.
        for width in (THINNEST + 2, 2 * THINNEST):
            floors = [(way, floor) for way in ways for floor in _rises(way.without_bundles(width))]
            if field.ndim == 2:
                is_layered |= any(_is_long(way, floor) for way, floor in floors)
            if field.ndim == 2 and source == "autofluorescence":
                floors = [(way, _settled(way.columns, floor, nerves)) for way, floor in floors]
            found = [
                (signs, epidermis)
                for way, floor in floors
                if (signs := _Signs.of(way, floor, bool(side), way.columns.read(nerves.thin)[0])).are_dermal
                and (epidermis := way.epidermis(floor, source, field, tissue.level))
                and _is_epidermis(way, floor, epidermis, tissue.level, needs_top)
            ]
            if found:
                return [found[_likeliest([signs for signs, _ in found])][1]]
    if is_layered:
        raise InputError(f"the image has layers, but no junction was found between dermis and epidermis; {NOT_FOUND}")
    return []


def _is_long(strata: Strata, edge: Sheet) -> bool:
    """Whether an edge runs unbroken for as far as only a layer of a section does."""
    run = np.ones((round(SHORTEST / 2 / strata.columns.sizes[0]), 1), bool)
    return bool(ndimage.binary_opening(edge.seen, run).sum() * strata.columns.sizes[0] > SHORTEST)


def _settled(columns: Columns, edge: Sheet, nerves: Ground) -> Sheet:
    """Redraw an edge of a 2D section as the likeliest line between a dark and a bright layer.

    A slope in level is easily outdone by a nerve's halo or by noise. Here all the tissue on both sides has a say,
    and the nerves have none.
    """
    sizes, heights = columns.sizes, edge.heights
    values, inside = columns.read(nerves.coarse)
    thin = gaussian(columns.read(nerves.thin)[0], np.array([1.0, 0, 1.0]) / sizes)
    grain = spread(at_heights(thin, heights[..., None] + np.arange(5, 2 * THINNEST) / sizes[2])[edge.seen])
    bare = inside & ~ndimage.binary_dilation(thin > 5 * grain, np.ones((3, 1, 3), bool))
    beyond = beyond_plexus(nerves, columns, heights - LEEWAY / 4 / sizes[2], way=-1)

    def level(low: float, high: float, along: float, where: Bools | bool = True) -> Floats:
        rows = heights[..., None] + np.arange(low, high) / sizes[2]
        weights = at_heights(bare, rows) * np.atleast_3d(where) + 1e-6
        sums = [(weights * each).sum(axis=2) for each in (at_heights(values, rows), 1)]
        total, weight = ndimage.gaussian_filter1d(sums, along / sizes[0], axis=1)
        return np.asarray(total / weight)

    for _ in range(2):
        under, over = level(-LEEWAY, -3, EVEN, edge.seen), level(3, THINNEST + 3, EVEN, edge.seen)
        step = float(np.median((over - under)[edge.seen]))
        rises = (np.arange(columns.shape[2]) - heights[..., None]) * sizes[2]
        near, excess = np.abs(rises) < LEEWAY, values - (under + over)[..., None] / 2
        # Tissue has a texture of its own, so no amount of light makes one sample decisive.
        noise = max(spread((excess - np.sign(rises) * step / 2)[near & bare]), step / 2)
        if step <= 0:
            return edge
        # Past the end of the biopsy there is only air, which is no dermis.
        counts = bare & near & (level(-LEEWAY, LEEWAY, 2.0) > under + step / 8)[..., None]
        for_epidermis = np.clip(excess, -2 * noise - step / 2, 2 * noise + step / 2) * step / noise**2 * counts
        likelihood = -np.cumsum(for_epidermis, axis=2) - 3 * beyond
        scores = np.maximum(likelihood - np.where(near, likelihood, -1e9).max(axis=2, keepdims=True) + DOUBT, 0) * near
        path = best_sheet(scores, sizes, STIFFNESS * sizes[0]) + 0.5
        heights = fair(path, np.ones_like(path), sizes, 3.0)
    is_clear = level(1, THINNEST, 8.0) - level(-THINNEST, -1, 8.0) > 0.6 * step
    return replace(edge, heights=heights, seen=edge.seen | is_clear & at_heights(inside, heights))


def _rises(strata: Strata) -> Iterator[Sheet]:
    """The strongest rise may be into the horny layer, so the search goes on under each one found."""
    allowed = np.ones(strata.columns.shape, bool)
    while floor := strata.edge(1, allowed):
        allowed &= ~strata.over(floor.heights, -THINNEST)
        yield floor


def _is_epidermis(strata: Strata, floor: Sheet, epidermis: Epidermis, image: Image, needs_top: bool) -> bool:
    """Other images have bright patches too. An epidermis is a long, even band with an edge that is seen throughout."""
    junction, top, up = epidermis.junction, epidermis.top, strata.columns.sizes[2]
    deep = THINNEST + BESIDE[0]
    is_long = floor.seen.mean() > 0.75 or (epidermis.geometry == "section" and junction.weights.sum() > SHORTEST)
    is_even = _varies(strata.band(floor.heights, 4, THINNEST)[floor.seen] - strata.dark) < 0.9
    lasts = np.median(strata.band(floor.heights, deep - 3, deep)[floor.seen]) > (floor.under + floor.over) / 2
    # Both layers must be in view: the first plane of a stack is often dim, and that is no dermis.
    ends = [strata.columns.place(floor.heights + rise / up) for rise in (-BESIDE[1], deep)]
    in_view = all(is_inside(image, places)[floor.seen].mean() > 0.5 for places in ends)
    depths = -top.height(junction.points[::5]) if top else None
    is_band = not needs_top if depths is None else _varies(depths) < 1.2 and np.median(depths) > THINNEST + BESIDE[1]
    return bool(epidermis.seen > 0.88 and is_long and is_even and lasts and in_view and is_band)


def _varies(values: Floats) -> float:
    """The range of the middle 80%, over the median."""
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.9])
    return float((high - low) / middle) if middle > 0 else np.inf


class _Signs(NamedTuple):
    """What tells the junction from the other edges of the skin. The first two are 0 where they are lost in noise."""

    crossed: float  # how clearly fibres pass through the edge
    below: float  # and lie under it
    is_upright: bool  # those under it rise as in the epidermis, and do not run along it as a plexus does
    is_tissue: bool  # there is no air behind it
    level: float
    faces_out: bool  # it is darker behind than anywhere ahead, so the air is on the wrong side

    @classmethod
    def of(cls, strata: Strata, floor: Sheet, is_sided: bool, thin: Floats) -> _Signs:
        sizes, heights = strata.columns.sizes, floor.heights[..., None]
        noise = spread(at_heights(thin, heights + np.arange(3, THINNEST) / sizes[2])[floor.seen]) or 1e-30
        widened = dilate(thin, np.array([8.0, 6.0, 2.0]) / sizes)
        through = at_heights(widened, heights + np.arange(-7, 7) / sizes[2]).min(axis=2)[floor.seen]
        crossed = float(np.quantile(through, 0.995) - np.median(through))
        under = at_heights(thin, heights - np.arange(5, 25) / sizes[2])
        below, level, upright = (
            float(np.quantile(gaussian(under, blur / sizes).max(axis=2)[floor.seen], 0.97))
            for blur in np.array([(0, 0, 0), (5, 0, 0), (0, 0, 5)])
        )
        # A pale horny layer passes for dermis close to the edge, but has air behind it.
        behind = min(floor.under, float(np.median(strata.band(floor.heights, -40, -30)[floor.seen])))
        ahead = [strata.median(floor, rise, rise + 10) for rise in np.arange(20, THICKEST, 10)]
        darkest = min((each for each in ahead if np.isfinite(each)), default=-np.inf)
        return cls(
            crossed * (crossed > 5 * noise),
            below * (below > 6 * noise),
            strata.columns.geometry == "section" and upright > max(level, 2 * noise),
            behind - strata.dark > 0.1 * (floor.over - floor.under),
            floor.under,
            not is_sided and behind < darkest < floor.over - (floor.over - floor.under) / 4,
        )

    @property
    def are_dermal(self) -> bool:
        """The top of the epidermis is a rise too, from the air; and so is the start of a bright horny layer."""
        return bool(self.crossed or (not (self.is_upright or self.faces_out) and (self.below or self.is_tissue)))


def _likeliest(signs: list[_Signs]) -> int:
    """The junction is the edge that nerves cross. Failing that they lie under it, in the darkest layer but air."""
    crossed, below, _, is_tissue, level, _ = np.array(signs, float).T
    return int(np.lexsort((-level, (below > 0.4 * below.max()) | (is_tissue > 0), crossed > 0.5 * crossed.max()))[-1])
