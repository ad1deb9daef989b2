"""The text and the report of `compare`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

from torch import Tensor

from ganbound.metrics.set_metrics import Defect, SetComparison, detect_defects
from ganbound.report.formatting import SET_METRIC_DESCRIPTIONS
from ganbound.report.gallery import encode_crops
from ganbound.report.rendering import write_page
from ganbound.schemas.comparison_results import PIXEL_FEATURES, CompareResult

# With fewer images in a set, a note says that the comparison has little power.
_MIN_RELIABLE_IMAGE_COUNT = 50
_HEADLINE_BY_DEFECTS: dict[tuple[Defect, ...], str] = {
    ("blurry or noisy",): "The generated images are blurry or noisy",
    ("drops modes",): "The generated set drops modes",
    ("blurry or noisy", "drops modes"): "The generated set drops modes, and its images are blurry "
    "or noisy, or show other things",
}
_PAIRING_NOTE = (
    "These metrics say nothing of whether each output belongs to its input: `audit` does."
)


class ComparisonDescription(TypedDict):
    """The fields of a `CompareResult` that interpret its metrics."""

    differ: bool
    faults: list[Defect]
    headline: str
    explanation: str
    notes: list[str]


def write_comparison_report(
    directory: Path, result: CompareResult, real: Tensor, generated: Tensor
) -> None:
    """Write `report.html`. `real` and `generated` are (N, C, S, S) in 0..1."""
    write_page(
        directory,
        "compare",
        result,
        result.headline,
        metric_descriptions=SET_METRIC_DESCRIPTIONS,
        pictures={"real": encode_crops(real), "generated": encode_crops(generated)},
    )


def describe_comparison(
    metrics_by_features: Mapping[str, SetComparison],
    image_count: int,
    has_subject_groups: bool,
    only_jpeg_set: str | None = None,
) -> ComparisonDescription:
    """Name the defects from pixel features, whose recall is insensitive to blur.

    Args:
        metrics_by_features: By feature space. It must include `PIXEL_FEATURES`.
        image_count: The size of the smaller set.
        has_subject_groups: Whether the real set's subdirectories may be patients or scenes,
            rather than classes.
        only_jpeg_set: "real" or "generated", if only that set consists of JPEG files.
    """
    metrics = metrics_by_features[PIXEL_FEATURES]
    baseline, group_baseline = metrics.real_halves, metrics.real_folders
    defects = detect_defects(metrics, baseline, image_count)
    separating_features = [name for name, m in metrics_by_features.items() if m.is_distinguishable]
    sets_differ = bool(defects or separating_features)
    fallback = "The sets differ, in no plain way" if sets_differ else "No difference was found"
    headline = _HEADLINE_BY_DEFECTS.get(tuple(defects), fallback)
    sentences = [
        f"{metrics.precision:.0%} of the generated images are like some real image (precision), "
        f"where {baseline.precision:.0%} of real ones are. {metrics.recall:.0%} of the real images "
        "have a generated one with a like layout and colours (recall), where other real images "
        f"reach {baseline.recall:.0%}.",
        f"A classifier tells the sets apart, on {' and on '.join(separating_features)}."
        if separating_features
        else "A classifier cannot be shown to tell the sets apart.",
    ]
    if (
        sets_differ
        and group_baseline is not None
        and group_baseline.is_distinguishable
        and not detect_defects(metrics, group_baseline, image_count)
    ):
        sentences.append(
            "But the real set's own directories differ too: precision "
            f"{group_baseline.precision:.0%}, recall {group_baseline.recall:.0%}. If they are "
            "patients or scenes, other real ones may do no better."
        )
        if has_subject_groups:
            sentences.append(f"If they are classes, add --no-groups, which says: {headline}.")
            defects, headline = [], "The sets differ, as the real set's own directories do"
    notes = [_PAIRING_NOTE]
    if image_count < _MIN_RELIABLE_IMAGE_COUNT:
        notes.insert(
            0, f"With only {image_count} images in a set, all but gross differences go unseen."
        )
    if only_jpeg_set:
        notes.insert(
            0,
            f"Only the {only_jpeg_set} set is JPEG. Compression changes texture, and that alone "
            "can lower precision and separate the sets. Save both in the same format and quality.",
        )
        if sets_differ:
            headline += f", but only the {only_jpeg_set} set is JPEG"
    return ComparisonDescription(
        differ=sets_differ,
        faults=defects,
        headline=headline,
        explanation=" ".join(sentences),
        notes=notes,
    )
