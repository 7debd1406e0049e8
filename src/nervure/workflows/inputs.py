"""The loop over the inputs of an image or SWC command, with a result folder for each."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from nervure.core.errors import InputError, about, listing
from nervure.io.corrected import sample_of
from nervure.io.formats.detect import open_scenes
from nervure.io.images import ALL, Choice, ImageOptions, LazyImage, choose, choose_scene, has_planes_for_time
from nervure.io.results import SUMMARY, file_hash, provenance, read_json
from nervure.workflows.names import numbered, unique_names

type Paths = Iterable[str | os.PathLike[str]] | str | os.PathLike[str]
# Writes the result folder that it is given.
type Job = Callable[[Path], object]

logger = logging.getLogger(__name__)


def for_each_image(
    paths: Paths,
    out: str | os.PathLike[str],
    options: ImageOptions,
    analyse: Callable[[Path, Path, ImageOptions], object],
) -> list[Path]:
    """Call ``analyse(path, folder, options)`` for each input, and each scene, time point or channel under "all".

    Returns the folders. An input with a fault fails alone, and `InputError` is raised once the others are done.
    """

    def jobs(path: Path) -> dict[str, Job]:
        def job(chosen: ImageOptions, folder: Path) -> object:
            return analyse(path, folder, chosen)

        return {suffix: partial(job, chosen) for suffix, chosen in expand(path, options).items()}

    return _run(paths, Path(out), jobs)


def for_each_file(paths: Paths, out: str | os.PathLike[str], analyse: Callable[[Path, Path], object]) -> list[Path]:
    """Call ``analyse(path, folder)`` for each input, as `for_each_image` does."""
    return _run(paths, Path(out), lambda path: {"": partial(analyse, path)})


def _run(paths: Paths, out: Path, jobs_of: Callable[[Path], dict[str, Job]]) -> list[Path]:
    given = map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths)
    inputs = list({path.resolve(): path for path in given}.values())
    if not inputs:
        raise InputError("no input was named; give one or more files")
    failures: list[tuple[str, Exception]] = []
    jobs: list[tuple[str, Path, Job]] = []
    faults = (InputError, FileNotFoundError, IsADirectoryError, PermissionError)
    for path, name in zip(inputs, unique_names(inputs), strict=True):
        try:
            jobs += [(name + suffix, path, job) for suffix, job in jobs_of(path).items()]
        except faults as error:
            failures.append((name, error))
    total, folders = len(jobs) + len(failures), []
    for name, (_, path, job) in zip(numbered([name for name, *_ in jobs]), jobs, strict=True):
        try:
            _keep_other_result(out / name, path)
            job(out / name)
            folders.append(out / name)
        except faults as error:
            failures.append((name, error))
    if failures and len({str(error) for _, error in failures}) == 1 and not folders:
        raise failures[0][1]
    for _, failure in failures:
        cause = f"{failure.filename}: {failure.strerror}" if isinstance(failure, OSError) else failure
        logger.error("%s", cause)
    if failures:
        names = listing(name for name, _ in failures)
        raise InputError(f"{len(failures)} of {total} inputs failed, for the reasons above: {names}")
    return folders


def _keep_other_result(folder: Path, path: Path) -> None:
    """An earlier run may have given this name to another input."""
    if not (folder / SUMMARY).is_file():
        return
    inputs = read_json(folder / SUMMARY).get("provenance", {}).get("inputs", {})
    earlier = inputs.get("image") or inputs.get("swc")
    other = Path(earlier["path"]) if earlier else path
    # A trace and its corrected copy are one input.
    if (sample_of(other.parent) / other.name).resolve() == (sample_of(path.parent) / path.name).resolve():
        return
    if other.exists() and not other.samefile(path) and earlier["sha256"] != file_hash(path):
        raise InputError(f"{path}: {folder} holds the result of another input, {other}; choose another output folder")


def expand(path: Path, options: ImageOptions) -> dict[str, ImageOptions]:
    """The options of each image that a file gives, by the suffix of its name, such as "_s2_t1"."""
    with about(path), open_scenes(path) as scenes:
        expanded = {}
        for number in range(1, len(scenes) + 1) if _is_all(options.scene) else [choose_scene(scenes, options.scene)]:
            scene = scenes[number - 1]
            times = scene.shape.z if has_planes_for_time(scene, options) else scene.shape.t
            suffix = f"_s{number}" * (len(scenes) > 1)
            if scene.fault:  # it fails alone, when it is read
                expanded[suffix] = replace(options, scene=number)
                continue
            channels = range(1, scene.shape.c + 1) if _is_all(options.channel) else [options.channel]
            chosen = range(1, times + 1) if _is_all(options.time) else [choose("time", options.time, [None] * times)]
            for time, channel in product(chosen, channels):
                name = suffix + f"_t{time}" * (times > 1) + f"_c{channel}" * (len(channels) > 1)
                stated = None if options.time is None else time
                expanded[name] = replace(options, scene=number, time=stated, channel=channel)
        return expanded


def _is_all(choice: Choice) -> bool:
    return isinstance(choice, str) and choice.strip().casefold() == ALL


def image_provenance(
    command: str, image: LazyImage, options: Mapping[str, Any], inputs: Mapping[str, Path] | None = None, **more: Any
) -> dict[str, Any]:
    """The provenance of a result made from an image, from which `TraceResult.open_image` finds it again."""
    files = {"image": image.path, **(inputs or {})}
    details = {"seed": None, "voxel_size_source": image.voxel_source, **more}
    return provenance(command, files, {**image.options, **options}, **details)
