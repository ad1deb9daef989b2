import torch
from helpers.tensors import draw_uniform
from torch.nn import functional

from ganbound.estimate.sampling import get_patch_centres, sample_patches, sample_pixels
from ganbound.estimate.transport import PatchMoments, PatchTransport


def test_patch_transport_removes_checkerboard_from_patches_and_whole_images():
    clean_images = functional.interpolate(draw_uniform(0, 8, 3, 4, 4), 32, mode="bilinear")
    signs = (-1) ** (torch.arange(32)[:, None] + torch.arange(32))
    faulty_images = clean_images * 0.8 + 0.1 + 0.05 * signs
    clean_patches, faulty_patches = (
        torch.stack([sample_patches(image, 1024) for image in images])
        for images in (clean_images, faulty_images)
    )
    target_moments = PatchMoments.from_patches(clean_patches)
    transport, mapped_pixels = PatchTransport.fit(faulty_patches, target_moments)
    assert (mapped_pixels - get_patch_centres(clean_patches)).abs().mean() < 0.015
    whole_image_pixels = sample_pixels(transport.map_image(faulty_images[0]), 1024)
    torch.testing.assert_close(whole_image_pixels, mapped_pixels[0], atol=0.01, rtol=0)
