"""The overlay of a skin analysis."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from nervure.core.arrays import Floats
from nervure.core.image import Image
from nervure.report.colours import BLUE, PURPLE, YELLOW
from nervure.report.layers import Layer, Lines, Marks, forest_layers
from nervure.report.overlay import save_overlay
from nervure.skin.flattening import without_horny_layer
from nervure.skin.innervation import Innervation
from nervure.skin.surfaces import Surface

FAINT = "#9A9A9A"
TICK = 6.0  # µm; ticks on the junction point into the epidermis
TICK_EVERY = 40  # points


def headline(nerves: Innervation) -> str:
    if nerves.epidermis is None:
        totals = nerves.measurements.summary
        return f"no junction, so no base points; {totals['branch_points']} branching points, {totals['ends']} ends"
    count, unit = len(nerves.bases), "mm²" if nerves.epidermis.geometry == "above" else "mm"
    density = f", {nerves.density:.1f} per {unit}" if np.isfinite(nerves.density) else ""
    return f"{count} crossing{'s' * (count != 1)} in {nerves.extent:.3g} {unit}{density}"


def save_skin_overlay(path: Path, image: Image | Sequence[Image] | None, nerves: Innervation, name: str) -> None:
    if isinstance(image, Image) and nerves.epidermis and nerves.epidermis.geometry == "above":
        image = without_horny_layer(image, nerves.epidermis)  # it would cover the whole projection
    # The picture's font has no superscripts.
    save_overlay(path, image, skin_layers(nerves), title=f"{name}: {headline(nerves).replace('mm²', 'sq mm')}")


def skin_layers(nerves: Innervation) -> list[Layer]:
    """The junction and top, what was left out, the trees, and their points with each crossing numbered."""
    layers: list[Layer] = []
    if (epidermis := nerves.epidermis) and nerves.junction:
        label = "basal face" if epidermis.source == "stack" else "junction"
        layers.append(Lines(_profile(nerves.junction, epidermis.geometry, ticks=True), YELLOW, label, 2.0))
        if epidermis.top:
            layers.append(Lines(_profile(epidermis.top, epidermis.geometry), BLUE, "top", 1.0))
    if nerves.excluded is not None:
        rings = shapely.get_rings(shapely.get_parts(nerves.excluded))
        layers += [Lines.through(shapely.get_coordinates(ring), PURPLE, "excluded", width=2.5) for ring in rings]
    if len(nerves.fragments):
        layers.append(Lines(nerves.fragments.positions[nerves.fragments.graph.edges], FAINT, "fragment", 1.0))
    if len(nerves.fibres.cells):
        layers.append(Marks(nerves.fibres.cells[:, :3], FAINT, "diamond", "cell", 5))
    for layer in forest_layers(nerves.trees, nerves.measurements.points):
        if isinstance(layer, Marks) and layer.label == "base":
            numbers = [str(number + 1) for number in range(len(nerves.bases))]
            layers += [replace(layer, label="crossing", size=5, texts=numbers)] * bool(nerves.epidermis)
        else:
            layers.append(layer)
    return layers


def _profile(surface: Surface, geometry: str, *, ticks: bool = False) -> Floats:
    """Segments along the middle of a surface: one plane of a section, or a cross through a stack seen from above."""

    def middle(axis: int) -> Surface:
        places = surface.points[:, axis]
        return surface.select(np.abs(places - places[np.abs(places - np.median(places)).argmin()]) < 1e-3)

    cuts = [middle(2 if geometry == "section" else 1)]
    lines = cuts[0].lines()
    if geometry == "above":
        lines.append(middle(0).points)
    segments = [np.stack([line[:-1], line[1:]], axis=1) for line in lines]
    if ticks:
        points, normals = cuts[0].points[::TICK_EVERY], cuts[0].normals[::TICK_EVERY]
        segments.append(np.stack([points, points + TICK * normals], axis=1))
    return np.concatenate([np.empty((0, 2, 3)), *segments])
