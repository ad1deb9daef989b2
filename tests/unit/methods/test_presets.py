import pytest
import torch

from ganbound.methods.presets import PaperPreset
from ganbound.methods.settings import MethodSettings


def create_paper_preset(**values):
    return PaperPreset(MethodSettings(preset="paper", **values))


@pytest.mark.parametrize(
    ("depth", "expected_widths"),
    [
        (2, [64, 128]),
        (4, [64, 128, 256, 512]),
        (5, [64, 128, 256, 512, 100]),
        (8, [64, 128, 256, 512, 1024, 1536, 1792, 100]),
    ],
)
def test_paper_generator_has_published_widths(depth, expected_widths, domains):
    rgb_domain = domains.source.domain
    generator = create_paper_preset(depth=depth).build_generator(rgb_domain, rgb_domain).eval()
    assert [layer[0].out_channels for layer in generator.encoder] == expected_widths
    assert generator(torch.rand(1, 3, 64, 64)).shape == (1, 3, 64, 64)


def test_paper_preset_trains_discriminator_every_third_step():
    phases = [create_paper_preset().get_phases(step) for step in range(4)]
    assert phases == [("discriminator",), ("generator",), ("generator",), ("discriminator",)]


def test_paper_preset_raises_constraint_weight_at_step_10000():
    preset = create_paper_preset()
    losses = [preset.combine_losses(0, 1, step) for step in (9_999, 10_000)]
    assert losses == [0.01, 0.5]
