import pytest
import torch
from torch.nn import functional

from ganbound.nets import winograd
from ganbound.nets.winograd import WinogradConv2d, convolve_tiles


@pytest.mark.parametrize("shape", [(1, 3, 3), (2, 10, 6), (3, 9, 16)])
def test_tiled_convolution_has_values_and_gradients_of_standard_one(shape):
    rng, (count, height, width) = torch.Generator().manual_seed(0), shape
    arguments = [
        torch.randn(each, generator=rng, dtype=torch.float64, requires_grad=True)
        for each in ((count, 5, height, width), (4, 5, 3, 3))
    ]
    actual, expected = (
        (outputs, *torch.autograd.grad(outputs.square().sum(), arguments))
        for outputs in (convolve_tiles(*arguments), functional.conv2d(*arguments))
    )
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize(("channels", "side", "is_tiled"), [(128, 50, True), (128, 10, False)])
def test_layer_uses_tiles_only_for_large_inputs(channels, side, is_tiled, monkeypatch):
    calls = []
    monkeypatch.setattr(
        winograd, "convolve_tiles", lambda *args: calls.append(1) or convolve_tiles(*args)
    )
    layer, images = WinogradConv2d(channels, bias=True), torch.rand(1, channels, side, side)
    expected = functional.conv2d(images, layer.weight, layer.bias)
    torch.testing.assert_close(layer(images), expected, atol=5e-5, rtol=0)
    assert bool(calls) == is_tiled


def test_exported_layer_has_standard_convolution():
    program = torch.export.export(WinogradConv2d(128, bias=False), (torch.rand(1, 128, 50, 50),))
    assert "conv2d" in str(program.graph)
