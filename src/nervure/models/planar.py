"""Models of end points in the plane. Each grows trees from base points; `simulation` puts them in windows."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaincinv

from nervure.core.arrays import Floats, Ints, Rng
from nervure.core.errors import InputError
from nervure.core.memory import require_memory
from nervure.models.base import Model, parameter
from nervure.models.sizes import LARGEST_TREE, Jonquiere, NegativeBinomial
from nervure.models.trees import Trees, away_directions

type Parents = Literal["base", "first-branch"]
# The share of ends that may lie beyond a model's `reach`.
TAIL = 1e-4
BYTES_PER_POINT = 300


@dataclass(frozen=True)
class PlanarModel(Model):
    """Trees around base points."""

    uses_away: ClassVar[bool] = False

    @property
    def reach(self) -> float:
        """The distance from its base, in µm, beyond which an end hardly ever lies."""
        raise NotImplementedError

    @property
    def mean_size(self) -> float:
        raise NotImplementedError

    @property
    def own_intensity(self) -> float | None:
        """Parents per µm², in models that scatter their own; None where they are observed points."""
        return None

    @property
    def stems_from(self) -> Parents:
        """The kind of observed point that trees start from."""
        return "base"

    def grow(self, bases: ArrayLike, *, away: Floats | None = None, rng: Rng = None) -> Trees:
        """Grow one whole tree from each of the (n, 2) bases.

        `away` is each tree's preferred angle, by default that from the nearest other base. NaN means any angle.
        """
        rng = np.random.default_rng(rng)
        points = np.asarray(bases, float).reshape(-1, 2)
        self.require_room(len(points))
        if not self.uses_away:
            away = np.zeros(len(points))
        elif away is None:
            away = away_directions(points)[0]
        if (unknown := np.isnan(away)).any():
            away = np.where(unknown, _any_angle(len(points), rng), away)
        return self._grow(points, away, rng)

    def require_room(self, trees: float) -> None:
        points = trees * (2 + self.mean_size)
        require_memory(points * BYTES_PER_POINT, f"simulating {points:.3g} points", "check the parameters' units")

    def _grow(self, bases: Floats, away: Floats, rng: np.random.Generator) -> Trees:
        raise NotImplementedError


@dataclass(frozen=True)
class NOC(PlanarModel):
    """Non-orphan clusters: ends at gamma distances from the base, at von Mises angles about "away"."""

    name = "noc"
    uses_away = True
    size_base: float = parameter(high=1)
    size_exponent: float = parameter(-1e3, 1e3)
    length_shape: float = parameter()
    length_scale: float = parameter()
    kappa: float = parameter(closed=True)

    @property
    def size_law(self) -> Jonquiere:
        return Jonquiere(self.size_base, self.size_exponent)

    @property
    def mean_size(self) -> float:
        return self.size_law.mean

    @property
    def reach(self) -> float:
        return _gamma_reach(self.length_shape, self.length_scale)

    def _grow(self, bases: Floats, away: Floats, rng: np.random.Generator) -> Trees:
        return _fans(self, bases, away, rng)


@dataclass(frozen=True)
class UCC(PlanarModel):
    """Uniform cluster centres: as `NOC`, about one uniformly random direction per tree."""

    name = "ucc"
    size_mean: float = parameter(1, LARGEST_TREE, closed=True)
    size_dispersion: float = parameter()
    length_shape: float = parameter()
    length_scale: float = parameter()
    kappa: float = parameter(closed=True)

    @property
    def size_law(self) -> NegativeBinomial:
        return NegativeBinomial(self.size_mean, self.size_dispersion)

    @property
    def mean_size(self) -> float:
        return self.size_mean

    @property
    def reach(self) -> float:
        return _gamma_reach(self.length_shape, self.length_scale)

    def _grow(self, bases: Floats, away: Floats, rng: np.random.Generator) -> Trees:
        return _fans(self, bases, _any_angle(len(bases), rng), rng)


@dataclass(frozen=True)
class TwoStep(PlanarModel):
    """A trunk to the first branching point, von Mises about "away", and twigs from there at uniform angles.

    `kappa` = 0 is the UCC-like case.
    """

    name = "two-step"
    uses_away = True
    trunk_shape: float = parameter()
    trunk_scale: float = parameter()
    kappa: float = parameter(closed=True)
    twig_shape: float = parameter()
    twig_scale: float = parameter()
    size_mean: float = parameter(1, LARGEST_TREE, closed=True)
    size_dispersion: float = parameter()

    @property
    def title(self) -> str:
        return self.name if self.kappa else f"{self.name} uniform"

    @property
    def size_law(self) -> NegativeBinomial:
        return NegativeBinomial(self.size_mean, self.size_dispersion)

    @property
    def mean_size(self) -> float:
        return self.size_mean

    @property
    def reach(self) -> float:
        return _gamma_reach(self.trunk_shape, self.trunk_scale) + _gamma_reach(self.twig_shape, self.twig_scale)

    def _grow(self, bases: Floats, away: Floats, rng: np.random.Generator) -> Trees:
        trunks = rng.gamma(self.trunk_shape, self.trunk_scale, len(bases))
        forks = _step(bases, trunks, away + rng.vonmises(0, self.kappa, len(bases)))
        owners = _owners(self.size_law.draw(len(bases), rng))
        twigs = rng.gamma(self.twig_shape, self.twig_scale, len(owners))
        return Trees(bases, forks, _step(forks.take(owners, axis=0), twigs, _any_angle(len(owners), rng)), owners)


@dataclass(frozen=True)
class Poisson(PlanarModel):
    """Complete spatial randomness, with `intensity` points per µm² of the plane."""

    name = "poisson"
    intensity: float = parameter()

    @property
    def own_intensity(self) -> float:
        return self.intensity

    @property
    def mean_size(self) -> float:
        return 1.0

    @property
    def reach(self) -> float:
        return 0.0

    def _grow(self, bases: Floats, away: Floats, rng: np.random.Generator) -> Trees:
        return Trees(bases, None, bases, np.arange(len(bases)))


@dataclass(frozen=True)
class NeymanScott(PlanarModel):
    """A Poisson number of ends around each parent. The parents are Poisson, or the observed points named."""

    parent_intensity: float = parameter()
    scale: float = parameter()
    size_mean: float = parameter()
    parents: Parents | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.parents not in (None, "base", "first-branch"):
            raise InputError(f"parents must be base or first-branch, not {self.parents!r}")

    @property
    def own_intensity(self) -> float | None:
        return None if self.parents else self.parent_intensity

    @property
    def stems_from(self) -> Parents:
        return self.parents or "base"

    @property
    def title(self) -> str:
        return f"{self.name} on {self.parents}" if self.parents else self.name

    @property
    def mean_size(self) -> float:
        return self.size_mean

    @staticmethod
    def sibling_cdf(scaled: Floats) -> Floats:
        """The probability that two ends of one parent lie within a distance, given in units of `scale`."""
        raise NotImplementedError

    def _offsets(self, count: int, rng: np.random.Generator) -> Floats:
        raise NotImplementedError

    def _grow(self, bases: Floats, away: Floats, rng: np.random.Generator) -> Trees:
        owners = _owners(rng.poisson(self.size_mean, len(bases)))
        return Trees(bases, None, bases.take(owners, axis=0) + self._offsets(len(owners), rng), owners)


@dataclass(frozen=True)
class Thomas(NeymanScott):
    """Ends are Gaussian around their parent, with standard deviation `scale` on each axis."""

    name = "thomas"

    @property
    def reach(self) -> float:
        return self.scale * float(np.sqrt(-2 * np.log(TAIL)))

    @staticmethod
    def sibling_cdf(scaled: Floats) -> Floats:
        return -np.expm1(-(scaled**2) / 4)

    def _offsets(self, count: int, rng: np.random.Generator) -> Floats:
        return self.scale * rng.standard_normal((count, 2))


@dataclass(frozen=True)
class Matern(NeymanScott):
    """Ends are uniform in a disc of radius `scale` around their parent."""

    name = "matern"

    @property
    def reach(self) -> float:
        return self.scale

    @staticmethod
    def sibling_cdf(scaled: Floats) -> Floats:
        z = np.minimum(scaled / 2, 1)
        root = np.sqrt(1 - z**2)
        result: Floats = 2 + ((8 * z**2 - 4) * np.arccos(z) - 2 * np.arcsin(z) + 4 * z * root**3 - 6 * z * root) / np.pi
        return np.maximum(result, 0)

    def _offsets(self, count: int, rng: np.random.Generator) -> Floats:
        return _step(np.zeros(2), self.scale * np.sqrt(rng.random(count)), _any_angle(count, rng))


def _fans(model: NOC | UCC, bases: Floats, directions: Floats, rng: np.random.Generator) -> Trees:
    owners = _owners(model.size_law.draw(len(bases), rng))
    lengths = rng.gamma(model.length_shape, model.length_scale, len(owners))
    angles = directions[owners] + rng.vonmises(0, model.kappa, len(owners))
    return Trees(bases, None, _step(bases.take(owners, axis=0), lengths, angles), owners)


def _owners(sizes: Ints) -> Ints:
    return np.repeat(np.arange(len(sizes)), sizes)


def _any_angle(count: int, rng: np.random.Generator) -> Floats:
    return rng.uniform(-np.pi, np.pi, count)


def _step(origins: Floats, lengths: Floats, angles: Floats) -> Floats:
    result: Floats = origins + np.column_stack([lengths * np.cos(angles), lengths * np.sin(angles)])
    return result


def _gamma_reach(shape: float, scale: float) -> float:
    return scale * float(gammaincinv(shape, 1 - TAIL))
