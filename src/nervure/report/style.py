"""The look of every figure, and saving it the same way each time."""

import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from nervure.core.arrays import Array
from nervure.report.colours import PALETTE

PANEL_INCHES = (3.4, 2.7)  # one column of a journal
DPI = 200

_SETTINGS: Any = {
    "font.size": 8,
    "axes.titlesize": 9,
    "figure.titlesize": 10,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,  # each figure chooses its layout, which `save_figure` then fixes
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=PALETTE),
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "text.parse_math": False,  # a name with two dollar signs is not a formula
    "text.usetex": False,
    "svg.fonttype": "none",  # text stays editable
    "svg.hashsalt": "nervure",  # ids are random without one
}
_FORMATS: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 3}},
    "svg": {"metadata": {"Date": None}},
}
_settings_lock = threading.RLock()  # matplotlib's settings are global


@contextmanager
def styled() -> Iterator[None]:
    """Apply the style to all that is drawn inside. Also a decorator: ``@styled()``."""
    with _settings_lock, mpl.rc_context(_SETTINGS):
        yield


def colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def panels(
    rows: int = 1, columns: int = 1, *, size: tuple[float, float] = PANEL_INCHES, **options: Any
) -> tuple[Figure, Array]:
    """A figure and its (rows, columns) axes, each `size` inches. Call it, and draw, within `styled`."""
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), dpi=DPI, layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def save_figure(figure: Figure, stem: Path, formats: Sequence[str] = ("png", "svg")) -> None:
    """Write ``stem.png`` and ``stem.svg``. The same figure gives the same bytes."""
    with styled(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # names in any script; the SVG keeps them
        # Left to `savefig`, each format would be laid out anew and then drawn twice.
        if engine := figure.get_layout_engine():
            FigureCanvasAgg(figure)
            engine.execute(figure)
            figure.set_layout_engine(None)
        for extension in formats:
            figure.savefig(f"{stem}.{extension}", **_FORMATS[extension])
