"""Images of skin biopsies whose nerves are known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Literal

import numpy as np
from scipy import ndimage

from nervure.core.arrays import Floats, Rng
from nervure.core.errors import InputError
from nervure.core.image import Image
from nervure.core.pattern import PointPattern
from nervure.core.windows import Box
from nervure.imaging.filters import gaussian
from nervure.models.markov import Markov
from nervure.models.planar import TwoStep
from nervure.phantoms.drawing import blank, draw
from nervure.phantoms.microscope import Microscope, blur, brightness_at, expose
from nervure.phantoms.skin_tissue import SECTION_THICKNESS, Layers, NerveTree, Skin, grow_nerves, immune_cells, vessels
from nervure.phantoms.tubes import Tubes

HEALTHY = Skin()
MILD = Skin(
    density=260.0,
    trees=TwoStep(4.0, 3.0, 0.5, 4.0, 2.2, 2.2, 6.0),
    depths=Markov(gamma=1.2, hard_core=2.0, radius=12.0, half_height=4.0),
)
DENERVATED = Skin(density=0.0)
DRY_OBJECTIVE = Microscope(psf_xy=0.25, psf_z=0.8, photons=50, background=1)

DERMAL_GLOW = 0.35  # of the living epidermis' autofluorescence or counterstain
MEMBRANE_WIDTH = 0.8  # µm, a standard deviation, blur included
# Absorbances in red, green and blue. The first two are Ruifrok and Johnston's; melanin's is a greyer brown.
DAB, HAEMATOXYLIN, MELANIN = np.array([(0.27, 0.57, 0.78), (0.65, 0.70, 0.29), (0.40, 0.57, 0.72)], np.float32)
MARGIN = 0.15  # of a range, by which an unusual setting may leave it
FORMS = ("above", "section", "section-2d", "bright-field")


@dataclass(frozen=True, eq=False)
class SkinPhantom:
    """Images and their truth.

    Attributes
    ----------
    channels : dict of Image
        "nerves" and "membrane", or "red", "green" and "blue" in bright-field.
    truth : PointPattern
        The base, first branching, end and cut points of the trees whose base is in view.
    extent : float
        The junction's length in µm in a section, or the field's area in µm² from above.
    mask : Image
        The living epidermis.
    cells : (n, 3) array
        The centres of the immune cells.
    """

    channels: dict[str, Image]
    truth: PointPattern
    extent: float
    mask: Image
    cells: Floats
    skin: Skin

    @property
    def crossings(self) -> int:
        return len(self.truth.of_kind("base"))


def skin_phantom(
    voxel_size: Sequence[float],
    size: Sequence[float],
    *,
    geometry: Literal["above", "section"] = "above",
    skin: Skin = HEALTHY,
    microscope: Microscope = DRY_OBJECTIVE,
    bright_field: bool = False,
    rng: Rng = None,
) -> SkinPhantom:
    """Grow nerves from the two-step and Markov models in a piece of skin, and image it.

    Parameters
    ----------
    voxel_size, size : (x, y, z) or (x, y)
        In µm. Only a section can be 2D.
    geometry : "above" or "section"
    skin : Skin
    microscope : Microscope
        In bright-field, white is 60 times `photons`.
    bright_field : bool
        Brown fibres on a blue counterstain, with melanin, in a 2D section.
    rng : Generator or int, optional
    """
    flat = len(voxel_size) == 2
    if len(size) != len(voxel_size) or (flat and geometry != "section") or (bright_field and not flat):
        raise InputError("give X,Y,Z sizes for a stack, or X,Y for a 2D section; bright-field is for 2D sections")
    rng, canvas = np.random.default_rng(rng), blank(np.zeros(3), size, voxel_size)
    layers = _place_layers(canvas, geometry, skin, rng)
    trees, fibres, plexus = grow_nerves(layers, rng)
    bodies, dendrites = immune_cells(layers, rng)

    def shine(tubes: Tubes) -> Floats:
        return blur(draw(tubes, replace(canvas, pixels=np.zeros_like(canvas.pixels))), microscope).volume

    probe = np.linspace(0, 1, 50)[:, None] * (np.array(size) @ np.eye(len(size), 3))
    unit = brightness_at(replace(canvas, pixels=shine(Tubes.along(probe, skin.radius))), probe)
    stain = shine(Tubes.concatenate([fibres, plexus])) / unit
    stain += skin.cell_brightness * np.maximum(shine(dendrites) / unit, _saturate(shine(bodies)))
    over_floor, over_roof, stained = _heights(canvas, layers)
    tissue, living, horny = _step(skin.horny_thickness - over_roof), _step(over_floor), _step(over_roof)
    living, horny, dermis = living * (1 - horny), horny * tissue, 1 - living
    texture = _texture(canvas, 2.0, rng)
    if bright_field:
        counter = living * 0.25 + dermis * 0.25 * DERMAL_GLOW + horny * 0.1
        counter = counter * (1 + 0.15 * texture) + 0.35 * _saturate(shine(_nuclei(canvas, living, dermis, rng)))
        pigment = skin.melanin * _saturate(shine(_granules(canvas, living * np.exp(-np.abs(over_floor) / 6), rng)))
        channels = _transmit(canvas, 0.5 * stain + 0.03 * tissue, counter, 0.5 * pigment, microscope, rng)
    else:
        glow = skin.autofluorescence * (living + DERMAL_GLOW * dermis) + skin.horny * horny
        stain += glow * np.maximum(1 + 0.2 * texture, 0)
        membrane = stained * np.exp(-0.5 * (over_floor / MEMBRANE_WIDTH) ** 2) * np.maximum(1 + 0.2 * texture, 0)
        membrane += _saturate(shine(vessels(layers, rng))) + 0.04 * tissue
        fading = ((1 - skin.dimming) ** np.linspace(0, 1, len(stain), dtype=np.float32))[:, None, None]
        fading = fading[::-1] if layers.axes[2, 2] > 0 else fading  # the objective is over the skin's surface
        channels = {
            name: expose(replace(canvas, pixels=light * fading), microscope, rng=rng)
            for name, light in (("nerves", stain), ("membrane", membrane))
        }
    field = Box(*(corner[: canvas.ndim].tolist() for corner in canvas.bounds))
    extent = field.project().volume if geometry == "above" else _junction_length(layers, field)
    return SkinPhantom(
        channels, _truth(trees, field), extent, replace(canvas, pixels=living > 0.5), bodies.ends[:, 0], skin
    )


def _place_layers(canvas: Image, geometry: str, skin: Skin, rng: np.random.Generator) -> Layers:
    low, high = canvas.bounds
    sine, cosine = np.sin(np.radians(skin.angle)), np.cos(np.radians(skin.angle))
    if geometry == "above":
        axes = np.array([(cosine, 0, -sine), (0, 1, 0), (sine, 0, cosine)])
    else:
        axes = np.array([(cosine, sine, 0), (0, 0, 1), (sine, -cosine, 0)])
    half = np.abs(axes[:2]) @ (high - low) / 2
    half[1] = half[1] if canvas.ndim == 3 else SECTION_THICKNESS / 2
    centre = (low + high) / 2 - axes[2] * skin.thickness * 0.42
    return Layers(skin, centre, axes, half, canvas.ndim == 2, int(rng.integers(2**31)))


def _heights(canvas: Image, layers: Layers) -> tuple[Floats, Floats, Floats]:
    """For each voxel: its height over the junction and over the living epidermis, and the membrane's stain there."""
    along, across = (np.arange(-half - 2, half + 2, 0.5) for half in layers.half)
    plan = np.stack(np.meshgrid(along, across[::4], indexing="ij"), axis=-1)
    floor = layers.floor(plan)
    steepness = np.sqrt(1 + sum(slope**2 for slope in np.gradient(floor, 0.5, 2.0)))
    stained = _step(6 * (layers.pattern(plan, 9.0, 2) - NormalDist().inv_cdf(max(layers.skin.gaps, 1e-9))))
    tables = floor, steepness, layers.roof(plan), stained
    out = np.empty((3, *canvas.volume.shape), np.float32)
    start = layers.to_local(canvas.to_world(np.moveaxis(np.indices((1, *canvas.volume.shape[1:]))[:, 0], 0, -1)))
    places, values = np.empty(0), []
    for z in range(len(canvas.volume)):
        local = start + z * canvas.spacing[0] * layers.axes[:, 2]
        moved = np.array([(local[..., 0] - along[0]) / 0.5, (local[..., 1] - across[0]) / 2])
        if not z or np.abs(moved[:, 0, 0] - places[:, 0, 0]).max() > 0.3:  # most planes from above share theirs
            places, values = moved, [ndimage.map_coordinates(t, moved, order=1, mode="nearest") for t in tables]
        out[:, z] = (local[..., 2] - values[0]) / values[1], local[..., 2] - values[2], values[3]
    return out[0], out[1], out[2]


