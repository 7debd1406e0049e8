import sys
from dataclasses import astuple
from itertools import combinations

import numpy as np
import pytest

from nervure.core import Forest, Graph, Image, InputError
from nervure.io import read_swc, write_swc
from nervure.morphometry import branch_angles, find_branches, measure, network_statistics, sholl_profile


def forest_of(positions, parents, kinds=None):
    return Forest(positions, np.full(len(parents), 0.5), kinds or [3] * len(parents), parents)


def random_forest(seed, count=300):
    rng = np.random.default_rng(seed)
    parents = np.array([n - 1 if rng.random() < 0.7 else rng.integers(-1, n) for n in range(count)])
    return forest_of(rng.normal(0, 20, (count, 3)), parents).select(rng.permutation(count))


# A stem of 10, then a straight arm of 5 and a bent one of 3 + 4.
TREE = forest_of([(0, 0), (4, 0), (10, 0), (10, 5), (13, 0), (13, -4)], [-1, 0, 1, 2, 2, 4])


def test_a_tree_that_can_be_checked_by_eye():
    measured = measure(TREE)
    assert measured.branches["length_um"].tolist() == [10, 5, 7]
    assert measured.branches["tortuosity"].tolist() == [1, 1, 1.4]
    assert measured.branches["order"].tolist() == [0, 1, 1]
    assert measured.branches["parent"][1:].tolist() == [1, 1]
    assert measured.branches["radius_um"].tolist() == [0.5] * 3
    assert measured.points["kind"].tolist() == ["base", "branch", "end", "end"]
    assert measured.points["order"][1] == 1
    assert measured.points["path_um"].tolist() == [0, 10, 15, 17]
    assert measured.sholl["crossings"].tolist() == [1, 1]
    assert astuple(network_statistics(TREE)) == pytest.approx((3, 120, 22 / 3))


@pytest.mark.parametrize("seed", range(3))
def test_branches_and_angles_against_walking(seed):
    forest = random_forest(seed)
    stops = (forest.parents < 0) | (forest.child_counts != 1)
    walked = {}
    for end in np.flatnonzero(stops & (forest.parents >= 0)):
        node, length = forest.parents[end], forest.steps[end]
        while not stops[node]:
            node, length = forest.parents[node], length + forest.steps[node]
        walked[node, end] = length
    found = find_branches(forest)
    assert dict(zip(zip(found.start, found.end, strict=True), found.lengths, strict=True)) == pytest.approx(walked)
    angles = []
    for node in np.flatnonzero(forest.graph.degrees > 2):
        chords = [forest.positions[a + b - node] - forest.positions[node] for a, b in walked if node in (a, b)]
        angles += [np.arccos(a @ b / np.linalg.norm(a) / np.linalg.norm(b)) for a, b in combinations(chords, 2)]
    np.testing.assert_allclose(np.sort(branch_angles(forest)), np.degrees(np.sort(angles)))


def test_a_graph_needs_no_direction_on_its_edges():
    forest = random_forest(4)
    forest = forest.reroot(np.flatnonzero(forest.child_counts == 0))
    edges = np.random.default_rng(0).permuted(forest.graph.edges, axis=1)
    assert astuple(network_statistics(Graph(forest.positions, edges))) == pytest.approx(
        astuple(network_statistics(forest))
    )


def test_a_periodic_lattice():
    nodes = np.arange(16).reshape(4, 4)
    edges = np.concatenate([np.stack([nodes, np.roll(nodes, 1, axis)], -1).reshape(-1, 2) for axis in (0, 1)])
    graph = Graph(np.argwhere(nodes >= 0) * 2.0, edges, (8, 8, 1))
    assert astuple(network_statistics(graph)) == pytest.approx((4, 120, 2))


def test_a_ring_is_one_branch_unless_every_node_counts():
    ring = Graph([(0, 0), (1, 0), (1, 1), (0, 1), (5, 5)], [(0, 1), (2, 1), (2, 3), (3, 0)])
    assert find_branches(ring).lengths.tolist() == [4]
    assert astuple(network_statistics(ring, every_node=True)) == pytest.approx((8 / 5, 90, 1))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["neuromorpho_101711-11.CNG", "neurolucida_OP_1_crlf", "extra_columns_1059283677"])
