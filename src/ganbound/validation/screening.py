"""Excludes the pairs that `validate` must not count: faulty ones, and those not held out."""

from dataclasses import replace

from ganbound.errors import InputError
from ganbound.images.matching import format_examples
from ganbound.progress import Progress
from ganbound.runs.stored_run import StoredRun
from ganbound.validation.held_out import find_audited_pairs
from ganbound.validation.true_pairs import TruePairs
from ganbound.validation.truth_verification import verify_true_outputs


def screen_pairs(
    stored_run: StoredRun, pairs: TruePairs, keep_suspect_truth: bool, progress: Progress
) -> TruePairs:
    """Return the usable `pairs`, with notes. Raises InputError if there is none."""
    audited_names, truth, notes = find_audited_pairs(stored_run, pairs), pairs.truth, [*pairs.notes]
    reasons = dict.fromkeys(audited_names, "`audit` used this pair, so it is not held out")
    if audited_names:
        summary = (
            f"`audit --truth` used {len(audited_names)} of the {len(truth.names)} pairs "
            f"({format_examples(audited_names)})"
        )
        if len(audited_names) == len(truth.names):
            raise InputError(
                f"{summary}, so none is held out. Pass other pairs. The audit's candidates.csv "
                "has each candidate's error on these, as pair_error."
            )
        notes.append(f"{summary}. They are not held out, so they are excluded.")
        truth = truth.select_images([name for name in truth.names if name not in reasons])
    verification = verify_true_outputs(pairs.inputs, truth, progress)
    notes += verification.list_notes(excludes_faults=not keep_suspect_truth)
    if not keep_suspect_truth:
        truth = verification.exclude_faults(pairs.inputs, truth)
        reasons |= {name: f"its true output {fault}" for name, fault in verification.faults.items()}
    return replace(pairs, truth=truth, exclusion_reasons=reasons, notes=notes)
