import numpy as np
import pytest

from nervure.core import Forest
from nervure.edits import AddCrossing, DeleteBranch, ExcludeRegion, Join, RedrawJunction, RemoveCrossing, apply_edits
from nervure.morphometry.field import Field
from nervure.skin import Fibres, count_nerves
from nervure.skin.epidermis import from_lines
from nervure.spines.paths import resample


def upright(x, low, high):
    line = resample(np.array([[x, low], [x, high]], float), 0.5)
    return Forest(line, np.full(len(line), 0.4), np.full(len(line), 2), np.arange(len(line)) - 1)


@pytest.fixture(scope="module")
def section():
    """200 µm of junction at y = 60. Three fibres cross it; one, at x = 150, is broken there; one stops at y = 45."""
    field = Field((0, 0), (200, 100), (0.5, 0.5))
    fibres = [
        upright(20, 80, 20),
        upright(60, 80, 20),
        upright(100, 80, 45),
        upright(150, 85, 68),
        upright(150, 52, 20),
    ]
    epidermis = from_lines([np.array([[0, 60], [200, 60.0]])], np.array([0, -1, 0]), field)
    return count_nerves(Fibres(Forest.concatenate(fibres), np.empty((0, 4)), field), epidermis)


def crossings(start, *edits):
    corrected = apply_edits(start, edits)
    assert not corrected.unfit
    return corrected.result.bases[:, 0].round().tolist()


def test_crossings_are_added_and_removed(section):
    assert crossings(section) == [20, 60, 100]
    assert crossings(section, RemoveCrossing((61, 59))) == [20, 100]
    assert crossings(section, AddCrossing((180, 60)), RemoveCrossing((20, 60))) == [60, 100, 180]
    assert crossings(section, AddCrossing((180, 60)), RemoveCrossing((180, 60))) == [20, 60, 100]
    assert crossings(section, RemoveCrossing((60, 60)), AddCrossing((60, 60))) == [20, 60, 100]
    assert crossings(section, RemoveCrossing((60, 60)), AddCrossing((60, 60)), RemoveCrossing((60, 60))) == [20, 100]


def test_a_crossing_that_the_analysis_now_finds_counts_once(section):
    for y in (58, 60, 62):
        assert apply_edits(section, [AddCrossing((60.5, y))]).result.bases[:, 0].round().tolist() == [20, 60, 100]


def test_edits_of_the_trace_change_the_count(section):
    assert crossings(section, Join([(150, 68), (150, 52)])) == [20, 60, 100, 150]
    assert crossings(section, RemoveCrossing((20, 60)), DeleteBranch((60, 30))) == [100]


def test_an_excluded_region_leaves_both_count_and_length(section):
    left, right = ([(x, 0), (x + 40, 0), (x + 40, 100), (x, 100)] for x in (0, 160))
    nerves = apply_edits(section, [ExcludeRegion(left), ExcludeRegion(right)]).result
    assert (len(nerves.bases), nerves.extent) == (2, pytest.approx(0.12))
    assert nerves.density == pytest.approx(2 / 0.12)


@pytest.mark.parametrize("order", [1, -1])
def test_a_redrawn_junction_keeps_its_side(section, order):
    assert crossings(section, RedrawJunction([(0, 35), (200, 35)][::order])) == [20, 60, 150]


def test_a_crossing_that_a_later_edit_strands_is_listed_and_not_counted(section):
    corrected = apply_edits(section, [AddCrossing((180, 60)), RedrawJunction([(0, 35), (200, 35)])])
    assert corrected.result.bases[:, 0].round().tolist() == [20, 60, 150]
    assert list(corrected.unfit) == [0]


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (RemoveCrossing((40, 60)), "no crossing lies there"),
        (AddCrossing((40, 20)), "junction is more than"),
        (ExcludeRegion([(300, 0), (400, 0), (400, 50)]), "none of the image"),
        (ExcludeRegion([(-9, -9), (300, -9), (300, 300), (-9, 300)]), "exclude the whole sample"),
        (RedrawJunction([(0, 500), (200, 500)]), "pass through the image"),
    ],
)
def test_what_does_not_fit_changes_nothing(section, edit, reason):
    corrected = apply_edits(section, [edit])
    assert reason in corrected.unfit[0]
    assert corrected.result is section
