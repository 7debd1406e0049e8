"""Find spines in images, from paths to result folders."""

import logging
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from nervure.core.errors import InputError, about
from nervure.core.forest import Forest
from nervure.core.image import Image
from nervure.io.corrected import current_file
from nervure.io.images import Choice, ImageOptions, open_image
from nervure.io.results import SUMMARY, result_folder, write_json
from nervure.io.rois import SUFFIXES, read_rois
from nervure.io.spine_models import model_file, read_spine_model
from nervure.io.spines import write_spine_files
from nervure.io.swc import read_swc
from nervure.io.traces import write_trace
from nervure.report.overlay import save_overlay
from nervure.report.spine_layers import spine_layers
from nervure.spines.backbones import backbone_from_lines
from nervure.spines.detection import check_sampling, find_spines
from nervure.spines.model import DATA_COSTS, SpineModel, shipped_model
from nervure.spines.result import Spines
from nervure.workflows.corrections import apply_corrections
from nervure.workflows.inputs import Paths, for_each_image, image_provenance

logger = logging.getLogger(__name__)


def spines_files(
    paths: Paths, out: str | PathLike[str], options: ImageOptions | None = None, **settings: Any
) -> list[Path]:
    """Find the spines of each image into ``out/NAME``, with the `settings` of `spines_file`. Returns the folders."""
    return for_each_image(paths, out, options or ImageOptions(), partial(spines_file, **settings))


def spines_file(
    path: str | PathLike[str],
    folder: str | PathLike[str],
    options: ImageOptions | None = None,
    *,
    backbone: str | PathLike[str] | None = None,
    conciseness: float | None = None,
    model: str | PathLike[str] = "learned",
    second_channel: Choice = None,
    distance_prior: bool = True,
    neighbour_penalty: bool = True,
    panels: bool = False,
) -> dict[str, Any]:
    """Find the spines of one image into exactly this folder, and return its summary.

    `backbone` is an SWC file or ImageJ line ROIs. `model` is "learned", "gaussian" or what `train` wrote. With
    `panels`, the selection is also drawn at several levels of conciseness.
    """
    source, folder = open_image(path, options), Path(folder)
    with about(path):
        check_sampling(source.voxel_size[: source.ndim])
    chosen, inputs = load_model(model)
    chosen = chosen.without(distance_prior=not distance_prior, neighbour_penalty=not neighbour_penalty)
    other = (
        None if second_channel is None else open_image(path, replace(options or ImageOptions(), channel=second_channel))
    )
    backbone = None if backbone is None else current_file(Path(backbone))
    image, second = source.read(), None if other is None else other.read()
    given = None if backbone is None else _read_backbone(backbone, image)
    with about(path):
        spines = find_spines(image, backbone=given, conciseness=conciseness, model=chosen, second=second)
    settings = {
        "conciseness": spines.conciseness,
        "model": chosen.data_cost.name,
        "second_channel": second_channel,
        "distance_prior": distance_prior,
        "neighbour_penalty": neighbour_penalty,
    }
    made = image_provenance("spines", source, settings, inputs | ({"backbone": backbone} if backbone else {}))
    with result_folder(folder, "spines") as staging:
        summary = write_spine_result(staging, folder.name, spines, image, made)
        if panels:
            from nervure.report.spines import draw_levels  # loads matplotlib
            from nervure.report.style import save_figure

            save_figure(draw_levels(spines, image), staging / "conciseness", ["png"])
    summary = apply_corrections(folder) or summary
    logger.info("%s: %s", folder, _headline(summary))
    if saturated := int(spines.shapes.saturated.sum()):
        logger.info(
            "%s: sizes and intensities of %d spines are rough, since the image is saturated.", folder, saturated
        )
    return summary


def write_spine_result(staging: Path, name: str, spines: Spines, image: Image, made: dict[str, Any]) -> dict[str, Any]:
    """Write all the files of a result, with `made` as its provenance, and return its summary."""
    summary = write_trace(staging, name, spines.backbone, image) | write_spine_files(staging, spines, image)
    summary["provenance"] = made
    save_overlay(staging / "overlay.png", image, spine_layers(spines), title=f"{name}: {_headline(summary)}")
    write_json(staging / SUMMARY, summary)
    return summary


def load_model(model: str | PathLike[str]) -> tuple[SpineModel, dict[str, Path]]:
    """A shipped model by its name or any by its path, and the file to record as an input."""
    if isinstance(model, str) and model in DATA_COSTS:
        return shipped_model(model), {}
    return read_spine_model(model), {"model": model_file(model)}


def _read_backbone(path: Path, image: Image) -> Forest:
    if path.suffix.lower() not in SUFFIXES:
        return read_swc(path)
    lines = [roi.parts[0] for roi in read_rois(path, image.voxel_size) if roi.kind == "line"]
    with about(path):
        if not lines:
            raise InputError("this holds no line; draw along the dendrite with Fiji's segmented or freehand line")
        return backbone_from_lines(image, lines)


def _headline(summary: dict[str, Any]) -> str:
    if not summary["length_um"]:
        return "no dendrite"
    count, length, density = summary["spines"], summary["length_um"], summary["spine_density_per_um"]
    return f"{count:,} spine{'s' * (count != 1)} on {length:,.1f} µm, {density:.2f} per µm"
