"""`check`: global envelope tests of a table of points."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from nervure.core.errors import about
from nervure.io.results import SUMMARY, provenance, require_room, result_folder, write_json
from nervure.io.tables import write_table
from nervure.report.statistics import draw_checks
from nervure.report.style import save_figure
from nervure.spatial.batch import Batch
from nervure.spatial.checking import SIMULATIONS, Check, check
from nervure.spatial.statistic import Statistic
from nervure.workflows.names import unique_names
from nervure.workflows.point_options import PointOptions, refuse_sections


def check_points(
    points: Path,
    out: Path,
    statistics: Sequence[Statistic] = (Statistic(),),
    options: PointOptions = PointOptions(),  # noqa: B008
    *,
    simulations: int = SIMULATIONS,
    measure: str = "erl",
    weights: str = "count",
    seed: int = 0,
) -> dict[str, Check]:
    """Test points against complete spatial randomness, and write the result. Returns it by the null's name."""
    require_room(out, "check")
    if (options.kind or "").lower() == "base":  # in a section they all lie on one line
        refuse_sections(points, "a test of base points")
    samples = options.samples(points, statistics)
    test: dict[str, Any] = {"simulations": simulations, "measure": measure, "weights": weights}
    with about(points):
        data = Batch.of(samples.values())
        resolved = [statistic.resolve(data) for statistic in statistics]
        null = "random labelling" if resolved[0].function == "markcorr" else "randomness"
        checks = {null: check(samples, resolved, **test, rng=seed)}
    settings = {"functions": [statistic.settings() for statistic in resolved], **test, "seed": seed}
    with result_folder(out, "check") as staging:
        record = write_checks(staging, checks)
        write_json(staging / SUMMARY, record | {"provenance": options.provenance("check", points, settings)})
    return checks


def check_models(
    points: Path,
    models: Sequence[Path],
    out: Path,
    statistics: Callable[[str], Sequence[Statistic]] | Sequence[Statistic] | None = None,
    options: PointOptions = PointOptions(),  # noqa: B008
    *,
    seed: int = 0,
    **settings: Any,
) -> dict[str, Check]:
    """Test points against model files side by side, each planar model with each model of depths, and write the result.

    `statistics` may be a function of the default function's name. `settings` go to `nervure.models.check`.
    """
    from nervure.io.models import model_path, read_model
    from nervure.models.checking import check as check_model
    from nervure.workflows.models import write_convergence

    require_room(out, "check")
    specs = [read_model(path) for path in models]
    if any(spec.model.name != "poisson" or (options.kind or spec.kind) == "base" for spec in specs):
        refuse_sections(points, "this model")
    titles = [spec.model.title for spec in specs]
    files = unique_names([Path(path) for path in models])
    names = [
        title if titles.count(title) == 1 else f"{title} ({file})" for title, file in zip(titles, files, strict=True)
    ]
    named = dict(zip(names, specs, strict=True))
    depths = [name for name, spec in named.items() if spec.model.name == "markov"]
    planars = [name for name in named if name not in depths]
    chosen = statistics("Lcyl" if depths else "L") if callable(statistics) else statistics
    study, checks = options.read(points), {}
    for parts in product(*filter(None, [planars, depths])):
        name = " + ".join(parts)
        with about(points), about(name):
            own = [named[part] for part in parts]
            checks[name] = check_model(study, *own, statistics=chosen, kind=options.kind, rng=seed, **settings)
        chosen = checks[name].statistics  # so that every model is tested at the same distances
    first = next(iter(checks.values()))
    used = {"functions": [s.settings() for s in first.statistics], "simulations": first.simulations, "seed": seed}
    made = options.provenance("check", points, settings | used)
    made["inputs"] |= provenance("check", dict(zip(names, map(model_path, models), strict=True)), {})["inputs"]
    with result_folder(out, "check") as staging:
        record = write_checks(staging, checks)
        if settings.get("two_stage"):
            for name, result in checks.items():
                record["models"][name]["uncorrected_p_value"] = result.plain_p_value
        runs = {
            f"{name}: {group}": run
            for name, own_check in checks.items()
            for group, run in own_check.convergence.items()
        }
        write_json(staging / SUMMARY, record | write_convergence(staging, runs) | {"provenance": made})
    return dict(checks)


def write_checks(folder: Path, checks: Mapping[str, Check]) -> dict[str, Any]:
    """Write envelopes.csv and its figure. Returns the entries for summary.json, whose p is the first model's."""
    tables = {name: result.to_pandas() for name, result in checks.items()}
    write_table(folder / "envelopes.csv", pd.concat(tables, names=["model"]).reset_index(0))
    save_figure(draw_checks(checks), folder / "envelopes")
    models = {
        name: {
            "p_value": result.p_value,
            "groups": {g: {"p_value": e.p_value, "departures": e.departures()} for g, e in result.groups.items()},
        }
        for name, result in checks.items()
    }
    return {"p_value": next(iter(checks.values())).p_value, "models": models}
