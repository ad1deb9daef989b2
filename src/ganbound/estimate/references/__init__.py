"""References: approximations of the true output that need no other candidate."""

from collections.abc import Mapping, Sequence
from typing import Protocol, Self

from torch import Tensor

from ganbound.estimate.references.linear_filter import LinearFilterReference
from ganbound.estimate.references.nearest_patch import NearestPatchReference
from ganbound.estimate.references.training_sets import TrainingSets


class Reference(Protocol):
    """A dataclass of tensors, which `Estimator` fits and stores."""

    @classmethod
    def fit(cls, sets: TrainingSets) -> Self: ...

    def predict_outputs(self, images: Sequence[Tensor], tokens: Tensor) -> list[Tensor]:
        """Return an output for each of `images` (C, H, W), at that image's size, in 0..1.

        `tokens` (N, T, D) are the encoder's for `images`.
        """


REFERENCE_TYPES: Mapping[str, type[Reference]] = {
    "linear_filter": LinearFilterReference,
    "nearest_patch": NearestPatchReference,
}
