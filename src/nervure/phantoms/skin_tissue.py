"""The anatomy of a skin phantom: its layers, nerve trees, plexus and cells, before any microscope sees them."""

from dataclasses import dataclass, field

import numpy as np

from nervure.core.arrays import Floats
from nervure.core.errors import InputError
from nervure.core.vectors import unit_vectors
from nervure.models.markov import Markov
from nervure.models.planar import TwoStep
from nervure.phantoms.trees import STEP, wander
from nervure.phantoms.tubes import Tubes, smooth_field

END_HEIGHTS = (0.3, 0.88)  # shares of the living epidermis between which fibres end
PLEXUS_DEPTHS = (7.0, 16.0)  # µm under the junction
SECTION_THICKNESS = 50.0  # µm, as clinics cut; a 2D section shows the trees of such a slab
SHARED_STEM = 12.0  # µm: crossings closer than this come from one fibre that splits in the dermis


@dataclass(frozen=True, kw_only=True)
class Skin:
    """A piece of skin. Lengths are in µm, brightness is relative to an epidermal fibre, and all is illustrative.

    Parameters
    ----------
    density : float
        Crossings per mm² seen from above. A 50 µm section has a twentieth as many per mm.
    trees, depths : TwoStep, Markov
        The models of the trees' plan and of the heights of their ends.
    thickness, horny_thickness : float
        Of the living epidermis and of the horny layer.
    waviness, wavelength : float
        The standard deviation of the junction's height, and the typical distance between its ridges.
    angle : float
        In degrees, the direction from dermis to epidermis. In a section 0 is up the image and 90 is to the right;
        from above 0 is towards higher z and 180 towards lower z.
    bend : float
        In degrees, how far a section curls from one end to the other.
    gaps : float
        The share of the membrane that is unstained.
    radius, beading, tortuosity : float
        Of epidermal fibres. Tortuosity is the standard deviation of their sideways wander.
    plexus, autofluorescence, horny, cell_brightness : float
        Brightness of the dermal nerves, the living epidermis, the horny layer and the immune cells.
    cells, fragments : float
        Dendritic immune cells, and pieces of fibre that cross nothing, per mm² seen from above.
    dimming : float
        The share of the light that is lost from the first plane to the last.
    melanin : float
        In bright-field, the absorbance of a pigment granule relative to a fibre's.
    """

    density: float = 400.0
    trees: TwoStep = field(default_factory=lambda: TwoStep(4.0, 3.0, 1.0, 4.0, 3.0, 3.0, 6.0))
    depths: Markov = field(default_factory=lambda: Markov(gamma=1.6, hard_core=2.0, radius=12.0, half_height=4.0))
    thickness: float = 36.0
    horny_thickness: float = 8.0
    waviness: float = 2.5
    wavelength: float = 90.0
    angle: float = 0.0
    bend: float = 0.0
    gaps: float = 0.1
    radius: float = 0.45
    beading: float = 0.5
    tortuosity: float = 0.6
    plexus: float = 2.0
    autofluorescence: float = 0.12
    horny: float = 0.7
    cell_brightness: float = 0.5
    cells: float = 80.0
    fragments: float = 20.0
    dimming: float = 0.4
    melanin: float = 0.6

    def __post_init__(self) -> None:
        if self.density < 0 or self.thickness < 15 or not (0 <= self.gaps < 1 and 0 <= self.dimming < 1):
            raise InputError("skin needs a density of 0 or more, 15 µm of epidermis, and gaps and dimming below 1")


@dataclass(frozen=True)
class Layers:
    """Maps (along, across, up) in the tissue, where "up" is from the junction's mean level, to the image."""

    skin: Skin
    centre: Floats
    axes: Floats  # rows: along, across, up
    half: Floats  # of the image's extent along and across
    flat: bool
    seed: int

    def to_world(self, local: Floats) -> Floats:
        world: Floats = self.centre + local @ self.axes
        return world * [1, 1, not self.flat]

    def to_local(self, world: Floats) -> Floats:
        local: Floats = (world - self.centre) @ self.axes.T
        return local

    def pattern(self, plan: Floats, scale: float, kind: int) -> Floats:
        """A smooth random function of (..., 2) places in the plan; a 2D section has no across."""
        places = np.stack([plan[..., 0], plan[..., 1] * (not self.flat), 0 * plan[..., 0]], axis=-1)
        return smooth_field(places, scale, np.random.default_rng([self.seed, kind]))

    def floor(self, plan: Floats) -> Floats:
        return self._curl(plan) + self.skin.waviness * self.pattern(plan, self.skin.wavelength / (2 * np.pi), 0)

    def roof(self, plan: Floats) -> Floats:
        level = self._curl(plan) + self.skin.thickness + self.pattern(plan, 40.0, 1)
        return np.asarray(np.maximum(level, self.floor(plan) + self.skin.thickness / 2))

    def _curl(self, plan: Floats) -> Floats:
        reach = self.half[0]
        return np.asarray(np.tan(np.radians(self.skin.bend) / 2) * reach / 2 * (0.5 - (plan[..., 0] / reach) ** 2))

    def lift(self, path: Floats) -> Floats:
        """Place (n, 3) points whose third value is a height over the junction, were the epidermis evenly thick."""
        floor, rise = self.floor(path), path[:, 2]
        stretch = np.where(rise > 0, (self.roof(path) - floor) / self.skin.thickness, 1)
        return self.to_world(np.column_stack([path[:, :2], floor + rise * stretch]))

    def scatter(self, density: float, rng: np.random.Generator, margin: float = 0.0) -> Floats:
        """Poisson places in the plan, `density` per mm²."""
        half = self.half + margin * np.array([1, not self.flat])
        return rng.uniform(-half, half, (rng.poisson(density * 4e-6 * half.prod()), 2))


