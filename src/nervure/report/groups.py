"""Figures of subjects in groups, and of agreement between counts."""

from collections.abc import Sequence
from math import ceil
from textwrap import fill

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from nervure.groups.agreement import Agreement
from nervure.groups.differences import mean_interval
from nervure.groups.subjects import Subjects
from nervure.report.colours import BAND, BLUE, GREY, INK
from nervure.report.dispatch import draw
from nervure.report.findings import sentence_case
from nervure.report.style import colour, panels, styled

_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, so that dots of near values do not hide each other


@styled()
def draw_measures(measures: Sequence[Subjects], groups: Sequence[str]) -> Figure:
    """A panel for each measure: each subject's dot, joined across groups, and each group's mean and 95% interval."""
    present = [group for group in groups if group in measures[0].groups]
    most = 5 if len(present) <= 2 else 3 if len(present) <= 5 else 2
    lines = ceil(len(measures) / most)
    columns = ceil(len(measures) / lines)
    figure, axes = panels(lines, columns, size=(9 / max(columns, most - 1), 2.1))
    for panel, subjects in zip(axes.flat, measures, strict=False):
        dots: dict[str, list[tuple[float, float]]] = {}
        for place, group in enumerate(present):
            rows = np.flatnonzero((subjects.groups == group) & np.isfinite(subjects.values))
            rows = rows[np.argsort(subjects.values[rows], kind="stable")]
            values, places = subjects.values[rows], place - 0.25 + 0.3 * ((np.arange(len(rows)) * _GOLDEN + 0.5) % 1)
            for name, x, y in zip(subjects.individuals[rows], places, values, strict=True):
                dots.setdefault(name, []).append((x, y))
            size = 4 if len(values) < 30 else 2
            panel.plot(places, values, "o", ms=size, mew=0, alpha=0.8, color=colour(groups.index(group)))
            mean, low, high = mean_interval(values)
            panel.plot([place + 0.2] * 2, [low, high], color=INK, lw=1)
            panel.plot(place + 0.2, mean, "_", color=INK, ms=8, mew=1.6)
        panel.add_collection(LineCollection([own for own in dots.values() if own[1:]], color=BAND, lw=0.7, zorder=0))
        slanted = {"rotation": 45, "ha": "right"} if len(present) > 5 else {}
        panel.set_xticks(range(len(present)), [fill(_short(group), 10) for group in present], fontsize=7, **slanted)
        panel.set_xlim(-0.55, len(present) - 0.45)
        _label(panel, subjects)
    for panel in axes.flat[len(measures) :]:
        panel.remove()
    return figure


@styled()
def draw_visits(measures: Sequence[Subjects], groups: Sequence[str]) -> Figure:
    """A line for each subject, over the days of its visits."""
    figure, axes = panels(1, len(measures), size=(3.6, 2.4))
    for panel, subjects in zip(axes.flat, measures, strict=True):
        for group, course in zip(subjects.groups.tolist(), subjects.courses, strict=True):
            panel.plot(*course.T, "o-", ms=3, lw=0.9, alpha=0.75, color=colour(groups.index(group)))
        panel.set_xlabel("day")
        panel.set_ylim(0, 1.15 * panel.get_ylim()[1])
        _label(panel, subjects)
    present = [group for group in groups if group in measures[0].groups]
    lines = [Line2D([], [], color=colour(groups.index(group))) for group in present]
    figure.legend(lines, [*map(_short, present)], loc="outside lower center", ncols=min(len(present), 4))
    return figure


def _short(name: str) -> str:
    return name if len(name) <= 33 else name[:32] + "…"


def _label(panel: Axes, subjects: Subjects) -> None:
    weight = "bold" if subjects.primary else "normal"
    panel.set_title(fill(sentence_case(subjects.measure.label), 24), fontsize=8, loc="left", weight=weight)
    panel.set_ylabel(subjects.measure.unit.replace("°", "degrees"))
    panel.yaxis.set_major_locator(MaxNLocator(4))
    panel.ticklabel_format(axis="y", useOffset=False)


@draw.register
@styled()
def draw_agreement(agreement: Agreement, counted: str = "count") -> Figure:
    """Automatic against manual counts, and Bland and Altman's plot of their differences."""
    figure, ((scatter, gaps),) = panels(1, 2, size=(3.6, 2.7))
    manual, automatic = agreement.manual, agreement.automatic
    style = {"color": BLUE, "alpha": 0.55, "linewidths": 0, "s": 22, "zorder": 3}
    scatter.axline((manual.mean(), manual.mean()), slope=1, color=GREY, ls="--", lw=0.8)
    scatter.scatter(manual, automatic, **style)
    scatter.set(xlabel=f"{counted}, manual", ylabel=f"{counted}, automatic")
    gaps.axhspan(*agreement.limits, color=BAND, alpha=0.5, lw=0, label="95% limits of agreement")
    gaps.axhline(0, color=GREY, ls="--", lw=0.8, label="equal counts")
    gaps.axhline(agreement.bias, color=INK, lw=1, label="bias")
    gaps.scatter((manual + automatic) / 2, automatic - manual, **style)
    gaps.set(xlabel="mean of the two counts", ylabel="automatic − manual")
    for axis in (scatter.xaxis, scatter.yaxis, gaps.xaxis, gaps.yaxis):
        axis.set_major_locator(MaxNLocator(6, integer=True))
    figure.legend(loc="outside lower center", ncols=3)
    return figure
