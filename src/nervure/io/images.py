"""Read one channel of one time point of one scene, whole or block by block."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from nervure.core.arrays import Array
from nervure.core.errors import InputError, about, listing
from nervure.core.image import Image
from nervure.core.memory import require_memory
from nervure.io.formats.detect import open_scenes
from nervure.io.formats.scene import RGB, Scene, damaged

type Choice = int | str | None
ALL = "all"
# A pass over an image that may not fit in memory reads about this many voxels at a time.
SLAB_VOXELS = 2**26
# A voxel size typed outside this range (µm) is in another unit. One in mm or m would trace as an empty image.
FINEST, COARSEST = 1e-3, 1e3

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ImageOptions:
    """What to read from an image file. See `read_image`."""

    channel: Choice = None
    time: Choice = None
    scene: Choice = None
    voxel_size: Sequence[float] | None = None
    invert: bool = False


@dataclass(frozen=True)
class LazyImage:
    """One channel of one time point, left on disk. It holds no open file, so it can be pickled and shared.

    Attributes
    ----------
    shape : (z, y, x) or (y, x)
    voxel_size : (x, y, z) or (x, y)
        In µm.
    voxel_source : str
        Where the voxel size came from.
    scene, time, channel : int
        Numbers from 1.
    channels : tuple
        The names of all the scene's channels, with None for an unnamed one.
    white : number or None
        The value that pixels are subtracted from, if the image is inverted.
    """

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    voxel_size: tuple[float, ...]
    voxel_source: str
    scene: int
    time: int
    channel: int
    channels: tuple[str | None, ...]
    planes_are_time: bool = False
    white: Any = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def options(self) -> dict[str, Any]:
        """The resolved arguments of `read_image` that give this image."""
        choices = {"channel": self.channel, "time": self.time, "scene": self.scene}
        return {**choices, "voxel_size": list(self.voxel_size), "invert": self.white is not None}

    def __getitem__(self, key: Any) -> Array:
        """Read a block, by integers and slices as with an array of `shape`."""
        parts = list(key) if isinstance(key, tuple) else [key]
        if Ellipsis in parts:
            at = parts.index(Ellipsis)
            parts[at : at + 1] = [slice(None)] * (self.ndim + 1 - len(parts))
        parts += [slice(None)] * (self.ndim - len(parts))
        wanted = [range(size)[part] for size, part in zip(self.shape, parts, strict=True)]
        spans = [part if isinstance(part, range) else range(part, part + 1) for part in wanted]
        if not all(spans):
            return np.empty([len(part) for part in wanted if isinstance(part, range)], self.dtype)
        block = self._read([slice(min(span[0], span[-1]), max(span[0], span[-1]) + 1) for span in spans])
        return block[tuple(slice(None, None, part.step) if isinstance(part, range) else 0 for part in wanted)]

    def read(self) -> Image:
        """The whole image."""
        with about(self.path):
            return Image(self[...], self.voxel_size)

    def crop(self, low: Sequence[int] | Array, high: Sequence[int] | Array) -> Image:
        """As `Image.crop`: the block between two (z, y, x) indices, clipped to the image, in its true place."""
        start = np.maximum(low, 0)[-self.ndim :]
        with about(self.path):
            block = self[tuple(map(slice, start, high[-self.ndim :], strict=True))]
            return Image(block, self.voxel_size, (start[::-1] * self.voxel_size).tolist())

    def _read(self, box: list[slice]) -> Array:
        planes, rows, columns = box if self.ndim == 3 else [slice(0, 1), *box]
        time = self.time - 1
        if self.planes_are_time:
            time, planes = 0, slice(time, time + 1)
        with about(self.path), open_scenes(self.path) as scenes:
            _require_room([part.stop - part.start for part in box], self.dtype)
            block = scenes[self.scene - 1].read(time, self.channel - 1, planes, rows, columns)
        if self.white is not None:
            # The difference of signed integers may wrap round, and is right again once read as unsigned.
            block = self.white ^ block if block.dtype == bool else self.white - block
        block = np.ascontiguousarray(block, self.dtype)
        return block if self.ndim == 3 else block[0]


def read_image(
    path: str | PathLike[str],
    *,
    channel: Choice = None,
    time: Choice = None,
    scene: Choice = None,
    voxel_size: Sequence[float] | None = None,
    invert: bool = False,
) -> Image:
    """Read an image file, an OME-Zarr or a folder of numbered slices.

    Parameters
    ----------
    channel, time, scene : int or str, optional
        A number from 1, or the name of a channel or scene. Each is needed only where the file has several.
    voxel_size : (x, y) or (x, y, z), optional
        In µm. It replaces the file's own, and is needed where the file has none.
    invert : bool
        For dark fibres on a bright ground: subtract each pixel from the brightest.
    """
    return open_image(path, ImageOptions(channel, time, scene, voxel_size, invert)).read()


def open_image(path: str | PathLike[str], options: ImageOptions | None = None) -> LazyImage:
    """Make and check the choices of `read_image`, and leave the pixels on disk."""
    path, options = Path(path), options or ImageOptions()
    with about(path):
        with open_scenes(path) as scenes:
            number = choose_scene(scenes, options.scene)
            scene = scenes[number - 1]
            planes_are_time = has_planes_for_time(scene, options)
            shape = scene.shape._replace(t=scene.shape.z, z=1) if planes_are_time else scene.shape
            time = choose("time", options.time, [None] * shape.t)
            channel = _only_colour(scene, time) if options.channel is None else None
            channel = channel or choose("channel", options.channel, scene.channels)
        if min(shape) < 1:
            raise damaged("it holds no pixels")
        if scene.dtype.kind not in "buif":
            raise InputError(f"its pixels are of type {scene.dtype}; export real intensities")
        size, source = _voxel_size(scene, shape.z > 1, options.voxel_size)
        if scene.note:
            logger.info("%s: %s", path, scene.note)
        dtype = np.dtype({"?": "u1", "e": "f4"}.get(scene.dtype.char, scene.dtype.newbyteorder("=")))
        sizes = shape[2:] if shape.z > 1 else shape[3:]
        image = LazyImage(path, sizes, dtype, size, source, number, time, channel, scene.channels, planes_are_time)
        if not options.invert:
            return image
        step = max(SLAB_VOXELS // math.prod(sizes[1:]), 1)
        # fmax passes over NaN, which is counted when the image is read.
        white = np.fmax.reduce([np.fmax.reduce(image[at : at + step], None) for at in range(0, sizes[0], step)])
        unsigned = np.dtype(dtype.str.replace("i", "u"))
        return replace(image, white=white.astype(scene.dtype), dtype=unsigned)


def read_channels(
    path: str | PathLike[str], channels: Sequence[int | str] | None = None, options: ImageOptions | None = None
) -> list[Image]:
    """Several channels of one time point, or all of them. The channels of a colour image are red, green, blue."""
    options = options or ImageOptions()
    if channels is None:
        channels = range(1, len(open_image(path, replace(options, channel=1, invert=False)).channels) + 1)
    return [open_image(path, replace(options, channel=channel)).read() for channel in channels]


def image_info(path: str | PathLike[str], scene: Choice = None) -> dict[str, Any]:
    """The axes, voxel size in µm and channel names of one scene (the first by default), and the scenes' names."""
    with about(path), open_scenes(Path(path)) as scenes:
        number = choose_scene(scenes, 1 if scene is None else scene)
    chosen = scenes[number - 1]
    x, y, z = chosen.voxel_size
    return {
        "shape": chosen.shape._asdict(),
        "voxel_um": {"x": x, "y": y, "z": z if chosen.shape.z > 1 else None},
        "channels": list(chosen.channels),
        "scenes": scene_names(scenes),
        "scene": number,
        "dtype": chosen.dtype.name,
        "voxel_source": chosen.voxel_source if x or y else None,
        "z_may_be_time": chosen.z_may_be_time and chosen.shape.z > 1,
    }


