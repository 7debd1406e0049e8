"""Images and results as the data of napari layers. napari's axes are (z, y, x), and all are in µm."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from PIL.ImageColor import getcolor

from nervure.core.arrays import Array, Floats
from nervure.core.forest import Forest
from nervure.core.image import Image
from nervure.edits.editor import Result
from nervure.morphometry.field import Field
from nervure.morphometry.measurements import measure
from nervure.report.colours import ORANGE, YELLOW
from nervure.report.layers import Layer, Lines, Marks, forest_layers
from nervure.report.skin import skin_layers
from nervure.report.spine_layers import spine_layers
from nervure.skin.flattening import without_horny_layer
from nervure.skin.innervation import Innervation
from nervure.spines.result import Spines
from nervure.workflows.reopening import Reopened

# As napari's readers give it: the data, the layer's arguments and its type.
type LayerData = tuple[Any, dict[str, Any], str]

UNCOUNTED, REJECTED = "#6F7F8F", "#FF5A5A"
MOST_JUNCTION_SEGMENTS = 20_000
_SYMBOLS = {"circle": "disc", "dot": "disc", "square": "square", "triangle": "triangle_up", "diamond": "diamond"}
_OF_JUNCTION = ("junction", "basal face", "top")


def in_space(ndim: int) -> dict[str, Any]:
    return {"units": ("um",) * ndim, "axis_labels": ("z", "y", "x")[-ndim:]}


def image_layer(image: Image, name: str, pixels: Array | None = None, **looks: Any) -> LayerData:
    """An image at its true scale. `pixels` replace its own with those of several colours."""
    origin = image.origin[: image.ndim]
    place = {"name": name, "scale": tuple(image.voxel_size[::-1]), "translate": tuple(origin[::-1])}
    if pixels is None:
        # Most of a stack is background, so the limits are taken from a sparse projection.
        some = image.volume[:, :: image.shape[-2] // 256 + 1, :: image.shape[-1] // 256 + 1]
        low, high = float(np.quantile(some[len(some) // 2], 0.05)), float(np.quantile(some.max(axis=0), 0.999))
        looks = {"contrast_limits": (low, high) if high > low else None, "gamma": 0.7} | looks
    return image.pixels if pixels is None else pixels, place | in_space(image.ndim) | looks, "image"


def sample_layers(sample: Reopened) -> list[LayerData]:
    """The channels that a result was made from."""
    image, result = sample.image, sample.automatic
    if image is None:
        return []
    if sample.colours:
        colours = np.stack([colour.pixels for colour in sample.colours], axis=-1)
        colours = colours if colours.dtype == np.uint8 else (colours * (255 / colours.max())).astype(np.uint8)
        return [image_layer(image, "section", colours, rgb=True)]
    # Seen from above, the horny layer would cover the whole projection.
    roofed = isinstance(result, Innervation) and result.epidermis and result.epidermis.geometry == "above"
    layers = [image_layer(image, "image", visible=not roofed)]
    if roofed:
        assert isinstance(result, Innervation) and result.epidermis
        layers.append(image_layer(without_horny_layer(image, result.epidermis), "under the horny layer"))
    if sample.second:
        looks = {"colormap": "magenta", "blending": "additive", "opacity": 0.45, "visible": not roofed}
        layers.append(image_layer(sample.second, "second channel", None, **looks))
    return layers


def drawing_of(result: Result, field: Field | None, *, every_plane: bool = False) -> list[Layer]:
    """What the result's overlay shows, and what only matters to someone who corrects it."""
    if isinstance(result, Forest):
        return forest_layers(result, measure(result, field).points)
    if isinstance(result, Spines):
        marks = [replace(each, texts=None) if isinstance(each, Marks) else each for each in spine_layers(result)]
        return [*marks, Marks(result.candidates.heads[result.verdicts < 0], REJECTED, "cross", "deleted")]
    fibres, layers = result.fibres.forest, skin_layers(result)
    if result.epidermis and result.epidermis.geometry == "above":
        # The overlay's two cuts through the junction are for its side views.
        layers = [each for each in layers if each.label not in _OF_JUNCTION]
    if every_plane and result.junction and (lines := result.junction.lines()):
        lines = lines[:: len(result.junction) // MOST_JUNCTION_SEGMENTS + 1]
        layers += [Lines.through(line, YELLOW, "junction") for line in lines]
    return [Lines(fibres.positions[fibres.graph.edges], UNCOUNTED, "not counted"), *layers]


def drawing_layers(drawing: Sequence[Layer], ndim: int) -> list[LayerData]:
    """A drawing as four layers. Outlines have no depth, so napari shows them in every plane."""
    lines = [each for each in drawing if isinstance(each, Lines)]
    flat = [each for each in lines if each.segments.shape[-1] == 2]
    deep = [each for each in lines if each.segments.shape[-1] == 3]
    return [
        lines_layer("outlines", flat, 2),
        lines_layer("junction", [each for each in deep if each.label in _OF_JUNCTION], ndim),
        lines_layer("trace", [each for each in deep if each.label not in _OF_JUNCTION], ndim),
        marks_layer("points", [each for each in drawing if isinstance(each, Marks)], ndim),
    ]


def lines_layer(name: str, lines: Sequence[Lines], ndim: int) -> LayerData:
    ends = np.concatenate([np.empty((0, 2, ndim)), *(each.segments[..., :ndim] for each in lines)])[..., ::-1]
    colours = np.concatenate([np.empty((0, 4)), *(_rgba(each.colour, len(each.segments)) for each in lines)])
    # Without a depth test, a line inside a bright fibre still shows in 3D.
    looks = {"vector_style": "line", "edge_width": 0.15, "opacity": 0.9, "blending": "translucent_no_depth"}
    given = {"edge_color": colours} if len(ends) else {}
    vectors = np.stack([ends[:, 0], ends[:, 1] - ends[:, 0]], axis=1)
    return vectors, {"name": name, "ndim": ndim, **in_space(ndim), **looks, **given}, "vectors"


def marks_layer(name: str, marks: Sequence[Marks], ndim: int) -> LayerData:
    """Open symbols, with their texts."""
    marks = [each for each in marks if len(each.positions)]
    places = [np.pad(each.positions, ((0, 0), (0, 1)))[:, :ndim] for each in marks]
    looks = {
        "size": 1.0,
        "face_color": "transparent",
        "border_width": 0.14,
        "blending": "translucent_no_depth",
        "projection_mode": "all",
    }
    if marks:
        counts = [len(each.positions) for each in marks]
        looks["border_color"] = np.concatenate([_rgba(each.colour, len(each.positions)) for each in marks])
        looks["symbol"] = np.repeat([_SYMBOLS.get(each.shape, "x") for each in marks], counts)
    texts = [text for each in marks for text in each.texts or [""] * len(each.positions)]
    looks["text"] = {
        "string": texts if any(texts) else {"constant": ""},
        "size": 8,
        "color": ORANGE,
        "anchor": "lower_left",
        "translation": (0, 0.4, 0.4)[-ndim:],
        "blending": "translucent_no_depth",
        "visible": any(texts),
    }
    points = np.concatenate([np.empty((0, ndim)), *places])[:, ::-1]
    return points, {"name": name, "ndim": ndim, **in_space(ndim), **looks}, "points"


def _rgba(colour: str | Sequence[str] | Array, count: int) -> Floats:
    names, rows = np.unique(np.broadcast_to(colour, count), return_inverse=True)
    return np.reshape([_colour(name) for name in names.tolist()], (-1, 4))[rows]


@cache
def _colour(name: str) -> Floats:
    return np.divide(getcolor(name, "RGBA"), 255)


def ndim_of(result: Result, field: Field | None) -> int:
    """Only a trace from an SWC file has no field."""
    return field.ndim if field else 2 + (isinstance(result, Forest) and bool(result.positions[:, 2].any()))
