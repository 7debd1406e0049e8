"""A folder of numbered slices, such as 1.tif, 2.tif, ... or name_z00_ch01.tif."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from itertools import pairwise, product
from pathlib import Path

from nervure.core.arrays import Array
from nervure.core.errors import InputError, about, listing
from nervure.io.formats.scene import Scene, Shape, by_planes

type Opener = Callable[[Path], AbstractContextManager[list[Scene]]]

SUFFIXES = (".tif", ".tiff", ".png", ".jpg", ".jpeg")
# The letters before a number that say what it counts.
LABELS = {
    "t": ("t", "tp", "time", "frame"),
    "c": ("c", "ch", "channel", "w"),
    "z": ("z", "slice", "plane"),
}
_NUMBER = re.compile(r"([0-9]+)")


@contextmanager
def open_slices(folder: Path, open_file: Opener) -> Iterator[list[Scene]]:
    files, strays = _series(folder)
    grid, is_labelled = _grid(files)
    t, c, z = (last + 1 for last in max(grid))

    @contextmanager
    def open_slice(path: Path) -> Iterator[Scene]:
        with about(path.name), open_file(path) as scenes:
            if len(scenes) > 1 or scenes[0].shape.t * scenes[0].shape.z > 1:
                raise InputError("this is a stack, not a slice; name the files themselves and not their folder")
            yield scenes[0]

    with open_slice(grid[0, 0, 0]) as first:
        inner = first.shape.c

    def read_plane(time: int, channel: int, depth: int, rows: slice, columns: slice) -> Array:
        with open_slice(grid[time, channel // inner, depth]) as scene:
            if (scene.shape, scene.dtype, scene.voxel_size[:2]) != (first.shape, first.dtype, first.voxel_size[:2]):
                raise InputError(
                    f"its size, pixel size or bit depth differs from that of {grid[0, 0, 0].name}; "
                    "keep only the slices of one stack in the folder"
                )
            plane: Array = scene.read(0, channel % inner, slice(0, 1), rows, columns)[0]
            return plane

    yield [
        replace(
            first,
            name="",
            shape=Shape(t, c * inner, z, first.shape.y, first.shape.x),
            voxel_size=(*first.voxel_size[:2], None),
            channels=first.channels if c == 1 else (None,) * (c * inner),
            read=by_planes(read_plane, first.dtype),
            z_may_be_time=t == 1 and not is_labelled,
            note=f"left out {listing(strays)}, not named like the slices" if strays else None,
        )
    ]


def _series(folder: Path) -> tuple[list[Path], list[str]]:
    """The images whose names differ only in their numbers, and the names of the odd ones out."""
    groups: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and path.is_file():
            groups[(*_NUMBER.split(path.stem.lower())[::2], path.suffix.lower()[:3])].append(path)
    series = [files for files in groups.values() if len(files) > 1]
    if not series:
        raise InputError("this folder holds no numbered TIFF, PNG or JPEG slices; name the image files themselves")
    if len(series) > 1:
        raise InputError(
            f"this folder holds several series of slices ({listing(files[0].name for files in series)}); "
            "give each its own folder"
        )
    return series[0], [files[0].name for files in groups.values() if len(files) == 1]


def _grid(files: list[Path]) -> tuple[dict[tuple[int, ...], Path], bool]:
    """The file at each (time, channel, z), and whether the names say that they count z."""
    words = _NUMBER.split(files[0].stem.lower())[::2]
    fields = list(zip(*([int(number) for number in _NUMBER.findall(path.stem)] for path in files), strict=True))
    axes: dict[str, tuple[int, ...]] = {}
    is_labelled = False
    for word, numbers in zip(words, fields, strict=False):
        if len(set(numbers)) > 1:
            label = re.split(r"[^a-z]", word.rstrip("_-= "))[-1]
            axis = next((axis for axis, labels in LABELS.items() if label in labels), None)
            is_labelled |= axis == "z"
            if (axis or "z") in axes:
                raise InputError(
                    f"several numbers vary in names such as {files[0].name}; "
                    "mark them with z, c and t, or give each stack its own folder"
                )
            axes[axis or "z"] = numbers
    ranks = [_ranks(axes.get(axis, (0,) * len(files)), axis) for axis in "tcz"]
    grid: dict[tuple[int, ...], Path] = {}
    for place, path in zip(zip(*ranks, strict=True), files, strict=True):
        if grid.setdefault(place, path) != path:
            raise InputError(f"{grid[place].name} and {path.name} have the same number; remove one")
    for place in product(*(range(max(rank) + 1) for rank in ranks)):
        if place not in grid:
            where = "time point {}, channel {}, slice {}".format(*(index + 1 for index in place))
            raise InputError(f"the file for {where} (counted from 1) is missing; restore it")
    return grid, is_labelled


def _ranks(numbers: tuple[int, ...], axis: str) -> list[int]:
    distinct = sorted(set(numbers))
    # Every second slice, or numbers that are depths, still make an even stack.
    step = min(high - low for low, high in pairwise(distinct)) if len(distinct) > 2 else 1
    gaps = [f"{low} and {high}" for low, high in pairwise(distinct) if high - low != step]
    if gaps and axis == "z":
        raise InputError(f"slices are missing between numbers {listing(gaps, 4)}; restore them")
    rank = {number: at for at, number in enumerate(distinct)}
    return [rank[number] for number in numbers]
