"""The anatomy of a spiny dendrite.

Sizes follow electron microscopy of rat hippocampus: heads of about 0.03 µm³ on thin
spines and 0.2 µm³ on mushrooms, necks 0.1 to 0.3 µm wide. Necks are somewhat longer, as in living cortex.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from nervure.core.arrays import Array, Bools, Floats, Ints, Rng
from nervure.core.forest import Forest, Kind
from nervure.core.vectors import unit_vectors
from nervure.phantoms.trees import wander
from nervure.phantoms.tubes import Tubes, smooth_field

NODE_STEP = 0.25  # µm
NECK_PIECES = 6
# Class: median head diameter, neck length and neck diameter in µm. A stubby spine's "neck" is as wide as its head.
SIZES = {
    "stubby": (0.55, 0.0, 0.55),
    "thin": (0.40, 0.85, 0.16),
    "mushroom": (0.70, 0.55, 0.21),
    "filopodium": (0.26, 2.6, 0.21),
}
MIX = (0.2, 0.38, 0.36, 0.06)


@dataclass(frozen=True, eq=False)
class TrueSpines:
    """Spines as they were made. Points are (n, 3) arrays in µm.

    A neck is the Bézier curve from `bases`, on the shaft's surface, past `bends` to `heads`. A head is a ball of
    `head_radii` drawn out by ± `stretches`. `anchors` are on the shaft's axis; `names` identify spines over time.
    """

    names: Ints
    classes: Array
    anchors: Floats
    bases: Floats
    bends: Floats
    heads: Floats
    stretches: Floats
    head_radii: Floats
    neck_radii: Floats
    brightness: Floats

    def __len__(self) -> int:
        return len(self.names)

    def select(self, rows: Bools | Ints) -> TrueSpines:
        return TrueSpines(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def tips(self) -> Floats:
        return np.asarray(self.heads + unit_vectors(self.heads - self.bends) * self._reach[:, None])

    @property
    def lengths(self) -> Floats:
        """From base to tip along the neck."""
        return np.asarray(np.linalg.norm(np.diff(self._necks, axis=1), axis=2).sum(axis=1) + self._reach)

    @property
    def neck_lengths(self) -> Floats:
        return np.where(self.classes == "stubby", 0, np.maximum(self.lengths - 2 * self._reach, 0))

    @property
    def head_volumes(self) -> Floats:
        stretch = np.linalg.norm(self.stretches, axis=1)
        return np.asarray(np.pi * self.head_radii**2 * (4 / 3 * self.head_radii + 2 * stretch))

    @property
    def head_diameters(self) -> Floats:
        """Of the ball with the head's volume."""
        return np.asarray(np.cbrt(6 / np.pi * self.head_volumes))

    @property
    def tubes(self) -> Tubes:
        points = np.concatenate([self.anchors[:, None], self._necks], axis=1)
        # A neck flares where it leaves the shaft and where it enters the head.
        widths = self.neck_radii[:, None] * np.array([1.3, 1.3, 1, 1, 1, 1, 1.3, 1.3])
        widths[:, 4:] = np.minimum(widths[:, 4:], self.head_radii[:, None])
        ends, radii = (np.stack([values[:, :-1], values[:, 1:]], axis=2) for values in (points, widths))
        dye, arcs = self.brightness[:, None], np.zeros(1)
        necks = Tubes(ends, radii.reshape(-1, 2), np.repeat(dye, NECK_PIECES + 1, axis=0), arcs)
        heads = np.stack([self.heads - self.stretches, self.heads + self.stretches], axis=1)
        return Tubes.concatenate([necks, Tubes(heads, self.head_radii[:, None], dye, arcs)])

    @property
    def _reach(self) -> Floats:
        """From the head's centre to its surface, in the neck's direction."""
        return np.asarray(
            self.head_radii + np.abs((self.stretches * unit_vectors(self.heads - self.bends)).sum(axis=1))
        )

    @property
    def _necks(self) -> Floats:
        t = np.linspace(0, 1, NECK_PIECES + 1)[:, None]
        return (1 - t) ** 2 * self.bases[:, None] + 2 * t * (1 - t) * self.bends[:, None] + t**2 * self.heads[:, None]


