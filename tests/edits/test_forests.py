from dataclasses import replace

import numpy as np
import pytest

from nervure.core import Forest, Image
from nervure.core.forest import Kind
from nervure.edits import Cut, DeleteBranch, DrawFibre, Editor, Join, SetRoot, Unfit, apply_edits, brightest_path
from nervure.morphometry.measurements import measure
from nervure.phantoms import random_tree, render
from nervure.spines.paths import resample


def forest(positions, parents):
    return Forest(np.array(positions, float), np.full(len(parents), 0.5), np.full(len(parents), 3), parents)


def chain(*corners):
    line = resample(np.array(corners, float), 0.25)
    return forest(line, np.arange(len(line)) - 1)


def after(start, *edits):
    corrected = apply_edits(start, edits)
    assert not corrected.unfit
    return corrected.result


def reasons(start, *edits):
    corrected = apply_edits(start, edits)
    assert corrected.result is start
    return " ".join(corrected.unfit.values())


# A trunk of 10 forks into a twig of 5 and a bough of 10, which forks into two twigs of 4.
TREE = forest([(0, 0), (10, 0), (10, 5), (20, 0), (20, 4), (24, 0)], [-1, 0, 1, 1, 3, 3])


@pytest.mark.parametrize(("at", "left"), [((10, 3), 28), ((15, 0.5), 15), ((22, 0), 29), ((5, 0), 0)])
def test_a_deleted_branch_takes_what_grows_from_it(at, left):
    assert after(TREE, DeleteBranch(at)).length == left


def test_a_twig_that_is_no_longer_traced_does_not_cost_the_trunk():
    edit = DeleteBranch((10, 0.6), length_um=5)
    without_twig = after(TREE, edit)
    assert without_twig.length == 28
    assert "now carries 28.0 µm" in reasons(without_twig, edit)


def test_a_cell_body_outlasts_its_last_branch():
    cell = replace(TREE, kinds=[Kind.SOMA, 3, 3, 3, 3, 3])
    assert after(cell, DeleteBranch((5, 0))).kinds.tolist() == [Kind.SOMA]


@pytest.mark.parametrize("start", [TREE, chain((0, 0), (33, 0))], ids=["long edges", "short edges"])
def test_a_cut_makes_two_trees_and_loses_only_its_gap(start):
    parted = after(start, Cut((15.1, 0.2)))
    assert len(parted.roots) == 2
    assert 0.2 <= start.length - parted.length <= 0.31
    assert 15.1 < parted.positions[parted.roots, 0].max() < 15.35


def test_a_new_root_changes_no_length_and_prefers_an_end():
    rooted = after(TREE, SetRoot((23.4, 0.3)))
    assert rooted.positions[rooted.roots].tolist() == [[24, 0, 0]]
    assert rooted.length == pytest.approx(TREE.length)
    middle = after(TREE, SetRoot((5, 0)))
    assert middle.positions[middle.roots].tolist() == [[5, 0, 0]]


@pytest.mark.parametrize("order", [1, -1])
def test_a_join_clicked_behind_both_tips_leaves_no_spur(order):
    pieces = Forest.concatenate([chain((30, 0), (24, 0)), chain((0, 0), (20, 0))])
    joined = after(pieces, Join([(17, 0, 0), (27, 0, 0)][::order]))
    assert joined.length == pytest.approx(30)
    assert measure(joined).summary["branch_points"] == 0
    assert joined.positions[joined.roots].tolist() == [[0, 0, 0]]


def test_the_cell_body_keeps_its_root_in_a_join():
    small = chain((30, 0), (24, 0))
    small = replace(small, kinds=np.where(small.parents < 0, Kind.SOMA, 3))
    joined = after(Forest.concatenate([chain((0, 0), (20, 0)), small]), Join([(20, 0), (24, 0)]))
    assert joined.kinds[joined.roots].tolist() == [Kind.SOMA]


def test_a_join_undoes_a_cut():
    line = chain((0, 0), (20, 0))
    mended = after(line, Cut((10.1, 0)), Join([(9, 0), (11, 0)]))
    assert (len(mended.roots), mended.length) == (1, pytest.approx(20))


def test_a_drawn_fibre_extends_branches_or_stands_alone():
    assert after(TREE, DrawFibre([(30, 0), (24, 0)])).length == pytest.approx(39)
    assert measure(after(TREE, DrawFibre([(5, 0), (5, -8)]))).summary["branch_points"] == 3
    assert len(after(TREE, DrawFibre([(0, 20), (9, 20)])).roots) == 2
    assert after(Forest.empty(), DrawFibre([(0, 20), (9, 20)])).length == pytest.approx(9)


def test_what_the_tracer_now_finds_is_not_added_twice():
    line = chain((0, 0), (20, 0))
    assert "no loop" in reasons(line, Join([(5, 0), (15, 0)]))
    assert "traced already" in reasons(line, DrawFibre([(-2, 0), (22, 0)]))
    assert after(line, DrawFibre([(10, 0), (25, 0)])).length == pytest.approx(25)


@pytest.mark.parametrize("start", [TREE, Forest.empty()])
@pytest.mark.parametrize("edit", [Cut((5, 9)), SetRoot((5, 9)), DeleteBranch((5, 0, 9)), Join([(5, 9), (5, 0)])])
def test_an_edit_far_from_the_trace_does_not_fit(start, edit):
    assert "no traced fibre" in reasons(start, edit)
    with pytest.raises(Unfit):
        Editor(start).do(edit)


def test_random_edits_always_leave_a_valid_forest_and_replay_alike():
    rng, editor = np.random.default_rng(0), Editor(start := random_tree(tips=30, rng=1))
    for _ in range(60):
        nodes = editor.current.result.positions
        a, b = nodes[rng.integers(len(nodes), size=2)] + rng.normal(0, 0.2, (2, 3))
        edit = [Cut(a), Cut(b), SetRoot(a), Join([a, b]), DeleteBranch(a, 3.0)][rng.integers(5)]
        try:
            editor.do(edit)
        except Unfit:
            continue
    done = editor.current
    assert len(done.edits) > 30
    again = apply_edits(start, done.edits).result
    assert np.array_equal(again.positions, done.result.positions)
    assert np.array_equal(again.parents, done.result.parents)


@pytest.mark.parametrize("voxel", [(0.2, 0.2), (0.15, 0.15, 1.0)])
def test_the_brightest_path_follows_an_arc_across_a_gap(voxel):
    turn = np.linspace(0, np.pi, 100)
    arc = np.column_stack([12 - 8 * np.cos(turn), 4 + 6 * np.sin(turn), (3 + turn) * (len(voxel) == 3)])
    fibre = replace(forest(arc, np.where(np.arange(100) == 52, -1, np.arange(100) - 1)), radii=np.full(100, 0.3))
    image = render(fibre.select(np.abs(np.arange(100) - 50) > 2), voxel, bounds=((0, 0, 0), (24, 16, 10)), rng=0)
    path = brightest_path(image, arc[0, :2], arc[-1, :2])
    assert np.linalg.norm(path[:, None] - arc, axis=2).min(axis=1).max() < 0.8
    assert np.linalg.norm(np.diff(path, axis=0), axis=1).sum() == pytest.approx(chain(*arc).length, rel=0.06)


def test_the_path_through_a_blank_image_is_straight_and_stays_inside():
    blank = Image(np.zeros((40, 40)), (0.5, 0.5))
    assert np.allclose(brightest_path(blank, (1, 5), (18, 5))[:, 1], 5)
    with pytest.raises(Unfit, match="outside the image"):
        brightest_path(blank, (1, 5), (50, 5))
