import math

import pytest
import torch

from ganbound.runs import budget
from ganbound.schemas.run_settings import TrainSettings


@pytest.mark.parametrize(
    ("device", "values", "expected_minutes", "expected_size"),
    [
        ("cpu", {}, 5, 64),
        ("cpu", {"epochs": 1}, None, 64),
        ("cuda", {"minutes": 2, "method": "backgan"}, 2, 128),
        ("cuda", {"size": 64}, 5, 64),
        ("cuda", {"preset": "paper"}, 5, 64),
    ],
)
def test_resolve_device_defaults_keeps_explicit_settings(
    device, values, expected_minutes, expected_size, monkeypatch
):
    monkeypatch.setattr(budget, "resolve_device", lambda _: torch.device(device))
    settings = budget.resolve_device_defaults(TrainSettings.from_config(None, values))
    assert settings.device == device
    assert (settings.minutes, settings.size) == (expected_minutes, expected_size)


def test_compute_training_deadline_leaves_reserved_seconds():
    assert budget.compute_training_deadline(10, 5, 30) == budget.compute_budget_seconds(10) - 30
    assert budget.compute_training_deadline(None, 5, 30) == math.inf


def test_compute_training_deadline_leaves_time_to_train_after_slow_preparation():
    assert 100 + 10 < budget.compute_training_deadline(1, 100, 30) < 100 + 60
