"""The commands `fit` and `simulate`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from nervure.cli.options import Out, Paired, Seed
from nervure.cli.point_options import NO_POINT_ARGUMENTS, PointArguments, Points, distances

if TYPE_CHECKING:
    from nervure.models.fitting import Fit


def fit(
    points: Points,
    /,
    *,
    out: Out,
    model: Literal["poisson", "noc", "ucc", "two-step", "thomas", "matern", "markov"],
    by: Literal["group"] | None = None,
    paired: Paired = None,
    parents: Literal["base", "first-branch"] | None = None,
    direction: Literal["away", "uniform"] = "away",
    base_model: Literal["poisson", "thomas", "matern"] = "poisson",
    r: str | None = None,
    radii: str | None = None,
    half_heights: str | None = None,
    reading: PointArguments = NO_POINT_ARGUMENTS,
    seed: Annotated[int, Parameter(help="Has no effect: nothing in a fit is random.")] = 0,
) -> None:
    """Fit a model to all samples together, and write model.json.

    Parameters
    ----------
    model
        Of ends in the plane, or markov for their depths.
    by
        Also fit each group, and compare the groups.
    parents
        For thomas and matern: take these observed points as the cluster centres.
    direction
        For two-step: whether trunks point away from the nearest base (NOC-like) or anywhere (UCC-like).
    base_model
        Fitted to the base points, and used when they are simulated.
    r
        For thomas and matern: START:STOP:COUNT, the distances in µm at which K is matched.
    radii
        For markov: START:STOP:COUNT in µm, the radii of the coarse grid. Chosen from the data by default.
    half_heights
        For markov: the same for the cylinder's half-height.
    """
    from nervure.workflows.models import fit_points

    ranges = {"r": r, "radii": radii, "half_heights": half_heights}
    result = fit_points(
        points,
        out,
        model,
        reading.options(),
        by_group=by is not None,
        paired=paired,
        parents=parents,
        direction=direction,
        base_model=base_model,
        **{name: distances(text, "--" + name.replace("_", "-")) for name, text in ranges.items() if text is not None},
    )
    for name, own in [("all samples", result), *result.groups.items()]:
        _show(f"{model}, {name}", own)
    if result.differences:
        print("differences")
    for row in result.differences:
        print(
            f"  {row.parameter}, {row.second} − {row.first}: {row.difference:.3g} ({row.low:.3g} to {row.high:.3g}), "
            f"Holm p = {row.p_holm:.2g}"
        )


def _show(title: str, result: Fit) -> None:
    print(title)
    for name, value in (result.parameters | dict(result.measures)).items():
        interval = "({:.4g} to {:.4g})".format(*result.intervals[name]) if name in result.intervals else ""
        print(f"  {name:<17}{value:<11.4g}{interval}".rstrip())
    if found := result.likelihood:
        print(f"  log-likelihood {found.value:.1f}, AIC {found.aic:.1f}, of {found.of}")


def simulate(
    models: Annotated[list[Path], Parameter(help="A planar model, a markov model, or both: files or `fit` folders.")],
    /,
    *,
    out: Out,
    samples: int = 1,
    subjects: int | None = None,
    bases: Path | None = None,
    base_intensity: float | None = None,
    sweeps: int | None = None,
    reading: PointArguments = NO_POINT_ARGUMENTS,
    seed: Seed = 0,
) -> None:
    """Simulate point patterns from models, and write points.csv and windows.csv.

    Parameters
    ----------
    samples
        Of each subject; with observed bases, the simulations of each observed sample.
    subjects
        Of each group.
    bases
        A table whose base points and windows are kept, or a poisson, thomas or matern model of base points.
    base_intensity
        Poisson base points, this many per mm².
    sweeps
        Of the depth sampler. By default as many as its diagnostic asks for.
    """
    from nervure.workflows.models import simulate_models

    simulate_models(
        models,
        out,
        reading.options(),
        bases=bases,
        base_intensity=base_intensity,
        samples=samples,
        subjects=subjects,
        sweeps=sweeps,
        seed=seed,
    )
