"""From the images of a biopsy to its nerves."""

from collections.abc import Callable

import numpy as np
from shapely.geometry.base import BaseGeometry

from nervure.core.errors import InputError
from nervure.core.image import Image
from nervure.morphometry.field import Field
from nervure.skin.counting import FOOT, count_nerves
from nervure.skin.epidermis import NOT_FOUND, SIDES, Epidermis, Geometry, Side, Source, field_outline, middle_z
from nervure.skin.fibres import TOO_WEAK, Fibres, trace_fibres
from nervure.skin.glow import from_glow
from nervure.skin.ground import Ground
from nervure.skin.innervation import Innervation
from nervure.skin.membrane import from_membrane
from nervure.skin.outlines import from_line, from_mask, from_polygons, mask_outline
from nervure.skin.sheets import Columns
from nervure.skin.sides import SURE, UNCLEAR, nerve_votes, on_side, plexus_votes, tissue_votes
from nervure.tracing.methods import trace

# µm. Fibres that run this far within this depth of a stack's basal face are dermal.
PLEXUS_RUN, PLEXUS_DEPTH = 100.0, 12.0
COARSEST = (5.0, 5.0, 20.0)  # µm; in larger voxels no fibre can be followed


def analyse_skin(
    nerves: Image,
    *,
    membrane: Image | None = None,
    counterstain: Image | None = None,
    epidermis: Image | BaseGeometry | None = None,
    excluded: BaseGeometry | None = None,
    geometry: Geometry | None = None,
    side: Side | None = None,
) -> Innervation:
    """Find the junction, trace the nerves, and give each crossing its tree.

    Parameters
    ----------
    nerves : Image
        Bright fibres on a dark ground. For bright-field, see `separate_stains`.
    membrane : Image, optional
        A stain of the basement membrane.
    counterstain : Image, optional
        That of a bright-field image, which is denser in the epidermis than in the dermis.
    epidermis : Image or shapely geometry, optional
        A mask or an outline in µm of the living epidermis, or a line along the junction of a section.
    excluded : shapely polygon, optional
        Folds and follicles, in µm.
    geometry : "section" or "above", optional
        By default from the junction's orientation.
    side : "top", "bottom", "left", "right", "first" or "last", optional
        Where the epidermis lies: in the picture, or among the planes of a stack. By default it is inferred.
    """
    if geometry not in (None, "section", "above") or side not in (None, *SIDES):
        raise InputError(f"the geometry is section or above, and the side one of {', '.join(SIDES)}")
    if geometry == "above" and nerves.ndim == 2:
        raise InputError("a flat image cannot show where fibres cross the junction from above; give a stack")
    if any(size > most for size, most in zip(nerves.voxel_size[: nerves.ndim], COARSEST, strict=False)):
        raise InputError(
            f"pixels over {COARSEST[0]:g} µm or planes over {COARSEST[2]:g} µm apart are too coarse for nerve fibres; "
            "check that --voxel-size is in µm"
        )
    field, ground = Field.of(nerves), Ground.of(nerves)
    tissue = ground if counterstain is None else Ground.of(counterstain)
    if epidermis is not None:
        options = _given(epidermis, tissue, field, geometry)
    elif membrane is not None:
        options = from_membrane(membrane, tissue, field, geometry)
    else:
        source: Source = "autofluorescence" if counterstain is None else "counterstain"
        options = from_glow(tissue, ground, field, geometry, source, side)
    if not options:
        if epidermis is not None and nerves.ndim == 2:
            raise InputError("the given epidermis fills the image, so it shows no junction; leave the dermis out of it")
        if counterstain is not None or geometry == "section":
            raise InputError(f"no junction was found between dermis and epidermis; {NOT_FOUND}")
        return _without_junction(nerves, ground, epidermis, excluded, side, is_guess=epidermis is None and not geometry)

    def count(option: Epidermis) -> Innervation:
        fibres = trace_fibres(nerves, ground, option, pigmented=counterstain is not None)
        return count_nerves(_countable(fibres), option, excluded=excluded)

    if side is not None:
        options = [on_side(options, side)]
    return _on_likelier_side(options, count, tissue, ground, membrane)


