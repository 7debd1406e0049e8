"""The arguments that the image commands share."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from nervure.cli.options import numbers

if TYPE_CHECKING:
    from nervure.io.images import ImageOptions

type Images = Annotated[list[Path], Parameter(help="Image files, OME-Zarr folders or folders of slices.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ImageFlags:
    channel: Annotated[str | None, Parameter(help="The channel: a name, a number from 1, or all.")] = None
    time: Annotated[str | None, Parameter(help="The time point: a number from 1, or all.")] = None
    scene: Annotated[str | None, Parameter(help="The scene: a name, a number from 1, or all.")] = None
    voxel_size: Annotated[str | None, Parameter(help="X,Y or X,Y,Z in µm, in place of the file's own.")] = None
    invert: Annotated[bool, Parameter(help="The fibres are dark on a bright ground.")] = False

    def options(self) -> ImageOptions:
        from nervure.io.images import ImageOptions

        size = None if self.voxel_size is None else numbers(self.voxel_size, "--voxel-size", "X,Y[,Z]")
        return ImageOptions(self.channel, self.time, self.scene, size, self.invert)


NO_FLAGS = ImageFlags()
