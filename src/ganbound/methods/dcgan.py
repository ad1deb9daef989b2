"""DCGAN (Radford, Metz and Chintala 2015): images from noise, optionally class-conditional."""

from collections.abc import Iterator
from typing import Self, override

import torch
from torch import Tensor, nn

from ganbound.errors import InputError
from ganbound.images.batches import Batch, Domains
from ganbound.images.device_transfer import copy_to_device
from ganbound.images.groups import count_classes, get_class_indices, get_class_name
from ganbound.images.image_set import MIN_IMAGE_COUNT
from ganbound.methods.base import RegisteredMethod, Update
from ganbound.methods.presets import DISCRIMINATOR, GENERATOR, build_paper_adam, compute_bce_loss
from ganbound.methods.settings import MethodSettings
from ganbound.nets.dcgan import (
    Discriminator,
    Generator,
    GeneratorMixture,
    LatentCodes,
    NetworkShape,
)
from ganbound.nets.layers import initialize_weights

_MAX_CLASS_COUNT = 256


class DCGAN(RegisteredMethod):
    """Trains on `domains.source`. Its `sampler` is a mixture, with one component by default."""

    mixed_precision = True

    def __init__(self, settings: MethodSettings, domains: Domains) -> None:
        super().__init__()
        self.settings = settings
        self.image_set = image_set = domains.source
        self.batch_size = settings.batch_size
        self.ema_decay = 0.0 if settings.preset == "paper" else 0.999
        self.labels = get_class_labels(image_set.names, settings)
        class_count = int(self.labels.max()) + 1
        self.network_shape = build_network_shape(
            settings, image_set.domain.channels, image_set.size, class_count
        )
        component_count = settings.components or 1
        self.sampler = GeneratorMixture(self.build_generator() for _ in range(component_count))
        # A discriminator in equilibrium with one generator would keep the next at the same modes.
        self.discriminators = nn.ModuleList(
            self.build_discriminator() for _ in range(component_count)
        )

    @classmethod
    @override
    def from_settings(cls, settings: MethodSettings, domains: Domains, polarity: int) -> Self:
        return cls(settings, domains)

    @classmethod
    @override
    def validate_domains(cls, settings: MethodSettings, domains: Domains) -> None:
        if settings.classes:
            _validate_classes(domains.source.names, domains.source.label)

    def build_generator(self) -> nn.Module:
        return initialize_weights(Generator(self.network_shape))

    def build_discriminator(self) -> nn.Module:
        if self.settings.preset == "paper":
            return initialize_weights(Discriminator(self.network_shape, use_spectral_norm=False))
        return Discriminator(self.network_shape, use_spectral_norm=True)

    @property
    @override
    def translator(self) -> nn.Module:
        return self.sampler

    @override
    def get_phase_parameters(self) -> dict[str, list[nn.Parameter]]:
        return {
            GENERATOR: list(self.sampler.parameters()),
            DISCRIMINATOR: list(self.discriminators.parameters()),
        }

    @override
    def build_optimizer(self, phase: str, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
        return build_paper_adam(parameters, self.settings.lr)

    @override
    def compute_updates(self, batch: Batch, step: int) -> Iterator[Update]:
        return self.compute_component_updates(0, batch, step)

    def sample_codes(self, batch: Batch, step: int) -> LatentCodes:
        """Return one latent code for each real image in `batch`, with that image's class."""
        labels = copy_to_device(self.labels[list(batch.source_indices)], batch.source.device)
        return LatentCodes.from_labels(labels, self.create_rng(step))

    def compute_component_updates(
        self, component_index: int, batch: Batch, step: int
    ) -> Iterator[Update]:
        """Yield the discriminator and generator updates of one mixture component."""
        generator = self.sampler.parts[component_index].train()
        discriminator = self.discriminators[component_index]
        noise, labels, _ = self.sample_codes(batch, step)
        fakes = generator(noise, labels)
        loss = compute_classifier_loss(discriminator, batch.source, fakes.detach(), labels)
        yield Update(DISCRIMINATOR, loss, {DISCRIMINATOR: loss})
        logits = discriminator(fakes, labels)
        is_minimax = self.settings.gan_loss == "minimax"
        loss = -compute_bce_loss(-logits) if is_minimax else compute_bce_loss(logits)
        yield Update(GENERATOR, loss, {GENERATOR: loss})


def compute_classifier_loss(
    discriminator: nn.Module, real: Tensor, fake: Tensor, labels: Tensor
) -> Tensor:
    """Return the cross-entropy of separating `real` from `fake`, given class `labels` (N,)."""
    # Separate passes, because batch normalization must not mix real and fake images.
    real_loss = compute_bce_loss(discriminator(real, labels))
    return real_loss + compute_bce_loss(-discriminator(fake, labels))


def get_class_labels(image_names: list[str], settings: MethodSettings) -> Tensor:
    """Return the class index of each image. All are 0 unless `settings.classes` is set."""
    labels = get_class_indices(image_names) if settings.classes else [0] * len(image_names)
    return torch.tensor(labels)


def build_network_shape(
    settings: MethodSettings, channels: int, size: int, class_count: int
) -> NetworkShape:
    return NetworkShape(channels, size, class_count, settings.width, settings.depth)


def _validate_classes(image_names: list[str], set_label: str) -> None:
    class_sizes = count_classes(image_names)
    if unlabeled_names := [name for name in image_names if not get_class_name(name)]:
        reason = f"{unlabeled_names[0]} is not in a subdirectory"
    elif not 2 <= len(class_sizes) <= _MAX_CLASS_COUNT:
        reason = f"the number of subdirectories is {len(class_sizes)}"
    elif small_classes := [name for name, size in class_sizes.items() if size < MIN_IMAGE_COUNT]:
        reason = f"{small_classes[0]} has only {class_sizes[small_classes[0]]}"
    else:
        return
    raise InputError(
        f"--classes requires 2 to {_MAX_CLASS_COUNT} subdirectories with at least "
        f"{MIN_IMAGE_COUNT} images each. In {set_label}, {reason}."
    )
