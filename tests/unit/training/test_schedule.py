from unittest import mock

import pytest

from ganbound.training.schedule import Budget, Schedule


@pytest.fixture
def schedule(monkeypatch):
    """Two stages, after 20 of 100 seconds."""
    monkeypatch.setattr(Schedule, "elapsed_seconds", 20.0)
    return Schedule(
        {"first": 3, "second": 1}, steps_per_weight=10, budget_seconds=100, progress=mock.Mock()
    )


def test_allocate_budget_divides_remaining_time_by_weight(schedule):
    assert schedule.allocate_budget("first") == Budget(steps=30, seconds=60)


def test_allocate_budget_does_not_redistribute_saved_time(schedule):
    assert schedule.allocate_budget("second") == Budget(steps=10, seconds=25)


def test_allocate_budget_is_positive_after_time_is_exhausted(schedule):
    schedule.budget_seconds = 10
    assert 0 < schedule.allocate_budget("first").seconds < 0.01


def test_report_stage_progress_extrapolates_to_whole_run(schedule):
    schedule.report_stage_progress("first", fraction=0.5, stage_seconds=15)
    schedule.progress.update.assert_called_once_with("First", 0.375, 25)


def test_report_task_progress_raises_pending_interrupt(schedule):
    schedule.interrupt_event.set()
    with pytest.raises(KeyboardInterrupt):
        schedule.report_task_progress("Ranking", 0.5)
