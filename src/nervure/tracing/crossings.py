"""Part fibres that pass over one another."""

import numpy as np

from nervure.core.arrays import Ints
from nervure.core.forest import Forest
from nervure.imaging.sampling import sample
from nervure.tracing.arms import follow_arms
from nervure.tracing.levels import SQUASH, Working
from nervure.tracing.spanning import join

# A rung is a short, steep link between two fibres that both run on (bending by under 80°), and is dimmer than both.
LONGEST = 14.0  # units
STEEP = 0.7
PASSING = 1.3
DIP = 0.75
# Units. A smaller piece behind a rung is more likely a twig on a short stalk than another cell's arbor.
OWN_ARBOR = 300.0


def cut_rungs(forest: Forest, work: Working) -> tuple[Forest, Ints]:
    """Remove the rungs that the axial blur draws between crossing fibres. Also returns their (m, 2) ends."""
    arms, count = follow_arms(forest), len(forest)
    own, far = arms.nodes[:, 0], arms.nodes[:, -1]
    values = sample(work.image, forest.positions[arms.nodes])
    dips = values.min(axis=1) < DIP * np.minimum(values[:, 0], values[:, -1])
    short = np.linalg.norm((forest.positions[own] - forest.positions[far]) * SQUASH, axis=1) < LONGEST * work.unit
    rows = np.flatnonzero(dips & short & (arms.bends < PASSING) & (np.abs(arms.directions[:, 2]) > STEEP))
    from_both_ends = np.isin(own[rows] * count + far[rows], far[rows] * count + own[rows])
    rows = rows[from_both_ends & (own[rows] < far[rows])]
    inner, keep = arms.nodes[rows], np.ones(count, bool)
    keep[inner[forest.graph.degrees[inner] == 2]] = False
    return forest.select(keep), (np.cumsum(keep) - 1)[np.column_stack([own[rows], far[rows]])]


def restore_stalks(forest: Forest, rungs: Ints, unit: float) -> Forest:
    """Put back the rungs that were a small piece's only connection."""
    sizes = forest.tree_totals(forest.steps)
    return join(forest, rungs[sizes[rungs].min(axis=1) < OWN_ARBOR * unit])
