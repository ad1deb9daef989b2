"""The report of `validate`: the paper's Figures 2 to 5."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ganbound.evaluation.image_scoring import ScoredImage
from ganbound.formats.pixels import Pixels
from ganbound.report import validation_charts
from ganbound.report.formatting import format_headline
from ganbound.report.gallery import encode_image_row
from ganbound.report.rendering import write_page
from ganbound.report.tables import write_tables
from ganbound.report.validation_text import (
    STATISTIC_LABELS,
    describe_conclusion,
    describe_rejection,
    list_compared_candidates,
    list_validation_notes,
)
from ganbound.schemas.rows import ImageResult
from ganbound.schemas.validation_results import ValidateResult


def write_validation_report(
    directory: Path, result: ValidateResult, pictures: Mapping[str, str]
) -> None:
    """Write `report.html` and the tables.

    `pictures` maps each name from `select_example_images`, in that order, to its `encode_pair`.
    """
    write_tables(directory, result)
    images_by_name = {image.image: image for image in result.images}
    write_page(
        directory,
        "validate",
        result,
        format_headline(result),
        conclusion=describe_conclusion(result),
        rejection=describe_rejection(result),
        compared_candidates=list_compared_candidates(result),
        notes=list_validation_notes(result),
        statistic_labels=STATISTIC_LABELS,
        get_members=lambda agreement: [*map(result.candidate, agreement.members)],
        examples=[(images_by_name[name], picture) for name, picture in pictures.items()],
        validation_charts=validation_charts,
    )


def select_example_images(images: Sequence[ImageResult]) -> list[str]:
    """Name those of lowest, median and highest true error, then the most underestimated other."""
    by_error = sorted(images, key=lambda image: image.true_error or 0)
    names = list(dict.fromkeys(by_error[index].image for index in (0, len(by_error) // 2, -1)))
    if others := [image for image in images if image.image not in names]:
        names.append(min(others, key=lambda i: (i.estimate or 0) - (i.true_error or 0)).image)
    return names


def encode_pair(scored: ScoredImage, truth: Pixels) -> str:
    """Return a data URI of the input, the true output `truth` (H, W, C; 0..1) and the output."""
    return encode_image_row(scored.input, truth, scored.output)
