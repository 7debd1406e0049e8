"""Every function of the `nervure` namespace at three sizes: `python benchmarks/functions.py [FAMILY...]`.

The families are images, trees, spines, skin, points, models and studies. Each makes an input of a given scale, from
phantoms and simulations that played no part in development, and returns the calls on it by the function's name.
"""

import contextlib
import inspect
import logging
import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import print_table, time_and_memory

import nervure as nv
from nervure.io.tables import write_table
from nervure.models import Markov, Poisson, TwoStep, simulate_study
from nervure.phantoms import Tissue, random_tree, skin_phantom, spiny_phantom, spiny_series
from nervure.spines import SpineShapes, TimePoint
from nervure.workflows import measure_file

SCALES = (1, 10, 100)
TREES = TwoStep(trunk_shape=4, trunk_scale=4, kappa=1.2, twig_shape=3, twig_scale=3, size_mean=3, size_dispersion=4)
DEPTHS = Markov(gamma=2, hard_core=1, radius=10, half_height=4)
BASES = Poisson(0.00025)


def images(scale):
    size, voxel = (40 * np.sqrt(scale), 40 * np.sqrt(scale), 20), (0.3, 0.3, 0.8)
    tree = random_tree(size, tips=4 * scale, rng=911)

    def render():
        return nv.render(tree, voxel, bounds=((0, 0, 0), size), beading=0.5, debris=2, rng=912)

    image = render()
    nv.write_image("one.tif", image)
    nv.write_image("two.tif", [image, image])
    return {
        "render": render,
        "write_image": lambda: nv.write_image("one.tif", image),
        "open_image": lambda: nv.open_image("one.tif"),
        "read_image": lambda: nv.read_image("one.tif"),
        "read_channels": lambda: nv.read_channels("two.tif"),
        "trace": lambda: nv.trace(image),
        "trace, thinning": lambda: nv.trace(image, method="thinning"),
        "critical_points": lambda: nv.critical_points(image, threshold=200, sigma=0.5),
    }


