import pytest
import torch

from ganbound.estimate.tone_map import fit_tone_map
from ganbound.nets.tone_map import ToneMap


def draw_images(seed, count=48):
    """Images that differ a little in brightness."""
    rng = torch.Generator().manual_seed(seed)
    return 0.6 * torch.rand(count, 1, 8, 8, generator=rng) + 0.2 * torch.rand(
        count, 1, 1, 1, generator=rng
    )


@pytest.mark.parametrize("seed", range(3))
def test_tone_map_undoes_random_exposure(seed):
    truth, target = draw_images(seed), draw_images(seed + 10)
    gains = 0.05 + 0.4 * torch.rand(
        len(truth), 1, 1, 1, generator=torch.Generator().manual_seed(seed)
    )
    source = truth * gains
    one_gain = source * target.mean() / source.mean()
    errors = [(x - truth).abs().mean() for x in (fit_tone_map(source, target)(source), one_gain)]
    assert errors[0] < 0.5 * errors[1]


@pytest.mark.parametrize("seed", range(3))
def test_tone_curve_between_samples_of_one_distribution_is_near_identity(seed):
    source = draw_images(seed, count=12)
    tone_map = ToneMap(torch.zeros(2), fit_tone_map(source, draw_images(seed + 10, count=12)).table)
    assert (tone_map(source) - source).abs().mean() < 0.02


def test_tone_map_keeps_16_bit_precision():
    images = torch.arange(30_000, 30_064).view(1, 1, 8, 8) / 65_535
    identity = fit_tone_map(draw_images(0), draw_images(0))
    torch.testing.assert_close(identity(images), images, atol=2e-6, rtol=0)


def test_inverted_tone_map_undoes_negative():
    truth = draw_images(0)
    tone_map = fit_tone_map(1 - truth, draw_images(1), inverts_tones=True)
    assert (tone_map(1 - truth) - truth).abs().mean() < 0.03
