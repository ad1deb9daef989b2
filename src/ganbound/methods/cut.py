"""CUT and FastCUT (Park et al. 2020): one GAN with a patchwise contrastive loss (PatchNCE)."""

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar, cast, override

import torch
from torch import Tensor, nn
from torch.nn import functional

from ganbound.images.batches import Batch, Domains
from ganbound.images.device_transfer import copy_to_device
from ganbound.methods.adversarial import AdversarialMethod
from ganbound.methods.base import Update
from ganbound.methods.cyclegan import PaperResnetPreset
from ganbound.methods.presets import DefaultPreset, Preset
from ganbound.nets.layers import initialize_weights
from ganbound.nets.translator import Translator

_NCE_TEMPERATURE = 0.07


class DefaultCUTPreset(DefaultPreset):
    # With the published weight, the compact generator stays close to the identity.
    nce_weight: ClassVar[float] = 0.3
    # Patches sampled from each feature map.
    patch_count: ClassVar[int] = 64
    # Width of the projection heads, as a multiple of the generator's.
    head_width_factor: ClassVar[int] = 2

    def build_projection_head(self, channels: int) -> nn.Module:
        width = self.settings.width * self.head_width_factor
        return nn.Sequential(nn.Linear(channels, width), nn.ReLU(), nn.Linear(width, width))

    def extract_features(
        self, generator: Any, images: Tensor, include_outputs: bool = False
    ) -> list[Tensor]:
        """Return the feature maps that PatchNCE compares, then optionally the translations."""
        features, shortcut = generator.encode_images(images)
        outputs = [generator.decode_features(features, shortcut)] if include_outputs else []
        return [shortcut, *features, *outputs]


class PaperCUTPreset(PaperResnetPreset, DefaultCUTPreset):
    is_antialiased = True
    nce_weight = 1.0
    patch_count = 256
    head_width_factor = 4

    @override
    def initialize_network[Network: nn.Module](self, network: Network) -> Network:
        return initialize_weights(network, partial(nn.init.xavier_normal_, gain=0.02))

    @override
    def build_projection_head(self, channels: int) -> nn.Module:
        return self.initialize_network(super().build_projection_head(channels))

    @override
    def extract_features(
        self, generator: Any, images: Tensor, include_outputs: bool = False
    ) -> list[Tensor]:
        # The padded input, two convolutions, and the first and the fifth (or last) residual block.
        layer_indices = sorted({0, 4, 8, 12, min(16, 11 + self.settings.depth)})
        if not include_outputs:
            return generator.extract_features(images, layer_indices)
        output_index = len(generator.model) - 1
        *features, outputs = generator.extract_features(images, [*layer_indices, output_index])
        return [*features, (outputs + 1) / 2]


class PaperFastCUTPreset(PaperCUTPreset):
    lr_decay_fraction = 0.25
    nce_weight = 10.0


class CUT(AdversarialMethod):
    presets: ClassVar = {"default": DefaultCUTPreset, "paper": PaperCUTPreset}
    mixes_domains = True
    mixed_precision = True
    preset: DefaultCUTPreset

    # Whether PatchNCE also applies to target images passed through the generator.
    uses_identity_loss: ClassVar[bool] = True
    # Whether a random half of the steps flip the inputs horizontally, and the outputs back.
    uses_flip_equivariance: ClassVar[bool] = False

    def __init__(self, preset: Preset, domains: Domains) -> None:
        super().__init__(preset, domains)
        with torch.no_grad():
            dummy_input = torch.zeros(1, self.source.channels, 64, 64)
            feature_maps = self.preset.extract_features(self.translator, dummy_input)
        self.heads = nn.ModuleList(
            self.preset.build_projection_head(feature_map.shape[1]) for feature_map in feature_maps
        )

    @override
    def compute_updates(self, batch: Batch, step: int) -> Iterator[Update]:
        extract_features = partial(self.preset.extract_features, self.translator)
        rng = self.create_rng(step)
        inputs = batch.source
        batch_size, _, height, width = inputs.shape
        if self.uses_identity_loss:
            inputs = torch.cat([inputs, self.to_source_domain(batch.target)])
        # Pad before flipping, so that flipped features stay aligned with the unflipped ones.
        inputs = cast(Translator, self.translator).pad_to_stride(inputs)
        is_flipped = self.uses_flip_equivariance and bool(torch.rand((), generator=rng) < 0.5)

        def apply_flip(images: Tensor) -> Tensor:
            return images.flip(3) if is_flipped else images

        # The translating pass also yields the keys, unless its inputs are flipped.
        *keys, outputs = extract_features(apply_flip(inputs), include_outputs=True)
        if is_flipped:
            with torch.no_grad():
                keys = extract_features(inputs)

        def compute_constraints() -> dict[str, Tensor]:
            queries = extract_features(self.to_source_domain(outputs))
            layer_losses = [
                self._compute_patch_nce_loss(head, apply_flip(query), key, rng)
                for head, query, key in zip(self.heads, queries, keys, strict=True)
            ]
            return {"patches": self.preset.nce_weight * torch.stack(layer_losses).mean()}

        fakes = apply_flip(outputs)[:batch_size, :, :height, :width]
        return self.compute_gan_updates(batch, step, [fakes], compute_constraints)

    def _compute_patch_nce_loss(
        self, head: nn.Module, queries: Tensor, keys: Tensor, rng: torch.Generator
    ) -> Tensor:
        """Return the cross-entropy of matching each output patch to its own input patch.

        `queries` and `keys` are features (N, C, H, W) of the outputs and of the inputs. The
        negatives are other patches of the same input.
        """
        patch_indices = torch.randperm(keys[0, 0].numel(), generator=rng)[: self.preset.patch_count]
        patch_indices = copy_to_device(patch_indices, keys.device)

        def embed_patches(features: Tensor) -> Tensor:
            patches = features.permute(0, 2, 3, 1).flatten(1, 2).index_select(1, patch_indices)
            return functional.normalize(head(patches), dim=2, eps=1e-7)

        with torch.no_grad():
            key_embeddings = embed_patches(keys)
        logits = embed_patches(queries) @ key_embeddings.mT / _NCE_TEMPERATURE
        return -logits.log_softmax(2).diagonal(dim1=1, dim2=2).mean()


class FastCUT(CUT):
    presets: ClassVar = {"default": DefaultCUTPreset, "paper": PaperFastCUTPreset}
    uses_identity_loss = False
    uses_flip_equivariance = True
