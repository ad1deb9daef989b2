"""An image's row of `images.csv`."""

from collections.abc import Sequence

import torch

from ganbound.estimate.anomalies.detection import Anomaly
from ganbound.estimate.image_errors import ImageEvidence
from ganbound.evaluation.run_estimator import RunEstimator
from ganbound.schemas.image_scale import ImageScale
from ganbound.schemas.rows import ImageResult

_EVIDENCE_FIELDS = "estimate", "estimate_without_peers", "bound", "mismatch", "distance", "novelty"


def build_image_results(
    run_estimator: RunEstimator,
    scale: ImageScale,
    candidate_name: str,
    image_names: Sequence[str],
    evidence: ImageEvidence,
) -> list[ImageResult]:
    """Return one row per image, without its anomaly and defects."""
    estimates, bounds = run_estimator.estimate_image_errors(scale, evidence)
    distances = run_estimator.estimator.compute_distances(evidence.terms, evidence.mismatch)
    no_peers = evidence._replace(peer_distances=torch.full_like(distances, torch.nan))
    lone_estimates, _ = run_estimator.estimate_image_errors(scale, no_peers)
    lone_estimates[evidence.peer_distances.isnan()] = torch.nan
    columns = estimates, lone_estimates, bounds, evidence.mismatch, distances, evidence.novelty
    values = torch.stack(columns, 1)
    return [
        ImageResult(
            candidate=candidate_name,
            image=name,
            **dict(zip(_EVIDENCE_FIELDS, row, strict=True)),
            unfamiliar=row[-1] > 1,
        )
        for name, row in zip(image_names, values.tolist(), strict=True)
    ]


def set_anomaly(row: ImageResult, anomaly: Anomaly) -> None:
    """`anomaly` is in the pixels of the input."""
    row.anomaly_score, row.anomaly_x, row.anomaly_y = anomaly.score, anomaly.x, anomaly.y
    row.anomaly_left, row.anomaly_top, row.anomaly_right, row.anomaly_bottom = anomaly.box
