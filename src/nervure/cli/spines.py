"""The commands `spines` and `train`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from nervure.cli.image_options import NO_FLAGS, ImageFlags, Images
from nervure.cli.options import Out, Seed

type Model = Annotated[str, Parameter(help="learned, gaussian, or a model.npz that train wrote.")]


def spines(
    images: Images,
    /,
    *,
    out: Out,
    backbone: Annotated[Path | None, Parameter(help="An SWC file or ImageJ line ROIs, in place of tracing.")] = None,
    conciseness: Annotated[
        float | None, Parameter(help="Bits per spine: more gives fewer spines. By default the model's fitted value.")
    ] = None,
    model: Model = "learned",
    second_channel: Annotated[str | None, Parameter(help="A channel to measure in the heads too.")] = None,
    no_distance_prior: Annotated[bool, Parameter(help="Charge nothing for distance from the backbone.")] = False,
    no_neighbour_penalty: Annotated[bool, Parameter(help="Charge nothing for close pairs of spines.")] = False,
    panels: Annotated[bool, Parameter(help="Also draw several levels of conciseness, in conciseness.png.")] = False,
    reading: ImageFlags = NO_FLAGS,
) -> None:
    """Find and measure dendritic spines, and write OUT/NAME for each image."""
    from nervure.workflows.spines import spines_files

    spines_files(
        images,
        out,
        reading.options(),
        backbone=backbone,
        conciseness=conciseness,
        model=model,
        second_channel=second_channel,
        distance_prior=not no_distance_prior,
        neighbour_penalty=not no_neighbour_penalty,
        panels=panels,
    )


def train(
    folders: Annotated[list[Path], Parameter(help="Result folders of spines, each corrected in full.")],
    /,
    *,
    out: Out,
    model: Model = "learned",
    groups: Annotated[
        Path | None, Parameter(help="A table of name and group, for images that show the same dendrite.")
    ] = None,
    folds: Annotated[int, Parameter(help="Parts for cross-validation.")] = 3,
    steps: Annotated[int, Parameter(help="Steps of gradient descent in each fit.")] = 400,
    seed: Seed = 0,
) -> None:
    """Adapt a spine model to corrected results, and write OUT/model.npz with its cross-validated score."""
    from nervure.workflows.training import train_folders

    train_folders(folders, out, model=model, groups=groups, folds=folds, steps=steps, seed=seed)
