"""Analyse the samples whose input, options or version changed. One that fails does so alone."""

import errno
import logging
import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from nervure.core.errors import InputError
from nervure.io.corrected import current_file
from nervure.io.images import ImageOptions, LazyImage, open_image
from nervure.io.points import read_points
from nervure.io.results import file_hash, read_summary
from nervure.io.swc import read_swc
from nervure.io.traces import TRACE
from nervure.workflows.studies.hand_traced import import_points, windows_beside
from nervure.workflows.studies.planning import READING, Job
from nervure.workflows.studies.stamps import STATE, clear_stamp, digest, read_stamp, signature, write_stamp
from nervure.workflows.tracing import is_large, measure_file, trace_file
from nervure.workflows.workers import Workers

type Stamp = dict[str, Any]

# Beside the pixels as read. Tracing bins its working copy; spines and skin hold several in float32.
BYTES_PER_VOXEL = {"trace": 10, "spines": 16, "skin": 20}
JUDGED_VOXELS = 2**27  # of a larger image, only a block of this size is checked for saturation and noise
# These enter a sample's numbers, and not its analysis.
_EXTENTS = ("junction_length_mm", "area_mm2", "dendrite_length_um")

logger = logging.getLogger(__name__)


def analyse_all(jobs: Sequence[Job], workers: Workers) -> list[Stamp | Exception]:
    """Each job's stamp, or why it failed."""
    outcomes = {index: stamp for index, job in enumerate(jobs) if (stamp := _unchanged(job)) is not None}
    stale = {index: _header(job) for index, job in enumerate(jobs) if index not in outcomes}
    logger.info("%d of %d samples to analyse; %d are up to date.", len(stale), len(jobs), len(outcomes))
    large = [index for index, header in stale.items() if header and _in_blocks(jobs[index], header)]
    small = [index for index in stale if index not in large]
    needs = [_memory(jobs[index], stale[index]) for index in small]
    ended = chain(
        ((small[at], end) for at, end in workers.completed([partial(analyse, jobs[i]) for i in small], needs)),
        # A large image is led from here, and its blocks go to the workers.
        ((large[at], end) for at, end in Workers().completed([partial(analyse, jobs[i], workers) for i in large])),
    )
    results: dict[int, Stamp | Exception] = dict(outcomes)
    for count, (index, end) in enumerate(ended, 1):
        job = jobs[index]
        try:
            results[index] = stamp = end.result()
        except Exception as error:
            stop_if_disk_full(error)
            results[index] = error
            logger.info("[%d/%d] %s failed", count, len(stale), job.name)
        else:
            logger.info("[%d/%d] %s", count, len(stale), job.name)
            for notice in stamp["notices"]:
                logger.warning("%s: %s", job.name, notice)
    return [results[index] for index in range(len(jobs))]


def stop_if_disk_full(error: Exception) -> None:
    """That is no fault of one sample, and all later ones would fail too."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        raise OSError(error.errno, "the disk is full; free some space and run again: finished samples are kept")


def analyse(job: Job, workers: Workers | None = None) -> Stamp:
    """Write one sample's result folder, and stamp it."""
    state = job.folder.parents[1] / STATE
    if not state.is_dir():
        raise InputError(f"a worker cannot see {state.parent}; use a file system that all workers share")
    # A cluster may still be running this task for a client that was killed, or for a worker given up as lost.
    with FileLock(state / f"{job.name}.lock"), kept_notices() as notices:
        inputs = _inputs(job)
        before = {role: signature(path) for role, path in inputs.items()}
        clear_stamp(job.folder)
        _run(job, inputs, workers)
        made = read_summary(job.folder)["provenance"]
        hashed = {Path(entry["path"]): entry["sha256"] for entry in made["inputs"].values()}
        hashes = {role: hashed.get(path.resolve()) or file_hash(path) for role, path in inputs.items()}
        quality = _quality(job, made["options"]) if job.row.source == "image" else {}
        if before != {role: signature(path) for role, path in inputs.items()}:
            raise InputError("it changed while it was being analysed; run again once it is whole")
        said = [without_paths(notice, job) for notice in notices]
        return write_stamp(
            job.folder, request_of(job, inputs), signatures=before, hashes=hashes, notices=said, **quality
        )


def without_paths(message: str, job: Job) -> str:
    """A message about a sample, fit for a report that leaves this machine."""
    for path in (job.row.path, job.folder):
        message = message.removeprefix(f"{path}: ")
    for path in (job.row.path, *(value for value in job.row.options.values() if isinstance(value, Path))):
        message = message.replace(str(path), path.name)
    return " ".join(message.replace(f"{job.folder.parents[1]}/", "").split())


