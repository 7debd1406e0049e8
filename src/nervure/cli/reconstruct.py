"""The command `reconstruct`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from nervure.cli.image_options import NO_FLAGS, ImageFlags
from nervure.cli.options import Out, Seed, numbers
from nervure.core.errors import InputError

type Number = float | None


def reconstruct(
    traces: Annotated[
        list[Path] | None, Parameter(help="SWC files or result folders to take the statistics from.")
    ] = None,
    /,
    *,
    out: Out,
    degree: Annotated[Number, Parameter(help="The mean number of branches at a node.")] = None,
    angle: Annotated[Number, Parameter(help="The mean angle between the branches at a node, in degrees.")] = None,
    length: Annotated[Number, Parameter(help="The mean branch length in µm.")] = None,
    nodes: Annotated[int | None, Parameter(help="By default 1.1 for each cube of one branch length.")] = None,
    window: Annotated[
        str | None,
        Parameter(help="The periodic box X0,X1,Y0,Y1,Z0,Z1; else 320 × 432 × 50 µm.", allow_leading_hyphen=True),
    ] = None,
    weights: Annotated[str | None, Parameter(help="DEGREE,ANGLE,LENGTH: the weights of the energy's terms.")] = None,
    centres: Annotated[
        str | None, Parameter(help="DEGREE,ANGLE,LENGTH: fix the energy's centres.", allow_leading_hyphen=True)
    ] = None,
    temperature: Annotated[Number, Parameter(help="The temperature at which annealing ends.")] = None,
    radius: Annotated[Number, Parameter(help="The longest edge in µm.")] = None,
    move: Annotated[Number, Parameter(help="The longest move of a node in µm.")] = None,
    rounds: Annotated[int | None, Parameter(help="Run this many rounds and keep the last graph.")] = None,
    image: Annotated[Path | None, Parameter(help="A real image to show beside the reconstruction.")] = None,
    reading: ImageFlags = NO_FLAGS,
    seed: Seed = 0,
) -> None:
    """Reconstruct a fibre network with a given mean degree, angle and branch length."""
    from nervure.core.windows import Box
    from nervure.workflows.reconstruction import reconstruct_network

    bounds = None if window is None else numbers(window, "--window", "X0,X1,Y0,Y1,Z0,Z1")
    result = reconstruct_network(
        out,
        traces or (),
        degree=degree,
        angle=angle,
        length=length,
        window=None if bounds is None else Box(bounds[::2], bounds[1::2]),
        image=image,
        image_options=reading.options(),
        seed=seed,
        nodes=nodes,
        weights=None if weights is None else numbers(weights, "--weights", "DEGREE,ANGLE,LENGTH"),
        centres=None if centres is None else numbers(centres, "--centres", "DEGREE,ANGLE,LENGTH"),
        temperature=temperature,
        radius=radius,
        move=move,
        rounds=rounds,
    )
    if not result.reached:
        raise InputError(
            f"targets not reached: the graph in {out} has {result.misses()}; no network may have these statistics, "
            "so check them, or try other --nodes or --radius"
        )
