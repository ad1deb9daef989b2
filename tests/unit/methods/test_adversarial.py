import numpy as np
import pytest
import torch
from helpers.images import create_image_set
from helpers.methods import GAN_VARIANTS, create_settings, parametrize_variants
from torch import nn

from ganbound.errors import InputError
from ganbound.images.batches import Domains
from ganbound.methods.adversarial import AdversarialMethod
from ganbound.methods.presets import DISCRIMINATOR, GENERATOR
from ganbound.methods.registry import build_method, load_method_class


@parametrize_variants(GAN_VARIANTS)
def test_compute_updates_supports_odd_size_and_gray_source(variant, source_images, target_images):
    settings = create_settings(variant)
    size = settings.min_size + 3
    with (
        create_image_set(source_images[..., 0], size) as source,
        create_image_set(target_images, size) as target,
    ):
        domains = Domains(source, target)
        method = build_method(settings, domains)
        batch = domains.sample_batch(seed=0, step=0, batch_size=2)
    # The paper preset trains only the discriminators in steps 0 and 3.
    for step in (1, 2, 4, 5):
        *_, update = method.compute_updates(batch, step)
        assert update.outputs.shape == (2, 3, size, size)
        assert update.loss.isfinite()


@parametrize_variants(GAN_VARIANTS)
def test_generator_update_outputs_are_differentiable(variant, domains):
    """A witness adds its repulsion loss through these outputs."""
    method = build_method(create_settings(variant), domains)
    *_, update = method.compute_updates(domains.sample_batch(seed=0, step=0, batch_size=2), step=1)
    assert update.phase == GENERATOR
    update.outputs.mean().backward()
    assert any(p.grad is not None and p.grad.any() for p in method.translator.parameters())


def test_get_phase_parameters_assigns_added_trainable_modules_to_generator_phase(domains):
    method = AdversarialMethod.from_settings(create_settings({}), domains, polarity=1)
    method.trainable = nn.Linear(1, 1)
    method.frozen = nn.Linear(1, 1).requires_grad_(False)
    parameters = method.get_phase_parameters()
    expected = {*method.generators.parameters(), *method.trainable.parameters()}
    assert set(parameters[GENERATOR]) == expected
    assert set(parameters[DISCRIMINATOR]) == set(method.discriminators.parameters())


def test_validate_domains_rejects_incompatible_channels_only_if_domains_are_mixed(source_images):
    mixing, separate = create_settings({"method": "cut"}), create_settings({"method": "unit"})
    four_channel_images = np.concatenate([source_images, source_images[..., :1]], axis=3)
    with create_image_set(four_channel_images) as source, create_image_set(source_images) as target:
        domains = Domains(source, target)
        load_method_class(separate).validate_domains(separate, domains)
        with pytest.raises(InputError, match="4 channels in the source and 3"):
            load_method_class(mixing).validate_domains(mixing, domains)


def test_compute_gan_updates_accepts_empty_constraints(domains):
    method = AdversarialMethod.from_settings(create_settings({}), domains, polarity=1)
    batch = domains.sample_batch(seed=0, step=0, batch_size=2)
    *_, update = method.compute_gan_updates(batch, 0, [method.translator(batch.source)], dict)
    assert list(update.terms) == [GENERATOR]
    assert torch.equal(update.loss, update.terms[GENERATOR])
