"""The options that a sample sheet may have as columns, and how a cell of each is read."""

import re
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from nervure.core.errors import InputError, listing
from nervure.core.windows import Box

ANALYSES = ("trace", "spines", "skin")
SIDES = ("top", "bottom", "left", "right", "first", "last")
SHIPPED_MODELS = ("learned", "gaussian")
_YES, _NO = ("yes", "y", "true", "1", "x"), ("no", "n", "false", "0")


class Option(NamedTuple):
    """`read` takes the cell and the sheet's folder. `rows` holds analyses of images, and "swc" and "points"."""

    read: Callable[[str, Path], Any]
    rows: tuple[str, ...]


def existing_path(cell: str, home: Path) -> Path:
    """A path relative to the sheet, also as Windows copies it, or with its accents composed another way."""
    plain = cell.strip('"').replace("\\", "/")
    for spelling in (cell, plain, unicodedata.normalize("NFC", plain), unicodedata.normalize("NFD", plain)):
        try:
            if (path := home / spelling).exists():
                return path
        except OSError, ValueError:  # too long for a path, or holds a NUL
            break
    raise InputError(f"{cell} does not exist; paths are relative to the sheet's folder")


def _text(cell: str, home: Path) -> str:
    return re.sub(r"^(\d+)[.,]0$", r"\1", cell)  # pandas writes 2.0 in a column with blanks


def _choice(*choices: str) -> Callable[[str, Path], str]:
    def read(cell: str, home: Path) -> str:
        if cell.casefold() not in choices:
            raise InputError(f"{cell!r} is not one of {listing(choices)}")
        return cell.casefold()

    return read


def _flag(cell: str, home: Path) -> bool:
    if (word := _text(cell, home).casefold()) not in _YES + _NO:
        raise InputError(f"{cell!r} is neither yes nor no")
    return word in _YES


def _numbers(cell: str, form: str, *counts: int) -> tuple[float, ...]:
    """Commas part the numbers, unless something else does: then they are decimal commas."""
    text = re.sub(r"\s*[µμu]m\b", "", cell.strip("()[] "))
    parts = re.split(r"\s*[;x×]\s*|,?\s+", text)
    parts = text.split(",") if len(parts) == 1 and counts != (1,) else [part.replace(",", ".") for part in parts]
    try:
        values = tuple(map(float, parts))
    except ValueError:
        values = ()
    if len(values) not in counts or not all(abs(value) < float("inf") for value in values):
        raise InputError(f"{cell!r} is not {form}")
    return values


def _number(cell: str, home: Path) -> float:
    return _numbers(cell, "a number", 1)[0]


def _size(cell: str, home: Path) -> float:
    if (value := _number(cell, home)) <= 0:
        raise InputError(f"{cell!r} is not above 0")
    return value


def _voxel_size(cell: str, home: Path) -> tuple[float, ...]:
    size = _numbers(cell, "X,Y or X,Y,Z in µm, such as 0.3,0.3,1", 1, 2, 3)
    if min(size) <= 0 or (re.fullmatch(r"\d+,\d+", cell) and size[0] != size[1]):
        raise InputError(f"{cell!r} may hold a decimal comma; give X, Y and Z above 0, as in 0.3 x 0.3 x 1")
    return size * 2 if len(size) == 1 else size


def _window(cell: str, home: Path) -> Box:
    bounds = _numbers(cell, "X0,X1,Y0,Y1 or X0,X1,Y0,Y1,Z0,Z1 in µm", 4, 6)
    return Box(bounds[::2], bounds[1::2])


def _model(cell: str, home: Path) -> str | Path:
    return cell.casefold() if cell.casefold() in SHIPPED_MODELS else existing_path(cell, home)


OPTIONS = {
    "channel": Option(_text, ANALYSES),
    "time": Option(_text, ANALYSES),
    "scene": Option(_text, ANALYSES),
    "voxel_size": Option(_voxel_size, (*ANALYSES, "swc")),
    "invert": Option(_flag, ANALYSES),
    "bright_field": Option(_flag, (*ANALYSES, "swc", "points")),
    "root": Option(lambda cell, _: _numbers(cell, "X,Y or X,Y,Z in µm", 2, 3), ("trace",)),
    "method": Option(_choice("ridge", "thinning"), ("trace",)),
    "sholl_step": Option(_size, ("trace", "swc")),
    "backbone": Option(existing_path, ("spines",)),
    "conciseness": Option(_number, ("spines",)),
    "model": Option(_model, ("spines",)),
    "second_channel": Option(_text, ("spines",)),
    "distance_prior": Option(_flag, ("spines",)),
    "neighbour_penalty": Option(_flag, ("spines",)),
    "junction_channel": Option(_text, ("skin",)),
    "epidermis": Option(existing_path, ("skin",)),
    "exclude": Option(existing_path, ("skin",)),
    "geometry": Option(_choice("section", "above"), ("skin",)),
    "epidermis_side": Option(_choice(*SIDES), ("skin",)),
    "stain": Option(lambda cell, _: _numbers(cell, "the R,G,B of a stained fibre", 3), ("skin",)),
    "window": Option(_window, ("swc", "points")),
    "windows": Option(existing_path, ("points",)),
    "junction_length_mm": Option(_size, ("swc", "points")),
    "area_mm2": Option(_size, ("swc", "points")),
    "dendrite_length_um": Option(_size, ("points",)),
}
