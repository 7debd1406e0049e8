"""Trace images and measure SWC files, from paths to result folders."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from nervure.core.errors import InputError, about
from nervure.core.forest import Forest
from nervure.core.image import Image
from nervure.io.corrected import current_file
from nervure.io.images import ImageOptions, LazyImage, open_image
from nervure.io.results import SUMMARY, provenance, result_folder, write_json
from nervure.io.swc import read_swc
from nervure.io.traces import write_trace
from nervure.morphometry.field import Field
from nervure.morphometry.measurements import measure
from nervure.morphometry.sholl import SHOLL_STEP
from nervure.report.layers import forest_layers
from nervure.report.overlay import save_overlay
from nervure.report.stages import save_stages
from nervure.workflows.corrections import apply_corrections
from nervure.workflows.inputs import Paths, for_each_file, for_each_image, image_provenance
from nervure.workflows.workers import Workers, start_workers

# An image that would need more is traced in blocks. The limit is fixed, so that no result depends on the machine.
WHOLE_BYTES = 1.5e9
BLOCK_BYTES = 1.2e9  # what a worker needs for one block

logger = logging.getLogger(__name__)


def trace_files(
    paths: Paths,
    out: str | PathLike[str],
    options: ImageOptions | None = None,
    *,
    jobs: int | None = 1,
    scheduler: str | None = None,
    **settings: Any,
) -> list[Path]:
    """Trace each image into ``out/NAME``, with the `settings` of `trace_file`. Returns the folders.

    The blocks of a large image are shared among `jobs` local workers, or those of a Dask `scheduler`.
    """
    with start_workers(jobs, scheduler) as workers:
        return for_each_image(paths, out, options or ImageOptions(), partial(trace_file, workers=workers, **settings))


def measure_files(paths: Paths, out: str | PathLike[str], **settings: Any) -> list[Path]:
    """Measure each SWC file into ``out/NAME``, with the `settings` of `measure_file`. Returns the folders."""
    return for_each_file(paths, out, partial(measure_file, **settings))


def trace_file(
    path: str | PathLike[str],
    folder: str | PathLike[str],
    options: ImageOptions | None = None,
    *,
    root: Sequence[float] | None = None,
    method: Literal["ridge", "thinning"] = "ridge",
    stages: bool = False,
    sholl_step: float = SHOLL_STEP,
    workers: Workers | None = None,
) -> dict[str, Any]:
    """Trace one image into exactly this folder, and return its summary. With `stages`, also draw each step.

    A large image is left on disk and traced in blocks, by the `workers` if there are any.
    """
    source, folder = open_image(path, options), Path(folder)
    from nervure.tracing.methods import trace  # loads Numba, which a refused input or an SWC file does not need

    steps: dict[str, Any] = {}
    in_blocks = method == "ridge" and not stages and is_large(source)
    with about(path):
        if in_blocks:
            forest, image, field = _trace_in_blocks(source, root, workers)
        else:
            image, field = source.read(), None
            forest = trace(image, root=root, method=method, stages=steps if stages else None)
    traced = image.project() if method == "thinning" else image
    made = image_provenance(
        "trace", source, {"method": method, "root": root, "sholl_step": sholl_step}, blocks=in_blocks
    )
    with result_folder(folder, "trace") as staging:
        summary = write_sample(staging, folder.name, forest, traced, made, field=field, sholl_step=sholl_step)
        if stages:
            save_stages(staging / "stages.png", image, steps)
    summary = apply_corrections(folder) or summary
    if _is_dark_on_bright(image):
        change = "give" if source.white is None else "leave out"
        logger.warning("%s: this looks like dark fibres on a bright ground; if so, %s --invert", path, change)
    elif not len(forest) and source.white is None:
        logger.info("%s: no fibre was found; for dark fibres on a bright ground, give --invert", path)
    if source.voxel_size[:2] == (1, 1) and not (options and options.voxel_size is not None):
        logger.warning("%s: its pixel is exactly 1 µm, which is often a setting left unset; check it", path)
    logger.info("%s: %s", folder, _headline(summary))
    return summary


def _is_dark_on_bright(image: Image) -> bool:
    """Whether values stray much further below the median than above. The ground would then be traced."""
    sample = image.pixels.reshape(-1)[:: image.pixels.size // 200_000 | 1]
    low, middle, high = np.quantile(sample.astype(float), [0.0005, 0.5, 0.9995])
    return bool(middle - low > 3 * (high - middle))


def is_large(source: LazyImage) -> bool:
    """Whether the ridge tracer takes this image in blocks."""
    from nervure.tracing.levels import bin_factors
    from nervure.tracing.methods import BYTES_PER_VOXEL

    binning = bin_factors(np.array(source.voxel_size[::-1])).prod()
    return bool(math.prod(source.shape) * (source.dtype.itemsize + BYTES_PER_VOXEL / binning) > WHOLE_BYTES)


def _trace_in_blocks(
    source: LazyImage, root: Sequence[float] | None, workers: Workers | None
) -> tuple[Forest, Image, Field]:
    """The forest, a reduced image to draw it on, and the imaged region."""
    from nervure.tracing.blocks import overview, trace_blocks

    logger.info("%s: tracing this large image in blocks.", source.path)
    source = replace(source, path=source.path.absolute())  # workers may start in another folder
    forest = trace_blocks(source, root=root, run=partial(workers.map, memory=BLOCK_BYTES) if workers else map)
    # A view with the image's shape and no pixels of its own.
    field = Field.of(Image(np.broadcast_to(np.uint8(0), source.shape), source.voxel_size))
    return forest, overview(source), field


def measure_file(
    path: str | PathLike[str],
    folder: str | PathLike[str],
    *,
    voxel_size: Sequence[float] | None = None,
    sholl_step: float = SHOLL_STEP,
) -> dict[str, Any]:
    """Measure one SWC file into exactly this folder, and return its summary.

    The file is taken to be in µm or, given an (x, y[, z]) `voxel_size` in µm, in voxels.
    """
    path, folder = current_file(path), Path(folder)
    forest = read_swc(path)
    with about(path):
        if voxel_size is not None:
            if len(voxel_size) < 2 + forest.positions[:, 2].any() or min(voxel_size) <= 0:
                raise InputError("--voxel-size needs positive numbers X,Y,Z in µm, or X,Y for a flat trace")
            scale = np.array([*voxel_size, 1.0][:3])
            forest = replace(forest, positions=forest.positions * scale, radii=forest.radii * scale[0])
        source = "the file's own units, taken as µm" if voxel_size is None else "given by the user"
        settings = {"voxel_size": voxel_size, "sholl_step": sholl_step}
        made = provenance("measure", {"swc": path}, settings, seed=None, voxel_size_source=source)
        with result_folder(folder, "measure") as staging:
            summary = write_sample(staging, folder.name, forest, None, made, sholl_step=sholl_step)
    summary = apply_corrections(folder) or summary
    logger.info("%s: %s", folder, _headline(summary))
    return summary


def write_sample(
    staging: Path,
    name: str,
    forest: Forest,
    image: Image | None,
    made: dict[str, Any],
    *,
    field: Field | None = None,
    sholl_step: float = SHOLL_STEP,
) -> dict[str, Any]:
    """Write a forest's tables, overlay and summary, with `made` as its provenance.

    `field` is the imaged region, where `image` is absent or only a reduced copy to draw on.
    """
    forest, region = forest.sorted(), field or image
    measured = measure(forest, region, sholl_step=sholl_step)
    summary = write_trace(staging, name, forest, region, measurements=measured) | {"provenance": made}
    layers = forest_layers(forest, measured.points)
    save_overlay(staging / "overlay.png", image, layers, title=f"{name}: {_headline(summary)}")
    write_json(staging / SUMMARY, summary)
    return summary


def _headline(summary: dict[str, Any]) -> str:
    nouns = {"trees": "tree", "branch_points": "branching point", "ends": "end"}
    counts = [f"{summary[key]:,} {noun}{'s' * (summary[key] != 1)}" for key, noun in nouns.items()]
    return ", ".join([f"{summary['length_um']:,.1f} µm", *counts])
