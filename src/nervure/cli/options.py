"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from nervure.core.errors import InputError

type Out = Annotated[Path, Parameter(name=["--out", "-o"], help="The folder for the results.")]
type Seed = Annotated[int, Parameter(help="Seed of everything random.", validator=validators.Number(gte=0))]
type Jobs = Annotated[int | None, Parameter(help="The most worker processes; by default one for each core.")]
type Scheduler = Annotated[str | None, Parameter(help="A Dask scheduler's address, in place of local workers.")]
type Paired = Annotated[
    bool | None,
    Parameter(negative="--unpaired", help="One subject name in two groups is one subject. By default it is two."),
]


def numbers(text: str, option: str, form: str) -> tuple[float, ...]:
    """Parse comma-separated numbers. `form` is as in the help, such as "X,Y[,Z]", and sets the counts allowed."""
    counts = {form.partition("[")[0].count(",") + 1, form.count(",") + 1}
    try:
        values = tuple(float(part) for part in text.split(","))
    except ValueError:
        values = ()
    if len(values) not in counts or not all(abs(value) < 1e30 for value in values):
        raise InputError(f"{option} takes numbers in the form {form}, with a point for decimals, not {text!r}")
    return values
