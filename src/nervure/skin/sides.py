"""Which side of the junction is epidermis. No one sign holds in all skin, so several vote."""

import numpy as np

from nervure.core.arrays import Floats
from nervure.core.errors import InputError
from nervure.core.image import Image
from nervure.imaging.sampling import sample
from nervure.skin.epidermis import SIDES, Epidermis, Side
from nervure.skin.ground import Ground, coarsen, thinned
from nervure.skin.innervation import Innervation
from nervure.skin.sheets import is_inside

UNCLEAR = 0.5
SURE = 1.8  # nearly two whole votes, which the nerves need not confirm


def on_side(options: list[Epidermis], side: Side) -> Epidermis:
    best = max(options, key=lambda option: float(option.junction.direction @ SIDES[side]))
    if best.junction.direction @ SIDES[side] < 0.3:
        found = " or ".join(option.side for option in options)
        raise InputError(f"--side {side} does not fit this junction, whose epidermis can lie only at {found}")
    return best


def tissue_votes(first: Epidermis, second: Epidermis, ground: Ground, membrane: Image | None) -> float:
    """Above 0 if the tissue speaks for the first."""
    noise, dark = ground.noise, ground.dark
    vessels = None if membrane is None else coarsen(membrane)

    def signs(option: Epidermis) -> Floats:
        under, over = (_probe(ground.level, option, *span) for span in ((-7, -3), (3, 7)))
        step = float(np.median(over) - np.median(under)) if len(under) and len(over) else 0.0
        # The epidermis glows more than the dermis, and it has a surface.
        glows = np.clip(step / max(0.5 * noise, 0.2 * (np.median(over) - dark) if len(over) else 0, 1e-30), -1, 1)
        has_top = option.top is not None
        # Under the dermis there is more tissue; over the horny layer there is air.
        far = _probe(ground.level, option, -40, -25)
        depth = float(np.median(far)) - dark if len(far) else np.nan
        stain = on_junction = 0.0
        if vessels is not None:
            below = _probe(vessels, option, -35, -7)
            stain = float(np.quantile(below, 0.995) - np.median(below)) if len(below) else 0.0
            on_junction = float(np.quantile(_probe(vessels, option, -2, 2), 0.8) - np.median(thinned(vessels.volume)))
        # The junction is wavier than the top.
        waviness = 1 - float(np.linalg.norm(option.junction.direction))
        return np.array([glows, has_top, depth, stain, on_junction, waviness])

    a, b = signs(first), signs(second)
    shares = np.nan_to_num((a - b)[2:] / (np.abs(a + b)[2:] + np.array([noise, 0, 0, 0.002]) + 1e-30))
    return float((a[0] - b[0]) / 2 + (a[1] - b[1]) + shares @ [0.5, 1.0, 2.0, 1.0])


def plexus_votes(first: Epidermis, second: Epidermis, nerves: Ground) -> float:
    """Bundles run along much of a section's junction, in the dermis. Epidermal fibres only pass here and there."""
    thin, depths = nerves.thin, np.arange(4.0, 22.0)[:, None, None]
    junctions = (option.junction.select(np.arange(len(option.junction)) % 3 == 0) for option in (first, second))
    a, b = (np.quantile(sample(thin, each.points - depths * each.normals).max(axis=0), 0.7) for each in junctions)
    return float(2 * (a - b) / (abs(a) + abs(b) + 6 * nerves.noise + 1e-30))


def nerve_votes(first: Innervation, second: Innervation) -> float:
    """Nerves end in the epidermis and join up in the dermis, which is also where denervated skin keeps them."""
    a, b = (result.measurements.summary["ends"] for result in (first, second))
    near, far = first.fragments.length, second.fragments.length
    return float(3 * (a - b) / (a + b + 3) + 0.5 * (far - near) / (far + near + 50))


def _probe(image: Image, epidermis: Epidermis, low: float, high: float) -> Floats:
    """The image's values between two heights over the junction."""
    junction = epidermis.junction
    some = slice(None, None, len(junction) // 4000 + 1)
    places = junction.points[some] + np.linspace(low, high, 9)[:, None, None] * junction.normals[some]
    return sample(image, places[is_inside(image, places)])
