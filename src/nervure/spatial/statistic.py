"""Which summary function to estimate, and how."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from nervure.core.arrays import Floats, set_fields
from nervure.core.curve import Curve, Neighbourhood
from nervure.core.errors import InputError, listing
from nervure.core.pattern import repeats
from nervure.core.windows import LONGEST
from nervure.spatial import ranges
from nervure.spatial.batch import Batch

logger = logging.getLogger(__name__)

PAIR_CORRECTIONS = ("translation", "isotropic", "border", "none")
NEAREST_CORRECTIONS = ("border", "kaplan-meier", "none")
# Each function's edge corrections, the default first.
CORRECTIONS: dict[str, tuple[str, ...]] = {
    "K": PAIR_CORRECTIONS,
    "L": PAIR_CORRECTIONS,
    "pcf": ("translation", "isotropic", "none"),
    "markcorr": ("translation", "isotropic", "none"),
    "G": NEAREST_CORRECTIONS,
    "F": NEAREST_CORRECTIONS,
    "J": NEAREST_CORRECTIONS,
}
MOST_DISTANCES = 10_000
DEFAULT_DISTANCES = 65
# Stoyan's rule for the smoothing kernel's half-width, in mean spacings, by number of axes.
BANDWIDTH = {2: 0.15, 3: 0.26}


@dataclass(frozen=True, eq=False)
class Statistic:
    """A summary function with its settings. `resolve` fills those left out from the data.

    Parameters
    ----------
    function : {"K", "L", "pcf", "markcorr", "G", "F", "J"}
    r : (k,) array, optional
        Rising distances in µm.
    correction : str, optional
        "translation" (the default), "isotropic", "border" or "none". G, F and J take "border" (the default),
        "kaplan-meier" or "none", and networks "ang" (the default) or "none".
    axis : {"x", "y", "z"} or vector, optional
        Makes K and L cylindrical.
    half_width : float, optional
        The cylinder's radius in µm: 7.5 where the windows allow.
    shape : {"capped", "cylinder"}
        The cylinder is cut by the sphere of radius r, or flat at ±r along the axis.
    bandwidth : float, optional
        The half-width in µm of the kernel that smooths "pcf" and "markcorr".
    divisor : {"r", "d"}
        "pcf" divides by the circumference at r, or at each pair's own distance, which is less biased near 0.
    mark : str, optional
        The mark that "markcorr" correlates, or that holds the `types`.
    types : (str, str), optional
        Counts points of the second type around those of the first, in K, L and "pcf".
    """

    function: str = "L"
    r: ArrayLike | None = None
    correction: str | None = None
    axis: str | Sequence[float] | None = None
    half_width: float | None = None
    shape: Literal["capped", "cylinder"] = "capped"
    bandwidth: float | None = None
    divisor: Literal["r", "d"] = "r"
    mark: str | None = None
    types: tuple[str, str] | None = None

    def __post_init__(self) -> None:
        if self.function not in CORRECTIONS:
            raise InputError(f"there is no function {self.function!r}; choose from {listing(CORRECTIONS)}")
        if self.axis is not None and self.function not in ("K", "L"):
            raise InputError(f"{self.function} takes no axis; only K and L have a cylindrical form")
        if self.axis is None and (self.half_width is not None or self.shape != "capped"):
            raise InputError("a half-width or a shape belongs to a cylinder; give its axis too")
        if self.shape not in ("capped", "cylinder") or self.divisor not in ("r", "d"):
            raise InputError("the shape is 'capped' or 'cylinder', and the divisor 'r' or 'd'")
        if self.bandwidth is not None and not self.smoothed:
            raise InputError(f"{self.function} takes no bandwidth; only pcf and markcorr are smoothed")
        widths = (self.half_width, self.bandwidth)
        if any(length is not None and not 1 / LONGEST < length < LONGEST for length in widths):
            raise InputError("a half-width or a bandwidth must be a length in µm above 0")
        if self.types is not None and (self.function not in ("K", "L", "pcf") or len(self.types) != 2):
            raise InputError("give two types, and only to K, L or pcf")
        if (self.mark is not None) != (self.function == "markcorr" or self.types is not None):
            raise InputError("markcorr needs a mark, and so do types; name its column with --mark, for these alone")
        if self.r is not None:
            set_fields(self, r=_as_distances(self.r))
        if self.axis is not None and not isinstance(self.axis, str):
            set_fields(self, axis=tuple(map(float, self.axis)))

    @property
    def smoothed(self) -> bool:
        return self.function in ("pcf", "markcorr")

    @property
    def name(self) -> str:
        """Such as "L along z"."""
        words = [self.function]
        if self.mark is not None:
            words.append(f"of {self.mark}" if self.types is None else "from {} to {}".format(*self.types))
        if self.axis is not None:
            words.append(f"along {self.axis}")
        return " ".join(words)

    def resolve(self, batch: Batch) -> Resolved:
        """Choose the defaults for these patterns, and find how far their windows let the function be estimated."""
        if isinstance(self, Resolved):
            return self
        direction = None if self.axis is None else _as_direction(self.axis, batch.ndim)
        correction, bandwidth = self._correction(batch), self.bandwidth
        whole, batch = batch, ranges.with_pairs(batch)
        neighbourhood = Neighbourhood("ball", batch.ndim)
        if direction is not None:
            width = self.half_width or ranges.default_half_width(batch, direction)
            neighbourhood = Neighbourhood(self.shape, batch.ndim, width)
        if self.smoothed and bandwidth is None:
            bandwidth = BANDWIDTH[batch.ndim] * ranges.intensity(batch) ** (-1 / batch.ndim)
        if self.r is None:
            most = ranges.default_range(batch, self.function, neighbourhood, direction)
            r = np.linspace(0, most, DEFAULT_DISTANCES)
        else:
            r = np.asarray(self.r)
        reaches = r + bandwidth if bandwidth else r
        usable = ranges.usable(batch, reaches, correction, neighbourhood, direction)
        if not usable or (usable < len(r) and not r[usable - 1]):
            raise InputError(f"a window is too small for {self.name} at this range; shorten r or the width")
        if usable < len(r):
            logger.warning(
                "%s is left undefined from r = %.4g on, which the smallest window is too small to show.",
                *(self.name, r[usable]),
            )
        _note_oddities(whole)
        # Its fields were checked above, and checking them again would take a tenth of a small pattern's time.
        resolved = object.__new__(Resolved)
        vars(resolved).update(vars(self), r=r, correction=correction, bandwidth=bandwidth, usable=usable)
        vars(resolved).update(reaches=reaches, neighbourhood=neighbourhood, direction=direction)
        return resolved

    def _correction(self, batch: Batch) -> str:
        allowed, setting = CORRECTIONS[self.function], self.function
        if batch.ndim == 1:
            if self.function not in ("K", "L") or self.mark is not None:
                raise InputError(f"{self.name} is not available on a network; use K")
            allowed, setting = ("ang", "none"), "K on a network"
        elif self.axis is not None:
            allowed, setting = ("translation", "none"), "a cylindrical function"
        elif self.correction == "isotropic" and batch.ndim == 3 and not ranges.all_boxes(batch):
            allowed, setting = tuple(name for name in allowed if name != "isotropic"), "a polygon with a depth"
        if self.correction is not None and self.correction not in allowed:
            raise InputError(f"{setting} has no correction {self.correction!r}; choose from {listing(allowed)}")
        return self.correction or allowed[0]


@dataclass(frozen=True, eq=False, kw_only=True)
class Resolved(Statistic):
    """A statistic with nothing left to choose, so that simulations are summarised exactly as the data are.

    Attributes
    ----------
    reaches : (k,) array
        Each r, plus any bandwidth.
    usable : int
        How many of the distances the windows can show. Estimates beyond are NaN.
    direction : (3,) array or None
        The axis as a unit vector.
    """

    r: Floats
    correction: str
    reaches: Floats
    usable: int
    neighbourhood: Neighbourhood
    direction: Floats | None

    @property
    def reach(self) -> float:
        """The distance of the farthest pair that counts."""
        last = float(self.reaches[self.usable - 1])
        return float(np.hypot(last, self.neighbourhood.half_width)) if self.shape == "cylinder" else last

    @property
    def label(self) -> str:
        """The name of what `centred` gives."""
        return self.name.replace("L", "L − r", 1) if self.function == "L" else self.name

    def finish(self, values: Floats) -> Floats:
        """Turn estimates, which are on K's scale for L so that they pool without bias, into the function."""
        return self.neighbourhood.radius(values) if self.function == "L" else values

    def centred(self, values: Floats) -> Floats:
        """`finish`, and subtract r from L, as envelopes and figures show it."""
        return self.finish(values) - self.r if self.function == "L" else values

    def curve(self, values: Floats, poisson: Floats, count: int) -> Curve:
        """The curve of values that went through `finish`."""
        region = self.neighbourhood if self.function in ("K", "L") else None
        return Curve(self.r, values, poisson, count, self.name, region)

    def settings(self) -> dict[str, object]:
        """What a result records."""
        cylinder = {"axis": self.axis, "half_width": self.neighbourhood.half_width, "shape": self.shape}
        chosen = {"function": self.function, "correction": self.correction, **(cylinder if self.axis else {})}
        optional = {"bandwidth": self.bandwidth, "mark": self.mark, "types": self.types}
        divisor = {"divisor": self.divisor} if self.function == "pcf" else {}
        return chosen | {name: value for name, value in optional.items() if value} | divisor | {"r": self.r}


