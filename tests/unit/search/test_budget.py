import pytest

from ganbound.methods.settings import MethodSettings
from ganbound.search.budget import allocate_time_budget
from ganbound.search.plan import SearchPlanner
from ganbound.search.store import SearchStore
from ganbound.storage.run_directory import RunDirectory

# Four trials and two witnesses.
PLAN = SearchPlanner(MethodSettings(), 0, 2).plan_selection([{"seed": s} for s in range(4)])


@pytest.fixture
def store(tmp_path):
    return SearchStore(RunDirectory(tmp_path))


def allocate_budget(store, **overrides):
    defaults = {"worker_count": 2, "elapsed_seconds": 10, "measurement_seconds": 2}
    return allocate_time_budget(PLAN, store, budget_seconds=300, **defaults | overrides)


@pytest.mark.parametrize(("worker_count", "sequential_count"), [(1, 6), (2, 3), (64, 1)])
def test_allocate_time_budget_divides_remaining_time(store, worker_count, sequential_count):
    assert allocate_budget(store, worker_count=worker_count) == pytest.approx(0, abs=1e-6)
    training_seconds = sequential_count * store.search_state.full_trial_seconds
    assert 240 < training_seconds < 300 - 10 - 6 * 2


def test_allocate_time_budget_reports_overrun_if_measurements_are_slow(store):
    assert allocate_budget(store, measurement_seconds=60) > 60
    assert store.search_state.full_trial_seconds > 20


def test_allocate_time_budget_keeps_trial_duration_on_resume(store):
    allocate_budget(store)
    trial_seconds = store.search_state.full_trial_seconds
    assert allocate_budget(store, worker_count=1) > 200
    assert store.search_state.full_trial_seconds == trial_seconds
