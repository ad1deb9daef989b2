"""What `score` scores: one of the run's candidates, or outputs that the run has not seen."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from ganbound.candidates.discovery import CandidateDiscovery
from ganbound.candidates.loaders import load_translation, open_stored_outputs
from ganbound.errors import InputError
from ganbound.evaluation.evaluation_set import EvaluationSet
from ganbound.evaluation.image_scoring import ScoredCandidate, compute_heat_limit
from ganbound.evaluation.inspection import inspect_candidate
from ganbound.evaluation.ranking import rank_candidates
from ganbound.evaluation.run_estimator import RunEstimator
from ganbound.images.sources import ImageSource
from ganbound.progress import Progress
from ganbound.report.selection_text import describe_selection
from ganbound.runs.stored_run import StoredRun
from ganbound.schemas.results import Verdict
from ganbound.schemas.rows import CandidateResult

# Fewer outputs say too little about a candidate as a whole.
_MIN_OUTPUT_COUNT = 8
_MAX_CURVE_POINTS = 24


class ScoringTarget(NamedTuple):
    candidate: ScoredCandidate
    result: CandidateResult
    verdict: Verdict


def load_run_candidate(stored: StoredRun, name: str | None, inputs: ImageSource) -> ScoringTarget:
    """`name=None` is the run's best candidate."""
    spec, run_result = stored.get_runnable_spec(name), stored.finished_result
    candidate = stored.load_scored_candidate(spec, stored.load_translation(spec, inputs))
    return ScoringTarget(candidate, run_result.candidate(spec.name), Verdict(**dict(run_result)))


def select_curve_candidates(stored: StoredRun) -> list[CandidateResult]:
    """Return evenly spaced checkpoints that end with the last, and the best one."""
    result = stored.finished_result
    names = [c.name for c in result.candidates if c.mismatch is not None and c.name in stored.specs]
    chosen = {*names[:: -math.ceil(len(names) / _MAX_CURVE_POINTS)], result.best}
    return [result.candidate(name) for name in names if name in chosen]


def load_external_candidate(
    stored: StoredRun,
    run_estimator: RunEstimator,
    discovery: CandidateDiscovery,
    named: Mapping[str, Any],
    inputs: ImageSource,
) -> ScoringTarget:
    """`named` holds the `outputs` argument, which must be one candidate."""
    spec, *others = discovery.find_candidates(named, inputs)
    if others:
        raise InputError(
            f"--outputs holds {len(others) + 1} candidates. Pass one, or `audit` them."
        )
    if spec.flaw:
        raise InputError(spec.note)
    if spec.note:
        discovery.notes.append(f"{spec.name}: {spec.note}")
    translation = load_translation(spec, inputs, discovery.context)
    names = (open_stored_outputs(spec, inputs, discovery.context) or inputs).names
    if len(names) < _MIN_OUTPUT_COUNT:
        top = stored.finished_result.candidate(stored.finished_result.scored or "")
        if top.mismatch is None:
            raise InputError(
                f"{stored.directory.path} has no working candidate, so it requires "
                f"{_MIN_OUTPUT_COUNT} outputs or more, and {spec.name} has {len(names)}."
            )
        candidate = stored.load_scored_candidate(stored.get_spec(top.name), translation)
        result = CandidateResult(name=spec.name, discrepancy=None, admissible=False, flaw=None)
        verdict = _build_small_sample_verdict(stored, spec.name, top.name)
        return ScoringTarget(replace(candidate, name=spec.name), result, verdict)

    evaluation = EvaluationSet.from_sample(
        run_estimator, stored.draw_sample(inputs, names), Progress()
    )
    outputs = evaluation.measure_candidate(lambda: translation)
    if outputs.consistency_model is None:
        raise InputError(f"{spec.name} is {outputs.metadata.flaw}. {outputs.metadata.note}")
    selection = rank_candidates(evaluation, [inspect_candidate(evaluation, spec.name, outputs)])
    if selection.reason == "no_admissible_witness" and stored.has_bound:
        # The run's own witnesses or candidates set the scale of its bounds.
        selection = replace(selection, reason="only_admissible_candidate")
    result = selection.top_candidate
    candidate = ScoredCandidate(
        spec.name, translation, outputs.consistency_model, compute_heat_limit(result)
    )
    return ScoringTarget(
        candidate, result, describe_selection(selection, "score", stored.manifest.settings)
    )


def _build_small_sample_verdict(stored: StoredRun, name: str, top_name: str) -> Verdict:
    is_ambiguous = stored.finished_result.status == "ambiguous"
    return Verdict(
        status=("ambiguous" if is_ambiguous else "ok")
        if stored.has_bound
        else "no_admissible_witness",
        best=None,
        explanation=f"This is the status of the run's references. There are too few outputs to "
        f"assess {name} as a whole, so each one's mismatch is measured as that of {top_name} is.",
        advice=f"Pass {_MIN_OUTPUT_COUNT} outputs or more for a verdict on them.",
    )
