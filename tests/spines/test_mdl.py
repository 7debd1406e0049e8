from itertools import product

import numpy as np
import pytest

from nervure.core.errors import InputError
from nervure.core.forest import Forest
from nervure.spines.mdl import ModelCost, minimise
from nervure.spines.paths import line_forest
from nervure.spines.result import Spines
from nervure.spines.shapes import SpineShapes
from nervure.spines.sparsity import sparsity_bits


def random_spines(seed, count=11, length=3.0):
    rng = np.random.default_rng(seed)
    heads = rng.uniform(0, [length, 1.5, 1], (count, 3))
    shapes = SpineShapes.from_columns({"x_um": heads[:, 0], "y_um": heads[:, 1], "z_um": heads[:, 2]})
    cost = ModelCost(3, beta=0.4, gamma=1.2, mu=2, neighbour_bits=rng.uniform(0.3, 4), neighbour_distance=1.1)
    return Spines(Forest.empty(), shapes, rng.normal(7, 2.5, count), heads[:, 1], cost, np.zeros(count))


def description_length(spines, sets):
    """The poster's criterion for each row of `sets`, written out, up to the cost of describing no spine."""
    heads = spines.candidates.heads * [1, 1, 0.4]
    close = np.triu(np.linalg.norm(heads[:, None] - heads, axis=2) <= 1.1, 1)
    each = 3 + (0.4 * spines.distances + 1.2) ** 2 - 1.2**2 - spines.evidence
    return sets @ each + spines.cost.neighbour_bits * ((sets @ close) * sets).sum(axis=-1)


@pytest.mark.parametrize("seed", range(60))
def test_selection_equals_enumeration(seed):
    spines = random_spines(seed)
    sets = np.array(list(product([0.0, 1.0], repeat=11)))
    assert spines.selected.tolist() == sets[description_length(spines, sets).argmin()].astype(bool).tolist()


def test_bits_saved_are_the_change_in_description_length():
    spines = random_spines(1)
    with_each, without = np.maximum(spines.selected, np.eye(11)), np.minimum(spines.selected, 1 - np.eye(11))
    assert spines.bits_saved == pytest.approx(
        description_length(spines, without) - description_length(spines, with_each)
    )
    assert ((spines.bits_saved > 0) == spines.selected).all()


def test_two_good_candidates_beat_the_better_one_between_them():
    assert minimise(np.array([2.0, 3, 2]), np.array([[0, 1], [1, 2]]), 10).tolist() == [True, False, True]


def test_a_long_chain_of_neighbours_is_solved_exactly():
    count = 5001
    chosen = minimise(np.ones(count), np.column_stack([np.arange(count - 1), np.arange(1, count)]), 5)
    assert chosen.tolist() == [row % 2 == 0 for row in range(count)]


def test_conciseness_runs_from_everything_to_nothing():
    spines = random_spines(2, count=60, length=30)
    counts = [len(spines.at(bits)) for bits in range(-30, 30)]
    assert counts[0] == 60 and counts[-1] == 0 and counts == sorted(counts, reverse=True)


def test_a_verdict_holds_at_any_conciseness_and_changes_no_other_candidate():
    spines = random_spines(3)
    kept, dropped = spines.selected.argmin(), spines.selected.argmax()
    judged = spines.with_verdicts([kept, dropped], [1, -1]).with_added(spines.candidates.select([0]))
    assert np.flatnonzero(judged.selected[:-1] != spines.selected).tolist() == sorted([kept, dropped])
    assert np.flatnonzero(judged.at(99).selected).tolist() == [kept, 11]
    assert np.isnan(judged.columns()["bits_saved"][-1])


@pytest.mark.parametrize("values", [{"conciseness": np.nan}, {"beta": -1}, {"gamma": 0.5}, {"neighbour_distance": 9}])
def test_senseless_costs_are_refused(values):
    with pytest.raises(InputError):
        ModelCost(**{"conciseness": 1} | values)


def test_a_doubtful_head_costs_more_on_a_bare_dendrite_than_among_spines():
    shafts = Forest.concatenate(line_forest(np.array([[0, y, 0], [60.0, y, 0]])) for y in (0, 20))
    heads = np.array([[30, 1, 0], *([x, 21, 0] for x in range(10, 50))], float)
    bits = sparsity_bits(shafts, heads, np.full(41, 2.0))
    assert bits[0] == pytest.approx(np.log2(9.5 / 0.5)) and not bits[1:].any()
    # A sure spine vouches for a hopeless candidate, and not for itself.
    bits = sparsity_bits(shafts, heads[1:3], np.array([99.0, -99.0]))
    assert bits == pytest.approx(np.log2([9.5 / 0.5, 9.5 / 1.5]))
