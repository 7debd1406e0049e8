"""Skin analysis against phantoms: python benchmarks/skin.py [accuracy] [dim] [stress] [loop] [speed]

Development used other seeds than these, and only settings within the usual ranges of `random_skin_phantom`.
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment
from timing import print_table, run_command

from nervure.core.errors import InputError
from nervure.imaging.sampling import sample
from nervure.io.points import read_points
from nervure.io.tiff_writer import write_image
from nervure.models import Markov, TwoStep, fit
from nervure.phantoms.skin import DRY_OBJECTIVE, FORMS, Skin, random_skin_phantom, skin_phantom
from nervure.skin.analysis import analyse_skin
from nervure.skin.stains import separate_stains
from nervure.workflows.skin import SkinOptions, skin_images

SEED = 60427
BEYOND = 0.25  # the share of a phantom's settings that lie outside the ranges of development
TOLERANCE = 3.0  # µm
KINDS = ("base", "end", "first-branch")


def analyse(phantom, junction="membrane"):
    """Analyse a phantom as a user would who has a membrane channel, a mask, or neither."""
    given = {"epidermis": phantom.mask} if junction == "mask" else {}
    if "red" in phantom.channels:
        nerves, counterstain = separate_stains(list(phantom.channels.values()))
        return analyse_skin(nerves, counterstain=counterstain, **given)
    membrane = phantom.channels["membrane"] if junction == "membrane" else None
    return analyse_skin(phantom.channels["nerves"], membrane=membrane, **given)


def attempt(phantom, junction="membrane"):
    """The result, or None if the image is refused or gives no density."""
    try:
        result = analyse(phantom, junction)
    except InputError:
        return None
    return result if np.isfinite(result.density) else None


def off_junction(phantom, result):
    """The share of the junction that lies over 4 µm from the true one, or faces the wrong way."""
    junction, angle = result.epidermis.junction, np.radians(phantom.skin.angle)
    under, over = (sample(phantom.mask, junction.points + rise * junction.normals) > 0.5 for rise in (-4, 4))
    return (under | ~over).mean() if junction.direction @ [np.sin(angle), -np.cos(angle), 0] > 0 else 1.0


def match(true, found):
    """The rows of as many one-to-one pairs within the tolerance as can be made."""
    gaps = np.linalg.norm(true.points[:, None] - found.points[None], axis=2)
    rows, columns = linear_sum_assignment(np.where(gaps <= TOLERANCE, gaps, 1e6))
    near = gaps[rows, columns] <= TOLERANCE
    return rows[near], columns[near]


def tally(phantom, result):
    """Matched, true and found points of each kind; then the matched ends whose tree has the matching base."""
    counts, trees = [], {}
    for kind in KINDS:
        true, found = phantom.truth.of_kind(kind), result.points.of_kind(kind)
        rows, columns = match(true, found)
        counts += [len(rows), len(true), len(found)]
        trees[kind] = list(zip(true.marks["tree"][rows], found.marks["tree"][columns], strict=True))
    return np.array([*counts, sum(pair in trees["base"] for pair in trees["end"])])


def scores(tallies):
    """F1 of each kind, and the share of matched ends on the right tree, pooled over phantoms."""
    total = np.sum(tallies, axis=0)
    return [2 * total[k] / max(total[k + 1] + total[k + 2], 1) for k in (0, 3, 6)] + [total[9] / max(total[3], 1)]


HEADER = ["Phantoms", "Crossings", "Count error", "Bias", "r", "Base F1", "End F1", "First branch F1", "Right tree"]


def row(name, tallies):
    true, found = np.array(tallies)[:, 1:3].T
    error, bias = np.abs(found - true).sum() / true.sum(), found.sum() / true.sum() - 1
    r = f"{np.corrcoef(true, found)[0, 1]:.3f}" if len(true) > 4 else ""
    return [name, len(true), true.sum(), f"{error:.1%}", f"{bias:+.1%}", r, *(f"{s:.2f}" for s in scores(tallies))]


def accuracy():
    counts = {"above": 32, "section": 8, "section-2d": 20, "bright-field": 20}
    tallies, others, extents = {form: [] for form in FORMS}, {"mask": [], "autofluorescence": []}, []
    for form, count in counts.items():
        for seed in range(count):
            phantom = random_skin_phantom(form, [SEED, FORMS.index(form), seed], beyond=BEYOND)
            if not (result := attempt(phantom)):
                print(f"Refused: {form} {seed}")
                continue
            tallies[form].append(tally(phantom, result))
            extents.append(result.extent * (1e6 if form == "above" else 1e3) / phantom.extent - 1)
            if form != "bright-field" and seed % 4 == 0:
                for junction, found in others.items():
                    if result := attempt(phantom, junction):
                        found.append(tally(phantom, result))
                    else:
                        print(f"Refused: {form} {seed}, junction from {junction}")
    groups = {
        **tallies,
        "all stacks": tallies["above"] + tallies["section"],
        "all": [each for some in tallies.values() for each in some],
        **{f"junction from {name}": some for name, some in others.items()},
    }
    print_table(["Form", *HEADER], [row(name, some) for name, some in groups.items()])
    print(f"Junction length or area: {np.abs(extents).mean():.1%} off on average, {np.abs(extents).max():.1%} at most")
    forms = [*FORMS * 2, *FORMS[2:] * 6]
    bare = [attempt(random_skin_phantom(form, [SEED, 9, n], density=0, beyond=BEYOND)) for n, form in enumerate(forms)]
    crossings = [len(result.bases) if result else "refused" for result in bare]
    print(f"Crossings in {len(bare)} phantoms of denervated skin: {crossings}\n", flush=True)


def dim():
    rows = []
    for photons in (30, 10, 4, 2):
        phantoms = [random_skin_phantom("section-2d", [SEED, 12, n], photons=photons, beyond=BEYOND) for n in range(12)]
        for junction in ("membrane", "autofluorescence"):
            pairs = [(phantom, result) for phantom in phantoms if (result := attempt(phantom, junction))]
            if not pairs:
                rows.append([photons, junction, 0, *[""] * len(HEADER)])
                continue
            worst = max(off_junction(*pair) for pair in pairs)
            rows.append([photons, *row(junction, [tally(*pair) for pair in pairs]), f"{worst:.1%}"])
    print_table(["Photons", "Junction from", *HEADER, "Junction off, at worst"], rows)


def stress():
    rows = []
    for photons, density in [(100, 400), (30, 400), (10, 400), (4, 400), (30, 150), (30, 1000), (30, 2000)]:
        skin, optics = Skin(density=density), replace(DRY_OBJECTIVE, photons=photons)
        phantoms = (
            skin_phantom((0.6, 0.6, 1.25), (190, 190, 60), skin=skin, microscope=optics, rng=[SEED, 10, seed])
            for seed in range(3)
        )
        rows.append([photons, *row(density, [tally(phantom, analyse(phantom)) for phantom in phantoms])])
    print_table(["Photons", "Per mm²", *HEADER], rows)


def loop():
    """Model, phantom, TIFF file, the skin workflow, its tables, and the fit."""
    rows = []
    for name, trees in {"large": TwoStep(5, 3, 1, 4, 3.5, 3.4, 6), "small": TwoStep(4, 2.5, 0.5, 5, 2, 2.3, 6)}.items():
        skin = Skin(density=350, trees=trees, depths=Markov(gamma=1.4, hard_core=2, radius=10, half_height=4))
        with tempfile.TemporaryDirectory() as home:
            files = [Path(home, f"{seed}.tif") for seed in range(3)]
            for seed, file in enumerate(files):
                phantom = skin_phantom((0.65, 0.65, 1.25), (320, 432, 60), skin=skin, rng=[SEED, len(rows), seed])
                write_image(file, list(phantom.channels.values()))
            skin_images(files, Path(home, "out"), SkinOptions(junction_channel=2))
            fitted = fit(read_points(Path(home, "out")), "two-step").model
        for measure, value in {
            "trunk length, µm": lambda model: model.trunk_shape * model.trunk_scale,
            "twig length, µm": lambda model: model.twig_shape * model.twig_scale,
            "ends per tree": lambda model: model.size_mean,
        }.items():
            rows.append([name, measure, float(value(trees)), value(fitted), f"{value(fitted) / value(trees) - 1:+.0%}"])
    print_table(["Trees", "Mean", "Model", "Fitted", "Error"], rows)


def speed():
    stack = skin_phantom((0.35, 0.35, 1.2), (358, 358, 58.8), skin=Skin(thickness=32), rng=SEED)
    section = Skin(density=200, thickness=55, waviness=5, bend=15)
    slide = skin_phantom((0.25, 0.25), (3000, 500), geometry="section", skin=section, bright_field=True, rng=SEED)
    rows = []
    with tempfile.TemporaryDirectory() as home:
        for name, phantom, options in [("stack", stack, ["--junction-channel", 2]), ("bright-field", slide, [])]:
            file, channels = Path(home, f"{name}.tif"), list(phantom.channels.values())
            write_image(file, channels, rgb=not options)
            # A fresh process starts the command, since a child's peak memory begins at its parent's.
            command = [sys.executable, "-m", "nervure", "skin", file, "-o", Path(home, "out"), *options]
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                runs = [pool.submit(run_command, *command).result() for _ in range(2)]
            rows.append([name, " × ".join(map(str, (len(channels), *channels[0].pixels.shape))), *min(runs)])
    print_table(["Image", "Size", "Seconds", "GB"], rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["accuracy", "dim", "stress", "loop", "speed"]:
        {"accuracy": accuracy, "dim": dim, "stress": stress, "loop": loop, "speed": speed}[part]()
