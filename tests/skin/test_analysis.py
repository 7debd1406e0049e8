"""Short seeded versions of the benchmark, and the ways of finding the junction."""

import importlib.util
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import shapely
from scipy import ndimage

from nervure.core.errors import InputError
from nervure.core.image import Image
from nervure.core.study import Sample, Study
from nervure.io.images import read_image
from nervure.models import fit
from nervure.phantoms.skin import DENERVATED, Skin, random_skin_phantom, skin_phantom
from nervure.skin.analysis import analyse_skin
from nervure.skin.ground import running_median
from nervure.skin.outlines import mask_outline
from nervure.skin.stains import is_bright_field, separate_stains

SECTION = Skin(density=200, thickness=50, waviness=5)


@pytest.fixture
def bench(monkeypatch):
    folder = Path(__file__).parents[2] / "benchmarks"
    monkeypatch.syspath_prepend(folder)
    spec = importlib.util.spec_from_file_location("skin_benchmark", folder / "skin.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@cache
def section(angle=0, bright_field=False, density=200):
    size = (150, 500) if round(angle / 90) % 2 else (500, 150)
    skin = replace(SECTION, angle=angle, density=density)
    return skin_phantom((0.5, 0.5), size, geometry="section", skin=skin, bright_field=bright_field, rng=21)


@cache
def stack(seed, **settings):
    return skin_phantom((0.65, 0.65, 1.25), (190, 190, 60), skin=Skin(**settings), rng=seed)


def test_stacks_from_above_give_their_points_and_their_model(bench):
    phantoms = [stack(31), stack(32, angle=180), stack(33, dimming=0.7)]
    results = [bench.analyse(phantom) for phantom in phantoms]
    assert [result.epidermis.side for result in results] == ["last", "first", "last"]
    assert [result.extent * 1e6 for result in results] == pytest.approx([phantom.extent for phantom in phantoms])
    assert [result.thickness for result in results] == pytest.approx([36] * 3, abs=3)
    assert results[0].volume == pytest.approx(phantoms[0].mask.pixels.sum() * 0.65**2 * 1.25, rel=0.04)
    # With some forty trees, one miss moves a score by 0.02, so these bounds lie under the benchmark's figures.
    assert (
        np.array(bench.scores(list(map(bench.tally, phantoms, results, strict=True)))) > [0.92, 0.85, 0.8, 0.9]
    ).all()
    true, found = (
        fit(Study({Sample(sample=str(at)): pattern for at, pattern in enumerate(patterns)}), "two-step")
        for patterns in ([phantom.truth for phantom in phantoms], [result.points for result in results])
    )
    assert found.measures == pytest.approx(true.measures, rel=0.15)
    assert found.model.size_mean == pytest.approx(true.model.size_mean, rel=0.15)


@pytest.mark.parametrize(("angle", "side"), [(0, "top"), (95, "right"), (176, "bottom"), (270, "left")])
@pytest.mark.parametrize("junction", ["membrane", "mask", "autofluorescence", "counterstain"])
def test_a_section_lies_any_way_up(bench, angle, side, junction):
    phantom = section(angle, junction == "counterstain")
    result = bench.analyse(phantom, junction)
    assert (result.epidermis.geometry, result.epidermis.side) == ("section", side)
    assert result.extent * 1e3 == pytest.approx(phantom.extent, rel=0.04)
    assert len(result.bases) == pytest.approx(phantom.crossings, abs=1)
    assert result.points.window.volume == pytest.approx(phantom.mask.pixels.sum() / 4, rel=0.06)


def test_denervated_skin_has_no_crossing(bench):
    phantoms = section(density=0), section(bright_field=True, density=0), stack(34, density=DENERVATED.density)
    assert [bench.analyse(phantom).density for phantom in phantoms] == [0, 0, 0]


@pytest.mark.parametrize("form", ["section-2d", "bright-field"])
def test_twigs_that_overlap_in_a_section_are_told_apart(bench, form):
    phantoms = [random_skin_phantom(form, [778, seed], density=250) for seed in range(3)]
    found = bench.scores([bench.tally(phantom, bench.analyse(phantom)) for phantom in phantoms])
    # These are crowded. Without the rules for overlapping twigs, ends score 0.74 and first branches 0.69 at most.
    assert (np.array(found) > [0.93, 0.78, 0.7, 0.88]).all()


@pytest.mark.parametrize(
    ("seed", "photons", "junction"),
    [
        pytest.param(144, 4, "membrane", id="vessels under gaps"),
        pytest.param(140, 4, "membrane", id="no glow to tell the side"),
        pytest.param(403, 30, "autofluorescence", id="bright plexus"),
        pytest.param(200, 10, "autofluorescence", id="top clearer than junction"),
    ],
)
def test_the_junction_is_not_led_astray(bench, seed, photons, junction):
    phantom = random_skin_phantom("section-2d", [777, 2, seed], photons=photons)
    result = bench.analyse(phantom, junction)
    assert bench.off_junction(phantom, result) < 0.03
    assert len(result.bases) == pytest.approx(phantom.crossings, rel=0.13)


@pytest.mark.parametrize(
    ("seed", "settings"),
    [
        pytest.param([777, 2, 135], {"photons": 3}, id="thick horny layer"),
        pytest.param([60427, 11, 5], {"photons": 4, "beyond": 0.25}, id="horny layer as thin as a plexus"),
    ],
)
def test_a_section_too_dim_to_show_its_junction_is_refused(seed, settings):
    """Its top still shows, and would give a density of zero."""
    with pytest.raises(InputError, match="--epidermis"):
        analyse_skin(random_skin_phantom("section-2d", seed, **settings).channels["nerves"])


def test_a_side_that_nothing_tells_is_asked_for():
    blank = Image(np.random.default_rng(0).poisson(5, (200, 400)), (0.5, 0.5))
    with pytest.raises(InputError, match="--side"):
        analyse_skin(blank, epidermis=shapely.LineString([(0, 50), (200, 50)]))


def test_the_air_beside_a_biopsy_and_the_ends_of_its_outline_are_no_junction():
    phantom, rng = section(), np.random.default_rng(0)

    def on_slide(image):
        slide = 100 + 10 * rng.poisson(1, np.add(image.pixels.shape, (100, 600)))
        slide[50:-50, 300:-300] = image.pixels
        return Image(slide, image.voxel_size, (-150, -25))

    nerves, membrane = map(on_slide, phantom.channels.values())
    for given in ({"membrane": membrane}, {"epidermis": mask_outline(phantom.mask)}, {}):
        assert analyse_skin(nerves, **given).extent * 1e3 == pytest.approx(phantom.extent, rel=0.03)


def test_the_side_can_be_overridden():
    nerves, membrane = section().channels.values()
    assert analyse_skin(nerves, membrane=membrane, side="bottom").epidermis.side == "bottom"
    with pytest.raises(InputError, match="--side left does not fit"):
        analyse_skin(nerves, membrane=membrane, side="left")


@pytest.mark.parametrize("step", [1, -1])
def test_a_stack_of_epidermis_alone_is_rooted_at_its_basal_face(step):
    phantom = stack(35, waviness=0.01)
    nerves = phantom.channels["nerves"]
    alone = Image(nerves.pixels[phantom.mask.pixels.mean(axis=(1, 2)) > 0.5][::step], nerves.voxel_size)
    result = analyse_skin(alone)
    assert (result.epidermis.source, result.epidermis.side) == ("stack", "last" if step == 1 else "first")
    assert len(result.bases) == pytest.approx(phantom.crossings, abs=2)


def test_a_stack_with_dermis_is_not_taken_for_epidermis_alone():
    with pytest.raises(InputError, match="--epidermis"):
        analyse_skin(stack(36, autofluorescence=0, horny=0).channels["nerves"])


@pytest.mark.parametrize("shape", [(200, 300), (30, 100, 100)])
def test_noise_has_no_junction_and_no_density(shape):
    nerves, membrane = (Image(pixels, (0.5, 0.5, 1)) for pixels in np.random.default_rng(0).poisson(5, (2, *shape)))
    with pytest.raises(InputError, match="--epidermis"):
        analyse_skin(nerves, membrane=membrane)
    result = analyse_skin(nerves)
    assert not len(result.points)
    assert np.isnan(result.density)


def test_real_flat_images_have_ends_but_no_bases(data):
    for name in ("bn11", "bn105", "bn268"):
        summary = analyse_skin(read_image(data / "traces2d" / f"{name}.tif")).summary()
        assert (summary["geometry"], summary["base_points"]) == ("flat", 0)
        assert summary["ends"] > 0
        assert summary["mean_degree"] >= 3


def test_a_line_along_the_junction_serves_as_well_as_an_outline():
    nerves, membrane = section().channels.values()
    found = analyse_skin(nerves, membrane=membrane)
    drawn = analyse_skin(nerves, epidermis=shapely.LineString(found.epidermis.junction.points[::-5, :2]))
    assert (drawn.epidermis.side, len(drawn.bases)) == ("top", len(found.bases))
    assert drawn.thickness == pytest.approx(found.thickness, abs=1)


@pytest.mark.parametrize(
    ("stain", "counter"), [((0.27, 0.57, 0.78), (0.65, 0.7, 0.29)), ((0.62, 0.6, 0.5), (0.07, 0.99, 0.11))]
)
def test_stains_are_separated(stain, counter):
    """Brown on blue, and blue-grey on pink."""
    fibre, tissue = np.zeros((2, 200, 300))
    tissue[60:] = 0.3
    fibre[70:190, 50::50] = fibre[70:190, 51::50] = fibre[70:190, 52::50] = 0.5
    colours = [Image(240 * 10 ** -(s * fibre + c * tissue), (0.5, 0.5)) for s, c in zip(stain, counter, strict=True)]
    assert is_bright_field(colours)
    assert not is_bright_field([Image(240 - colour.pixels, (0.5, 0.5)) for colour in colours])
    for found, true in zip(separate_stains(colours), (fibre, tissue), strict=True):
        assert found.pixels == pytest.approx(true, abs=0.02)


def test_running_median_matches_scipy():
    pixels = np.random.default_rng(0).random((2, 20, 30), np.float32)
    expected = ndimage.median_filter(ndimage.median_filter(pixels, (1, 1, 7), mode="mirror"), (1, 7, 1), mode="mirror")
    assert (running_median(Image(pixels, (1, 1, 1)), 7).pixels == expected).all()
