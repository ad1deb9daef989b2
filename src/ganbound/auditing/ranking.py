"""An audit's ranking, with the trained witnesses that its settings ask for."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from ganbound.auditing.candidate_list import CandidateList
from ganbound.auditing.pair_errors import measure_pair_errors
from ganbound.auditing.plan import AuditPlan
from ganbound.auditing.true_pairs import AuditPairs
from ganbound.evaluation.image_evidence import KnownInputs
from ganbound.evaluation.inspection import MeasuredCandidate
from ganbound.evaluation.network_evaluator import NetworkEvaluator, compute_network_key
from ganbound.evaluation.ranking import MeasuredWitness, rank_candidates
from ganbound.methods.transport import REDRAWING
from ganbound.runs.active_run import TEACHER_STATE, ActiveRun
from ganbound.runs.budget import compute_training_deadline, count_training_steps
from ganbound.schemas.selection import SelectionResult
from ganbound.training.schedule import Schedule
from ganbound.witnesses.audit_training import POOL_STAGE, train_paper_witnesses, train_pool
from ganbound.witnesses.context import TrainingContext
from ganbound.witnesses.push_search import PUSH_STAGE, get_push_stage_weights, push_pool
from ganbound.witnesses.repulsion import AnchorPairs


@dataclass(frozen=True)
class AuditRanking:
    selection: SelectionResult
    candidate_list: CandidateList
    # In the order of `selection.candidates`.
    measurements: Sequence[MeasuredCandidate]
    # On the true outputs that are suspect or not used.
    notes: Sequence[str]
    # The witnesses' files, which spare a later command their training.
    witness_paths: Sequence[Path] = ()

    @cached_property
    def known_inputs(self) -> KnownInputs | None:
        images = {m.result.name: m.statistics.images for m in self.measurements if m.statistics}
        return KnownInputs.from_statistics(self.selection.image_scale.peer_weights, images)


def rank_audited_candidates(
    run: ActiveRun,
    plan: AuditPlan,
    pairs: AuditPairs,
    evaluator: NetworkEvaluator,
    reserved_seconds: float,
) -> AuditRanking:
    """Rank the cached candidates. Any training leaves `reserved_seconds` of the budget."""
    candidate_list = CandidateList(evaluator, plan.manifest.candidates)
    candidates = candidate_list.inspect_candidates(partial(run.progress.update, "Ranking"))
    baselines = candidate_list.inspect_baselines()
    errors, notes = measure_pair_errors(plan, pairs, candidates, bool(baselines), run.progress)
    rank = partial(
        rank_candidates,
        evaluator.evaluation,
        candidates,
        baselines=baselines,
        pairs=errors,
        series={spec.name: spec.series for spec in plan.manifest.candidates},
    )
    settings, target = plan.manifest.settings, evaluator.evaluation.run_estimator.estimator.target
    # Where the task restores, trained witnesses are no better than the stored references.
    is_redrawing = target.is_redrawing if settings.task == "auto" else settings.task == REDRAWING
    is_useful = settings.requests_training or is_redrawing
    if (mode := settings.witness_mode) == "none" or not is_useful:
        return AuditRanking(rank(), candidate_list, candidates, notes)

    def load_anchors(name: str) -> AnchorPairs:
        inputs = plan.sample.select_images(candidate_list.image_names).crops
        return AnchorPairs(inputs, candidate_list.load_outputs(name).crops)

    schedule = _create_schedule(run, reserved_seconds)
    with run.create_training_context(schedule).enter_training() as context:
        if mode == "paper":
            valid = [c.result.name for c in candidates if c.result.flaw is None]
            names = {n: f"witness-{candidate_list.compute_comparison_key(n)}" for n in valid}
            loaders = {names[name]: partial(load_anchors, name) for name in valid}
            trained = dict(
                zip(loaders, train_paper_witnesses(context, evaluator, loaders), strict=True)
            )
            selection = rank(
                witnesses=[witness for witness, _ in trained.values()],
                paper_estimates={name: trained[names[name]][1] for name in valid},
            )
            state_stems = [*loaders]
        else:
            selection, state_stems = _rank_with_pool(
                context, evaluator, candidate_list, rank, load_anchors
            )
        schedule.report_task_progress("Ranking", 1)  # Raises a Ctrl-C that came late.
    paths = [run.directory.get_state_path(stem) for stem in (*state_stems, TEACHER_STATE)]
    for path in (run.directory.get_witness_path(w.name) for w in selection.witnesses if w.steps):
        paths += [path, run.directory.get_outputs_path(compute_network_key(path))]
    return AuditRanking(selection, candidate_list, candidates, notes, paths)


def _rank_with_pool(
    context: TrainingContext,
    evaluator: NetworkEvaluator,
    candidate_list: CandidateList,
    rank: Callable[..., SelectionResult],
    load_anchors: Callable[[str], AnchorPairs],
) -> tuple[SelectionResult, list[str]]:
    """Also return the stems of the training state files."""
    trainers = train_pool(context)
    pool: list[MeasuredWitness] = [context.measure_witness(evaluator, *i) for i in trainers.items()]
    selection = rank(witnesses=pool)
    if not (context.settings.push and selection.best):
        return selection, [POOL_STAGE]
    stem = f"{PUSH_STAGE}-{candidate_list.compute_comparison_key(selection.best)}"
    pushed = push_pool(context, evaluator, trainers, pool, load_anchors(selection.best), stem)
    return rank(witnesses=pool + pushed), [POOL_STAGE, stem]


def _create_schedule(run: ActiveRun, reserved_seconds: float) -> Schedule:
    settings = run.settings
    deadline = compute_training_deadline(settings.minutes, run.elapsed_seconds, reserved_seconds)
    if run.directory.get_state_path(POOL_STAGE).exists():
        run.progress.say(f"Reusing the witnesses of {run.output.path}.")
    elif math.isfinite(deadline):
        minutes = max(settings.minutes or 0, (deadline + reserved_seconds) / 60)
        run.progress.say(f"Training witnesses. Expected time in all: about {minutes:.2g} min.")
    stage_weights = {POOL_STAGE: 1.0} | get_push_stage_weights(settings.push)
    step_count = count_training_steps(settings, run.domains)
    return Schedule(stage_weights, step_count, deadline, run.progress, start_time=run.start_time)
