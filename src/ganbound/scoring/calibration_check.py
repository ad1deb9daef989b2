"""Refuses a calibration for the outputs of another model."""

from dataclasses import replace

from ganbound.candidates.input_sample import choose_names
from ganbound.errors import InputError
from ganbound.evaluation.image_scoring import ImageScorer
from ganbound.images.groups import get_group, get_group_labels
from ganbound.images.reader import ImageReader
from ganbound.images.sources import ImageSource
from ganbound.progress import Progress
from ganbound.schemas.validation_results import Calibration
from ganbound.storage.files import compute_digest
from ganbound.validation.output_signature import (
    MAX_SIGNATURE_COUNT,
    Evidence,
    compute_signature,
    find_model_difference,
)

_EXPLANATION_BY_EVIDENCE: dict[Evidence, str] = {
    "common_inputs": "differ from the calibrated ones for the same inputs.",
    "statistics": "differ from the calibrated ones in brightness, color or texture. If the model "
    "is the same, these inputs are unlike the calibrated pairs.",
}


def check_calibrated_model(
    calibration: Calibration, scorer: ImageScorer, inputs: ImageSource
) -> None:
    """Raise `InputError` if the outputs of `scorer` for `inputs` are not the calibrated model's."""
    names = inputs.names
    # If the pairs were grouped, the images of a single directory or volume are dependent too.
    is_grouped = calibration.groups < calibration.pairs
    groups = [*map(get_group, names)] if is_grouped else get_group_labels(names)
    group_by_name = dict(zip(names, groups, strict=True))
    digests = {signature.name_digest for signature in calibration.signatures}
    sample_names = set(choose_names(names, MAX_SIGNATURE_COUNT))
    sample = [name for name in names if name in sample_names or compute_digest(name) in digests]
    scorer = replace(scorer, inspects_outputs=False)
    signatures = [
        compute_signature(
            image.result.image, group_by_name[image.result.image], image.input, image.output
        )
        for image in scorer.score_images(ImageReader(inputs.select_images(sample), Progress()))
        # Any model behaves differently on an unfamiliar input, whose bound is never lowered.
        if not image.result.unfamiliar
    ]
    if evidence := find_model_difference(calibration.signatures, signatures):
        raise InputError(
            f"The calibration was made for {calibration.candidate}, and holds for no other model. "
            f"The outputs of {scorer.candidate.name} {_EXPLANATION_BY_EVIDENCE[evidence]} Run "
            "`validate` on true pairs for these outputs, or omit --calibration."
        )
