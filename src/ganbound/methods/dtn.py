"""DTN (Taigman, Polyak and Wolf 2017): one GAN that preserves the output of a fixed feature map."""

from collections.abc import Iterator
from typing import ClassVar, override

import torch
from torch import Tensor, nn
from torch.nn import functional

from ganbound.errors import InputError, is_out_of_memory
from ganbound.images.batches import Batch, Domains
from ganbound.images.domain import Domain
from ganbound.methods.adversarial import AdversarialMethod
from ganbound.methods.base import Update
from ganbound.methods.presets import (
    DISCRIMINATOR,
    GENERATOR,
    DefaultPreset,
    Preset,
    build_paper_adam,
)
from ganbound.methods.settings import PYTHON_OBJECT_PREFIX, MethodSettings
from ganbound.nets.compact import PatchDiscriminator
from ganbound.nets.dcgan import build_downsampling_layers
from ganbound.nets.feature_maps import EDGE_FEATURES, FeatureDecoder, FeatureExtractor
from ganbound.nets.layers import convert_channels, initialize_weights

_CLASS_COUNT = 3
_TRANSLATED_SOURCE_CLASS, _TRANSLATED_TARGET_CLASS, _REAL_CLASS = range(_CLASS_COUNT)
# The published weight of both the constancy and the identity loss.
_CONSTRAINT_WEIGHT = 15
# Images from which the variance of the features is estimated.
_VARIANCE_SAMPLE_SIZE = 16


class DefaultDTNPreset(DefaultPreset):
    """The compact generator, which reads pixels. The features appear only in the loss."""

    @override
    def build_discriminator(self, domain: Domain) -> nn.Module:
        return PatchDiscriminator(domain, self.settings.width * 3 // 4, class_count=_CLASS_COUNT)

    def compute_constancy_weight(self, features: Tensor) -> float:
        """Normalize by the variance of sample `features`, so that one weight suits any map."""
        return _CONSTRAINT_WEIGHT / max(float(features.var()), 1e-6)


class PaperDTNPreset(DefaultDTNPreset):
    """The published generator, which decodes the features."""

    ema_decay = 0.0

    @override
    def build_generator(self, source: Domain, target: Domain) -> FeatureDecoder:
        settings = self.settings
        feature_extractor = _build_feature_extractor(settings, source)
        generator = FeatureDecoder(
            feature_extractor, source.channels, target.channels, settings.width, settings.depth
        )
        return initialize_weights(generator)

    @override
    def build_discriminator(self, domain: Domain) -> nn.Module:
        widths = [self.settings.width * 2**level for level in range(self.settings.depth)]
        layers = build_downsampling_layers(domain.channels, widths, use_spectral_norm=False)
        head = nn.Conv2d(widths[-1], _CLASS_COUNT, kernel_size=3, padding=1)
        return initialize_weights(nn.Sequential(*layers, head, nn.AdaptiveAvgPool2d(1)))

    @override
    def build_optimizer(self, phase: str, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
        return build_paper_adam(parameters, self.settings.lr)

    @override
    def convert_domain(self, images: Tensor, from_domain: Domain, to_domain: Domain) -> Tensor:
        return convert_channels(images, to_domain.channels)

    @override
    def compute_constancy_weight(self, features: Tensor) -> float:
        return _CONSTRAINT_WEIGHT

    @override
    def reconstruction_loss(self, outputs: Tensor, expected: Tensor, domain: Domain) -> Tensor:
        # The published weight is for values from -1 to 1.
        return 4 * _CONSTRAINT_WEIGHT * functional.mse_loss(outputs, expected)


class DTN(AdversarialMethod):
    presets: ClassVar = {"default": DefaultDTNPreset, "paper": PaperDTNPreset}
    mixes_domains = True
    mixed_precision = True
    preset: DefaultDTNPreset

    def __init__(self, preset: Preset, domains: Domains) -> None:
        super().__init__(preset, domains)
        self._feature_extractor = _build_feature_extractor(preset.settings, self.source)
        with torch.no_grad():
            batch = domains.sample_batch(seed=0, step=0, batch_size=_VARIANCE_SAMPLE_SIZE)
            features = self._feature_extractor(batch.source)
            self._constancy_weight = self.preset.compute_constancy_weight(features)

    @classmethod
    @override
    def validate_domains(cls, settings: MethodSettings, domains: Domains) -> None:
        super().validate_domains(settings, domains)
        source = domains.source.domain
        if isinstance(settings.features, str):
            _validate_features_name(settings.features, source.channels)
        images = domains.sample_batch(seed=0, step=0, batch_size=2).source.requires_grad_()
        try:
            with torch.enable_grad():
                features = _build_feature_extractor(settings, source)(images)
                features.sum().backward(inputs=[images])
        except Exception as error:  # User code can raise any exception.
            if isinstance(error, InputError) or is_out_of_memory(error):
                raise
            raise InputError(
                f"features must map a batch of shape {tuple(images.shape)} to one tensor and "
                f"pass gradients back. It failed with: {error}"
            ) from None

    @override
    def compute_updates(self, batch: Batch, step: int) -> Iterator[Update]:
        inputs = torch.cat([batch.source, self.to_source_domain(batch.target)])
        fakes, identity_outputs = self.translator(inputs).chunk(2)
        loss = (
            self._compute_class_loss(fakes.detach(), _TRANSLATED_SOURCE_CLASS)
            + self._compute_class_loss(identity_outputs.detach(), _TRANSLATED_TARGET_CLASS)
            + self._compute_class_loss(batch.target, _REAL_CLASS)
        )
        yield Update(DISCRIMINATOR, loss, {DISCRIMINATOR: loss})

        with torch.no_grad():
            input_features = self._feature_extractor(batch.source)
        gan_loss = self._compute_class_loss(fakes, _REAL_CLASS)
        gan_loss = gan_loss + self._compute_class_loss(identity_outputs, _REAL_CLASS)
        feature_error = functional.mse_loss(self._feature_extractor(fakes), input_features)
        terms = {
            GENERATOR: gan_loss,
            "constancy": self._constancy_weight * feature_error,
            "identity": self.preset.reconstruction_loss(
                identity_outputs, batch.target, self.target
            ),
        }
        yield Update(GENERATOR, torch.stack(list(terms.values())).sum(), terms, fakes)

    def _compute_class_loss(self, images: Tensor, class_index: int) -> Tensor:
        """Return the discriminator's cross-entropy for labeling `images` as `class_index`."""
        return -self.discriminators[0](images).log_softmax(1)[:, class_index].mean()


def _validate_features_name(name: str, source_channels: int) -> None:
    if name.startswith(PYTHON_OBJECT_PREFIX):
        raise InputError(
            f"features={name!r} was a Python object, which is not stored, so it cannot be used "
            "for more training. Pass `features` again in Python or, to score, omit --exact."
        )
    if name != EDGE_FEATURES and source_channels not in (1, 3):
        raise InputError(
            f"features={name!r} requires 1 or 3 channels, but the source has {source_channels}. "
            f"Use --features {EDGE_FEATURES}."
        )


def _build_feature_extractor(settings: MethodSettings, source: Domain) -> FeatureExtractor:
    return FeatureExtractor(settings.features or EDGE_FEATURES, source.channels)
