"""Studies: false claims, recovery from kills, reruns, throughput, large volumes and the demo.

python benchmarks/study.py level | pairs | kills       # accuracy
python benchmarks/study.py speed                       # demo, throughput and rerun
python benchmarks/study.py large                       # needs 3 GB of disk
"""

import argparse
import logging
import multiprocessing
import os
import resource
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import tifffile
from timing import DATA, print_table, run_command

import nervure as nv
from nervure.groups.differences import contrast
from nervure.groups.family import adjust, compare_measures, group_pairs
from nervure.groups.measures import Stratum
from nervure.groups.subjects import Observation, subject_measures
from nervure.io.images import ImageOptions
from nervure.io.sheets import read_sheet
from nervure.io.tables import write_table
from nervure.io.tiff_writer import write_image
from nervure.phantoms import random_tree
from nervure.phantoms.skin import HEALTHY
from nervure.report.findings import findings
from nervure.report.sections import Section
from nervure.workflows import run_study
from nervure.workflows.studies import analysing, patterns, planning, results, stamps

NERVURE = (sys.executable, "-m", "nervure")
SKIN = Stratum("skin", geometry="above")
# Name: (subjects, samples of each) for each group, and trees per mm².
DESIGNS = {
    "6 against 6 subjects, 2 samples each": ([(6, 2), (6, 2)], 400),
    "16 subjects of 2 samples against 5 of 1": ([(16, 2), (5, 1)], 400),
    "3 against 3 subjects, 2 samples each": ([(3, 2), (3, 2)], 400),
    "three groups of 5, about one tree per sample": ([(5, 2)] * 3, 25),
}


def claims(samples, points, seed):
    """The kinds of test behind the differences that a report would claim, and how many tests it has."""
    pairs = group_pairs(each.key.group for each in samples)
    measures = subject_measures(samples)
    tests = compare_measures(SKIN, measures, pairs)[0] + patterns.model_hypotheses(SKIN, points, pairs)[0].hypotheses
    try:
        ends = points.map(lambda pattern: pattern.project().of_kind("end") if len(pattern) else pattern.project())
        tests.append(patterns.spatial_hypothesis(SKIN, ends.patterns, seed)[0])
    except nv.InputError:
        pass
    section = Section(SKIN, Path(), dict.fromkeys(each.key.group for each in samples), 0, measures, [], adjust(tests))
    claimed = {each.kind for each in section.hypotheses if each.rejected}
    assert bool(claimed) == any(finding.kind == "difference" for finding in findings([section]))
    return claimed, len(tests), any(each.p_value < 0.05 for each in tests)


def tally(name, outcomes):
    kinds = Counter(kind for claimed, _, _ in outcomes for kind in claimed)
    tests, unadjusted = np.mean([count for _, count, _ in outcomes]), sum(low for *_, low in outcomes)
    anything = sum(bool(claimed) for claimed, _, _ in outcomes)
    return name, len(outcomes), float(tests), anything, kinds["measure"], kinds["spatial"], kinds["model"], unadjusted


def print_claims(rows):
    print_table(["Design", "Studies", "Tests", "Any claim", "Measure", "Spatial", "Model", "Unadjusted"], rows)


def simulated_study(design, density, rng):
    """Subjects differ much in density and tree size, and density falls with age. Groups do not differ."""
    window, samples, points = nv.Box((0, 0, 0), (200, 200, 30)), [], {}
    for group, (subjects, count) in enumerate(design):
        for subject in range(subjects):
            age = rng.uniform(30, 80)
            rate = density * rng.lognormal(-0.01 * (age - 55), 0.4)
            model = replace(HEALTHY.trees, size_mean=1 + 2 * rng.lognormal(0, 0.25))
            for sample in range(count):
                trees = model.grow(rng.uniform(0, 200, (rng.poisson(rate * 0.04), 2)), rng=rng)
                trees = trees.lift(HEALTHY.depths.depths(trees.ends, (0, 30), sweeps=30, rng=rng), 0)
                key = nv.Sample(f"g{group}", f"g{group}s{subject}", "", str(sample))
                summary = nv.morphometry.measure(trees.to_forest()).summary
                values = {name: summary[name] for name in results.FIGURES if name in summary}
                values |= {"base_points": len(trees.bases), "area_mm2": 0.04}
                values |= results.ratios(values, "skin", "above", "swc")
                samples.append(Observation(key, SKIN, values, None, {"age": age}))
                points[key] = trees.to_pattern(window)
    return samples, nv.Study(points)


