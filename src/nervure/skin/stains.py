"""Colour deconvolution: from a bright-field picture to the amounts of the nerve stain and of the counterstain."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nervure.core.arrays import Floats
from nervure.core.errors import InputError
from nervure.core.image import Image
from nervure.core.vectors import unit_vectors
from nervure.skin.flattening import to_fibre_scale
from nervure.skin.ground import Ground, thinned

DAB = unit_vectors(np.array([0.27, 0.57, 0.78]))  # absorbance in red, green and blue (Ruifrok and Johnston 2001)
DISTINCT = np.cos(np.radians(14))  # two stains must differ by this angle, or separating them only amplifies noise


def is_bright_field(colours: Sequence[Image]) -> bool:
    """Whether a colour picture is mostly light, as tissue in transmitted light is and fluorescence is not."""
    some = np.array([thinned(colour.volume) for colour in colours], float)
    darkest, usual, white = np.quantile(some, [0.0, 0.5, 0.99], axis=1)
    return bool((usual > 0.35 * white.max()).all() and (usual - darkest).sum() > (some.max(axis=1) - usual).sum())


def separate_stains(colours: Sequence[Image], stain: Sequence[float] | None = None) -> tuple[Image, Image]:
    """The absorbance due to the nerve stain, and that due to the counterstain.

    Parameters
    ----------
    colours : three Images
        Red, green and blue.
    stain : (red, green, blue), optional
        The colour of a stained fibre, in the picture's own grey levels. By default that of its thin dark
        structures or, where they look like the counterstain, DAB's brown.
    """
    if len(colours) != 3:
        raise InputError(
            f"bright-field needs red, green and blue, and this has {len(colours)} channels; for grey use --invert"
        )
    whites = np.array([max(float(np.quantile(thinned(colour.volume), 0.995)), 1e-30) for colour in colours])
    absorbances = [_absorbance(colour, white) for colour, white in zip(colours, whites, strict=True)]
    grounds = [Ground.of(absorbance) for absorbance in absorbances]
    coarse = np.column_stack([thinned(ground.coarse.volume, 10**6) for ground in grounds])
    level = np.column_stack([thinned(ground.level.volume, 10**6) for ground in grounds])
    if stain is None:
        dye = _fibre_colour(coarse - level, _dense_colour(level))
    elif len(stain) == 3 and min(stain) >= 0 and (np.array(stain) < whites).any():
        dye = unit_vectors(np.maximum(-np.log10(np.maximum(np.array(stain) / whites, 1 / 256)), 0))
    else:
        raise InputError("--stain is the R,G,B of a stained fibre, which is darker than the background")
    counter = _other_colour(coarse, dye)
    # Without a counterstain, the stain's own background must show the epidermis.
    weights = np.array([dye, dye]) if counter @ dye > DISTINCT else np.linalg.pinv(np.column_stack([dye, counter]))
    red, green, blue = (absorbance.pixels for absorbance in absorbances)
    nerves, tissue = (
        replace(absorbances[0], pixels=r * red + g * green + b * blue) for r, g, b in weights.astype(np.float32)
    )
    return nerves, tissue


def _absorbance(colour: Image, white: float) -> Image:
    fine = to_fibre_scale(colour)
    light = np.maximum(fine.pixels.astype(np.float32) / np.float32(white), np.float32(1 / 256))
    return replace(fine, pixels=np.negative(np.log10(light, out=light), out=light))


def _dense_colour(absorbances: Floats) -> Floats:
    sums = absorbances.sum(axis=1)
    return unit_vectors(np.median(absorbances[sums >= np.quantile(sums, 0.9)], axis=0))


def _fibre_colour(thin: Floats, counter: Floats) -> Floats:
    """The colour of the small structures that the counterstain explains least."""
    unexplained = np.linalg.norm(thin - np.outer(thin @ counter, counter), axis=1) * (thin.min(axis=1) > 0)
    colour = unit_vectors(np.median(thin[unexplained >= np.quantile(unexplained, 0.999)], axis=0))
    # Brown is DAB with more or less melanin, and nuclei in a pink tissue are no nerves.
    is_brown, is_nuclear = colour[2] > colour[0] * 1.15, colour[2] < 0.6 * colour[0]
    return DAB if is_brown or is_nuclear or colour @ counter > DISTINCT or not colour.any() else colour


def _other_colour(absorbances: Floats, dye: Floats) -> Floats:
    """The colour of the dense tissue that is least like the stain."""
    sums = absorbances.sum(axis=1)
    dense = absorbances[sums >= np.quantile(sums, 0.9)]
    likeness = unit_vectors(dense) @ dye
    return unit_vectors(np.median(dense[likeness <= np.quantile(likeness, 0.3)], axis=0))
