import pytest
import torch

from ganbound.nets.discogan import EncoderDecoder, FeatureDiscriminator


@pytest.mark.parametrize(
    ("depth", "expected_widths"),
    [
        (2, [64, 128]),
        (4, [64, 128, 256, 512]),
        (5, [64, 128, 256, 512, 100]),
        (8, [64, 128, 256, 512, 1024, 1536, 1792, 100]),
    ],
)
def test_encoder_decoder_has_published_widths(depth, expected_widths):
    network = EncoderDecoder(3, 3, depth, 64).eval()
    assert [layer[0].out_channels for layer in network.encoder] == expected_widths
    assert network(torch.rand(1, 3, 64, 64)).shape == (1, 3, 64, 64)


@pytest.mark.parametrize("size", [32, 64])
def test_feature_discriminator_gives_one_logit_that_ignores_brightness(size):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        discriminator, images = FeatureDiscriminator(3, 4), torch.rand(4, 3, size, size)
    logits, _ = discriminator(images)
    assert logits.shape == (4, 1, 1, 1)
    torch.testing.assert_close(discriminator(images / 2)[0], logits, rtol=0, atol=0.02)
