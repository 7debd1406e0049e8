from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest
from scipy.spatial import KDTree

from nervure.core.errors import InputError
from nervure.core.forest import Forest
from nervure.core.image import Image
from nervure.phantoms.drawing import blank, draw
from nervure.phantoms.microscope import blur, expose
from nervure.phantoms.spiny import CONFOCAL, Tissue, spiny_phantom
from nervure.phantoms.tubes import Tubes
from nervure.spines.attaching import attach
from nervure.spines.backbones import adopt_backbone, find_backbone
from nervure.spines.calibration import Trial, calibrate, fit_calibration
from nervure.spines.detection import find_spines
from nervure.spines.margins import without_margins
from nervure.spines.model import shipped_model
from nervure.spines.paths import straight_paths
from nervure.spines.synthetic import phantom_example

VOXEL = (0.1, 0.1, 0.4)


@pytest.fixture(scope="module")
def phantom():
    return spiny_phantom(VOXEL, tissue=Tissue(size=(40, 12, 6), density=0.9, debris=10), rng=701)


@pytest.fixture(scope="module")
def found(phantom):
    return find_spines(phantom.image)


def f1(phantom, spines):
    example = phantom_example(phantom)
    hits, judged = example.judge(spines.shapes.heads, spines.shapes.tips, spines.bits_saved[spines.selected])
    return 2 * hits.sum() / (judged.sum() + len(example.heads))


def line(*points):
    return Forest(points, np.full(len(points), 0.4), np.full(len(points), 3), np.arange(len(points)) - 1)


def tube(start, end, radius):
    return Tubes.of(replace(line(start, end), radii=np.full(2, radius)))


def imaged(*tubes):
    canvas = blank((0, 0, 0), (30, 14, 5), VOXEL)
    draw(Tubes.concatenate(tubes), canvas)
    return expose(blur(canvas, CONFOCAL), CONFOCAL, rng=0)


def test_both_data_costs_find_a_phantoms_spines(phantom, found):
    assert f1(phantom, found) > 0.9
    assert f1(phantom, find_spines(phantom.image, backbone=found.backbone, model=shipped_model("gaussian"))) > 0.6


def test_spines_do_not_pull_the_backbone_aside(phantom, found):
    gaps = KDTree(phantom.backbone.positions).query(found.backbone.positions)[0]
    assert np.quantile(gaps, 0.95) < 0.3
    assert found.backbone.length == pytest.approx(phantom.backbone.length, rel=0.04)


@pytest.mark.parametrize("size", [(24, 12, 5), (8, 8, 4)])
def test_projections_of_wide_and_close_fields(size):
    phantom = spiny_phantom((0.08, 0.08), tissue=Tissue(size=size, density=0.7, elevation=30), rng=702)
    spines = find_spines(phantom.image)
    assert f1(phantom, spines) > 0.8 and not spines.shapes.heads[:, 2].any()


def test_stacks_and_flat_images_each_have_their_calibration(phantom, found):
    model, flat = shipped_model(), spiny_phantom((0.1, 0.1), tissue=Tissue(size=(40, 12, 6)), rng=703)
    assert found.cost == model.stack.cost != model.flat.cost == find_spines(flat.image).cost
    trials = [Trial.of(model.data_cost, phantom_example(each)) for each in (phantom, flat)]
    both, one = calibrate(model.data_cost, trials), calibrate(model.data_cost, trials[1:])
    assert both.stack == fit_calibration(trials[:1]) != both.flat
    assert both.flat == one.flat == one.stack


def test_blank_margins_change_nothing(phantom, found):
    padded = Image(np.pad(phantom.image.pixels, [(0, 0), (60, 0), (20, 30)]), VOXEL, (-2, -6, 0))
    assert find_spines(padded).shapes.heads == pytest.approx(found.shapes.heads, abs=1e-3)


def test_a_masked_image_and_the_narrow_arm_of_a_mosaic_are_no_margins(phantom):
    pixels = phantom.image.pixels.max(axis=0)
    masked = Image(np.pad(pixels * (pixels > pixels.mean()), 20), VOXEL[:2])
    assert without_margins(masked) is masked
    pixels[:80, :100] = 0
    assert without_margins(Image(np.pad(pixels, 20), VOXEL[:2])).pixels.shape[1] >= pixels.shape[1] - 8


def test_grey_scale_mirroring_and_origin_do_not_matter(phantom, found):
    other = find_spines(Image(phantom.image.pixels[..., ::-1] * 1e-4 - 3, VOXEL, (100, 50, 7)))
    heads = (other.shapes.heads - [100, 50, 7]) * [-1, 1, 1] + [0.1 * (phantom.image.pixels.shape[2] - 1), 0, 0]
    assert abs(len(other) - len(found)) <= 2
    assert np.quantile(KDTree(found.shapes.heads).query(heads)[0], 0.9) < 0.2


