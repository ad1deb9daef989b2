"""Divides a search's time limit among its trials."""

from ganbound.search.plan import SearchPlan
from ganbound.search.store import SearchStore

# The final ranking and the scoring of the best trial's images, in measurements of one network.
_FINAL_MEASUREMENT_COUNT = 4
# Of the budget, however long the preparation took and the measurements will take.
_MIN_TRAINING_FRACTION = 0.3
# The fraction of its time that a worker spends on training steps.
_WORKER_UTILIZATION = 0.93


def allocate_time_budget(
    plan: SearchPlan,
    store: SearchStore,
    *,
    worker_count: int,
    budget_seconds: float,
    elapsed_seconds: float,
    measurement_seconds: float,
) -> float:
    """Set `full_trial_seconds` in `store`, and return the expected overrun of `budget_seconds`.

    A stored value is kept, since all trials of a rung must train for the same time.

    Args:
        budget_seconds: The limit for the whole search, including `elapsed_seconds`.
        measurement_seconds: The time to measure one network.
    """
    trial_count = sum(rung.trial_count for bracket in plan.brackets for rung in bracket.rungs)
    witness_count = trial_count if plan.has_paper_witnesses else len(plan.pool)
    measurement_count = trial_count + witness_count + _FINAL_MEASUREMENT_COUNT
    available_seconds = budget_seconds - elapsed_seconds - measurement_count * measurement_seconds
    # In full training lengths.
    makespan = max(plan.total_work / worker_count, plan.critical_path_length) / _WORKER_UTILIZATION
    state = store.search_state
    if not state.full_trial_seconds:
        training_seconds = max(available_seconds, _MIN_TRAINING_FRACTION * budget_seconds)
        state.full_trial_seconds = training_seconds / makespan
    required_seconds = state.full_trial_seconds * makespan * (1 - store.compute_progress(plan))
    return max(0, required_seconds - available_seconds)
