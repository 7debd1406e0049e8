"""`demo`: a synthetic study whose truth is known, from images to a report."""

import logging
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from nervure.io.results import SUMMARY, provenance, require_room, result_folder, write_json
from nervure.io.tiff_writer import write_image
from nervure.workflows.studies.running import StudyOptions, StudyResult, run_study
from nervure.workflows.studies.stamps import clear_stamp, digest, read_stamp, write_stamp
from nervure.workflows.studies.tables import write_rows
from nervure.workflows.workers import Workers, start_workers

GROUPS = {"healthy": "H", "mild neuropathy": "M"}
SUBJECTS, STACKS = 7, 2  # in each group, and of each subject
SKIN_VOXEL, SKIN_SIZE = (0.8, 0.8, 2.0), (180, 180, 64)
# Crossings per mm², and how much subjects of one group differ in them.
DENSITIES, SPREAD = {"healthy": 560.0, "mild neuropathy": 240.0}, 0.1
SPINE_VOXEL, DAYS = (0.1, 0.1, 0.5), (0, 4, 8)
REMARK = (
    "This study is synthetic, and its values are illustrative. The group with mild neuropathy was given "
    f"{DENSITIES['mild neuropathy']:g} trees per mm² against {DENSITIES['healthy']:g}, and smaller trees. "
    "The manual counts are the true ones."
)

logger = logging.getLogger(__name__)


def run_demo(out: str | PathLike[str] = "nervure-demo", *, seed: int = 0, jobs: int | None = 1) -> StudyResult:
    """Render the images and their sheet into ``out/images``, and analyse them as `run_study` does."""
    require_room(Path(out), "study")
    images = Path(out, "images")
    options = StudyOptions(seed=seed, title="Demo: skin biopsies and a spiny dendrite", remarks=[REMARK])
    with start_workers(jobs) as workers:
        return run_study(write_demo_images(images, seed, workers), out, options, workers=workers)


def write_demo_images(folder: Path, seed: int, workers: Workers) -> Path:
    """Returns the sheet."""
    request = digest("demo", seed)
    if not read_stamp(folder, request):
        logger.info("Rendering %d stacks of skin, and one dendrite on %d days.", 2 * SUBJECTS * STACKS, len(DAYS))
        clear_stamp(folder)
        with result_folder(folder.absolute(), "demo") as staging:
            people = [(group, number) for group in GROUPS for number in range(1, SUBJECTS + 1)]
            tasks = [
                *(partial(_biopsy, staging, seed, *person) for person in people),
                partial(_dendrite, staging, seed),
            ]
            ends = dict(workers.completed(tasks))
            write_rows(staging / "sheet.csv", [row for at in sorted(ends) for row in ends[at].result()], ())
            write_json(staging / SUMMARY, {"provenance": provenance("demo", {}, {}, seed=seed)})
        write_stamp(folder, request)
    return folder / "sheet.csv"


def _biopsy(folder: Path, seed: int, group: str, number: int) -> list[dict[str, Any]]:
    from nervure.phantoms.skin import HEALTHY, MILD, skin_phantom

    subject = f"{GROUPS[group]}{number}"
    rng = np.random.default_rng([abs(seed), list(GROUPS).index(group), number])
    skin = replace(
        HEALTHY if group == "healthy" else MILD,
        density=DENSITIES[group] * rng.lognormal(0, SPREAD),
        thickness=HEALTHY.thickness * rng.lognormal(0, SPREAD / 2),
    )
    person = {"group": group, "subject": subject, "analysis": "skin", "age": int(rng.integers(45, 75))}
    (folder / group / subject).mkdir(parents=True, exist_ok=True)
    rows = []
    for stack in range(1, STACKS + 1):
        phantom, file = (
            skin_phantom(SKIN_VOXEL, SKIN_SIZE, skin=skin, rng=rng),
            f"{group}/{subject}/{subject}-{stack}.tif",
        )
        write_image(folder / file, [phantom.channels["nerves"], phantom.channels["membrane"]])
        rows.append({"file": file, **person, "channel": 1, "junction_channel": 2, "manual_count": phantom.crossings})
    return rows


def _dendrite(folder: Path, seed: int) -> list[dict[str, Any]]:
    from nervure.phantoms.spiny import spiny_series

    rows = []
    for day, phantom in zip(DAYS, spiny_series(SPINE_VOXEL, len(DAYS), rng=abs(seed)), strict=True):
        file = f"dendrite-day{day}.tif"
        write_image(folder / file, phantom.image)
        rows.append(
            {
                "file": file,
                "group": "wild type",
                "subject": "mouse 1",
                "analysis": "spines",
                "sample": "dendrite",
                "day": day,
            }
        )
    return rows