@pytest.mark.parametrize("shape", [(12, 200, 200), (100, 100), (2, 3)])
@pytest.mark.parametrize("photons", [0, 5])
def test_no_dendrite_gives_no_spines(shape, photons):
    spines = find_spines(Image(np.random.default_rng(0).poisson(photons, shape), VOXEL))
    assert len(spines.backbone) == len(spines.candidates) == len(spines.to_pandas()) == 0


def test_a_beaded_axon_is_no_dendrite_and_its_beads_no_spines():
    axon = tube((0, 11, 2.5), (30, 12, 2.5), 0.12)
    beads = Tubes.balls(np.array([(x, 11 + x / 30, 2.5) for x in range(2, 30, 4)]), np.full(7, 0.38), 1.0)
    spines = find_spines(imaged(tube((0, 4, 2.5), (30, 4, 2.5), 0.45), axon, beads))
    assert len(spines) == 0 and spines.backbone.length == pytest.approx(30, abs=1)
    assert len(find_backbone(imaged(axon, beads))) == 0


def test_filopodia_are_found_at_their_ends():
    filopodia = [tube((x, 4, 2.5), (x + 0.5, 7.6, 2.5), 0.12) for x in (7, 15, 23)]
    spines = find_spines(imaged(tube((0, 4, 2.5), (30, 4, 2.5), 0.45), *filopodia))
    tips = spines.shapes.tips
    ends = np.array([[x, 7.7, 2.5] for x in (7.5, 15.5, 23.5)])
    assert tips[tips[:, 0].argsort()] == pytest.approx(ends, abs=0.5)


@pytest.mark.parametrize("radius", [0.3, 0.55])
def test_heads_with_no_neck_are_found_and_joined_to_the_shaft(radius):
    heads = np.array([(x, 7 + 1.6 * (-1) ** x, 2.5) for x in range(2, 29)])[::3]
    spines = find_spines(imaged(tube((0, 7, 2.5), (30, 7, 2.5), 0.45), Tubes.balls(heads, np.full(9, radius), 1.0)))
    order = np.argsort(spines.shapes.heads[:, 0])
    assert spines.shapes.heads[order] == pytest.approx(heads, abs=0.3)
    assert np.abs(spines.shapes.bases[:, 1] - 7) == pytest.approx(0.45, abs=0.2)


def test_a_head_joins_the_shaft_that_its_neck_leads_to_not_the_nearest():
    shafts = [((0, y, 2.5), (30, y, 2.5)) for y in (4, 8)]
    head = np.array([[15, 6.3, 2.5]])
    parts = [*(tube(*ends, 0.45) for ends in shafts), Tubes.balls(head, np.array([0.3]), 1.0)]
    necked = imaged(*parts, tube((15, 4, 2.5), head[0], 0.14))
    backbone = adopt_backbone(necked, Forest.concatenate(line(*ends) for ends in shafts))
    assert attach(necked, backbone, head)[0] == pytest.approx([15, 4, 2.5], abs=0.3)
    assert attach(imaged(*parts), backbone, head)[0] == pytest.approx([15, 8, 2.5], abs=0.3)


def test_a_given_segment_has_its_own_spines_only_and_finds_its_depth(phantom, found):
    x = phantom.backbone.positions[:, 0]
    segment = phantom.backbone.select((x > 10) & (x < 25))
    spines = find_spines(phantom.image, backbone=replace(segment, positions=segment.positions * [1, 1, 0]))
    assert KDTree(segment.positions).query(spines.backbone.positions)[0].max() < 0.5
    assert abs(len(spines) - (np.abs(found.shapes.bases[:, 0] - 17.5) < 7.5).sum()) <= 2


def test_paths_go_straight_through_a_crossing():
    points = [(0, 0), (-1, 0), (0, 1), (1, 0), (0, -1)]
    paths = straight_paths(Forest(points, np.ones(5), np.ones(5), [-1, 0, 0, 0, 0]))
    assert sorted(path.tolist() for path in paths) == [[1, 0, 3], [2, 0, 4]]


def test_refusals(phantom):
    with pytest.raises(InputError, match=r"pixels of 0\.5 µm are too coarse"):
        find_spines(Image(np.zeros((9, 9)), (0.5, 0.5)))
    with pytest.raises(InputError, match="planes 3 µm apart"):
        find_spines(Image(np.zeros((9, 9, 9)), (0.1, 0.1, 3)))
    with pytest.raises(InputError, match="no dendrite of the backbone lies in the image"):
        find_spines(phantom.image, backbone=line((100, 100, 1), (300, 100, 1)))


def test_the_shipped_weights_are_small():
    assert (
        sum(len(files("nervure.spines").joinpath(f"{n}.npz").read_bytes()) for n in ("learned", "gaussian")) < 500_000
    )
