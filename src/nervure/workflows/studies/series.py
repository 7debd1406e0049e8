"""Spine turnover, from the samples that show one dendrite on several days."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from nervure.core.errors import listing
from nervure.groups.subjects import grouped
from nervure.io.results import read_json
from nervure.io.tables import read_table
from nervure.workflows.studies.analysing import kept_notices, stop_if_disk_full
from nervure.workflows.studies.planning import distinct, safe_name
from nervure.workflows.studies.results import SampleResult, explain
from nervure.workflows.studies.stamps import STAMP, clear_stamp, digest, read_stamp, write_stamp
from nervure.workflows.workers import Workers

TRACKS = "tracks"
_COLUMNS = ("spines_before", "spines_after", "gained", "lost", "turnover", "gained_fraction", "lost_fraction")


def track_all(results: Sequence[SampleResult], out: Path, workers: Workers) -> tuple[list[str], dict[str, str]]:
    """Track each series, and give each sample its turnover since the visit before.

    Returns notes, and why each series that failed did so.
    """
    found, notes = _find_series(results)
    shared = ([a for a, b in zip(s[0].job.row.key, s[-1].job.row.key, strict=True) if a and a == b] for s in found)
    names = distinct(safe_name("_".join(parts)) for parts in shared)
    requests = [digest([(each.job.name, each.job.row.day, each.fingerprint) for each in series]) for series in found]
    stale = [at for at, name in enumerate(names) if read_stamp(out / TRACKS / name, requests[at]) is None]
    tasks = [
        partial(
            _track, {each.job.row.day: each.job.folder for each in found[at]}, out / TRACKS / names[at], requests[at]
        )
        for at in stale
    ]
    failures = {}
    if tasks:  # a worker that made this folder would take it away on failing
        (out / TRACKS).mkdir(exist_ok=True)
    for at, end in workers.completed(tasks):
        if isinstance(error := end.exception(), Exception):
            stop_if_disk_full(error)
            failures[names[stale[at]]] = explain(error).replace(f"{out}/", "")
    for name, series in zip(names, found, strict=True):
        if name not in failures:
            _enter_turnover(series, out / TRACKS / name)
            notes += [f"Tracking {name}: {notice}" for notice in read_json(out / TRACKS / name / STAMP)["notices"]]
    return notes, dict(sorted(failures.items()))


def _find_series(results: Sequence[SampleResult]) -> tuple[list[list[SampleResult]], list[str]]:
    """A series shares its sample name. A subject with one unnamed sample each day is taken for one series too."""
    dated = [
        each
        for each in results
        if (each.status, each.job.row.analysis, each.job.row.source) == ("ok", "spines", "image")
        and not math.isnan(each.job.row.day)
    ]
    found, unclear = [], []
    for subject, own in grouped(dated, lambda each: each.job.row.key._replace(sample="")).items():
        days = {each.job.row.day for each in own}
        is_one = len(days) == len(own) and not any(each.job.row.named for each in own)
        parts = [own] if is_one else grouped(own, lambda each: each.job.row.key.sample).values()
        usable = [part for part in parts if 1 < len(part) == len({each.job.row.day for each in part})]
        found += [sorted(part, key=lambda each: each.job.row.day) for part in usable]
        if len(days) > 1 and not usable:
            unclear.append(subject.name)
    note = (
        f"No turnover for {listing(unclear)}: give the rows that show one dendrite the same name in the column sample."
    )
    return found, [note] * bool(unclear)


def _track(folders: dict[float, Path], out: Path, request: str) -> None:
    from nervure.workflows.tracking import track_folders

    clear_stamp(out)
    with kept_notices() as notices:
        track_folders(folders.values(), out, days=list(folders))
    write_stamp(out, request, notices=[notice.replace(f"{out.parents[1]}/", "") for notice in notices])


def _enter_turnover(series: Sequence[SampleResult], folder: Path) -> None:
    table = read_table(folder / "turnover.csv", _COLUMNS)
    columns = {name: table.numbers(name, missing=True).tolist() for name in _COLUMNS}
    for at, each in enumerate(series):
        each.series = folder.name
        if at:
            own = {name: column[at - 1] for name, column in columns.items()}
            watched, interval = (
                own["spines_before"] + own["spines_after"],
                each.job.row.day - series[at - 1].job.row.day,
            )
            each.values |= own | {"spines_watched": watched, "interval_days": interval}
