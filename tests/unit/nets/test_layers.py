import pytest
import torch

from ganbound.nets.layers import InstanceNorm


@pytest.mark.parametrize(("batch_size", "requires_grad"), [(1, False), (1, True), (2, True)])
def test_instance_norm_preserves_small_variance_on_large_mean(batch_size, requires_grad):
    rng = torch.Generator().manual_seed(0)
    features = 2 + 0.01 * torch.randn(batch_size, 16, 128, 128, generator=rng)
    features[1:] += 1
    features.requires_grad_(requires_grad)
    actual = InstanceNorm(16)(features.contiguous(memory_format=torch.channels_last))
    expected = torch.nn.functional.instance_norm(features.double())
    assert (actual - expected).abs().max() < 1e-3
