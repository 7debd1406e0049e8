"""The commands `info`, `trace` and `measure`."""

from json import dumps
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from nervure.cli.image_options import NO_FLAGS, ImageFlags, Images
from nervure.cli.options import Jobs, Out, Scheduler, numbers

type ShollStep = Annotated[float, Parameter(help="The distance between Sholl spheres, in µm.")]


def info(
    file: Annotated[Path, Parameter(help="An image file, an OME-Zarr folder or a folder of slices.")],
    /,
    *,
    scene: Annotated[str | None, Parameter(help="The scene to describe, by name or number; else the first.")] = None,
    json: Annotated[bool, Parameter(help="Print JSON.")] = False,
) -> None:
    """Show an image file's axes, voxel size, channels and scenes."""
    from nervure.io.images import image_info

    facts = image_info(file, scene)
    print(dumps(facts, indent=2) if json else _describe(facts))


def _describe(facts: dict[str, Any]) -> str:
    def numbered(names: list[str | None]) -> str:
        lines = (f"{at}  {name or '(no name)'}" for at, name in enumerate(names, 1))
        return "\n            ".join("".join(filter(str.isprintable, line)) for line in lines)

    shape, steps = facts["shape"], facts["voxel_um"]
    axes = "xyz" if shape["z"] > 1 else "xy"
    voxel = ", ".join(f"{axis} {steps[axis]:.6g} µm" if steps[axis] else f"{axis} unknown" for axis in axes)
    doubt = " (the file does not say if its planes are depths or time points)" * facts["z_may_be_time"]
    rows = {
        "scenes": numbered(facts["scenes"]) + f"\n            (below: scene {facts['scene']})",
        "size": ", ".join(f"{axis} {shape[axis]}" for axis in "xyz") + doubt,
        "voxel size": voxel + (f" (from the {facts['voxel_source']})" if facts["voxel_source"] else ""),
        "time points": shape["t"],
        "channels": numbered(facts["channels"]),
        "pixel type": facts["dtype"],
    }
    return "\n".join(f"{key:<12}{value}" for key, value in rows.items() if key != "scenes" or facts["scenes"][1:])


def trace(
    images: Images,
    /,
    *,
    out: Out,
    root: Annotated[
        str | None, Parameter(help="X,Y,Z or X,Y in µm: where the tree starts.", allow_leading_hyphen=True)
    ] = None,
    method: Annotated[Literal["ridge", "thinning"], Parameter(help="Thinning works on the projection.")] = "ridge",
    stages: Annotated[bool, Parameter(help="Also draw each step of the method, in stages.png.")] = False,
    sholl_step: ShollStep = 5.0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    reading: ImageFlags = NO_FLAGS,
) -> None:
    """Trace fibres and dendrites in images, and write OUT/NAME for each. Workers share the blocks of a large image."""
    from nervure.workflows.tracing import trace_files

    start = None if root is None else numbers(root, "--root", "X,Y[,Z]")
    settings = {"root": start, "method": method, "stages": stages, "sholl_step": sholl_step}
    trace_files(images, out, reading.options(), jobs=jobs, scheduler=scheduler, **settings)


def measure(
    files: Annotated[list[Path], Parameter(help="SWC files.")],
    /,
    *,
    out: Out,
    voxel_size: Annotated[str | None, Parameter(help="X,Y,Z in µm, for files whose coordinates are voxels.")] = None,
    sholl_step: ShollStep = 5.0,
) -> None:
    """Measure the trees in SWC files, and write OUT/NAME for each."""
    from nervure.workflows.tracing import measure_files

    size = None if voxel_size is None else numbers(voxel_size, "--voxel-size", "X,Y[,Z]")
    measure_files(files, out, voxel_size=size, sholl_step=sholl_step)
