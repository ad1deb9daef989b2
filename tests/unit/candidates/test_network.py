import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from ganbound.candidates.network import NetworkMapping, map_images


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(16, 100), st.integers(16, 100))
def test_map_images_blends_tiles_to_whole_image(height, width):
    images = torch.rand(2, 3, height, width, generator=torch.Generator().manual_seed(0))
    outputs = map_images(lambda batch: 1 - batch[:, :2], images, 16)
    torch.testing.assert_close(outputs, 1 - images[:, :2])


def test_network_mapping_clamps_outputs_across_passes():
    torch.manual_seed(0)
    network, images = torch.nn.Conv2d(3, 2, 1).eval(), torch.rand(5, 3, 160, 160)
    torch.testing.assert_close(NetworkMapping(network)(images), network(images).clamp(0, 1))
