"""How soon an edit shows, and how edits outlast a new analysis.

python benchmarks/review.py accuracy
xvfb-run -s "-screen 0 1400x900x24" python benchmarks/review.py speed     # or on a desktop
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from timing import DATA, print_table

import nervure as nv
from nervure.edits import AddSpine, Cut, DeleteSpine, Editor, Join, Unfit, apply_edits, brightest_path
from nervure.edits.editor import forest_of
from nervure.edits.forests import locate
from nervure.edits.places import gaps
from nervure.workflows.corrections import apply_corrections
from nervure.workflows.review import Review
from nervure.workflows.spines import spines_file
from nervure.workflows.tracing import trace_file

FIELD = DATA / "large" / "field_t0.tif"
REPEATS = 10


def speed(kept):
    import napari
    from napari.qt import get_qapp

    from nervure.viewer.window import open_review

    for analyse, name in [(spines_file, "spines"), (trace_file, "trace")]:
        if not (kept / name).exists():
            analyse(FIELD, kept / name)
    viewer, rng, rows = napari.Viewer(), np.random.default_rng(0), []
    viewer.window.resize(1400, 900)

    def clock(label, action, prepare=lambda: (), repeats=REPEATS):
        """From the click to the layers and the panel being up to date. Painting them follows, and is napari's."""
        times, refused = [], 0
        while len(times) < repeats and refused < 5 * repeats:
            arguments = prepare()
            wall, cpu = time.perf_counter(), time.process_time()
            if action(*arguments) is False:
                refused += 1
                continue
            times.append((time.perf_counter() - wall, time.process_time() - cpu))
        get_qapp().processEvents()
        rows.append([label, len(times), *np.median(times, axis=0).tolist(), *np.max(times, axis=0).tolist()])

    def tool(name, places):
        def prepare():
            control.choose(next(each for each in panel.tools if each.name == name))
            *earlier, last = (place[::-1] for place in places())
            for place in earlier:
                control.attempt(control.click, place)
            return control.click, last

        clock(f"{kind}: {name.lower()}", control.attempt, prepare)

    def head():
        return rng.choice(control.current.result.shapes.heads)

    def node():
        return rng.choice(forest_of(control.current.result).positions)

    def span():
        """A place on the trace, and another 5 to 40 µm from it."""
        turn, start = rng.uniform(0, 2 * np.pi), node()
        return [start, start + rng.uniform(5, 40) * np.array([np.cos(turn), np.sin(turn), 0])]

    panel = open_review(Review(kept / "spines"), viewer)
    control = panel.controller
    for kind in ("spines", "trace"):
        clock(f"{kind}: open", panel.start, lambda kind=kind: [Review(kept / kind)], 1)
        if kind == "spines":
            clock("spines: slider", panel.conciseness.setValue, lambda: [int(rng.integers(0, 120))])
            panel.conciseness.setValue(65)
            tool("Add", lambda: [head() + np.array([1.2, 1.2, 0])])
            tool("Delete", lambda: [head()])
            tool("Move", lambda: [start := head(), start + np.array([0.4, 0, 0])])
            tool("Class", lambda: [head()])
            clock("spines: least certain", panel.doubtful.click)
            clock("spines: verdict and next", panel.keep.click)
            viewer.reset_view()
        for name in ("Cut", "Set root", "Delete branch"):
            tool(name, lambda: [node()])
        tool("Join", span)
        clock(f"{kind}: undo", panel.record.undo.click)
        clock(f"{kind}: save", panel.save, repeats=1)
        (kept / kind / "corrections.json").unlink()
        apply_corrections(kept / kind)
    print_table(["Action", "Times", "Median, s", "Median CPU, s", "Longest, s", "Longest CPU, s"], rows)
    viewer.close()


def noisier(image, rng):
    """With as much noise again as the background has."""
    noise = 1.48 * np.median(np.abs(np.diff(image.pixels.astype(float), axis=-1))) / np.sqrt(2)
    return replace(image, pixels=image.pixels + rng.normal(0, noise, image.shape))