@dataclass(frozen=True)
class NerveTree:
    """Paths in the image: from the base to the first branching point, and from there to each end."""

    trunk: Floats
    twigs: list[Floats]


def grow_nerves(layers: Layers, rng: np.random.Generator) -> tuple[list[NerveTree], Tubes, Tubes]:
    """The epidermal trees; their tubes with stems and loose fragments; and the plexus."""
    skin = layers.skin
    plan = skin.trees.grow(layers.scatter(skin.density, rng, margin=10.0), rng=rng)
    limits = np.multiply(END_HEIGHTS, skin.thickness)
    model = plan.lift(skin.depths.depths(plan.ends, limits, sweeps=50, rng=rng) if len(plan) else np.empty(0))
    assert model.forks is not None
    bundles = [_bundle(layers, rng) for _ in range(max(round(layers.half[1] / 30), 1) if skin.plexus else 0)]
    anchors = np.concatenate([np.empty((0, 3)), *bundles])

    def fibre(start: Floats, stop: Floats) -> Floats:
        share = np.linspace(0, 1, max(round(float(np.linalg.norm(stop - start)) / STEP), 2) + 1)[:, None]
        line = start + share * (stop - start)
        aside = np.column_stack([smooth_field(line, 4.0, rng) for _ in range(3)]) * [1, 1, 0.5]
        return layers.lift(line + skin.tortuosity * np.sin(np.pi * share) * aside * min(len(line) / 24, 1))

    trees, tubes, feet = [], [], np.empty((0, 3))
    for number, (base, fork) in enumerate(zip(model.bases, model.forks, strict=True)):
        tree = NerveTree(fibre(base, fork), [fibre(fork, end) for end in model.ends[model.owners == number]])
        foot = base + np.r_[rng.normal(0, 2, 2), -rng.uniform(5, 7)]
        apart = np.linalg.norm(feet[:, :2] - base[:2], axis=1)
        foot = feet[apart.argmin()] if (apart < SHARED_STEM).any() else foot
        feet = np.vstack([feet, foot])
        paths = [tree.trunk, *tree.twigs, fibre(foot, base)]
        if len(anchors):
            paths.append(fibre(anchors[np.linalg.norm(anchors - foot, axis=1).argmin()], foot))
        dye = rng.lognormal(0, 0.2)
        tubes += [Tubes.along(path, skin.radius, dye * rng.lognormal(0, 0.1)) for path in paths]
        trees.append(tree)
    for place in layers.scatter(skin.fragments * (skin.density > 0), rng):
        start = np.r_[place, rng.uniform(0.35, 0.6) * skin.thickness]
        tubes.append(Tubes.along(fibre(start, start + np.r_[rng.normal(0, 7, 2), 0.25 * skin.thickness]), skin.radius))
    plexus = [Tubes.along(layers.lift(path), skin.radius * rng.uniform(1.5, 2.5), skin.plexus / 2) for path in bundles]
    return trees, Tubes.concatenate(tubes).beaded(skin.beading, rng=rng), Tubes.concatenate(plexus)


def _bundle(layers: Layers, rng: np.random.Generator) -> Floats:
    along = np.arange(-layers.half[0] - 10, layers.half[0] + 10, 1.0)
    line = np.column_stack([along, 0 * along, 0 * along])
    across = layers.half[1] * rng.uniform(-0.8, 0.8) + min(layers.half[1] / 4, 20) * smooth_field(line, 30.0, rng)
    return np.column_stack([along, across, -rng.uniform(*PLEXUS_DEPTHS) + 0.8 * smooth_field(line, 20.0, rng)])


def immune_cells(layers: Layers, rng: np.random.Generator) -> tuple[Tubes, Tubes]:
    """The bodies and the dendrites of cells in the middle of the epidermis."""
    skin, dendrites = layers.skin, []
    plan = layers.scatter(skin.cells, rng)
    centres = np.column_stack([plan, rng.uniform(0.35, 0.7, len(plan)) * skin.thickness])
    radii = rng.uniform(2.8, 4.2, len(plan))
    for centre, radius in zip(centres, radii, strict=True):
        for heading in unit_vectors(rng.normal(size=(rng.integers(2, 6), 3)) * [1, 1, 0.4]):
            path = wander(centre, heading, radius + rng.uniform(5, 14), bend=0.12, rng=rng)
            path[:, 2] = np.clip(path[:, 2], 3, skin.thickness - 2)
            dendrites.append(Tubes.along(layers.lift(path), np.linspace(1.4, 0.8, len(path)) * skin.radius))
    return Tubes.balls(layers.lift(centres), radii), Tubes.concatenate(dendrites)


def vessels(layers: Layers, rng: np.random.Generator) -> Tubes:
    """Capillaries in the dermis, whose own basement membrane takes the same stain as the junction."""
    paths = []
    for place in layers.scatter(120.0, rng):
        start = np.r_[place, -rng.uniform(10, 30)]
        path = wander(start, np.r_[rng.normal(size=2), 0], rng.uniform(15, 60), bend=(0.1, 0.1, 0.02), rng=rng)
        path[:, 2] = np.minimum(path[:, 2], -8)
        paths.append(Tubes.along(layers.lift(path), rng.uniform(1.5, 3)))
    return Tubes.concatenate(paths)
