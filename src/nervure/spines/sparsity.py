"""The price of a spine on a dendrite that has hardly any."""

import numpy as np
from scipy.special import expit

from nervure.core.arrays import Floats
from nervure.core.forest import Forest
from nervure.spines.dendrites import Dendrites

SPARSE = 0.15  # spines per µm, from which on a dendrite is as spiny as those that models are fitted to
PRIOR = 0.5  # spines added to a count, as by Jeffreys' prior for a rate
ROUNDS = 30


def sparsity_bits(backbone: Forest, heads: Floats, gains: Floats) -> Floats:
    """For each candidate, log₂ of `SPARSE` over its dendrite's density where that is lower, and else 0.

    The fewer spines a dendrite has, the more bits it takes to say where one is. So a speck that would pass for a
    detached head among spines does not beside a smooth shaft. The density is the expected count, by expectation and
    maximisation from the candidates' `gains` in bits. It is that of the others, so that no speck vouches for itself.
    """
    if not len(heads):
        return np.empty(0)
    dendrites = Dendrites.of(backbone)
    owners, bits = dendrites.nearest(heads)[0], np.zeros(len(heads))
    usual = SPARSE * dendrites.lengths[owners]
    for _ in range(ROUNDS):
        chances = expit(np.log(2) * (gains - bits))
        others = np.bincount(owners, chances)[owners] - chances
        bits = np.log2((usual + PRIOR) / (others + PRIOR)).clip(0)
    return bits
