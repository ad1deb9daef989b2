"""What can be said of one measured candidate without the others."""

from itertools import compress
from typing import NamedTuple

import torch

from ganbound.estimate.defects import DEFECT_CHECKS
from ganbound.estimate.statistics import OutputStatistics, PixelStatistics
from ganbound.evaluation.cached_outputs import CachedOutputs
from ganbound.evaluation.domain_sample import DomainSample
from ganbound.evaluation.evaluation_set import EvaluationSet
from ganbound.images.channels import convert_pixel_channels
from ganbound.metrics.set_distances import compute_frechet_distance, compute_kid
from ganbound.schemas.codes import MAX_RELATED_MISMATCH
from ganbound.schemas.rows import CandidateResult

# An output is a copy if it changes its input by at most this fraction of what the linear filter
# does. A fixed limit would reject every model of a task whose true change is small.
_COPY_FRACTION = 0.05


class MeasuredCandidate(NamedTuple):
    """All that a ranking keeps in memory of one candidate or witness."""

    result: CandidateResult
    # None if it could not be measured.
    statistics: OutputStatistics | None = None


def inspect_candidate(
    evaluation: EvaluationSet,
    name: str,
    outputs: CachedOutputs,
    domain_sample: DomainSample | None = None,
) -> MeasuredCandidate:
    """Compute admissibility, flaws and set distances. `domain_sample` adds precision and recall."""
    metadata, statistics = outputs.metadata, outputs.statistics
    if statistics is None:
        failure = CandidateResult.from_failure(name, metadata.flaw or "broken", metadata.note)
        return MeasuredCandidate(failure)
    check = evaluation.admissibility
    admissibility = check.check_outputs(outputs.crops, metadata.diversity)
    mismatch = float(statistics.images.mismatch.mean())
    estimator, images = evaluation.run_estimator.estimator, statistics.images
    distances = estimator.compute_distances(images.error_terms, images.mismatch)
    embeddings = statistics.features.embeddings, estimator.target.embeddings
    result = CandidateResult(
        name=name,
        **admissibility._asdict(),
        mismatch=mismatch,
        distance=float(distances.mean()),
        blandness=check.compute_blandness(outputs.crops, admissibility.discrepancy),
        frechet_distance=compute_frechet_distance(*embeddings),
        kid=compute_kid(*embeddings),
        defects=[*compress(DEFECT_CHECKS, statistics.defect_amplitudes.tolist())],
        note=metadata.note,
    )
    # With few pairs, the mismatch of shuffled outputs can stay below its limit.
    is_mispaired = 2 * metadata.mispaired_count > len(metadata.names)
    if result.flaw is None and (is_mispaired or mismatch > MAX_RELATED_MISMATCH):
        result.flaw = "unrelated to its input"
    elif result.flaw is None and _is_copy(evaluation, outputs, statistics.images):
        result.flaw = "a copy of its input"
    if domain_sample is not None:
        result.precision, result.recall = domain_sample.precision_recall(outputs.crops)
    return MeasuredCandidate(result, statistics)


def _is_copy(evaluation: EvaluationSet, outputs: CachedOutputs, images: PixelStatistics) -> bool:
    """Outputs with fewer pixels are compared at the working size, where rescaling is no change."""
    if evaluation.input_pixels is None:
        return False
    if outputs.metadata.is_downscaled:
        input_crops = evaluation.sample.crops[images.indices].movedim(1, 3).numpy()
        converted = convert_pixel_channels(input_crops, outputs.crops.shape[1])
        actual, inputs = outputs.crops, torch.from_numpy(converted).movedim(3, 1)
        filtered = evaluation.reference_crops["linear_filter"][images.indices]
    else:
        actual, inputs = images.pixels.float(), evaluation.input_pixels[images.indices]
        filtered = evaluation.statistics.reference_pixels["linear_filter"][images.indices]
    # Cached outputs are in half precision.
    change = (actual - inputs.half()).abs().mean()
    return bool(change <= _COPY_FRACTION * (filtered - inputs).abs().mean())
