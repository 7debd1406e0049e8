"""Analyse skin biopsies, from paths to result folders."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

from nervure.core.errors import InputError, about
from nervure.core.image import Image
from nervure.core.memory import require_memory
from nervure.io.images import Choice, ImageOptions, LazyImage, open_image, read_channels
from nervure.io.results import SUMMARY, result_folder, write_json
from nervure.io.skin import read_epidermis, read_region, read_skin, write_skin
from nervure.report.skin import headline, save_skin_overlay
from nervure.skin.analysis import analyse_skin
from nervure.skin.epidermis import Geometry, Side
from nervure.skin.innervation import Innervation
from nervure.skin.stains import is_bright_field, separate_stains
from nervure.workflows.corrections import apply_corrections
from nervure.workflows.inputs import Paths, for_each_image, image_provenance

BYTES_PER_VOXEL = 16  # beyond the image itself, at most

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SkinOptions:
    """The options of `nervure skin`. `epidermis` and `exclude` are mask images or ImageJ ROI files."""

    image: ImageOptions = field(default_factory=ImageOptions)
    junction_channel: Choice = None
    epidermis: Path | None = None
    exclude: Path | None = None
    geometry: Geometry | None = None
    side: Side | None = None
    bright_field: bool = False
    stain: Sequence[float] | None = None


def skin_images(paths: Paths, out: str | PathLike[str], options: SkinOptions | None = None) -> list[Path]:
    """Analyse each image into ``out/NAME``. Returns the folders."""
    chosen = options or SkinOptions()
    return for_each_image(
        paths, out, chosen.image, lambda path, folder, image: skin_image(path, folder, replace(chosen, image=image))
    )


def skin_image(
    path: str | PathLike[str], folder: str | PathLike[str], options: SkinOptions | None = None
) -> dict[str, Any]:
    """Analyse one image into exactly this folder, and return its summary."""
    folder, options = Path(folder), options or SkinOptions()
    source, junction, colours = _open(Path(path), options)
    image = colours[0] if colours else source.read()
    files = {role: Path(file) for role in ("epidermis", "exclude") if (file := getattr(options, role))}
    epidermis = read_epidermis(files["epidermis"], image) if "epidermis" in files else None
    excluded = read_region(files["exclude"], image) if "exclude" in files else None
    with about(path):
        require_memory(BYTES_PER_VOXEL * image.pixels.size, "its analysis", "crop it, or bin its pixels")
        stain, counterstain = separate_stains(colours, options.stain) if colours else (image, None)
        nerves = analyse_skin(
            stain,
            membrane=None if junction is None else junction.read(),
            counterstain=stain if options.image.invert else counterstain,
            epidermis=epidermis,
            excluded=excluded,
            geometry=options.geometry,
            side=options.side,
        )
    settings = {
        "junction_channel": junction and junction.channel,
        "bright_field": bool(colours) or options.image.invert,
        **{key: getattr(options, key) for key in ("geometry", "side", "stain")},
    }
    with result_folder(folder, "skin") as staging:
        made = image_provenance("skin", source, settings, files)
        summary = write_skin_result(staging, folder.name, nerves, colours or image, made)
    for note in summary["notes"]:
        logger.warning("%s: %s", path, note)
    corrected = apply_corrections(folder)
    logger.info("%s: %s", folder, headline(read_skin(folder) if corrected else nerves))
    return corrected or summary


def _open(path: Path, options: SkinOptions) -> tuple[LazyImage, LazyImage | None, list[Image]]:
    """The nerve channel, the junction channel, and the three colours if the image is bright-field."""
    reading, wants_colour = options.image, options.bright_field or options.stain is not None
    first = open_image(path, replace(reading, channel=1, invert=False))
    is_unchosen = reading.channel is None and options.junction_channel is None and not reading.invert
    with about(path):
        if wants_colour and not (is_unchosen and len(first.channels) == 3):
            raise InputError(
                "--bright-field and --stain take a colour image whole, without --channel, --junction-channel or "
                "--invert; for a grey picture give --invert alone"
            )
        if is_unchosen and len(first.channels) == 3:
            colours = read_channels(path, options=reading)
            if wants_colour or is_bright_field(colours):
                return first, None, colours
        if options.junction_channel is None:
            return open_image(path, reading), None, []
        try:
            junction = open_image(path, replace(reading, channel=options.junction_channel))
        except InputError as error:
            raise InputError(str(error).replace("--channel", "--junction-channel")) from error
        if reading.channel is None and len(first.channels) == 2:
            reading = replace(reading, channel=3 - junction.channel)
        source = open_image(path, reading)
        if source.channel == junction.channel:
            raise InputError(
                "the nerves and the junction need different channels; without one, leave out --junction-channel"
            )
        return source, junction, []


def write_skin_result(
    staging: Path, name: str, nerves: Innervation, image: Image | Sequence[Image] | None, made: dict[str, Any]
) -> dict[str, Any]:
    """Write the tables, the overlay on `image` and the summary, with `made` as its provenance."""
    summary = write_skin(staging, name, nerves)
    summary |= {"bright_field": made["options"]["bright_field"], "notes": _notes(nerves), "provenance": made}
    save_skin_overlay(staging / "overlay.png", image, nerves, name)
    write_json(staging / SUMMARY, summary)
    return summary


def _notes(nerves: Innervation) -> list[str]:
    """What a reader of the numbers must know."""
    epidermis, remedy = nerves.epidermis, "if it shows a junction, give --junction-channel or --epidermis"
    if epidermis is None:
        return [f"this flat image has no junction, so it has no base points and no density; {remedy}"]
    if epidermis.source == "stack":
        return [f"the stack is taken as epidermis alone, and each tree's basal end as its base; {remedy}"]
    checks = {
        "no nerve was seen, in the dermis either; check that the stain has worked": not nerves.fibres.contrast,
        f"only {epidermis.seen:.0%} of the junction was seen; check the overlay": epidermis.seen < 0.6,
        "the top of the epidermis was not seen, so its thickness is unknown": epidermis.top is None,
        "more fibre lies in fragments than in trees, so crossings may be missed; check the overlay": (
            nerves.fragments.length > max(nerves.trees.length, 100)
        ),
    }
    return [note for note, applies in checks.items() if applies]