def choose_scene(scenes: list[Scene], choice: Choice) -> int:
    """The number of the chosen scene, which is one that can be analysed."""
    number = choose("scene", choice, scene_names(scenes), [scene.fault for scene in scenes])
    if fault := scenes[number - 1].fault:
        usable = [f"{at} {scene.name}".strip() for at, scene in enumerate(scenes, 1) if not scene.fault]
        remedy = f"choose another --scene: {listing(usable)}" if usable else "export an xy image or a z stack"
        raise InputError(f"scene {number} cannot be analysed: {fault}; {remedy}")
    return number


def scene_names(scenes: list[Scene]) -> list[str | None]:
    return [scene.name or None for scene in scenes]


def has_planes_for_time(scene: Scene, options: ImageOptions) -> bool:
    """Planes that the file does not label are time points if the user asks for a time and gives no z step."""
    return (
        scene.z_may_be_time and options.time is not None and (options.voxel_size is None or len(options.voxel_size) < 3)
    )


def choose(axis: str, choice: Choice, names: Sequence[str | None], faults: Sequence[str | None] = ()) -> int:
    """The number, from 1, of the channel, time or scene chosen by number or by name."""
    what, option = axis.replace("time", "time point"), f"--{axis}"
    remarks = [f" ({fault})" if fault else "" for fault in faults]
    text, count = str(choice).strip().casefold(), len(names)
    named = [at for at, name in enumerate(names, 1) if name and name.strip().casefold() == text]
    if choice is None and count == 1:
        return 1
    if text.isdecimal() and len(text) < 20 and 1 <= int(text) <= count:
        if named and named != [int(text)] and isinstance(choice, str):
            logger.warning(
                "%s %s is read as a number; the %s with that name is number %d", option, text, what, named[0]
            )
        return int(text)
    if choice is not None and len(named) == 1:
        return named[0]
    if any(names) or any(remarks):
        items = zip(range(1, count + 1), names, remarks or [""] * count, strict=True)
        offer = listing((f"{at} {name or ''}".strip() + remark for at, name, remark in items), 12)
    else:
        offer = f"1 to {count}" if count > 1 else "1"
    if choice is None:
        raise InputError(f"it has {count} {what}s; choose one with {option}: {offer}")
    raise InputError(f"{option} {choice!s:.60} does not name one {what} of this file; choose from: {offer}")


