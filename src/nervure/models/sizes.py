"""Laws of the number of ends in a tree, and of the number that a window leaves visible."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln, logsumexp

from nervure.core.arrays import Floats, Ints

# Jonquière's law has no closed form, so it is summed over sizes up to this. Real trees have a few dozen ends.
LARGEST_TREE = 2000
NEGLIGIBLE = 1e-12


@dataclass(frozen=True)
class NegativeBinomial:
    """Size − 1 is negative binomial with mean m = `mean` − 1 and variance m + m²/`dispersion`."""

    mean: float
    dispersion: float

    def draw(self, count: int, rng: np.random.Generator) -> Ints:
        return 1 + rng.poisson(rng.gamma(self.dispersion, (self.mean - 1) / self.dispersion, count))

    def log_seen(self, seen: Ints, kept: Floats) -> Floats:
        """log(P(`seen` ends are visible) / kept^seen), when each end is visible with probability `kept`.

        This is a Taylor coefficient of the generating function at 1 − kept.
        """
        k, ratio = self.dispersion, max(self.mean - 1, NEGLIGIBLE) / self.dispersion
        others, spread = np.maximum(seen - 1, 0), 1 + ratio * kept
        counts = np.arange(others.max(initial=0) + 1)
        # Rising factorials by a running sum: differences of gammaln lose digits when k is large.
        table = np.concatenate([[0.0], np.cumsum(np.log((k + counts[:-1]) * ratio / counts[1:]))])
        # Either the one sure end is among the visible ones, or it is hidden.
        either = np.where(seen > 0, 1 + (1 - kept) * ((k + others) * ratio / (others + 1)) / spread, 1 - kept)
        result: Floats = table[others] - (k + others) * np.log(spread) + np.log(either)
        return result

    def none_seen(self, kept: Floats) -> Floats:
        result: Floats = (1 - kept) * np.exp(-self.dispersion * np.log1p((self.mean - 1) / self.dispersion * kept))
        return result


@dataclass(frozen=True)
class Jonquiere:
    """P(k) ∝ `base`^k k^(−`exponent`) for k ≥ 1."""

    base: float
    exponent: float

    @cached_property
    def _log_pmf(self) -> Floats:
        """Indexed by size − 1."""
        sizes = np.arange(1, LARGEST_TREE + 1)
        weights = sizes * np.log(self.base) - self.exponent * np.log(sizes)
        result: Floats = weights - logsumexp(weights)
        return result

    @cached_property
    def _pmf(self) -> Floats:
        pmf = np.exp(self._log_pmf)
        return pmf[: np.flatnonzero(pmf > NEGLIGIBLE)[-1] + 1]

    @property
    def mean(self) -> float:
        return float(self._pmf @ np.arange(1, len(self._pmf) + 1))

    def draw(self, count: int, rng: np.random.Generator) -> Ints:
        return 1 + np.searchsorted(np.cumsum(self._pmf)[:-1], rng.random(count))

    def log_seen(self, seen: Ints, kept: Floats) -> Floats:
        """As `NegativeBinomial.log_seen`, for at least one visible end."""
        counts, rows = np.unique(np.minimum(seen, LARGEST_TREE), return_inverse=True)
        hidden = np.arange(len(self._pmf))
        sizes = counts[:, None] + hidden
        terms = self._log_pmf[np.minimum(sizes, LARGEST_TREE) - 1] + gammaln(sizes + 1) - gammaln(hidden + 1)
        terms = np.where(sizes > LARGEST_TREE, -np.inf, terms) - gammaln(counts + 1)[:, None]
        top = np.maximum(terms[:, 0], terms.max(axis=1) - 600)  # keeps the exponentials within range
        coefficients, total = np.exp(terms - top[:, None]).T, np.zeros(kept.shape)
        for coefficient in coefficients[::-1]:
            total = total * (1 - kept) + coefficient[rows]
        result: Floats = top[rows] + np.log(total + np.finfo(float).tiny)
        return result

    def none_seen(self, kept: Floats) -> Floats:
        result: Floats = (1 - kept) * np.polyval(self._pmf[::-1], 1 - kept)
        return result