def level(folder, studies):
    rows = []
    for number, (name, design) in enumerate(DESIGNS.items()):
        rng = np.random.default_rng([7, number])
        rows.append(tally(name, [claims(*simulated_study(*design, rng), seed) for seed in range(studies)]))
    print_claims(rows)


def pairs(folder, studies):
    """Rates of p < 0.05 for one measure, where some subject names are in both groups."""
    rng, rows = np.random.default_rng(8), []
    for shared, first, second in [(3, 0, 0), (8, 1, 0), (5, 2, 2), (3, 5, 5), (6, 24, 0)]:
        names = np.r_[: shared + first, :shared, shared + first : shared + first + second]
        later, rates = np.arange(len(names)) >= shared + first, []
        for correlation, change, paired in [(0.9, 0, True), (0, 0, True), (0.9, 0.7, True), (0.9, 0.7, False)]:
            subjects, noise = rng.normal(size=(2, 10 * studies, len(names)))
            values = correlation**0.5 * subjects[:, names] + (1 - correlation) ** 0.5 * noise + change * later
            tests = [contrast(own, later, names=names if paired else None) for own in values]
            rates.append(100 * np.mean([each.p_value < 0.05 for each in tests]))
        rows.append((f"{shared}, {first}, {second}", *rates))
    print_table(["In both, first, second", "No change", "No change, names only", "Change", "Change, unpaired"], rows)


def write_sheet(folder, files, analysis="trace", groups=2, samples=1, **more):
    subjects = np.arange(len(files)) // samples
    names = {"group": [f"g{s % groups}" for s in subjects], "subject": [f"s{s}" for s in subjects]}
    constant = {name: [value] * len(files) for name, value in {"analysis": analysis, **more}.items()}
    write_table(folder / "sheet.csv", {"file": files, **names, **constant})
    return folder / "sheet.csv"


def tiny_images(folder, count):
    for number in range(count):
        tree = random_tree((30, 30), tips=4, branch_length=8, rng=number)
        write_image(folder / f"{number}.tif", nv.render(tree, (0.4, 0.4), rng=number))
    return [f"{number}.tif" for number in range(count)]


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def kills(folder, studies):
    """The process is forked with its libraries loaded, so that every kill falls within the work itself."""
    sheet = write_sheet(folder, tiny_images(folder, 12))
    run_study(sheet, folder / "warm")
    start = time.perf_counter()
    run_study(sheet, folder / "calm")
    duration, calm, rng = time.perf_counter() - start, contents(folder / "calm"), np.random.default_rng(3)
    finished, same = [], 0
    while len(finished) < 20:
        shutil.rmtree(folder / "out", ignore_errors=True)
        process = multiprocessing.get_context("fork").Process(target=run_study, args=(sheet, folder / "out"))
        process.start()
        process.join(rng.uniform(0, duration))
        process.kill()
        process.join()
        if process.exitcode == -signal.SIGKILL:
            finished.append(len([*folder.glob("out/samples/*/.nervure-stamp.json")]))
            run_study(sheet, folder / "out")
            same += contents(folder / "out") == calm
    header = ["Kills", "Among the samples", "In the statistics", "Reruns equal byte for byte"]
    print_table(header, [(20, 20 - finished.count(12), finished.count(12), same)])


