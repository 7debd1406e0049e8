import numpy as np
import pytest

from nervure.core.image import Image
from nervure.imaging.sampling import sample
from nervure.skin.flattening import sharpened


def test_sharpening_parts_two_fibres_and_leaves_them_in_place():
    x = 7 + 0.5 * np.arange(61)
    profile = sum(np.exp(-0.5 * ((x - middle) / 0.6) ** 2) for middle in (21.2, 22.8))
    image = Image(np.tile(profile, (40, 1)).astype(np.float32), (0.5, 0.5), (7, 3))
    places = np.array([(21.2, 10, 0), (22, 10, 0), (22.8, 10, 0)])
    sharp = sharpened(image, contrast=50)
    left, middle, right = sample(sharp, places)
    assert sharp.voxel_size[0] < 0.4
    assert left == pytest.approx(right, rel=0.02)
    assert middle / left < 0.75 * sample(image, places)[1] / sample(image, places)[0]


def test_a_noisy_image_is_not_sharpened():
    image = Image(np.random.default_rng(0).random((20, 30), np.float32), (0.5, 0.5))
    assert (sharpened(image, contrast=8).pixels == image.pixels).all()
