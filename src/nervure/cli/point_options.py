"""Options of the commands that work on points."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from nervure.cli.options import numbers
from nervure.core.errors import InputError, listing

if TYPE_CHECKING:
    from nervure.spatial.envelopes import Envelope
    from nervure.spatial.statistic import Statistic
    from nervure.workflows.point_options import PointOptions

type Points = Annotated[Path, Parameter(help="A table of points, a result folder, or a folder of those.")]
type Weights = Annotated[
    Literal["count", "squared", "pairs", "equal"],
    Parameter(help="The weight in pooling of a sample or subject with n points: n, n², n(n−1) or 1."),
]
type Measure = Annotated[Literal["erl", "rank", "cont", "area"], Parameter(help="How a global envelope orders curves.")]


@Parameter(name="*", group="Points")
@dataclass(frozen=True)
class PointArguments:
    """Which points to use.

    Parameters
    ----------
    window
        X0,X1,Y0,Y1[,Z0,Z1] in µm: where points were looked for, in every sample.
    windows
        A table with a window for each sample, or an ImageJ ROI or ROI set.
    groups
        A table with the group, subject and site of each result folder, by its name.
    pixel_size
        X[,Y] in µm, for an ROI.
    kind
        end (the default where points have kinds), base, branch, first-branch or all.
    project
        Drop z.
    where
        COLUMN=VALUE keeps the rows that match. Repeat it for more values or columns.
    column
        ROLE=HEADER names a column, as in x=XM or subject=Cage. May be repeated.
    outside
        What to do with points outside their window.
    duplicates
        What to do with repeated points; refused by default.
    network
        Use the spines of a `spines` result, with distances along the dendrites.
    """

    window: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    windows: Path | None = None
    groups: Path | None = None
    pixel_size: str | None = None
    kind: str | None = None
    project: bool = False
    where: Sequence[str] = ()
    column: Sequence[str] = ()
    outside: Literal["refuse", "drop"] = "refuse"
    duplicates: Literal["refuse", "keep", "drop"] | None = None
    network: bool = False

    def options(self) -> PointOptions:
        from nervure.core.windows import Box
        from nervure.workflows.point_options import PointOptions

        bounds = None if self.window is None else numbers(self.window, "--window", "X0,X1,Y0,Y1[,Z0,Z1]")
        where: dict[str, list[str]] = {}
        for name, value in _assignments(self.where, "--where", "site=foot"):
            where.setdefault(name.lower(), []).append(value)
        return PointOptions(
            window=None if bounds is None else Box(bounds[::2], bounds[1::2]),
            windows=self.windows,
            groups=self.groups,
            kind=self.kind,
            project=self.project,
            where=where,
            columns=dict(_assignments(self.column, "--column", "x=XM")),
            pixel_size=None if self.pixel_size is None else numbers(self.pixel_size, "--pixel-size", "X[,Y]"),
            outside=self.outside,
            duplicates=self.duplicates,
            network=self.network,
        )


@Parameter(name="*", group="Function")
@dataclass(frozen=True)
class FunctionArguments:
    """Which summary function to compute.

    Parameters
    ----------
    function
        K, L, pcf, markcorr, G, F or J. Kcyl and Lcyl are K and L along every axis.
    r
        START:STOP:COUNT, the distances in µm. Chosen from the windows by default.
    correction
        translation (the default), isotropic, border or none. G, F, J: border (the default), kaplan-meier or none.
    axis
        Makes K or L cylindrical: x, y, z, several as in x,y,z, or a vector as in 1,1,0.
    half_width
        The cylinder's radius in µm; 7.5 where the windows allow.
    shape
        A cylinder cut by the sphere of radius r, or one of half-height r.
    bandwidth
        The half-width in µm of the smoothing in pcf and markcorr.
    divisor
        Whether pcf divides by r or by each pair's distance.
    mark
        The column that markcorr correlates, or that holds the types (kind by default).
    types
        A,B counts points of type B around those of type A.
    """

    function: str | None = None
    r: str | None = None
    correction: str | None = None
    axis: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    half_width: float | None = None
    shape: Literal["capped", "cylinder"] = "capped"
    bandwidth: float | None = None
    divisor: Literal["r", "d"] = "r"
    mark: str | None = None
    types: str | None = None

    def statistics(self, default: str) -> list[Statistic]:
        """One for each function and axis."""
        from nervure.spatial.statistic import CORRECTIONS, Statistic

        known = {name.lower(): name for name in [*CORRECTIONS, "Kcyl", "Lcyl"]}
        typed = (self.function or default).strip()
        if typed == "g":
            raise InputError("g could be the pair correlation or the nearest-neighbour function; give pcf or G")
        if (name := known.get(typed.lower())) is None:
            raise InputError(f"there is no function {typed!r}; choose from {listing(known.values(), 20)}")
        types = None if self.types is None else tuple(part.strip() for part in self.types.split(","))
        if types is not None and self.mark in (None, "kind"):  # kinds are read in lower case
            types = tuple(name.lower() for name in types)
        if types is not None and len(types) != 2:
            raise InputError(f"--types takes two names, as in base,end, not {self.types!r}")
        return [
            Statistic(
                name.removesuffix("cyl"),
                None if self.r is None else distances(self.r),
                self.correction and self.correction.lower(),
                axis,
                self.half_width,
                self.shape,
                self.bandwidth,
                self.divisor,
                self.mark or ("kind" if types else None),
                None if types is None else (types[0], types[1]),
            )
            for axis in _axes(self.axis or ("x,y,z" if name.endswith("cyl") else None))
        ]


NO_POINT_ARGUMENTS, NO_FUNCTION_ARGUMENTS = PointArguments(), FunctionArguments()


def show_departures(envelope: Envelope) -> None:
    """Print where curves leave their envelope."""
    for found in envelope.departures():
        print("  {curve}: {side} the envelope from r = {from:.3g} to {to:.3g}".format_map(found))


def _assignments(texts: Sequence[str], option: str, example: str) -> list[tuple[str, str]]:
    if bad := [text for text in texts if "=" not in text[1:]]:
        raise InputError(f"{option} takes a name, = and a value, as in {example}, not {bad[0]!r}")
    return [(name.strip(), value.strip()) for name, _, value in (text.partition("=") for text in texts)]


def _axes(text: str | None) -> Sequence[str | Sequence[float] | None]:
    if text is None:
        return [None]
    letters = text.lower().replace(",", "").replace(" ", "")
    return (
        list(dict.fromkeys(letters)) if letters and set(letters) <= set("xyz") else [numbers(text, "--axis", "X,Y[,Z]")]
    )


def distances(text: str, option: str = "--r") -> list[float]:
    import numpy as np

    from nervure.spatial.statistic import MOST_DISTANCES

    try:
        start, stop, count = map(float, text.split(":"))
    except ValueError:
        start = stop = count = 0.0
    if not (0 <= start <= stop < np.inf and 1 <= count <= MOST_DISTANCES and count.is_integer()):
        raise InputError(
            f"{option} takes START:STOP:COUNT, as in 0:50:101, with a COUNT up to {MOST_DISTANCES}, not {text!r}"
        )
    return list(np.linspace(start, stop, int(count)).tolist())