def timed(*command, env=None):
    """Wall seconds, CPU seconds and the largest process's GB."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    wall, memory = run_command(*NERVURE, *command, env=env)
    return wall, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, memory


def demo_time(folder, studies):
    print_table(["Command", "Wall, s", "CPU, s", "Peak GB"], [("demo", *timed("demo", "-o", folder / "demo"))])


def throughput(folder, studies):
    stacks = sorted((DATA / "traces3d").glob("*.tif"))
    for number in range(50):
        shutil.copy(stacks[number % len(stacks)], folder / f"{number}.tif")
    sheet = write_sheet(folder, [f"{number}.tif" for number in range(50)], samples=5)
    single = dict.fromkeys(["NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    one = timed("study", sheet, "-o", folder / "one", "--jobs", 1, env=single)
    two = timed("study", sheet, "-o", folder / "two", "--jobs", 2)
    assert (folder / "one/report.html").read_bytes() == (folder / "two/report.html").read_bytes()
    rows = [("one thread", *one[:2], 1.0), ("two jobs", *two[:2], one[0] / two[0])]
    print_table(["50 stacks, whole command", "Wall, s", "CPU, s", "Throughput"], rows)


def rerun(folder, studies):
    """Spine results are the dearest to read back. One image is analysed, and its result copied to 999 links."""
    from nervure.phantoms import Tissue, spiny_phantom

    write_image(folder / "first.tif", spiny_phantom((0.15, 0.15), tissue=Tissue(size=(8, 6, 4)), rng=0).image)
    for number in range(1000):
        os.link(folder / "first.tif", folder / f"{number}.tif")
    sheet = write_sheet(folder, [f"{number}.tif" for number in range(1000)], "spines", 1, 10)
    (folder / "out" / planning.STATE).mkdir(parents=True)
    first, *others = planning.plan(read_sheet(sheet), folder / "out", ImageOptions())
    stamp = analysing.analyse(first)
    for job in others:
        shutil.copytree(first.folder, job.folder)
        inputs = {"file": job.row.path}
        own = {"request": analysing.request_of(job, inputs), "signatures": {"file": stamps.signature(job.row.path)}}
        stamps.write_stamp(job.folder, **stamp | own)
    timed("study", sheet, "-o", folder / "out")
    wall, cpu, _ = timed("study", sheet, "-o", folder / "out")
    print_table(["Command", "Wall, s", "CPU, s"], [("rerun of 1,000 unchanged samples, whole", wall, cpu)])


def large(folder, studies):
    """Mirrored copies of a real field, so that its dendrites run on across their joints."""
    image, rows = nv.read_image(DATA / "large/field_t0.tif"), []
    x, y, z = image.voxel_size
    for down, across in [(2, 2), (2, 5)]:
        extra = [(0, 0), (0, (down - 1) * image.shape[1]), (0, (across - 1) * image.shape[2])]
        planes = (np.pad(plane, extra[1:], "symmetric") for plane in image.pixels)
        shape = (image.shape[0], down * image.shape[1], across * image.shape[2])
        sizes = {"axes": "ZYX", "PhysicalSizeX": x, "PhysicalSizeY": y, "PhysicalSizeZ": z}
        tiles = (
            p[a : a + 256, b : b + 256]
            for p in planes
            for a in range(0, shape[1], 256)
            for b in range(0, shape[2], 256)
        )
        path = folder / "large.ome.tif"
        tifffile.imwrite(
            path, tiles, shape=shape, dtype=image.pixels.dtype, tile=(256, 256), metadata=sizes, bigtiff=True
        )
        # The smaller volume would fit whole, so blocks are forced.
        script = "import nervure.workflows.tracing as t, nervure.cli.app as a; t.WHOLE_BYTES = 0; a.main()"
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        wall, memory = run_command(
            sys.executable, "-c", script, "trace", path, "-o", folder / f"out{across}", "--jobs", 2
        )
        cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        length = nv.read_swc(folder / f"out{across}/large/trace.swc").length / (down * across)
        rows.append((f"{down * across} × field_t0", wall, cpu, cpu / (down * across), memory, round(length)))
    print_table(["Volume", "Wall, s", "CPU, s", "CPU per field, s", "Largest process, GB", "µm per field"], rows)


PARTS = {
    "level": [level],
    "pairs": [pairs],
    "kills": [kills],
    "demo": [demo_time],
    "throughput": [throughput],
    "rerun": [rerun],
    "speed": [demo_time, throughput, rerun],
    "large": [large],
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--studies", type=int, default=100, help="null studies of each design")
    arguments = parser.parse_args()
    logging.getLogger("nervure").addHandler(logging.NullHandler())
    for part in PARTS[arguments.part]:
        with tempfile.TemporaryDirectory() as scratch:
            part(Path(scratch), arguments.studies)
