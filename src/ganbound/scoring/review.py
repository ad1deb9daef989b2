"""The outputs that `score` flags: their list, and a picture of each."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ganbound.evaluation.flags import flag_images, sort_for_review
from ganbound.evaluation.image_scoring import ImageScorer
from ganbound.images.reader import ImageReader
from ganbound.images.sources import ImageSource
from ganbound.progress import Progress
from ganbound.report.heat_maps import write_picture
from ganbound.report.overlays import render_overlay
from ganbound.report.tables import format_images_csv
from ganbound.schemas.command_settings import MAX_OVERLAY_COUNT, ScoreSettings
from ganbound.schemas.results import ScoreResult
from ganbound.schemas.rows import ImageResult
from ganbound.storage.files import write_atomic
from ganbound.storage.run_directory import OVERLAY_DIRECTORY, REVIEW_FILE


def select_for_review(
    images: Sequence[ImageResult], anomaly_threshold: float, settings: ScoreSettings
) -> list[str]:
    """Flag `images`, and return the names of the flagged ones, worst first."""
    flag_images(images, anomaly_threshold, settings.max_error, settings.flag_fraction)
    return [image.image for image in sort_for_review(images) if image.flagged]


def write_review(
    directory: Path,
    result: ScoreResult,
    scorer: ImageScorer,
    inputs: ImageSource,
    progress: Progress,
) -> None:
    """Write the review list and the overlays."""
    row_by_name = {row.image: row for row in result.images}
    rows = [row_by_name[name] for name in result.review]
    write_atomic(directory / REVIEW_FILE, format_images_csv(rows, result.units))
    if not rows:
        return
    images = inputs.select_images(sorted(result.review[:MAX_OVERLAY_COUNT]))
    scorer = replace(scorer, other_candidates=(), masks=None)
    for image in scorer.score_images(ImageReader(images, progress)):
        has_anomaly = "anomaly" in row_by_name[image.result.image].flag_reasons
        overlay = render_overlay(image, result.heat_limit or 1, has_anomaly)
        write_picture(directory / OVERLAY_DIRECTORY, image.result.image, overlay)
