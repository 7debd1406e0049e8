import numpy as np
import pytest
from scipy import ndimage

from nervure.core.errors import InputError
from nervure.phantoms.skin import Skin, random_skin_phantom, skin_phantom


def test_a_section_has_a_twentieth_of_the_density_per_mm():
    skin = Skin(density=400, waviness=0, cells=0)
    phantom = skin_phantom((2, 2), (6000, 90), geometry="section", skin=skin, rng=0)
    assert phantom.extent == pytest.approx(6002, abs=1)
    assert phantom.crossings == pytest.approx(120, abs=3 * 120**0.5)


def test_the_truth_lies_on_the_fibres_and_bases_on_the_membrane():
    skin = Skin(angle=180, gaps=0, horny=0, dimming=0, beading=0)
    phantom = skin_phantom((0.7, 0.7, 1.2), (120, 120, 60), skin=skin, rng=1)
    for channel, kind in (("nerves", "end"), ("nerves", "first-branch"), ("membrane", "base")):
        image = phantom.channels[channel]
        values = ndimage.map_coordinates(image.pixels, image.to_index(phantom.truth.of_kind(kind).points).T, order=1)
        assert np.median(values) > np.quantile(image.pixels, 0.95)
    assert phantom.truth.of_kind("end").points[:, 2].mean() < phantom.truth.of_kind("base").points[:, 2].mean()


def test_settings_can_leave_their_usual_ranges():
    phantom = random_skin_phantom("section-2d", 0, beyond=1)
    assert not 0.35 <= phantom.skin.radius <= 0.6
    assert not 35 <= phantom.skin.thickness <= 70
    assert not 0.4 <= phantom.channels["nerves"].voxel_size[0] <= 0.65


def test_a_view_from_above_needs_a_stack():
    with pytest.raises(InputError, match="2D section"):
        skin_phantom((1, 1), (50, 50))
