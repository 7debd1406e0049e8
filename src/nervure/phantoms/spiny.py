"""Images of spiny dendrites with their truth: single, at random for training, and over days."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nervure.core.arrays import Array, Bools, Floats, Ints, Rng
from nervure.core.errors import InputError
from nervure.core.forest import Forest
from nervure.core.image import Image
from nervure.core.vectors import unit_vectors
from nervure.imaging.filters import gaussian
from nervure.phantoms.dendrites import MIX, NODE_STEP, TrueSpines, random_shaft, random_spines
from nervure.phantoms.drawing import blank, draw
from nervure.phantoms.microscope import Microscope, blur, brightness_at, expose
from nervure.phantoms.trees import wander
from nervure.phantoms.tubes import Tubes, smooth_field, specks

CONFOCAL = Microscope(psf_xy=0.11, psf_z=0.3, haze=0.1, photons=150, background=1.5)


@dataclass(frozen=True, kw_only=True)
class Tissue:
    """What lies in the field of view. Lengths are in µm.

    Parameters
    ----------
    size : (x, y, z)
        Of the field. A 2D image is the maximum projection of this depth.
    density : float
        Spines per µm; 0 for a smooth dendrite.
    mix : four floats
        The shares of stubby, thin and mushroom spines and of filopodia.
    head_scale, neck_scale : float
        Factors on the heads' diameters and the necks' lengths.
    elevation : float
        The most that spines point out of the image plane, in degrees; 90 for all around the shaft.
    radius, branches, bend : float, int, float
        The shaft's radius, its side branches, and its change of direction in radians per √µm.
    swelling, mottling : float
        The relative variation along the shaft of its radius and of its dye.
    axons : int
        Beaded axons that pass the dendrite.
    debris, clutter : float
        Specks per 1,000 µm²: as bright as spines, and a tenth as bright.
    """

    size: Sequence[float] = (24.0, 12.0, 6.0)
    density: float = 1.0
    mix: Sequence[float] = MIX
    head_scale: float = 1.0
    neck_scale: float = 1.0
    elevation: float = 50.0
    radius: float = 0.45
    branches: int = 0
    bend: float = 0.06
    swelling: float = 0.1
    mottling: float = 0.1
    axons: int = 0
    debris: float = 0.0
    clutter: float = 0.0

    def __post_init__(self) -> None:
        if len(self.size) != 3 or min(*self.size, self.radius) <= 0 or not 0 <= self.density <= 20:
            raise InputError("tissue needs a positive size (x, y, z) and radius, and 0 to 20 spines per µm")


@dataclass(frozen=True, eq=False)
class SpinyPhantom:
    """An image, the shaft inside it, and the spines whose heads lie inside it.

    `visible` marks the spines that stand out from the shaft by more than twice the blur in their direction and
    from the noise by four standard deviations, and whose base is in the field. The z of a 2D phantom's truth is
    depth in the tissue, which its image does not show.
    """

    image: Image
    backbone: Forest
    spines: TrueSpines
    visible: Bools
    microscope: Microscope


def spiny_phantom(
    voxel_size: Sequence[float], *, tissue: Tissue | None = None, microscope: Microscope = CONFOCAL, rng: Rng = None
) -> SpinyPhantom:
    """A spiny dendrite as a stack, or as a maximum projection for a voxel size (x, y)."""
    rng, tissue = np.random.default_rng(rng), tissue or Tissue()
    shaft, dye, spines, others = _grow(tissue, rng)
    return _observe(shaft, dye, spines, others, np.array(tissue.size), voxel_size, microscope, rng)


def spiny_series(
    voxel_size: Sequence[float],
    days: int = 4,
    *,
    loss: float = 0.15,
    drift: float = 1.0,
    tissue: Tissue | None = None,
    microscope: Microscope = CONFOCAL,
    rng: Rng = None,
) -> list[SpinyPhantom]:
    """One dendrite on several days. A spine keeps its entry in ``spines.names``.

    From each day to the next a spine is lost with probability `loss`, and as many are gained on average. Heads sway
    and change size, and the tissue turns, bends, and shifts by about `drift` µm.
    """
    rng, tissue = np.random.default_rng(rng), tissue or Tissue()
    births = np.array([1, *[loss] * (days - 1)])
    shaft, dye, pool, others = _grow(replace(tissue, density=tissue.density * births.sum()), rng)
    born = rng.choice(days, len(pool), p=births / births.sum())
    gone = born + (rng.geometric(loss, len(pool)) if loss else days)
    size, series = np.array(tissue.size), []
    for day in range(days):
        spines = pool.select((born <= day) & (day < gone))
        sway = rng.normal(0, 0.06, spines.heads.shape) * np.linalg.norm(spines.heads - spines.bases, axis=1)[:, None]
        spines = replace(
            spines, heads=spines.heads + sway, head_radii=spines.head_radii * rng.lognormal(0, 0.07, len(spines))
        )
        motion = _Motion(
            size / 2, rng.normal(0, drift, 3) * [1, 1, 0.3], rng.normal(0, 0.02), rng.integers(2**32, size=3)
        )
        points: dict[str, Array] = {
            name: motion(getattr(spines, name)) for name in ("anchors", "bases", "bends", "heads")
        }
        moved = replace(shaft, positions=motion(shaft.positions)), dye, replace(spines, **points)
        series.append(_observe(*moved, replace(others, ends=motion(others.ends)), size, voxel_size, microscope, rng))
    return series


def random_spiny_phantom(
    voxel_size: Sequence[float] | None = None, *, size: Sequence[float] = (16.0, 16.0, 6.0), rng: Rng = None
) -> SpinyPhantom:
    """A phantom whose tissue, optics, sampling and noise are all drawn at random, to train detectors on.

    Optics run from a confocal with an oil objective to a two-photon microscope in the living brain. Without a
    `voxel_size`, about a third of the images are projections.
    """
    rng = np.random.default_rng(rng)

    def between(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    def sometimes(chance: float, value: float) -> float:
        return value if rng.random() < chance else 0.0

    psf_xy = between(0.08, 0.28)
    # Living tissue stretches the blur along z and scatters light into a halo.
    deep = psf_xy > 0.17
    psf_z = psf_xy * rng.uniform(2.5, 6 if deep else 4.5)
    if voxel_size is None:
        pixel = float(np.clip(psf_xy * between(0.45, 1.1), 0.06, 0.2))
        step = float(np.clip(psf_z * between(0.6, 1.5), 0.2, 1.0))
        voxel_size = (pixel, pixel) if rng.random() < 1 / 3 else (pixel, pixel, step)
    photons, grey, radius = between(12, 350), rng.choice([255, 4095]), between(0.27, 0.8)
    # Users often let a thick shaft saturate so as to see faint spines.
    gain = grey / photons * (between(0.9, 1 + 3 * radius) if rng.random() < 0.4 else between(0.25, 0.7))
    microscope = Microscope(
        psf_xy=psf_xy,
        psf_z=psf_z,
        haze=rng.uniform(0, 0.65 if deep else 0.35),
        photons=photons,
        background=photons * between(0.003, 0.08),
        read_noise=sometimes(0.5, between(0.2, 1.5)),
        gain=gain,
        offset=grey * rng.uniform(0, 0.03),
        ceiling=int(grey),
    )
    # With coarser optics, what people see and mark are larger and longer spines.
    coarse = (psf_xy / 0.12) ** 0.25
    tissue = Tissue(
        size=size,
        density=sometimes(0.88, between(0.25, 2.2 / coarse**2)),
        mix=rng.dirichlet(10 * np.array(MIX)).tolist(),
        head_scale=between(0.8, 1.2 * coarse),
        neck_scale=coarse * between(0.7, 1.4),
        elevation=rng.uniform(25, 75),
        radius=radius,
        branches=int(rng.choice(3, p=[0.6, 0.3, 0.1])),
        bend=between(0.03, 0.15),
        swelling=between(0.05, 0.22),
        mottling=between(0.04, 0.25),
        axons=int(sometimes(0.4, int(rng.integers(1, 4)))),
        debris=sometimes(0.6, between(4, 40)),
        clutter=sometimes(0.5, between(30, 400)),
    )
    phantom = spiny_phantom(voxel_size, tissue=tissue, microscope=microscope, rng=rng)
    pixels = phantom.image.volume
    # A living animal moves between one scan line and the next.
    if jitter := sometimes(0.3 * (psf_xy > 0.14), rng.uniform(0.04, 0.12) / voxel_size[0]):
        columns = np.arange(pixels.shape[2]) + np.rint(rng.normal(0, jitter, (*pixels.shape[:2], 1))).astype(int)
        pixels = np.take_along_axis(pixels, columns.clip(0, pixels.shape[2] - 1), axis=2)
    # Slow detectors and acquisition software correlate the noise of neighbouring pixels.
    if smoothing := sometimes(0.35, rng.uniform(0.4, 1.0)):
        pixels = np.rint(gaussian(pixels, (0, smoothing * rng.integers(2), smoothing))).astype(np.uint16)
    return replace(phantom, image=replace(phantom.image, pixels=pixels))


@dataclass(frozen=True)
class _Motion:
    """A turn about z, a shift, and a slight smooth warp."""

    centre: Floats
    shift: Floats
    angle: float
    seeds: Ints

    def __call__(self, points: Floats) -> Floats:
        turn = self.angle * np.cross([0, 0, 1], points - self.centre)
        warp = np.stack([smooth_field(points, 10.0, int(seed)) for seed in self.seeds], axis=-1)
        return np.asarray(points + self.shift + turn + 0.15 * warp)


def _grow(tissue: Tissue, rng: np.random.Generator) -> tuple[Forest, Floats, TrueSpines, Tubes]:
    """The shaft, the dye at its nodes, its spines, and all else that shines."""
    size = np.array(tissue.size, float)
    shaft = random_shaft(
        size, radius=tissue.radius, branches=tissue.branches, bend=tissue.bend, swelling=tissue.swelling, rng=rng
    )
    spines = random_spines(
        shaft,
        tissue.density,
        mix=tissue.mix,
        head_scale=tissue.head_scale,
        neck_scale=tissue.neck_scale,
        elevation=tissue.elevation,
        rng=rng,
    )
    seed = int(rng.integers(2**32))
    dye, at_spines = (np.exp(tissue.mottling * smooth_field(at, 3.0, seed)) for at in (shaft.positions, spines.anchors))
    area = size[0] * size[1] / 1000
    debris = specks(0 * size, size, rng.poisson(tissue.debris * area), radius=0.3, rng=rng)
    # A speck that overlaps the shaft would be a spine in all but name.
    gaps = np.linalg.norm(debris.ends.mean(axis=1)[:, None] - shaft.positions, axis=2) - shaft.radii
    debris = debris.select(gaps.min(axis=1) > debris.radii[:, 0] + 0.3)
    clutter = specks(0 * size, size, rng.poisson(tissue.clutter * area), radius=0.35, rng=rng)
    axons = [_axon(shaft, size, rng) for _ in range(tissue.axons)]
    others = Tubes.concatenate([debris, replace(clutter, brightness=0.07 * clutter.brightness), *axons])
    return shaft, dye, replace(spines, brightness=spines.brightness * at_spines), others


def _axon(shaft: Forest, size: Floats, rng: np.random.Generator) -> Tubes:
    """A thin fibre with boutons that passes above or below the shaft."""
    node = rng.choice(np.flatnonzero(_inside(shaft.positions, size)))
    height = rng.choice([-1, 1]) * (shaft.radii[node] + rng.uniform(0.3, 2))
    start, heading = shaft.positions[node] + [0, 0, height], rng.normal(size=3) * [1, 1, 0.05]
    reach = float(np.linalg.norm(size))
    back, forth = (
        wander(start, way * heading, reach, bend=(0.1, 0.1, 0.03), step=NODE_STEP, rng=rng) for way in (-1, 1)
    )
    points = np.vstack([back[:0:-1], forth])
    arcs, radius = NODE_STEP * np.arange(len(points)), rng.uniform(0.08, 0.16)
    boutons = np.cumsum(rng.uniform(1.5, 7, int(reach) + 1))
    swellings = rng.uniform(0.08, 0.3, len(boutons)) * np.exp(-0.5 * ((arcs[:, None] - boutons) / 0.35) ** 2)
    return Tubes.along(points, radius + swellings.max(axis=1), rng.uniform(0.4, 1.2))


def _inside(points: Floats, size: Floats) -> Bools:
    return np.asarray(((points >= 0) & (points <= size)).all(axis=1))


def _observe(
    shaft: Forest,
    dye: Floats,
    spines: TrueSpines,
    others: Tubes,
    size: Floats,
    voxel_size: Sequence[float],
    microscope: Microscope,
    rng: np.random.Generator,
) -> SpinyPhantom:
    flat = len(voxel_size) == 2
    density = blank((0, 0, 0), size, [*voxel_size, max(1.5 * microscope.psf_z, voxel_size[0])][:3])
    draw(Tubes.concatenate([Tubes.of(shaft, brightness=dye), spines.tubes, others]), density)
    light = blur(density, microscope)
    reference = brightness_at(light, shaft.positions)
    image = expose(light, microscope, reference=reference, rng=rng)

    spines = spines.select(_inside(spines.heads, size))
    seen = np.array([1, 1, not flat])
    outward = unit_vectors((spines.tips - spines.anchors) * seen)
    height = ((spines.tips - spines.anchors) * outward).sum(axis=1) - np.linalg.norm(
        spines.bases - spines.anchors, axis=1
    )
    spread = np.linalg.norm(outward * [microscope.psf_xy, microscope.psf_xy, microscope.psf_z], axis=1)
    visible = (height > 2 * spread) & _inside(spines.anchors, size) & _bright(spines, light, reference, microscope)
    backbone = shaft.select(_inside(shaft.positions, size))
    return SpinyPhantom(image.project() if flat else image, backbone, spines, visible, microscope)


def _bright(spines: TrueSpines, light: Image, reference: float, microscope: Microscope) -> Bools:
    """Whether an ideal observer, who sums each head's photons, finds them four standard deviations above the rest."""
    psf = np.array([microscope.psf_z, microscope.psf_xy, microscope.psf_xy])
    widths = np.sqrt(4 * np.pi * (psf**2 + spines.head_radii[:, None] ** 2 / 5))
    voxels, scale = np.maximum(widths / light.spacing, 1).prod(axis=1), microscope.photons / reference
    signal = scale * (1 - microscope.haze) * spines.brightness * spines.head_volumes / light.spacing.prod()
    at_heads = light.volume[tuple(np.rint(light.to_index(spines.heads)).astype(int).T)]
    return np.asarray(
        signal > 4 * np.sqrt(voxels * (scale * at_heads + microscope.background + microscope.read_noise**2))
    )
