"""File ▸ Open: microscope images at their true scale, SWC files and result folders."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nervure.viewer.layers import LayerData

# The key in a layer's metadata of what it was read from: the path, scene, channel and the file's own voxel size.
SOURCE = "nervure"
COLOURS = ("green", "magenta", "cyan", "yellow", "red", "blue")
_LEADING: dict[str, tuple[Any, ...]] = {"scale": (1, 1), "units": ("pixel", "um"), "axis_labels": ("time", "z")}


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    """napari asks this of every plugin for every file, so it imports nothing."""
    if not isinstance(path, str):
        return None
    file = Path(path)
    if file.is_dir() and file.suffix.lower() != ".zarr":
        return read_result if (file / "trace.swc").is_file() and (file / "summary.json").is_file() else None
    return read_trace_file if file.suffix.lower() == ".swc" else read_image_file


def read_result(path: str) -> list[LayerData]:
    """A result with its corrections, to look at. The review panel edits it."""
    from nervure.io.corrected import sample_of
    from nervure.viewer.layers import drawing_layers, drawing_of, ndim_of, sample_layers
    from nervure.workflows.review import Revision

    revision = Revision(sample_of(Path(path)))
    result, field = revision.result, revision.sample.stored.field
    drawn = drawing_layers(drawing_of(result, field, every_plane=True), ndim_of(result, field))
    return [*sample_layers(revision.sample), *(layer for layer in drawn if len(layer[0]))]


def read_trace_file(path: str) -> list[LayerData]:
    from nervure.io.corrected import current_file
    from nervure.io.swc import read_swc
    from nervure.viewer.layers import drawing_layers, drawing_of, ndim_of

    forest = read_swc(current_file(path))
    return [layer for layer in drawing_layers(drawing_of(forest, None), ndim_of(forest, None)) if len(layer[0])]


def read_image_file(path: str) -> list[LayerData]:
    """A layer for each channel of each scene that can be read, of which the first scene's are visible."""
    from nervure.core.errors import InputError, about
    from nervure.io.formats.detect import open_scenes
    from nervure.io.images import image_info

    layers: list[LayerData] = []
    faults = []
    with about(path), open_scenes(Path(path)) as scenes:
        count = len(scenes)
    for scene in range(1, count + 1):
        try:
            layers += _scene(Path(path), image_info(path, scene), visible=not layers)
        except InputError as error:
            faults.append(error)
    if not layers:
        raise faults[0]
    return layers


def _scene(path: Path, facts: dict[str, Any], *, visible: bool) -> list[LayerData]:
    import dask.array

    from nervure.io.images import ImageOptions, open_image
    from nervure.viewer.layers import in_space

    shape, scene, channels = facts["shape"], facts["scene"], facts["channels"]
    size = [facts["voxel_um"][axis] for axis in ("xyz" if shape["z"] > 1 else "xy")]
    layers: list[LayerData] = []
    for number, channel in enumerate(channels, 1):
        # An image without a voxel size is shown in pixels, and claims no unit.
        first = open_image(
            path, ImageOptions(number, 1 if shape["t"] > 1 else None, scene, size if all(size) else (1, 1, 1))
        )
        chunks = (1, -1, -1)[-first.ndim :]
        times = [
            dask.array.from_array(replace(first, time=t + 1), chunks, meta=first[:0], name=False)
            for t in range(shape["t"])
        ]
        looks: dict[str, Any] = {"scale": first.voxel_size[::-1], **(in_space(first.ndim) if all(size) else {})}
        if shape["t"] > 1:
            # Time stays the fourth axis from the end, so that it never lines up with another layer's depth.
            looks = {key: (*lead[: 4 - first.ndim], *looks[key]) for key, lead in _LEADING.items() if key in looks}
        data = (
            dask.array.stack(times).reshape(shape["t"], shape["z"], shape["y"], shape["x"])
            if shape["t"] > 1
            else times[0]
        )
        parts = [
            path.stem,
            facts["scenes"][1:] and (facts["scenes"][scene - 1] or f"scene {scene}"),
            channels[1:] and (channel or f"channel {number}"),
        ]
        looks |= {
            "name": ", ".join(filter(None, parts)),
            "visible": visible,
            "metadata": {SOURCE: {"path": path, "scene": scene, "channel": number, "voxel_size": size}},
        }
        if channels[1:]:
            colour = channel if channel in COLOURS else COLOURS[(number - 1) % len(COLOURS)]
            looks |= {"colormap": colour, "blending": "additive"}
        layers.append((data, looks, "image"))
    return layers