def spine_edits(rng):
    """Delete a fifth of the spines and add the labelled tips that were missed; then analyse a noisier copy."""
    counts = dict.fromkeys(["deletions", "listed", "back", "bystanders", "additions", "unfit", "doubled"], 0)
    for path in sorted((DATA / "spines3d").glob("*_t[03].tif")):
        image = nv.read_image(path)
        first, second = nv.find_spines(image), nv.find_spines(other := noisier(image, rng))
        heads = first.shapes.heads
        gone = rng.random(len(heads)) < 0.2
        tips = pd.read_csv(path.with_suffix(".spines.csv"))[["tip_x_um", "tip_y_um", "tip_z_um"]].to_numpy()
        missed = [tip for tip in tips if gaps(heads, tip).min() > 1.2]
        corrected = apply_edits(second, [*map(DeleteSpine, heads[gone]), *map(AddSpine, missed)], other)
        final = corrected.result
        # A spine of the new analysis is taken for the first one's that is nearest to it, within 1 µm.
        nearest = np.array([gaps(heads, head) for head in final.candidates.heads])
        owner, known = nearest.argmin(axis=1), nearest.min(axis=1) <= 1
        by_person = final.candidates.heads[final.verdicts > 0]
        by_model = final.candidates.heads[final.selected & (final.verdicts == 0)]
        counts["deletions"] += int(gone.sum())
        counts["listed"] += sum(index < gone.sum() for index in corrected.unfit)
        counts["back"] += int((final.selected & (final.verdicts == 0) & known & gone[owner]).sum())
        counts["bystanders"] += int(((final.verdicts < 0) & known & ~gone[owner]).sum())
        counts["additions"] += len(missed)
        counts["unfit"] += sum(index >= gone.sum() for index in corrected.unfit)
        counts["doubled"] += sum(gaps(by_model, head).min() <= 0.5 for head in by_person)
    labels = [
        "Spines deleted",
        "… listed as no longer fitting",
        "… counted again by the new analysis",
        "Other spines deleted in their place",
        "Spines added",
        "… listed as no longer fitting",
        "… counted twice (another spine within 0.5 µm)",
    ]
    print_table(["After a new analysis", "Count"], zip(labels, counts.values(), strict=True))


def joins(rng):
    """Cut gold traces, click 5 µm to either side, and compare the brightest path with the gold between."""
    errors, ratios, mended = [], [], []
    for path in sorted((DATA / "traces3d").glob("*.tif")):
        image, gold = nv.read_image(path), nv.read_swc(path.with_suffix(".swc"))
        along, traced = gold.accumulate(gold.steps), nv.trace(image)
        for start in rng.choice(np.flatnonzero(along > 15), 10):
            way = [start]
            while along[start] - along[way[-1]] < 10:
                way.append(gold.parents[way[-1]])
            line = brightest_path(image, *gold.positions[[start, way[-1]]])
            own = gold.select(np.array(way))
            errors.append(max(locate(own, point, np.inf).gap for point in line))
            ratios.append(np.linalg.norm(np.diff(line, axis=0), axis=1).sum() / own.length)
        along = traced.accumulate(traced.steps)
        for start in rng.choice(np.flatnonzero(along > 15), 10):
            way, editor = [start], Editor(traced, image)
            while along[start] - along[way[-1]] < 4:
                way.append(traced.parents[way[-1]])
            try:
                editor.do(Cut(traced.positions[way[len(way) // 2 :][:2]].mean(axis=0)))
                editor.do(Join(brightest_path(image, *traced.positions[[start, way[-1]]])))
                mended.append(abs(editor.current.result.length - traced.length))
            except Unfit:
                mended.append(np.inf)
    print_table(
        ["Joins", "Trials", "Median", "90th percentile"],
        [
            [label, len(values), *np.quantile(values, [0.5, 0.9], method="nearest").tolist()]
            for label, values in {
                "Farthest from the gold trace, µm": errors,
                "Length over the gold's": ratios,
                f"Change in length by a cut and a join, µm ({np.isinf(mended).sum()} refused)": mended,
            }.items()
        ],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["speed", "accuracy"])
    parser.add_argument("--keep", type=Path, help="a folder in which the analyses of the large field are kept")
    arguments = parser.parse_args()
    if arguments.part == "accuracy":
        spine_edits(np.random.default_rng(0))
        joins(np.random.default_rng(0))
    else:
        with tempfile.TemporaryDirectory() as temporary:
            speed(arguments.keep or Path(temporary))
