"""Algorithm 3 of the paper: one witness for each image, pushed away from that image's output."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import islice

import torch
from torch import Tensor

from ganbound.candidates.network import NetworkMapping, map_images
from ganbound.evaluation.image_scoring import ScoredImage
from ganbound.evaluation.ranking import PaperEstimate
from ganbound.storage.files import compute_digest
from ganbound.training.trainer import Trainer
from ganbound.witnesses.constraint import train_within_constraint
from ganbound.witnesses.context import TrainingContext
from ganbound.witnesses.repulsion import AnchorPairs, set_repulsion_target, set_tone_weight
from ganbound.witnesses.tones import check_witness_outputs

_BASE_STAGE = "shared witness"
# The length of an image's own training, relative to that of the shared witness.
_IMAGE_STAGE_WEIGHT = 0.25


def rescore_with_per_image_witnesses(
    context: TrainingContext,
    images: Iterable[ScoredImage],
    image_count: int,
    push: float,
    settings_digest: str,
) -> Iterator[ScoredImage]:
    """Replace the estimate and bound of each of `images` by the paper's.

    `settings_digest` covers all else that the training depends on, and names its state files.
    """
    pending, batch_size = iter(images), context.thread_pool.worker_count
    stage_names = [f"image {n} of {image_count}" for n in range(1, image_count + 1, batch_size)]
    training = ImageWitnessTraining(context, stage_names, push, settings_digest)
    for stage_name in stage_names:
        if not (batch := list(islice(pending, batch_size))):
            return
        pairs = {i.result.image: (i.working_input, i.working_output) for i in batch}
        for image, (output, estimate) in zip(
            batch, training.train_witnesses(stage_name, pairs), strict=True
        ):
            update = dict(estimate) | {
                "estimate": estimate.distance,
                "estimate_without_peers": None,
            }
            yield replace(
                image,
                result=image.result.model_copy(update=update),
                reference_outputs={"its own witness": output},
            )
    next(pending, None)  # Lets the reader count any last files that it skips.


class ImageWitnessTraining:
    """Each image's witness starts from one that is trained without a push.

    That is faster than a start from noise, and images' distances differ less by chance.
    """

    def __init__(
        self, context: TrainingContext, stage_names: list[str], push: float, settings_digest: str
    ) -> None:
        self._context, self._push, self._digest = context, push, [settings_digest, push]
        image_weights = dict.fromkeys(stage_names, _IMAGE_STAGE_WEIGHT)
        context.schedule.stage_weights = {_BASE_STAGE: 1.0} | image_weights

    def train_witnesses(
        self, stage_name: str, pairs: Mapping[str, tuple[Tensor, Tensor]]
    ) -> list[tuple[Tensor, PaperEstimate]]:
        """Return each witness's output, and the estimate, for (input, output) `pairs` by name."""
        context, anchors = self._context, {}
        for name, (image, output) in pairs.items():
            witness = context.factory.create_witness(name)
            witness.load_weights(self._base_witness.get_weights())
            set_repulsion_target(witness, AnchorPairs([image], [output]), self._push)
            anchors[witness] = image, output
        checksums = [[name, *(float(x.sum()) for x in pair)] for name, pair in pairs.items()]
        file_stem = compute_digest([self._digest, checksums])
        train_within_constraint(
            context.open_stage(stage_name, [*anchors], file_stem),
            [*anchors],
            lambda witness: self._measure_witness(witness, *anchors[witness])[1].bound is not None,
        )
        return [self._measure_witness(witness, *pair) for witness, pair in anchors.items()]

    @cached_property
    def _base_witness(self) -> Trainer:
        context = self._context
        witness = context.factory.create_witness("witness")
        set_tone_weight(witness, self._push)
        stage = context.open_stage(_BASE_STAGE, [witness], compute_digest(self._digest))
        train_within_constraint(stage, [witness], context.is_paper_witness_usable)
        return witness

    def _measure_witness(
        self, witness: Trainer, image: Tensor, output: Tensor
    ) -> tuple[Tensor, PaperEstimate]:
        context, settings = self._context, self._context.settings
        witness_outputs = map_images(NetworkMapping(witness.translator), image[None], settings.size)
        is_usable = _is_admissible_at_half_weight(
            context, context.translate_crops(witness), witness_outputs[0], output
        )
        return witness_outputs[0], PaperEstimate.from_outputs(
            output[None], witness_outputs, is_usable, settings.loss
        )


def _is_admissible_at_half_weight(
    context: TrainingContext, crops: Tensor, witness_output: Tensor, candidate_output: Tensor
) -> bool:
    """The witness's `crops` alone would accept one that makes nonsense of just this image."""
    size, admissibility = crops.shape[2], context.domain_sample.admissibility
    top, left = ((side - size) // 2 for side in candidate_output.shape[1:])

    def compute_weighted_discrepancy(output: Tensor) -> float:
        crop = output[:, top : top + size, left : left + size]
        return admissibility.discrepancy(torch.cat([crops, crop.expand_as(crops)]))

    if not check_witness_outputs(context.domain_sample, crops).is_usable:
        return False
    # Any one image is unlike the whole set. The candidate's own output shows by how much.
    margin = max(
        0, compute_weighted_discrepancy(candidate_output) - admissibility.discrepancy(crops)
    )
    return compute_weighted_discrepancy(witness_output) <= admissibility.threshold + margin
