"""Presets: the networks, GAN loss and optimization schedule of an adversarial method."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import ClassVar, override

import torch
from torch import Tensor, nn
from torch.nn import functional

from ganbound.images.device_transfer import copy_to_device
from ganbound.images.domain import Domain
from ganbound.methods.settings import MethodSettings
from ganbound.nets.compact import PatchDiscriminator, ResidualTranslator
from ganbound.nets.discogan import EncoderDecoder, FeatureDiscriminator, initialize_as_published
from ganbound.nets.layers import convert_channels
from ganbound.nets.translator import Translator

# Phase names.
GENERATOR = "generator"
DISCRIMINATOR = "discriminator"

# The paper preset gives the constraint a low weight before this step.
_CURRICULUM_STEPS = 10_000


@dataclass(frozen=True)
class Preset(ABC):
    """Builds networks and computes losses. Images are (N, C, H, W), with values from 0 to 1.

    Attributes:
        polarity: 1, or -1 to initialize generators with inverted tones, if they support it.
        ema_decay: Decay of the moving average of the translator's weights. 0 disables averaging.
    """

    settings: MethodSettings
    polarity: int = 1

    ema_decay: ClassVar[float]

    @abstractmethod
    def build_generator(self, source: Domain, target: Domain) -> Translator: ...

    @abstractmethod
    def build_discriminator(self, domain: Domain) -> nn.Module: ...

    @abstractmethod
    def build_optimizer(
        self, phase: str, parameters: list[nn.Parameter]
    ) -> torch.optim.Optimizer: ...

    @abstractmethod
    def get_phases(self, step: int) -> tuple[str, ...]:
        """Return the phases that train at `step`."""

    @abstractmethod
    def compute_discriminator_loss(
        self, discriminator: nn.Module, real: Tensor, fake: Tensor
    ) -> Tensor: ...

    @abstractmethod
    def compute_generator_loss(
        self, discriminator: nn.Module, real: Tensor, fake: Tensor
    ) -> Tensor: ...

    @abstractmethod
    def reconstruction_loss(self, outputs: Tensor, expected: Tensor, domain: Domain) -> Tensor:
        """Return the distance between images of `domain`, weighted relative to the GAN loss."""

    @abstractmethod
    def combine_losses(self, gan_loss: Tensor, constraint_loss: Tensor, step: int) -> Tensor:
        """Return the generators' total loss at `step`."""

    def convert_domain(self, images: Tensor, from_domain: Domain, to_domain: Domain) -> Tensor:
        """Convert `images` of `from_domain` into inputs for a network that expects `to_domain`."""
        return convert_channels(images, to_domain.channels)

    def get_lr_factor(self, progress: float) -> float:
        """Return the learning rate multiplier at `progress`, from 0 to 1, through training."""
        return 1.0

    def get_graph_key(self, step: int) -> Hashable:
        """Return every value that depends on `step`. See `Method.get_graph_key`."""
        return self.get_phases(step)