def _on_likelier_side(
    options: list[Epidermis],
    count: Callable[[Epidermis], Innervation],
    tissue: Ground,
    nerves: Ground,
    membrane: Image | None,
) -> Innervation:
    """Count on the side that the tissue speaks for, and if it is in doubt let the traced nerves vote too."""
    if len(options) == 1:
        return count(options[0])
    votes = tissue_votes(options[0], options[1], tissue, membrane) + plexus_votes(options[0], options[1], nerves)
    likely, other = options if votes >= 0 else options[::-1]
    result = count(likely)
    if abs(votes) >= SURE:
        return result
    votes = abs(votes) + nerve_votes(result, count_nerves(result.fibres, other, excluded=result.excluded))
    if abs(votes) < UNCLEAR:
        raise InputError(
            f"which side of the junction is epidermis is unclear; give --side {likely.side} or --side {other.side}"
        )
    return result if votes > 0 else count(other)


def _countable(fibres: Fibres) -> Fibres:
    if 0 < fibres.contrast < TOO_WEAK:
        raise InputError(
            f"the signal is too weak to count: fibres stand {fibres.contrast:.1f} standard deviations out of the noise "
            f"and need {TOO_WEAK:g}; expose for longer, or average frames"
        )
    return fibres


def _given(epidermis: Image | BaseGeometry, tissue: Ground, field: Field, geometry: Geometry | None) -> list[Epidermis]:
    if isinstance(epidermis, Image):
        if not epidermis.pixels.any():
            raise InputError("the mask of the epidermis is empty; it must be non-zero in the epidermis")
        return [] if geometry == "above" and epidermis.ndim == 2 else from_mask(epidermis, field, geometry)
    if not epidermis.area:
        return from_line(epidermis, tissue, field)
    return [] if geometry == "above" else from_polygons({middle_z(field): epidermis}, field)


def _without_junction(
    nerves: Image,
    ground: Ground,
    region: Image | BaseGeometry | None,
    excluded: BaseGeometry | None,
    side: Side | None,
    *,
    is_guess: bool,
) -> Innervation:
    """A flat image, or a stack of epidermis alone."""
    field = Field.of(nerves)
    if nerves.ndim == 2:
        return count_nerves(Fibres(trace(nerves), np.empty((0, 4)), field), None, excluded=excluded)
    outline = field_outline(field)
    if region is not None:
        outline = outline.intersection(mask_outline(region.project()) if isinstance(region, Image) else region)
    columns = Columns.over(nerves, "above")
    faces = [
        way.surface(np.full(way.shape[:2], -0.5), np.ones(way.shape[:2], bool)) for way in (columns, columns.reversed())
    ]
    options = [Epidermis("above", face, None, outline, "stack", 0.0) for face in faces]
    fibres = _countable(trace_fibres(nerves, ground, None))
    results = [
        count_nerves(fibres, option, excluded=excluded) for option in ([on_side(options, side)] if side else options)
    ]
    result = max(results, key=_upwardness)
    if is_guess and _shows_dermis(result):
        raise InputError(f"no junction was found, and the fibres are not those of epidermis alone; {NOT_FOUND}")
    return result


def _upwardness(result: Innervation) -> float:
    """Trees have more ends than bases, and their bases lie at the face where the stack was cut."""
    assert result.epidermis
    at_face = result.epidermis.junction.height(result.bases) < FOOT
    return float(result.measurements.summary["ends"] - len(result.bases) + at_face.sum())


def _shows_dermis(result: Innervation) -> bool:
    """A plexus runs far without rising, and in a section few fibres start at one face of the stack."""
    assert result.epidermis
    forest = result.fibres.forest
    low = forest.select(result.epidermis.junction.height(forest.positions) < PLEXUS_DEPTH)
    runs = np.linalg.norm(low.positions - low.positions[low.roots][low.trees], axis=1)
    return float(runs.max(initial=0)) > PLEXUS_RUN or result.fragments.length > max(2 * result.trees.length, PLEXUS_RUN)