def _note_oddities(batch: Batch) -> None:
    if sparse := np.count_nonzero(batch.counts < 2):
        logger.warning("%d of %d samples have fewer than two points, and so no pairs to add.", sparse, len(batch))
    if repeated := np.count_nonzero(repeats(batch.points, *([batch.owners] if len(batch) > 1 else []))):
        fate = "are left out" if batch.ndim == 1 else "count at distance 0"
        logger.warning("%d points duplicate the place of another; such pairs %s.", repeated, fate)


def _as_distances(values: ArrayLike) -> Floats:
    r = np.array(values, float, ndmin=1)
    if r.ndim != 1 or not 0 < len(r) <= MOST_DISTANCES:
        raise InputError(f"r is a list of 1 to {MOST_DISTANCES:,} distances")
    if not (r[0] >= 0 and r[-1] < LONGEST and np.count_nonzero(r[1:] > r[:-1]) == len(r) - 1):
        raise InputError("the distances r must be finite, rising and not negative")
    return r


def _as_direction(axis: str | Sequence[float], ndim: int) -> Floats:
    vector = np.array([float(axis == name) for name in "xyz"[:ndim]] if isinstance(axis, str) else axis, float)
    if ndim == 1 or vector.shape != (ndim,) or not 1 / LONGEST < np.abs(vector).max() < LONGEST:
        raise InputError(f"{axis!r} is not a direction in these {ndim}D patterns; give x, y, z or a vector")
    return np.append(vector / np.linalg.norm(vector), [0.0] * (3 - ndim))
