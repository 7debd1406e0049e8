"""Corrected result folders to a spine model."""

import logging
from collections.abc import Iterable
from dataclasses import asdict
from os import PathLike
from pathlib import Path

import numpy as np

from nervure.core.errors import InputError, listing
from nervure.io.corrected import current_result, included, sample_of
from nervure.io.networks import SPINES
from nervure.io.points import find_results
from nervure.io.results import SUMMARY, provenance, require_room, result_folder, write_json
from nervure.io.spine_models import MODEL, write_spine_model
from nervure.io.spines import read_marks
from nervure.io.tables import read_table, write_table
from nervure.io.traces import DIGITS, read_trace
from nervure.report.spines import draw_errors
from nervure.report.style import save_figure
from nervure.spines.examples import Example
from nervure.spines.margins import without_margins
from nervure.spines.training import STEPS, Training, train
from nervure.workflows.names import unique_names
from nervure.workflows.spines import load_model

logger = logging.getLogger(__name__)


def train_folders(
    folders: Iterable[str | PathLike[str]],
    out: str | PathLike[str],
    *,
    model: str | PathLike[str] = "learned",
    groups: str | PathLike[str] | None = None,
    folds: int = 3,
    steps: int = STEPS,
    seed: int = 0,
) -> Training:
    """Adapt `model` to result folders, or folders of them, and write model.npz and its scores to `out`.

    `groups` is a table of `name` and `group`: results of one group are left out together in cross-validation.
    """
    given = included(map(Path, folders))
    paths = [sample_of(file.parent) for folder in given for file in find_results(folder, SPINES).values()]
    paths = list({path.resolve(): path for path in paths}.values())
    if not paths:
        raise InputError(f"no {SPINES} was found; name result folders of `nervure spines`")
    require_room(Path(out), "train")
    start, inputs = load_model(model)
    names = unique_names(paths)
    labels = names if groups is None else _read_groups(Path(groups), names)
    examples = [read_example(*row) for row in zip(paths, names, labels, strict=True)]
    if groups is None and len(paths) > 1:
        logger.info("Each image counts as another dendrite. If some show the same one, give --groups for a true score.")
    inputs |= {f"spines_{name}": current_result(path) / SPINES for name, path in zip(names, paths, strict=True)}
    options = {"model": start.data_cost.name, "groups": dict(zip(names, labels, strict=True))}
    made = provenance("train", inputs, options | {"folds": folds, "steps": steps}, seed=seed)
    with result_folder(Path(out), "train") as staging:
        training = train(examples, start=start, folds=folds, steps=steps, rng=seed)
        scores, before = training.scores, training.before
        write_spine_model(staging / MODEL, training.model)
        columns = scores.columns() | {"fold": np.add(training.folds, 1), "f1_before": before.columns()["f1"]}
        write_table(staging / "scores.csv", columns, digits=DIGITS)
        write_table(staging / "errors.csv", scores.curve(), digits=DIGITS)
        save_figure(draw_errors(scores), staging / "errors")
        results = {"cross_validated": scores.summary(), "before": before.summary()}
        costs = {"stack": asdict(training.model.stack.cost), "flat": asdict(training.model.flat.cost)}
        write_json(staging / SUMMARY, results | {"model_cost": costs, "provenance": made})
    logger.info("%s: cross-validated F1 %.3f; before training %.3f", Path(out, MODEL), scores.f1, before.f1)
    if scores.f1 < before.f1:
        logger.warning("Training did not help here. Keep the starting model, or correct more images.")
    return training


def read_example(folder: Path, name: str = "", group: str = "") -> Example:
    """A result folder's image and backbone, with the rows of its spines.csv as the truth."""
    result = read_trace(folder)
    heads, tips = read_marks(result)
    # Beyond the ends of a backbone that the user gave, the dendrite goes on unmarked.
    inspected = result.forest.graph.degrees > 1 if "backbone" in result.summary["provenance"]["inputs"] else None
    image = without_margins(result.open_image().read())
    return Example(image, result.forest, heads, tips, group, inspected, name=name).completed()


def _read_groups(path: Path, names: list[str]) -> list[str]:
    table = read_table(path, ["name", "group", "field", "dendrite"])
    columns = [column for column in ("group", "field", "dendrite") if column in table]
    if "name" not in table or not columns:
        raise InputError(f"{path}: this needs the columns name and group (or field, or dendrite)")
    groups = dict(zip(table.text("name").tolist(), table.text(columns[0]).tolist(), strict=True))
    if missing := [name for name in names if not groups.get(name)]:
        raise InputError(f"{path}: no group is given for {listing(missing)}; add a row for each result folder")
    return [groups[name] for name in names]
