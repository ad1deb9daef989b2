"""The fields that a search adds to a run's result."""

import math
from typing import Any

from ganbound.images.settings import ImageSettings
from ganbound.schemas.rows import CandidateResult
from ganbound.schemas.search_results import TrialResult
from ganbound.schemas.search_space import Configuration
from ganbound.search.plan import NetworkSpec, SearchPlan
from ganbound.search.store import SearchStore
from ganbound.search.trial_evaluator import TrialRanking


def get_search_fields(
    settings: ImageSettings, plan: SearchPlan, store: SearchStore, ranking: TrialRanking
) -> dict[str, Any]:
    """Return the fields that a `SearchResult` has and a `RunResult` lacks."""
    candidates = {c.name: c for c in [*ranking.selection.candidates, *ranking.baselines]}
    trials = [
        _create_trial_result(plan, store, trial, bracket_number, candidates[trial.name])
        for bracket_number, bracket in enumerate(plan.brackets, 1)
        for trial in bracket.trials
    ]
    complete_trials = [
        t for t in trials if t.usable and t.share == 1 and t.name not in plan.baseline_names
    ]
    simplest = min(complete_trials, key=lambda trial: trial.parameters or 0, default=None)
    best_name = ranking.selection.best
    best_settings = _get_train_settings(settings, plan.get_trial(best_name)) if best_name else None
    return {
        "trials": trials,
        "best_settings": best_settings,
        "simplest": simplest.name if simplest else None,
        "training_seconds": sum(store.get_state(network).seconds for network in plan.networks),
    }


def list_search_notes(plan: SearchPlan, store: SearchStore, ranking: TrialRanking) -> list[str]:
    """Report each failed witness of the pool, and a baseline that outperforms the best trial."""
    states = {witness.name: store.get_state(witness) for witness in plan.pool}
    notes = [f"{name}: {state.note}" for name, state in states.items() if state.flaw]
    best_score = _get_score(ranking.selection.top_candidate)
    if ranking.selection.best and any(_get_score(b) < best_score for b in ranking.baselines):
        notes.append("The default settings, outside the space, rank higher.")
    return notes


def _create_trial_result(
    plan: SearchPlan,
    store: SearchStore,
    trial: NetworkSpec,
    bracket_number: int,
    candidate: CandidateResult,
) -> TrialResult:
    state = store.get_state(trial)
    return TrialResult(
        name=trial.name,
        settings=plan.get_configuration(trial),
        seed=trial.seed,
        bracket=bracket_number,
        share=state.trained_fraction,
        steps=state.steps,
        seconds=state.seconds,
        parameters=state.parameters,
        estimate=candidate.estimate,
        discrepancy=candidate.discrepancy,
        frechet_distance=candidate.frechet_distance,
        usable=candidate.usable,
        rungs=store.search_state.rungs.get(trial.name, []),
    )


def _get_train_settings(settings: ImageSettings, trial: NetworkSpec) -> Configuration:
    """Return the settings with which `train` reproduces `trial`."""
    method_settings = trial.method.model_dump(exclude=trial.method.unsupported_settings)
    return settings.model_dump(include={"size", "fit"}) | method_settings | {"seed": trial.seed}


def _get_score(candidate: CandidateResult) -> float:
    """Lower is better. Infinite for a candidate that is not eligible."""
    score = candidate.frechet_distance if candidate.is_from_noise else candidate.estimate
    return score if candidate.eligible and score is not None else math.inf
