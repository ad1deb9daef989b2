import pytest
import torch

from ganbound.methods.cyclegan import ImageBuffer
from ganbound.methods.registry import load_method_class
from ganbound.methods.settings import MethodSettings
from ganbound.nets.cyclegan import ResnetGenerator
from ganbound.nets.layers import InstanceNorm


def count_parameters(network):
    return sum(parameter.numel() for parameter in network.parameters())


@pytest.mark.parametrize("method", ["cyclegan", "cut"])
def test_paper_resnet_preset_matches_published_parameter_counts(method, domains):
    settings = MethodSettings(method=method, preset="paper")
    preset = load_method_class(settings).presets["paper"](settings)
    rgb_domain = domains.source.domain
    generator = preset.build_generator(rgb_domain, rgb_domain)
    discriminator = preset.build_discriminator(rgb_domain)
    # This class also loads the checkpoints of the reference implementations.
    assert isinstance(generator, ResnetGenerator)
    # The counts that both reference implementations print.
    assert count_parameters(generator) == 11_378_179
    assert count_parameters(discriminator) == 2_764_737
    assert discriminator(torch.rand(1, 3, 256, 256)).shape == (1, 1, 30, 30)


def test_image_buffer_returns_earlier_image_in_half_of_steps_once_full():
    image_buffer, rng = ImageBuffer(channels=1, size=1), torch.Generator().manual_seed(0)
    # Each image's value is its step + 1, which distinguishes it from the zeros of an empty buffer.
    origin_steps = [
        int(image_buffer(torch.full((1, 1, 1, 1), step + 1.0), step, rng)) - 1
        for step in range(450)
    ]
    assert origin_steps[:50] == list(range(50))
    assert len(set(origin_steps[50:])) == 400
    assert all(0 <= origin <= step for step, origin in enumerate(origin_steps))
    assert 170 < sum(origin != step for step, origin in enumerate(origin_steps)) < 230


@pytest.mark.parametrize(("batch_size", "requires_grad"), [(1, False), (1, True), (2, True)])
def test_instance_norm_preserves_small_variance_with_large_mean(batch_size, requires_grad):
    noise = torch.randn(batch_size, 16, 128, 128, generator=torch.Generator().manual_seed(0))
    features = 2 + 0.01 * noise
    features[1:] += 1
    features.requires_grad_(requires_grad)
    normalized = InstanceNorm(16)(features.contiguous(memory_format=torch.channels_last))
    expected = torch.nn.functional.instance_norm(features.double())
    assert (normalized - expected).abs().max() < 1e-3
