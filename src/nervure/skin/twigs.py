"""What the amount of stain along a traced fibre shows in a 2D section: twigs hidden in others, and melanin."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from nervure.core.arrays import Floats, Ints
from nervure.core.forest import Forest
from nervure.core.image import Image
from nervure.core.vectors import arc_lengths, unit_vectors
from nervure.imaging.sampling import sample
from nervure.skin.pieces import in_long_runs, paths_between

PIGMENTED = 24.0  # µm over the junction, up to which melanin is dense
BROKEN = 0.35  # of a fibre's stain. A chain of granules has less than this along a third of its length.
UNSTAINED, LONGEST_BREAK = 0.12, 2.0  # a fibre has no more µm than this with under that share of its stain
BASAL = 1.75  # µm; a fibre this near the junction may be on either side of it
BEAD = 0.8  # µm along a fibre over which its cross-sections are blurred
EDGE, SOFT = 0.35, 0.3  # shares of a cross-section's peak: at which its width is taken, and over which it fades
SINGLE = 0.35  # the quantile of an image's widths that is one fibre's
UNEVEN = 1.4  # one fibre is seldom more times as bright as its dim parts. Two that cover each other are.
SPAN, LEAST_SPAN, GAP = 2.5, 2.2, 0.5  # µm to each side of an end: compared, the least that is judged, and skipped
NARROWING = 0.45  # µm of width lost where a twig ends
WIDER = 0.08  # µm that a fibre keeps over one fibre's width while it holds a twig
SHORTEST, APART = 5.0, 4.0  # µm: of a hidden twig, and between two ends
_STEP = 0.2
_OFFSETS = np.arange(-20, 21) * _STEP


def without_granules(forest: Forest, stain: Image, heights: Floats) -> Forest:
    """Melanin has the stain's colour, but lies in separate grains, which the tracer strings together."""
    values = sample(stain, forest.positions)
    if not (heights > 0).any():
        return forest
    usual = float(np.median(values[heights > 0]))
    keep = ~in_long_runs(forest, (values < UNSTAINED * usual) & (heights < PIGMENTED), LONGEST_BREAK)
    while True:
        forest, values, heights = forest.select(keep), values[keep], heights[keep]
        keep, degrees = np.ones(len(forest), bool), forest.graph.degrees
        for path in paths_between(forest, degrees != 2):
            own, is_free = path[degrees[path] < 3], (degrees[path] == 1).any()
            if is_free and heights[own].min() > -BASAL and heights[own].max() < PIGMENTED:
                keep[own] = np.quantile(values[own], 1 / 3) >= BROKEN * np.maximum(usual, values[own].max() / 1.5)
        if keep.all():
            return forest


def with_hidden_twigs(forest: Forest, stain: Image, heights: Floats) -> Forest:
    """Where a rising fibre narrows or pales and stays so, one of two fibres that ran together has ended."""
    degrees = forest.graph.degrees
    rising = (
        path if heights[path[0]] < heights[path[-1]] else path[::-1] for path in paths_between(forest, degrees != 2)
    )
    paths = [path for path in (path[heights[path] > 0] for path in rising) if len(path) >= 8]
    index = KDTree(forest.positions)
    sections = [_cross_sections(path, index, stain) for path in paths]
    known = np.concatenate([[], *(widths[np.isfinite(widths)] for widths, _ in sections)])
    if not len(known):
        return forest
    single, rows, parents = np.quantile(known, SINGLE), list(range(len(forest))), forest.parents.tolist()
    for path, (widths, peaks) in zip(paths, sections, strict=True):
        surplus = widths - single + single * np.maximum(peaks / np.quantile(peaks, SINGLE) - UNEVEN, 0)
        for stretch in _doubled(arc_lengths(forest.positions[path]), surplus, is_free=degrees[path[-1]] == 1):
            twig = path[stretch].tolist()
            # A twig comes from a fork, so a fibre that is heavy from the junction on only tapers.
            if heights[twig[0]] > BASAL:
                parents += [twig[0], *range(len(rows), len(rows) + len(twig) - 2)]
                rows += twig[1:]
    return replace(forest.select(np.array(rows)), parents=np.array(parents))


def _cross_sections(path: Ints, nodes: KDTree, stain: Image) -> tuple[Floats, Floats]:
    """At each node of a path: the stain's width in µm, NaN where it runs into another fibre's; and its peak."""
    step = arc_lengths(nodes.data[path])[-1] / (len(path) - 1)
    line, course = (ndimage.gaussian_filter1d(nodes.data[path], um / step, axis=0, mode="nearest") for um in (0.7, 1.2))
    sideways = unit_vectors(np.gradient(course, axis=0))[:, [1, 0, 2]] * [1, -1, 0]
    places = line[:, None] + _OFFSETS[:, None] * sideways[:, None]
    profiles = ndimage.gaussian_filter(sample(stain, places), (BEAD / step, 1), mode="nearest")
    peaks = np.maximum(profiles[:, np.abs(_OFFSETS) < 1].max(axis=1), 1e-30)
    inside = np.clip((profiles / peaks[:, None] - EDGE) / SOFT + 0.5, 0, 1)
    for half in (inside[:, len(_OFFSETS) // 2 :], inside[:, len(_OFFSETS) // 2 :: -1]):
        half[:] = np.minimum.accumulate(half, axis=1)
    theirs = inside > 0
    theirs[theirs] = ~np.isin(nodes.query(places[theirs])[1], path)
    return np.where((inside * theirs).max(axis=1) > 0.2, np.nan, (inside * ~theirs).sum(axis=1) * _STEP), peaks


def _doubled(arcs: Floats, surplus: Floats, *, is_free: bool) -> list[slice]:
    """The stretches of a rising fibre that hold a twig, from its width beyond one fibre's. `is_free`: it has a tip."""
    known = np.isfinite(surplus) & (arcs < arcs[-1] - is_free)  # a tip fades over its last µm
    values, step = np.where(known, surplus, 0), arcs[-1] / (len(arcs) - 1)
    totals, counts = (np.r_[0, each.cumsum()] for each in (values, known))

    def mean(low: float, high: float) -> Floats:
        first, last = np.searchsorted(arcs, [arcs + low, arcs + high])
        count = counts[last] - counts[first]
        return np.where(count * step >= LEAST_SPAN, (totals[last] - totals[first]) / np.maximum(count, 1), np.nan)

    before, after, earlier = mean(-SPAN - GAP, -GAP), mean(GAP, SPAN + GAP), mean(-2 * SPAN, -SPAN)
    # Close to the tip there is too little left to measure, and one fibre is assumed.
    after = np.where(np.isnan(after) & is_free & (arcs > arcs[-1] - APART), 0, np.maximum(after, -0.1))
    # A swelling is thin on both sides.
    drops, found = np.nan_to_num(before - after) * ~(earlier < 0), []
    while drops.max() > NARROWING:
        end = int(drops.argmax())
        drops[np.abs(arcs - arcs[end]) < APART] = 0
        # The two run together back to where the fibre is single again, or to the fork that they come from.
        gains = np.where(known, values - max(after[end], 0) - WIDER, 0.1)[:end][::-1].cumsum()
        start = end - 1 - int(gains.argmax())
        if arcs[start] < LEAST_SPAN or arcs[end] - arcs[start] > SHORTEST:
            found.append(slice(start * int(arcs[start] >= LEAST_SPAN), end + 1))
    return found
