"""The passes of `validate` over the true pairs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ganbound.candidates.input_sample import choose_names
from ganbound.candidates.loaders import get_loader
from ganbound.errors import InputError
from ganbound.images.conversion import to_tensor
from ganbound.images.file_counts import FileCounts
from ganbound.images.reader import ImageReader
from ganbound.metrics.agreement import FloatArray
from ganbound.schemas.candidate_spec import CandidateSpec
from ganbound.schemas.command_settings import ValidateSettings
from ganbound.schemas.rows import CandidateResult, ImageResult
from ganbound.schemas.validation_results import Agreement, CheckpointCurve, OutputSignature
from ganbound.validation.agreement import get_rank
from ganbound.validation.output_signature import MAX_SIGNATURE_COUNT, compute_signature
from ganbound.validation.pair_evaluator import PairEvaluator
from ganbound.validation.thumbnails import PairThumbnails
from ganbound.validation.true_errors import METRIC_FIELDS, compute_true_metrics

_MIN_CURVE_POINTS, _MAX_CURVE_POINTS = 4, 24
# For each image, over all points of its curve. Every point applies the references again.
_MAX_CURVE_PIXELS = 2**24
# SSIM takes 0.15 s for a million values. Beyond this total, only the first candidates get one.
_MAX_SSIM_VALUES, _MIN_SSIM_CANDIDATES = 2**28, 5
# No candidate can have this name.
_CONSTANT_BASELINE = ""


class ScoredPairs(NamedTuple):
    """The validated candidate on all pairs."""

    images: list[ImageResult]
    # Of the subset that the candidates are compared on.
    thumbnails: PairThumbnails
    # Of the same subset: a row of METRIC_FIELDS by name, and the size of its true outputs.
    metrics: dict[str, FloatArray]
    value_count: int
    file_counts: FileCounts
    # Of a subset of the outputs. Empty for a candidate that the run executes itself.
    signatures: list[OutputSignature]


class CandidateErrors(NamedTuple):
    """True errors (N,) on the pairs for which every included candidate has an output."""

    image_names: list[str]
    by_candidate: dict[str, FloatArray]
    # Of the best constant image. None if the pairs are too few to fit it.
    constant_baseline: FloatArray | None
    # By candidate name, the mean of each of METRIC_FIELDS.
    mean_metrics: dict[str, dict[str, float]]

    def annotate_candidates(self, candidates: Sequence[CandidateResult]) -> list[CandidateResult]:
        """Return `candidates`, with METRIC_FIELDS set on a copy of each that was measured."""
        return [
            candidate.replace_fields(**self.mean_metrics[candidate.name])
            if candidate.name in self.by_candidate
            else candidate
            for candidate in candidates
        ]


def score_all_pairs(
    evaluator: PairEvaluator, spec: CandidateSpec, settings: ValidateSettings
) -> ScoredPairs:
    """Score the candidate `spec`, and refuse images that only share their names."""
    pairs, images, thumbnails = evaluator.pairs, [], PairThumbnails()
    reader = ImageReader(pairs.paired_inputs, evaluator.progress)
    names = pairs.paired_inputs.names
    sample_names, signatures = set(choose_names(names, settings.sample)), []
    signature_names = (
        [] if get_loader(spec).is_runnable else choose_names(names, MAX_SIGNATURE_COUNT)
    )
    group_by_name = dict(zip(names, pairs.get_group_labels(names, settings.groups), strict=True))
    metrics, value_count, loss = {}, 0, evaluator.stored_run.manifest.settings.loss
    for image, truth in evaluator.score_pairs(spec, reader):
        images.append(image.result)
        if (name := image.result.image) in sample_names:
            thumbnails.add_pair(name, image.input, truth, image.output)
            batches = to_tensor(image.output)[None], to_tensor(truth)[None]
            metrics[name] = compute_true_metrics(*batches, loss)[0].double().numpy()
            value_count += truth.size
        if name in signature_names:
            signatures.append(
                compute_signature(name, group_by_name[name], image.input, image.output)
            )
    reader.check_any_used("validated")
    if spec.name in evaluator.mismatched_candidates:
        raise InputError(evaluator.describe_mismatched_candidates())
    if thumbnails.is_truth_unrelated(evaluator.stored_run.preprocessor):
        raise InputError(
            f"The images in {pairs.truth.label} are unrelated to their inputs in "
            f"{pairs.inputs.label}, so they are not true outputs. Pass aligned pairs: equal names "
            "do not suffice, and CycleGAN's testA, testB and real_B are mostly unpaired."
        )
    unpaired_names = sorted({*pairs.inputs.names} - {*names})
    skipped = {n: pairs.exclusion_reasons.get(n, "it has no true output") for n in unpaired_names}
    skipped |= reader.file_counts.skipped_files
    counts = FileCounts(
        found=len(pairs.inputs.names), used=len(images), skipped=len(skipped), skipped_files=skipped
    )
    return ScoredPairs(images, thumbnails, metrics, value_count, counts, signatures)


def measure_candidates(
    evaluator: PairEvaluator, spec: CandidateSpec, scored: ScoredPairs
) -> CandidateErrors:
    """Measure the run's other candidates on the sampled pairs. `scored` belongs to `spec`."""
    stored_run, notes = evaluator.stored_run, evaluator.notes
    names = scored.thumbnails.names or [scored.images[0].image]
    excluded_names = {spec.name, *evaluator.mismatched_candidates}
    other_names = [
        candidate.name
        for candidate in sorted(stored_run.finished_result.candidates, key=get_rank)
        if candidate.mismatch is not None and candidate.name not in excluded_names
    ]
    other_specs = [stored_run.specs[name] for name in other_names if name in stored_run.specs]
    if deleted_names := [name for name in other_names if name not in stored_run.specs]:
        notes.append(f"Excluded, since the checkpoint file is missing: {', '.join(deleted_names)}.")
    if evaluator.mismatched_candidates:
        notes.append(f"{evaluator.describe_mismatched_candidates()} Those candidates are excluded.")
    constant = scored.thumbnails.fit_constant_baseline(stored_run.manifest.settings.loss)
    baselines = {_CONSTANT_BASELINE: constant} if constant else {}
    ssim_count = max(_MIN_SSIM_CANDIDATES, _MAX_SSIM_VALUES // max(scored.value_count, 1))
    if ssim_count < len(other_names):
        notes.append(f"SSIM is slow, so only the {ssim_count} best-ranked alternatives have it.")
    # The validated candidate has a row already, unless it has no output for any sampled pair.
    specs = other_specs if scored.metrics else [spec, *other_specs]
    metrics = evaluator.compute_true_metrics(names, specs, baselines, other_names[:ssim_count])
    if scored.metrics:
        metrics[spec.name] = np.array([scored.metrics[name] for name in names])
    errors = {name: rows[:, 0] for name, rows in metrics.items()}

    is_common = np.ones(len(names), bool)
    for name in sorted(errors, key=lambda name: np.isnan(errors[name]).sum()):
        remains_common = is_common & ~np.isnan(errors[name])
        if 2 * remains_common.sum() >= len(names):
            is_common = remains_common
        else:
            notes.append(f"{name} is excluded. It lacks outputs for too many of the pairs.")
            del errors[name]
    common_names = [names[index] for index in np.flatnonzero(is_common)]
    errors = {name: values[is_common] for name, values in errors.items()}
    constant_errors = errors.pop(_CONSTANT_BASELINE, None)
    if len(common_names) < len(scored.images) and len(errors) > 1:
        notes.append(f"The candidates are compared on {len(common_names)} of the pairs.")
    means = {
        name: dict(zip(METRIC_FIELDS, metrics[name][is_common].mean(0).tolist(), strict=True))
        for name in errors
    }
    return CandidateErrors(common_names, errors, constant_errors, means)


def measure_checkpoint_curves(
    evaluator: PairEvaluator,
    spec: CandidateSpec,
    agreement: Sequence[Agreement],
    image_names: list[str],
) -> list[CheckpointCurve]:
    """Score `image_names` at evenly spaced checkpoints of the series that contains `spec`."""
    all_series = (row.members for row in agreement if row.over == "checkpoints")
    series = next((members for members in all_series if spec.name in members), None)
    if series is None:
        return []
    stored_run = evaluator.stored_run
    shape = evaluator.pairs.inputs.select_images(image_names).read_image(0).shape[:2]
    pixel_count = math.prod(stored_run.manifest.settings.get_working_shape(*shape))
    point_count = min(_MAX_CURVE_POINTS, max(_MIN_CURVE_POINTS, _MAX_CURVE_PIXELS // pixel_count))
    stride = math.ceil(len(series) / point_count)
    curves = {name: CheckpointCurve(image=name) for name in image_names}
    # The offset includes the last checkpoint.
    for name in series[(len(series) - 1) % stride :: stride]:
        step = stored_run.finished_result.candidate(name).step or 0
        for image, _ in evaluator.score_named_pairs(stored_run.specs[name], image_names):
            curves[image.result.image].steps.append(step)
            curves[image.result.image].figures.append(image.result)
    return [curve for curve in curves.values() if curve.steps]
