"""Fixed crops of the two sets, at the size at which networks are trained."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from torch import Tensor

from ganbound.candidates.input_sample import compute_max_image_count
from ganbound.estimate.admissibility import AdmissibilityCheck
from ganbound.images.batches import Domains
from ganbound.images.image_set import ImageSet
from ganbound.metrics.precision_recall import PrecisionRecallEvaluator

_MAX_PIXEL_COUNT = 2**21


@dataclass(frozen=True)
class DomainSample:
    source_names: list[str]
    # Both (N, C, S, S) in 0..1.
    source_crops: Tensor
    target_crops: Tensor
    admissibility: AdmissibilityCheck

    @classmethod
    def from_domains(cls, domains: Domains, threshold: float) -> Self:
        source_names, source_crops = _sample_crops(domains.source)
        _, target_crops = _sample_crops(domains.target)
        admissibility = AdmissibilityCheck.fit(target_crops, threshold)
        return cls(source_names, source_crops, target_crops, admissibility)

    @cached_property
    def precision_recall(self) -> PrecisionRecallEvaluator:
        return PrecisionRecallEvaluator.from_images(self.target_crops)


def _sample_crops(images: ImageSet) -> tuple[list[str], Tensor]:
    # Independent of the run's seed, so that runs on the same data can be compared.
    rng, count = np.random.default_rng(0), compute_max_image_count(images.size, _MAX_PIXEL_COUNT)
    indices = sorted(rng.permutation(len(images))[:count].tolist())
    return [images.names[index] for index in indices], images.sample_crops(indices, rng)
