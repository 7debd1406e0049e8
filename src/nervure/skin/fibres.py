"""Trace the nerves of a biopsy, and judge whether they stand far enough out of the noise to be counted."""

from dataclasses import dataclass, replace

import numpy as np

from nervure.core.arrays import Floats
from nervure.core.forest import Forest, Kind
from nervure.core.image import Image
from nervure.imaging.sampling import sample
from nervure.morphometry.field import Field
from nervure.skin.cells import find_cells
from nervure.skin.epidermis import Epidermis
from nervure.skin.flattening import Flattening, quieted, sharpened
from nervure.skin.ground import Ground
from nervure.skin.pieces import in_long_runs
from nervure.skin.twigs import with_hidden_twigs, without_granules
from nervure.tracing.centring import relax
from nervure.tracing.methods import trace
from nervure.tracing.weeding import best_subforest

WIDEST_GAP = 6.0  # µm between two beads
DARK = 0.1  # of a typical fibre
# Standard deviations of the coarse noise, under which fibres are traced again with the noise held down.
WEAK = 7.0
TOO_WEAK = 2.5  # and under which so many are lost that no count is given
BUNDLE = 2.5  # the plexus is usually this many times brighter than a single fibre
LEAST_EVIDENCE = 15.0  # µm × standard deviations that a dim piece of fibre must show
ENOUGH = 50.0  # µm of fibre from which a brightness is read


@dataclass(frozen=True, eq=False)
class Fibres:
    """All that was traced in an image, in the dermis too.

    `cells` are the stained cell bodies, as (x, y, z, radius) rows. `pigmented` says that melanin shows as the
    stain does, which it does in bright-field. `contrast` is how many standard deviations of noise a fibre stands
    out by, in voxels of about its width: 0 if no nerve was seen, and infinite if that was not measured.
    """

    forest: Forest
    cells: Floats
    field: Field
    pigmented: bool = False
    contrast: float = np.inf


def trace_fibres(image: Image, ground: Ground, epidermis: Epidermis | None, pigmented: bool = False) -> Fibres:
    """Trace in and just under the epidermis, or everywhere if it is not known."""
    flattening = Flattening.of(image, ground, epidermis)
    peak, noise = flattening.peak, flattening.noise
    flat = flattening.evened(peak)
    forest = _without_long_bridges(trace(sharpened(flat, peak / max(noise, 1e-30))), flat)
    contrast, is_guess = _contrast(forest, flattening, epidermis)
    # Fibres that were all lost in the noise look like denervation, so a plexus must be far brighter to vouch for it.
    if contrast < WEAK * (1 + is_guess):
        flat = flattening.evened(min(peak, 1.2 * noise * max(contrast * (not is_guess), TOO_WEAK)))
        forest = _without_long_bridges(trace(quieted(flat)), flat)
        forest = _significant(forest, flattening)
        contrast, _ = _contrast(forest, flattening, epidermis)
    cells = find_cells(image, ground, flattening.living, max(3 * noise, 0.15 * peak))
    if epidermis is not None and image.ndim == 2 and len(forest):
        stain = flattening.stain()
        if pigmented:
            forest = without_granules(forest, stain, epidermis.junction.height(forest.positions))
        if contrast >= WEAK:
            forest = with_hidden_twigs(forest, stain, epidermis.junction.height(forest.positions))
    # Rounded as in an SWC file, so that counting again from a result folder gives the same trees.
    forest = replace(forest, positions=forest.positions.round(4), kinds=np.full(len(forest), Kind.AXON)).sorted()
    return Fibres(forest, cells, Field.of(image), pigmented, contrast)


def _without_long_bridges(forest: Forest, flat: Image) -> Forest:
    """The tracer joins pieces that point at each other. In skin, where fibres are many, only over short gaps."""
    if not len(forest):
        return forest
    dark = relax(forest, sample(flat, forest.positions), 3, hold_ends=False) < DARK
    return forest.select(~in_long_runs(forest, dark, WIDEST_GAP))


def _significant(forest: Forest, flattening: Flattening) -> Forest:
    """At so low a threshold the tracer also strings specks of noise together, which are dimmer than any fibre."""
    gains = (sample(flattening.excess, forest.positions) / flattening.noise - TOO_WEAK / 2) * forest.steps
    return forest.select(best_subforest(forest, gains, LEAST_EVIDENCE)) if len(forest) else forest


def _contrast(forest: Forest, flattening: Flattening, epidermis: Epidermis | None) -> tuple[float, bool]:
    """How bright the fibres that come from the dermis are; and whether, for lack of them, others had to tell."""
    if not flattening.noise or not len(forest):
        return (0.0 if flattening.noise else np.inf), True
    values = sample(flattening.excess, forest.positions) / flattening.noise
    heights = np.full(len(forest), np.inf) if epidermis is None else epidermis.junction.height(forest.positions)
    is_rooted = (forest.tree_totals(heights < 0) > 0) | (epidermis is None)
    kinds = (is_rooted & (heights > 2), 1.0, False), (heights < 0, BUNDLE, True), (heights > 2, 1.0, True)
    for nodes, scale, is_guess in kinds:
        if forest.steps[nodes].sum() > ENOUGH:
            return max(float(np.median(values[nodes])) / scale, 0.0), is_guess
    return 0.0, True
