"""Lists of planar neighbours for many samples at once. The depth model visits them hundreds of times."""

from dataclasses import dataclass

import numpy as np

from nervure.core.arrays import Floats, Ints
from nervure.core.kernels import kernel
from nervure.core.memory import require_memory

BYTES_PER_LINK = 64  # the lists, and the arrays that their users derive from them


@dataclass(frozen=True, eq=False)
class Neighbours:
    """The neighbours of point i are ``others[first[i]:first[i + 1]]``, at the planar `distances` beside them."""

    first: Ints
    others: Ints
    distances: Floats

    @property
    def counts(self) -> Ints:
        return np.diff(self.first)


def find_neighbours(points: Floats, starts: Ints, reach: float) -> Neighbours:
    """Link the points within `reach` in the plane. Sample s is the rows from ``starts[s]`` to ``starts[s + 1]``."""
    x, y = np.ascontiguousarray(points[:, 0]), np.ascontiguousarray(points[:, 1])
    span = 2 * float(np.ptp(x)) if len(x) else 0.0
    samples = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    order = np.argsort(samples + (x - x.min(initial=np.inf)) / (span or 1.0))
    x, y, cursor = x[order], y[order], np.zeros(len(x), np.int64)
    _link(x, y, order, starts, reach, cursor, np.empty(0, np.int32), np.empty(0))
    first = np.concatenate([[0], np.cumsum(cursor)])
    require_memory(BYTES_PER_LINK * float(first[-1]), f"linking points within {reach:.3g} µm", "use a smaller radius")
    others, distances = np.empty(first[-1], np.int32), np.empty(first[-1])
    _link(x, y, order, starts, reach, first[:-1].copy(), others, distances)
    return Neighbours(first, others, distances)


@kernel
def _link(
    x: Floats, y: Floats, rows: Ints, starts: Ints, reach: float, cursor: Ints, others: Ints, distances: Floats
) -> None:
    """Sweep along x. With no room in `others`, only count each point's links in `cursor`."""
    for sample in range(len(starts) - 1):
        stop = starts[sample + 1]
        for a in range(starts[sample], stop):
            for b in range(a + 1, stop):
                dx, dy = x[b] - x[a], y[b] - y[a]
                if dx > reach:
                    break
                if dx * dx + dy * dy <= reach * reach:
                    i, j = rows[a], rows[b]
                    if len(others):
                        others[cursor[i]], others[cursor[j]] = j, i
                        distances[cursor[i]] = distances[cursor[j]] = np.sqrt(dx * dx + dy * dy)
                    cursor[i] += 1
                    cursor[j] += 1
