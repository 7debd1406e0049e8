"""A result drawn on its image: from above and from two sides, to one scale, with a scale bar and a legend."""

from collections.abc import Sequence
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image as pillow
from PIL import ImageDraw

from nervure.core.arrays import Floats
from nervure.core.image import Image
from nervure.report.layers import Layer, Lines, Marks, Tint
from nervure.report.views import XY, XZ, ZY, Frame, draw_marks, draw_view, write

# The views keep the image's own resolution between these lengths of their longer side, in pixels, and this area.
SMALLEST, LARGEST, MOST_PIXELS = 1100, 4000, 3_000_000
NARROWEST = 560
PAPER = "#262626"


def save_overlay(
    path: Path, image: Image | Sequence[Image] | None, layers: Sequence[Layer], *, title: str = ""
) -> None:
    """Write `draw_overlay`'s picture as a PNG."""
    save_png(path, draw_overlay(image, layers, title=title))


def save_png(path: Path, picture: pillow.Image) -> None:
    # Pillow tries every filter on each row, and takes twice as long for a file of the same size.
    path.write_bytes(imagecodecs.png_encode(np.asarray(picture), level=2, filter=imagecodecs.PNG.FILTER.UP))


def draw_overlay(image: Image | Sequence[Image] | None, layers: Sequence[Layer], *, title: str = "") -> pillow.Image:
    """Draw layers on a grey image, on the red, green and blue of a colour image, or on nothing."""
    channels = [image] if isinstance(image, Image) else list(image or ())
    low, high, is_deep = (*channels[0].bounds, channels[0].ndim == 3) if channels else _extent(layers)
    extent = (high - low)[:2] + (high - low)[2] * is_deep
    native = 1 / min(channels[0].voxel_size[:2]) if channels else 0.0
    limit = min(LARGEST / extent.max(), np.sqrt(MOST_PIXELS / extent.prod()))
    frame = Frame(low, high, min(max(native, SMALLEST / extent.max()), limit))

    width, height = frame.size(XY)
    text = int(np.clip(max(width, height) / 65, 14, 30))
    gap, band = text // 2, 2 * text
    depth = frame.size(XZ)[1] + gap if is_deep else 0
    size = (max(width + depth + 2 * gap, NARROWEST), band + height + depth + 2 * band)
    picture = pillow.new("RGB", size, PAPER)
    pen = ImageDraw.Draw(picture)
    corners = {XY: (gap, band), XZ: (gap, band + height + gap), ZY: (2 * gap + width, band)}
    for axes, name in {XY: "xy", XZ: "xz", ZY: "zy"}.items() if is_deep else [(XY, "")]:
        picture.paste(draw_view(frame, axes, channels, layers), corners[axes])
        if min(frame.size(axes)) > band:
            write(pen, (corners[axes][0] + 3, corners[axes][1] + 0.7 * text), name, text, "#BBBBBB", outline=1)
    write(pen, (gap, band / 2), title, text)
    draw_scale_bar(pen, (gap, size[1] - 1.5 * band + gap / 2), frame, text)
    _draw_legend(pen, (gap, size[1] - band / 2), layers, text)
    return picture


def _extent(layers: Sequence[Layer]) -> tuple[Floats, Floats, bool]:
    """The padded corners of what the layers hold, and whether they vary in z."""
    drawn = [
        each.segments if isinstance(each, Lines) else each.positions for each in layers if not isinstance(each, Tint)
    ]
    sets = [points.reshape(-1, points.shape[-1]) for points in drawn if points.size] or [np.zeros((1, 3))]
    columns = [np.concatenate([p[:, axis] for p in sets if p.shape[1] > axis] or [np.zeros(1)]) for axis in range(3)]
    low, high = (np.array([extreme(column) for column in columns]) for extreme in (np.min, np.max))
    padding = 0.03 * (high - low).max() or 1.0
    return low - padding, high + padding, bool(high[2] > low[2])


def draw_scale_bar(pen: ImageDraw.ImageDraw, place: tuple[float, float], frame: Frame, text: int) -> None:
    """A bar of 1, 2 or 5 times a power of ten, no longer than a quarter of the view or 400 pixels."""
    longest = min(max(frame.size(XY)[0] / 4, 80), 400) / frame.scale
    power = 10.0 ** np.floor(np.log10(longest))
    length = max(factor * power for factor in (1, 2, 5) if factor == 1 or factor * power <= longest)
    x, y = place
    end = x + round(length * frame.scale)
    pen.rectangle((x, y - text / 7, end - 1, y + text / 7), "white")
    write(pen, (end + text / 2, y), f"{length:g} µm", text)


def _draw_legend(pen: ImageDraw.ImageDraw, place: tuple[float, float], layers: Sequence[Layer], text: int) -> None:
    x, y = place
    for layer in {layer.label: layer for layer in layers if layer.label}.values():
        if isinstance(layer, Marks):
            draw_marks(pen, np.array([[x + text / 2, y]]), layer, text / 3, 2)
        else:
            half = 1 if isinstance(layer, Lines) else text / 3
            pen.rectangle((x, y - half, x + text, y + half), layer.colour if isinstance(layer.colour, str) else "white")
        x = write(pen, (x + 1.4 * text, y), layer.label, text) + text
