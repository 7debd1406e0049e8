"""model.json."""

import json
import logging
from collections.abc import Mapping
from dataclasses import asdict
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any

from nervure.core.errors import InputError, about, listing
from nervure.core.version import FORMAT_VERSION
from nervure.core.windows import Box
from nervure.io.results import check_format, write_json
from nervure.models.base import LARGEST, Model
from nervure.models.fitting import Fit
from nervure.models.planar import NeymanScott
from nervure.models.spec import ModelSpec, model_kind, require_scatter

MODEL = "model.json"
# Keys that a fit writes for people to read.
REPORTED = {"intervals", "measures", "log_likelihood", "aic", "likelihood_of", "fit", "notes", "differences"}
KNOWN = {
    "model",
    "parameters",
    "parents",
    "kind",
    "bases",
    "windows",
    "groups",
    "format_version",
    "provenance",
    *REPORTED,
}


def write_model(
    path: str | PathLike[str], model: Model | ModelSpec, provenance: Mapping[str, Any] | None = None
) -> None:
    """Write a model, or a fit with its intervals and likelihood, as JSON."""
    more = {"provenance": provenance} if provenance else {}
    write_json(Path(path), describe(ModelSpec.of(model)) | {"format_version": FORMAT_VERSION} | more)


def describe(spec: ModelSpec) -> dict[str, Any]:
    content: dict[str, Any] = {"model": spec.model.name, "parameters": spec.parameters}
    if isinstance(spec.model, NeymanScott) and spec.model.parents:
        content["parents"] = spec.model.parents
    if spec.kind:
        content["kind"] = spec.kind
    if isinstance(spec, Fit):
        content |= {"measures": spec.measures, "intervals": spec.intervals}
        if found := spec.likelihood:
            content |= {"log_likelihood": found.value, "aic": found.aic, "likelihood_of": found.of}
        content |= {"fit": spec.facts, "notes": spec.notes}
        content |= {"differences": [asdict(row) for row in spec.differences]} if spec.groups else {}
    if spec.bases:
        content["bases"] = describe(ModelSpec(spec.bases))
    if spec.groups:
        content["groups"] = {name: describe(own) for name, own in spec.groups.items()}
    if spec.windows:
        content["windows"] = [{"low": box.low, "high": box.high} for box in spec.windows]
    return content


def model_path(path: str | PathLike[str]) -> Path:
    """The file itself, or the model.json of a folder."""
    return Path(path) / MODEL if Path(path).is_dir() else Path(path)


def read_model(path: str | PathLike[str]) -> ModelSpec:
    """Read a model.json, or the one in a folder. Only the keys ``model`` and ``parameters`` are needed."""
    file = model_path(path)
    with about(file):
        try:
            content = json.loads(file.read_bytes(), object_pairs_hook=_unique)
        except InputError:
            raise
        except (ValueError, RecursionError) as error:
            raise InputError(f"not valid JSON ({error}); give a model.json, as `nervure fit` writes") from error
        if isinstance(content, dict):
            check_format(file, content.get("format_version", FORMAT_VERSION))
        return _spec(content, top=True)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON's parser would keep the last of two values without a word."""
    content = dict(pairs)
    if len(content) < len(pairs):
        keys = [key for key, _ in pairs]
        raise InputError(f"the key {max(content, key=keys.count)!r:.40} comes twice; keep one")
    return content


def _spec(content: object, *, top: bool = False) -> ModelSpec:
    entries = _object(content, "a model")
    if absent := [key for key in ("model", "parameters") if key not in entries]:
        raise InputError(f'the key {listing(absent)} is missing; a model is {{"model": ..., "parameters": {{...}}}}')
    if "groups" in entries and not top:
        raise InputError("a group cannot have groups of its own; remove that key")
    for key in (key for key in entries if key not in KNOWN):
        if meant := get_close_matches(key.lower(), KNOWN, 1, 0.8):
            raise InputError(f"the key {key!r:.40} has no meaning here; spell it {meant[0]!r}, or remove it")
        logging.getLogger(__name__).warning("The key %.40r of a model is ignored.", key)
    if not isinstance(entries.get("kind"), str | None):
        raise InputError('kind must be a kind of point, such as "base"')
    bases, groups = None, {}
    if entries.get("bases") is not None:
        with about("bases"):
            bases = require_scatter(_model(_object(entries["bases"], "bases")))
    for name, own in _object(entries.get("groups", {}), "groups").items():
        with about(f"group {name}"):
            groups[name] = _spec({"model": entries["model"], "parents": entries.get("parents")} | _object(own, "it"))
    model = _model(entries)
    if any(_structure(own.model) != _structure(model) for own in groups.values()):
        raise InputError(f"every group must have the file's own model, {model.name}, and its parents")
    return ModelSpec(model, bases, _boxes(entries.get("windows", [])), groups, entries.get("kind"))


def _model(entries: dict[str, Any]) -> Model:
    kind, given = model_kind(entries.get("model")), _object(entries.get("parameters"), "parameters")
    names = kind.parameter_names()
    faults = [f"{name} is missing" for name in names if name not in given]
    if faults := faults + [f"{name!r:.40} is unknown" for name in given if name not in names]:
        raise InputError(f"the {kind.name} model has the parameters {', '.join(names)}; {listing(faults)}")
    if entries.get("parents") is None:
        return kind(**given)
    if not issubclass(kind, NeymanScott):
        raise InputError(f"the {kind.name} model takes no parents; remove that key")
    return kind(**given, parents=entries["parents"])


def _structure(model: Model) -> tuple[str, str | None]:
    return model.name, model.parents if isinstance(model, NeymanScott) else None


def _boxes(content: object) -> tuple[Box, ...]:
    def is_corner(corner: object) -> bool:
        return isinstance(corner, list) and all(type(x) in (int, float) and abs(x) <= LARGEST for x in corner)

    if not isinstance(content, list) or not all(
        isinstance(box, dict) and is_corner(box.get("low")) and is_corner(box.get("high")) for box in content
    ):
        raise InputError('windows must be a list such as [{"low": [0, 0], "high": [320, 432]}]')
    boxes = tuple(Box(box["low"], box["high"]) for box in content)
    if len({box.ndim for box in boxes}) > 1:
        raise InputError("some windows are 2D and some 3D; give them all a depth, or none")
    return boxes


def _object(content: object, what: str) -> dict[str, Any]:
    if not isinstance(content, dict):
        raise InputError(f"{what} must be a JSON object, in braces")
    return content
