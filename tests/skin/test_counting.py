"""The counting rules, on drawn fibres under a flat junction at y = 60 with the epidermis above it."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from scipy.stats import poisson

from nervure.core.errors import InputError
from nervure.core.forest import Forest
from nervure.morphometry.field import Field
from nervure.skin.counting import count_nerves
from nervure.skin.epidermis import from_lines
from nervure.skin.fibres import Fibres
from nervure.skin.surfaces import Surface

FIELD = Field((0.0, 0.0), (200.0, 100.0), (0.5, 0.5))
UP = np.array([0, -1, 0])
EPIDERMIS = from_lines([np.array([(0, 60), (200, 60)])], UP, FIELD, Surface.along(np.array([(0, 10), (200, 10)])))


def drawn(*paths, cells=()):
    """A path that starts on an earlier one branches from it."""
    points, parents = [], []
    for path in paths:
        line = shapely.get_coordinates(shapely.LineString(path).segmentize(0.5))
        shared = [row for row, point in enumerate(points) if np.hypot(*(point - line[0])) < 0.3][:1]
        line = line[len(shared) :]
        parents += [*(shared or [-1]), *range(len(points), len(points) + len(line) - 1)]
        points += list(line)
    forest = Forest(np.array(points), np.full(len(points), 0.4), np.zeros(len(points)), np.array(parents))
    return Fibres(forest, np.reshape(cells, (-1, 4)), FIELD)


def count(*paths, cells=(), **options):
    return count_nerves(drawn(*paths, cells=cells), EPIDERMIS, **options)


@pytest.mark.parametrize(
    ("paths", "bases", "ends", "fragments"),
    [
        pytest.param([[(50, 80), (50, 45), (40, 25)], [(50, 45), (60, 25)]], [50], [2], 0, id="branches above"),
        pytest.param([[(50, 80), (50, 66), (40, 36)], [(50, 66), (60, 36)]], [48, 52], [1, 1], 0, id="splits below"),
        pytest.param(
            [[(9, 75), (90, 75)], [(30, 75), (30, 30)], [(70, 75), (70, 30)]], [30, 70], [1, 1], 0, id="plexus"
        ),
        pytest.param([[(50, 48), (55, 20)]], [], [], 1, id="fragment"),
        pytest.param([[(50, 90), (50, 62)]], [], [], 0, id="stops short"),
        pytest.param([[(10, 70), (50, 58.5), (90, 70)]], [], [], 0, id="plexus grazes"),
        pytest.param([[(10, 70), (40, 54), (60, 54), (90, 70)]], [], [], 0, id="plexus arches"),
        pytest.param([[(50, 80), (50, 50), (60, 60.7), (70, 30)]], [50], [1], 0, id="twig dips"),
        pytest.param([[(50, 80), (50, 45)], [(50, 40), (50, 20)]], [50], [1], 0, id="gap between beads"),
        pytest.param([[(50, 59), (50, 20)]], [50], [1], 0, id="dermal part unseen"),
    ],
)
def test_rules(paths, bases, ends, fragments):
    result = count(*paths)
    assert result.bases[:, 0] == pytest.approx(bases, abs=0.5)
    assert result.tree_columns()["ends"].tolist() == ends
    assert result.summary()["fragments"] == fragments


def test_a_fork_at_the_junction_is_one_first_branching_point():
    paths = [(50, 80), (50, 59.9), (30, 40), (20, 30)], [(50, 59.9), (70, 40), (80, 30)]
    points = count(*paths, [(30, 40), (35, 25)], [(70, 40), (65, 25)]).points
    assert len(points.of_kind("base")) == 1
    assert points.of_kind("first-branch").points == pytest.approx(np.array([(50, 60)]), abs=1)


def test_in_bright_field_a_chain_of_pigment_is_no_crossing():
    granules, dendrite, broken = [(50, 62), (54, 48)], [(20, 59), (20, 25)], [(100, 59), (100, 25)]
    fibres = drawn(granules, dendrite, broken, [(100, 75), (100, 63)], [(150, 75), (150, 50)])
    counts = [len(count_nerves(replace(fibres, pigmented=flag), EPIDERMIS).bases) for flag in (False, True)]
    assert counts == [4, 2]


def test_fibres_that_cross_each_other_keep_their_own_ends():
    result = count([(30, 70), (50, 45), (70, 20)], [(50, 45), (70, 70)], [(50, 45), (30, 20)])
    ends = result.points.of_kind("end")
    assert result.bases[:, 0] == pytest.approx([38, 62], abs=0.5)
    assert dict(zip(ends.marks["tree"], ends.points[:, 0], strict=True)) == {1: 70, 2: 30}
    assert result.summary()["branch_points"] == 0


def test_a_touching_cell_and_the_horny_layer_add_nothing():
    paths = [(50, 80), (50, 2)], [(50, 35), (62, 35), (72, 41)], [(62, 35), (70, 28)]
    result = count(*paths, cells=[(62, 35, 0, 3)])
    assert result.points.marks["kind"].tolist() == ["base", "end"]
    assert result.trees.length == pytest.approx(50, abs=1)


def test_measures_of_a_tree_and_of_the_sample():
    result = count([(50, 80), (50, 50), (35, 30)], [(50, 50), (65, 30)], [(190, 80), (190, 50), (199.8, 40)])
    tree = {name: column[0] for name, column in result.tree_columns().items()}
    expected = {"length_um": 60, "height_um": 30, "territory_um2": 450, "trunk_length_um": 10, "first_branch_y_um": 50}
    assert {name: tree[name] for name in expected} == pytest.approx(expected, rel=0.02)
    summary = result.summary()
    assert (summary["ends"], summary["cut_ends"]) == (2, 1)
    assert (summary["density"], summary["epidermal_thickness_um"]) == pytest.approx((10, 50), rel=1e-3)
    assert summary["territory_share"] == pytest.approx(450 / (200 * 50), rel=0.03)
    assert poisson.cdf(2, summary["density_high"] * 0.2) == pytest.approx(0.025)
    assert poisson.sf(1, summary["density_low"] * 0.2) == pytest.approx(0.025)


def test_an_excluded_region_leaves_the_count_the_length_and_the_window():
    paths = [(50, 80), (50, 30)], [(90, 80), (90, 50), (115, 30)], [(125, 80), (125, 30)]
    result = count(*paths, excluded=shapely.box(100, -5, 150, 105))
    assert (len(result.bases), result.extent) == (2, pytest.approx(0.15))
    assert result.points.window.volume == pytest.approx(150 * 50, rel=0.01)
    assert result.tree_columns()["cut_ends"].tolist() == [0, 1]
    with pytest.raises(InputError, match="whole junction"):
        count(*paths, excluded=shapely.box(-1, -1, 201, 101))


def test_corrections_change_the_count_by_one_each():
    paths = [(50, 80), (50, 30)], [(100, 55), (100, 25)]
    result = count(*paths, added=[(100, 57, 0), (150, 60, 0)], removed=[(51, 60, 0), (20, 20, 0)])
    assert result.bases[:, 0].tolist() == [100, 150]
    assert result.tree_columns()["ends"].tolist() == [1, 0]
    assert (len(result.fragments.roots), result.unmatched.tolist()) == (1, [[20, 20, 0]])


def test_a_redrawn_junction_keeps_its_side_and_top():
    lower = EPIDERMIS.redrawn(np.array([(200, 70), (0, 70)]), FIELD)
    result = count_nerves(drawn([(50, 90), (50, 62)]), lower)
    assert result.bases == pytest.approx(np.array([(50, 70, 0)]), abs=0.5)
    assert (result.thickness, result.outline.area) == pytest.approx((60, 200 * 60), rel=0.01)


def test_a_fork_lies_where_its_stem_starts_to_widen():
    """The branches are parallel, so their lines say nothing."""
    fibres = drawn([(50, 80), (50, 35), (49, 33), (49, 15)], [(50, 35), (51, 33), (51, 15)])
    y = fibres.forest.positions[:, 1]
    widening = replace(fibres.forest, radii=0.4 + 0.05 * (45 - y) * ((y >= 35) & (y < 45)))
    result = count_nerves(replace(fibres, forest=widening), EPIDERMIS)
    assert result.tree_columns()["first_branch_y_um"] == pytest.approx([45], abs=1)


@pytest.mark.parametrize(("tip", "ends"), [((65, 33), 2), ((56, 45), 1)])
def test_a_side_branch_may_sink_but_not_plunge(tip, ends):
    assert count([(50, 80), (50, 30), (50, 15)], [(50, 30), tip]).tree_columns()["ends"].tolist() == [ends]
