"""The shapes that phantoms are made of: tapering tubes with round ends, and balls."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from nervure.core.arrays import Bools, Floats, Ints, Rng, set_fields
from nervure.core.forest import Forest, Graph, Kind
from nervure.core.vectors import arc_lengths

FIBRE_RADIUS = 0.3  # µm, a thin axon: for a graph, and for nodes whose radius is not known
WAVES = 24  # enough plane waves for their sum to look Gaussian


@dataclass(frozen=True, eq=False)
class Tubes:
    """Straight pieces of fibre. Radius and brightness change linearly along each; a piece of no length is a ball.

    Parameters
    ----------
    ends : (m, 2, 3) array
        The two ends of each piece, (x, y, z) in µm.
    radii, brightness, arcs : (m, 2) arrays, or what broadcasts to them
        At both ends: the radius in µm, the concentration of dye, and the distance along the fibre in µm.
    """

    ends: Floats
    radii: Floats
    brightness: Floats
    arcs: Floats

    def __post_init__(self) -> None:
        ends = np.ascontiguousarray(self.ends, float).reshape(-1, 2, 3)
        pairs = {name: np.broadcast_to(getattr(self, name), (len(ends), 2)) for name in ("radii", "brightness", "arcs")}
        set_fields(self, ends=ends, **{name: np.array(pair, float, order="C") for name, pair in pairs.items()})

    @classmethod
    def of(cls, fibres: Forest | Graph, *, radius: float = FIBRE_RADIUS, brightness: ArrayLike = 1.0) -> Tubes:
        """The edges of a forest or graph, with one `brightness` or one per node. `radius` stands in for none or 0."""
        dye = np.broadcast_to(np.asarray(brightness, float), len(fibres))
        if isinstance(fibres, Graph):
            first, second = fibres.positions[fibres.edges.T]
            steps, arcs = fibres.vectors, np.outer(fibres.lengths, [0, 1])
            tubes = cls(np.stack([first, first + steps], 1), np.array(radius), dye[fibres.edges], arcs)
            # An edge that leaves a periodic box comes back in on the other side.
            returning = replace(tubes, ends=np.stack([second - steps, second], 1))
            return cls.concatenate([tubes, returning.select(~np.isclose(first + steps, second).all(axis=1))])
        edges, radii = fibres.graph.edges, np.where(fibres.radii > 0, fibres.radii, radius)
        soma = fibres.kinds == Kind.SOMA
        # A fibre leaves a cell body at its own width, not as a cone.
        widths = np.where(soma[edges] & ~soma[edges[:, ::-1]], radii[edges[:, ::-1]], radii[edges])
        round_ = soma | (fibres.graph.degrees == 0)
        tubes = cls(fibres.positions[edges], widths, dye[edges], fibres.accumulate(fibres.steps)[edges])
        return cls.concatenate([tubes, cls.balls(fibres.positions[round_], radii[round_], dye[round_])])

    @classmethod
    def along(cls, points: Floats, radii: ArrayLike, brightness: ArrayLike = 1.0) -> Tubes:
        """One fibre through (n, 3) points, with one radius and brightness, or one per point."""
        pairs = np.column_stack([np.arange(len(points) - 1), np.arange(1, len(points))])
        arcs = arc_lengths(points)
        widths, dye = (np.broadcast_to(np.asarray(values), len(points))[pairs] for values in (radii, brightness))
        return cls(points[pairs], widths, dye, arcs[pairs])

    @classmethod
    def balls(cls, centres: ArrayLike, radii: ArrayLike, brightness: ArrayLike = 1.0) -> Tubes:
        ends = np.repeat(np.reshape(centres, (-1, 1, 3)), 2, axis=1)
        return cls(ends, np.reshape(radii, (-1, 1)), np.reshape(brightness, (-1, 1)), np.zeros(1))

    @classmethod
    def concatenate(cls, parts: Iterable[Tubes]) -> Tubes:
        every = [cls.balls(np.empty((0, 3)), 0.0), *parts]
        return cls(*(np.concatenate(column) for column in zip(*(part._columns for part in every), strict=True)))

    def __len__(self) -> int:
        return len(self.ends)

    @property
    def _columns(self) -> tuple[Floats, ...]:
        return self.ends, self.radii, self.brightness, self.arcs

    @property
    def lengths(self) -> Floats:
        lengths: Floats = np.linalg.norm(self.ends[:, 1] - self.ends[:, 0], axis=1)
        return lengths

    def select(self, rows: Bools | Ints) -> Tubes:
        return Tubes(*(column[rows] for column in self._columns))

    def split(self, longest: ArrayLike) -> Tubes:
        """The same shapes in pieces no longer than `longest` µm."""
        counts = np.maximum(np.ceil(self.lengths / np.asarray(longest)), 1).astype(int)
        rows = np.repeat(np.arange(len(self)), counts)
        place = np.arange(len(rows)) - (counts.cumsum() - counts)[rows]
        share = (place[:, None] + np.arange(2)) / counts[rows, None]

        def between(column: Floats) -> Floats:
            first, last = column[rows, :1], column[rows, 1:]
            return np.asarray(first + (last - first) * (share if column.ndim == 2 else share[..., None]))

        return Tubes(*map(between, self._columns))

    def beaded(self, depth: float, *, spacing: float = 3.0, rng: Rng = None) -> Tubes:
        """Fibres with swellings about `spacing` µm apart, which hold 1 − `depth` as much dye per µm between them.

        The dye per µm, averaged along a fibre, stays as it was.
        """
        if not depth:
            return self
        pieces = self.split(spacing / 8)
        phase = pieces.arcs / spacing + 0.3 * smooth_field(pieces.ends, spacing, rng)
        dye = (1 - depth + depth * np.cos(np.pi * phase) ** 4) / (1 - depth * 5 / 8)
        dye[pieces.lengths == 0] = 1
        return replace(pieces, radii=pieces.radii * dye**0.25, brightness=pieces.brightness * dye**0.5)


def smooth_field(positions: Floats, scale: float, rng: Rng = None) -> Floats:
    """A random function of (..., 3) positions with mean 0 and variance 1, correlated over about `scale` µm."""
    rng = np.random.default_rng(rng)
    waves, phases = rng.normal(0, 1 / scale, (WAVES, 3)), rng.uniform(0, 2 * np.pi, WAVES)
    total = sum(np.cos(positions @ wave + phase) for wave, phase in zip(waves, phases, strict=True))
    return np.asarray(total * np.sqrt(2 / WAVES))


def specks(low: Floats, high: Floats, count: int, *, radius: float = 0.4, rng: Rng = None) -> Tubes:
    """Debris in a box: balls and short rods, with radii around `radius` µm and brightness around 1."""
    rng = np.random.default_rng(rng)
    centres, radii = rng.uniform(low, high, (count, 1, 3)), radius * rng.lognormal(0, 0.35, (count, 1))
    reach = rng.normal(0, 0.6, (count, 1, 3)) * (radii * (rng.random((count, 1)) < 0.5))[..., None]
    return Tubes(centres + reach * np.array([[-1], [1]]), radii, rng.lognormal(-0.3, 0.5, (count, 1)), np.zeros(1))
