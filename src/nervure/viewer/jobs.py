"""An analysis of an image layer, run as the command that a user would type. It holds no widget."""

import hashlib
import os
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nervure.core.errors import InputError
from nervure.core.image import Image
from nervure.io.images import ImageOptions
from nervure.io.results import replacing
from nervure.io.tiff_writer import write_image
from nervure.viewer.reader import SOURCE
from nervure.workflows.inputs import expand
from nervure.workflows.names import unique_names

PATIENCE = 3.0  # seconds that a cancelled analysis gets to tidy up


def voxel_size_of(layer: Any) -> tuple[float, ...] | None:
    """(x, y[, z]) in µm, if the layer is calibrated. napari's default scale of one pixel is no size."""
    if SOURCE in layer.metadata:
        size = layer.metadata[SOURCE]["voxel_size"]
        return tuple(size) if all(size) else None
    units = layer.units[-3:]
    if not all(unit.is_compatible_with("um") for unit in units):
        return None
    return tuple(float((step * unit).to("um").magnitude) for step, unit in zip(layer.scale[-3:], units, strict=True))[
        ::-1
    ]


@dataclass(frozen=True, eq=False)
class Request:
    """What to analyse. `other` is the layer of the junction, or of the spines' second channel."""

    command: str
    layer: Any
    out: Path
    other: Any = None
    voxel_size: Sequence[float] | None = None
    time: int | None = None
    invert: bool = False


class Job:
    """The analysis has a process of its own, since compiled loops in a thread could not be stopped."""

    def __init__(self, request: Request) -> None:
        self.request, self.cancelled = request, False
        self._process: subprocess.Popen[str] | None = None
        self._lock = threading.Lock()

    def run(self) -> Generator[str, None, Path | None]:
        """Yield what the analysis says, and return its result folder, or None if it was cancelled."""
        yield "Preparing the image…"
        path, options, second = self._source()
        (suffix,) = expand(path, options)
        flags = {name: getattr(options, name) for name in ("channel", "time", "scene")}
        flags["voxel-size"] = options.voxel_size and ",".join(map(str, options.voxel_size))
        flags["junction-channel" if self.request.command == "skin" else "second-channel"] = second
        words = [f"--{name}={value}" for name, value in flags.items() if value] + ["--invert"] * self.request.invert
        out = self.request.out.resolve()
        command = [sys.executable, "-P", "-m", "nervure", self.request.command, str(path), f"--out={out}", *words]
        with self._lock:
            if self.cancelled:
                return None
            environment = os.environ | {"PYTHONIOENCODING": "utf-8"}
            process = self._process = subprocess.Popen(
                command, stderr=subprocess.PIPE, encoding="utf-8", env=environment
            )
        said = "Analysing…"
        with process:
            yield said
            for said in map(str.strip, process.stderr or ()):
                yield said
        if self.cancelled:
            return None
        if process.returncode:
            raise InputError(said.removeprefix("nervure: "))
        return out / (unique_names([path])[0] + suffix)

    def cancel(self) -> None:
        """Stop the analysis. Its result folder appears whole or not at all."""
        with self._lock:
            self.cancelled, process = True, self._process
        if process and process.poll() is None:
            process.send_signal(signal.SIGTERM if sys.platform == "win32" else signal.SIGINT)
            killer = threading.Timer(PATIENCE, process.kill)
            killer.daemon = True
            killer.start()

    def _source(self) -> tuple[Path, ImageOptions, int | None]:
        """The file to analyse, what to read of it, and the number of the other channel."""
        request = self.request
        sources = [layer.metadata.get(SOURCE) for layer in (request.layer, request.other) if layer is not None]
        if all(
            source and (source["path"], source["scene"]) == (sources[0]["path"], sources[0]["scene"])
            for source in sources
        ):
            first = sources[0]
            options = ImageOptions(first["channel"], request.time, first["scene"], request.voxel_size)
            return first["path"].resolve(), options, sources[1]["channel"] if sources[1:] else None
        path, count = self._save()
        return path, ImageOptions(channel=1 if count == 2 else None), 2 if count == 2 else None

    def _save(self) -> tuple[Path, int]:
        """A result is corrected and analysed again from its image, so a layer without a file gets one."""
        request, layer = self.request, self.request.layer
        if (size := request.voxel_size or voxel_size_of(layer)) is None:
            raise InputError("this layer has no voxel size; type it in")
        arrays = [np.asarray(each.data[0] if each.multiscale else each.data) for each in (layer, request.other) if each]
        arrays = list(np.moveaxis(arrays[0], -1, 0)[:3]) if layer.rgb else arrays
        if any(array.shape != arrays[0].shape or array.ndim > 3 for array in arrays):
            raise InputError("the layers must be 2D or 3D and of one shape; open a time series with nervure's reader")
        images = [Image(np.ascontiguousarray(array), size) for array in arrays]
        # Named for its content, it never replaces another image.
        content = hashlib.sha256(repr((size, arrays[0].shape)).encode())
        for image in images:
            content.update(image.pixels.data)
        name = re.sub(r"[^\w-]+", "_", layer.name).strip("_")[:60] or "image"
        path = request.out.resolve() / "images" / f"{name}-{content.hexdigest()[:6]}.tif"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as partial:
                write_image(partial, images, rgb=layer.rgb)
        return path, len(images)
