"""The report of a run or of `score`: one self-contained page, and the tables."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ganbound.report import tensorboard
from ganbound.report.alternatives import find_alternatives
from ganbound.report.exports import build_exports
from ganbound.report.formatting import (
    describe_admissibility,
    format_headline,
    get_candidate_noun,
    sort_by_rank,
)
from ganbound.report.gallery import TILE_SIZE, Gallery
from ganbound.report.ranking_chart import build_ranking_chart
from ganbound.report.rendering import write_page
from ganbound.report.tables import write_tables
from ganbound.report.viewer import Viewer, serialize_viewer
from ganbound.schemas.results import Result, RunResult
from ganbound.schemas.rows import CandidateResult, ImageEstimateCurves, WitnessResult
from ganbound.storage.run_directory import REPORT_FILE

# These limit the size of the page. The tables and `result.json` are complete.
_MAX_GALLERY_ROWS = 25_000
_MAX_CURVE_POINTS = 300_000
_MAX_SERIES_COUNT = 6
_MAX_PAGE_BYTES = 19_500_000

_MIN_SERIES_LENGTH = 3


def write_report(
    directory: Path,
    result: Result,
    gallery: Gallery,
    targets: str = "",
    viewer: Viewer | None = None,
    **context: Any,
) -> None:
    """Write `report.html`, `candidates.csv`, `images.csv` and a run's TensorBoard curves.

    Args:
        directory: The staging directory of the command.
        result: Its `command` selects the template, unless `context` has a `template`.
        gallery: The images of the candidate `result.scored`.
        targets: A data URI of target images, from `encode_crops`.
        viewer: The outputs to compare, from `ViewerBuilder`.
        **context: Further template variables: `compared` for `tune`, and `samples` for the
            template "samples".
    """
    write_tables(directory, result)
    if isinstance(result, RunResult) and result.settings.get("tensorboard"):
        tensorboard.write_final_curves(directory, result.candidates)
    template = context.pop("template", result.command)
    has_estimate = result.scored is not None and result.estimate is not None
    context |= {
        "noun": get_candidate_noun(result.command),
        "scored": result.candidate(result.scored or "") if has_estimate else None,
        "checkpoints_by_series": _group_by_series(result.candidates),
        "max_series_count": _MAX_SERIES_COUNT,
        "gallery": _serialize_gallery(gallery, getattr(result, "curves", ImageEstimateCurves())),
        "reference_columns": _label_references(gallery.reference_names, result.witnesses),
        "targets": targets,
        "chart": None,
        "exports": None,
        "alternatives": [],
    }
    if isinstance(result, RunResult) and template != "samples":
        chart = build_ranking_chart(result)
        context |= {"chart": chart, "exports": build_exports(result, chart)}
        if result.best:
            context["alternatives"] = find_alternatives(result.candidates, result.command)
    write = partial(write_page, directory, template, result, format_headline(result), **context)
    write(viewer=viewer and serialize_viewer(viewer, result))
    # The viewer gets the room that the rest of the page leaves.
    if viewer and (excess := (directory / REPORT_FILE).stat().st_size - _MAX_PAGE_BYTES) > 0:
        write(viewer=serialize_viewer(viewer.drop_pictures(excess), result))


def _group_by_series(candidates: Iterable[CandidateResult]) -> dict[str, list[CandidateResult]]:
    """Return the best-ranked series that a line chart suits: several points, at distinct steps."""
    members_by_series = defaultdict(list)
    for candidate in sort_by_rank(candidates):
        if candidate.series is not None and candidate.step is not None:
            members_by_series[candidate.series].append(candidate)
    series = [
        (name, sorted(members, key=lambda member: member.step or 0))
        for name, members in members_by_series.items()
        if len({member.step for member in members}) == len(members) >= _MIN_SERIES_LENGTH
    ]
    return dict(series[:_MAX_SERIES_COUNT])


def _label_references(names: Sequence[str], witnesses: Iterable[WitnessResult]) -> dict[str, str]:
    """Return, for each of `names`, why it is not usable, or ""."""
    problems = {w.name: describe_admissibility(w) for w in witnesses if not w.usable}
    return {name: problems.get(name, "") for name in names}


def _serialize_gallery(gallery: Gallery, curves: ImageEstimateCurves) -> dict[str, Any]:
    """Return the data that `gallery.js` reads. Rows are arrays, which are smaller than objects."""
    images = sorted(
        gallery.images,
        key=lambda image: (
            not image.flagged,
            image.image not in gallery.pictures,
            -(image.estimate or 0),
        ),
    )
    max_curve_count = _MAX_CURVE_POINTS // max(1, len(curves.candidates))
    rows = [
        [
            image.image,
            *map(_round_metric, (image.estimate, image.bound, image.mismatch, image.novelty)),
            _round_metric(image.anomaly_score),
            image.defects,
            int(image.flagged),
            gallery.boxes.get(image.image) if "anomaly" in image.flag_reasons else None,
            image.best_candidate,
            [*map(_round_metric, curves.estimates.get(image.image, []))]
            if index < max_curve_count
            else [],
            gallery.pictures.get(image.image),
        ]
        for index, image in enumerate(images[:_MAX_GALLERY_ROWS])
    ]
    return {
        "rows": rows,
        "imageCount": len(images),
        "flaggedCount": sum(image.flagged for image in images),
        "curveCandidates": curves.candidates,
        "tileSize": TILE_SIZE,
    }


def _round_metric(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.4g}")