def _step(distance: Floats) -> Floats:
    """From 0 to 1 across about 2 µm."""
    return np.asarray(0.5 + 0.5 * np.tanh(distance), np.float32)


def _saturate(light: Floats) -> Floats:
    return light / (float(light.max()) or 1.0)


def _texture(canvas: Image, scale: float, rng: np.random.Generator) -> Floats:
    noise = gaussian(rng.standard_normal(canvas.volume.shape, np.float32), scale / canvas.spacing)
    return noise / float(noise.std())


def _sprinkle(canvas: Image, per_square: Floats, rng: np.random.Generator) -> Floats:
    """Poisson positions in a 2D image, at a rate per µm² for each pixel."""
    hits = np.argwhere(rng.random(per_square.shape, np.float32) < per_square * np.prod(canvas.voxel_size))
    return canvas.to_world(hits)


def _nuclei(canvas: Image, living: Floats, dermis: Floats, rng: np.random.Generator) -> Tubes:
    centres = _sprinkle(canvas, 0.014 * living + 0.001 * dermis, rng)
    return Tubes.balls(centres, rng.uniform(2, 3.2, len(centres)))


def _granules(canvas: Image, basal: Floats, rng: np.random.Generator) -> Tubes:
    centres = _sprinkle(canvas, 0.15 * basal, rng)
    return Tubes.balls(centres, rng.uniform(0.4, 0.8, len(centres)))


