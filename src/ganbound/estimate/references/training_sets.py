"""What a reference is fitted to."""

from typing import NamedTuple

from torch import Tensor

from ganbound.estimate.sampling import ImageSample


class TrainingSets(NamedTuple):
    """Samples of the two unrelated sets, and their tokens (N, T, D)."""

    source: ImageSample
    target: ImageSample
    source_tokens: Tensor
    target_tokens: Tensor
    # Whether the user states that light in the source is dark in the target.
    has_inverted_tones: bool
