"""An audit's cached candidates, restricted to the inputs that they all have outputs for."""

from collections.abc import Callable, Sequence

import torch

from ganbound.auditing.measurement import BASELINE_KEY, BASELINE_NAME
from ganbound.candidates.input_sample import MIN_SAMPLE_SIZE
from ganbound.estimate.consistency import MIN_PAIR_COUNT
from ganbound.evaluation.cached_outputs import CachedOutputs
from ganbound.evaluation.inspection import MeasuredCandidate, inspect_candidate
from ganbound.evaluation.network_evaluator import NetworkEvaluator
from ganbound.formats.pixels import UnreadableImageError
from ganbound.images.channels import convert_pixel_channels
from ganbound.metrics.discrepancy import Discrepancy
from ganbound.schemas.candidate_spec import CandidateSpec
from ganbound.schemas.manifest import get_candidate_key
from ganbound.storage.files import compute_digest

_WRONG_DIRECTION_NOTE = (
    "Its outputs look like the source images, not like the target images: it translates in the "
    "wrong direction, or has not learned yet."
)


class CandidateList:
    """Outputs are loaded one candidate at a time, so only their statistics stay in memory."""

    def __init__(self, evaluator: NetworkEvaluator, specs: Sequence[CandidateSpec]) -> None:
        self._evaluation, self._cache = evaluator.evaluation, evaluator.cache
        self._domain_sample = evaluator.domain_sample
        self._keys = {spec.name: get_candidate_key(spec) for spec in specs}
        covered = {name: self._cache.load_image_names(key) for name, key in self._keys.items()}
        max_count = max(map(len, covered.values()))
        # Only a candidate that could win may cost the others some of their images.
        self._partial_results = {
            name: inspect_candidate(self._evaluation, name, self._cache.load_outputs(key)).result
            for name, key in self._keys.items()
            if 0 < len(covered[name]) < max_count
        }
        rejected = {name for name, result in self._partial_results.items() if not result.usable}
        self.image_names = find_common_names(
            self._evaluation.sample.names, [v for k, v in covered.items() if k not in rejected]
        )
        self._incomplete = {
            name for name, own in covered.items() if own and not set(self.image_names) <= set(own)
        }

    def compute_comparison_key(self, name: str) -> str:
        """Changes with the candidate `name`, and with the images that it is compared on."""
        return compute_digest([self._keys[name], self.image_names])

    def load_outputs(self, name: str) -> CachedOutputs:
        outputs = self._cache.load_outputs(self._keys[name])
        if name not in self._incomplete:
            return outputs.select_images(self.image_names)
        result = self._partial_results.get(name)
        is_rejected = result is not None and not result.admissible
        cause = "What it has is not admissible." if is_rejected else "It cannot be compared."
        flaw = result.flaw if result and result.flaw else "incomplete"
        return CachedOutputs.from_failure(flaw, f"{outputs.metadata.note} {cause}".strip())

    def inspect_candidates(self, on_progress: Callable[[float], None]) -> list[MeasuredCandidate]:
        source_discrepancy = Discrepancy.from_target(self._domain_sample.source_crops)
        candidates: list[MeasuredCandidate] = []
        for name in self._keys:
            outputs = self.load_outputs(name)
            candidates.append(
                inspect_candidate(self._evaluation, name, outputs, self._domain_sample)
            )
            result = candidates[-1].result
            is_explained = result.admissible or result.flaw in ("constant", "a copy of its input")
            if (
                outputs.statistics
                and not is_explained
                and self._matches_source_distribution(outputs, source_discrepancy)
            ):
                result.note = f"{_WRONG_DIRECTION_NOTE} {result.note}".strip()
            on_progress(len(candidates) / len(self._keys))
        return candidates

    def inspect_baselines(self) -> list[MeasuredCandidate]:
        if BASELINE_KEY not in self._cache:
            return []
        outputs = self._cache.load_outputs(BASELINE_KEY).select_images(self.image_names)
        baseline = inspect_candidate(self._evaluation, BASELINE_NAME, outputs)
        return [baseline] if baseline.statistics else []

    def _matches_source_distribution(
        self, outputs: CachedOutputs, source_discrepancy: Discrepancy
    ) -> bool:
        channel_count = self._domain_sample.source_crops.shape[1]
        try:
            converted = convert_pixel_channels(outputs.crops.movedim(1, 3).numpy(), channel_count)
        except UnreadableImageError:
            return False
        discrepancy = source_discrepancy(torch.from_numpy(converted).movedim(3, 1))
        return discrepancy <= self._domain_sample.admissibility.threshold / 2


def find_common_names(names: list[str], covered: list[list[str]]) -> list[str]:
    """Return the `names` in every list of `covered`, but for lists that would leave too few."""
    min_count = max(MIN_PAIR_COUNT, min(MIN_SAMPLE_SIZE, max(map(len, covered)) // 2))
    common = set(names)
    for own in sorted(covered, key=len, reverse=True):
        if len(intersection := common.intersection(own)) >= min_count:
            common = intersection
    return [name for name in names if name in common]
