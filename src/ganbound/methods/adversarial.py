"""The base class of translation methods: a GAN plus a constraint between inputs and outputs."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import ClassVar, Self, override

import torch
from torch import Tensor, nn

from ganbound.errors import InputError
from ganbound.images.batches import Batch, Domains
from ganbound.images.domain import Domain
from ganbound.methods.base import RegisteredMethod, Update
from ganbound.methods.presets import DISCRIMINATOR, GENERATOR, DefaultPreset, PaperPreset, Preset
from ganbound.methods.settings import MethodSettings
from ganbound.nets.translator import Translator


class AdversarialMethod(RegisteredMethod):
    """A GAN in one or both directions. Subclasses implement `constraints`.

    `generators`, `discriminators` and `fakes` are indexed by direction: 0 is from source to
    target, and 1 is from target to source.

    Attributes:
        directions: 1, or 2 to train the reverse direction too.
        presets: The class for each value of the `preset` setting.
        mixes_domains: Whether one network receives images of both domains.
        supports_cuda_graphs: Whether a step uses no random numbers, reads no tensor value on the
            host and has a constant learning rate.
    """

    directions: ClassVar[int] = 1
    presets: ClassVar[dict[str, type[Preset]]] = {"default": DefaultPreset, "paper": PaperPreset}
    mixes_domains: ClassVar[bool] = False
    supports_cuda_graphs: ClassVar[bool] = False

    def __init__(self, preset: Preset, domains: Domains) -> None:
        super().__init__()
        self.preset = preset
        self.batch_size = preset.settings.batch_size
        self.ema_decay = preset.ema_decay
        self.source = domains.source.domain
        self.target = domains.target.domain
        domain_pairs = [(self.source, self.target), (self.target, self.source)][: self.directions]
        self.generators = nn.ModuleList(preset.build_generator(*pair) for pair in domain_pairs)
        self.discriminators = nn.ModuleList(
            preset.build_discriminator(output_domain) for _, output_domain in domain_pairs
        )

    @classmethod
    @override
    def from_settings(cls, settings: MethodSettings, domains: Domains, polarity: int) -> Self:
        return cls(cls.presets[settings.preset](settings, polarity), domains)

    @classmethod
    @override
    def build_translator(
        cls, settings: MethodSettings, source: Domain, target: Domain, weights: Mapping[str, Tensor]
    ) -> Translator:
        return cls.presets[settings.preset](settings).build_generator(source, target)

    @classmethod
    @override
    def validate_domains(cls, settings: MethodSettings, domains: Domains) -> None:
        source_channels = domains.source.domain.channels
        target_channels = domains.target.domain.channels
        channel_counts = {source_channels, target_channels}
        if cls.mixes_domains and len(channel_counts) > 1 and channel_counts != {1, 3}:
            raise InputError(
                f"method={settings.method!r} passes both domains through one network, so it does "
                f"not support {source_channels} channels in the source and {target_channels} in "
                "the target. Use backgan, discogan, distancegan or unit."
            )

    def constraints(self, batch: Batch, fakes: list[Tensor]) -> dict[str, Tensor]:
        """Return named scalar losses to add to the generators' GAN loss.

        Args:
            batch: Unpaired `source` and `target` images (N, C, H, W), with values from 0 to 1.
            fakes: The translations of `batch.source` and, with two directions, of `batch.target`.
        """
        raise NotImplementedError

    @property
    @override
    def translator(self) -> nn.Module:
        return self.generators[0]

    @override
    def get_phase_parameters(self) -> dict[str, list[nn.Parameter]]:
        """Trainable parameters that a subclass adds belong to the generator phase."""
        discriminator_parameters = set(self.discriminators.parameters())
        generator_parameters = [
            parameter
            for parameter in self.parameters()
            if parameter.requires_grad and parameter not in discriminator_parameters
        ]
        return {
            GENERATOR: generator_parameters,
            DISCRIMINATOR: list(self.discriminators.parameters()),
        }

    @override
    def build_optimizer(self, phase: str, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
        return self.preset.build_optimizer(phase, parameters)

    @override
    def get_lr_factor(self, progress: float) -> float:
        return self.preset.get_lr_factor(progress)

    @override
    def get_graph_key(self, step: int) -> Hashable | None:
        return self.preset.get_graph_key(step) if self.supports_cuda_graphs else None

    @override
    def compute_updates(self, batch: Batch, step: int) -> Iterator[Update]:
        # Both phases use one forward pass, which needs gradients only if the generators train.
        with torch.set_grad_enabled(GENERATOR in self.preset.get_phases(step)):
            inputs = batch.source, batch.target
            fakes = [
                generator(images)
                for generator, images in zip(self.generators, inputs, strict=False)
            ]
        return self.compute_gan_updates(batch, step, fakes, lambda: self.constraints(batch, fakes))

    def compute_gan_updates(
        self,
        batch: Batch,
        step: int,
        fakes: list[Tensor],
        compute_constraints: Callable[[], dict[str, Tensor]],
    ) -> Iterator[Update]:
        """Yield the discriminator and generator updates for precomputed `fakes`.

        `compute_constraints` is called only in steps that train the generators.
        """
        phases = self.preset.get_phases(step)
        reals = batch.target, batch.source
        if DISCRIMINATOR in phases:
            detached_fakes = self.select_discriminator_fakes([f.detach() for f in fakes], step)
            compute_loss = self.preset.compute_discriminator_loss
            loss = _sum_losses(list(map(compute_loss, self.discriminators, reals, detached_fakes)))
            yield Update(DISCRIMINATOR, loss, {DISCRIMINATOR: loss})
        if GENERATOR in phases:
            compute_loss = self.preset.compute_generator_loss
            gan_loss = _sum_losses(list(map(compute_loss, self.discriminators, reals, fakes)))
            constraint_terms = compute_constraints()
            constraint_loss = _sum_losses(list(constraint_terms.values()))
            loss = self.preset.combine_losses(gan_loss, constraint_loss, step)
            yield Update(GENERATOR, loss, {GENERATOR: gan_loss, **constraint_terms}, *fakes)

    def to_source_domain(self, images: Tensor) -> Tensor:
        """Convert target-domain `images` into inputs for a network that expects source images."""
        return self.preset.convert_domain(images, self.target, self.source)

    def select_discriminator_fakes(self, fakes: list[Tensor], step: int) -> list[Tensor]:
        """Return the fakes that train the discriminators. By default, those of this step."""
        return fakes


def _sum_losses(losses: list[Tensor]) -> Tensor:
    return sum(losses[1:], losses[0]) if losses else torch.zeros(())
