"""The Markov model of depths, fitted by its pseudo-likelihood profiled over the cylinder's size."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from nervure.core.arrays import Array, Floats, Ints
from nervure.core.errors import InputError
from nervure.core.kernels import in_threads
from nervure.core.pattern import PointPattern
from nervure.core.study import Study
from nervure.models.estimates import Estimate, by_subject
from nervure.models.markov import Markov
from nervure.models.pseudolikelihood import LOG_GAMMA_LIMIT, Conditionals

# The default radii reach an eighth of the shortest side, which keeps over half of the points clear of the border, or
# the distance within which a typical point has this many neighbours.
SIDE_SHARE, MOST_NEIGHBOURS = 1 / 8, 16
RADII, HALF_HEIGHTS = np.geomspace(1 / 20, 1, 14), np.geomspace(1 / 25, 1, 12)
MOST_CELLS = 10_000
# If the default grid shows an interaction, it is laid anew up to this many times the best radius.
HEADROOM = 2.0
# Each refinement tries a line of cylinders that reaches this many steps of the coarse grid from the best one.
REFINEMENTS, LINE = (1.2, 1.0, 0.2, 0.03), np.linspace(-1, 1, 25)
FEWEST_POINTS = 10
# With independent depths, the best cylinder of the default grid gains less than this about 19 times in 20.
CHANCE_GAIN = 16.0

type Cylinder = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Profile:
    """The log pseudo-likelihood at the best γ, less that at γ = 1: `gains` and `gammas` are (radii, half-heights)."""

    radii: Floats
    half_heights: Floats
    gains: Floats
    gammas: Floats

    def columns(self, group: str) -> dict[str, Array]:
        """As a table with one row for each cylinder."""
        radii, half_heights = np.meshgrid(self.radii, self.half_heights, indexing="ij")
        grids = {"radius": radii, "half_height": half_heights, "gamma": self.gammas, "gain": self.gains}
        return {"group": np.full(radii.size, group)} | {name: grid.ravel() for name, grid in grids.items()}


def fit_markov(
    study: Study, subjects: Ints, radii: ArrayLike | None = None, half_heights: ArrayLike | None = None
) -> Estimate:
    patterns = list(study.patterns.values())
    if any(pattern.ndim == 2 for pattern in patterns):
        raise InputError("the markov model needs depths: a column z_um, a window with Z0,Z1, and no --project")
    if max(map(len, patterns)) < 2:
        raise InputError("no sample has two points, so there is no interaction to fit; check --kind and --where")
    if not any(np.ptp(pattern.points[:, 2]) for pattern in patterns if len(pattern)):
        raise InputError("the column z_um does not vary within any sample, so there are no depths to model")
    depth = float(np.median([pattern.window.box.sides[2] for pattern in patterns]))
    heights = depth / 2 * HALF_HEIGHTS if half_heights is None else _axis(half_heights, "half-heights")
    hard_core = _hard_core(patterns)
    widths = _largest_radius(patterns) * RADII if radii is None else _axis(radii, "radii")
    search = _Search(patterns, subjects, hard_core, widths, heights)
    if radii is None and search.gain() > CHANCE_GAIN and HEADROOM * search.best()[0] < widths[-1]:
        # A grid that ends sooner has a narrower border, and so leaves out fewer points.
        search = _Search(patterns, subjects, hard_core, HEADROOM * search.best()[0] * RADII, heights)
    profile = search.profile()
    search.refine()
    thetas, sums = map(np.array, zip(*search.tried.values(), strict=True))
    if not sums[:, :, 2].sum() > 1e-9 and not thetas.any():
        raise InputError(
            f"no two points are within {profile.radii[-1]:.3g} µm in the plane with depths that could tell gamma; "
            "pool more samples, or give other --radii and --half-heights"
        )
    theta = search.tried[search.best()][0]
    model = Markov(float(np.exp(theta)), hard_core, *search.best())
    notes, flags = _doubts(model, profile, search.gain())
    facts = {"points": sum(map(len, patterns)), "points_inside_border": len(search.owners), "border": search.border}
    facts |= {"log_pseudo_likelihood": search.value(search.best()), "gain_over_independence": search.gain(), **flags}
    again = np.exp(by_subject(_left_out(thetas, sums), search.subjects))
    left_out = {"gamma": again} if abs(theta) < LOG_GAMMA_LIMIT else {}
    return Estimate(model, left_out, facts=facts, notes=notes, details=profile)


class _Search:
    """The cylinders `tried`, each with its best log γ and its sums per subject. It starts with the coarse grid."""

    def __init__(
        self, patterns: list[PointPattern], subjects: Ints, hard_core: float, radii: Floats, half_heights: Floats
    ) -> None:
        if len(radii) * len(half_heights) > MOST_CELLS:
            raise InputError(f"the grid has more than {MOST_CELLS:,} cylinders; a coarse one will do, as it is refined")
        # One border for every cylinder, so that all of them sum over the same points.
        self.axes, self.border = (radii, half_heights), float(max(radii[-1], hard_core))
        margins = [pattern.window.project().border_distance(pattern.points[:, :2]) for pattern in patterns]
        rows = np.flatnonzero(np.concatenate(margins) >= self.border)
        if len(rows) < FEWEST_POINTS:
            raise InputError(
                f"only {len(rows)} points lie {self.border:.3g} µm or more inside the window; pool more samples, "
                "or give smaller --radii"
            )
        points, counts = np.concatenate([pattern.points for pattern in patterns]), list(map(len, patterns))
        limits = np.array([(pattern.window.box.low[2], pattern.window.box.high[2]) for pattern in patterns])
        self.conditionals = Conditionals.of(points, np.cumsum([0, *counts]), limits, rows, radii[-1], hard_core)
        self.subjects = np.repeat(subjects, counts)[rows]
        self.owners = np.unique(self.subjects, return_inverse=True)[1]
        # With a negative radius nothing interacts, as with γ = 1.
        self.independent = float(self.conditionals.maximise(-1.0, 1.0, self.owners)[1][:, 0].sum())
        self.tried: dict[Cylinder, tuple[float, Floats]] = {}
        self._try(radii, half_heights)

    def value(self, cell: Cylinder) -> float:
        return float(self.tried[cell][1][:, 0].sum())

    def best(self) -> Cylinder:
        return max(self.tried, key=self.value)

    def gain(self) -> float:
        return self.value(self.best()) - self.independent

    def profile(self) -> Profile:
        grid = [[(r, t) for t in self.axes[1]] for r in self.axes[0]]
        gains = np.array([[self.value(cell) - self.independent for cell in row] for row in grid])
        return Profile(*self.axes, gains, np.exp([[self.tried[cell][0] for cell in row] for row in grid]))

    def refine(self) -> None:
        """Search along each axis in turn: the profile is a jagged peak with ridges parallel to the axes."""
        steps = [
            np.abs(axis[max(at - 1, 0) : at + 2] - axis[at]).max()
            for axis, value in zip(self.axes, self.best(), strict=True)
            for at in [int(np.abs(axis - value).argmin())]
        ]
        for reach in REFINEMENTS:
            for index, (axis, step) in enumerate(zip(self.axes, steps, strict=True)):
                lines = [np.array([value]) for value in self.best()]
                lines[index] = np.unique(np.clip(lines[index] + reach * step * LINE, axis[0], axis[-1]))
                self._try(*lines)

    def _try(self, radii: Floats, half_heights: Floats) -> None:
        cells = [(float(r), float(t)) for r in radii for t in half_heights if (r, t) not in self.tried]
        found = in_threads(lambda cell: self.conditionals.maximise(*cell, self.owners), cells)
        self.tried |= zip(cells, found, strict=True)


def _left_out(thetas: Floats, sums: Floats) -> Floats:
    """log γ without each subject, by one Newton step in the cylinder that is then the best."""
    values, scores, information = np.moveaxis(sums.sum(axis=1, keepdims=True) - sums, 2, 0)
    steps = np.clip(scores / np.maximum(information, 1e-9), -2, 2)
    steps[np.abs(thetas) >= LOG_GAMMA_LIMIT] = 0
    best = np.argmax(values + steps * scores - steps**2 * information / 2, axis=0)
    result: Floats = thetas[best] + steps[best, np.arange(len(best))]
    return result


def _doubts(model: Markov, profile: Profile, gain: float) -> tuple[list[str], dict[str, bool]]:
    notes = []
    extreme = abs(np.log(model.gamma)) > 0.999 * LOG_GAMMA_LIMIT
    by_chance = profile.gains.size > 1 and gain < CHANCE_GAIN
    if extreme:
        notes.append(f"The data do not identify gamma: the pseudo-likelihood still rises at {model.gamma:.3g}.")
    elif by_chance:
        notes.append(
            f"The data do not identify gamma: the best cylinder gains {gain:.1f} in log pseudo-likelihood, which "
            "independent depths often do. Do not read attraction or repulsion into it."
        )
    on_edge = False
    for name, value, axis, option in (
        ("radius", model.radius, profile.radii, "--radii"),
        ("half_height", model.half_height, profile.half_heights, "--half-heights"),
    ):
        # The profile is jagged, so a maximum beyond the grid often shows as one just inside it.
        if len(axis) > 1 and not axis[:2].mean() < value < axis[-2:].mean():
            on_edge = True
            notes.append(f"The best {name}, {value:.3g} µm, is on the edge of the grid; widen it with {option}.")
    return notes, {"gamma_identified": not (extreme or by_chance), "on_grid_edge": on_edge}


def _hard_core(patterns: list[PointPattern]) -> float:
    return min(
        (len(pattern) - 1) / len(pattern) * float(_nth_distances(pattern.points, 1).min())
        for pattern in patterns
        if len(pattern) > 1
    )


def _largest_radius(patterns: list[PointPattern]) -> float:
    side = min(float(pattern.window.box.sides[:2].min()) for pattern in patterns)
    crowd = np.concatenate([_nth_distances(p.points[:, :2], MOST_NEIGHBOURS) for p in patterns if len(p)])
    return min(SIDE_SHARE * side, float(np.median(crowd)) or np.inf)


def _nth_distances(points: Floats, nth: int) -> Floats:
    from scipy.spatial import KDTree

    return np.ravel(KDTree(points).query(points, k=[nth + 1])[0])


def _axis(values: ArrayLike, name: str) -> Floats:
    axis = np.unique(np.asarray(values, float))
    if not len(axis) or not (np.isfinite(axis).all() and axis[0] > 0):
        raise InputError(f"the {name} of the grid must be lengths above 0")
    return axis