def _only_colour(scene: Scene, time: int) -> int | None:
    """The channel to read from a colour image that is really grey, or one channel shown in a colour."""
    if scene.channels != RGB:
        return None
    _require_room([3, *scene.shape[3:]], scene.dtype)
    same = np.ones((3, 3), bool)
    lit = np.zeros(3, bool)
    area = (slice(0, scene.shape.y), slice(0, scene.shape.x))
    for z in range(scene.shape.z):
        colours = [scene.read(min(time, scene.shape.t) - 1, colour, slice(z, z + 1), *area) for colour in range(3)]
        lit |= [colour.any() for colour in colours]
        same &= [[first is second or np.array_equal(first, second) for first in colours] for second in colours]
        if not same[np.ix_(lit, lit)].all():
            return None
    return int(lit.argmax()) + 1


def _voxel_size(scene: Scene, is_stack: bool, given: Sequence[float] | None) -> tuple[tuple[float, ...], str]:
    count = 3 if is_stack else 2
    stated = () if given is None else tuple(float(step) for step in np.ravel(given))
    if given is not None and (len(stated) not in (2, 3) or not all(FINEST <= step <= COARSEST for step in stated)):
        raise InputError(
            f"--voxel-size takes X,Y or X,Y,Z in µm, each from {FINEST:g} to {COARSEST:g}, not {listing(stated)}"
        )
    steps = (*stated, *scene.voxel_size[len(stated) :])[:count]
    known = tuple(step for step in steps if step is not None)
    if len(known) < count:
        form = ",".join(f"{step:.6g}" if step else axis for step, axis in zip(steps, "XYZ", strict=False))
        missing = "z step" if all(steps[:2]) else "voxel size"
        series = (
            f", or --time if its {scene.shape.z} planes are time points" if is_stack and scene.z_may_be_time else ""
        )
        raise InputError(
            f"the file does not record its {missing}; give the voxel size in µm as --voxel-size {form}{series}"
        )
    if len(stated) >= count:
        return known, "given by the user"
    return known, f"x and y given by the user, z from the {scene.voxel_source}" if stated else scene.voxel_source


def _require_room(shape: Sequence[int], dtype: np.dtype[Any]) -> None:
    what = f"an image of {' × '.join(map(str, shape))} voxels"
    require_memory(math.prod(shape) * dtype.itemsize, what, "crop it, or use a machine with more memory")
