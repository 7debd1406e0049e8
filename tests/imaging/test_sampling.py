import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from nervure.core.image import Image
from nervure.imaging.sampling import sample, sample_volume


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float32])
@pytest.mark.parametrize("shape", [(4, 5, 6), (1, 5, 6)])
def test_against_scipy_inside_and_outside(dtype, shape):
    rng = np.random.default_rng(0)
    volume, indices = rng.integers(256, size=shape).astype(dtype), rng.uniform(-2, 8, (7, 9, 3))
    expected = map_coordinates(volume, np.moveaxis(indices, -1, 0), float, order=1, mode="nearest")
    np.testing.assert_allclose(sample_volume(volume, indices), expected)


def test_positions_are_xyz_in_micrometres():
    image = Image(np.arange(24.0).reshape(2, 3, 4), (0.5, 2, 3), origin=(10, 0, 0))
    assert sample(image, np.array([[10.25, 2, 3], [np.nan, 0, 0]])).tolist() == [16.5, 0]