@contextmanager
def kept_notices() -> Iterator[list[str]]:
    """Collect this thread's warnings and print nothing, as in a worker, whose output nobody sees."""
    notices: list[str] = []
    top, thread = logging.getLogger("nervure"), threading.get_ident()

    def is_foreign(record: logging.LogRecord) -> bool:
        return record.thread != thread or record.name == top.name  # the latter says that Numba is compiling

    class Keeper(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if not is_foreign(record) and record.getMessage() not in notices:
                notices.append(record.getMessage())

    keeper = Keeper(logging.WARNING)
    printers = [handler for handler in top.handlers if isinstance(handler, logging.StreamHandler)]
    for printer in printers:
        printer.addFilter(is_foreign)
    top.addHandler(keeper)
    try:
        yield notices
    finally:
        top.removeHandler(keeper)
        for printer in printers:
            printer.removeFilter(is_foreign)


def _inputs(job: Job) -> dict[str, Path]:
    """The files that the result depends on. Those of another, corrected result stand for their corrected copy."""
    named = {"file": job.row.path} | {name: path for name, path in job.row.options.items() if isinstance(path, Path)}
    inputs = {role: current_file(path) for role, path in named.items()}
    return inputs | windows_beside(job.row, inputs["file"])


def request_of(job: Job, inputs: Mapping[str, Path]) -> str:
    """A hash of all that decides a result, but for the content of its inputs."""
    options = {name: value for name, value in job.row.options.items() if name not in _EXTENTS}
    return digest(job.row.analysis, options, inputs, job.row.source == "points" and job.row.key)


def _unchanged(job: Job) -> Stamp | None:
    try:
        inputs = _inputs(job)
        request, now = request_of(job, inputs), {role: signature(path) for role, path in inputs.items()}
        if (stamp := read_stamp(job.folder, request)) is None or stamp["signatures"] == now:
            return stamp
        if stamp["hashes"] != {role: file_hash(path) for role, path in inputs.items()}:
            return None
    except InputError, OSError:  # the analysis meets the same fault, and reports it
        return None
    stamp["signatures"] = now
    return write_stamp(job.folder, **stamp)


def _header(job: Job) -> LazyImage | None:
    if job.row.source == "image":
        with suppress(Exception):  # the analysis reports it
            return open_image(job.row.path, replace(job.reading, channel=1, invert=False))
    return None


def _in_blocks(job: Job, header: LazyImage) -> bool:
    return job.row.analysis == "trace" and job.row.options.get("method", "ridge") == "ridge" and is_large(header)


def _memory(job: Job, header: LazyImage | None) -> float:
    if header is None:
        return 0.0
    channels = min(len(header.channels), 3)
    return float(math.prod(header.shape) * (channels * header.dtype.itemsize + BYTES_PER_VOXEL[job.row.analysis]))


def _run(job: Job, inputs: Mapping[str, Path], workers: Workers | None) -> None:
    row, path = job.row, inputs["file"]
    own = {name: value for name, value in row.options.items() if name not in (*READING, *_EXTENTS, "bright_field")}
    if row.source == "points":
        import_points(row, inputs, job.folder)
    elif row.source == "swc":
        window = own.pop("window", None)
        measure_file(path, job.folder, voxel_size=row.options.get("voxel_size"), **own)
        if window is not None:
            read_points(job.folder, window=window.project(), project=True)  # refuses a trace that leaves it
    elif row.analysis == "trace":
        trace_file(path, job.folder, job.reading, workers=workers, **own)
    elif row.analysis == "spines":
        from nervure.workflows.spines import spines_file

        spines_file(path, job.folder, job.reading, **own)
    else:
        from nervure.workflows.skin import SkinOptions, skin_image

        own |= {"side": own.pop("epidermis_side", None), "bright_field": row.options.get("bright_field", False)}
        skin_image(path, job.folder, SkinOptions(job.reading, **own))


def _quality(job: Job, used: Mapping[str, Any]) -> dict[str, Any]:
    from nervure.imaging.quality import image_quality

    source = open_image(job.row.path, ImageOptions(**{name: used[name] for name in READING if name != "invert"}))
    nodes = read_swc(job.folder / TRACE).positions
    if not len(nodes):
        return {}
    shape = np.array((1, *source.shape)[-3:])
    side = int(math.sqrt(JUDGED_VOXELS / shape[0]))
    centre = np.array([0, *(np.median(nodes[:, :2], axis=0) / source.voxel_size[:2])[::-1]], int)
    size = shape if shape.prod() <= JUDGED_VOXELS else np.minimum(shape, (shape[0], side, side))
    low = np.clip(centre - size // 2, 0, shape - size)
    return image_quality(source.crop(low, low + size), nodes)._asdict()
