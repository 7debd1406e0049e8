"""Every command at two sizes: `python benchmarks/commands.py [images] [points] [extremes]`.

Each is timed as a new process, with start-up, reading, writing and figures.
The inputs are phantoms and simulations that played no part in development.
"""

import contextlib
import io
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import print_table, run_command

import nervure as nv
from nervure.cli.app import run
from nervure.phantoms import Microscope, Tissue, random_tree, skin_phantom, spiny_series

NERVURE = Path(sys.executable).with_name("nervure")
TREES = {"trunk_shape": 4, "trunk_scale": 4, "kappa": 1.2, "twig_shape": 3, "twig_scale": 3}
SIZES = {"size_mean": 3, "size_dispersion": 4}
DEPTHS = {"gamma": 2, "hard_core": 1, "radius": 10, "half_height": 4}


def warm_up(command):
    """Run a command in this process, so that its kernels are compiled."""
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as notices:
        if run(command.split()):
            sys.exit(notices.getvalue())


def image_commands(scale):
    side = 100 * np.sqrt(scale)
    nv.write_swc("tree.swc", random_tree((side, side, 30), tips=25 * scale, rng=901))
    days = spiny_series((0.08, 0.08, 0.4), 3, tissue=Tissue(size=(40, 16, 8)), rng=902)
    for day, phantom in enumerate(days):
        nv.write_image(f"day{day}.tif", nv.Image(np.tile(phantom.image.pixels, (1, scale, 1)), (0.08, 0.08, 0.4)))
    skin = skin_phantom((0.5, 0.5, 1.5), (1.5 * side, 1.5 * side, 70), rng=903)
    nv.write_image("skin.tif", list(skin.channels.values()))
    return {
        "render": "render tree.swc --beading 0.5 --debris 2 -o rendered",
        "info": "info rendered/tree/tree.tif",
        "trace": "trace rendered/tree/tree.tif -o traced",
        "trace --method thinning": "trace rendered/tree/tree.tif --method thinning -o thinned",
        "measure": "measure tree.swc -o measured",
        "spines": "spines day0.tif day1.tif day2.tif -o spines",
        "track": "track spines/day0 spines/day1 spines/day2 -o tracked",
        "skin": "skin skin.tif --channel 1 --junction-channel 2 -o skin",
    }


def point_commands(scale):
    bases = {"model": "poisson", "parameters": {"intensity": 0.00025}}
    trees = {"model": "two-step", "parameters": TREES | SIZES, "bases": bases}
    groups = {name: {"parameters": TREES | SIZES} for name in "ab"}
    Path("trees.json").write_text(json.dumps(trees | {"groups": groups}))
    Path("depths.json").write_text(json.dumps({"model": "markov", "parameters": DEPTHS}))
    window = "--window 0,320,0,432,0,50"
    return {
        "simulate": f"simulate trees.json depths.json --subjects {5 * scale} --samples 2 {window} -o data",
        "summarize": "summarize data --function L -o summary",
        "compare": "compare data --function L -o compared",
        "check": "check data --simulations 199 -o random",
        "fit --model two-step": "fit data --model two-step --by group -o two-step",
        "fit --model thomas": "fit data --model thomas -o thomas",
        "fit --model markov": "fit data --model markov -o markov",
        "check with models": "check data two-step markov --simulations 199 -o checked",
        "reconstruct": f"reconstruct --degree 3 --angle 115 --length 14 --window 0,{60 * scale},0,300,0,50 -o network",
    }


def at_two_sizes(commands):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for command in commands(1).values():
            warm_up(command)
    rows = {}
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            for name, command in commands(scale).items():
                rows.setdefault(name, [f"`{name}`"]).extend(run_command(NERVURE, *command.split()))
    print_table(["command", "s", "GB", "10 ×: s", "GB"], rows.values())


def extremes():
    rng = np.random.default_rng(904)
    block = nv.render(random_tree((38, 38, 12), tips=8, rng=rng), (0.1, 0.1, 0.3), debris=4, rng=rng).pixels
    repeats = -(-np.array([131, 1292, 1871]) // block.shape)
    crowd = nv.Forest.concatenate(random_tree((150, 150, 40), tips=60, rng=rng) for _ in range(25))
    stacks = {
        "131 × 1292 × 1871, 16 bits": lambda: nv.Image(np.tile(block, repeats)[:131, :1292, :1871], (0.1, 0.1, 0.3)),
        "25 tangled trees, 8 photons": lambda: nv.render(
            crowd, (0.3, 0.3, 0.8), beading=0.5, debris=10, microscope=Microscope(photons=8), rng=rng
        ),
    }
    rows = []
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for number, (name, make) in enumerate(stacks.items()):
            nv.write_image(f"{number}.tif", make())
            for command in ["trace", "spines"][: 2 - number]:
                rows.append([f"`{command}`", name, *run_command(NERVURE, command, f"{number}.tif", "-o", command)])
    print_table(["command", "stack", "s", "GB"], rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["images", "points", "extremes"]:
        extremes() if part == "extremes" else at_two_sizes({"images": image_commands, "points": point_commands}[part])
