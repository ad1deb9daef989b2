"""The simplest mapping that fits the target set: tone curves around one linear filter.

It is accurate where the task changes lighting, colour, noise or sharpness.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from ganbound.estimate.references.training_sets import TrainingSets
from ganbound.estimate.sampling import convert_channels, subsample_channels
from ganbound.estimate.transport import PatchMoments, PatchTransport


@dataclass(frozen=True)
class LinearFilterReference:
    transport: PatchTransport
    has_inverted_tones: Tensor

    @classmethod
    def fit(cls, sets: TrainingSets) -> Self:
        patches = convert_channels(sets.source.patches, sets.target.patches.shape[-1], -1)
        patches = 1 - patches if sets.has_inverted_tones else patches
        transport, _ = PatchTransport.fit(patches, PatchMoments.from_patches(sets.target.patches))
        return cls(transport, torch.tensor(sets.has_inverted_tones))

    def predict_outputs(self, images: Sequence[Tensor], tokens: Tensor) -> list[Tensor]:
        channel_count = len(self.transport.bias)
        converted = (convert_channels(subsample_channels(x), channel_count) for x in images)
        return [
            self.transport.map_image(1 - image if self.has_inverted_tones else image)
            for image in converted
        ]
