"""`summarize` and `compare`: from a table of points to curves, a test and figures.

matplotlib loads only once there is a result: a fault is then reported sooner, and the memory that it
takes is not needed while a large table is read.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nervure.core.arrays import stack_tables
from nervure.core.errors import about
from nervure.io.results import SUMMARY, result_folder, write_json
from nervure.io.tables import write_table
from nervure.spatial.comparison import PERMUTATIONS, Comparison, compare
from nervure.spatial.statistic import Statistic
from nervure.spatial.summaries import Summary, summarize
from nervure.workflows.point_options import PointOptions


def summarize_points(
    points: Path,
    out: Path,
    statistics: Sequence[Statistic] = (Statistic("K"),),
    options: PointOptions = PointOptions(),  # noqa: B008
    *,
    weights: str = "count",
    seed: int = 0,
) -> list[Summary]:
    """Write each statistic's curves for samples, subjects and groups."""
    samples = options.samples(points, statistics)
    with about(points):
        summaries = [summarize(samples, statistic, weights=weights, rng=seed) for statistic in statistics]
    from nervure.report.patterns import draw_samples
    from nervure.report.style import save_figure

    settings = {"functions": [s.statistic.settings() for s in summaries], "weights": weights, "seed": seed}
    with result_folder(out, "summarize") as staging:
        record = write_summaries(staging, summaries)
        save_figure(draw_samples(samples), staging / "patterns")
        write_json(staging / SUMMARY, record | {"provenance": options.provenance("summarize", points, settings)})
    return summaries


def compare_points(
    points: Path,
    out: Path,
    statistic: Statistic = Statistic(),  # noqa: B008
    options: PointOptions = PointOptions(),  # noqa: B008
    *,
    paired: bool | None = None,
    method: str = "robust",
    permutations: int = PERMUTATIONS,
    measure: str = "erl",
    weights: str = "count",
    seed: int = 0,
) -> Comparison:
    """Test whether groups differ, and write the result."""
    samples = options.samples(points, [statistic])
    test: dict[str, Any] = {"method": method, "permutations": permutations, "measure": measure, "weights": weights}
    test["paired"] = paired
    with about(points):
        comparison = compare(samples, statistic, **test, rng=seed)
    settings = {"functions": [comparison.summary.statistic.settings()], **test, "seed": seed}
    with result_folder(out, "compare") as staging:
        record = write_comparison(staging, comparison)
        write_json(staging / SUMMARY, record | {"provenance": options.provenance("compare", points, settings)})
    return comparison


def write_summaries(folder: Path, summaries: Sequence[Summary]) -> dict[str, Any]:
    """Write curves.csv and its figure. Returns the entries for summary.json."""
    from nervure.report.statistics import draw_summaries
    from nervure.report.style import save_figure

    write_table(folder / "curves.csv", stack_tables(summary.columns() for summary in summaries))
    save_figure(draw_summaries(summaries), folder / "curves")
    first = summaries[0]
    points = sum(curve.count for curve in first.samples.values())
    return {"points": points, "samples": len(first.samples), "subjects": len(first.subjects), "groups": [*first.groups]}


def write_comparison(folder: Path, comparison: Comparison) -> dict[str, Any]:
    """Write curves.csv, envelopes.csv and the figure. Returns the entries for summary.json."""
    from nervure.report.statistics import draw_comparison
    from nervure.report.style import save_figure

    write_table(folder / "curves.csv", comparison.summary.columns())
    save_figure(draw_comparison(comparison), folder / "comparison")
    record = {name: getattr(comparison, name) for name in ("p_value", "method", "resampling", "draws", "subjects")}
    if comparison.envelope is None:
        record["statistic"] = comparison.statistic
    else:
        write_table(folder / "envelopes.csv", comparison.envelope.columns())
        record["departures"] = comparison.envelope.departures()
    return record | {"function": comparison.summary.statistic.name, "notes": comparison.notes}