class DefaultPreset(Preset):
    """Compact networks with a least-squares GAN loss."""

    ema_decay = 0.9995

    @override
    def build_generator(self, source: Domain, target: Domain) -> Translator:
        settings = self.settings
        return ResidualTranslator(
            source, target, settings.depth, settings.width, self.polarity, settings.halvings
        )

    @override
    def build_discriminator(self, domain: Domain) -> nn.Module:
        return PatchDiscriminator(domain, self.settings.width * 3 // 4)

    @override
    def build_optimizer(self, phase: str, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
        learning_rate = self.settings.lr * (2 if phase == DISCRIMINATOR else 1)
        return torch.optim.Adam(parameters, learning_rate, betas=(0.5, 0.99), fused=True)

    @override
    def get_phases(self, step: int) -> tuple[str, ...]:
        return DISCRIMINATOR, GENERATOR

    @override
    def compute_discriminator_loss(
        self, discriminator: nn.Module, real: Tensor, fake: Tensor
    ) -> Tensor:
        real_scores, fake_scores = discriminator(torch.cat([real, fake])).chunk(2)
        return (real_scores - 1).square().mean() + fake_scores.square().mean()

    @override
    def compute_generator_loss(
        self, discriminator: nn.Module, real: Tensor, fake: Tensor
    ) -> Tensor:
        return (discriminator(fake) - 1).square().mean()

    @override
    def reconstruction_loss(self, outputs: Tensor, expected: Tensor, domain: Domain) -> Tensor:
        return 1.5 * functional.l1_loss(outputs, expected) / domain.spread

    @override
    def combine_losses(self, gan_loss: Tensor, constraint_loss: Tensor, step: int) -> Tensor:
        return gan_loss + constraint_loss

    @override
    def convert_domain(self, images: Tensor, from_domain: Domain, to_domain: Domain) -> Tensor:
        """These networks standardize each domain, so their identity maps mean and spread too."""
        from_mean, to_mean = (
            copy_to_device(torch.tensor(domain.mean), images.device).view(-1, 1, 1)
            for domain in (from_domain, to_domain)
        )
        standardized = (images - from_mean) / from_domain.spread
        scale = self.polarity * to_domain.spread
        return convert_channels(standardized, to_domain.channels) * scale + to_mean


class PaperPreset(Preset):
    """The published networks, losses and schedule of DiscoGAN and DistanceGAN."""

    ema_decay = 0.0

    @override
    def build_generator(self, source: Domain, target: Domain) -> Translator:
        settings = self.settings
        generator = EncoderDecoder(source.channels, target.channels, settings.depth, settings.width)
        return initialize_as_published(generator)

    @override
    def build_discriminator(self, domain: Domain) -> nn.Module:
        return initialize_as_published(FeatureDiscriminator(domain.channels, self.settings.width))

    @override
    def build_optimizer(self, phase: str, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
        return build_paper_adam(parameters, self.settings.lr, weight_decay=1e-5)

    @override
    def get_phases(self, step: int) -> tuple[str, ...]:
        return (GENERATOR,) if step % 3 else (DISCRIMINATOR,)

    @override
    def compute_discriminator_loss(
        self, discriminator: nn.Module, real: Tensor, fake: Tensor
    ) -> Tensor:
        # Separate passes, because batch normalization must not mix real and fake images.
        real_loss = compute_bce_loss(discriminator(real)[0])
        fake_loss = compute_bce_loss(-discriminator(fake)[0])
        return (real_loss + fake_loss) / 2

    @override
    def compute_generator_loss(
        self, discriminator: nn.Module, real: Tensor, fake: Tensor
    ) -> Tensor:
        with torch.no_grad():
            _, real_features = discriminator(real)
        logits, fake_features = discriminator(fake)
        feature_matching_loss = sum(
            functional.mse_loss(fake_layer.mean(0), real_layer.mean(0))
            for fake_layer, real_layer in zip(fake_features, real_features, strict=True)
        )
        return 0.1 * compute_bce_loss(logits) + 0.9 * feature_matching_loss

    @override
    def reconstruction_loss(self, outputs: Tensor, expected: Tensor, domain: Domain) -> Tensor:
        return functional.mse_loss(outputs, expected)

    @override
    def combine_losses(self, gan_loss: Tensor, constraint_loss: Tensor, step: int) -> Tensor:
        constraint_weight = 0.01 if step < _CURRICULUM_STEPS else 0.5
        return (1 - constraint_weight) * gan_loss + constraint_weight * constraint_loss

    @override
    def get_graph_key(self, step: int) -> Hashable:
        return self.get_phases(step), step < _CURRICULUM_STEPS


def compute_bce_loss(logits: Tensor) -> Tensor:
    """Return the mean binary cross-entropy for the label "real". Negate `logits` for "fake"."""
    return functional.softplus(-logits).mean()


def build_paper_adam(
    parameters: list[nn.Parameter], learning_rate: float, weight_decay: float = 0.0
) -> torch.optim.Optimizer:
    """Return Adam with the betas that all the published methods use."""
    return torch.optim.Adam(
        parameters, learning_rate, betas=(0.5, 0.999), weight_decay=weight_decay, fused=True
    )