def trees(scale):
    count, rng = 10_000 * scale, np.random.default_rng(913)
    # Every 50 nodes a branch starts from any earlier node.
    parents = np.arange(count) - 1
    parents[50::50] = rng.integers(np.arange(50, count, 50))
    shape = nv.Forest(np.zeros((count, 3)), np.ones(count), np.full(count, 3), parents)
    headings = rng.normal(0, 0.3, (3, count // 50)).repeat(50, axis=1) + rng.normal(0, 0.1, (3, count))
    forest = nv.Forest(np.column_stack([*map(shape.accumulate, headings)]), shape.radii, shape.kinds, parents)

    def fresh():  # a forest remembers what was worked out about it
        return nv.Forest(forest.positions, forest.radii, forest.kinds, parents)

    nv.write_swc("tree.swc", forest)
    measure_file(Path("tree.swc"), Path("measured"))
    return {
        "write_swc": lambda: nv.write_swc("tree.swc", fresh()),
        "read_swc": lambda: nv.read_swc("tree.swc"),
        "read_trace": lambda: nv.read_trace("measured"),
        "measure": lambda: nv.measure(fresh()),
        "plot, a forest": lambda: nv.plot(forest).savefig("figure.png"),
    }


def spines(scale):
    voxel = (0.1, 0.1, 0.5)
    stack = nv.Image(np.tile(spiny_phantom(voxel, tissue=Tissue(size=(10, 10, 6)), rng=914).image.pixels, scale), voxel)
    # Tracking needs only the true tips, so the voxels are huge.
    length = 15 * scale
    days = spiny_series(
        (5, 5, 5), 3, tissue=Tissue(size=(length, length / 3 + 10, 30), bend=0.3 / length**0.5), rng=914
    )
    tips = [dict(zip(("tip_x_um", "tip_y_um", "tip_z_um"), day.spines.tips.T, strict=True)) for day in days]
    times = [TimePoint(SpineShapes.from_columns(own), 5.0, day.backbone) for own, day in zip(tips, days, strict=True)]
    return {"find_spines": lambda: nv.find_spines(stack), "track_spines": lambda: nv.track_spines(times)}


def skin(scale):
    side = 35 * np.sqrt(scale)
    channels = skin_phantom((0.5, 0.5, 1.5), (side, side, 70), rng=915).channels
    return {"analyse_skin": lambda: nv.analyse_skin(channels["nerves"], membrane=channels["membrane"])}


def points(scale):
    side, r = 1000 * np.sqrt(scale), np.linspace(0, 25, 65)
    box = nv.Box((0, 0, 0), (side, side, 50))
    pattern = nv.PointPattern(box.uniform(10_000 * scale, np.random.default_rng(916)), box)
    nv.write_points(Path(), pattern)
    return {
        "write_points": lambda: nv.write_points(Path(), pattern),
        "read_points": lambda: nv.read_points("points.csv"),
        "k_function": lambda: nv.k_function(pattern, r),
        "k_function, cylindrical": lambda: nv.k_function(pattern, r, axis="z"),
        "l_function, isotropic": lambda: nv.l_function(pattern, r, correction="isotropic"),
        "pair_correlation": lambda: nv.pair_correlation(pattern, r),
        "plot, a pattern": lambda: nv.plot(pattern).savefig("figure.png"),
    }


def models(scale):
    window = nv.Box((0, 0, 0), (320, 432, 50))
    made = simulate_study(TREES, DEPTHS, samples=2, subjects=4 * scale, window=window, bases=BASES, rng=917).study
    half = len(made) // 2
    study = nv.Study({key._replace(group="ab"[i < half]): each for i, (key, each) in enumerate(made.patterns.items())})
    ends, fitted = study.of_kind("end"), nv.fit(study, "two-step")
    summary, wide = nv.summarize(ends, rng=0), nv.Box((0, 0, 0), (1600 * scale, 432, 50))
    nv.write_model("model.json", fitted)
    network = nv.Box((0, 0, 0), (*[42 * np.sqrt(scale)] * 2, 50))
    return {
        "summarize": lambda: nv.summarize(ends, rng=0),
        "summarize, J": lambda: nv.summarize(ends, nv.Statistic("J"), rng=0),
        "compare": lambda: nv.compare(ends, rng=0),
        "plot, a summary": lambda: nv.plot(summary).savefig("figure.png"),
        "fit, two-step": lambda: nv.fit(study, "two-step"),
        "fit, thomas": lambda: nv.fit(study, "thomas"),
        "fit, markov": lambda: nv.fit(study, "markov"),
        "write_model": lambda: nv.write_model("model.json", fitted),
        "read_model": lambda: nv.read_model("model.json"),
        "simulate": lambda: nv.simulate(TREES, DEPTHS, window=wide, bases=BASES, rng=0),
        "reconstruct": lambda: nv.reconstruct(3, 115, 14, window=network, rng=0),
    }


def studies(scale):
    for number in range(scale):
        tree = random_tree((30, 30), tips=4, branch_length=8, rng=number)
        nv.write_image(f"{number}.tif", nv.render(tree, (0.4, 0.4), rng=number))
    rows = {"file": [f"{number}.tif" for number in range(scale)], "subject": [f"s{number}" for number in range(scale)]}
    write_table("sheet.csv", rows | {"group": (["a", "b"] * scale)[:scale], "analysis": ["trace"] * scale})
    return {"run_study": lambda: nv.run_study("sheet.csv", tempfile.mkdtemp(dir="."))}


FAMILIES = {family.__name__: family for family in (images, trees, spines, skin, points, models, studies)}


def measured(family):
    """Each call's seconds and MB at each scale."""
    results = {}
    for scale in SCALES:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            for name, call in family(scale).items():
                if scale == SCALES[0]:
                    call()  # compiles and imports
                results.setdefault(name, []).append(time_and_memory(call))
    return results


def row(name, sizes):
    function, comma, variant = name.partition(",")
    cells = [cell for seconds, peak in sizes for cell in (f"{float(f'{1000 * seconds:.3g}'):,g}", round(peak))]
    return [f"`{function}`{comma}{variant}", *cells, f"{sizes[2][0] / sizes[1][0]:.1f}×"]


if __name__ == "__main__":
    logging.disable()
    results = {name: sizes for family in sys.argv[1:] or FAMILIES for name, sizes in measured(FAMILIES[family]).items()}
    header = ["function", "small: ms", "MB", "large: ms", "MB", "10 × large: ms", "MB", "growth"]
    print_table(header, [row(name, sizes) for name, sizes in results.items()])
    if not sys.argv[1:]:
        public = {name for name in nv.__all__ if inspect.isfunction(getattr(nv, name))}
        if missing := public - {name.partition(",")[0] for name in results}:
            sys.exit(f"not timed: {', '.join(sorted(missing))}")
