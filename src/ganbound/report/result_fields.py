"""The fields of a `RunResult` that follow from a selection, its wording included."""

from collections.abc import Sequence
from typing import Any

from ganbound.estimate.anomalies.threshold import fit_anomaly_threshold
from ganbound.evaluation.flags import flag_images, list_anomaly_scores
from ganbound.evaluation.image_scoring import compute_heat_limit
from ganbound.report.notes import describe_candidate_defects, describe_images
from ganbound.report.selection_text import describe_selection
from ganbound.schemas.aggregation import aggregate_groups
from ganbound.schemas.manifest import Manifest
from ganbound.schemas.rows import ImageResult
from ganbound.schemas.run_settings import PIXEL_ENCODER
from ganbound.schemas.selection import SelectionResult

_PIXEL_NOTE = "This run uses no pretrained encoder (encoder=pixels), so it ranks less accurately."


def get_result_fields(
    manifest: Manifest, selection: SelectionResult, images: Sequence[ImageResult]
) -> dict[str, Any]:
    """`images` are the top candidate's. They are flagged here."""
    scores = list_anomaly_scores(images)
    flag_images(images, threshold := fit_anomaly_threshold(scores))
    top, settings = selection.top_candidate, manifest.settings
    verdict = describe_selection(selection, manifest.command, settings)
    prefix = f"{top.name}: " if len(selection.candidates) > 1 else ""
    return verdict.model_dump() | {
        "command": manifest.command,
        "reason": selection.reason,
        "tied_candidates": selection.tied_candidates,
        "estimate": top.estimate if verdict.best else None,
        "bound": top.bound if verdict.best else None,
        "scored": top.name,
        "candidates": selection.candidates,
        "witnesses": selection.witnesses,
        "trust": selection.witness_weight,
        "paper_argmin": selection.paper_argmin,
        "image_scale": selection.image_scale,
        "images": [*images],
        "groups": aggregate_groups(images),
        "anomaly_threshold": threshold if scores else None,
        "heat_limit": compute_heat_limit(top),
        "notes": [
            *[_PIXEL_NOTE] * (settings.encoder == PIXEL_ENCODER),
            *(prefix + note for note in describe_images(images, threshold)),
            *describe_candidate_defects([c for c in selection.candidates if c is not top]),
        ],
        "units": manifest.units,
        "settings": settings.model_dump(),
    }


def get_references_fields(manifest: Manifest) -> dict[str, Any]:
    """The same fields, for an audit without candidates."""
    return {
        "status": "ok",
        "explanation": "This run has no candidate yet.",
        "advice": "Pass it to `ganbound.Metric` or `score --outputs`, or repeat `audit` with "
        "candidates.",
        **dict.fromkeys(("best", "estimate", "bound")),
        **{name: [] for name in ("candidates", "witnesses", "images")},
        "trust": 0,
        "notes": [_PIXEL_NOTE] * (manifest.settings.encoder == PIXEL_ENCODER),
        "units": manifest.units,
        "settings": manifest.settings.model_dump(),
    }
