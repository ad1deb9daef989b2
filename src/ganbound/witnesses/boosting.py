"""Unsupervised boosting: source images with a higher estimated error are drawn more often."""

import numpy as np
import torch

from ganbound.candidates.input_sample import get_indices
from ganbound.evaluation.image_scoring import ImageScorer
from ganbound.evaluation.inspection import MeasuredCandidate
from ganbound.evaluation.network_evaluator import NetworkEvaluator
from ganbound.images.reader import ImageReader
from ganbound.progress import Progress
from ganbound.schemas.image_scale import ImageScale
from ganbound.training.trainer import Trainer
from ganbound.witnesses.context import TrainingContext

_MAX_SAMPLING_WEIGHT = 4.0


def update_sampling_weights(
    context: TrainingContext,
    evaluator: NetworkEvaluator,
    trainer: Trainer,
    checkpoint: MeasuredCandidate,
    exponent: float,
    round_index: int,
) -> None:
    """Weight images by their estimate under `checkpoint` over the mean one, to `exponent`.

    Each round scores as many images as the evaluation set has, so a large set takes several.
    """
    images, count = context.domains.source, len(evaluator.evaluation.sample.names)
    # A fixed shuffle, so that no round holds one directory alone.
    order = np.random.default_rng(0).permutation(len(images))
    indices = order.take(range(round_index * count, (round_index + 1) * count), mode="wrap")
    subset = images.source.select_images([images.names[index] for index in indices])
    path = context.directory.get_checkpoint_path(checkpoint.result.name)
    candidate = evaluator.load_scored_candidate(checkpoint.result, path)
    scorer = ImageScorer(
        evaluator.evaluation.run_estimator, ImageScale(), candidate, inspects_outputs=False
    )
    rows = [scored.result for scored in scorer.score_images(ImageReader(subset, Progress()))]
    estimates = torch.tensor([row.estimate or 0 for row in rows])
    weights = ((estimates / estimates.mean()) ** exponent).nan_to_num(1)
    assert trainer.method.emphasis is not None
    trainer.method.emphasis[get_indices([row.image for row in rows], images.names)] = weights.clamp(
        1 / _MAX_SAMPLING_WEIGHT, _MAX_SAMPLING_WEIGHT
    )
