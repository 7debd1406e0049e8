"""The commands `summarize` and `compare`."""

from typing import Literal

from nervure.cli.options import Out, Paired, Seed
from nervure.cli.point_options import (
    NO_FUNCTION_ARGUMENTS,
    NO_POINT_ARGUMENTS,
    FunctionArguments,
    Measure,
    PointArguments,
    Points,
    Weights,
    show_departures,
)
from nervure.core.errors import InputError


def summarize(
    points: Points,
    /,
    *,
    out: Out,
    function: FunctionArguments = NO_FUNCTION_ARGUMENTS,
    reading: PointArguments = NO_POINT_ARGUMENTS,
    weights: Weights = "count",
    seed: Seed = 0,
) -> None:
    """Compute a summary function, K by default, for each sample, subject and group."""
    from nervure.workflows.points import summarize_points

    summaries = summarize_points(points, out, function.statistics("K"), reading.options(), weights=weights, seed=seed)
    first = summaries[0]
    counts = f"samples: {len(first.samples)}, subjects: {len(first.subjects)}, groups: {len(first.groups)}"
    print(f"{', '.join(summary.statistic.name for summary in summaries)} ({counts}) written to {out}")


def compare(
    points: Points,
    /,
    *,
    out: Out,
    function: FunctionArguments = NO_FUNCTION_ARGUMENTS,
    reading: PointArguments = NO_POINT_ARGUMENTS,
    paired: Paired = None,
    method: Literal["robust", "anova", "anova-means", "studentised", "studentised-mean"] = "robust",
    permutations: int = 2499,
    measure: Measure = "erl",
    weights: Weights = "count",
    seed: Seed = 0,
) -> None:
    """Test whether a summary function, L by default, differs between groups of subjects.

    Parameters
    ----------
    method
        robust allows for groups of unequal size and noise. The others are the published permutation tests.
    permutations
        How often subjects are resampled.
    """
    from nervure.workflows.points import compare_points

    statistic, *more = function.statistics("L")
    if more:
        raise InputError("compare takes one axis at a time, as in --axis z")
    result = compare_points(
        points,
        out,
        statistic,
        reading.options(),
        paired=paired,
        method=method,
        permutations=permutations,
        measure=measure,
        weights=weights,
        seed=seed,
    )
    groups = ", ".join(f"{name} ({count})" for name, count in result.subjects.items())
    print(f"p = {result.p_value:.4g} for {statistic.name} between {groups}")
    if result.envelope is not None:
        show_departures(result.envelope)
