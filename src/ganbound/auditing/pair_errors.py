"""Measures an audit's candidates on its true pairs, unless their errors are stored."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

from ganbound.auditing.measurement import BASELINE_KEY, BASELINE_NAME
from ganbound.auditing.plan import AuditPlan
from ganbound.auditing.true_pairs import AuditPairs
from ganbound.candidates.loaders import reload_translation
from ganbound.candidates.translations import Translation
from ganbound.errors import CandidateError, InputError
from ganbound.evaluation.inspection import MeasuredCandidate
from ganbound.evaluation.pair_ranking import PairErrors
from ganbound.formats.pixels import UnreadableImageError
from ganbound.images.channels import convert_pixel_channels
from ganbound.images.matching import format_examples
from ganbound.images.normalization import read_normalized_image
from ganbound.images.reader import ImageReader
from ganbound.progress import Progress
from ganbound.schemas.manifest import get_candidate_key
from ganbound.validation.stored_pairs import PairRecord
from ganbound.validation.true_errors import compute_masked_true_error, compute_true_error


def measure_pair_errors(
    plan: AuditPlan,
    pairs: AuditPairs,
    candidates: Sequence[MeasuredCandidate],
    has_baseline: bool,
    progress: Progress,
) -> tuple[PairErrors, list[str]]:
    """Return the errors on the pairs that every flawless candidate has an output for, and notes.

    The errors are also added to `pairs.index`.
    """
    index, measured = pairs.index, [c.result for c in candidates if c.statistics]
    keys = {result.name: get_candidate_key(plan.get_spec(result.name)) for result in measured}
    if has_baseline:
        keys.setdefault(BASELINE_NAME, BASELINE_KEY)
    record_keys, errors_by_key = [record.key for record in index.records], {}
    for count, (name, key) in enumerate(keys.items()):
        stored = index.errors.get(key, {})
        errors = errors_by_key[key] = {k: stored[k] for k in record_keys if k in stored}
        if pending := [record for record in index.records if record.key not in errors]:
            progress.update("Measuring the true pairs", count / len(keys))
            translation = _load_translation(plan, name if key != BASELINE_KEY else None)
            errors |= _measure_translation(plan, pairs, translation, pending)
    index.errors = errors_by_key

    # A candidate's failure costs all of them the pair, so that they stay comparable.
    required = {c.name: errors_by_key[keys[c.name]] for c in measured if c.flaw is None}
    records = [r for r in index.records if all(r.key in errors for errors in required.values())]
    errors_by_name = {
        name: [errors_by_key[key].get(record.key, math.nan) for record in records]
        for name, key in keys.items()
    }
    dropped_names = {record.name for record in index.records} - {r.name for r in records}
    input_names = [name for name in plan.inputs.names if name not in dropped_names]
    notes = [*index.removal_notes, *index.notes]
    if dropped_names:
        notes.append(_describe_dropped_pairs(sorted(dropped_names), required, len(record_keys)))
    return PairErrors([record.name for record in records], errors_by_name, input_names), notes


def _load_translation(plan: AuditPlan, name: str | None) -> Translation:
    """Without a `name`, return the unchanged input."""
    if name is None:
        channel_count = plan.load_context.preprocessor.target.channels
        return lambda _, read_input: convert_pixel_channels(read_input(), channel_count)
    try:
        return reload_translation(plan.get_spec(name), plan.inputs, plan.load_context)
    except CandidateError as error:
        raise InputError(f"New true pairs require the outputs of {name}. {error}") from None


def _measure_translation(
    plan: AuditPlan, pairs: AuditPairs, translation: Translation, records: Sequence[PairRecord]
) -> dict[str, float]:
    """Return the errors by record key, without those that `translation` has no output for."""
    images = plan.inputs.select_images([record.name for record in records])
    source, loss = plan.load_context.preprocessor.source, plan.manifest.settings.loss

    def measure_pair(index: int) -> tuple[str, float]:
        record = records[index]
        output = translation(record.name, partial(read_normalized_image, source, images, index))
        truth = record.load_truth(pairs.directory)
        if plan.masks is None:
            return record.key, compute_true_error(output, truth, loss)
        if (mask := plan.masks.read_mask(record.name, images.read_image(index).shape)) is None:
            raise UnreadableImageError("its mask is missing or empty")
        return record.key, compute_masked_true_error(mask, output, truth, loss)

    return dict(row for _, row in ImageReader(images, Progress()).map_images("", measure_pair))


def _describe_dropped_pairs(
    names: Sequence[str], errors: Mapping[str, Mapping[str, float]], pair_count: int
) -> str:
    incomplete_names = [name for name, own in errors.items() if len(own) < pair_count]
    return (
        f"{len(names)} of the {pair_count} true pairs are not used ({format_examples(names)}), "
        f"since outputs of {format_examples(incomplete_names)} are missing or unusable for them."
    )
