"""`fit` and `simulate`: from a table of points to model.json, and back."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from nervure.core.errors import InputError, about
from nervure.core.study import Study
from nervure.io.models import MODEL, model_path, read_model, write_model
from nervure.io.points import write_points
from nervure.io.results import SUMMARY, provenance, require_room, result_folder, write_json
from nervure.io.tables import write_table
from nervure.io.windows import window_columns
from nervure.models.fitting import Fit, fit
from nervure.models.markov import Convergence
from nervure.models.planar import Poisson
from nervure.models.simulation import simulate_study
from nervure.models.spec import ModelSpec
from nervure.workflows.point_options import PointOptions, refuse_sections

SQUARE_MM = 1e6  # µm²


def fit_points(
    points: str | PathLike[str],
    out: str | PathLike[str],
    model: str,
    options: PointOptions | None = None,
    **settings: Any,
) -> Fit:
    """Fit a model, with the `settings` of `nervure.models.fit`, and write it with its tables and figures."""
    points, options = Path(points), options or PointOptions()
    require_room(Path(out), "fit")
    if model != "poisson":
        refuse_sections(points, f"the {model} model")
    study = options.read(points)
    with about(points):
        result = fit(study, model, kind=options.kind, **settings)
    with result_folder(Path(out), "fit") as staging:
        write_fit(staging, result, options.provenance("fit", points, {"model": model, **settings}))
    return result


def write_fit(folder: Path, result: Fit, made: Mapping[str, Any] | None = None) -> None:
    """Write model.json, parameters.csv and fit.png; by group, also the differences; for depths, the profile."""
    from nervure.report.fits import draw_differences, draw_fit
    from nervure.report.style import save_figure

    write_model(folder / MODEL, result, made)
    write_table(folder / "parameters.csv", result.to_pandas())
    save_figure(draw_fit(result), folder / "fit")
    if result.groups:
        write_table(folder / "differences.csv", result.differences_table())
    if result.differences:
        save_figure(draw_differences(result), folder / "differences")
    if result.model.name == "markov":
        parts = [own.details.columns(name) for name, own in [("", result), *result.groups.items()]]
        write_table(folder / "profile.csv", {key: np.concatenate([part[key] for part in parts]) for key in parts[0]})


def simulate_models(
    models: Sequence[str | PathLike[str]],
    out: str | PathLike[str],
    options: PointOptions | None = None,
    *,
    bases: str | PathLike[str] | None = None,
    base_intensity: float | None = None,
    samples: int = 1,
    subjects: int | None = None,
    sweeps: int | None = None,
    seed: int = 0,
) -> Study:
    """Simulate model files, and write points.csv and windows.csv.

    `bases` is a model file, or a table of observed points that `options` reads. Otherwise only the window of
    `options` counts. `base_intensity` is per mm².
    """
    require_room(Path(out), "simulate")
    options, specs = options or PointOptions(), [read_model(path) for path in models]
    inputs = {f"model {number}": model_path(path) for number, path in enumerate(models, 1)}
    settings = {
        "samples": samples,
        "subjects": subjects,
        "sweeps": sweeps,
        "base_intensity": base_intensity,
        "seed": seed,
    }
    if bases is not None and base_intensity is not None:
        raise InputError("give --bases or --base-intensity, not both")
    given: Study | ModelSpec | None = None
    if bases is not None and not (model_path(bases).suffix.lower() == ".json" and model_path(bases).is_file()):
        refuse_sections(Path(bases), "simulating from observed points")
        given, window = options.read(Path(bases)), None
        made = options.provenance("simulate", Path(bases), settings)
        made["inputs"] |= provenance("simulate", inputs, {})["inputs"]
    else:
        if options != PointOptions(window=options.window):
            raise InputError("only --window applies here; the other point options read a table given as --bases")
        if bases is not None:
            given, inputs["bases"] = read_model(bases), model_path(bases)
        elif base_intensity is not None:
            with about("--base-intensity"):
                given = ModelSpec(Poisson(base_intensity / SQUARE_MM))
        window = options.window
        made = provenance("simulate", inputs, settings | {"window": window and window_columns(window)})
    result = simulate_study(
        *specs, samples=samples, subjects=subjects, window=window, bases=given, sweeps=sweeps, rng=seed
    )
    with result_folder(Path(out), "simulate") as staging:
        write_points(staging, result.study)
        summary = {"samples": len(result.study), "points": sum(map(len, result.study.patterns.values()))}
        write_json(staging / SUMMARY, summary | write_convergence(staging, result.convergence) | {"provenance": made})
    return result.study


def write_convergence(folder: Path, runs: Mapping[str, Convergence]) -> dict[str, Any]:
    """Draw the depth sampler's diagnostic, if it ran. Returns the entries for summary.json."""
    if not runs:
        return {}
    from nervure.report.fits import draw_convergences
    from nervure.report.style import save_figure

    save_figure(draw_convergences(runs), folder / "convergence", ("png",))
    return {
        "depth_sampler": {name or "all": {"sweeps": r.sweeps, "converged": r.converged} for name, r in runs.items()}
    }