@pytest.mark.skipif(sys.version_info >= (3, 15), reason="MorphIO has no build for this Python")
def test_agreement_with_neurom(data, tmp_path, name):
    import morphio
    import neurom

    forest = read_swc(data / f"formats/swc/{name}.swc")
    write_swc(tmp_path / "a.swc", forest)
    cell = neurom.load_morphology(
        morphio.Morphology(tmp_path / "a.swc", warning_handler=morphio.WarningHandlerCollector())
    )
    measured = measure(forest)
    branches, summary = measured.branches, measured.summary
    lengths = branches["length_um"] - branches["soma_link_um"]
    np.testing.assert_allclose(np.sort(lengths), np.sort(neurom.get("section_lengths", cell)), rtol=1e-4, atol=5e-3)
    assert sorted(branches["order"]) == sorted(neurom.get("section_branch_orders", cell))
    assert summary["neurite_length_um"] == pytest.approx(neurom.get("total_length", cell), rel=1e-5)
    assert summary["ends"] == neurom.get("number_of_leaves", cell)
    assert summary["branch_points"] == neurom.get("number_of_forking_points", cell)
    theirs = np.array(neurom.get("section_tortuosity", cell))[np.array(neurom.get("section_branch_orders", cell)) > 0]
    np.testing.assert_allclose(np.sort(branches["tortuosity"][branches["order"] > 0]), np.sort(theirs), rtol=1e-3)
    sholl = sholl_profile(forest, np.ptp(forest.positions, axis=0).max() / 9.7)
    beyond = sholl["radius_um"] > branches["soma_link_um"].max()
    radii = sholl["radius_um"][beyond]
    assert sholl["crossings"][beyond].tolist() == neurom.get(
        "sholl_crossings", cell, center=forest.positions[0], radii=radii
    )


@pytest.mark.parametrize("centre", [None, (3, 4, 5)])
def test_sholl_of_several_trees_against_counting(centre):
    forest = Forest.concatenate([random_forest(5), TREE, forest_of([(0, 0)], [-1]), random_forest(6)])
    sholl = sholl_profile(forest, 7, centre=centre)
    assert len(set(sholl["tree"])) >= 3
    for tree, radius, crossings in zip(*sholl.values(), strict=True):
        middle = centre or forest.positions[forest.roots[tree - 1]]
        inside = np.linalg.norm(forest.positions - middle, axis=1) < radius
        a, b = forest.graph.edges.T
        assert crossings == ((inside[a] != inside[b]) & (forest.trees[a] == tree - 1)).sum()


def test_a_sholl_profile_of_absurd_size_is_refused():
    with pytest.raises(InputError, match="in µm"):
        sholl_profile(forest_of([(0, 0), (1e12, 0)], [-1, 0]))


def test_a_soma_is_one_base_and_no_branching_point():
    places = [(0, 0), (0, 2), (0, -2), (9, 0), (-9, 0), (0, 9)]
    measured = measure(forest_of(places, [-1, 0, 0, 0, 0, 1], [1, 1, 1, 3, 3, 3]))
    assert measured.points["kind"].tolist() == ["base", "end", "end", "end"]
    assert measured.branches["length_um"].tolist() == [9, 9, 7]
    assert measured.summary["branch_points"] == 0


def test_a_neuron_typed_as_soma_throughout_keeps_its_branches():
    assert measure(forest_of(TREE.positions, TREE.parents, [1] * 6)).branches["length_um"].tolist() == [10, 5, 7]


@pytest.mark.parametrize("root", range(6))
def test_without_a_base_the_root_does_not_matter(root):
    measured = measure(TREE.reroot([root]), bases=np.array([False]))
    assert sorted(measured.points["kind"]) == ["branch", "end", "end", "end"]
    assert sorted(measured.branches["length_um"]) == [5, 7, 10]


@pytest.mark.parametrize(("planes", "cuts"), [(1, 1), (2, 1), (3, 1), (12, 2)])
def test_ends_at_a_border_are_cuts_but_a_thin_stack_is_not_all_border(planes, cuts):
    middle = (planes - 1) / 2
    forest = forest_of([(20, 20, middle), (20, 39, middle), (30, 20, 0), (9, 9, middle)], [-1, 0, 0, 0])
    measured = measure(forest, Image(np.zeros((planes, 80, 80)), (0.5, 0.5, 1)))
    assert (measured.summary["cut_ends"], measured.summary["ends"]) == (cuts, 3 - cuts)
    assert ("z_um" in measured.points) == (planes > 1)


def test_nothing_measures_as_zero():
    summary = measure(Forest.empty()).summary
    assert [summary[key] for key in ("length_um", "trees", "branch_points", "ends")] == [0] * 4
    assert np.isnan(summary["mean_degree"])
