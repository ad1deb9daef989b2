import torch
from helpers.tensors import QUICK_SEEDED, SEEDS, draw_uniform
from hypothesis import given
from hypothesis import strategies as st

from ganbound.estimate.sampling import get_patch_centres, sample_patches, sample_pixels

IMAGES = st.builds(draw_uniform, SEEDS, st.integers(1, 4), st.integers(1, 40), st.integers(1, 40))


@QUICK_SEEDED
@given(IMAGES)
def test_sample_patches_centers_patches_on_sampled_pixels(image):
    assert torch.equal(get_patch_centres(sample_patches(image, 64)), sample_pixels(image, 64))


@QUICK_SEEDED
@given(IMAGES)
def test_sample_pixels_returns_every_pixel_if_count_equals_area(image):
    assert torch.equal(sample_pixels(image, image[0].numel()), image.flatten(1).T)
