"""The `nervure` command. Modules of commands import their workflow only when called, so that help is quick."""

import gc
import io
import logging
import sys
from collections.abc import Sequence
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

from nervure.core.errors import InputError
from nervure.core.version import __version__

# Command: (module under nervure.cli, line of help).
COMMANDS = {
    "demo": ("study", "Analyse a synthetic study, from images to a report."),
    "study": ("study", "Analyse every image of a sample sheet and compare the groups."),
    "sheet": ("study", "Draft a sample sheet from a group/subject/file folder tree."),
    "info": ("tracing", "Show an image file's axes, voxel size, channels and scenes."),
    "trace": ("tracing", "Trace fibres and dendrites in images."),
    "measure": ("tracing", "Measure the trees in SWC files."),
    "render": ("render", "Render an SWC file as a synthetic confocal stack."),
    "spines": ("spines", "Find and measure dendritic spines."),
    "train": ("spines", "Adapt a spine model to corrected results."),
    "track": ("tracking", "Follow spines over time."),
    "skin": ("skin", "Count and map the nerves in skin biopsies."),
    "review": ("review", "Check and correct results in napari."),
    "summarize": ("points", "Compute summary functions of point patterns."),
    "compare": ("points", "Test whether the point patterns of groups differ."),
    "fit": ("models", "Fit a model to point patterns."),
    "simulate": ("models", "Simulate point patterns from fitted models."),
    "check": ("check", "Test point patterns against randomness or fitted models."),
    "reconstruct": ("reconstruct", "Reconstruct a fibre network from three statistics."),
}

app = App(
    name="nervure",
    help="From confocal stacks of nerve fibres and dendrites to a comparison of groups.",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
for order, (command, (module, line)) in enumerate(COMMANDS.items()):
    app.command(f"nervure.cli.{module}:{command}", name=command, help=line, sort_key=order)


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status: 2 for a fault in the input or the call."""
    notices, logger = logging.StreamHandler(sys.stderr), logging.getLogger("nervure")
    logger.addHandler(notices)
    logger.setLevel(logging.INFO)
    try:
        return int(app(list(arguments), print_error=False, exit_on_error=False) or 0)
    except (InputError, CycloptsError) as error:
        return _fail(str(error), 2)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        return _fail(f"{error.filename}: {error.strerror}; check the path", 2)
    except MemoryError:
        return _fail("out of memory; crop the input, or use a machine with more memory", 2)
    except OSError as error:
        return _fail(str(error), 1)
    finally:
        logger.removeHandler(notices)


def _fail(message: str, status: int) -> int:
    print("nervure:", *message.split(), file=sys.stderr)
    return status


def main() -> NoReturn:
    # Importing Numba makes many objects that live for good; searching them for cycles takes 0.2 s.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a pipe's encoding may lack − and κ, or a name's letters
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
