"""A fibre network with a given mean degree, angle and branch length, by annealing the Boltzmann sampler."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nervure.core.arrays import Floats, Rng
from nervure.core.errors import InputError
from nervure.core.forest import Forest, Graph
from nervure.core.windows import Box
from nervure.models.boltzmann import MOST_EDGES, Chain, Energy, Triple
from nervure.morphometry.statistics import network_statistics

# Konstantinou's box, and the branch length for which the lengths below are stated. They scale with the target's.
BOX, REFERENCE_LENGTH = Box((0, 0, 0), (320, 432, 50)), 13.7
NODES, MOVE, RADIUS = 3000, 1.0, 24.0
# The spread that each term of the energy alone would allow at temperature 1: in edges, degrees and µm.
SPREADS = Triple(0.4, 20.0, 3.0)
MOST_NODES = 300_000
MOST_ROUNDS = 1_000_000
TOLERANCE = 0.02  # within which a target is reached
# Sampling stops at an error that grows from the first of these to the second over as many rounds as cooling took.
AIMS = (0.004, 0.012)
# It also stops when this many rounds have not cut the error by a tenth, or half as many if the error is over 10%.
PATIENCE = 200
# A round offers each node this many pairs and moves.
TRIES, MOVES = 40, 2
ROUNDS, COOLING_ROUNDS, HOT = 1500, 100, 3.0
# How far a centre moves in one round, per unit of its statistic's error and of the change in that error. Nodes
# follow a new centre of length slowly, and without the second term the mean length swings around its target.
GAINS, DAMPING = np.array([0.4, 0.25, 0.12]), np.array([0.0, 0.0, 2.0])


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """A network in a periodic box.

    Attributes
    ----------
    targets, measured : Triple
        The three means asked for, and those of `graph`.
    energy : Energy
        As calibrated when `graph` was drawn.
    history : (rounds, 3) array
        The three means after each round.
    kept_round : int
        The round, from 1, after which `graph` was taken.
    """

    graph: Graph
    window: Box
    targets: Triple
    measured: Triple
    energy: Energy
    move: float
    history: Floats
    kept_round: int

    @property
    def errors(self) -> Triple:
        """Relative to the targets."""
        return Triple(*(np.array(self.measured) / self.targets - 1).tolist())

    @property
    def reached(self) -> bool:
        return all(abs(error) <= TOLERANCE for error in self.errors)

    def misses(self) -> str:
        """The means that are off their targets, in words."""
        rows = zip(Triple._fields, self.measured, self.targets, self.errors, strict=True)
        return ", ".join(
            f"mean {name} {a:.4g} for {b:.4g}" for name, a, b, error in rows if not abs(error) <= TOLERANCE
        )


def reconstruct(
    degree: float,
    angle: float,
    length: float,
    *,
    window: Box = BOX,
    nodes: int | None = None,
    weights: Sequence[float] | None = None,
    centres: Sequence[float] | None = None,
    temperature: float | None = None,
    radius: float | None = None,
    move: float | None = None,
    rounds: int | None = None,
    rng: Rng = None,
) -> Reconstruction:
    """Draw a network whose mean degree, angle (degrees) and edge length (µm) are the targets. See `reached`.

    Parameters
    ----------
    window : Box
        Periodic along x, y and z.
    nodes : int, optional
        By default 1.1 for each cube of side `length`, which is 3,000 for 13.7 µm in the default box.
    weights : (3,) sequence, optional
        Of the squared deviations of degree, angle and length.
    centres : (3,) sequence, optional
        The degree, angle and length of least energy. By default they move until the means match the targets.
    temperature : float, optional
        At which annealing ends. By default 1, and lower if the targets need it.
    radius, move : float, optional
        The longest edge, and the longest move of a node, in µm.
    rounds : int, optional
        Run this many and keep the last graph. By default stop at the targets, or keep the graph nearest to them.
    """
    rng, targets, scale = np.random.default_rng(rng), Triple(degree, angle, length), length / REFERENCE_LENGTH
    _check(targets, window, weights, centres, temperature=temperature, radius=radius, move=move, rounds=rounds)
    count = round(NODES * window.volume / BOX.volume / scale**3) if nodes is None else nodes
    if not degree + 1 <= count <= MOST_NODES:
        raise InputError(
            f"{count:,} nodes are outside the range from {int(np.ceil(degree + 1))} to {MOST_NODES:,}; "
            "set --nodes, or a --window that suits the branch length"
        )
    if weights is None:
        weights = [0.5 / spread**2 for spread in SPREADS._replace(length=SPREADS.length * scale)]
    energy = Energy(Triple(*weights), Triple(*(targets if centres is None else centres)), 1.0, radius or RADIUS * scale)
    move, chain = move or MOVE * scale, Chain(window.uniform(count, rng) - window.low, window.sides)
    last = ROUNDS if rounds is None else rounds
    cooling = min(COOLING_ROUNDS, last // 2)
    history, best, progress = [], None, (0, np.inf)
    for done in range(last):
        energy = replace(energy, temperature=_temperature(done, cooling, temperature))
        chain.resample_edges(energy, TRIES * count, rng)
        chain.move_nodes(energy, MOVES * count, move, rng)
        graph = chain.graph
        measured = means_of(graph)
        history.append(measured)
        error = float(np.nan_to_num(np.abs(np.array(measured) / targets - 1), nan=1.0).max())
        if best is None or error < best[0] or done <= cooling or rounds is not None:
            best = error, graph, measured, energy, done + 1
        if done <= cooling or error < 0.9 * progress[1]:
            progress = done, error
        stalled = done - progress[0] > (PATIENCE // 2 if progress[1] > 0.1 else PATIENCE)
        if rounds is None and done >= cooling and (stalled or error <= np.interp(done, (cooling, 2 * cooling), AIMS)):
            break
        if centres is None:
            energy = replace(energy, centres=_steered(energy, targets, measured, history[max(done - 1, 0)]))
    assert best is not None
    _, graph, measured, energy, kept_round = best
    graph = replace(graph, positions=graph.positions + window.low)
    return Reconstruction(graph, window, targets, measured, energy, move, np.array(history), kept_round)


def means_of(network: Forest | Graph) -> Triple:
    """The three statistics. Every node of a `Graph` counts as a branching point."""
    found = network_statistics(network, every_node=isinstance(network, Graph))
    return Triple(found.mean_degree, found.mean_angle_deg, found.mean_branch_length_um)


def _temperature(done: int, cooling: int, final: float | None) -> float:
    if done < cooling:
        return float((final or 1.0) * HOT ** (1 - done / cooling))
    return final or float(0.5 ** (max(done - 2 * cooling, 0) / COOLING_ROUNDS / 2))


def _steered(energy: Energy, targets: Triple, measured: Triple, before: Triple) -> Triple:
    """Move each centre against the error of its own statistic."""
    centres = np.array(energy.centres) + np.nan_to_num(
        GAINS * np.subtract(targets, measured) + DAMPING * np.subtract(before, measured)
    )
    return Triple(*np.clip(centres, (-50, -90, -energy.radius), (200, 270, 2 * energy.radius)).tolist())


def _check(
    targets: Triple,
    window: Box,
    weights: Sequence[float] | None,
    centres: Sequence[float] | None,
    **positive: float | None,
) -> None:
    if not 0 < targets.degree < MOST_EDGES:
        raise InputError(f"the mean degree must lie between 0 and {MOST_EDGES}, not {targets.degree:g}")
    if not 0 < targets.angle <= 180:
        raise InputError(f"the mean angle must lie between 0 and 180 degrees, not {targets.angle:g}")
    if not isinstance(window, Box) or window.ndim != 3:
        raise InputError("a network needs a box with a depth; give --window X0,X1,Y0,Y1,Z0,Z1")
    for name, value in {"length": targets.length, **positive}.items():
        if value is not None and not 1e-9 < value < 1e9:
            raise InputError(f"--{name} must be a number between 1e-9 and 1e9, not {value:g}")
    if (positive.get("rounds") or 0) > MOST_ROUNDS:
        raise InputError(f"--rounds takes at most {MOST_ROUNDS:,}")
    if weights is not None and not (len(weights) == 3 and all(0 <= weight < np.inf for weight in weights)):
        raise InputError("the weights are three numbers, none of them negative")
    if centres is not None and not (len(centres) == 3 and np.isfinite(centres).all()):
        raise InputError("the centres are three numbers")
