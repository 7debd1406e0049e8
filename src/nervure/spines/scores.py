"""How well selected spines agree with marked ones: the poster's table, and its curve."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nervure.core.arrays import Array, Ints, quotient

# Bits added to a model's own conciseness, from nearly all candidates to none.
SHIFTS = np.arange(-8.0, 12.5, 0.5)


@dataclass(frozen=True, eq=False)
class Scores:
    """`counts` is (image, shift, 3): the spines that agree, that were selected, and that were marked.

    `conciseness` is the one in use, to which the `SHIFTS` are added.
    """

    names: Sequence[str]
    counts: Ints
    conciseness: float

    @property
    def in_use(self) -> Ints:
        """The (image, 3) counts with no shift."""
        return np.asarray(self.counts[:, np.flatnonzero(SHIFTS == 0)[0]])

    @property
    def f1(self) -> float:
        return float(_rates(self.in_use.sum(axis=0))["f1"])

    def summary(self) -> dict[str, float]:
        return {key: value.item() for key, value in _rates(self.in_use.sum(axis=0)).items()}

    def columns(self) -> dict[str, Array]:
        """A row for each image."""
        return {"name": np.array(self.names), **_rates(self.in_use)}

    def curve(self) -> dict[str, Array]:
        """A row for each conciseness, with the images pooled."""
        return {"conciseness_bits": self.conciseness + SHIFTS, **_rates(self.counts.sum(axis=0))}


def _rates(counts: Ints) -> dict[str, Array]:
    hits, found, marked = np.moveaxis(counts, -1, 0)
    rates = {"missing_rate": quotient(marked - hits, marked), "precision": quotient(hits, found)}
    counted = {"spines": marked, "missed": marked - hits, "false": found - hits}
    return counted | rates | {"f1": quotient(2 * hits, found + marked)}
