"""Each loss term of the paper preset's DiscoGAN and DistanceGAN, from its definition."""

from itertools import combinations

import pytest
import torch
from helpers.methods import create_trainer
from torch import nn
from torch.testing import assert_close


@pytest.fixture
def batch(domains):
    return domains.sample_batch(0, 0, 3)


def create_method(name, domains):
    return create_trainer({"method": name, "preset": "paper"}, domains).method


def compute_gan_losses(discriminator, real, fake):
    """Return the discriminator's loss and the generator's."""
    real_logits, real_maps = discriminator(real)
    fake_logits, fake_maps = discriminator(fake)
    assert len(real_maps) == 3
    real_scores, fake_scores = real_logits.sigmoid(), fake_logits.sigmoid()
    feature_loss = sum(
        (a.mean(0) - b.mean(0)).square().mean() for a, b in zip(real_maps, fake_maps, strict=True)
    )
    return (
        -(real_scores.log().mean() + (1 - fake_scores).log().mean()) / 2,
        -0.1 * fake_scores.log().mean() + 0.9 * feature_loss,
    )


@pytest.mark.parametrize(("step", "rate"), [(1, 0.01), (10_000, 0.5)])
def test_discogan_losses_match_definitions(step, rate, domains, batch):
    method = create_method("discogan", domains)
    forward, reverse = method.generators
    fakes = forward(batch.source), reverse(batch.target)
    losses = map(compute_gan_losses, method.discriminators, (batch.target, batch.source), fakes)
    discriminator_loss, gan_loss = map(sum, zip(*losses, strict=True))
    terms = {
        "generator": gan_loss,
        "source cycle": (reverse(fakes[0]) - batch.source).square().mean(),
        "target cycle": (forward(fakes[1]) - batch.target).square().mean(),
    }
    [discriminator_update] = method.compute_updates(batch, 0)
    [update] = method.compute_updates(batch, step)
    assert_close(discriminator_update.loss, discriminator_loss)
    assert_close(update.terms, terms)
    cycle_loss = terms["source cycle"] + terms["target cycle"]
    assert_close(update.loss, (1 - rate) * gan_loss + rate * cycle_loss)


def test_distancegan_losses_match_definitions(domains, batch):
    def compute_distances(images):
        return torch.stack([(a - b).abs().mean() for a, b in combinations(images, 2)])

    def standardize_distances(images, all_images):
        distances = compute_distances(all_images)
        return (compute_distances(images) - distances.mean()) / distances.std(correction=0)

    method = create_method("distancegan", domains)
    all_sources = domains.sample_batch(0, 0, len(domains.source)).source
    all_targets = domains.sample_batch(0, 0, len(domains.target)).target
    fakes = method.translator(batch.source)
    input_scores = standardize_distances(batch.source, all_sources)
    distance_loss = (standardize_distances(fakes, all_targets) - input_scores).abs().mean()
    _, gan_loss = compute_gan_losses(method.discriminators[0], batch.target, fakes)
    [update] = method.compute_updates(batch, 1)
    terms = {"generator": gan_loss, "distance": distance_loss}
    assert_close(update.terms, terms, rtol=1e-3, atol=1e-5)
    assert_close(update.loss, 0.99 * gan_loss + 0.01 * update.terms["distance"])


def test_discogan_running_statistics_exclude_cycle_passes(domains, batch):
    method, expected = (create_method("discogan", domains) for _ in range(2))
    list(method.compute_updates(batch, 1))
    expected.translator(batch.source)
    assert_close(method.translator.state_dict(), expected.translator.state_dict())


def test_paper_networks_start_from_published_initialization(domains):
    method = create_method("distancegan", domains)
    for network in (method.translator, method.discriminators[0]):
        scales = torch.cat([m.weight for m in network.modules() if isinstance(m, nn.BatchNorm2d)])
        assert 0.3 < scales.mean() < 0.7
    # The last layer has 4 input channels and a kernel of 16 values.
    assert 0.1 < method.translator.decoder[-2].weight.abs().max() <= 1 / 8
