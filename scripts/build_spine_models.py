"""Rebuild the spine models that nervure ships.

    python scripts/build_spine_models.py WORK_FOLDER

A network is trained on phantoms and outlined dendrites, and then tuned on the marked stacks as well. The same tuning
without each marked dendrite gives the models that benchmarks/spines.py scores; they are left in WORK_FOLDER, with the
weights of each stage. A stage whose weights are already there is not repeated.

Flat images are calibrated only on what the data cost did not learn from: new phantoms, and each dendrite's projections
as scored by the model without it.
"""

import logging
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
import spine_sets

from nervure.io.spine_models import write_spine_model
from nervure.spines.calibration import Trial, fit_calibration
from nervure.spines.descent import descend, untrained
from nervure.spines.learned import LearnedCost
from nervure.spines.marking import as_marked
from nervure.spines.model import SpineModel
from nervure.spines.patches import Source
from nervure.spines.synthetic import beaded_axons, close_ups, confocal_examples, detached_heads, random_examples
from nervure.spines.training import fit_gaussians

PACKAGE = Path(__file__).resolve().parents[1] / "src" / "nervure" / "spines"
SEED = 2006
GENERAL_STEPS, GENERAL_RATE = 12000, 0.006
TUNING_STEPS, TUNING_RATE = 450, 0.0025


def generator(stage):
    return np.random.default_rng([SEED, *stage.encode()])


@cache
def general():
    """The sets that every network learns from, with their shares."""
    return [
        (0.30, random_examples(1500, generator("phantoms"))),
        (0.22, confocal_examples(1000, generator("confocal"))),
        (0.17, confocal_examples(600, generator("littered"), littered=True)),
        (0.12, close_ups(1400, generator("close-ups"))),
        (0.10, detached_heads(450, generator("detached"))),
        (0.06, spine_sets.outlines(generator("outlines"))),
        (0.03, beaded_axons(100, generator("axons"))),
    ]


def general_network():
    source = Source(general(), upright=False)
    return descend(untrained(generator("start")), source, GENERAL_STEPS, GENERAL_RATE, generator("general"))


def projections(stacks):
    rng = generator("projections")
    return [as_marked(spine_sets.projection(stack), rng) for stack in stacks]


def tuned_network(start, marked, stage):
    sets = [
        (0.32, marked),
        (0.07, [spine_sets.hazy(stack, generator(f"haze {row}")) for row, stack in enumerate(marked)]),
        (0.07, projections(marked)),
        *((0.54 * share, examples) for share, examples in general()),
    ]
    return descend(start, Source(sets), TUNING_STEPS, TUNING_RATE, generator(stage))


def kept(file, make):
    if not file.exists():
        logging.info("Training %s", file.name)
        np.savez(file, *make())
    with np.load(file) as arrays:
        return list(arrays.values())


def main(work):
    work.mkdir(parents=True, exist_ok=True)
    start = kept(work / "general.weights.npz", general_network)
    stacks, unseen = spine_sets.stacks(), random_examples(24, generator("calibration"))
    phantoms = close_ups(150, generator("flat close-ups")) + [each for each in unseen if each.image.ndim == 2]
    projected = {"learned": [], "gaussian": []}
    for left_out in [*sorted({stack.group for stack in stacks}), "none"]:
        marked, stage = [stack for stack in stacks if stack.group != left_out], f"without-{left_out}"
        weights = kept(work / f"{stage}.weights.npz", partial(tuned_network, start, marked, stage))
        learned = LearnedCost(weights).as_stored()
        for cost in (learned, fit_gaussians(marked + unseen)):
            deep = fit_calibration([Trial.of(cost, example) for example in marked + unseen])
            if left_out == "none":
                flat = fit_calibration(projected[cost.name] + [Trial.of(cost, example) for example in phantoms])
                file = PACKAGE / f"{cost.name}.npz"
            else:
                own = projections([stack for stack in stacks if stack.group == left_out])
                projected[cost.name] += [Trial.of(cost, example) for example in own]
                flat, file = deep, work / f"{cost.name}-{stage}.npz"  # these models are scored on stacks alone
            write_spine_model(file, SpineModel(cost, deep, flat))
            logging.info("%s: stacks %s; flat %s", file.name, deep, flat)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    logging.getLogger("nervure.spines").setLevel(logging.DEBUG)
    main(Path(sys.argv[1]))
