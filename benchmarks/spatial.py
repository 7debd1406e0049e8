"""Point-pattern statistics beside R's spatstat, on the same points and distances.

python benchmarks/spatial.py [speed] [memory] [accuracy]
"""

import json
import logging
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from timing import DATA, best_time, print_table, run_command

import nervure as nv
from nervure.core.network import NetworkPattern
from nervure.spatial import Statistic, check, compare, pair_correlation

# Each side's time is its best call. A first call warms R up where that is cheap.
R_CLOCK = """
suppressMessages(library(spatstat))
best <- function(f, repeats) {
  if (repeats > 1) suppressWarnings(f())
  once <- function() {  # R has one thread, so its CPU time, known to 1 ms, is what an idle machine would take
    cpu <- sum(proc.time()[1:2]); start <- Sys.time(); suppressWarnings(f())
    min(as.numeric(Sys.time() - start, units="secs"), sum(proc.time()[1:2]) - cpu + 0.002)
  }
  cat(min(replicate(repeats, once())))
}
points <- function(file, d) matrix(readBin(file, "double", file.size(file) / 8), ncol=d, byrow=TRUE)
planar <- function(file) {p <- points(file, 2); ppp(p[, 1], p[, 2], check=FALSE)}
solid <- function(file) {p <- points(file, 3); pp3(p[, 1], p[, 2], p[, 3], box3())}
"""
DISTANCES = 65


def cases(folder):
    """Name, nervure's call, R's set-up, R's call, and the number of repeats."""
    rng = np.random.default_rng(0)

    def uniform(count, ndim, reach):
        pattern = nv.PointPattern(rng.random((count, ndim)), nv.Box([0] * ndim, [1] * ndim))
        pattern.points.tofile(file := folder / f"{count}-{ndim}-{rng.integers(10**9)}")
        setup = f'X <- {"planar" if ndim == 2 else "solid"}("{file}"); r <- seq(0, {reach}, length={DISTANCES})'
        return pattern, np.linspace(0, reach, DISTANCES), setup

    for ndim in (2, 3):
        for count, repeats in [(100, 200), (1000, 200), (10_000, 3), (100_000, 1)]:
            # spatstat's own default: a quarter of the side, or less where that holds over 1,000 neighbours.
            reach = round(min(0.25, (1000 / count / (np.pi if ndim == 2 else 4 * np.pi / 3)) ** (1 / ndim)), 3)
            pattern, r, setup = uniform(count, ndim, reach)
            call = "Kest(X, r=r" if ndim == 2 else f"K3est(X, rmax={reach}, nrval={DISTANCES}"
            name = f"K, {ndim}D, {count:,} points, r to {reach}"
            yield name, lambda p=pattern, r=r: nv.k_function(p, r), setup, f'{call}, correction="translation")', repeats
    for count, repeats in [(100, 200), (1000, 3), (3000, 1)]:
        pattern, r, setup = uniform(count, 2, 0.25)
        name, call = f"Pair correlation, {count:,} points", 'pcf(X, r=r, correction="translation")'
        yield name, lambda p=pattern, r=r: pair_correlation(p, r), setup, call, repeats

    vertices, edges, spines = (
        pd.read_csv(DATA / f"patterns/dendrite_{p}.csv") for p in ("vertices", "edges", "spines")
    )
    dendrite = NetworkPattern.on(nv.Graph(vertices[["x", "y"]], edges[["from", "to"]] - 1), spines[["x", "y"]])
    yield (
        "Network K, 566 spines",
        lambda: nv.k_function(dendrite, np.linspace(0, 50, DISTANCES)),
        "X <- unmark(dendrite)",
        f"linearK(X, r=seq(0, 50, length={DISTANCES}))",
        1,
    )
    pattern, r, setup = uniform(100, 2, 0.25)
    yield (
        "Envelope of L, 100 points, 2,499 simulations",
        lambda: check(pattern, Statistic("L", r), rng=0),
        setup,
        'envelope(X, Lest, r=r, correction="translation", nsim=2499, fix.n=TRUE, global=TRUE, verbose=FALSE)',
        1,
    )
    study = nv.io.read_points(DATA / "patterns/pyramidal.csv", windows=DATA / "patterns/pyramidal_windows.csv")
    large = nv.Study({key: pattern for key, pattern in study.patterns.items() if len(pattern) >= 20})
    statistic = Statistic("K", np.linspace(0, 0.25, 129), "isotropic")
    yield (
        "Studentised test, 26 patterns, 999 permutations",
        lambda: compare(large, statistic, method="studentised", permutations=999, rng=0),
        "",
        "studpermu.test(pyramidal, Neurons ~ group, nperm=999)",
        1,
    )


def speed(only=""):
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, ours, setup, call, repeats in cases(Path(folder)):
            if only in name:
                script = f"{R_CLOCK}\n{setup}\nbest(function() {call}, {repeats})"
                theirs = float(subprocess.run(["Rscript", "-"], input=script, text=True, stdout=-1, check=True).stdout)
                seconds = best_time(ours, max(repeats, 2))
                rows.append([name, f"{1e3 * seconds:,.2f}", f"{1e3 * theirs:,.1f}", f"{theirs / seconds:.0f}×"])
    print_table(["Job", "nervure (ms)", "spatstat (ms)", "Ratio"], rows)


def memory():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for ndim in (2, 3):
            table, window = Path(folder, "ends.csv"), ",".join(["0,1000"] * ndim)
            points = np.random.default_rng(0).random((10**6, ndim)) * 1000
            np.savetxt(table, points, "%.17g", ",", header=",".join("xyz"[:ndim]), comments="")
            command = [sys.executable, "-m", "nervure", "summarize", table, "--window", window, "-o", f"{folder}/out"]
            seconds, peak = run_command(*command)
            rows.append([f"{ndim}D", seconds, round(peak * 1000)])
    print_table(["`nervure summarize`, a million points", "Seconds", "Peak MB"], rows)


def accuracy():
    """The largest difference from R's stored values, as a share of each curve's largest value."""
    windows, rows = json.loads((DATA / "patterns/windows.json").read_text()), []
    planar = {
        name: nv.PointPattern(
            pd.read_csv(DATA / f"patterns/{name}.csv")[["x", "y"]],
            nv.Box(*zip(windows[name]["xrange"], windows[name]["yrange"], strict=True)),
        )
        for name in ("amacrine", "cells", "redwood", "spruces")
    }
    for prefix, function, correction, column in [
        ("K", nv.k_function, "translation", "trans"),
        ("K", nv.k_function, "isotropic", "iso"),
        ("K", nv.k_function, "border", "border"),
        ("pcf", pair_correlation, "translation", "trans"),
        ("G", nv.spatial.g_function, "border", "rs_exact"),
        ("F", nv.spatial.f_function, "border", "rs"),
    ]:
        errors = []
        for name, pattern in planar.items():
            table = pd.read_csv(DATA / f"reference/{prefix}_{name}.csv")[1:]
            values = function(pattern, table.r, correction=correction).values
            errors.append(np.abs(values - table[column]).max() / table[column].max())
        rows.append([f"{prefix}, {correction}", f"{max(errors):.0e}"])
    print_table(["Function", "Largest difference"], rows)


if __name__ == "__main__":
    logging.disable()
    for part in sys.argv[1:] or ["accuracy", "speed", "memory"]:
        {"accuracy": accuracy, "speed": speed, "memory": memory}[part]()
