"""UNIT (Liu, Breuel and Kautz 2017): two VAE-GANs with a shared latent space."""

from collections.abc import Iterator
from typing import ClassVar, cast, override

import torch
from torch import Tensor, nn
from torch.nn import functional

from ganbound.images.batches import Batch, Domains
from ganbound.images.device_transfer import copy_to_device
from ganbound.images.domain import Domain
from ganbound.methods.adversarial import AdversarialMethod
from ganbound.methods.base import Update
from ganbound.methods.presets import DefaultPreset, Preset, build_paper_adam, compute_bce_loss
from ganbound.nets.layers import initialize_weights
from ganbound.nets.unit import LatentTranslator, StridedDiscriminator

# The published loss weights.
_GAN_WEIGHT = 10
_RECONSTRUCTION_WEIGHT = 100
_KL_WEIGHT = 0.1


class DefaultUNITPreset(DefaultPreset):
    """The compact networks. All residual blocks are shared, and skip connections are latents."""

    # Unnormalized latents are small, so the published value of 1 would dominate them.
    latent_noise_std: ClassVar[float] = 0.1
    kl_weight: ClassVar[float] = _KL_WEIGHT / _GAN_WEIGHT


class PaperUNITPreset(DefaultUNITPreset):
    ema_decay = 0.0
    latent_noise_std = 1.0
    kl_weight = _KL_WEIGHT

    @override
    def build_generator(self, source: Domain, target: Domain) -> LatentTranslator:
        settings = self.settings
        generator = LatentTranslator(
            source.channels, target.channels, settings.width, settings.depth, settings.halvings
        )
        return initialize_weights(generator)

    @override
    def build_discriminator(self, domain: Domain) -> nn.Module:
        return initialize_weights(StridedDiscriminator(domain.channels, self.settings.width))

    @override
    def build_optimizer(self, phase: str, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
        return build_paper_adam(parameters, self.settings.lr, weight_decay=1e-4)

    @override
    def compute_discriminator_loss(
        self, discriminator: nn.Module, real: Tensor, fake: Tensor
    ) -> Tensor:
        real_logits, fake_logits = discriminator(torch.cat([real, fake])).chunk(2)
        return _GAN_WEIGHT * (compute_bce_loss(real_logits) + compute_bce_loss(-fake_logits))

    @override
    def compute_generator_loss(
        self, discriminator: nn.Module, real: Tensor, fake: Tensor
    ) -> Tensor:
        return _GAN_WEIGHT * compute_bce_loss(discriminator(fake))

    @override
    def reconstruction_loss(self, outputs: Tensor, expected: Tensor, domain: Domain) -> Tensor:
        # The published weight is for values from -1 to 1.
        return 2 * _RECONSTRUCTION_WEIGHT * functional.l1_loss(outputs, expected)


class UNIT(AdversarialMethod):
    presets: ClassVar = {"default": DefaultUNITPreset, "paper": PaperUNITPreset}
    directions = 2
    mixed_precision = True
    preset: DefaultUNITPreset

    def __init__(self, preset: Preset, domains: Domains) -> None:
        super().__init__(preset, domains)
        self.generators[1].blocks = self.generators[0].blocks

    @override
    def compute_updates(self, batch: Batch, step: int) -> Iterator[Update]:
        # Domain 0 is the source and 1 the target. Generator i encodes domain i and decodes 1 - i.
        generators = [cast(LatentTranslator, generator) for generator in self.generators]
        rng = self.create_rng(step)
        height, width = batch.source.shape[2:]
        kl_terms: list[Tensor] = []

        def encode_images(domain_index: int, images: Tensor) -> tuple[list[Tensor], Tensor | None]:
            generator = generators[domain_index]
            means, shortcut = generator.encode_images(generator.pad_to_stride(images))
            # With a fixed variance, this is the only trainable part of the KL divergence.
            kl_terms.append(torch.stack([mean.square().mean() for mean in means]).mean())
            noise_std = self.preset.latent_noise_std
            return [mean + noise_std * _sample_noise_like(mean, rng) for mean in means], shortcut

        def decode_latents(
            domain_index: int, latents: list[Tensor], shortcut: Tensor | None = None
        ) -> Tensor:
            images = generators[1 - domain_index].decode_features(latents, shortcut)
            return images[..., :height, :width]

        reals = batch.source, batch.target
        encodings = [encode_images(index, images) for index, images in enumerate(reals)]
        fakes = [decode_latents(1 - index, *encoding) for index, encoding in enumerate(encodings)]

        def sum_reconstruction_losses(outputs: list[Tensor]) -> Tensor:
            domains = self.source, self.target
            losses = map(self.preset.reconstruction_loss, outputs, reals, domains)
            return torch.stack(list(losses)).sum()

        def compute_constraints() -> dict[str, Tensor]:
            reconstructions = [
                decode_latents(index, latents) for index, (latents, _) in enumerate(encodings)
            ]
            cycle_outputs = [
                decode_latents(index, *encode_images(1 - index, images))
                for index, images in enumerate(fakes)
            ]
            return {
                "reconstruction": sum_reconstruction_losses(reconstructions),
                "cycle": sum_reconstruction_losses(cycle_outputs),
                "KL": self.preset.kl_weight * torch.stack(kl_terms).sum(),
            }

        return self.compute_gan_updates(batch, step, fakes, compute_constraints)


def _sample_noise_like(latents: Tensor, rng: torch.Generator) -> Tensor:
    """Return standard normal noise with the shape and device of `latents`, channels-last."""
    batch_size, channels, height, width = latents.shape
    noise = torch.randn(batch_size, height, width, channels, generator=rng)
    return copy_to_device(noise, latents.device).permute(0, 3, 1, 2)
