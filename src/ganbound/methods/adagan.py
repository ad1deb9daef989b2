"""AdaGAN (Tolstikhin et al. 2017): boosting a mixture of generators to cover missing modes.

The components divide the training budget equally. Before each one but the first, a mixture
discriminator learns to separate the data from the current mixture. The images that it classifies
as real with the most confidence get the largest sampling weights.
"""

from collections.abc import Iterator
from typing import cast, override

import numpy as np
import torch
from torch import Tensor, nn

from ganbound.images.batches import Batch, Domains
from ganbound.methods.base import Update
from ganbound.methods.dcgan import DCGAN, compute_classifier_loss
from ganbound.methods.settings import MethodSettings
from ganbound.nets.dcgan import Discriminator, GeneratorMixture

# The value is a key of stored states and the name of a reported loss.
_MIXTURE_DISCRIMINATOR_PHASE = "referee"
# The fraction of a component's budget that trains its mixture discriminator.
_MIXTURE_DISCRIMINATOR_FRACTION = 0.15
_INFERENCE_BATCH_SIZE = 32


class AdaGAN(DCGAN):
    def __init__(self, settings: MethodSettings, domains: Domains) -> None:
        super().__init__(settings, domains)
        # The mixture discriminators. The attribute's name is a key of stored states.
        self.referees = nn.ModuleList(
            self.build_mixture_discriminator() for _ in self.sampler.parts[1:]
        )
        self.emphasis = torch.ones(len(self.image_set))
        # Stage 2k trains component k, and stage 2k + 1 the discriminator of components 0 to k.
        self._stage_index = 0

    def build_mixture_discriminator(self) -> nn.Module:
        # Unlike batch normalization, spectral normalization scores each image independently.
        return Discriminator(self.network_shape, use_spectral_norm=True)

    @override
    def get_extra_state(self) -> Tensor:
        return torch.tensor(self._stage_index)

    @override
    def set_extra_state(self, state: Tensor) -> None:
        self._stage_index = int(state)

    @override
    def get_phase_parameters(self) -> dict[str, list[nn.Parameter]]:
        parameters = list(self.referees.parameters())
        return super().get_phase_parameters() | {_MIXTURE_DISCRIMINATOR_PHASE: parameters}

    @override
    def update_progress(self, progress: float, ema_translator: nn.Module) -> bool:
        components = self.sampler.parts
        index, is_discriminator_stage = divmod(self._stage_index, 2)
        next_index = index + 1
        stage_end = next_index + _MIXTURE_DISCRIMINATOR_FRACTION * is_discriminator_stage
        if next_index == len(components) or progress * len(components) < stage_end:
            return False
        self._stage_index += 1
        assert self.emphasis is not None
        if not is_discriminator_stage:
            # Freeze the finished component at its moving average.
            ema_components = cast(GeneratorMixture, ema_translator).parts
            components[index].load_state_dict(ema_components[index].state_dict())
            self.emphasis.fill_(1)
            return False
        mixture_weight = 1 / (next_index + 1)
        self.emphasis.copy_(self._compute_image_weights(self.referees[index], mixture_weight))
        # Warm start, so that the new component does not relearn what all images have in common.
        components[next_index].load_state_dict(components[index].state_dict())
        self.sampler.mixture_weights[: next_index + 1] = mixture_weight
        return True

    @override
    def compute_updates(self, batch: Batch, step: int) -> Iterator[Update]:
        index, is_discriminator_stage = divmod(self._stage_index, 2)
        self.sampler.eval()
        if is_discriminator_stage:
            codes = self.sample_codes(batch, step)
            fakes = self.sampler(codes)
            loss = compute_classifier_loss(self.referees[index], batch.source, fakes, codes.labels)
            yield Update(_MIXTURE_DISCRIMINATOR_PHASE, loss, {_MIXTURE_DISCRIMINATOR_PHASE: loss})
        else:
            yield from self.compute_component_updates(index, batch, step)

    @torch.no_grad()
    def _compute_image_weights(self, discriminator: nn.Module, mixture_weight: float) -> Tensor:
        """Return each training image's sampling weight for the next component.

        Weights are normalized within each class, because every component generates every class.
        """
        rng = np.random.default_rng(0)
        device = self.sampler.mixture_weights.device
        batch_logits = []
        for indices in torch.arange(len(self.image_set)).split(_INFERENCE_BATCH_SIZE):
            images = self.image_set.sample_crops(indices.tolist(), rng)
            batch_logits.append(discriminator(images.to(device), self.labels[indices].to(device)))
        logits = torch.cat(batch_logits).cpu()
        weights = torch.empty_like(logits)
        for label in self.labels.unique():
            class_mask = self.labels == label
            weights[class_mask] = compute_sampling_weights(logits[class_mask], mixture_weight)
        return weights


def compute_sampling_weights(logits: Tensor, mixture_weight: float) -> Tensor:
    """Return the optimal data weights (N,), with mean 1, for a new component (Theorem 1).

    The ratio of the mixture's density to the data's is exp(-logit). The new component's mass
    raises the lowest ratios to a common level (water-filling).

    Args:
        logits: The mixture discriminator's output for each image (N,).
        mixture_weight: The new component's weight in the mixture, from 0 (exclusive) to 1.
    """
    density_ratios = (1 - mixture_weight) * (-logits.double().nan_to_num().clamp(-20, 20)).exp()
    sorted_ratios = density_ratios.sort().values
    counts = torch.arange(1, len(logits) + 1)
    levels = (mixture_weight * len(logits) + sorted_ratios.cumsum(0)) / counts
    level = levels[sorted_ratios < levels][-1]
    return ((level - density_ratios).clamp(min=0) / mixture_weight).float()
