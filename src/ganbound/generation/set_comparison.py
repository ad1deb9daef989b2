"""Compares a generated image set with a real one, as distributions."""

from dataclasses import dataclass

from torch import Tensor

from ganbound.generation.output_selection import select_outputs
from ganbound.generation.set_features import SetFeatureExtractor, SetFeatures, check_image_count
from ganbound.generation.set_formats import check_aspect_ratios, find_only_jpeg_set
from ganbound.images.groups import get_group
from ganbound.images.image_set import MIN_IMAGE_COUNT
from ganbound.images.sources import ImageSource
from ganbound.metrics.comparison import compare_features
from ganbound.metrics.discrepancy import Discrepancy
from ganbound.metrics.pixel_features import PixelFeatureScaler
from ganbound.metrics.precision_recall import (
    compute_pixel_precision_recall,
    compute_precision_recall,
    find_distinct_generated_rows,
    find_rows_without_common_duplicates,
    find_unique_rows,
)
from ganbound.metrics.set_metrics import SetComparison
from ganbound.progress import Progress
from ganbound.schemas.command_settings import CompareSettings
from ganbound.schemas.comparison_results import PIXEL_FEATURES

_MIN_SUBJECT_COUNT = 5
# Near duplicates indicate mode collapse if the distinct generated images are fewer than this count,
# than this fraction of the real ones, and than half of the generated ones.
_MAX_COLLAPSED_COUNT, _MAX_COLLAPSED_FRACTION = 50, 0.25
# A smaller fraction of near duplicates occurs by chance, and hardly affects recall.
_MIN_DUPLICATE_FRACTION = 0.2
# A standard deviation between channels.
_GRAYSCALE_TOLERANCE = 1e-6


@dataclass(frozen=True)
class ComparisonOutcome:
    real: SetFeatures
    generated: SetFeatures
    # The side that pixel features were extracted at.
    size: int
    # By the name of the feature space.
    metrics: dict[str, SetComparison]
    discrepancy: float
    # The number of real images without near duplicates.
    unique_real_count: int
    # Whether the real set's directories may be patients or scenes, rather than classes.
    has_subject_groups: bool
    # "real" or "generated", if only that set consists of JPEG files.
    only_jpeg_set: str | None
    # How the sets were read.
    notes: list[str]

    @property
    def image_count(self) -> int:
        """The size of the smaller set."""
        return min(self.unique_real_count, self.generated.file_counts.used)

    @property
    def duplicate_count(self) -> int:
        return self.real.file_counts.used - self.unique_real_count


def compare_image_sets(
    real: ImageSource, generated: ImageSource, settings: CompareSettings, progress: Progress
) -> ComparisonOutcome:
    for source in (real, generated):
        check_image_count(source.label, len(source.names))
    extractor = SetFeatureExtractor.from_real_set(real, settings)
    real_features = extractor.extract_features(real, progress)
    generated, notes = select_outputs(generated, real_features, extractor)
    generated_features = extractor.extract_features(generated, progress)
    extractor.check_value_range(generated_features)
    notes += check_aspect_ratios(real_features, generated_features)
    metrics, unique_real_count, duplicate_notes = _compute_metrics(
        real_features, generated_features
    )
    return ComparisonOutcome(
        real_features,
        generated_features,
        extractor.size,
        metrics,
        _compute_discrepancy(real_features, generated_features),
        unique_real_count,
        settings.groups and _has_subject_groups(real, generated),
        find_only_jpeg_set(real, generated),
        [*notes, *duplicate_notes],
    )


def _compute_metrics(
    real: SetFeatures, generated: SetFeatures
) -> tuple[dict[str, SetComparison], int, list[str]]:
    """Return the metrics by feature space, the number of unique real images, and notes.

    Generated duplicates are retained, except for recall, unless the real set has the same ones,
    such as blank slices.
    """
    scaler = PixelFeatureScaler.fit(real.features[PIXEL_FEATURES].features)
    real_rows, generated_rows = (
        scaler(image_set.features[PIXEL_FEATURES].features) for image_set in (real, generated)
    )
    real_indices = find_unique_rows(real_rows)
    generated_indices = find_rows_without_common_duplicates(real_rows, generated_rows, real_indices)
    check_image_count(f"{real.label}, without duplicates", len(real_indices))
    recall_indices, notes = _select_recall_rows(
        real_rows[real_indices], generated_rows[generated_indices]
    )
    metrics = {}
    for space, generated_set in generated.features.items():
        real_set = real.features[space]
        precision_recall_function = compute_precision_recall
        if space == PIXEL_FEATURES:
            real_set = real_set._replace(features=real_rows)
            generated_set = generated_set._replace(features=generated_rows)
            precision_recall_function = compute_pixel_precision_recall
        metrics[space] = compare_features(
            real_set.select_rows(real_indices),
            generated_set.select_rows(generated_indices),
            precision_recall_function,
            recall_indices,
        )
    return metrics, len(real_indices), notes


def _select_recall_rows(real: Tensor, generated: Tensor) -> tuple[list[int] | None, list[str]]:
    """Return the indices of the `generated` rows to compute recall on (None for all), and notes."""
    indices = find_distinct_generated_rows(real, generated)
    if len(indices) > (1 - _MIN_DUPLICATE_FRACTION) * len(generated):
        return None, []
    note = f"The {len(generated)} generated images are near duplicates of {len(indices)}."
    min_count = min(_MAX_COLLAPSED_COUNT, _MAX_COLLAPSED_FRACTION * len(real))
    if len(indices) < max(MIN_IMAGE_COUNT, min(min_count, len(generated) / 2)):
        return None, [
            f"{note} So few count as mode collapse, which lowers recall. If they are several "
            "outputs for each input, pass one for each."
        ]
    return indices, [f"{note} Recall counts each once; the other metrics count all."]


def _compute_discrepancy(real: SetFeatures, generated: SetFeatures) -> float:
    is_grayscale = all(
        image_set.images.std(1, correction=0).max() < _GRAYSCALE_TOLERANCE
        for image_set in (real, generated)
    )
    channels = slice(1 if is_grayscale else None)
    return Discrepancy.from_target(real.images[:, channels])(generated.images[:, channels])


def _has_subject_groups(real: ImageSource, generated: ImageSource) -> bool:
    """Directories that are few, or that both sets have, are classes."""
    real_groups = {*map(get_group, real.names)}
    generated_groups = {*map(get_group, generated.names)} - {""}
    return len(real_groups) >= _MIN_SUBJECT_COUNT and real_groups.isdisjoint(generated_groups)