def random_shaft(size: Floats, *, radius: float, branches: int, bend: float, swelling: float, rng: Rng) -> Forest:
    """A dendrite that passes the middle of the box from the origin to `size`, and runs on beyond it."""
    rng = np.random.default_rng(rng)
    reach = float(np.linalg.norm(size[:2])) / 2 + 2
    angle = rng.uniform(-1, 1) * (np.pi / 2 if size[1] >= size[0] else 0.5 * size[1] / size[0])
    heading = np.array([np.cos(angle), np.sin(angle), rng.uniform(-0.15, 0.15) * size[2] / reach])
    bends = bend * np.array([1, 1, min(size[2] / size[0], 0.4)])
    back, forth = (wander(size / 2, way * heading, reach, bend=bends, step=NODE_STEP, rng=rng) for way in (-1, 1))
    trunk = np.vstack([back[:0:-1], forth])
    positions, radii, parents = trunk, np.full(len(trunk), radius), np.arange(len(trunk)) - 1
    for place in (np.arange(branches) + rng.uniform(0.2, 0.8, branches)) / max(branches, 1):
        node = int(len(trunk) * (0.25 + 0.5 * place))
        along = unit_vectors(trunk[node + 1] - trunk[node])
        aside = np.cross(along, [0, 0, rng.choice([-1, 1])]) + np.array([0, 0, rng.normal(0, 0.1)])
        twig = wander(trunk[node], aside + rng.uniform(0, 1.3) * along, reach, bend=bends, step=NODE_STEP, rng=rng)[1:]
        parents = np.r_[parents, node, len(positions) + np.arange(len(twig) - 1)]
        positions, radii = (
            np.vstack([positions, twig]),
            np.r_[radii, np.full(len(twig), radius * rng.uniform(0.6, 0.9))],
        )
    radii = radii * np.exp(
        swelling * (0.8 * smooth_field(positions, 2.5, rng) + 0.6 * smooth_field(positions, 0.7, rng))
    )
    kinks = np.column_stack([smooth_field(positions, 1.2, rng) for _ in range(3)])
    return Forest(positions + 0.6 * bend * kinks, radii, np.full(len(radii), Kind.DENDRITE), parents)


def random_spines(
    shaft: Forest,
    density: float,
    *,
    mix: Sequence[float] = MIX,
    head_scale: float = 1.0,
    neck_scale: float = 1.0,
    elevation: float = 50.0,
    rng: Rng = None,
) -> TrueSpines:
    """About `density` spines per µm, in loose clusters, whose heads touch neither each other nor another shaft.

    `mix` gives the shares of stubby, thin and mushroom spines and filopodia. They point out of the image plane by
    up to `elevation` degrees.
    """
    rng = np.random.default_rng(rng)
    wanted = rng.poisson(density * shaft.length)
    count = 2 * wanted  # spares for those that collide
    chance = shaft.steps * np.exp(0.4 * smooth_field(shaft.positions, 1.5, rng))
    nodes = rng.choice(len(shaft), count, p=chance / chance.sum())
    steps = shaft.positions[nodes] - shaft.positions[shaft.parents[nodes]]
    anchors, along = shaft.positions[nodes] - rng.random((count, 1)) * steps, unit_vectors(steps)
    aside = unit_vectors(np.cross(along, [0, 0, 1]))
    tilt = np.radians(elevation) * rng.uniform(-1, 1, (count, 1))
    outward = rng.choice([-1, 1], (count, 1)) * aside * np.cos(tilt) + np.cross(aside, along) * np.sin(tilt)

    kinds = rng.choice(len(SIZES), count, p=np.divide(mix, sum(mix)))
    classes = np.array(list(SIZES))[kinds]
    sizes = np.array(list(SIZES.values()))[kinds] * rng.lognormal(0, [0.17, 0.33, 0.2], (count, 3))
    head_radii, stubby = head_scale * sizes[:, 0] / 2, classes == "stubby"
    neck_radii = np.where(stubby, head_radii * rng.uniform(0.8, 1, count), np.minimum(sizes[:, 2] / 2, head_radii))
    spans = np.where(stubby, rng.uniform(0.6, 1.5, count) * head_radii, neck_scale * sizes[:, 1] + head_radii)[:, None]

    bases = anchors + outward * shaft.radii[nodes, None]
    heading = unit_vectors(outward + along * rng.normal(0, 0.35, (count, 1)) * np.where(stubby, 0.4, 1)[:, None])
    bends = bases + heading * spans / 2
    heading = unit_vectors(heading + rng.normal(0, 0.25, (count, 3)) * [1, 1, 0.5] * ~stubby[:, None])
    stretches = (
        unit_vectors(heading + rng.normal(0, 0.7, (count, 3))) * (head_radii * rng.uniform(0, 0.35, count))[:, None]
    )
    spines = TrueSpines(
        names=np.arange(count),
        classes=classes,
        anchors=anchors,
        bases=bases,
        bends=bends,
        heads=bends + heading * spans / 2,
        stretches=stretches,
        head_radii=head_radii,
        neck_radii=neck_radii,
        brightness=rng.lognormal(0, 0.1, count),
    )
    return spines.select(_with_room(spines, shaft)[:wanted])


def _with_room(spines: TrueSpines, shaft: Forest) -> Ints:
    """The spines, first come first served, whose heads are clear of earlier ones and of any shaft but their own."""
    clear = 0.8 * np.linalg.norm(spines.heads - spines.bases, axis=1) - 0.1
    radii = spines.head_diameters / 2 + 0.05
    kept: list[int] = []
    for row, head in enumerate(spines.heads):
        above_shaft = (np.linalg.norm(shaft.positions - head, axis=1) - shaft.radii).min()
        gaps = np.linalg.norm(spines.heads[kept] - head, axis=1) - radii[kept] - radii[row]
        if above_shaft > min(clear[row], radii[row] + 0.2) and (gaps > 0).all():
            kept.append(row)
    return np.array(kept, int)
