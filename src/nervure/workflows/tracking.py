"""Result folders of several time points to tracks and turnover."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path

import numpy as np

from nervure.core.errors import InputError, listing
from nervure.io.corrected import current_result, included, sample_of
from nervure.io.corrections import read_links
from nervure.io.networks import SPINES
from nervure.io.results import SUMMARY, provenance, result_folder, write_json
from nervure.io.tables import write_table
from nervure.io.time_points import read_time_point
from nervure.io.traces import DIGITS
from nervure.report.style import save_figure
from nervure.report.tracks import draw_tracks
from nervure.spines.tracking import track_spines
from nervure.spines.tracks import Link, Tracks
from nervure.workflows.names import unique_names

logger = logging.getLogger(__name__)


def track_folders(
    folders: Iterable[str | PathLike[str]],
    out: str | PathLike[str],
    *,
    days: Sequence[float] | None = None,
    links: Iterable[Link] = (),
) -> Tracks:
    """Track the spines of result folders, and write tracks.csv, turnover.csv, a figure and summary.json to `out`.

    Folders are taken in the order of their `days`, or else as given. Those excluded in review are left out, and
    `links` count the others in that order. They overrule the links made in review.
    """
    paths = [sample_of(Path(folder)) for folder in folders]
    names = unique_names(paths)
    order = [k for k in _order(paths, names, days) if included([paths[k]])]
    links = (*read_links([paths[k] for k in order]), *links)
    times = [read_time_point(paths[k], name=names[k], day=None if days is None else days[k]) for k in order]
    tracks = track_spines(times, links=links)
    if tracks.unmatched:
        logger.warning("%d of the given links name no spine, and were left out.", len(tracks.unmatched))

    turnover = tracks.turnover()
    rates = turnover["turnover"][np.isfinite(turnover["turnover"])]
    inputs = {f"spines_{number}": current_result(paths[k]) / SPINES for number, k in enumerate(order, 1)}
    options = {"days": None if days is None else [days[k] for k in order], "links": [asdict(link) for link in links]}
    summary = {
        "tracks": len(tracks),
        "mean_turnover": rates.mean() if len(rates) else None,
        "survival": tracks.survival()[-1],
        "time_points": [
            {"name": time.name, "day": time.day, "spines": (time.bits > 0).sum(), "unconfirmed": unconfirmed}
            for time, unconfirmed in zip(times, tracks.unconfirmed, strict=True)
        ],
        "unmatched_links": [asdict(link) for link in tracks.unmatched],
        "provenance": provenance("track", inputs, options),
    }
    with result_folder(Path(out), "track") as staging:
        write_table(staging / "tracks.csv", tracks.columns(), digits=DIGITS)
        write_table(staging / "turnover.csv", turnover, digits=DIGITS)
        save_figure(draw_tracks(tracks), staging / "tracks")
        write_json(staging / SUMMARY, summary)
    return tracks


def _order(paths: Sequence[Path], names: list[str], days: Sequence[float] | None) -> list[int]:
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("a folder is named twice; name each time point once")
    if days is not None:
        if len(days) != len(paths) or len(set(days)) < len(days):
            raise InputError(f"give a different day for each of the {len(paths)} folders, not {listing(days)}")
        return sorted(range(len(paths)), key=days.__getitem__)
    # A shell's * puts day10 before day2.
    padded = [re.sub(r"\d+", lambda number: number[0].zfill(20), name) for name in names]
    if names == sorted(names) and padded != sorted(padded):
        raise InputError(
            f"{listing(names)} are in the order of the alphabet, not of their numbers; reorder them, or give --days"
        )
    return list(range(len(paths)))
