"""CycleGAN (Zhu et al. 2017): cycle consistency, an identity loss and a buffer of past fakes."""

from typing import ClassVar, override

import torch
from torch import Tensor, nn
from torch.nn import functional

from ganbound.images.batches import Batch, Domains
from ganbound.images.domain import Domain
from ganbound.methods.discogan import DiscoGAN
from ganbound.methods.presets import DefaultPreset, Preset, build_paper_adam
from ganbound.nets.cyclegan import Architecture, PatchGAN, ResnetGenerator
from ganbound.nets.layers import convert_channels, initialize_weights

_BUFFER_CAPACITY = 50


class PaperResnetPreset(DefaultPreset):
    """The published ResNet generator and PatchGAN discriminator."""

    ema_decay = 0.0
    is_antialiased: ClassVar[bool] = False
    # The learning rate decays linearly over this final fraction of training.
    lr_decay_fraction: ClassVar[float] = 0.5

    def initialize_network[Network: nn.Module](self, network: Network) -> Network:
        return initialize_weights(network)

    @override
    def build_generator(self, source: Domain, target: Domain) -> ResnetGenerator:
        architecture = Architecture(
            source.channels,
            target.channels,
            self.settings.width,
            self.settings.depth,
            "instance",
            antialias_downsampling=self.is_antialiased,
            antialias_upsampling=self.is_antialiased,
        )
        return self.initialize_network(ResnetGenerator(architecture))

    @override
    def build_discriminator(self, domain: Domain) -> nn.Module:
        discriminator = PatchGAN(domain.channels, self.settings.width, self.is_antialiased)
        return self.initialize_network(discriminator)

    @override
    def build_optimizer(self, phase: str, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
        return build_paper_adam(parameters, self.settings.lr)

    @override
    def convert_domain(self, images: Tensor, from_domain: Domain, to_domain: Domain) -> Tensor:
        return convert_channels(images, to_domain.channels)

    @override
    def get_lr_factor(self, progress: float) -> float:
        return min(1.0, max(0.01, (1 - progress) / self.lr_decay_fraction))

    @override
    def compute_discriminator_loss(
        self, discriminator: nn.Module, real: Tensor, fake: Tensor
    ) -> Tensor:
        return super().compute_discriminator_loss(discriminator, real, fake) / 2

    @override
    def reconstruction_loss(self, outputs: Tensor, expected: Tensor, domain: Domain) -> Tensor:
        # The published weight is 10, for values from -1 to 1.
        return 20 * functional.l1_loss(outputs, expected)


class ImageBuffer(nn.Module):
    """A replay buffer of generated images, each (`channels`, `size`, `size`)."""

    fakes: Tensor

    def __init__(self, channels: int, size: int) -> None:
        super().__init__()
        self.register_buffer("fakes", torch.zeros(_BUFFER_CAPACITY, channels, size, size))

    @override
    def forward(self, fakes: Tensor, step: int, rng: torch.Generator) -> Tensor:
        """Return `fakes`, each swapped for a stored one with probability 0.5 once this is full."""
        selected_fakes = fakes.clone()
        # An index beyond the capacity means no swap.
        buffer_indices = torch.randint(2 * _BUFFER_CAPACITY, (len(fakes),), generator=rng).tolist()
        for batch_index, buffer_index in enumerate(buffer_indices):
            if (seen_count := step * len(fakes) + batch_index) < _BUFFER_CAPACITY:
                self.fakes[seen_count] = fakes[batch_index]
            elif buffer_index < _BUFFER_CAPACITY:
                selected_fakes[batch_index] = self.fakes[buffer_index]
                self.fakes[buffer_index] = fakes[batch_index]
        return selected_fakes


class CycleGAN(DiscoGAN):
    presets: ClassVar = {"default": DefaultPreset, "paper": PaperResnetPreset}
    mixes_domains = True
    supports_cuda_graphs = False

    def __init__(self, preset: Preset, domains: Domains) -> None:
        super().__init__(preset, domains)
        self.histories = nn.ModuleList(
            ImageBuffer(domain.channels, domains.source.size)
            for domain in (self.target, self.source)
        )

    @override
    def constraints(self, batch: Batch, fakes: list[Tensor]) -> dict[str, Tensor]:
        source_to_target, target_to_source = self.generators
        preset = self.preset
        outputs = source_to_target(preset.convert_domain(batch.target, self.target, self.source))
        identity_loss = preset.reconstruction_loss(outputs, batch.target, self.target)
        outputs = target_to_source(preset.convert_domain(batch.source, self.source, self.target))
        identity_loss += preset.reconstruction_loss(outputs, batch.source, self.source)
        return super().constraints(batch, fakes) | {"identity": identity_loss / 2}

    @override
    def select_discriminator_fakes(self, fakes: list[Tensor], step: int) -> list[Tensor]:
        rng = self.create_rng(step)
        return [
            image_buffer(images, step, rng)
            for image_buffer, images in zip(self.histories, fakes, strict=True)
        ]
