"""Depths measured from the junction. Measured from the slide, its waves would pass for attraction between them."""

import numpy as np

from nervure.core.pattern import PointPattern
from nervure.core.study import Study
from nervure.core.windows import Box, Polygon
from nervure.models.observed import points_of

HEIGHT = "height_um"
# A junction is uneven if its bases' depths spread by more than this share of the ends'.
UNEVEN = 0.2


def over_junction(study: Study, kind: str | None = None) -> Study:
    """Take the mark ``height_um`` for z, in the 3D samples that have it."""
    return study.map(lambda p: _levelled(p, kind) if p.ndim == 3 and HEIGHT in p.marks and len(p) else p)


def _levelled(pattern: PointPattern, kind: str | None) -> PointPattern:
    heights, own = (np.maximum(each.marks[HEIGHT], 0) for each in (pattern, points_of(pattern, kind)))
    # Ends keep to a layer of the epidermis. Its bounds are estimated as those of a uniform law are.
    low, high = (own.min(), own.max()) if len(set(own.tolist())) > 1 else (0.0, heights.max() + 1)
    margin = (high - low) / max(len(own) - 1, 1)
    depth, flat = (float(low - margin), float(high + margin)), pattern.window.project()
    window = Box((*flat.low, depth[0]), (*flat.high, depth[1])) if isinstance(flat, Box) else Polygon(flat.shape, depth)
    marks = {name: values for name, values in pattern.marks.items() if name != HEIGHT}
    return PointPattern(np.column_stack([pattern.points[:, :2], np.clip(heights, *depth)]), window, marks)


def is_uneven(study: Study) -> bool:
    """Whether the base points of samples with no heights show a junction that is far from flat."""
    squares = np.zeros(2)
    for pattern in study.patterns.values():
        if pattern.ndim == 3 and "kind" in pattern.marks and HEIGHT not in pattern.marks:
            depths = (pattern.of_kind(kind).points[:, 2] for kind in ("base", "end"))
            squares += [float(z.var()) if len(z) else 0.0 for z in depths]
    return bool(squares[0] > UNEVEN**2 * squares[1])
