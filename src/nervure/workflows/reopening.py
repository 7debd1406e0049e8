"""A sample's automatic result, back in memory with its image, ready to be corrected and written again."""

import glob
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any

from nervure.core.errors import InputError
from nervure.core.forest import Forest
from nervure.core.image import Image
from nervure.edits.editor import Editor, Result
from nervure.edits.types import Corrections
from nervure.io.images import ImageOptions, LazyImage, open_image, read_channels
from nervure.io.results import file_hash
from nervure.io.skin import read_skin
from nervure.io.spines import read_spines
from nervure.io.traces import TraceResult, read_trace
from nervure.skin.stains import separate_stains
from nervure.spines.result import Spines
from nervure.tracing.blocks import overview
from nervure.workflows.skin import write_skin_result
from nervure.workflows.spines import write_spine_result
from nervure.workflows.tracing import write_sample


@dataclass(frozen=True, eq=False)
class Reopened:
    """An automatic result with what it was made from.

    Attributes
    ----------
    stored : TraceResult
        The folder, name, field and summary.
    automatic : Forest, Spines or Innervation
    image : Image or None
        The channel that was analysed, binned if it was traced in blocks; None for an SWC file.
    second : Image or None
        The junction's channel, or the second channel of spines.
    colours : list of Image
        Red, green and blue of a bright-field image.
    """

    stored: TraceResult
    automatic: Result
    image: Image | None = None
    second: Image | None = None
    colours: list[Image] = field(default_factory=list)

    @cached_property
    def fibres(self) -> Image | None:
        """The image in which fibres are bright."""
        return separate_stains(self.colours, self._made["options"].get("stain"))[0] if self.colours else self.image

    @property
    def blank(self) -> Corrections:
        """No edits yet, with this image's voxel size and hash."""
        box, source = self.stored.field, self._made["inputs"].get("image", {})
        return Corrections((), box.voxel_size if box else None, source.get("sha256"))

    def editor(self, corrections: Corrections) -> Editor:
        """The automatic result with these edits made, at its own voxel size."""
        edits = corrections.at_voxel_size(self.blank.voxel_size).edits
        return Editor(self.automatic, self.image, second=self.second).replay(edits)

    def write(self, staging: Path, result: Result) -> dict[str, Any]:
        """Write an edited result as its analysis would have, and return the summary."""
        name, made = self.stored.name, self._made
        if isinstance(result, Forest):
            step = made["options"]["sholl_step"]
            return write_sample(staging, name, result, self.image, made, field=self.stored.field, sholl_step=step)
        assert self.image
        if isinstance(result, Spines):
            return write_spine_result(staging, name, result, self.image, made)
        return write_skin_result(staging, name, result, self.colours or self.image, made)

    @property
    def _made(self) -> dict[str, Any]:
        return dict(self.stored.summary["provenance"])


def reopen(folder: Path, images: Path | None = None) -> Reopened:
    """Read the automatic result in a folder. An image that has moved is looked for in and below `images`."""
    stored = read_trace(folder, corrected=False)
    command, options = (stored.summary["provenance"][key] for key in ("command", "options"))
    if "image" not in stored.summary["provenance"]["inputs"]:
        return Reopened(stored, stored.forest)
    source = _find_image(stored, images)
    reading = ImageOptions(**source.options)

    def channel(option: str) -> Image | None:
        chosen = options.get(option)
        return None if chosen is None else open_image(source.path, replace(reading, channel=chosen)).read()

    if command == "spines":
        return Reopened(stored, read_spines(folder, corrected=False), source.read(), channel("second_channel"))
    if command == "skin":
        nerves = read_skin(folder, corrected=False)
        if options["bright_field"] and not reading.invert:
            colours = read_channels(source.path, options=reading)
            return Reopened(stored, nerves, colours[0], colours=colours)
        return Reopened(stored, nerves, source.read(), channel("junction_channel"))
    image = overview(source) if stored.summary["provenance"].get("blocks") else source.read()
    return Reopened(stored, stored.forest, image.project() if options.get("method") == "thinning" else image)


def _find_image(stored: TraceResult, images: Path | None) -> LazyImage:
    source = stored.summary["provenance"]["inputs"]["image"]
    if images is not None:
        # This kind of path knows both separators, and the analysis may have run on another system.
        for path in sorted(images.rglob(glob.escape(PureWindowsPath(source["path"]).name))):
            if file_hash(path) == source["sha256"]:
                return stored.open_image(path)
    if not Path(source["path"]).exists():
        raise InputError(
            f"{stored.folder}: its image {source['path']} is gone; "
            "give `nervure review` the folder that holds it now, with --images"
        )
    return stored.open_image()
