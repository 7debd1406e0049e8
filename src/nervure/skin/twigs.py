"""What the amount of stain along a traced fibre shows in a 2D section: twigs hidden in others, and melanin."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from nervure.core.arrays import Floats, Ints
from nervure.core.forest import Forest
from nervure.core.image import Image
from nervure.imaging.sampling import sample
from nervure.skin.splitting import arcs_of, paths_between
from nervure.tracing.centring import relax, tangents

PIGMENTED = 24.0  # µm over the junction, up to which melanin is dense
BROKEN = 0.35  # of a fibre's stain. A chain of granules has less than this along a third of its length.
UNSTAINED, LONGEST_BREAK = 0.12, 2.0  # a fibre has no more µm than this with under that share of its stain
HALF_WIDTH = 1.75  # µm to each side, over which a fibre's stain is summed
CROWDED = 3.0  # µm; another fibre this near adds its own stain
SPAN, LEAST_SPAN = 7.0, 3.0  # µm over which beads even out, and the least that is still judged
DOUBLED = 1.7  # two fibres hold twice the stain of one; beading and uneven dye seldom give this much


def without_granules(forest: Forest, stain: Image, heights: Floats) -> Forest:
    """Melanin has the stain's colour, but lies in separate grains, which the tracer strings together."""
    values = sample(stain, forest.positions)
    if not (heights > 0).any():
        return forest
    usual = float(np.median(values[heights > 0]))
    keep = ~((values < UNSTAINED * usual) & (heights < PIGMENTED))
    breaks = forest.select(~keep)
    keep[~keep] = (np.bincount(breaks.trees, breaks.steps) <= LONGEST_BREAK)[breaks.trees]
    while True:
        forest, values, heights = forest.select(keep), values[keep], heights[keep]
        keep, degrees = np.ones(len(forest), bool), forest.graph.degrees
        for path in paths_between(forest, degrees != 2):
            own, is_free = path[degrees[path] < 3], (degrees[path] == 1).any()
            if is_free and heights[own].min() > -HALF_WIDTH and heights[own].max() < PIGMENTED:
                keep[own] = np.quantile(values[own], 1 / 3) >= BROKEN * np.maximum(usual, values[own].max() / 1.5)
        if keep.all():
            return forest


def with_hidden_twigs(forest: Forest, stain: Image, heights: Floats) -> Forest:
    """Where a rising fibre's stain falls by half and stays so, one of two fibres that covered each other has ended."""
    if not len(forest):
        return forest
    sideways = tangents(forest, relax(forest, forest.positions, 8))[:, [1, 0, 2]] * [1, -1, 0]
    offsets = np.linspace(-HALF_WIDTH, HALF_WIDTH, 9)[:, None, None]
    amounts = sample(stain, forest.positions + offsets * sideways).mean(axis=0)
    index, rows, parents = KDTree(forest.positions), list(range(len(forest))), forest.parents.tolist()
    for path in paths_between(forest, forest.graph.degrees != 2):
        path = path if heights[path[0]] < heights[path[-1]] else path[::-1]
        path = path[heights[path] > 0]
        if len(path) < 8:
            continue
        own = set(path.tolist())
        alone = np.array([own.issuperset(index.query_ball_point(place, CROWDED)) for place in forest.positions[path]])
        twig = path[_doubled(arcs_of(forest.positions[path]), amounts[path], np.flatnonzero(alone))].tolist()
        # A twig comes from a fork, so a fibre that is heavy from the junction on only tapers.
        if twig and heights[twig[0]] > HALF_WIDTH:
            parents += [twig[0], *range(len(rows), len(rows) + len(twig) - 2)]
            rows += twig[1:]
    return replace(
        forest,
        positions=forest.positions[rows],
        radii=forest.radii[rows],
        kinds=forest.kinds[rows],
        parents=np.array(parents),
    )


def _doubled(arcs: Floats, amounts: Floats, alone: Ints) -> slice:
    """The stretch of a rising fibre that is two, judged by the nodes that have no neighbour."""
    alone = alone[arcs[alone] < arcs[-1] - 1]  # a tip fades
    if len(alone) < 8:
        return slice(0)
    ahead = arcs[alone] - arcs[alone, None]
    sides = np.array([(ahead < 0) & (ahead > -SPAN), (ahead > 0) & (ahead < SPAN)])
    counts = sides.sum(axis=2)
    before, after = sides @ amounts[alone] / np.maximum(counts, 1)
    is_judged = (counts.min(axis=0) * np.median(np.diff(arcs)) >= LEAST_SPAN) & (after > 0)
    best = int(np.argmax((before - after) * is_judged))
    if not is_judged[best] or before[best] < DOUBLED * after[best]:
        return slice(0)
    # The two run together back to where the stain is single again, or to the fork that they come from.
    end = int(alone[best])
    surplus = (amounts[:end] - (before[best] + after[best]) / 2)[::-1].cumsum()
    start = end - 1 - int(surplus.argmax())
    return slice(start if arcs[start] > LEAST_SPAN else 0, end + 1) if end - start > 2 else slice(0)
