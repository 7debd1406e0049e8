"""What every image reader returns, and the rules that they share."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nervure.core.arrays import Array
from nervure.core.errors import InputError

# (time, channel, z, y, x) -> a (z, y, x) array. Indices count from 0; slices have a start and a stop, and no step.
type BlockReader = Callable[[int, int, slice, slice, slice], Array]
type PlaneReader = Callable[[int, int, int, slice, slice], Array]
type VoxelSize = tuple[float | None, float | None, float | None]

RGB = ("red", "green", "blue")
MICROMETRES_PER_INCH = 25400.0
# Resolutions that software writes for screens and printers. Converters pass them on as pixel sizes.
PRINT_DPI = (1, 72, 75, 96, 100, 120, 144, 150, 180, 192, 200, 240, 300, 350, 400, 600, 1200, 2400)
# No microscope samples outside this range (µm); values beyond it are placeholders.
PLAUSIBLE_STEP = (1e-5, 1e3)

_UNITS = {
    1e-6: ("pm", "picometer"),
    1e-4: ("å", "angstrom"),
    1e-3: ("nm", "nanometer"),
    1.0: ("um", "μm", "micron", "micrometer"),
    1e3: ("mm", "millimeter"),
    1e4: ("cm", "centimeter"),
    MICROMETRES_PER_INCH: ("in", "inch", "inche"),
    1e6: ("m", "meter"),
}


class Shape(NamedTuple):
    t: int
    c: int
    z: int
    y: int
    x: int


@dataclass(frozen=True)
class Scene:
    """One field of view in a file, whose pixels are read on request while the file is open.

    Attributes
    ----------
    voxel_size : (x, y, z)
        In µm, with None where the file does not say.
    channels
        A name or None for each channel.
    fault
        Why the scene cannot be analysed, if so.
    z_may_be_time
        The file does not say what its planes are. They count as z only once the user gives a z step.
    note
        Something to tell the user when the scene is read.
    """

    name: str
    shape: Shape
    dtype: np.dtype[Any]
    voxel_size: VoxelSize
    voxel_source: str
    channels: tuple[str | None, ...]
    read: BlockReader
    fault: str | None = None
    z_may_be_time: bool = False
    note: str | None = None


def micrometres(value: Any, unit: str | None) -> float | None:
    """A stored step in µm, or None if it is absent, has no known unit or is a placeholder."""
    name = (unit or "").strip().casefold().replace("metre", "meter").removesuffix("s")
    factor = next((factor for factor, names in _UNITS.items() if name in names), None)
    if value is None or factor is None:
        return None
    step = abs(float(value)) * factor
    if not PLAUSIBLE_STEP[0] <= step < PLAUSIBLE_STEP[1]:
        return None
    return None if any(math.isclose(MICROMETRES_PER_INCH / step, dpi, rel_tol=3e-4) for dpi in PRINT_DPI) else step


def by_planes(read_plane: PlaneReader, dtype: np.dtype[Any]) -> BlockReader:
    """Read blocks with a thread-safe reader of single planes."""

    def read(time: int, channel: int, planes: slice, rows: slice, columns: slice) -> Array:
        from nervure.core.kernels import in_threads  # loads Numba, which reading a header does not need

        block = np.empty([part.stop - part.start for part in (planes, rows, columns)], dtype)

        def fill(z: int) -> None:
            block[z - planes.start] = read_plane(time, channel, z, rows, columns)

        in_threads(fill, range(planes.start, planes.stop))
        return block

    return read


def damaged(cause: object) -> InputError:
    return InputError(f"the file is truncated or damaged ({cause}); copy or export it again")


@contextmanager
def decoding() -> Iterator[None]:
    """Report a decoder's failure as a fault of the file. Decoders raise all kinds of errors on damaged input."""
    try:
        yield
    except InputError, MemoryError, FileNotFoundError, PermissionError:
        raise
    except Exception as error:
        raise damaged(str(error).partition(" (hint:")[0][:200] or type(error).__name__) from error
