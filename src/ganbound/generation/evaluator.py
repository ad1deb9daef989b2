"""Evaluates generators from noise. Noise has no true output, so the Fréchet distance ranks them.

A class does have a true output: the mean of its images. Only that mapping, from a class to its
mean image, gets an estimate and a bound.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ganbound.candidates.checkpoints import load_generator_mixture
from ganbound.images.groups import count_classes
from ganbound.methods.dcgan import get_class_labels
from ganbound.metrics.distances import compute_image_distances
from ganbound.metrics.pixel_features import extract_pixel_features
from ganbound.metrics.set_distances import compute_frechet_distance, compute_kid
from ganbound.nets.dcgan import LatentCodes
from ganbound.schemas.codes import MIN_SAMPLE_COVERAGE
from ganbound.schemas.rows import CandidateResult, ClassResult
from ganbound.schemas.selection import SelectionResult, assign_ranks
from ganbound.witnesses.context import TrainingContext

# Maps N latent codes to images (N, C, S, S) in 0..1.
type ImageGenerator = Callable[[LatentCodes], Tensor]

# Generated images for each image of the domain sample, over all classes.
_SAMPLES_PER_IMAGE = 2
_MIN_SAMPLES_PER_CLASS = 16
# A class is distinct if its mean is this many standard errors from the other classes' mean.
# Identically distributed classes have about 1.4.
_MIN_STANDARD_ERROR_COUNT = 3.0
# The generated mean of a distinct class must be nearer to its real mean than this fraction of its
# distance to the other classes' mean.
_MAX_DISTANCE_RATIO = 0.75
_MAX_EXAMPLE_CLASSES = 12
_EXAMPLES_PER_ROW = 8
_UNCONDITIONAL_EXAMPLE_ROWS = 4


class _ClassStatistics(NamedTuple):
    """Of the real or the generated images of one class."""

    # (N, D): scaled pixel features.
    features: Tensor
    # (1, C, S, S).
    mean: Tensor
    # The expected distance of `mean` from the population mean.
    standard_error: float


class GeneratorEvaluator:
    """Every generator receives the same noise, and is compared with the same real images."""

    def __init__(self, context: TrainingContext) -> None:
        self._context = context
        images, sample_names = context.domains.source, context.domain_sample.source_names
        self._class_sizes = (
            count_classes(images.names) if context.settings.classes else {"": len(images)}
        )
        class_count = len(self._class_sizes)
        labels = get_class_labels(images.names, context.settings)
        noise_rng, crop_rng = torch.Generator().manual_seed(0), np.random.default_rng(0)
        index_by_name = {name: index for index, name in enumerate(images.names)}
        # These have the class frequencies of the domain sample.
        self._sample_codes = LatentCodes.from_labels(
            labels[[index_by_name[name] for name in sample_names]], noise_rng
        )
        count = max(_MIN_SAMPLES_PER_CLASS, _SAMPLES_PER_IMAGE * len(sample_names) // class_count)
        # These three are indexed by class label.
        self._class_codes: list[LatentCodes] = []
        self._real_statistics: list[_ClassStatistics] = []
        self._real_examples: list[Tensor] = []
        for label in range(class_count):
            self._class_codes.append(
                LatentCodes.from_labels(torch.full((count,), label), noise_rng)
            )
            indices = crop_rng.permutation(np.flatnonzero(labels == label))[:count]
            crops = images.sample_crops(indices, crop_rng)
            self._real_statistics.append(self._compute_statistics(crops))
            if label < _MAX_EXAMPLE_CLASSES:
                self._real_examples.append(crops[:_EXAMPLES_PER_ROW].clone())
        self._distinct_classes = _find_distinct_classes(self._real_statistics)

    def load_generator(self, name: str) -> ImageGenerator:
        """Load the run's checkpoint `name`."""
        context, images = self._context, self._context.domains.source
        return load_generator_mixture(
            context.directory.get_checkpoint_path(name),
            context.settings,
            images.domain.channels,
            images.size,
            len(self._class_sizes),
            context.device,
        )

    def measure_generator(self, generator: ImageGenerator, **fields: Any) -> CandidateResult:
        """`fields` are set on the result, and must include `name`."""
        domain_sample, outputs = self._context.domain_sample, generator(self._sample_codes)
        admissibility = domain_sample.admissibility.check_outputs(outputs)
        if admissibility.flaw != "not finite":
            statistics = self._generate_statistics(generator)
            pairs = [
                (real.features, generated.features)
                for real, generated in zip(self._real_statistics, statistics, strict=True)
            ]
            metrics: dict[str, list[Any]] = {
                "frechet_distance": [compute_frechet_distance(*pair) for pair in pairs],
                "kid": [compute_kid(*pair) for pair in pairs],
            }
            if classes := self._build_class_results(statistics):
                metrics["estimate"] = [row.estimate for row in classes]
                metrics["bound"] = [row.bound for row in classes]
            weights = [*self._class_sizes.values()]
            for name, values in metrics.items():
                fields[name] = float(np.average(values, weights=weights))
        precision, recall = domain_sample.precision_recall(outputs)
        return CandidateResult(
            **fields, precision=precision, recall=recall, **admissibility._asdict()
        )

    def select_best_generator(self, candidates: Sequence[CandidateResult]) -> SelectionResult:
        """Rank `candidates`, and check the samples of the best, whose checkpoint must exist."""
        ordered = sort_generators(candidates)
        best, ranked = ordered[0], assign_ranks(candidates, [row.name for row in ordered])
        if not best.usable:
            return SelectionResult(ranked, "no_admissible_candidate")
        confused_classes = self._find_confused_classes(best)
        has_low_coverage = any(
            value is not None and value < MIN_SAMPLE_COVERAGE
            for value in (best.precision, best.recall)
        )
        if confused_classes or has_low_coverage:
            return SelectionResult(ranked, "poor_samples", [best.name], subjects=confused_classes)
        return SelectionResult(ranked, "lowest_frechet_distance", [best.name])

    def compare_classes(self, candidate: CandidateResult) -> list[ClassResult]:
        """Return one row per class, or none if `candidate` has no estimate."""
        if candidate.estimate is None:
            return []
        generator = self.load_generator(candidate.name)
        return self._build_class_results(self._generate_statistics(generator))

    def draw_examples(self, candidate: CandidateResult) -> dict[str, tuple[Tensor, Tensor]]:
        """Return, by class name, some real and some generated images (N, C, S, S)."""
        if candidate.discrepancy is None:
            return {}
        generator = self.load_generator(candidate.name)
        row_count = _UNCONDITIONAL_EXAMPLE_ROWS if len(self._class_sizes) == 1 else 1
        count = row_count * _EXAMPLES_PER_ROW
        rows = zip(self._class_sizes, self._real_examples, self._class_codes, strict=False)
        return {
            name: (real, generator(LatentCodes(*(tensor[:count] for tensor in codes))))
            for name, real, codes in rows
        }

    def _find_confused_classes(self, candidate: CandidateResult) -> list[str]:
        """Return the distinct classes whose generated mean is about as near to other classes."""
        if not self._distinct_classes:
            return []
        generated = self._generate_statistics(self.load_generator(candidate.name))
        class_names = [*self._class_sizes]
        return [
            class_names[label]
            for label, other_classes_mean in self._distinct_classes.items()
            if _compute_distance(generated[label].mean, self._real_statistics[label].mean)
            > _MAX_DISTANCE_RATIO * _compute_distance(generated[label].mean, other_classes_mean)
        ]

    def _build_class_results(self, statistics: Sequence[_ClassStatistics]) -> list[ClassResult]:
        """A class's real images are a witness without discrepancy, and with only sampling error."""
        if not self._distinct_classes:
            return []
        results = []
        rows = zip(self._class_sizes.items(), self._real_statistics, statistics, strict=True)
        for (name, size), real, generated in rows:
            distance = _compute_distance(generated.mean, real.mean)
            bound = distance + real.standard_error + generated.standard_error
            results.append(ClassResult(name=name, images=size, estimate=distance, bound=bound))
        return results

    def _generate_statistics(self, generator: ImageGenerator) -> list[_ClassStatistics]:
        return [self._compute_statistics(generator(codes)) for codes in self._class_codes]

    def _compute_statistics(self, images: Tensor) -> _ClassStatistics:
        scaler = self._context.domain_sample.precision_recall.scaler
        half_means = [half.mean(0, keepdim=True) for half in images.chunk(2)]
        return _ClassStatistics(
            scaler(extract_pixel_features(images)),
            images.mean(0, keepdim=True),
            _compute_distance(*half_means) / 2,
        )


def sort_generators(candidates: Sequence[CandidateResult]) -> list[CandidateResult]:
    """Return the usable `candidates` by Fréchet distance, then the others by discrepancy."""

    def get_sort_key(candidate: CandidateResult) -> tuple[bool, bool, float]:
        score = candidate.frechet_distance if candidate.usable else candidate.discrepancy
        has_flaw = candidate.flaw is not None
        return not candidate.usable, has_flaw, math.inf if score is None else score

    return sorted(candidates, key=get_sort_key)


def _find_distinct_classes(statistics: Sequence[_ClassStatistics]) -> dict[int, Tensor]:
    """Return, by the label of each distinct class, the mean image of the other classes."""
    if len(statistics) == 1:
        return {}
    total = torch.stack([row.mean for row in statistics]).sum(0)
    distinct_classes = {}
    for label, (_, mean, standard_error) in enumerate(statistics):
        other_classes_mean = (total - mean) / (len(statistics) - 1)
        if _compute_distance(mean, other_classes_mean) > _MIN_STANDARD_ERROR_COUNT * standard_error:
            distinct_classes[label] = other_classes_mean
    return distinct_classes


def _compute_distance(first: Tensor, second: Tensor) -> float:
    return float(compute_image_distances(first, second))