def _transmit(
    canvas: Image, stain: Floats, counter: Floats, pigment: Floats, microscope: Microscope, rng: np.random.Generator
) -> dict[str, Image]:
    white, channels = 60 * microscope.photons, {}
    for band, (name, lamp) in enumerate((("red", 240), ("green", 236), ("blue", 228))):
        light = 10 ** -(DAB[band] * stain + HAEMATOXYLIN[band] * counter + MELANIN[band] * pigment)
        grey = np.clip(np.rint(rng.poisson(white * light) * (lamp / white)), 0, 255)
        channels[name] = replace(canvas, pixels=grey.astype(np.uint8))
    return channels


def _junction_length(layers: Layers, field: Box) -> float:
    """The mean over the section's planes."""
    along, lengths = np.arange(-layers.half[0] - 1, layers.half[0] + 1, 0.25), []
    for across in np.linspace(-0.9, 0.9, 9) * layers.half[1]:
        line = layers.lift(np.column_stack([along, across + 0 * along, 0 * along]))
        lengths.append(np.linalg.norm(np.diff(line, axis=0), axis=1)[field.contains(line[1:, : field.ndim])].sum())
    return float(np.mean(lengths))


def _truth(trees: list[NerveTree], field: Box) -> PointPattern:
    rows = []

    def follow(path: Floats, number: int, kind: str) -> bool:
        """Note the path's last point as `kind`, or where it leaves the field as a cut."""
        outside = np.flatnonzero(~field.contains(path[:, : field.ndim]))
        if len(outside) or kind:
            rows.append((path[outside[0] - 1], "cut", number) if len(outside) else (path[-1], kind, number))
        return not len(outside)

    seen = [tree for tree in trees if field.contains(tree.trunk[:1, : field.ndim])[0]]
    for number, tree in enumerate(seen, 1):
        rows.append((tree.trunk[0], "base", number))
        if follow(tree.trunk, number, "branch" if len(tree.twigs) > 1 else ""):
            for twig in tree.twigs:
                follow(twig, number, "end")
    kinds = np.array([row[1] for row in rows], str)
    marks = {"kind": kinds, "tree": np.array([row[2] for row in rows], int), "order": (kinds == "branch").astype(int)}
    return PointPattern(np.array([row[0][: field.ndim] for row in rows]), field, marks)


