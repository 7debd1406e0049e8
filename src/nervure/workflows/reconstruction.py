"""Reconstruct a fibre network from three statistics or from traces, into a result folder."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from nervure.core.errors import InputError, listing
from nervure.core.forest import Forest
from nervure.core.image import Image
from nervure.core.windows import Box
from nervure.io.corrected import current_file
from nervure.io.images import ImageOptions, open_image
from nervure.io.results import SUMMARY, provenance, require_room, result_folder, write_json
from nervure.io.swc import read_swc
from nervure.io.tables import write_table
from nervure.io.traces import TRACE, read_trace
from nervure.models.boltzmann import Triple
from nervure.models.reconstruction import BOX, REFERENCE_LENGTH, Reconstruction, means_of, reconstruct
from nervure.phantoms.rendering import render
from nervure.report.reconstructions import draw_projections, draw_reconstruction
from nervure.report.style import save_figure

logger = logging.getLogger(__name__)

KEYS = ("mean_degree", "mean_angle_deg", "mean_branch_length_um")
PROJECTION_PIXELS = 900  # along the box's longer side


def reconstruct_network(
    out: str | PathLike[str],
    traces: Sequence[str | PathLike[str]] = (),
    *,
    degree: float | None = None,
    angle: float | None = None,
    length: float | None = None,
    window: Box | None = None,
    image: str | PathLike[str] | None = None,
    image_options: ImageOptions | None = None,
    seed: int = 0,
    **settings: Any,
) -> Reconstruction:
    """Write a network with the three statistics, whether or not it `reached` them.

    `traces` are SWC files or result folders, which supply the statistics not given. `settings` go to
    `nervure.models.reconstruct`.
    """
    require_room(Path(out), "reconstruct")
    files = [current_file(path / TRACE if path.is_dir() else path) for path in map(Path, traces)]
    targets = _targets(files, {"degree": degree, "angle": angle, "length": length})
    if window is None:
        # A trace's branches may be of any length, so its box is scaled to hold as many as the default one.
        window = Box(BOX.low, tuple(BOX.sides * targets.length / REFERENCE_LENGTH)) if files and length is None else BOX
    real = open_image(image, image_options).read().project() if image else _traced_image(files)
    result = reconstruct(*targets, window=window, rng=seed, **settings)
    graph, energy = result.graph, result.energy
    inputs = {f"swc_{number}": path for number, path in enumerate(files, 1)} | ({"image": Path(image)} if image else {})
    summary = {
        "reached": result.reached,
        **dict(zip(KEYS, result.measured, strict=True)),
        "targets": dict(zip(KEYS, targets, strict=True)),
        "nodes": len(graph),
        "edges": len(graph.edges),
        "window": {"low": window.low, "high": window.high},
        "rounds": len(result.history),
        "kept_round": result.kept_round,
        "energy": {"weights": energy.weights._asdict(), "centres": energy.centres._asdict()}
        | {"temperature": energy.temperature, "radius": energy.radius, "move": result.move},
        "provenance": provenance("reconstruct", inputs, targets._asdict() | settings, seed=seed),
    }
    with result_folder(Path(out), "reconstruct") as staging:
        write_table(staging / "nodes.csv", dict(zip(("x_um", "y_um", "z_um"), graph.positions.T, strict=True)))
        write_table(staging / "edges.csv", dict(zip("ab", graph.edges.T, strict=True)))
        history = {"round": np.arange(1, len(result.history) + 1), **dict(zip(KEYS, result.history.T, strict=True))}
        write_table(staging / "convergence.csv", history, digits=6)
        save_figure(draw_reconstruction(result), staging / "convergence")
        save_figure(draw_projections(_rendered(result, seed), real), staging / "projection", ("png",))
        write_json(staging / SUMMARY, summary)
    logger.info("%s: %d nodes, mean degree %.4g, angle %.4g°, length %.4g µm", out, len(graph), *result.measured)
    return result


def _targets(files: Sequence[Path], given: dict[str, float | None]) -> Triple:
    if files:
        measured = means_of(Forest.concatenate(map(read_swc, files)))._asdict()
        given = {name: measured[name] if value is None else value for name, value in given.items()}
    if absent := [f"--{name}" for name, value in given.items() if value is None or (files and np.isnan(value))]:
        cause = (
            f"{listing(files)}: there is no branching point to measure" if files else "there is no SWC file to measure"
        )
        raise InputError(f"{cause}; give {listing(absent)}")
    return Triple(*(float(value or 0) for value in given.values()))


def _traced_image(files: Sequence[Path]) -> Image | None:
    """The image that the first trace was made from, if it lies in a result folder and the image is still there."""
    if not files or files[0].name != TRACE or not (files[0].parent / SUMMARY).is_file():
        return None
    try:
        return read_trace(files[0].parent).open_image().read().project()
    except InputError as error:
        logger.info("No real image is shown: %s", error)
        return None


def _rendered(result: Reconstruction, seed: int) -> Image:
    pixel = float(result.window.sides[:2].max()) / PROJECTION_PIXELS
    graph = replace(result.graph, positions=result.graph.positions - result.window.low)
    return render(graph, (pixel, pixel), radius=max(0.025 * result.targets.length, pixel / 4), rng=seed)