def random_skin_phantom(
    form: str, rng: Rng = None, *, photons: float | None = None, density: float | None = None, beyond: float = 0.0
) -> SkinPhantom:
    """A phantom of one of the `FORMS`, with anatomy, orientation, optics and detector drawn at random.

    Each setting has the chance `beyond` of lying outside its usual range, by up to 15% of that range.
    """
    if form not in FORMS:
        raise InputError(f"the form is one of {', '.join(FORMS)}, not {form!r}")
    rng = np.random.default_rng(rng)

    def between(low: float, high: float) -> float:
        if not beyond or rng.random() >= beyond:
            return rng.uniform(low, high)
        margin = MARGIN * (high - low)
        least = low - margin if low < 0 else max(low - margin, low / 2)
        return rng.uniform(least, low) if least < low and rng.random() < 0.5 else rng.uniform(high, high + margin)

    above, flat = form == "above", form in FORMS[2:]
    turn = 180 * rng.integers(2) + between(-1.5, 1.5) if above else 90 * rng.integers(4) + between(-12, 12)
    trees = TwoStep(4.0, between(2, 4), between(0, 2), between(3, 5), between(2.5, 4), between(2, 3.6), 6.0)
    drawn = between(80, 300) if flat else between(120, 600)
    skin = Skin(
        density=drawn if density is None else density,
        trees=trees,
        thickness=between(28, 42) if above else between(35, 70),
        horny_thickness=between(5, 18),
        waviness=between(1, 3) if above else between(2, 7),
        wavelength=between(70, 140),
        angle=turn,
        bend=0.0 if above else between(-20, 20),
        gaps=between(0, 0.25),
        radius=between(0.35, 0.6),
        beading=between(0.1, 0.75),
        tortuosity=between(0.2, 1.0),
        plexus=between(1.2, 4),
        autofluorescence=between(0.06, 0.25),
        horny=between(0.4, 1.5) * (rng.random() < 0.85),
        cell_brightness=between(0.3, 0.9),
        cells=between(20, 130),
        dimming=between(0.1, 0.6),
        melanin=between(0.1, 1.0),
    )
    pixel, step, light = between(0.4, 0.65), between(0.8, 1.5), np.exp(between(np.log(25), np.log(150)))
    light = light if photons is None else photons
    gain, offset, ceiling = (50 / light, 4, 255) if rng.random() < 0.4 else (between(2, 20), between(0, 500), 65535)
    optics = Microscope(
        psf_xy=between(0.2, 0.35),
        psf_z=between(0.6, 1.1),
        haze=between(0, 0.15),
        photons=light,
        background=between(0.3, 3),
        read_noise=between(0, 1),
        gain=gain,
        offset=offset,
        ceiling=ceiling,
    )
    if above:
        return skin_phantom(
            (pixel, pixel, step), (200, 200, skin.thickness + 28), skin=skin, microscope=optics, rng=rng
        )
    length = 1200 if flat else 450
    sides = [length, skin.thickness + 80 + length * (abs(np.sin(np.radians(2 * turn))) / 2 + abs(skin.bend) / 400)]
    size = (*sides[:: -1 if round(turn / 90) % 2 else 1], between(30, 45))[: 3 - flat]
    voxel = (pixel, pixel, step)[: 3 - flat]
    return skin_phantom(
        voxel, size, geometry="section", skin=skin, microscope=optics, bright_field=form == "bright-field", rng=rng
    )
